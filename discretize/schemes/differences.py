"""Schemes that replace each derivative by a difference of iterates."""

from dataclasses import dataclass, field

import sympy

from flows.language.algebra import Kind, combine, linear_terms, parse, require, tidy
from flows.language.first_order import FirstOrderForm
from flows.language.isolation import isolate
from flows.language.printing import text
from flows.language.vocabulary import Vector, grad, hess, t, x

from ..sequences import h, k, offset, scalar_symbols, shift, t0, unify, xs
from ..worked_steps import Derivation, equal
from .base import Discretized, Scheme

_PARTS = ("velocity", "acceleration", "position", "hessian_product")


@dataclass(frozen=True, repr=False, kw_only=True)
class Differences(Scheme):
    """What x', x'', x and hess(x)·x' become, written in `xs`, `k` and `h`.

    Coefficients are read at the time of `position`. With `look_ahead`, the term grad(x) is taken at the point that
    the update would reach without it. In a first-order flow a backward `velocity` is moved one step forward, since
    it has to produce the next iterate.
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
        velocity, acceleration, position, product = (getattr(self, part).xreplace({h: step}) for part in _PARTS)
        speed = x.diff(t)
        lag = sum(weight * offset(atom) for atom, weight in linear_terms(position).items() if atom.is_Indexed)
        rules = {speed: velocity, x: position, t: t0 + (k + lag) * step}
        if len(form.state) == 1:
            terms = linear_terms(speed - form.highest)
            rules[speed] = velocity if velocity.has(xs[k + 1]) else shift(velocity, 1)
            damping = sympy.S.Zero
        else:
            terms = linear_terms(equation)
            rules = {x.diff(t, 2): acceleration} | rules
            damping = sympy.expand_mul(terms.get(speed, sympy.S.Zero)).coeff(hess(x))
            terms[speed] = sympy.expand_mul(terms.get(speed, sympy.S.Zero) - damping * hess(x))
        lone = Vector("lone gradient")
        if self.look_ahead and grad(x) in terms:
            terms[lone] = terms.pop(grad(x))
        residual = combine(terms).xreplace(rules) + damping.xreplace(rules) * product
        shown = [equal(old, new) for old, new in rules.items() if old != t or equation.xreplace(rules).has(t0)]
        shown += [equal(hess(x) * speed, product)] if damping != 0 else []
        derivation = Derivation().then(f"The differences of {self.name}", *shown)
        if residual.has(lone):
            ahead = tidy(isolate(residual, xs[k + 1]).xreplace({lone: sympy.S.Zero}))
            residual = residual.xreplace({lone: grad(ahead)})
            derivation = derivation.then("The lone gradient looks ahead", equal(grad(x), grad(ahead)))
        if not residual.has(xs[k + 1]) or max(map(offset, residual.atoms(sympy.Indexed))) > 1:
            raise ValueError(f"the newest iterate of a scheme must be xs[k + 1], but it gives {text(residual)} = 0")
        start = {xs[k]: form.start[0]}
        if len(form.state) == 2:
            at_start = dict(zip(form.state, form.start, strict=True))
            start_velocity = tidy(form.velocity.xreplace(at_start)).xreplace({t: t0})
            oldest = min(map(offset, tidy(residual).atoms(sympy.Indexed)))
            start |= {xs[k + j]: form.start[0] + j * step * start_velocity for j in range(oldest, 0)}
        return Discretized([(xs[k + 1], residual)], start, derivation.then("Substituted", equal(residual)))
