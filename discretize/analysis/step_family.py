"""A method seen as one of a family whose step shrinks to 0."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import sympy

from flows.language.algebra import combine, linear_terms
from flows.language.parameters import Params, value_of
from flows.language.vocabulary import Vector, grad, t

from ..blueprint import Blueprint
from ..recurrence import Recurrence, map_formulas
from ..sequences import fresh_step, k, t0, xs

SCALE = sympy.Symbol("scale", positive=True)


class StepFamily(NamedTuple):
    """A method as a function of a step that may shrink to 0."""

    recurrence: Recurrence
    step: sympy.Symbol
    unit: sympy.Expr  # one iteration lasts step·unit
    params: Params


def step_family(blueprint: Blueprint, params: Params, name: str) -> StepFamily:
    """The family of the method with this blueprint, these parameters and this name."""
    if (parent := blueprint.parent) is not None:  # go back to the flow's parameters, which stay fixed as h shrinks
        if (length := value_of(blueprint.h, params)) == 0:
            raise ValueError(f"{name} has step 0, so it follows no flow")
        of_flow = {symbol: value_of(formula, params) for symbol, formula in blueprint.flow_params.items()}
        start = {t0: value_of(blueprint.t0, params)} if parent.t0 == t0 else {}
        return _timed(parent.recurrence, parent.h, parent.t0, of_flow | {parent.h: length} | start)
    if blueprint.h.is_Symbol:
        return _timed(blueprint.recurrence, blueprint.h, blueprint.t0, params)
    step = fresh_step(blueprint.symbols)
    if change := _in_terms_of(step, blueprint):
        kept = {symbol: value for symbol, value in params.items() if symbol not in change}
        recurrence = map_formulas(blueprint.recurrence, change)
        return _timed(recurrence, step, blueprint.t0.xreplace(change), kept | {step: value_of(blueprint.h, params)})
    return StepFamily(_scaled(blueprint.recurrence, name), SCALE, blueprint.h, params | {SCALE: 1})


def _timed(recurrence: Recurrence, step: sympy.Symbol, start: sympy.Expr, params: Params) -> StepFamily:
    """The family with the time in place of k in its coefficients."""
    solved = {entry: formula.xreplace({k: (t - start) / step}) for entry, formula in _free_k(recurrence)}
    timed = Recurrence(_bound_k(solved), recurrence.implicit, recurrence.state, recurrence.start)
    return StepFamily(timed, step, sympy.S.One, params)


@lru_cache(maxsize=128)
def _in_terms_of(step: sympy.Symbol, blueprint: Blueprint) -> dict[sympy.Basic, sympy.Expr]:
    """{s: step²} for a method with h=sqrt(s). Empty if no parameter shrinks the method as a step does."""
    recurrence, changes = blueprint.recurrence, []
    momentum = linear_terms(_whole_update(recurrence.solved)).get(xs[k - 1], sympy.S.Zero)
    for symbol in sympy.ordered(blueprint.h.free_symbols & recurrence.formulas.free_symbols):
        if recurrence.state == (xs[k], xs[k - 1]) and momentum != -1 and not momentum.has(symbol, k):
            continue  # the friction would not shrink with this parameter
        with suppress(NotImplementedError):
            if len(roots := sympy.solve(blueprint.h - step, symbol)) == 1:
                changes.append({symbol: roots[0]})
    return min(changes, key=lambda change: len(map_formulas(recurrence, change).formulas.free_symbols), default={})


_INDEX = sympy.Dummy("index", integer=True)


def _free_k(recurrence: Recurrence) -> list[tuple[sympy.Indexed, sympy.Expr]]:
    """The formulas with another name for k inside indices, so that k in coefficients can be replaced alone."""
    entries = sympy.Tuple(*recurrence.solved.values()).atoms(sympy.Indexed)
    hidden = {entry: entry.xreplace({k: _INDEX}) for entry in entries}
    return [(entry, formula.xreplace(hidden)) for entry, formula in recurrence.solved.items()]


def _bound_k(solved: dict[sympy.Indexed, sympy.Expr]) -> dict[sympy.Indexed, sympy.Expr]:
    return {entry: formula.xreplace({_INDEX: k}) for entry, formula in solved.items()}


def _whole_update(solved: Mapping[sympy.Indexed, sympy.Expr]) -> sympy.Expr:
    """The formula of x[k + 1], with those of the other new entries put in."""
    update = solved[xs[k + 1]]
    for entry in reversed([entry for entry in solved if entry != xs[k + 1]]):
        update = update.xreplace({entry: solved[entry]})
    return update


def _scaled(recurrence: Recurrence, name: str) -> Recurrence:
    """A typed-in method that names no step: shrink its gradient terms and, if it has momentum, its friction."""
    if recurrence.state not in ((xs[k],), (xs[k], xs[k - 1])) or any(f.has(k) for _, f in _free_k(recurrence)):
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
    start = {
        entry: shrink(begin).replace(Vector("v0"), SCALE * Vector("v0")) for entry, begin in recurrence.start.items()
    }
    return Recurrence(solved, recurrence.implicit, recurrence.state, start)
