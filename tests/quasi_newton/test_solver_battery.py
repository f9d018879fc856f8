"""Hard inputs, for each solver with a search."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import discretize
from flows import Status, problems

SOLVERS = [discretize.arc_bfgs(), discretize.adaptive_ceqn()]
pytestmark = pytest.mark.parametrize("method", SOLVERS, ids=["arc", "ceqn"])


@jax.custom_jvp
def with_wrong_slope(x):
    return jnp.sum(x**2)


with_wrong_slope.defjvp(lambda primals, tangents: (with_wrong_slope(*primals), -2 * primals[0] @ tangents[0]))

# One compiled function serves every case.
CASES = {
    "rosenbrock": problems.rosenbrock(),
    "centred at 10": lambda x: jnp.sum((x - 10) ** 2),
    "log barrier": lambda x: jnp.sum(x - jnp.log(x)),
    "linear": jnp.sum,
    "concave": lambda x: -jnp.sum(x**2),
    "cancelling": lambda x: jnp.sum(jnp.array([1, 30]) * (jnp.sqrt(1 + x**2) - 1)),
    "kink": lambda x: jnp.sum(jnp.abs(x - 0.3) + 0.1 * x),
    "wrong gradient": with_wrong_slope,
}


def f(x, case, scale, shift):
    return scale * jax.lax.switch(case, list(CASES.values()), x) + shift


def arguments(case, scale=1.0, shift=0.0):
    return np.array(list(CASES).index(case)), scale, shift


def solve(method, case, x0, gtol=1e-8, max_steps=2000, **changes):
    return discretize.minimize(method, f, x0, gtol, max_steps, args=arguments(case, **changes))


def run(method, case, x0, steps, **changes):
    return discretize.run(method, f, x0, steps, args=arguments(case, **changes))


def test_a_start_at_the_minimiser_stays_there(method):
    result, path = solve(method, "centred at 10", [10, 10]), run(method, "centred at 10", [10, 10], 5)
    assert (result.success, result.steps, result.evaluations) == (True, 0, 1)
    assert path.success
    assert np.array_equal(path.xs, np.full((6, 2), 10))


@pytest.mark.parametrize(("case", "x_star"), [("rosenbrock", 1), ("cancelling", 0), ("log barrier", 1)])
def test_a_run_goes_on_quietly_after_it_has_converged(method, case, x_star):
    path = run(method, case, [3.0, 0.2], 400)
    assert path.success
    assert all(np.isfinite(column).all() for column in path.details.values())
    np.testing.assert_allclose(path.xs[300:], x_star, atol=1e-12)


@pytest.mark.parametrize("scale", [2.0**-28, 2.0**28])
def test_the_scale_of_f_changes_no_step(method, scale):
    plain, scaled = (run(method, "rosenbrock", [-1.2, 1], 25, scale=factor).xs for factor in (1.0, scale))
    np.testing.assert_allclose(scaled, plain, rtol=1e-6)


@pytest.mark.parametrize(
    "changes", [{"scale": 1e8}, {"scale": 1e-8}, {"shift": 7.0}, {"shift": -24.2}, {"shift": 1e12}], ids=str
)
def test_scaled_and_shifted_problems_are_solved(method, changes):
    result = solve(method, "rosenbrock", [-1.2, 1], 1e-8 * changes.get("scale", 1), **changes)
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-7)


def test_a_value_lost_to_cancellation_does_not_stop_the_search(method):
    assert solve(method, "cancelling", [3.0, 0.2], 1e-13).success


@pytest.mark.parametrize("x0", [[5, 5], [500, 0.001]])
def test_the_search_backs_off_where_f_is_undefined(method, x0):
    result = solve(method, "log barrier", x0)
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-7)


@pytest.mark.parametrize("case", ["linear", "concave"])
def test_an_unbounded_function_is_reported_as_diverged(method, case):
    result = solve(method, case, [1, 2])
    assert result.status is Status.DIVERGED
    assert np.isfinite([result.value, *result.x]).all()


@pytest.mark.parametrize("case", ["kink", "wrong gradient"])
def test_a_hopeless_search_is_no_success(method, case):
    assert not solve(method, case, [1, 2]).success


def test_a_run_with_a_wrong_gradient_fails(method):
    assert run(method, "wrong gradient", [1, 2], 10).status is Status.SEARCH_FAILED


def test_a_tolerance_below_rounding_is_not_met(method):
    result = solve(method, "log barrier", [5, 3], gtol=0)
    assert result.success == (not result.gradient.any())


@pytest.mark.parametrize("max_steps", [0, 1, 3])
def test_out_of_steps_the_value_belongs_to_x(method, max_steps):
    result = solve(method, "rosenbrock", [-1.2, 1], max_steps=max_steps)
    assert (result.status, result.steps) == (Status.MAX_STEPS, max_steps)
    assert result.value == pytest.approx(CASES["rosenbrock"](result.x), rel=1e-14)


def test_new_numbers_compile_nothing(method, compilations):
    name = "c2" if "c2" in method.params else "alpha"
    first = solve(method, "rosenbrock", [-1.2, 1])
    with compilations() as seen:
        other = solve(method.with_params(**{name: 0.3}), "rosenbrock", [-1.2, 1], gtol=1e-6)
    assert not seen
    assert other.evaluations != first.evaluations


def test_it_prints_its_settings(method):
    assert repr(method).startswith(f"{method.name}(metric='")
    assert r"\nabla f" in method._repr_latex_()
