"""A failed trial: exact vectors for its atoms, on a member of the class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from flint import fmpq

from ..exact.sampling import constant
from ..kernel.forms import STAR, Atom, Query, Scalar, Vector
from .trials import Trial

if TYPE_CHECKING:
    import jax

# Coefficients typed as floats, and irrational ones, are rounded. An excess must be more than that could explain.
MARGIN = fmpq(1, 10**11)

Point = Sequence[fmpq]


class Member(Protocol):
    """A function with its minimum 0 at 0. Its `str` describes it."""

    def __call__(self, x: "jax.Array") -> "jax.Array": ...


def inner(u: Point, v: Point) -> fmpq:
    return sum((a * b for a, b in zip(u, v, strict=True)), fmpq())


def blend(terms: Iterable[tuple[fmpq, Point]], dimension: int) -> Point:
    total = [fmpq()] * dimension
    for weight, point in terms:
        total = [a + weight * b for a, b in zip(total, point, strict=True)]
    return total


def value_of(vector: Vector, values: Mapping[Atom, Point]) -> Point:
    """x* is 0."""
    terms = ((constant(c), values[name]) for name, c in vector.items() if name != STAR)
    return blend(terms, len(next(iter(values.values()))))


@dataclass(frozen=True, eq=False)
class Breach:
    trial: Trial
    member: Member
    values: Mapping[Atom, Point]
    gaps: Mapping[Query, fmpq]

    def _above_rounding(self, scalar: Scalar) -> tuple[fmpq, bool]:
        lengths = {name: sum(map(abs, point), fmpq()) for name, point in self.values.items()}

        def length(vector: Vector) -> fmpq:
            return sum((abs(constant(c)) * lengths[name] for name, c in vector.items() if name != STAR), fmpq())

        value = size = fmpq()
        for c, u, v in scalar.products:
            value += constant(c) * inner(value_of(u, self.values), value_of(v, self.values))
            size += abs(constant(c)) * length(u) * length(v)
        for c, query in scalar.gaps:
            value += constant(c) * self.gaps[query]
            size += abs(constant(c)) * (abs(self.gaps[query]) + lengths[query] * length(query.position))
        return value, value > MARGIN * size

    def breaks_claim(self) -> bool:
        """Exact."""
        trial = self.trial
        excess, is_clear = self._above_rounding(trial.excess)
        is_positive = trial.positive is None or self._above_rounding(trial.positive)[1]
        return is_positive and (is_clear or (trial.may_stall and excess >= 0))


def float_rows(vectors: Sequence[Vector], atoms: Sequence[Atom]) -> np.ndarray:
    """The coefficients of each vector, to know where to look."""
    rows, column = np.zeros((len(vectors), len(atoms))), {name: j for j, name in enumerate(atoms)}
    for row, vector in zip(rows, vectors, strict=True):
        entries = [(column[name], as_float(constant(c))) for name, c in vector.items() if name != STAR]
        row[[j for j, _ in entries]] = [value for _, value in entries]
    return rows


def as_float(value: fmpq) -> float:
    try:
        return int(value.p) / int(value.q)
    except OverflowError:
        return np.nan


def float_terms(scalar: Scalar, atoms: Sequence[Atom]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights of a scalar's inner products, and the rows of their left and right vectors."""
    weights = np.array([as_float(constant(c)) for c, _, _ in scalar.products])
    lefts, rights = [u for _, u, _ in scalar.products], [v for _, _, v in scalar.products]
    return weights, float_rows(lefts, atoms), float_rows(rights, atoms)
