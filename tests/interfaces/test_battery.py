"""Every method through every interface."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
import sympy

import discretize
import flows
import lyapunov
from discretize import derive, k, schemes, xs

FLOW = flows.hessian_damped(2.0, 0.2)
step = sympy.Symbol("step")
METHODS = [
    discretize.gradient_descent(0.3),
    discretize.heavy_ball(0.2, 0.3, 0.02),
    discretize.nesterov(0.2, 0.3, 0.02),
    discretize.triple_momentum(1, 4),
    derive(FLOW, schemes.explicit_euler, 0.2),
    derive(FLOW, schemes.implicit_euler, 0.5),
    derive(FLOW, schemes.implicit_friction, 0.4),
    derive(FLOW, schemes.rk4, 0.4),
    derive(flows.vanishing_damping(3, 0.3), schemes.look_ahead, 0.3),
    discretize.Method(sympy.Eq(xs[k + 1], xs[k] - step * flows.grad(xs[k] - step * flows.grad(xs[k]))), {step: 0.1}),
    discretize.ceqn(1.0, 0.5),
    discretize.adaptive_ceqn(),
    discretize.robust_bfgs(),
    discretize.arc_bfgs(),
]
CENTRE, START = np.array([1.0, -2.0]), np.array([0.2, -1.0])
pytestmark = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)


def f(point):
    return jnp.sum(jnp.cosh(point - CENTRE)) + (point[0] - 1) ** 2 / 2


def gradient(point):
    return np.sinh(point - CENTRE) + np.array([point[0] - 1, 0])


def test_minimize_succeeds_exactly_when_the_gradient_test_holds(method, compilations):
    result = discretize.minimize(method, f, START, gtol=1e-7)
    assert result.success and np.abs(gradient(result.x)).max() <= 1e-7
    with compilations() as seen:
        cut_short = [discretize.minimize(method, f, START, 1e-13, steps) for steps in (0, 1, 3)]
        at_minimiser = discretize.minimize(method, f, CENTRE)
    assert not seen
    iterates = discretize.run(method, f, START, 3)
    for steps, result in zip((0, 1, 3), cut_short, strict=True):
        assert not result.success and result.status is flows.Status.MAX_STEPS and result.steps == steps
        assert result.value == pytest.approx(np.cosh(result.x - CENTRE).sum() + (result.x[0] - 1) ** 2 / 2, rel=1e-14)
        np.testing.assert_allclose(result.x, iterates.xs[steps], atol=1e-10)
    assert at_minimiser.success and at_minimiser.steps == 0
    assert np.all(discretize.run(method, f, CENTRE, 3).xs == pytest.approx(np.tile(CENTRE, (4, 1)), abs=1e-14))


def test_sweep_scipy_and_optax_give_the_iterates_of_run(method):
    expected = discretize.run(method, f, START, 4).xs
    swept = flows.sweep(method, f, START, {"x0": [CENTRE + 1, START]}, steps=4, summary=lambda member: member.xs)
    np.testing.assert_allclose(swept.values[1], expected, atol=1e-10)

    seen = [START]
    scipy.optimize.minimize(
        lambda p: np.cosh(p - CENTRE).sum() + (p[0] - 1) ** 2 / 2,
        START,
        jac=gradient,
        hess=lambda p: np.diag(np.cosh(p - CENTRE) + np.array([1, 0])),
        method=discretize.as_scipy(method),
        callback=seen.append,
        options={"maxiter": 4, "gtol": 0},
    )
    np.testing.assert_allclose(seen, expected, atol=1e-10)

    def loss(params):
        return f(jnp.stack([params["a"], params["b"][0]]))

    optimizer = optax.chain(optax.identity(), discretize.as_optax(method, value_fn=loss))

    def train(carry, _):
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return (optax.apply_updates(params, updates), state), params

    with jax.enable_x64(True):
        params = {"a": jnp.array(START[0]), "b": jnp.array(START[1:])}
        _, visited = jax.lax.scan(train, (params, optimizer.init(params)), length=5)
    np.testing.assert_allclose(np.column_stack([visited["a"], visited["b"]]), expected, atol=1e-10)


def test_a_run_can_be_checked_and_shown(method):
    run = discretize.run(method, f, START, 4)
    report = lyapunov.check(run, flows.gap(xs[k]), x_star=CENTRE)
    np.testing.assert_allclose(report.energies, run.values - 2, atol=1e-14)
    assert method.name in repr(report) and method.name in repr(method) and method._repr_latex_().startswith("$")
