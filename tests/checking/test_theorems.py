import math

import numpy as np
import pytest
import sympy
from closed_forms import bowl
from hypothesis import given
from hypothesis import strategies as st

import discretize
import flows
import lyapunov
from discretize import heavy_ball, k, nesterov, run, xs
from flows import grad, problems
from lyapunov import check, theorem

CLASS = lyapunov.StronglyQuasiconvex(0.5, 6)
BOWL = problems.sine_bowl(2)
share = st.floats(0.02, 0.98)
start = st.tuples(st.floats(0.5, 8), st.floats(-8, 8))


def test_theorem_13_has_the_known_factor_however_the_method_is_written():
    typed = sympy.Eq(xs[k + 1], 1.2 * xs[k] - 0.2 * xs[k - 1] - 0.06 * grad(xs[k]) + 0.01 * grad(xs[k - 1]))
    for method in (heavy_ball(0.05, 0.2, 0.01), discretize.Method(typed)):
        bound = theorem(method, CLASS)
        assert bound.applies and bound.name == "Theorem 13"
        assert 1 - bound.factor == pytest.approx(5.87763e-4, rel=1e-5)
        assert bound.rate == pytest.approx(-np.log(bound.factor))


def test_example_20_fails_two_hypotheses_and_gets_no_factor():
    bound = theorem(heavy_ball(1 / 24, 0.8, 0.05), CLASS)
    assert not bound and bound.factor is None and bound.rate is None and bound.energy.expression is not None
    assert len(bound.failed) == 2
    assert "momentum = 0.8" in bound.failed[0] and "0.0916667" in bound.failed[1] and "-0.0466667" in bound.failed[1]


def test_the_reported_form_of_theorem_13_has_a_counterexample_that_check_catches():
    method = heavy_ball(0.01, 0.5, 0.25)
    bound = theorem(method, lyapunov.StronglyQuasiconvex(1, 1))
    assert len(bound.failed) == 1 and "(√2 − 1)" in bound.failed[0]
    report = check(run(method, bowl, 1.0, 5, state={xs[k - 1]: 2 / 3}), bound.energy, x_star=0)
    assert not report.holds and report.first_violation == 0
    np.testing.assert_allclose(report.energies[:2], [0.71368, 0.82158], atol=1e-5)


def test_the_boundary_of_theorem_13_is_decided_exactly():
    assert not theorem(heavy_ball(sympy.Rational(1, 12), 0.5), CLASS)
    assert theorem(heavy_ball(sympy.Rational(1, 12) - sympy.Rational(1, 10**30), 0.5), CLASS).applies


def test_theorem_17_has_the_known_constants_and_chooses_better_ones():
    inside, outside = nesterov(0.005, 0.01305), nesterov(0.005, 0.01306)
    assert theorem(inside, CLASS, eta=2, epsilon=3.5e-4).factor == pytest.approx(0.99965024, abs=1e-8)
    assert "(59)" in theorem(outside, CLASS, eta=2, epsilon=3.5e-4).failed[0]
    assert theorem(outside, CLASS).factor < 0.9994
    assert not theorem(nesterov(0.005, 0.3), CLASS) and not theorem(nesterov(1 / 24, 0.6, 0.05), CLASS)


def test_the_flow_theorems_name_what_fails():
    with_kappa = lyapunov.StronglyQuasiconvex(0.5, kappa=0.5)
    assert theorem(flows.hessian_damped(0.8, 0.2), with_kappa).rate == 0.16
    assert "alpha = 0.9" in theorem(flows.hessian_damped(0.9, 0.2), with_kappa).failed[0]
    assert "beta = 7" in theorem(flows.hessian_damped(0.8, 7), with_kappa).failed[0]
    assert "(23)" in theorem(flows.hessian_damped(0.8, 0.2), lyapunov.StronglyQuasiconvex(0.5)).failed[0]
    assert "r = 2" in theorem(flows.vanishing_damping(2), lyapunov.Convex()).failed[0]
    assert "convex" in theorem(flows.vanishing_damping(3), CLASS).failed[0]


