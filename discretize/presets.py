"""Named methods. Each is a flow, a scheme and a change of parameters, put through `derive`."""

from functools import cache
from typing import Any

import sympy

from flows import catalogue
from flows.flow import Flow
from flows.language.parameters import exact_value, is_symbolic, is_traced, number
from flows.language.vocabulary import grad, t, x

from . import schemes
from .deriving import change_parameters, derive
from .method import Blueprint, Method
from .schemes.base import Scheme

_step = sympy.Symbol("step", positive=True)
_momentum, _correction, _lead = sympy.symbols("momentum correction lead", real=True)
_h = sympy.sqrt(_step)
_INERTIA = {"h": _h, "alpha": (1 - _momentum) / _h}


def _preset(flow: Flow, scheme: Scheme, changes: dict[str, Any], *symbols: sympy.Symbol) -> tuple[Blueprint, Flow]:
    return change_parameters(derive(flow, scheme, h=1).blueprint, changes, *symbols), flow


def _method(preset: tuple[Blueprint, Flow], name: str, *values: Any) -> Method:
    blueprint, flow = preset
    return Method.from_blueprint(blueprint, dict(zip(blueprint.symbols, values, strict=True)), flow, name)


@cache
def _descent() -> tuple[Blueprint, Flow]:
    return _preset(catalogue.gradient_flow(), schemes.explicit_euler, {"h": _step}, _step)


@cache
def _inertial(scheme: Scheme) -> tuple[Blueprint, Flow]:
    changes = _INERTIA | {"beta": _correction / _h}
    return _preset(catalogue.hessian_damped(1, 1), scheme, changes, _step, _momentum, _correction)


@cache
def _leading_gradient() -> tuple[Blueprint, Flow]:
    alpha, beta = sympy.symbols("alpha beta", real=True)
    equation = x.diff(t, 2) + alpha * x.diff(t) + grad(x + beta * x.diff(t))
    flow = Flow(equation, {alpha: 1, beta: 1}, name="leading_gradient")
    return _preset(flow, schemes.semi_implicit, _INERTIA | {"beta": _lead * _h}, _step, _momentum, _lead)


@cache
def _cubic_step() -> Blueprint:
    flow = catalogue.cubic_quasi_newton(1, 1)
    theta, cubic = sorted(flow.params, key=str, reverse=True)
    return _preset(flow, schemes.explicit_euler, {"h": 1}, theta, cubic)[0]


def gradient_descent(step: Any) -> Method:
    """Explicit Euler on the gradient flow."""
    return _method(_descent(), "gradient_descent", step)


def heavy_ball(step: Any, momentum: Any, correction: Any = 0) -> Method:
    """The semi-implicit scheme on the Hessian-damped flow. `correction` weighs the last change of the gradient."""
    return _method(_inertial(schemes.semi_implicit), "heavy_ball", step, momentum, correction)


def nesterov(step: Any, momentum: Any, correction: Any = 0) -> Method:
    """The look-ahead scheme on the Hessian-damped flow."""
    return _method(_inertial(schemes.look_ahead), "nesterov", step, momentum, correction)


def triple_momentum(mu: Any, L: Any) -> Method:
    """The fastest known method on μ-strongly convex, L-smooth functions, with the factor (1 − sqrt(μ/L))².

    Its parameters are `step`, `momentum` and `lead`: the gradient is taken `lead` last steps ahead.
    """
    mu, L = (c if is_symbolic(c) else number(c, name, positive=True) for name, c in (("mu", mu), ("L", L)))
    if is_traced(mu) or is_traced(L):
        rho = 1 - (mu / L) ** 0.5
    else:
        mu, L = exact_value(mu), exact_value(L)
        if (mu - L).is_positive:
            raise ValueError(f"mu must not exceed L, got mu={mu} and L={L}")
        rho = 1 - sympy.sqrt(mu / L)
    momentum = rho**2 / (2 - rho)
    return _method(_leading_gradient(), "triple_momentum", (1 + rho) / L, momentum, momentum / (1 + rho))


def ceqn(theta: Any, cubic: Any, metric: Any = "hessian") -> Method:
    """The cubically enhanced quasi-Newton method: explicit Euler with h = 1 on `flows.cubic_quasi_newton`."""
    return _method((_cubic_step(), catalogue.cubic_quasi_newton(theta, cubic, metric)), "ceqn", theta, cubic)
