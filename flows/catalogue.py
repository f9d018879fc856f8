"""Named flows, each written in the public language."""

from typing import Any

import sympy

from .flow import Flow
from .language import vocabulary
from .language.parameters import number
from .language.vocabulary import Vector, grad, hess, norm, t, x, x0

_alpha, _beta = sympy.symbols("alpha beta", real=True)
_r = sympy.Symbol("r", nonnegative=True)
_theta, _cubic = sympy.symbols("theta cubic", positive=True)
_d, _d_dot = Vector("d"), Vector("d_dot")
_velocity, _acceleration = x.diff(t), x.diff(t, 2)
_B = vocabulary.metric(x)

# Built once, so that making a flow with new numbers costs no symbolic work.
_GRADIENT = _velocity + grad(x)
_HEAVY_BALL = _acceleration + _alpha * _velocity + grad(x)
_HESSIAN_DAMPED = _HEAVY_BALL + _beta * hess(x) * _velocity
_VANISHING = _HESSIAN_DAMPED.xreplace({_alpha: _r / t})
_NEWTON = hess(x) * _velocity + grad(x)
_CUBIC = (_theta + _cubic * norm(_velocity, _B)) * _B * _velocity + grad(x)
_ARC = _acceleration + x - x0 + _d_dot


def gradient_flow() -> Flow:
    """x' + ∇f(x) = 0."""
    return Flow(_GRADIENT, name="gradient_flow")


def heavy_ball(alpha: Any) -> Flow:
    """x'' + α x' + ∇f(x) = 0."""
    return Flow(_HEAVY_BALL, {_alpha: alpha}, name="heavy_ball")


def hessian_damped(alpha: Any, beta: Any) -> Flow:
    """x'' + α x' + β ∇²f(x) x' + ∇f(x) = 0."""
    return Flow(_HESSIAN_DAMPED, {_alpha: alpha, _beta: beta}, name="hessian_damped")


def vanishing_damping(r: Any = 3, beta: Any = 0) -> Flow:
    """x'' + (r/t) x' + β ∇²f(x) x' + ∇f(x) = 0. It may start at t = 0, from rest."""
    return Flow(_VANISHING, {_r: r, _beta: beta}, name="vanishing_damping")


def newton_flow() -> Flow:
    """∇²f(x) x' + ∇f(x) = 0."""
    return Flow(_NEWTON, name="newton_flow")


def cubic_quasi_newton(theta: Any, cubic: Any, metric: Any = "hessian") -> Flow:
    """(θ + cubic·|x'|_B) B x' + ∇f(x) = 0, where B is the metric."""
    params = {_theta: number(theta, "theta", positive=True), _cubic: cubic}
    flow = Flow(_CUBIC, params, metric=metric, name="cubic_quasi_newton")
    flow.positive |= {_theta}  # at θ = 0 the velocity at a minimiser is 0/0
    return flow


def arc(d: Any, d_dot: Any) -> Flow:
    """x'' + x = x0 − ḋ with x'(0) = d: the trial path of arc-search BFGS."""
    return Flow(_ARC, {_d: d, _d_dot: d_dot}, initial=(x0, _d), name="arc")
