"""Statements with parameters or time, at one value of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from flint import fmpq

from ..kernel.coefficients import TIME, Coefficient, Ratio, depends_on, evaluated, parts
from ..kernel.domain import Range
from ..kernel.forms import Query, Scalar, Vector, coefficients_of, queries_behind
from ..kernel.statement import Proof, System

Values = Mapping[int, fmpq]  # of some unknowns

_SPREAD = [fmpq(1, 2), fmpq(1, 9), fmpq(9), fmpq(2), fmpq(1, 99), fmpq(99), fmpq(1, 9999), fmpq(9999)]
_SPREAD += [fmpq(1, 10**15), fmpq(10**15)]


def at(c: Coefficient, values: Values) -> Coefficient:
    if isinstance(c, Ratio):
        for index, value in values.items():
            c = evaluated(c, index, value)
    return c


def constant(c: Coefficient) -> fmpq:
    """A coefficient that is known to be a number."""
    assert isinstance(c, fmpq)
    return c


def typical_values(ranges: Sequence[Range]) -> dict[int, fmpq]:
    """One point inside the ranges, at which nothing special is likely to happen."""
    values: dict[int, fmpq] = {}
    for index, span in enumerate(ranges):
        values[index] = constant(at(span.inside(fmpq(3 + index, 4 + 2 * index)), values))
    return values


def spread_values(ranges: Sequence[Range], most: int, depth: int = len(_SPREAD)) -> Iterator[dict[int, fmpq]]:
    """Up to about `most` points: plain ones first, then closed ends, then points ever closer to the ends.

    Each range gives at most `depth` inner points.
    """
    choices = [[_SPREAD[0], *span.closed_ends, *_SPREAD[1:depth]] for span in ranges]
    picks = sorted(product(*(range(len(listed)) for listed in choices)), key=lambda pick: (len(set(pick) - {0}), pick))
    for pick in picks[:most]:
        values: dict[int, fmpq] = {}
        for index, (span, j) in enumerate(zip(ranges, pick, strict=True)):
            if span.high is not None and at(span.high - span.low, values) == 0 and len(span.closed_ends) < 2:
                break  # at a closed end of an earlier range, this one is empty
            is_end = 1 <= j <= len(span.closed_ends)
            values[index] = constant(at(choices[index][j] if is_end else span.inside(choices[index][j]), values))
        else:
            yield values


def changes_with_time(system: System) -> bool:
    return any(depends_on(c, TIME) for c in coefficients_of(list(system.update.values())))


class _Copier:
    """Copies vectors with values for some unknowns. Queries are made first and placed after, as some are implicit."""

    def __init__(self, vectors: Iterable[Vector], values: Values) -> None:
        self.values = values
        self.queries = {query: Query(query.oracle, {}) for query in queries_behind(vectors)}
        for old, new in self.queries.items():
            new.position.update(self.vector(old.position))

    def vector(self, vector: Vector) -> Vector:
        entries = ((self.queries[a] if isinstance(a, Query) else a, at(c, self.values)) for a, c in vector.items())
        return {name: c for name, c in entries if c}


def system_at(system: System, values: Values) -> System:
    """`values` holds every parameter. If it holds a time too, the coefficients are frozen there."""
    copier = _Copier([*system.update.values(), *(system.start or {}).values()], values)
    update, start = (
        {name: copier.vector(v) for name, v in (part or {}).items()} for part in (system.update, system.start)
    )
    return System(system.is_flow, update, start or None, at(system.t0, values))


def scalar_at(scalar: Scalar, values: Values) -> Scalar:
    if not values:
        return scalar
    copier = _Copier([{query: fmpq(1)} for query in scalar.queries], values)
    return Scalar(
        tuple((at(c, values), copier.vector(u), copier.vector(v)) for c, u, v in scalar.products),
        tuple((at(c, values), copier.queries[query]) for c, query in scalar.gaps),
    )


def proof_at(goal: Proof, values: Values) -> Proof:
    """The statement of a proof, without its argument."""
    energy, summand, measure, initial = (
        scalar_at(part, values) for part in (goal.energy, goal.summand, goal.measure, goal.initial)
    )
    floor, ceiling = (side and at(side, values) for side in (goal.floor, goal.ceiling))
    return Proof(
        energy, at(goal.level, values), summand, floor, measure, ceiling, initial, lag=goal.lag and at(goal.lag, values)
    )


def degree_in_time(c: Coefficient) -> int:
    top, bottom = parts(c)
    return int(top.degrees()[TIME] - bottom.degrees()[TIME])


def varies(scalar: Scalar) -> bool:
    return any(depends_on(c, TIME) for c in scalar.coefficients())
