import diffrax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.special
import sympy
from closed_forms import bowl, damped_oscillator, wavy, wavy_gradient
from hypothesis import given
from hypothesis import strategies as st

import flows
from flows import grad, hess, problems, simulate, t, x

v, acceleration = x.diff(t), x.diff(t, 2)
TS = np.linspace(0, 20, 41)


def on_quadratic(flow, curvatures, **options):
    return simulate(flow, bowl, np.ones(len(curvatures)), ts=TS, args=np.array(curvatures, float), **options)


@given(st.floats(0, 5), st.floats(0, 2), st.floats(0.01, 100), st.floats(-2, 2))
def test_hessian_damped_flow_matches_the_matrix_exponential(alpha, beta, curvature, v0):
    path = on_quadratic(flows.hessian_damped(alpha, beta), [1, curvature], v0=[v0, v0], rtol=1e-12)
    assert path.success
    np.testing.assert_allclose(path.xs, damped_oscillator([1, curvature], alpha, beta, TS, v0=v0), atol=1e-8)
    np.testing.assert_allclose(path.velocities[0], v0, atol=1e-12)
    np.testing.assert_allclose(path.values, (path.xs**2 @ [1, curvature]) / 2, rtol=1e-12)


@pytest.mark.parametrize("solver", ["auto", "stiff"])
@pytest.mark.parametrize("r", [3, 5, 0.5])
def test_vanishing_damping_from_the_singular_start_is_a_bessel_function(r, solver):
    path = simulate(flows.vanishing_damping(r), bowl, [1.0], t1=20, rtol=1e-11, solver=solver)
    order, ts = (r - 1) / 2, path.ts[1:]
    exact = scipy.special.gamma(order + 1) * (2 / ts) ** order * scipy.special.jv(order, ts)
    np.testing.assert_allclose(path.xs[1:, 0], exact, atol=1e-8)


def test_vanishing_damping_with_hessian_damping_is_a_confluent_hypergeometric_function():
    # x'' + (3/t + 2.5) x' + x = 0 has the exponents −0.5 and −2.
    path = simulate(flows.vanishing_damping(3, beta=2.5), bowl, [1.0], t1=20, rtol=1e-11)
    np.testing.assert_allclose(
        path.xs[:, 0], np.exp(-path.ts / 2) * scipy.special.hyp1f1(-1, 3, -1.5 * path.ts), atol=1e-8
    )


def test_a_stiff_gradient_flow_is_right_by_default():
    path = on_quadratic(flows.gradient_flow(), [1, 1e6])
    np.testing.assert_allclose(path.xs, np.exp(-TS[:, None] * [1, 1e6]), atol=1e-8)
    assert path.steps < 2000


@pytest.mark.parametrize("curvatures", [[1, 1e6], [1e8, 1e9], np.geomspace(1, 1e6, 30), np.resize([1, 3, 1e6], 600)])
def test_a_stiff_hessian_damped_flow_is_right_by_default(curvatures):
    path = on_quadratic(flows.hessian_damped(1, 0.25), curvatures)
    np.testing.assert_allclose(path.xs[:, :30], damped_oscillator(curvatures[:30], 1, 0.25, TS), atol=1e-7)
    assert path.steps < 2000


def test_a_stiff_flow_with_a_shifted_gradient_is_right_by_default():
    path = on_quadratic(flows.Flow(acceleration + v + grad(x + v / 4)), [1, 1e6])
    np.testing.assert_allclose(path.xs, damped_oscillator([1, 1e6], 1, 0.25, TS), atol=1e-7)
    assert path.steps < 2000


def test_a_state_too_large_for_one_kernel_matches_the_closed_form():
    curvatures = np.resize([0.5, 2, 7], 6000)
    path = on_quadratic(flows.hessian_damped(1, 0.1), curvatures)
    np.testing.assert_allclose(path.xs[:, -3:], damped_oscillator([0.5, 2, 7], 1, 0.1, TS), atol=1e-8)


def test_strongly_damped_rosenbrock_matches_radau():
    def field(_, y):
        point, speed = y[:2], y[2:]
        pull = scipy.optimize.rosen_der(point) + 20 * scipy.optimize.rosen_hess_prod(point, speed)
        return [*speed, *(-speed - pull)]

    exact = scipy.integrate.solve_ivp(field, (0, 20), [-1.2, 1, 0, 0], "Radau", TS, rtol=1e-10, atol=1e-12)
    problem = problems.rosenbrock()
    path = simulate(flows.hessian_damped(1, 20), problem, problem.x0, ts=TS)
    np.testing.assert_allclose(path.xs, exact.y[:2].T, atol=1e-7)


def curvature(point):
    return 2 + 4 * np.cos(2 * point)


