"""Every derivative of a simulation is right, or refused."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy
from closed_forms import bowl
from sympy import Heaviside, Piecewise

import flows
from flows import grad, norm, simulate, t, x

v = x.diff(t)
FORWARD = diffrax.ForwardMode()
T, period, sway = sympy.symbols("T period sway")
# The gain is 1 until T, and 1 more in the second half of each period.
SWITCHED = flows.Flow(
    v + (Heaviside(T - t) + Piecewise((1, sympy.Mod(t, period) > period / 2), (0, True))) * grad(x),
    {T: 1, period: 1},
)
PLAIN = {"T": 1.0, "period": 100.0, "x0": 1.0, "t0": 0.0, "save": 2.0, "t1": 2.0}


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module", params=["reverse", "forward"])
def slopes(request):
    differentiate, adjoint = (
        (jax.grad, diffrax.RecursiveCheckpointAdjoint()) if request.param == "reverse" else (jax.jacfwd, FORWARD)
    )

    def end(p):
        flow = SWITCHED.with_params(T=p["T"], period=p["period"])
        return simulate(flow, bowl, p["x0"], p["t1"], t0=p["t0"], ts=[p["save"]], solver="explicit", adjoint=adjoint).x

    compiled = jax.jit(differentiate(end))
    return lambda **changes: {name: float(slope) for name, slope in compiled(PLAIN | changes).items()}


def test_the_derivative_in_a_switch_time(slopes):
    assert slopes()["T"] == pytest.approx(-np.exp(-1), rel=1e-7)
    assert slopes(T=3.0)["T"] == 0


def test_switches_that_coincide_have_each_their_own_derivative(slopes):
    # At t = 2.2 the second gain has been on for one period's length, and T falls on the end of the first period.
    found = slopes(period=1.0, save=2.2, t1=2.2)
    assert (found["T"], found["period"]) == pytest.approx((-np.exp(-2), -np.exp(-2)), rel=1e-7)


def test_the_derivatives_in_the_first_time_and_in_a_save_time_that_is_the_last(slopes):
    found = slopes(T=50.0, t0=0.5)
    assert (found["t0"], found["save"]) == pytest.approx((np.exp(-1.5), -np.exp(-1.5)), rel=1e-6)
    assert found["t1"] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("t1", [0.5, 2.0])
def test_the_derivatives_of_a_point_saved_at_the_start(slopes, t1):
    found = slopes(t0=0.5, save=0.5, t1=t1)
    assert (found["x0"], found["t0"], found["save"]) == pytest.approx((1, 1, -1), rel=1e-7)


def test_the_derivative_in_a_stationary_start(slopes):
    assert slopes(T=50.0, x0=0.0, save=20.0, t1=20.0)["x0"] == pytest.approx(np.exp(-20), rel=1e-4)


@pytest.mark.parametrize(("differentiate", "adjoint"), [(jax.jacrev, None), (jax.jacfwd, FORWARD)])
def test_the_derivative_in_a_minimiser_at_which_the_path_rests(differentiate, adjoint):
    def end(centre):
        options = {"ts": [20.0], "args": (centre,), "solver": "explicit", "adjoint": adjoint}
        return simulate(flows.gradient_flow(), lambda z, centre: (z - centre) ** 2 / 2, 0.0, **options).x

    assert differentiate(end)(0.0) == pytest.approx(1 - np.exp(-20), abs=1e-8)


def test_a_path_at_rest_has_the_derivatives_of_a_stiff_and_forced_flow():
    flow = flows.Flow(v + grad(x) - sway * sympy.cos(40 * t) * flows.x0, {sway: 0})
    curvatures, centre = np.array([1.0, 1e7]), np.ones(2)

    def end(amount, shift):
        options = {"ts": [5.0], "args": (curvatures, centre + shift), "adjoint": FORWARD, "max_steps": 20_000}
        return simulate(flow.with_params(sway=amount), bowl, centre, **options).x

    by_sway, by_shift = jax.jacfwd(end, (0, 1))(0.0, 0.0)
    forced = (curvatures * (np.cos(200) - np.exp(-5 * curvatures)) + 40 * np.sin(200)) / (curvatures**2 + 1600)
    np.testing.assert_allclose(by_sway, forced, atol=1e-8)
    np.testing.assert_allclose(by_shift, 1 - np.exp(-5 * curvatures), atol=1e-8)


@pytest.mark.parametrize(
    "gain", [Heaviside(norm(x) - T), Piecewise((1, norm(x) > T), (0, True)), sympy.floor(norm(x) / T)]
)
@pytest.mark.parametrize("differentiate", [jax.grad, jax.jacfwd])
def test_a_jump_that_depends_on_the_state_is_refused(gain, differentiate):
    with pytest.raises(ValueError, match="a jump that depends on the state"):
        differentiate(lambda level: simulate(flows.Flow(v + gain * grad(x), {T: level}), bowl, 1.0, ts=[2.0]).x)(0.5)


def test_a_kink_that_depends_on_the_state_has_its_derivative():
    # The gradient is clipped to T, so x falls at that speed until it is T, and then decays.
    clipped = Piecewise((1, norm(grad(x)) < T), (T / norm(grad(x)), True))

    def end(level):
        flow = flows.Flow(v + clipped * grad(x), {T: level})
        return simulate(flow, bowl, 1.0, ts=[2.0], solver="explicit", adjoint=FORWARD).x

    exact = jax.grad(lambda level: level * jnp.exp(1 / level - 3))(0.5)
    assert jax.jacfwd(end)(0.5) == pytest.approx(float(exact), rel=1e-6)


def valley(point, weight):
    return jnp.sum(jnp.cosh(point)) + weight * (point[0] - point[1]) ** 2


@pytest.mark.parametrize(
    ("make", "takes_v0"),
    [
        (lambda a, b: flows.gradient_flow(), False),
        (lambda a, b: flows.heavy_ball(a), True),
        (flows.hessian_damped, True),
        (flows.vanishing_damping, True),
        (lambda a, b: flows.newton_flow(), False),
        (flows.cubic_quasi_newton, False),
        (lambda a, b: flows.arc(jnp.stack([a, b]), jnp.stack([b, -a])), False),
    ],
)
def test_derivatives_in_every_input_agree_with_finite_differences(make, takes_v0):
    def results(p):
        a, b, weight, t0, early, late = p[:6]
        start = {"x0": p[6:8], "v0": p[8:] if takes_v0 else None, "t0": t0}
        options = {"args": (weight,), "solver": "explicit", "rtol": 1e-12, "adjoint": FORWARD}
        path = simulate(make(a, b), valley, t1=late + 2, ts=[early + 1, late + 2], **start, **options)
        return jnp.concatenate([path.xs.ravel(), path.velocities.ravel(), path.values])

    along = jax.jit(lambda p, direction: jax.jvp(results, (p,), (direction,)))
    for p in np.random.default_rng(0).uniform(0.2, 0.9, (3, 10)):
        for direction in np.eye(10):
            above, below = (along(p + step * direction, direction)[0] for step in (1e-4, -1e-4))
            np.testing.assert_allclose(along(p, direction)[1], (above - below) / 2e-4, atol=2e-6)


def decayed(start, adjoint=None):
    return simulate(flows.gradient_flow(), bowl, start, ts=[1.0], solver="explicit", adjoint=adjoint).x


def test_forward_mode_gives_a_second_derivative():
    assert jax.jacfwd(jax.jacfwd(lambda start: decayed(start, FORWARD) ** 2))(1.0) == pytest.approx(2 * np.exp(-2))


@pytest.mark.parametrize(
    "forward",
    [
        jax.jacfwd(decayed),
        jax.hessian(decayed),
        jax.jacfwd(jax.jit(decayed)),
        jax.jit(lambda start: jax.jvp(decayed, (start,), (start,))),
    ],
)
def test_forward_mode_without_its_adjoint_is_refused_by_name(forward):
    with pytest.raises(TypeError, match=r"adjoint=diffrax.ForwardMode\(\)"):
        forward(1.0)


def test_with_gtol_the_stopping_time_moves():
    """The path stops at x = 0.999·gtol, at the time log(start/x)/gain."""

    def end(gain, start, gtol):
        flow = flows.Flow(v + sway * grad(x), {sway: gain})
        path = simulate(flow, bowl, start, ts=[30.0], gtol=gtol, solver="explicit")
        return path.ts[-1] + 1000 * path.x

    with jax.enable_x64(True):
        value, slopes = jax.jit(jax.value_and_grad(end, (0, 1, 2)))(2.0, 4.0, 1e-3)
    time = np.log(4 / 0.999e-3) / 2
    np.testing.assert_allclose([value, *slopes], [time + 0.999, -time / 2, 1 / 8, 999 - 500], rtol=1e-5)
