"""The CEQN step as `discretize.ceqn` derives it, and what the theory promises of it."""

import math
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import sympy

from flows.language.algebra import linear_terms, tidy
from flows.language.parameters import substitute
from flows.language.vocabulary import grad, metric, norm
from flows.numeric.evaluation import Evaluator
from flows.numeric.objective import Objective
from flows.numeric.operators import Operator

from ..method import Method
from ..presets import ceqn
from ..sequences import k, xs

_GRADIENT, _METRIC = grad(xs[k]), metric(xs[k])


class _Formulas(NamedTuple):
    symbols: tuple[sympy.Symbol, ...]  # theta and cubic
    step: sympy.Expr
    eta: sympy.Expr
    G: sympy.Expr


@cache
def _formulas() -> _Formulas:
    method = ceqn(1, 1)
    step = method.recurrence.solved[xs[k + 1]] - xs[k]
    (G,) = step.atoms(norm)
    return _Formulas(tuple(method.params), step, -step * _METRIC / _GRADIENT, G)


def cubic_numbers(method: Method) -> tuple[float, float] | None:
    """θ and L, if the method takes the CEQN step. Its size decides, whatever the names, the form or h."""
    recurrence, known = method.recurrence, _formulas()
    if method.metric is None or recurrence.implicit or list(recurrence.solved) != [xs[k + 1]]:
        return None
    step = substitute(recurrence.solved[xs[k + 1]], method.params) - xs[k]
    eta = sympy.factor_terms(-sum((weight * term for term, weight in linear_terms(tidy(step)).items()), sympy.S.Zero))
    eta = eta.xreplace({known.G: (G := sympy.Dummy(positive=True))}) * _METRIC / _GRADIENT
    if eta.free_symbols - {G}:
        return None
    lengths = [0, 1, *(sympy.Integer(7) ** power for power in (-9, -2, 2, 9))]
    sizes = [eta.subs(G, length).evalf(30) if length else sympy.limit(eta, G, 0).evalf(30) for length in lengths]
    if not all(size.is_Float and size > 0 for size in sizes):
        return None
    theta = 1 / sizes[0]
    cubic = max((1 - theta * sizes[1]) / sizes[1] ** 2, 0)  # from (θ + L·ηG)·η = 1
    fitted = known.eta.xreplace(dict(zip(known.symbols, (theta, cubic), strict=True)))
    agrees = (math.isclose(fitted.xreplace({known.G: at}), size) for at, size in zip(lengths, sizes, strict=True))
    return (float(theta), float(cubic)) if all(agrees) else None


class CubicSteps:
    """The steps from one point, for any θ and L. They share one solve with the metric."""

    def __init__(self, objective: Objective, gradient: jax.Array, operator: Operator) -> None:
        self._shared = Evaluator(objective, {_GRADIENT: gradient, _METRIC: operator})
        self.G = self._shared(_formulas().G)

    def __call__(self, theta: Any, cubic: Any) -> tuple[jax.Array, jax.Array]:
        """The step, and its size η."""
        formulas = _formulas()
        numbers = dict(zip(formulas.symbols, (theta, cubic), strict=True))
        evaluate = Evaluator(self._shared.objective, self._shared.known | numbers)
        return evaluate(formulas.step), evaluate(formulas.eta)


def promised_decrease(eta: Any, G: Any, cubic: Any) -> Any:
    """The value test asks f to fall by this much."""
    return eta * G**2 / 2 + cubic / 6 * (eta * G) ** 3


def promised_slope(G_next: Any, alpha: Any, cubic: Any) -> Any:
    """The gradient test asks <∇f(x₊), x − x₊> to reach this. G_next is the length of ∇f(x₊) in the old B⁻¹."""
    return jnp.fmin(G_next**2 / (4 * alpha), G_next * jnp.sqrt(G_next / (6 * cubic)))
