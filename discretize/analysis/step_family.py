"""A method seen as one of a family whose step shrinks to 0."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import sympy
from sympy import oo

from flows.language.algebra import combine, linear_terms, tidy
from flows.language.parameters import Params, switched_off, value_of
from flows.language.vocabulary import grad, t, v0

from ..blueprint import Blueprint
from ..recurrence import Recurrence, map_formulas
from ..sequences import fresh_step, k, shift, t0, xs

SCALE = sympy.Symbol("scale", positive=True)


class StepFamily(NamedTuple):
    """A method as a function of a step that may shrink to 0, with the time t in place of k in its coefficients."""

    recurrence: Recurrence
    step: sympy.Symbol
    unit: sympy.Expr  # one iteration lasts step·unit
    params: Params
    delay: sympy.Expr = sympy.S.Zero  # t + delay is the time since the coefficients were infinite, if they ever were


def step_family(blueprint: Blueprint, params: Params, name: str) -> StepFamily:
    """The family of the method with this blueprint, these parameters and this name."""
    if (parent := blueprint.parent) is not None:  # go back to the flow's parameters, which stay fixed as h shrinks
        if (length := value_of(blueprint.h, params)) == 0:
            raise ValueError(f"{name} has step 0, so it follows no flow")
        of_flow = {symbol: value_of(formula, params) for symbol, formula in blueprint.flow_params.items()}
        start = {t0: value_of(blueprint.t0, params)} if parent.t0 == t0 else {}
        return _derived_family(parent, of_flow | {parent.h: length} | start)
    if blueprint.scheme is not None:
        return _derived_family(blueprint, params)
    return _typed_family(blueprint, params, name)


def _derived_family(blueprint: Blueprint, params: Params) -> StepFamily:
    return StepFamily(_in_time(blueprint.recurrence, blueprint.h, blueprint.t0), blueprint.h, sympy.S.One, params)


def _typed_family(blueprint: Blueprint, params: Params, name: str) -> StepFamily:
    recurrence, step, start = _as_two_step(blueprint.recurrence), blueprint.h, blueprint.t0
    if not step.is_Symbol:
        step = fresh_step(blueprint.symbols)
        zeros = tuple(switched_off(params, recurrence.formulas).items())
        change = _in_terms_of(step, blueprint.h, recurrence, zeros)
        params = {s: value for s, value in params.items() if s not in change} | {step: value_of(blueprint.h, params)}
        if not change:
            # A formula such as sqrt(s) in the denominators of coefficients in t would make the series very slow.
            changes_with_k = _in_time(recurrence, step, start).formulas.has(t)
            unit = step if changes_with_k and not blueprint.h.is_number else blueprint.h
            scaled = _scaled(_in_time(recurrence, unit, start), name)
            return StepFamily(scaled, SCALE, unit, params | {SCALE: 1}, _delay(recurrence, unit, start))
        recurrence, start = map_formulas(recurrence, change), start.xreplace(change)
    return StepFamily(_in_time(recurrence, step, start), step, sympy.S.One, params, _delay(recurrence, step, start))


@lru_cache(maxsize=128)
def _as_two_step(recurrence: Recurrence) -> Recurrence:
    """A method that keeps y[k + 1] = x[k + 1] + m·(x[k + 1] − x[k]) as one that keeps x[k − 1]. Others stay."""
    if len(recurrence.state) != 2 or recurrence.implicit or (kept := recurrence.state[1]).base == xs:
        return recurrence
    new, first = shift(kept, 1), recurrence.start[xs[k]]
    formula = shift(recurrence.solved[new], -1)
    if formula.atoms(sympy.Indexed) != {xs[k], xs[k - 1]} or recurrence.solved[xs[k + 1]].has(new):
        return recurrence
    if tidy(formula.xreplace({xs[k]: first, xs[k - 1]: first}) - recurrence.start[kept]) != 0:
        return recurrence
    solved = {kept: formula} | {entry: other for entry, other in recurrence.solved.items() if entry != new}
    return Recurrence(solved, (), (xs[k], xs[k - 1]), {xs[k]: first, xs[k - 1]: first})


@lru_cache(maxsize=128)
def _in_time(recurrence: Recurrence, duration: sympy.Expr, start: sympy.Expr) -> Recurrence:
    """The recurrence with the time in place of k in its coefficients, where iterate k is at start + k·duration."""
    entries = sympy.Tuple(*recurrence.solved.values()).atoms(sympy.Indexed)
    change = {entry: entry for entry in entries} | {k: (t - start) / duration}  # indices keep their k
    timed = {entry: formula.xreplace(change) for entry, formula in recurrence.solved.items()}
    return replace(recurrence, solved={entry: tidy(f) if f.has(t) else f for entry, f in timed.items()})


def _delay(recurrence: Recurrence, step: sympy.Expr, start: sympy.Expr) -> sympy.Expr:
    """A coefficient such as 3/(k + 2) is 3·step/(t + delay).

    A series in powers of step/(t − start) would be infinite at the start, and one in step/(t + delay) is not.
    A start that is a multiple of the step has allowed for this already.
    """
    powers = sympy.Tuple(*recurrence.solved.values()).atoms(sympy.Pow)
    divisors = [power.base for power in powers if power.exp.is_negative and power.base.has(k)]
    divisors = [divisor for divisor in divisors if not divisor.has(sympy.Indexed, *step.free_symbols)]
    if not divisors or start.has(*step.free_symbols):
        return sympy.S.Zero
    linear = [divisor for divisor in divisors if not divisor.diff(k).has(k)]
    leads = [sympy.expand(divisor / divisor.diff(k) - k) for divisor in linear]
    return sympy.Min(*leads or [1]) * step - start


@lru_cache(maxsize=128)
def _in_terms_of(
    step: sympy.Symbol, duration: sympy.Expr, recurrence: Recurrence, zeros: tuple[tuple[sympy.Symbol, sympy.Expr], ...]
) -> dict[sympy.Basic, sympy.Expr]:
    """{s: step²} for a method whose duration is sqrt(s). Empty if no parameter shrinks the method as a step does."""
    terms = linear_terms(_whole_update(recurrence.solved).xreplace(dict(zeros)))
    momentum = terms.get(xs[k - 1], sympy.S.Zero)
    correction = terms.get(grad(xs[k - 1]), sympy.S.Zero)
    changes = []
    for symbol in sympy.ordered(duration.free_symbols & recurrence.formulas.free_symbols):
        friction_shrinks = momentum.has(symbol) or (momentum.is_rational_function(k) and momentum.limit(k, oo) == -1)
        correction_shrinks = correction == 0 or correction.has(symbol)
        if recurrence.state == (xs[k], xs[k - 1]) and not (friction_shrinks and correction_shrinks):
            continue
        with suppress(NotImplementedError):
            if len(roots := sympy.solve(duration - step, symbol)) == 1:
                changes.append({symbol: roots[0]})
    return min(changes, key=lambda change: len(map_formulas(recurrence, change).formulas.free_symbols), default={})


def _whole_update(solved: Mapping[sympy.Indexed, sympy.Expr]) -> sympy.Expr:
    """The formula of x[k + 1], with those of the other new entries put in."""
    update = solved[xs[k + 1]]
    for entry in reversed([entry for entry in solved if entry != xs[k + 1]]):
        update = update.xreplace({entry: solved[entry]})
    return update


def _scaled(recurrence: Recurrence, name: str) -> Recurrence:
    """A typed-in method that names no step: shrink its gradient terms and, if it has momentum, its friction.

    Its coefficients keep their course in time, so they change less and less from one step to the next.
    """
    if recurrence.state not in ((xs[k],), (xs[k], xs[k - 1])):
        raise ValueError(f"cannot tell what the step of {name} is; pass its symbol as Method(..., h=symbol)")
    order = len(recurrence.state)

    def shrink(formula: sympy.Expr) -> sympy.Expr:
        return formula.replace(grad, lambda point: SCALE**order * grad(point))

    solved = {entry: shrink(formula) for entry, formula in recurrence.solved.items()}
    if order == 2:
        update = _whole_update(solved)
        coasting = 2 * xs[k] - xs[k - 1]
        friction = combine({atom: c for atom, c in linear_terms(update).items() if atom.is_Indexed}) - coasting
        solved[xs[k + 1]] += (SCALE - 1) * friction
    start = {entry: shrink(begin).replace(v0, SCALE * v0) for entry, begin in recurrence.start.items()}
    return Recurrence(solved, recurrence.implicit, recurrence.state, start)