@pytest.mark.parametrize(
    ("equation", "force"),
    [
        (
            acceleration + v + hess(x) * v / (1 + t) + (1 + sympy.sin(t) / 2) * grad(x),
            lambda s, p, u: u + curvature(p) * u / (1 + s) + (1 + np.sin(s) / 2) * wavy_gradient(p),
        ),
        (
            2 * acceleration + sympy.Min(1, 3 / t) * v + grad(x + v / 4) + x / (1 + t),
            lambda s, p, u: (3 / max(s, 3) * u + wavy_gradient(p + u / 4) + p / (1 + s)) / 2,
        ),
        (
            acceleration + flows.norm(v) * v + sympy.Piecewise((0.5, t < 1), (0.1, True)) * hess(x) * v + grad(x),
            lambda s, p, u: abs(u) * u + (0.5 if s < 1 else 0.1) * curvature(p) * u + wavy_gradient(p),
        ),
    ],
)
def test_flows_that_users_write_match_scipy(equation, force):
    exact = scipy.integrate.solve_ivp(
        lambda s, y: [y[1], -force(s, *y)], (0, 20), [3, 0], "DOP853", TS, rtol=1e-12, atol=1e-12
    )
    path = simulate(flows.Flow(equation), wavy, 3, ts=TS, rtol=1e-11)
    np.testing.assert_allclose(np.stack([path.xs, path.velocities]), exact.y, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"solver": diffrax.Tsit5()}, 1e-7),
        ({"solver": diffrax.Kvaerno5()}, 1e-6),
        ({"solver": diffrax.Heun(), "dt": 1e-3}, 1e-5),
    ],
)
def test_any_diffrax_solver_works(options, error):
    path = on_quadratic(flows.hessian_damped(1, 0.1), [1, 10], **options)
    np.testing.assert_allclose(path.xs, damped_oscillator([1, 10], 1, 0.1, TS), atol=error)


@pytest.mark.parametrize(("solver", "order", "dt"), [("explicit", 5, 0.05), ("stiff", 5, 0.05)])
def test_our_solvers_have_their_order(solver, order, dt):
    flow = flows.Flow(v + (1 + sympy.cos(t)) * grad(x))
    exact = (1 + 2 * (4 + np.sin(4))) ** -0.5  # x' = −(1 + cos t) x³

    def error(step):
        return abs(simulate(flow, quartic, 1.0, ts=[4.0], solver=solver, dt=step).x - exact)

    assert np.log2(error(dt / 2) / error(dt / 4)) > order - 0.7


def quartic(point):
    return point**4 / 4


def test_a_tiny_start_is_resolved_as_well_as_a_large_one():
    path = simulate(flows.hessian_damped(1, 0.1), bowl, [1e-20, 1e-20], ts=TS, args=np.array([1.0, 10.0]))
    np.testing.assert_allclose(1e20 * path.xs, damped_oscillator([1, 10], 1, 0.1, TS), atol=1e-7)


def test_points_inside_a_step_are_accurate_after_a_fast_mode_has_decayed():
    random = np.random.default_rng(0)
    for alpha, beta, exponent in random.uniform([0, 0, 1], [5, 2, 2.5], (100, 3)):
        path = on_quadratic(flows.hessian_damped(alpha, beta), [1, 10**exponent], rtol=1e-11)
        np.testing.assert_allclose(path.xs, damped_oscillator([1, 10**exponent], alpha, beta, TS), rtol=0, atol=3e-9)


def saddle(point, stiffness):
    return jnp.sum(stiffness * point[:-1] ** 2) / 2 + (point[-1] ** 2 - 1) ** 2 / 4


@pytest.mark.parametrize(
    ("flow", "size", "solver"),
    [
        (flows.gradient_flow(), 2, "auto"),
        (flows.gradient_flow(), 30, "stiff"),
        (flows.gradient_flow(), 520, "stiff"),
        (flows.gradient_flow(), 2, diffrax.Kvaerno5()),
        (flows.hessian_damped(1, 0.25), 2, "stiff"),
        (flows.Flow(acceleration + v + grad(x + v / 4)), 2, "stiff"),
    ],
)
def test_an_implicit_solver_leaves_a_saddle_point_on_time(flow, size, solver):
    path = simulate(flow, saddle, [1.0] * (size - 1) + [1e-16], t1=100, args=1000.0, solver=solver)
    # While it is small the last entry follows a linear equation, of curvature −1.
    linear = np.exp(TS[-1]) if flow.order == 1 else damped_oscillator([-1], 1, 0.25, TS[-1:]).item()
    assert path.xs[100, -1] == pytest.approx(1e-16 * linear, rel=1e-2 if size > 512 else 1e-4)
    np.testing.assert_allclose(path.x, [0] * (size - 1) + [1], atol=1e-8)


@pytest.mark.parametrize(
    ("equation", "linear"),
    [
        (acceleration + v + grad(x + v / 4), damped_oscillator([-1], 1, 0.25, TS[-1:]).item()),
        (v + grad(x) / sympy.sqrt(1 + flows.norm(grad(x)) ** 2), np.exp(TS[-1])),
    ],
)
def test_a_large_nonlinear_flow_leaves_a_saddle_point_on_time(equation, linear):
    path = simulate(flows.Flow(equation), saddle, [1e-16] * 520, t1=100, args=1e5)
    assert path.steps < 5000  # so the stiff solver took over
    assert path.xs[100, -1] == pytest.approx(1e-16 * linear, rel=1e-3, abs=0)
    np.testing.assert_allclose(path.x, [0] * 519 + [1], atol=1e-8)
