"""Coefficients that jump, have kinks or hide pulses. On x²/2 the flow x' + g(t)·x = 0 ends at exp(−∫g)."""

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import sympy
from closed_forms import bowl
from sympy import Abs, Heaviside, Max, Min, Mod, Piecewise, Rational, floor

import flows
from flows import Status, grad, norm, simulate, t, x

v, T = x.diff(t), sympy.Symbol("T")


def during(condition, height=1):
    return Piecewise((height, condition), (0, True))


def integral_of(gain, params=None, **options):
    path = simulate(flows.Flow(v + gain * grad(x), params), bowl, 1.0, t1=10, **options)
    assert path.status is Status.FINISHED
    return -np.log(path.x)


@pytest.mark.parametrize("options", [{}, {"solver": "stiff"}, {"dt": 0.07}])
def test_a_window_is_not_stepped_over(options):
    assert integral_of(during((t > 1) & (t < 2)), **options) == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize(
    ("gain", "integral"),
    [
        (1000 * Max(0, Rational(1, 100) - Abs(t - 7)) + Min(0, t - Rational(1, 10)), 0.1 - 0.005),
        (during(Mod(t, 2) > 1.999, 100) + Heaviside(floor(t) - 9), 0.5 + 0.5),
        (during(sympy.sin(t) > 0.99999, 100), 400 * np.arccos(0.99999)),
        (
            during(t**2 - 10 * t + 24.999999 < 0, 100) + during(sympy.exp(-((t - 3) ** 2)) > 0.9999),
            0.2 + 2 * np.sqrt(-np.log(0.9999)),
        ),
        (sympy.sqrt(Max(1 - t, 0)) + (1 + sympy.sign(t - 9)) * sympy.frac(t) + during(t**2 + 1 <= 2 * t), 2 / 3 + 1),
    ],
)
def test_steps_land_on_kinks_and_on_periodic_and_nonlinear_switches(gain, integral):
    assert integral_of(gain) == pytest.approx(integral, abs=1e-7)


def test_a_switch_time_is_data(compilations):
    gain = 1e6 * (Heaviside(t - T) - Heaviside(t - T - 1e-6))
    with compilations() as seen:
        found = [integral_of(gain, {T: start}) for start in (-1, 0, 1e-9, 0.3, np.pi, 10 - 5e-7, 10, 11)]
    np.testing.assert_allclose(found, [0, 1, 1, 1, 1, 0.5, 0, 0], atol=2e-8)
    assert len(seen) == 1


def test_a_smooth_pulse_is_found_and_max_step_finds_a_narrower_one():
    pulse = sympy.exp(-(((t - 6.37) / T) ** 2)) / T
    assert integral_of(pulse, {T: 0.02}) == pytest.approx(np.sqrt(np.pi), abs=1e-7)
    assert integral_of(pulse, {T: 1e-4}, max_step=5e-4) == pytest.approx(np.sqrt(np.pi), abs=1e-7)


@pytest.mark.parametrize(
    ("gain", "integral"),
    [
        ((sympy.tanh(5000 * (t - 1)) - sympy.tanh(5000 * (t - 1.002))) * 250, 1),
        (1e4 * sympy.exp(-(((t - 3.733) * 1e4) ** 2)), np.sqrt(np.pi)),
        (1e3 * sympy.exp(-(((t - 3.733) * 1e3) ** 8)), 2 * float(sympy.gamma(9 / 8))),
    ],
)
def test_steps_land_on_the_centre_of_a_narrow_smooth_pulse(gain, integral):
    assert integral_of(gain) == pytest.approx(integral, abs=1e-6)


def test_the_elementary_functions_are_coefficients():
    small = [sympy.cot, sympy.sec, sympy.csc, sympy.asech, sympy.sinc, sympy.erfc, sympy.gamma, sympy.loggamma]
    large = [sympy.coth, sympy.sech, sympy.csch, sympy.acot, sympy.asec, sympy.acsc, sympy.acoth, sympy.acsch]
    gain = (sum(g((t + 5) / 20) for g in small) + sum(g(t + 2) for g in large)) / 100
    exact = scipy.integrate.quad(lambda s: float(gain.subs(t, s)), 0, 10)[0]
    assert integral_of(gain) == pytest.approx(exact, abs=1e-8)


def test_coth_as_friction_starts_at_its_pole():
    # x'' + 2 coth(t) x' + 5x = 0 is solved by sin(2t)/(2 sinh t).
    flow = flows.Flow(x.diff(t, 2) + 2 * sympy.coth(t) * v + grad(x))
    path = simulate(flow, bowl, 1.0, t1=5, args=5.0)
    np.testing.assert_allclose(path.xs[1:], np.sin(2 * path.ts[1:]) / (2 * np.sinh(path.ts[1:])), atol=1e-8)


@pytest.mark.parametrize(
    ("friction", "pole"),
    [
        (3 * sympy.coth(T * t), 3 / T),
        (2 / sympy.sin(t) + 1, 2),
        (Max(3 / t, 1), 3),
        (Piecewise((3 / t, t < 1), (3, True)), 3),
        (3 / t + during(t > T), 3),
        (Min(3 / t, 1), 0),
        (1 / sympy.sqrt(t), 0),
        (sympy.coth(t) ** 2, 0),
    ],
)
def test_a_friction_that_starts_like_r_over_t_is_recognised(friction, pole):
    assert (
        flows.Flow(
            x.diff(t, 2) + friction * v + grad(x), dict.fromkeys(friction.atoms(sympy.Symbol) - {t}, 1)
        ).form.pole
        == pole
    )


def test_a_sweep_checks_max_step_as_simulate_does():
    with pytest.raises(ValueError, match="max_step must be positive"):
        flows.sweep(flows.heavy_ball(1), bowl, 1.0, {"alpha": [1, 2]}, t1=1, max_step=-1)


@pytest.mark.parametrize(
    "gain, delay",
    [
        (1 - during((norm(x) > 5) & (norm(x) < 5 + T), 0.99), 99),
        (1 - during(Abs(norm(x) - 5) < T / 2, 0.99), 99),
        (Min(1, 0.01 + 1.98 * Abs(norm(x) - 5) / T), np.log(100) / 0.99 - 1),
    ],
)
def test_a_window_in_the_state_is_not_stepped_over(gain, delay):
    flow = flows.Flow(v + gain * grad(x), {T: 1})
    for width in (0.05, 0.001):
        path = simulate(flow.with_params(T=width), jnp.negative, 0.0, t1=20)
        assert path.success and path.x == pytest.approx(20 - delay * width, abs=1e-3)


def test_a_barrier_on_a_constant_slope_is_not_stepped_over():
    for place in (31.7, 50, 83.3):
        path = simulate(flows.gradient_flow(), lambda z, c: 3 * jnp.exp(-4 * (z - c) ** 2) - z, 0.0, 100, args=place)
        before = place - path.x
        assert 0.5 < before < 1 and 24 * before * np.exp(-4 * before**2) == pytest.approx(1)
