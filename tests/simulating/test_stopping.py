import diffrax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy
from closed_forms import bowl

import flows
from flows import Status, grad, simulate, t, x
from flows.integration import driver
from flows.numeric.slices import Slices

BALL = flows.heavy_ball(1)


def test_a_gradient_tolerance_ends_the_path_at_the_stopping_state():
    path = simulate(flows.gradient_flow(), bowl, 1.0, ts=np.arange(0, 101.0, 10), gtol=1e-6)
    assert path.status is Status.CONVERGED and path.success
    assert list(path.ts[:2]) == [0, 10] and len(path.ts) == 3
    assert 0 < path.x <= 1e-6
    assert path.x == pytest.approx(np.exp(-path.ts[-1]), rel=1e-3)


def test_a_flow_that_crosses_the_minimiser_at_speed_goes_on():
    path = simulate(BALL, bowl, 0.0, t1=100, v0=1.0, gtol=1e-3)
    assert path.status is Status.CONVERGED
    assert path.ts[-1] > 10 and max(abs(path.x), abs(path.velocities[-1])) <= 1e-3


def test_no_time_gives_the_start_alone():
    path = simulate(BALL, bowl, 1.0, t1=2, t0=2)
    assert (path.ts.tolist(), path.xs.tolist(), path.success) == ([2], [1], True)


@pytest.mark.parametrize("centre", [0.0, 10.0])
def test_a_start_at_the_minimiser_stays_there(centre):
    path = simulate(BALL, bowl, centre, t1=5, args=(2.0, centre))
    assert path.success and np.all(path.xs == centre)


@pytest.mark.parametrize("max_steps", [0, 1, 3])
def test_running_out_of_steps_is_no_success(max_steps):
    path = simulate(BALL, bowl, 1.0, t1=20, max_steps=max_steps)
    assert path.status is Status.MAX_STEPS and not path.success
    assert path.steps == max_steps and path.ts[-1] < 20
    np.testing.assert_allclose(path.values, path.xs**2 / 2)


@pytest.mark.parametrize(
    ("f", "cause"), [(lambda p: -(p**2), "diverged"), (lambda p: -(p**4), "diverged"), (jnp.sqrt, "left the domain")]
)
def test_a_failed_path_keeps_its_finite_part(f, cause):
    path = simulate(BALL, f, 1.0, t1=200)
    assert not path.success and cause in path.status
    assert 1 < len(path.ts) < 501 and np.isfinite([path.xs, path.values, path.velocities]).all()


def test_leaving_the_domain_is_noticed_where_the_gradient_stays_finite():
    path = simulate(BALL, lambda p: p + 0 * jnp.log(p), 1.0, t1=20)
    assert path.status is Status.LEFT_DOMAIN and path.xs.min() > 0


