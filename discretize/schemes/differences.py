"""Schemes that replace each derivative by a difference of iterates."""

from dataclasses import dataclass, field

import sympy

from flows.language.algebra import Kind, combine, linear_terms, parse, require, tidy
from flows.language.first_order import FirstOrderForm
from flows.language.isolation import isolate
from flows.language.printing import text
from flows.language.vocabulary import Vector, grad, hess, t, x

from ..sequences import h, k, offset, scalar_symbols, shift, t0, unify, xs
from .base import Discretized, Scheme
from .worked_steps import WorkedSteps, equal

_PARTS = ("velocity", "acceleration", "position", "hessian_product")
_SPEED = x.diff(t)
_LONE_GRADIENT = Vector("lone gradient")


@dataclass(frozen=True, repr=False, kw_only=True)
class Differences(Scheme):
    """A scheme that says what each part of an equation becomes, in `xs`, `k` and `h`.

    Args:
        velocity: Replaces x'. In a first-order flow a backward difference is moved one step forward, since it has
            to produce the next iterate.
        acceleration: Replaces x''. The default is the central difference.
        position: Replaces x, and sets the time at which coefficients are read.
        hessian_product: Replaces hess(x)·x'. The default is the backward difference of the gradients.
        look_ahead: Whether the term grad(x) is taken at the point that the update would reach without it.
        name: What printouts call the scheme.

    Raises:
        ValueError: If a formula is no vector, or uses other symbols.

    Example:
        >>> import flows
        >>> from discretize import derive, h, k, schemes, xs
        >>> central = schemes.Differences(velocity=(xs[k + 1] - xs[k - 1]) / (2 * h))
        >>> derive(flows.heavy_ball(1), central, h=0.1).consistency_order
        2
    """

    velocity: sympy.Expr
    acceleration: sympy.Expr = field(default=(xs[k + 1] - 2 * xs[k] + xs[k - 1]) / h**2)
    position: sympy.Expr = field(default=xs[k])
    hessian_product: sympy.Expr = field(default=(grad(xs[k]) - grad(xs[k - 1])) / h)
    look_ahead: bool = False
    name: str = "differences"

    def __post_init__(self) -> None:
        for part in _PARTS:
            formula = unify(parse(getattr(self, part), part))
            require(formula, Kind.VECTOR, part)
            symbols = scalar_symbols(formula)
            if stray := {symbol for symbol in symbols if symbol.name != "h"}:
                raise ValueError(f"{part} may use only xs, k and h, but {text(formula)} uses {stray.pop()}")
            object.__setattr__(self, part, formula.xreplace(dict.fromkeys(symbols, h)))

    def discretize(self, equation: sympy.Expr, form: FirstOrderForm, step: sympy.Symbol) -> Discretized:
        rules = self._rules(form, step)
        product = self.hessian_product.xreplace({h: step})
        terms, damping = _terms_and_hessian_damping(equation, form)
        if self.look_ahead and grad(x) in terms:
            terms[_LONE_GRADIENT] = terms.pop(grad(x))
        residual = combine(terms).xreplace(rules) + damping.xreplace(rules) * product

        shown = [equal(old, new) for old, new in rules.items() if old != t or equation.xreplace(rules).has(t0)]
        shown += [equal(hess(x) * _SPEED, product)] if damping != 0 else []
        derivation = WorkedSteps().then(f"The differences of {self.name}", *shown)

        if residual.has(_LONE_GRADIENT):
            ahead = tidy(isolate(residual, xs[k + 1]).xreplace({_LONE_GRADIENT: sympy.S.Zero}))
            residual = residual.xreplace({_LONE_GRADIENT: grad(ahead)})
            derivation = derivation.then("The lone gradient looks ahead", equal(grad(x), grad(ahead)))

        if not residual.has(xs[k + 1]) or max(map(offset, residual.atoms(sympy.Indexed))) > 1:
            raise ValueError(f"the newest iterate of a scheme must be xs[k + 1], but it gives {text(residual)} = 0")
        derivation = derivation.then("Substituted", equal(residual))
        return Discretized([(xs[k + 1], residual)], _start(form, residual, step), derivation)

    def _rules(self, form: FirstOrderForm, step: sympy.Symbol) -> dict[sympy.Expr, sympy.Expr]:
        """What x'', x', x and t become."""
        velocity, position = self.velocity.xreplace({h: step}), self.position.xreplace({h: step})
        lag = sum(weight * offset(atom) for atom, weight in linear_terms(position).items() if atom.is_Indexed)
        place_and_time = {x: position, t: t0 + (k + lag) * step}
        if len(form.state) == 1:
            return {_SPEED: velocity if velocity.has(xs[k + 1]) else shift(velocity, 1)} | place_and_time
        return {x.diff(t, 2): self.acceleration.xreplace({h: step}), _SPEED: velocity} | place_and_time


def _terms_and_hessian_damping(
    equation: sympy.Expr, form: FirstOrderForm
) -> tuple[dict[sympy.Expr, sympy.Expr], sympy.Expr]:
    """The terms of a flow apart from β·hess(x)·x' in one of second order, and that β."""
    if len(form.state) == 1:
        return linear_terms(_SPEED - form.highest), sympy.S.Zero
    terms = linear_terms(equation)
    friction = terms.get(_SPEED, sympy.S.Zero)
    damping = sympy.expand_mul(friction).coeff(hess(x))
    terms[_SPEED] = sympy.expand_mul(friction - damping * hess(x))
    return terms, damping


def _start(form: FirstOrderForm, residual: sympy.Expr, step: sympy.Symbol) -> dict[sympy.Indexed, sympy.Expr]:
    """The state at k = 0. Earlier iterates lie back along the flow's first velocity."""
    start = {xs[k]: form.start[0]}
    if len(form.state) == 2:
        at_start = dict(zip(form.state, form.start, strict=True))
        velocity = tidy(form.velocity.xreplace(at_start)).xreplace({t: t0})
        oldest = min(map(offset, tidy(residual).atoms(sympy.Indexed)))
        start |= {xs[k + j]: form.start[0] + j * step * velocity for j in range(oldest, 0)}
    return start
