"""Named flows, each written in the public language."""

import sympy

from .flow import Flow
from .language import vocabulary
from .language.kinds_of_values import MetricLike, NumberOrFormula, VectorLike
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
    """x' + ∇f(x) = 0, along which f never rises.

    Returns:
        The flow, which has no parameters.

    Example:
        >>> import flows
        >>> flows.gradient_flow()
        gradient_flow(): x' + grad(x) = 0
    """
    return Flow(_GRADIENT, name="gradient_flow")


def heavy_ball(alpha: NumberOrFormula) -> Flow:
    """x'' + α x' + ∇f(x) = 0, which oscillates wherever the curvature exceeds α²/4.

    Args:
        alpha: The friction α.

    Returns:
        The flow, with the parameter `alpha`.

    Raises:
        TypeError: If a value is neither a real number nor a formula.

    Example:
        >>> import flows
        >>> flows.heavy_ball(2)
        heavy_ball(alpha=2): x'' + alpha*x' + grad(x) = 0
    """
    return Flow(_HEAVY_BALL, {_alpha: alpha}, name="heavy_ball")


def hessian_damped(alpha: NumberOrFormula, beta: NumberOrFormula) -> Flow:
    """x'' + α x' + β ∇²f(x) x' + ∇f(x) = 0. Simulating it takes no Hessian.

    Args:
        alpha: The friction α.
        beta: The weight β of the Hessian damping, which acts most in steep directions.

    Returns:
        The flow, with the parameters `alpha` and `beta`.

    Raises:
        TypeError: If a value is neither a real number nor a formula.

    Example:
        >>> import flows
        >>> flows.hessian_damped(2, 0.5)
        hessian_damped(alpha=2, beta=0.5): x'' + alpha*x' + beta*hess(x)*x' + grad(x) = 0
    """
    return Flow(_HESSIAN_DAMPED, {_alpha: alpha, _beta: beta}, name="hessian_damped")


def vanishing_damping(r: NumberOrFormula = 3, beta: NumberOrFormula = 0) -> Flow:
    """x'' + (r/t) x' + β ∇²f(x) x' + ∇f(x) = 0. It may start at t = 0, from rest.

    Args:
        r: The strength of the friction. With r ≥ 3 and β = 0, f − f* = O(1/t²) for convex f.
        beta: The weight β of the Hessian damping.

    Returns:
        The flow, with the parameters `r` and `beta`.

    Raises:
        TypeError: If a value is neither a real number nor a formula.
        ValueError: If `r` is negative.

    Example:
        >>> import flows
        >>> flows.vanishing_damping()
        vanishing_damping(beta=0, r=3): x'' + r/t*x' + grad(x) = 0
    """
    return Flow(_VANISHING, {_r: r, _beta: beta}, name="vanishing_damping")


def newton_flow() -> Flow:
    """∇²f(x) x' + ∇f(x) = 0, along which the gradient shrinks like exp(−t).

    Returns:
        The flow, which has no parameters.

    Example:
        >>> import flows
        >>> flows.newton_flow()
        newton_flow(): hess(x)*x' + grad(x) = 0
    """
    return Flow(_NEWTON, name="newton_flow")


def cubic_quasi_newton(theta: NumberOrFormula, cubic: NumberOrFormula, metric: MetricLike = "hessian") -> Flow:
    """(θ + cubic·|x'|_B) B x' + ∇f(x) = 0, where B is the metric.

    Args:
        theta: The weight θ of the quadratic term of the model.
        cubic: The weight of its cubic term.
        metric: B, as a name such as "hessian", a matrix, a function of x or one of `flows.metrics`.

    Returns:
        The flow, with the parameters `theta` and `cubic`.

    Raises:
        TypeError: If a value is neither a real number nor a formula.
        ValueError: If `theta` is not positive, or `cubic` is negative.

    Example:
        >>> import flows
        >>> flows.cubic_quasi_newton(theta=1, cubic=2).params
        {cubic: 2, theta: 1}
    """
    flow = Flow(_CUBIC, {_theta: 1, _cubic: 1}, metric=metric, name="cubic_quasi_newton")
    flow.positive |= {_theta}  # at θ = 0 the velocity at a minimiser is 0/0
    return flow.with_params(theta=theta, cubic=cubic)


def arc(d: VectorLike, d_dot: VectorLike) -> Flow:
    """x'' + x = x0 − ḋ with x'(0) = d: the trial path x0 + sin(t)·d − (1 − cos t)·ḋ of arc-search BFGS.

    Args:
        d: The search direction, shaped like x0.
        d_dot: The bend ḋ, shaped like x0.

    Returns:
        The flow, with the vector parameters `d` and `d_dot`.

    Example:
        >>> import flows
        >>> flows.arc(d=1.0, d_dot=0.5).initial
        (x0, d)
    """
    return Flow(_ARC, {_d: d, _d_dot: d_dot}, initial=(x0, _d), name="arc")
