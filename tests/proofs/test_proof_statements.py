"""What a certificate reports is what was proved, and about the class that the user wrote."""

from fractions import Fraction

import pytest
import sympy

import discretize
import flows
from discretize import k, xs
from flows import dot, grad, norm, x0, x_star
from lyapunov import FunctionClass, StronglyConvex, certify, p

CONVEX = StronglyConvex(1, 10)


def decimal(value):
    return sympy.Rational(Fraction(repr(value)))


@pytest.mark.parametrize("factor", [0.9993, 0.99999, 0.9999999, 0.99999997, 0.999999991])
def test_factors_and_rates_convert_to_the_safe_side(factor):
    rate = -sympy.log(decimal(factor)).evalf(50)
    assert rate * (1 - 1e-13) < decimal(certify(discretize.gradient_descent(0.1), CONVEX, factor=factor).rate) <= rate
    along_flow = certify(flows.gradient_flow(), CONVEX, factor=factor)
    assert along_flow.factor == factor and -sympy.Rational(str(along_flow.proof.level)) >= rate


def test_a_rate_that_was_asked_for_is_met():
    assert certify(discretize.gradient_descent(0.1), CONVEX, rate=0.1).rate >= 0.1


def test_a_factor_beyond_the_range_of_floats_stays_on_its_side():
    fast = certify(flows.gradient_flow(), StronglyConvex(1e6, 1e7))
    assert fast.lower_bound == 0 < fast.factor
    backwards = flows.Flow(flows.x.diff(flows.t) - grad(flows.x))
    assert 1e299 < certify(backwards, StronglyConvex(1e6, 1e7)).lower_bound < float("inf")


def test_the_constant_covers_a_custom_start():
    now, before = xs[k], xs[k - 1]
    after = now + 0.3 * (now - before) - 0.5 * grad(now - 0.2 * grad(now)) - 0.1 * (grad(now) - grad(before))
    method = discretize.Method(sympy.Eq(xs[k + 1], after), start={before: x0 + 20 * grad(x0)})
    proof = certify(method, StronglyConvex(0.1, 1), factor=0.95)
    path = discretize.run(method, lambda x: (x**2).sum() / 2, [1.0], steps=20).xs[:, 0]
    assert 1 < max(x**2 / proof.factor**j for j, x in enumerate(path)) <= proof.constant


def test_a_class_cannot_drift_from_its_inequalities():
    members = StronglyConvex(1, 10)
    with pytest.raises(AttributeError, match="make a new class"):
        members.L = 100
    members.inequalities.clear()
    assert "curvature" in members.inequalities


@pytest.mark.parametrize("relation", [sympy.Eq, sympy.Gt, sympy.Ne])
def test_a_class_is_not_read_as_a_wider_one(relation):
    with pytest.raises(ValueError, match="write it with >= or <="):
        FunctionClass([relation(dot(grad(p), p - x_star), norm(p - x_star) ** 2)])
