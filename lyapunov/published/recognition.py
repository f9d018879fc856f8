"""Recognising the inertial family by its coefficients, however a flow or method was written."""

from typing import NamedTuple

import sympy

from discretize.method import Method
from discretize.runnable import Runnable
from discretize.sequences import k, xs
from flows.flow import Flow
from flows.language.algebra import linear_terms, tidy
from flows.language.parameters import substitute
from flows.language.vocabulary import grad, hess, t, x

from . import symbols


class Inertia(NamedTuple):
    """y = x[k] + momentum·(x[k] − x[k−1]) − correction·(g[k] − g[k−1]), followed by a gradient step."""

    step: sympy.Rational
    momentum: sympy.Rational
    correction: sympy.Rational

    def values(self) -> symbols.Values:
        return {symbols.step: self.step, symbols.momentum: self.momentum, symbols.correction: self.correction}

    def point(self) -> sympy.Expr:
        return xs[k] + self.momentum * (xs[k] - xs[k - 1]) - self.correction * (grad(xs[k]) - grad(xs[k - 1]))


class Damping(NamedTuple):
    """x'' + (alpha + r/t) x' + beta·hess(x) x' + grad(x) = 0."""

    alpha: sympy.Rational
    r: sympy.Rational
    beta: sympy.Rational

    def values(self) -> symbols.Values:
        return {symbols.alpha: self.alpha, symbols.r: self.r, symbols.beta: self.beta}


def _update(system: Flow | Runnable) -> sympy.Expr | None:
    if not isinstance(system, Method) or system.recurrence.implicit:
        return None
    solved = system.recurrence.solved
    update = solved[xs[k + 1]]
    for entry in reversed(solved):
        update = update.xreplace({entry: solved[entry]})
    return tidy(substitute(update, system.params))


def as_heavy_ball(system: Flow | Runnable) -> Inertia | None:
    if (update := _update(system)) is None:
        return None
    terms, zero = linear_terms(update), sympy.S.Zero
    correction = terms.get(grad(xs[k - 1]), zero)
    found = Inertia(-terms.get(grad(xs[k]), zero) - correction, -terms.get(xs[k - 1], zero), correction)
    return found if _matches(found, update, found.point() - found.step * grad(xs[k])) else None


def as_nesterov(system: Flow | Runnable, *, varying: bool = False) -> Inertia | None:
    """With `varying`, the momentum may depend on k."""
    if (update := _update(system)) is None:
        return None
    terms, zero = linear_terms(update), sympy.S.Zero
    found = Inertia(zero, -terms.get(xs[k - 1], zero), terms.get(grad(xs[k - 1]), zero))
    if varying and found.momentum.has(k):
        return found._replace(step=step) if (step := _step_ahead(update, found)) is not None else None
    ahead = tidy(grad(found.point()))
    found = found._replace(step=-terms.get(ahead, zero))
    return found if _matches(found, update, found.point() - found.step * ahead) else None


def _step_ahead(update: sympy.Expr, inertia: Inertia) -> sympy.Rational | None:
    """The s for which the update is y − s·grad(y), whatever form its coefficients in k take."""

    def is_the_point(vector: sympy.Expr) -> bool:
        return all(sympy.simplify(weight) == 0 for weight in linear_terms(tidy(vector - inertia.point())).values())

    for term, weight in linear_terms(update).items():
        if isinstance(term, grad) and weight.is_Rational and is_the_point(term.args[0]):
            return -weight if is_the_point(update - weight * term) else None
    return None


def as_damped_flow(system: Flow | Runnable) -> Damping | None:
    if not isinstance(system, Flow) or system.order != 2:
        return None
    acceleration, speed = substitute(system.form.highest, system.params), x.diff(t)
    friction = sympy.expand(-linear_terms(acceleration).get(speed, sympy.S.Zero))
    r, beta = friction.coeff(1 / t), friction.coeff(hess(x))
    found = Damping(sympy.expand(friction - r / t - beta * hess(x)), r, beta)
    return found if _matches(found, acceleration, -friction * speed - grad(x)) else None


def _matches(numbers: tuple[sympy.Expr, ...], formula: sympy.Expr, pattern: sympy.Expr) -> bool:
    return all(number.is_Rational for number in numbers) and tidy(formula - pattern) == 0
