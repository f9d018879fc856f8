"""Each member of a sweep is what building the flow or method anew would give."""

import jax.numpy as jnp
import numpy as np
import pytest
import sympy
from closed_forms import bowl

import discretize
import flows
from discretize import k, schemes, xs
from flows import Status, grad, simulate, sweep, t, x

PROBLEM = flows.problems.log_sum_exp(2, 5, mu=0.5)


def derived(scheme):
    return lambda r: discretize.derive(flows.vanishing_damping(r), scheme, h=0.1)


# A builder, and the range of each of its parameters.
CATALOGUE = {
    "heavy ball flow": (flows.heavy_ball, {"alpha": (0.1, 3)}),
    "hessian damped": (flows.hessian_damped, {"alpha": (0.1, 3), "beta": (0, 1)}),
    "vanishing damping": (flows.vanishing_damping, {"r": (1, 20), "beta": (0, 1)}),
    "cubic flow": (flows.cubic_quasi_newton, {"theta": (0.5, 2), "cubic": (0.1, 2)}),
    "gradient descent": (discretize.gradient_descent, {"step": (0.01, 0.5)}),
    "heavy ball": (discretize.heavy_ball, {"step": (0.01, 0.5), "momentum": (0, 0.9), "correction": (0, 0.1)}),
    "nesterov": (discretize.nesterov, {"step": (0.01, 0.5), "momentum": (0, 0.9), "correction": (0, 0.1)}),
    "ceqn": (discretize.ceqn, {"theta": (1, 2), "cubic": (0.1, 2)}),
    "adaptive ceqn": (discretize.adaptive_ceqn, {"alpha": (0.5, 2), "cubic": (0.1, 2)}),
    "look ahead": (derived(schemes.look_ahead), {"r": (1, 30)}),
    "semi-implicit": (derived(schemes.semi_implicit), {"r": (1, 30)}),
}


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_sweep_agrees_with_building_anew(name):
    build, ranges = CATALOGUE[name]
    random = np.random.default_rng(list(name.encode()))
    grid = {parameter: [low, *random.uniform(low, high, 2)] for parameter, (low, high) in ranges.items()}
    system, starts = build(**{parameter: values[0] for parameter, values in grid.items()}), random.normal(size=(2, 2))
    solve, length = (simulate, {"t1": 2}) if isinstance(system, flows.Flow) else (discretize.run, {"steps": 6})
    swept = sweep(system, PROBLEM, starts[0], grid | {"x0": starts}, summary=lambda member: member.x, **length)
    for *place, start in np.ndindex(swept.codes.shape):
        anew = build(**{parameter: grid[parameter][i] for parameter, i in zip(grid, place, strict=True)})
        alone = solve(anew, PROBLEM, starts[start], **length)
        assert alone.success and swept.status[*place, start] == alone.status
        np.testing.assert_allclose(swept.values[*place, start], alone.x, rtol=1e-7, atol=1e-8)


a, s = sympy.symbols("a s", real=True)


def descent(step, params):
    return discretize.Method(sympy.Eq(xs[k + 1], xs[k] - step * grad(xs[k])), params)


def ends(system, grid, **options):
    return sweep(system, bowl, 1.0, grid, summary=lambda member: member.x, **options).values


def test_coefficients_that_cancel_are_exact_in_a_sweep():
    sizes, gain = np.array([1e-9, 1e-4, 2]), (1 - sympy.cos(s)) / s**2
    exact = 2 * np.sin(sizes / 2) ** 2 / sizes**2
    swept = ends(descent(a * gain, {a: 1, s: 1}), {"a": [1, 0.5], "s": sizes}, steps=1)
    np.testing.assert_allclose(swept, 1 - np.outer([1, 0.5], exact), rtol=1e-12)
    as_value = ends(discretize.gradient_descent(gain), {"s": sizes}, steps=1)
    np.testing.assert_allclose(as_value, 1 - exact, rtol=1e-12)
    not_swept = ends(flows.Flow(x.diff(t) + gain * grad(x), {s: 1e-9}), {"x0": [1.0]}, t1=1, solver="explicit")
    np.testing.assert_allclose(not_swept, np.exp(-1 / 2), rtol=1e-8)


def test_a_sweep_takes_the_branches_that_exact_numbers_take():
    branching = descent(sympy.Piecewise((s, s * s <= 0.01), (1, True)), {s: 1})
    assert ends(branching, {"s": [0.05, 0.1, 0.10000000000000002]}, steps=1).tolist() == [0.95, 0.9, 0]
    switching = descent(sympy.Piecewise((0.5, k * s <= a), (0, True)), {a: 1, s: 1})
    swept = ends(switching, {"s": [0.1, 0.2], "a": [0.3, 0.6, 0.7]}, steps=9)
    assert (-np.log2(swept)).tolist() == [[4, 7, 8], [2, 4, 4]]


def test_a_sweep_names_a_parameter_that_stays_open():
    with pytest.raises(ValueError, match="parameter a has no value"):
        ends(descent(a + s, None), {"s": [0.1]}, steps=1)


def test_the_default_summary_is_f_at_the_last_saved_time():
    swept = sweep(flows.gradient_flow(), bowl, 1.0, {"x0": [1.0, 2.0]}, ts=[1.0], t1=3)
    np.testing.assert_allclose(swept.values, np.array([1, 4]) * np.exp(-2) / 2, rtol=1e-7)


@pytest.mark.parametrize("width", [0.2, 0.005])
def test_a_member_that_passes_through_nan_has_left_the_domain(width):
    def f(z):
        return z**2 / 2 + jnp.where(jnp.abs(z - 0.5) < width, jnp.nan, 0)

    swept = sweep(flows.gradient_flow(), f, 1.0, {"x0": [1.0, 0.25]}, t1=3)
    alone = [simulate(flows.gradient_flow(), f, start, 3).status for start in (1.0, 0.25)]
    assert swept.status.tolist() == alone == [Status.LEFT_DOMAIN, Status.FINISHED]
