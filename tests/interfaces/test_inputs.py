"""Odd starts and objectives, through each entry point."""

import warnings
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from closed_forms import wavy

import discretize
import flows
import lyapunov

BALL = discretize.heavy_ball(0.05, 0.5, 0.01)
ENTRY_POINTS = {
    "simulate": lambda f, x0, **options: flows.simulate(BALL.flow, f, x0, t1=1, **options),
    "run": lambda f, x0, **options: discretize.run(BALL, f, x0, 10, **options),
    "minimize": lambda f, x0, **options: discretize.minimize(BALL, f, x0, max_steps=10, **options),
}
each_entry_point = pytest.mark.parametrize("solve", ENTRY_POINTS.values(), ids=ENTRY_POINTS)


def on_any_tree(tree):
    return sum(map(wavy, jax.tree.leaves(tree)))


@each_entry_point
def test_any_form_of_x0_gives_the_float64_path_in_its_own_structure(solve):
    expected = solve(on_any_tree, np.array([1.0, 2, 3, -1])).x
    for x0 in ([1, 2, 3, -1], (Fraction(1), 2, 3.0, -1), np.float32([1, 2, 3, -1]), jnp.array([1, 2, 3, -1])):
        result = solve(on_any_tree, x0).x
        assert type(result) is np.ndarray and result.dtype == np.float64 and np.array_equal(result, expected)
    np.testing.assert_allclose(solve(on_any_tree, [[1, 2], [3, -1]]).x, expected.reshape(2, 2), rtol=1e-12)
    tree = solve(on_any_tree, {"a": 1, "b": np.array([[2, 3, -1]])}).x
    assert tree["a"].shape == () and tree["b"].shape == (1, 3)
    np.testing.assert_allclose([tree["a"], *tree["b"][0]], expected, rtol=1e-12)


def test_check_compare_and_export_take_pytrees():
    gap = discretize.compare(BALL, on_any_tree, {"a": 1, "b": np.array([[2, 3, -1]])}, 10)
    report = lyapunov.check(gap.run, lambda state: state.gap + state.x["a"] ** 2)
    np.testing.assert_allclose(report.energies, gap.run.values + gap.run.xs["a"] ** 2)
    assert sorted(gap.run.to_arrays()) == ["ts", "values", "xs['a']", "xs['b']"]


def raises_its_own(point):
    raise KeyError("the user's own")


@each_entry_point
@pytest.mark.parametrize(
    ("f", "x0", "error", "message"),
    [
        (wavy, [1, np.nan], ValueError, "x0 must be finite"),
        (wavy, [], ValueError, "x0 must hold at least one number"),
        (wavy, [1j], TypeError, "x0 must hold real numbers"),
        (wavy, "1.0", TypeError, "x0 must hold real numbers"),
        (wavy, [[1, 2], [3]], ValueError, "x0 has rows of different lengths"),
        (lambda p: jnp.linalg.norm(p) ** 2, [0, 0], ValueError, "gradient of f is not finite at x0"),
        (jnp.log, -1, ValueError, "f is nan at x0"),
        (lambda p: p**2, [1, 2], ValueError, "f must return one real scalar"),
        (lambda p: np.sum(np.sin(p)), [1, 2], TypeError, "jax.numpy"),
        (lambda p: p if p > 0 else -p, 1, TypeError, "jnp.where"),
        (raises_its_own, [1], KeyError, "the user's own"),
        (flows.problems.rosenbrock, [1, 2], TypeError, "call it first"),
        (3.0, [1], TypeError, "f must be a function"),
    ],
)
def test_bad_problems_get_a_plain_message(solve, f, x0, error, message):
    with pytest.raises(error, match=message):
        solve(f, x0)


def test_factories_and_mixed_up_arguments_are_named():
    with pytest.raises(TypeError, match="gradient_flow itself; call it"):
        flows.simulate(flows.gradient_flow, wavy, 1, 1)
    with pytest.raises(TypeError, match="arc_bfgs itself; call it"):
        discretize.minimize(discretize.arc_bfgs, wavy, 1)
    with pytest.raises(TypeError, match="derive a method from the flow"):
        discretize.run(flows.gradient_flow(), wavy, 1, 1)
    with pytest.raises(TypeError, match="steps must be an integer"):
        discretize.run(BALL, wavy, 1, 2.5)


def test_float32_constants_are_pointed_out_only_if_they_were_rounded():
    rounded, exact = jnp.array([0.1]), jnp.array([0.5])
    with pytest.warns(UserWarning, match="rounded to float32") as caught:
        discretize.minimize(BALL, lambda p: jnp.sum(rounded * p**2), [1], gtol=1e-10)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        discretize.minimize(BALL, lambda p: jnp.sum(exact * p**2), [1], gtol=1e-10)


CENTRE = 1.0


def test_a_changed_global_closure_or_attribute_is_never_answered_from_the_cache(monkeypatch):
    class Model:
        def loss(self, point):
            return (point - CENTRE - shift[0] - self.offset) ** 2 / 2

    model, shift = Model(), np.zeros(1)
    model.offset = 0.0

    def minimiser():
        return discretize.run(discretize.gradient_descent(1), model.loss, 0, 1)

    first = minimiser()
    assert first.x == 1
    monkeypatch.setitem(globals(), "CENTRE", 2.0)
    assert minimiser().x == 2
    shift += 1
    assert minimiser().x == 3
    model.offset = 1.0
    assert minimiser().x == 4
    with pytest.raises(ValueError, match="has changed since"):
        lyapunov.check(first)


def test_a_function_that_counts_its_own_calls_compiles_nothing_again(compilations):
    calls = []

    def f(point):
        calls.append(1)
        return wavy(point)

    discretize.run(BALL, f, 1, 5)
    with compilations() as seen:
        discretize.run(BALL.with_params(step=0.01), f, 2, 7)
    assert not seen


def test_a_gradient_reaches_what_f_closes_over():
    def end(centre):
        return discretize.run(discretize.gradient_descent(0.5), lambda p: (p - centre) ** 2 / 2, 0.0, 2).x

    assert jax.grad(end)(3.0) == 0.75


def test_our_float64_and_the_users_float32_can_share_an_array_in_either_order():
    for ours_first in (True, False):
        centre = np.array([0.1, 0.2])

        def f(point, centre=centre):
            return jnp.sum((point - centre) ** 2) / 2

        theirs = jax.jit(f)
        if not ours_first:
            theirs(jnp.ones(2))
        assert discretize.run(discretize.gradient_descent(1), f, [0, 0], 1).x.tolist() == [0.1, 0.2]
        assert theirs(jnp.ones(2)) == f(jnp.ones(2)) == pytest.approx(0.725)
