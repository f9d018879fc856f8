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
    state = set(recurrence.state)
    wanted = sympy.Tuple(*recurrence.solved.values()).atoms(grad) | ({grad(xs[k])} if needs_gradient else set())
    gradients = set()
    for gradient in wanted:
        while gradient.has(sympy.Indexed) and gradient.atoms(sympy.Indexed) <= state:
            gradients.add(gradient)
            gradient = shift(gradient, 1)
    carried = (*recurrence.state, *sorted(gradients, key=sympy.default_sort_key))
    at_rest = {} if v0 in given else {v0: sympy.S.Zero}
    first = {e: given_symbol(e) if e in given else begin.xreplace(at_rest) for e, begin in recurrence.start.items()}
    start = {entry: tidy(entry.xreplace(first)) for entry in carried}
    recorded = tuple(e for e in recurrence.state if e.base != xs and shift(e, 1) in recurrence.solved)
    return Plan(recurrence, symbols, carried, start, recorded, sympy.Tuple(*recurrence.solved.values()).has(x0))
