"""A recurrence rewritten for a caller who holds the iterate, as optax does.

The caller may round the iterate, so that x[k] − x[k − 1] loses a small step. The rewritten step gives its move
directly, and remembers each earlier point by its difference from the iterate. For heavy ball that is a velocity.
"""

from functools import lru_cache

import sympy

from flows.language.algebra import Kind, kind, linear_terms, tidy
from flows.language.vocabulary import grad, x0

from ..execution.plan import Plan
from ..recurrence import Recurrence
from ..sequences import k, shift, xs

_POINT, _GRADIENT = xs[k], grad(xs[k])
_MOVE = sympy.IndexedBase("the move")[k]
_Formulas = dict[sympy.Expr, sympy.Expr]


@lru_cache(maxsize=512)
def in_increments(plan: Plan) -> Plan:
    """The same method, whose `carried` is x[k], the move that led to it, what it remembers, and grad(x[k]).

    Only the gradients of earlier steps are remembered. The others are taken afresh, since f may be a new batch.
    """
    remembered = [entry for entry in plan.carried if _is_remembered(plan, entry)]
    remembered += [x0] if plan.reads_start else []
    shares = {entry: _share_of_iterate(plan, entry) for entry in remembered}
    names = {entry: entry if entry.is_Indexed and shares[entry] == 0 else _named("kept", entry) for entry in remembered}
    rules = {entry: names[entry] + shares[entry] * _POINT for entry in remembered}
    solved, rules = _rewritten(plan.recurrence, rules)

    solved[shift(_MOVE, 1)] = tidy((xs[k + 1] - _POINT).xreplace(rules))
    start = {_POINT: plan.start[_POINT], _MOVE: sympy.S.Zero}
    for entry, name in names.items():
        start[name] = tidy(plan.start.get(entry, entry) - shares[entry] * plan.start[_POINT])
        if name != entry:
            solved[shift(name, 1)] = tidy((shift(entry, 1) - shares[entry] * xs[k + 1]).xreplace(rules))

    recurrence = Recurrence(solved, plan.recurrence.implicit, tuple(start), start)
    start = start | {_GRADIENT: plan.start[_GRADIENT]}
    return Plan(recurrence, plan.symbols, tuple(start), start, recorded=(), reads_start=False)


def _is_remembered(plan: Plan, entry: sympy.Expr) -> bool:
    return entry != _POINT and (entry.is_Indexed or shift(entry, 1) in plan.carried)


def _rewritten(recurrence: Recurrence, rules: _Formulas) -> tuple[_Formulas, _Formulas]:
    """The formulas of a step under these rules, and the rules with one more for each new entry that is a point.

    Such an entry is split into a multiple of x[k] and a rest. Later formulas see that multiple, so it cancels before
    anything is rounded.
    """
    solved, rules = {}, dict(rules)
    for entry, original in recurrence.solved.items():
        formula = tidy(original.xreplace(rules))
        share = linear_terms(formula).get(_POINT, sympy.S.Zero)
        if share != 0 and kind(share) is Kind.SCALAR and entry not in recurrence.implicit:
            rest = _named("rest of", entry)
            solved[rest] = tidy(formula - share * _POINT)
            formula = rules[entry] = share * _POINT + rest
        solved[entry] = formula
    return solved, rules


def _share_of_iterate(plan: Plan, entry: sympy.Expr) -> sympy.Expr:
    """1 for a sequence of points, which starts from x0, and 0 for speeds, gradients and x0 itself."""
    if not entry.is_Indexed:
        return sympy.S.Zero
    newest = next(other for other in plan.recurrence.state if other.base == entry.base)
    is_point = entry.base == xs or linear_terms(plan.start[newest]).get(x0) == 1
    return sympy.S.One if is_point else sympy.S.Zero


def _named(role: str, entry: sympy.Expr) -> sympy.Indexed:
    return sympy.IndexedBase(sympy.Symbol(f"{role} {entry}"))[k]
