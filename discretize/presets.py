"""Named methods. Each is a flow, a scheme and a change of parameters, derived like any other."""

from functools import cache
from typing import NamedTuple

import sympy

from flows import catalogue
from flows.flow import Flow
from flows.language.kinds_of_values import MetricLike, NumberOrFormula
from flows.language.parameters import exact_value, is_symbolic, is_traced, number
from flows.language.vocabulary import grad, t, x

from . import schemes
from .blueprint import Blueprint, change_parameters, derived_blueprint
from .method import Method
from .schemes.base import Scheme

_step = sympy.Symbol("step", positive=True)
_momentum, _correction, _lead = sympy.symbols("momentum correction lead", real=True)
_h = sympy.sqrt(_step)
_INERTIA = {"h": _h, "alpha": (1 - _momentum) / _h}


class _Preset(NamedTuple):
    blueprint: Blueprint
    flow: Flow

    def method(self, name: str, **values: NumberOrFormula) -> Method:
        return Method.from_blueprint(self.blueprint, values, self.flow, name)


def _preset(flow: Flow, scheme: Scheme, changes: dict[str, sympy.Expr], *symbols: sympy.Symbol) -> _Preset:
    return _Preset(change_parameters(derived_blueprint(flow, scheme), changes, *symbols), flow)


@cache
def _descent() -> _Preset:
    return _preset(catalogue.gradient_flow(), schemes.explicit_euler, {"h": _step}, _step)


@cache
def _inertial(scheme: Scheme) -> _Preset:
    changes = _INERTIA | {"beta": _correction / _h}
    return _preset(catalogue.hessian_damped(1, 1), scheme, changes, _step, _momentum, _correction)


@cache
def _leading_gradient() -> _Preset:
    alpha, beta = sympy.symbols("alpha beta", real=True)
    equation = x.diff(t, 2) + alpha * x.diff(t) + grad(x + beta * x.diff(t))
    flow = Flow(equation, {alpha: 1, beta: 1}, name="leading_gradient")
    return _preset(flow, schemes.semi_implicit, _INERTIA | {"beta": _lead * _h}, _step, _momentum, _lead)


@cache
def _cubic_step() -> _Preset:
    flow = catalogue.cubic_quasi_newton(1, 1)
    symbols = {symbol.name: symbol for symbol in flow.params}
    return _preset(flow, schemes.explicit_euler, {"h": sympy.S.One}, symbols["theta"], symbols["cubic"])


def gradient_descent(step: NumberOrFormula) -> Method:
    """x[k+1] = x[k] − step·∇f(x[k]): explicit Euler on the gradient flow.

    Args:
        step: The step size: a number, a formula in symbols, or a formula in `k` such as 1/(k + 1).

    Returns:
        The method, with the parameter `step`.

    Raises:
        TypeError: If a value is neither a real number nor a formula.
        ValueError: If `step` is negative.

    Example:
        >>> import discretize
        >>> discretize.gradient_descent(0.1)
        gradient_descent(step=0.1): x[k + 1] = x[k] - step*grad(x[k])
    """
    return _descent().method("gradient_descent", step=step)


def heavy_ball(step: NumberOrFormula, momentum: NumberOrFormula, correction: NumberOrFormula = 0) -> Method:
    """Polyak's heavy ball: the semi-implicit scheme on `flows.hessian_damped(α, β)`.

        y = x[k] + momentum·(x[k] − x[k−1]) − correction·(∇f(x[k]) − ∇f(x[k−1]))
        x[k+1] = y − step·∇f(x[k])

    Args:
        step: The step size, which is h².
        momentum: The weight of the last step, which is 1 − αh.
        correction: The weight of the last change of the gradient, which is βh.

    Each is a number, a formula in symbols, or a formula in `k` such as (k − 1)/(k + 2), which becomes part of the
    recurrence and is then no parameter.

    Returns:
        The method.

    Raises:
        TypeError: If a value is neither a real number nor a formula.
        ValueError: If `step` is negative.

    Example:
        >>> import discretize
        >>> discretize.heavy_ball(step=0.04, momentum=0.8).flow.params
        {alpha: 1, beta: 0}
    """
    return _inertial(schemes.semi_implicit).method("heavy_ball", step=step, momentum=momentum, correction=correction)


