"""Which gradients a step computes, and which it inherits from the step before."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import sympy

from flows.language.algebra import tidy
from flows.language.parameters import Params
from flows.language.vocabulary import Vector, grad, v0, x0

from ..recurrence import Recurrence, map_formulas
from ..sequences import k, shift, xs


@dataclass(frozen=True, eq=False)
class Plan:
    """`carried` is the state and the gradients that depend on it alone. They are computed as the state is formed,
    under the names `shift(entry, 1)`, so a gradient that the step has already computed is found again by name."""

    recurrence: Recurrence
    symbols: tuple[sympy.Symbol, ...]
    carried: tuple[sympy.Expr, ...]
    start: Mapping[sympy.Expr, sympy.Expr]  # each carried value at k = 0
    recorded: tuple[sympy.Indexed, ...]  # the newest entry of each sequence in the state, apart from x
    reads_start: bool  # whether the formulas hold x0

    @property
    def formulas(self) -> tuple[sympy.Basic, ...]:
        """All that a run computes."""
        return self.recurrence.formulas, *self.start.values()


def idle_parameters(recurrence: Recurrence, params: Params) -> frozenset[sympy.Symbol]:
    """The parameters whose value 0 spares a gradient at each step, such as Nesterov's correction."""
    zeros = frozenset(symbol for symbol, value in params.items() if isinstance(value, int | float) and value == 0)
    return _sparing(recurrence, zeros) if zeros else zeros


@lru_cache(maxsize=512)
def _sparing(recurrence: Recurrence, zeros: frozenset[sympy.Symbol]) -> frozenset[sympy.Symbol]:
    def cost(dropped: frozenset[sympy.Symbol]) -> int:
        formulas = map_formulas(recurrence, dict.fromkeys(dropped, sympy.S.Zero)).solved.values()
        gradients = sympy.Tuple(*formulas).atoms(grad)
        return sum(shift(gradient, 1) not in gradients for gradient in gradients)

    if sympy.Tuple(*recurrence.solved.values()).xreplace(dict.fromkeys(zeros, sympy.S.Zero)).has(sympy.zoo, sympy.nan):
        return frozenset()
    for symbol in sorted(zeros, key=str):
        if cost(zeros - {symbol}) == cost(zeros):
            zeros -= {symbol}
    return zeros if cost(zeros) > 0 else frozenset()


def given_symbol(entry: sympy.Expr) -> Vector:
    """The name under which a start that the caller supplies is known."""
    return entry if entry == v0 else Vector(f"given {entry}")


@lru_cache(maxsize=512)
def make_plan(
    recurrence: Recurrence,
    symbols: tuple[sympy.Symbol, ...],
    idle: frozenset[sympy.Symbol],
    given: tuple[sympy.Expr, ...],
    needs_gradient: bool,
) -> Plan:
    """`given` lists v0 and the state entries that the caller supplies. `needs_gradient` carries grad(x[k]) too."""
    if idle:
        recurrence = map_formulas(recurrence, dict.fromkeys(idle, sympy.S.Zero))
    carried = (*recurrence.state, *_carried_gradients(recurrence, needs_gradient))

    at_rest = {} if v0 in given else {v0: sympy.S.Zero}
    first_state = {
        entry: given_symbol(entry) if entry in given else default.xreplace(at_rest)
        for entry, default in recurrence.start.items()
    }
    start = {entry: tidy(entry.xreplace(first_state)) for entry in carried}

    recorded = tuple(entry for entry in recurrence.state if entry.base != xs and shift(entry, 1) in recurrence.solved)
    reads_start = sympy.Tuple(*recurrence.solved.values()).has(x0)
    return Plan(recurrence, symbols, carried, start, recorded, reads_start)


def _carried_gradients(recurrence: Recurrence, needs_gradient: bool) -> list[sympy.Expr]:
    """The gradients that a step reads and that depend on the state alone, with their successors that do too."""
    wanted = sympy.Tuple(*recurrence.solved.values()).atoms(grad)
    if needs_gradient:
        wanted.add(grad(xs[k]))
    state, carried = set(recurrence.state), set()
    for gradient in wanted:
        while gradient.has(sympy.Indexed) and gradient.atoms(sympy.Indexed) <= state:
            carried.add(gradient)
            gradient = shift(gradient, 1)
    return sorted(carried, key=sympy.default_sort_key)  # any fixed order
