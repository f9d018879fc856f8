"""A set of equations between sequences, solved into the form that one step computes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy

from flows.language.algebra import linear_terms, tidy
from flows.language.isolation import isolate
from flows.language.printing import text
from flows.language.vocabulary import grad, x0

from .sequences import k, offset, shift, xs

MAX_HISTORY = 32
MAX_EQUATIONS = 64


@dataclass(frozen=True, eq=False)
class Recurrence:
    """One step reads `state` and computes `solved`. The next state is `shift(entry, 1)` for each entry."""

    solved: Mapping[sympy.Indexed, sympy.Expr]  # each new entry and its formula, in order of evaluation
    implicit: tuple[sympy.Indexed, ...]  # the new entries whose formulas depend on themselves
    state: tuple[sympy.Indexed, ...]  # x[k] comes first
    start: Mapping[sympy.Indexed, sympy.Expr]  # the state at k = 0, in x0 and v0

    @cached_property
    def equations(self) -> tuple[sympy.Equality, ...]:
        return tuple(sympy.Eq(entry, formula, evaluate=False) for entry, formula in self.solved.items())

    @cached_property
    def formulas(self) -> sympy.Tuple:
        """All that a run computes: the step and the start."""
        return sympy.Tuple(*self.solved.values(), *self.start.values())


def solve_recurrence(
    equations: Sequence[tuple[sympy.Indexed | None, sympy.Expr]], start: Mapping[sympy.Indexed, sympy.Expr]
) -> Recurrence:
    """Solve (entry, residual) pairs. An entry of None means the newest entry that no other equation defines.

    `start` gives entries of the state at k = 0. The others start at rest.
    """
    if len(equations) > MAX_EQUATIONS:
        raise ValueError(f"a method has at most {MAX_EQUATIONS} equations, got {len(equations)}")
    residuals = _assign_unknowns(equations)
    solved, implicit = _order(_eliminate({entry: isolate(residual, entry) for entry, residual in residuals.items()}))
    state = _state(solved)
    if stray := set(start) - set(state):
        raise ValueError(f"start gives {text(stray.pop())}, but the state is {', '.join(map(text, state))}")
    at_rest = rest_weights(solved, {entry.base for entry in state if entry not in start})
    begin = {entry: start[entry] if entry in start else at_rest[entry.base] * x0 for entry in state}
    return Recurrence(solved, implicit, state, begin)


def _assign_unknowns(equations: Sequence[tuple[sympy.Indexed | None, sympy.Expr]]) -> dict[sympy.Indexed, sympy.Expr]:
    entries = sorted(sympy.Tuple(*(residual for _, residual in equations)).atoms(sympy.Indexed), key=offset)
    newest = {entry.base: entry for entry in entries}
    if xs not in newest:
        raise ValueError("the recurrence must define the iterates xs[k + 1]; use `from discretize import k, xs`")
    if len(newest) != len(equations):
        raise ValueError(f"the sequences {sorted(map(str, newest))} need one equation each, got {len(equations)}")
    free = set(newest.values())
    residuals = {}
    for named, residual in sorted(equations, key=lambda pair: pair[0] not in newest.values()):
        candidates = {named} & free or free & set(linear_terms(residual))
        if not candidates:
            wanted = ", ".join(sorted(map(text, free)))
            raise ValueError(f"{text(residual)} = 0 does not define any of the newest entries, {wanted}")
        unknown = min(candidates, key=str)
        free.remove(unknown)
        residuals[unknown] = residual
    steps = 1 - offset(newest[xs])
    return {shift(entry, steps): shift(residual, steps) for entry, residual in residuals.items()}


def _reaches(solved: Mapping[sympy.Indexed, sympy.Expr]) -> dict[sympy.Indexed, set[sympy.Indexed]]:
    """For each new entry, the new entries that it depends on, directly or not."""
    needs = {entry: formula.atoms(sympy.Indexed) & set(solved) for entry, formula in solved.items()}
    for via in needs:
        for reached in needs.values():
            if via in reached:
                reached |= needs[via]
    return needs


def _eliminate(solved: dict[sympy.Indexed, sympy.Expr]) -> dict[sympy.Indexed, sympy.Expr]:
    """Gauss–Jordan elimination within each cycle, after which its entries occur in it only inside gradients."""
    needs = _reaches(solved)
    for entry in sorted(solved, key=lambda entry: entry.base == xs):
        cycle = [other for other in solved if other in needs[entry] and entry in needs[other]]
        if any(weight.has(sympy.Indexed) for other in cycle for weight in linear_terms(solved[other]).values()):
            continue  # a Hessian or a norm makes these equations nonlinear, which is left to Newton's method
        for other in cycle:
            if (weight := linear_terms(solved[other]).get(entry)) is not None:
                solved[other] = isolate(other - solved[other] - weight * (solved[entry] - entry), other)
    return solved


def _order(
    solved: Mapping[sympy.Indexed, sympy.Expr],
) -> tuple[dict[sympy.Indexed, sympy.Expr], tuple[sympy.Indexed, ...]]:
    needs = _reaches(solved)
    ordered = sorted(solved, key=lambda entry: (len(needs[entry] | {entry}), entry.base != xs, str(entry)))
    return {entry: solved[entry] for entry in ordered}, tuple(entry for entry in ordered if entry in needs[entry])


def _state(solved: Mapping[sympy.Indexed, sympy.Expr]) -> tuple[sympy.Indexed, ...]:
    read = sympy.Tuple(xs[k], *solved.values()).atoms(sympy.Indexed)
    state: list[sympy.Indexed] = []
    for new in sorted(solved, key=lambda entry: (entry.base != xs, str(entry))):
        oldest = min(offset(entry) for entry in read | {new} if entry.base == new.base)
        if offset(new) - oldest > MAX_HISTORY:
            raise ValueError(f"a method looks back at most {MAX_HISTORY} steps, got {text(new.base[k + oldest])}")
        state += [new.base[k + j] for j in range(offset(new) - 1, oldest - 1, -1)]
    return tuple(state)


def rest_weights(
    solved: Mapping[sympy.Indexed, sympy.Expr], wanted: set[sympy.IndexedBase]
) -> dict[sympy.IndexedBase, sympy.Expr]:
    """c for each wanted sequence that equals c·x while x rests at a stationary point: 1 for a point, 0 for a speed."""
    if wanted <= {xs}:
        return {xs: sympy.S.One}
    weights = {entry.base: sympy.S.One if entry.base == xs else sympy.Dummy() for entry in solved}
    balance = [
        sympy.Add(*(c * weights[atom.base] for atom, c in linear_terms(formula - entry).items() if atom.is_Indexed))
        for entry, formula in solved.items()
    ]
    unknowns = [weight for base, weight in weights.items() if base != xs]
    solution = sympy.solve(balance, unknowns, dict=True) or [{}]
    found = {base: weight.xreplace(solution[0]) for base, weight in weights.items()}
    for base in wanted:
        if found[base].has(k, grad, *unknowns):
            raise ValueError(f"cannot tell where the sequence {base} rests; pass start={{{base}[k]: ...}} in x0")
    return found


def map_formulas(recurrence: Recurrence, values: Mapping[sympy.Basic, sympy.Expr]) -> Recurrence:
    """The recurrence with `values` put in for some of its parameters."""
    solved = {entry: tidy(formula.xreplace(values)) for entry, formula in recurrence.solved.items()}
    start = {entry: tidy(formula.xreplace(values)) for entry, formula in recurrence.start.items()}
    return Recurrence(solved, recurrence.implicit, recurrence.state, start)