def test_new_numbers_compile_nothing(compilations):
    def f(point, weight):
        return weight * jnp.sum(point**2)

    with compilations() as seen:
        for i in range(1, 11):
            simulate(flows.hessian_damped(i, 0.1 / i), f, [1, i], t1=i, rtol=10.0**-i, args=1 / i, max_steps=1000 * i)
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, TypeError, "t1"),
        ({"t1": -1}, ValueError, "t1 must not be before t0"),
        ({"t1": np.inf}, ValueError, "t1 must be finite"),
        ({"ts": [0, 2, 1]}, ValueError, "ts must be finite and increase"),
        ({"ts": [0, np.nan, 1]}, ValueError, "ts must be finite and increase"),
        ({"ts": [0, 2], "t1": 1}, ValueError, "ts must be"),
        ({"t1": 1, "rtol": 1e-17}, ValueError, "finer than float64"),
        ({"t1": 1, "v0": [1, 2]}, ValueError, "v0 must have the shape of x0"),
        ({"t1": 1, "solver": diffrax.Tsit5}, TypeError, "call it first"),
        ({"t1": 1, "solver": diffrax.Euler()}, ValueError, "pass dt="),
        ({"t1": 1, "solver": diffrax.KenCarp4()}, ValueError, "KenCarp4 needs an equation that is split"),
        ({"t1": 1, "solver": diffrax.SemiImplicitEuler(), "dt": 0.1}, ValueError, "SemiImplicitEuler needs"),
        ({"t1": 1, "adjoint": "junk"}, TypeError, "adjoint must be .* got 'junk'"),
        ({"t1": 1, "adjoint": diffrax.BacksolveAdjoint()}, TypeError, "adjoint must be .* got BacksolveAdjoint"),
        ({"t1": 1, "max_step": 0}, ValueError, "max_step must be positive"),
        ({"t1": 1, "max_step": 1, "dt": 1}, ValueError, "pass one of them"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        simulate(BALL, bowl, 1.0, **options)


def test_singular_starts_are_refused():
    with pytest.raises(ValueError, match="must start at rest"):
        simulate(flows.vanishing_damping(), bowl, 1.0, t1=1, v0=1.0)
    with pytest.raises(ValueError, match="singular at x0 and t0"):
        simulate(flows.Flow(x.diff(t) + grad(x) / t), bowl, 1.0, t1=1)
    with pytest.raises(ValueError, match="leave out v0"):
        simulate(flows.gradient_flow(), bowl, 1.0, t1=1, v0=1.0)


@pytest.mark.parametrize("options", [{"ts": [0, 30]}, {"ts": [30]}, {"t1": 30}, {"ts": [30], "dt": 0.01}])
def test_a_path_that_would_come_back_to_the_domain_ends_at_its_edge_whatever_is_saved(options):
    path = simulate(BALL, bounded_below, 1.0, **options)
    assert path.status is Status.LEFT_DOMAIN
    assert path.x == pytest.approx(-0.1, abs=0.03) and np.isfinite(path.values).all()


def test_a_large_problem_ends_at_the_edge_of_its_domain_too():
    path = simulate(BALL, bounded_below, np.ones(5000), ts=[30.0])
    assert path.status is Status.LEFT_DOMAIN and path.x == pytest.approx(-0.1)


def bounded_below(point):
    return jnp.sum(point**2 / 2 + jnp.where(point < -0.1, jnp.nan, 0))


def test_the_edge_of_the_domain_is_not_blamed_on_the_metric():
    flow = flows.Flow(flows.metric(x) * x.diff(t) + grad(x), metric=np.eye(1))
    path = simulate(flow, lambda p: jnp.sum(p + jnp.where(p < 999, jnp.nan, 0)), [1000.0], ts=[5.0], max_steps=1000)
    assert path.status is Status.LEFT_DOMAIN and path.ts[-1] == pytest.approx(1)


def test_a_step_that_the_callers_solver_could_not_solve_is_a_failure_and_no_point():
    path = simulate(flows.gradient_flow(), lambda z: z**4 + jnp.exp(z), 5.0, t1=1, solver=diffrax.ImplicitEuler(), dt=1)
    assert path.status is Status.IMPLICIT_FAILED and not path.success
    assert (path.ts.tolist(), path.xs.tolist()) == ([0], [5])


@pytest.mark.parametrize("max_steps", [10**6, 140])
def test_where_slices_end_has_no_effect(monkeypatch, max_steps):
    flow = flows.Flow(x.diff(t) + (1 + sympy.floor(t)) * grad(x))
    options = {"ts": [0, 1e-9, 1e-6, 0.5, 1, 1, 3], "args": np.array([1, 1e6]), "max_steps": max_steps}
    monkeypatch.setattr(driver, "first_budget", lambda seconds: 3)
    paths = []
    for budget in (10**6, 1, 7):
        monkeypatch.setattr(Slices, "next_budget", lambda *_, budget=budget: budget)
        paths.append(simulate(flow, bowl, [1.0, 1.0], **options))
    for path in paths[1:]:
        np.testing.assert_equal(path.to_arrays(), paths[0].to_arrays())
        assert (path.steps, path.status) == (paths[0].steps, paths[0].status)
    if max_steps == 140:
        assert paths[0].status is Status.MAX_STEPS and paths[0].steps == 140
    else:
        np.testing.assert_allclose(paths[0].x, [np.exp(-6), 0], atol=1e-9)


def test_an_interrupt_reaches_a_simulation_that_would_take_hours(monkeypatch):
    positions = []

    def interrupt(self, steps, position):
        positions.append(position)
        raise KeyboardInterrupt

    monkeypatch.setattr(Slices, "next_budget", interrupt)
    with pytest.raises(KeyboardInterrupt):
        simulate(flows.heavy_ball(0), bowl, 1.0, t1=1e9, max_steps=2**31 - 1)
    assert 0 < positions[0] < 1e6
