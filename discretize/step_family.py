"""A method seen as one of a family whose step shrinks to 0."""

from typing import NamedTuple

import sympy

from flows.algebra import combine, linear_terms
from flows.vocabulary import Vector, grad, t

from .method import Method
from .recurrence import Recurrence
from .sequences import k, xs

SCALE = sympy.Symbol("scale", positive=True)


class Family(NamedTuple):
    """A method as a function of a step that may shrink to 0."""

    recurrence: Recurrence
    step: sympy.Symbol
    unit: sympy.Expr  # one iteration lasts step·unit
    params: dict[sympy.Symbol, object]


def family_of(method: Method) -> Family:
    blueprint = method.blueprint
    if blueprint.parent is not None:  # a preset: go back to the flow's parameters, which stay fixed as h shrinks
        if method.flow is None or method.h == 0:
            raise ValueError(f"{method.name} has step 0, so it follows no flow")
        parent = blueprint.parent
        return Family(parent.recurrence, parent.h, sympy.S.One, method.flow.params | {parent.h: method.h})
    recurrence = blueprint.recurrence
    if blueprint.h.is_Symbol:
        solved = {e: formula.xreplace({k: (t - blueprint.t0) / blueprint.h}) for e, formula in _free_k(recurrence)}
        timed = Recurrence(_bound_k(solved), recurrence.implicit, recurrence.state, recurrence.start)
        return Family(timed, blueprint.h, sympy.S.One, method.params)
    return Family(_scaled(method), SCALE, blueprint.h, method.params | {SCALE: 1})


_INDEX = sympy.Dummy("index", integer=True)


def _free_k(recurrence: Recurrence) -> list[tuple[sympy.Indexed, sympy.Expr]]:
    """The formulas with another name for k inside indices, so that k in coefficients can be replaced alone."""
    entries = sympy.Tuple(*recurrence.solved.values()).atoms(sympy.Indexed)
    hidden = {entry: entry.xreplace({k: _INDEX}) for entry in entries}
    return [(entry, formula.xreplace(hidden)) for entry, formula in recurrence.solved.items()]


def _bound_k(solved: dict[sympy.Indexed, sympy.Expr]) -> dict[sympy.Indexed, sympy.Expr]:
    return {entry: formula.xreplace({_INDEX: k}) for entry, formula in solved.items()}


def _scaled(method: Method) -> Recurrence:
    """A typed-in method that names no step: shrink its gradient terms and, if it has momentum, its friction."""
    recurrence = method.recurrence
    if recurrence.state not in ((xs[k],), (xs[k], xs[k - 1])) or any(f.has(k) for _, f in _free_k(recurrence)):
        raise ValueError(f"cannot tell what the step of {method.name} is; pass its symbol as Method(..., h=symbol)")
    order = len(recurrence.state)

    def shrink(formula: sympy.Expr) -> sympy.Expr:
        return formula.replace(grad, lambda point: SCALE**order * grad(point))

    solved = {entry: shrink(formula) for entry, formula in recurrence.solved.items()}
    if order == 2:
        update = solved[xs[k + 1]]
        for entry in reversed([entry for entry in solved if entry != xs[k + 1]]):
            update = update.xreplace({entry: solved[entry]})
        coasting = 2 * xs[k] - xs[k - 1]
        friction = combine({atom: c for atom, c in linear_terms(update).items() if atom.is_Indexed}) - coasting
        solved[xs[k + 1]] += (SCALE - 1) * friction
    start = {
        entry: shrink(begin).replace(Vector("v0"), SCALE * Vector("v0")) for entry, begin in recurrence.start.items()
    }
    return Recurrence(solved, recurrence.implicit, recurrence.state, start)