def nesterov(step: NumberOrFormula, momentum: NumberOrFormula, correction: NumberOrFormula = 0) -> Method:
    """Nesterov's method: the look-ahead scheme on `flows.hessian_damped(α, β)`.

        y = x[k] + momentum·(x[k] − x[k−1]) − correction·(∇f(x[k]) − ∇f(x[k−1]))
        x[k+1] = y − step·∇f(y)

    Args:
        step: The step size, which is h².
        momentum: The weight of the last step, which is 1 − αh.
        correction: The weight of the last change of the gradient, which is βh.

    Each is a number, a formula in symbols, or a formula in `k` such as (k − 1)/(k + 2), which becomes part of the
    recurrence and is then no parameter.

    Returns:
        The method.

    Raises:
        TypeError: If a value is neither a real number nor a formula.
        ValueError: If `step` is negative.

    Example:
        >>> import discretize
        >>> discretize.nesterov(step=0.04, momentum=0.8).h
        0.2
    """
    return _inertial(schemes.look_ahead).method("nesterov", step=step, momentum=momentum, correction=correction)


def triple_momentum(mu: NumberOrFormula, L: NumberOrFormula) -> Method:
    """The triple momentum method, which has the factor ρ² on μ-strongly convex, L-smooth functions.

        x[k+1] = x[k] + momentum·d − step·∇f(x[k] + lead·d),  where d = x[k] − x[k−1]
        ρ = 1 − sqrt(μ/L),  step = (1 + ρ)/L,  momentum = ρ²/(2 − ρ),  lead = momentum/(1 + ρ)

    Args:
        mu: The strong convexity μ.
        L: The smoothness.

    Returns:
        The method, with the parameters `step`, `momentum` and `lead`.

    Raises:
        TypeError: If a value is neither a real number nor a formula.
        ValueError: Unless 0 < μ ≤ L.

    Example:
        >>> import discretize
        >>> discretize.triple_momentum(mu=1, L=4).params
        {step: Fraction(3, 8), momentum: Fraction(1, 6), lead: Fraction(1, 9)}
    """
    convexity, smoothness = _positive(mu, "mu"), _positive(L, "L")
    if is_traced(convexity) or is_traced(smoothness):
        rho = 1 - (convexity / smoothness) ** 0.5
    else:
        convexity, smoothness = exact_value(convexity), exact_value(smoothness)
        if (convexity - smoothness).is_positive:
            raise ValueError(f"mu must not exceed L, got mu={convexity} and L={smoothness}")
        rho = 1 - sympy.sqrt(convexity / smoothness)
    step, momentum = (1 + rho) / smoothness, rho**2 / (2 - rho)
    return _leading_gradient().method("triple_momentum", step=step, momentum=momentum, lead=momentum / (1 + rho))


def _positive(value: NumberOrFormula, name: str) -> sympy.Expr:
    """A formula as it is, or a positive number or tracer, which does the same arithmetic."""
    return value if is_symbolic(value) else number(value, name, positive=True)


def ceqn(theta: NumberOrFormula, cubic: NumberOrFormula, metric: MetricLike = "hessian") -> Method:
    """The cubically enhanced quasi-Newton method: explicit Euler with h = 1 on `flows.cubic_quasi_newton`.

        x[k+1] = x[k] − η·B⁻¹g,  where g = ∇f(x[k]),  G = sqrt(gᵀB⁻¹g)  and  η = 2/(θ + sqrt(θ² + 4·cubic·G))

    Args:
        theta: The weight θ of the quadratic term of the model.
        cubic: The weight of its cubic term.
        metric: B, as a name such as "hessian", a matrix, a function of x or one of `flows.metrics`.

    Returns:
        The method, with the parameters `theta` and `cubic`.

    Raises:
        TypeError: If a value is neither a real number nor a formula.
        ValueError: If `theta` is not positive, or `cubic` is negative.

    Example:
        >>> import discretize
        >>> discretize.ceqn(theta=1, cubic=2, metric="lbfgs").params
        {theta: 1, cubic: 2}
    """
    flow = catalogue.cubic_quasi_newton(1, 1, metric)
    return _cubic_step()._replace(flow=flow).method("ceqn", theta=theta, cubic=cubic)