@pytest.mark.parametrize("digits", [3, 30, 300])
def test_a_bound_with_a_square_root_is_decided_exactly(digits):
    below = sympy.Rational(math.isqrt(10 ** (2 * digits) // 2), 10**digits)  # √2/2, cut off
    step = (1 - 2 * below**2) / 12
    assert theorem(heavy_ball(step, below), CLASS).applies
    assert "momentum < √2/2" in theorem(heavy_ball(step, below + sympy.Rational(1, 10**digits)), CLASS).failed[0]


def test_a_rational_root_may_be_reached():
    function_class = lyapunov.StronglyQuasiconvex(1, kappa=2)  # the bound on alpha is √1
    assert theorem(flows.hessian_damped(1, 0.1), function_class).rate == 0.5
    assert not theorem(flows.hessian_damped(1 + sympy.Rational(1, 10**200), 0.1), function_class)


def test_a_numbered_theorem_says_what_it_is_and_whose():
    bound = theorem(heavy_ball(0.05, 0.2), CLASS)
    with pytest.raises(ValueError) as refusal:
        theorem(nesterov(0.05, 0.2), CLASS, name="Theorem 13")
    for words in (repr(bound), bound.energy.name, str(refusal.value)):
        assert "Theorem 13 of Hadjisavvas" in words and "2506.15632" in words and "heavy ball" in words


def test_free_constants_are_refused_by_a_theorem_without_them():
    with pytest.raises(TypeError, match="no free constants"):
        theorem(heavy_ball(0.05, 0.2), CLASS, eta=2)


@pytest.mark.parametrize("system", [flows.gradient_flow(), discretize.triple_momentum(1, 9), discretize.ceqn(1, 1)])
def test_a_system_without_a_theorem_is_refused(system):
    with pytest.raises(ValueError, match="no theorem covers"):
        theorem(system, CLASS)


def assert_promise_kept(system, function_class, trajectory):
    bound = theorem(system, function_class)
    assert bound.applies, bound
    lyapunov.assert_contracts(trajectory, bound.energy, x_star=[0, 0], rate=bound.rate)


@given(share, share, share, start, start)
def test_theorem_13_holds_in_its_region(a, b, c, x0, earlier):
    momentum = a * 0.5**0.5
    total = b * (1 - 2 * momentum**2) / 6
    correction = c * min(momentum / (6 * 3**0.5), total / 2**0.5)
    method = heavy_ball(total - correction, momentum, correction)
    assert_promise_kept(method, CLASS, run(method, BOWL, x0, 100, state={xs[k - 1]: earlier}))


@given(share, start)
def test_theorem_13_holds_for_gradient_descent(a, x0):
    method = discretize.gradient_descent(a / 6)
    assert_promise_kept(method, CLASS, run(method, BOWL, x0, 100))


@given(st.floats(0.1, 0.6), share, share, start, start)
def test_theorem_17_holds_in_its_region(a, b, c, x0, earlier):
    method = nesterov(a / 72, 0.008 * b * c, 0.008 * b * (1 - c) / 6)
    assert_promise_kept(method, CLASS, run(method, BOWL, x0, 100, state={xs[k - 1]: earlier}))


@given(share, share, start, start)
def test_theorem_5_holds_in_its_region(a, b, x0, v0):
    kappa = 0.5
    alpha = a * (0.5 * (kappa + 2) ** 2 / (8 * kappa)) ** 0.5
    flow = flows.hessian_damped(alpha, b * (kappa + 2) / (kappa * alpha))
    path = flows.simulate(flow, BOWL, x0, t1=10, v0=v0, solver="explicit")
    assert_promise_kept(flow, lyapunov.StronglyQuasiconvex(0.5, kappa=kappa), path)


@given(st.floats(3, 8), start)
def test_the_energy_of_vanishing_damping_does_not_increase(r, x0):
    flow = flows.vanishing_damping(r)
    assert_promise_kept(flow, lyapunov.Convex(), flows.simulate(flow, problems.log_sum_exp(2, mu=0), x0, t1=20))
