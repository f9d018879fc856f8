"""The CEQN step as `discretize.ceqn` derives it."""

import math
from functools import cache
from typing import NamedTuple

import sympy

from flows.language.algebra import linear_terms, tidy
from flows.language.parameters import substitute
from flows.language.vocabulary import norm

from ..method import Method
from ..presets import ceqn
from ..sequences import k, xs
from . import rules


class CubicStep(NamedTuple):
    """Definitions in the symbols of `rules`."""

    G: sympy.Eq  # the length of the gradient in B⁻¹
    eta: sympy.Eq  # from θ, L and G
    s: sympy.Eq  # from η


@cache
def cubic_step() -> CubicStep:
    method = ceqn(1, 1)
    ours = {"theta": rules.theta, "cubic": rules.cubic}
    step = method.recurrence.solved[xs[k + 1]] - xs[k]
    (length,) = step.atoms(norm)
    step = step.xreplace({symbol: ours[symbol.name] for symbol in method.params} | {length: rules.G})
    newton_step = -rules.gradient / rules.B
    return CubicStep(
        G=sympy.Eq(rules.G, length, evaluate=False),
        eta=sympy.Eq(rules.eta, step / newton_step, evaluate=False),
        s=sympy.Eq(rules.s, rules.eta * newton_step, evaluate=False),
    )


def cubic_numbers(method: Method) -> tuple[float, float] | None:
    """θ and L, if the method takes the CEQN step. Its size decides, whatever the names, the form or h."""
    G = sympy.Dummy(positive=True)
    eta = _step_size(method, G)
    if eta is None:
        return None

    lengths = [0, 1, *(sympy.Integer(7) ** power for power in (-9, -2, 2, 9))]
    sizes = [eta.subs(G, length).evalf(30) if length else sympy.limit(eta, G, 0).evalf(30) for length in lengths]
    if not all(size.is_Float and size > 0 for size in sizes):
        return None

    # (θ + L·ηG)·η = 1 gives the numbers from the first two sizes, and the rest must agree.
    theta = 1 / sizes[0]
    cubic = max((1 - theta * sizes[1]) / sizes[1] ** 2, 0)
    fitted = cubic_step().eta.rhs.xreplace({rules.theta: theta, rules.cubic: cubic})
    agrees = (math.isclose(fitted.xreplace({rules.G: at}), size) for at, size in zip(lengths, sizes, strict=True))
    return (float(theta), float(cubic)) if all(agrees) else None


def _step_size(method: Method, G: sympy.Symbol) -> sympy.Expr | None:
    """η, if the method's step is −ηB⁻¹∇f and η depends on G alone."""
    recurrence = method.recurrence
    if method.metric is None or recurrence.implicit or list(recurrence.solved) != [xs[k + 1]]:
        return None
    step = substitute(recurrence.solved[xs[k + 1]], method.params) - xs[k]
    collected = sympy.Add(*(weight * term for term, weight in linear_terms(tidy(step)).items()))
    eta = sympy.factor_terms(-collected).xreplace({cubic_step().G.rhs: G}) * rules.B / rules.gradient
    return None if eta.free_symbols - {G} else eta
