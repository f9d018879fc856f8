"""Formal vectors, which stand for vectors of any dimension, and the scalars that are made of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flint import fmpq

from .coefficients import ONE, ZERO, Coefficient


class Variable(NamedTuple):
    """A named vector or, with an offset j, the entry name[k + j] of a sequence."""

    name: str
    offset: int | None = None


@dataclass(frozen=True, eq=False)
class Query:
    """An oracle asked at a position. As an atom it is the gradient there. An implicit one is in its own position."""

    oracle: str
    position: "Vector" = field(repr=False)


class Turn(NamedTuple):
    """The derivative of a gradient along a flow. Only the class's inequalities say anything about it."""

    query: Query


Atom = Variable | Query | Turn
Vector = dict[Atom, Coefficient]  # no coefficient is zero
Product = tuple[Coefficient, Vector, Vector]  # c·<u, v>

STAR, START = Variable("x_star"), Variable("x0")
P, Q = Variable("p"), Variable("q")  # the points that a class's inequalities speak of


def atom(name: Atom) -> Vector:
    return {name: ONE}


def combination(terms: Iterable[tuple[Coefficient | int, Vector]]) -> Vector:
    total: Vector = {}
    for weight, vector in terms:
        for name, coefficient in vector.items():
            total[name] = total[name] + weight * coefficient if name in total else weight * coefficient
    return {name: coefficient for name, coefficient in total.items() if coefficient}


@dataclass(frozen=True, eq=False)
class Scalar:
    """A sum of inner products, and of multiples of gaps: an oracle's value at a query, less its value at x*."""

    products: tuple[Product, ...] = ()
    gaps: tuple[tuple[Coefficient, Query], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.products or self.gaps)

    @property
    def vectors(self) -> list[Vector]:
        """Those in the inner products. One that is shared counts once."""
        return list({id(vector): vector for _, u, v in self.products for vector in (u, v)}.values())

    @property
    def queries(self) -> list[Query]:
        return queries_behind([*self.vectors, *(atom(query) for _, query in self.gaps)])

    @property
    def weights(self) -> list[Coefficient]:
        return [c for c, _, _ in self.products] + [c for c, _ in self.gaps]

    def coefficients(self) -> Iterator[Coefficient]:
        yield from self.weights
        yield from coefficients_of([*self.vectors, *(query.position for _, query in self.gaps)])

    def expand(self) -> tuple[dict[frozenset[Atom], Coefficient], Vector]:
        """The coefficient of each <a, b>, by the set of the atoms a and b, and that of each gap."""
        pairs: dict[frozenset[Atom], Coefficient] = {}
        for weight, left, right in self.products:
            for a, first in left.items():
                scaled = weight * first
                for b, second in right.items():
                    pair = frozenset((a, b))
                    pairs[pair] = pairs[pair] + scaled * second if pair in pairs else scaled * second
        gaps = combination((weight, atom(query)) for weight, query in self.gaps)
        return {pair: coefficient for pair, coefficient in pairs.items() if coefficient}, gaps


def weighted_sum(terms: Iterable[tuple[Coefficient | int, Scalar]]) -> Scalar:
    terms = [(weight, scalar) for weight, scalar in terms if weight]
    return Scalar(
        tuple((weight * c, left, right) for weight, scalar in terms for c, left, right in scalar.products),
        tuple((weight * c, query) for weight, scalar in terms for c, query in scalar.gaps),
    )


def queries_behind(vectors: Iterable[Vector]) -> list[Query]:
    """The queries in the vectors and in their positions. An explicit one comes after those that it depends on."""
    entered: set[Query] = set()
    found: list[Query] = []

    def visit(vector: Vector) -> None:
        for name in vector:
            if isinstance(name, Query) and name not in entered:
                entered.add(name)
                visit(name.position)
                found.append(name)

    for vector in vectors:
        visit(vector)
    return found


def coefficients_of(vectors: Sequence[Vector]) -> Iterator[Coefficient]:
    for vector in (*vectors, *(query.position for query in queries_behind(vectors))):
        yield from vector.values()


def is_semidefinite(matrix: Sequence[Sequence[fmpq]]) -> bool:
    """For a symmetric matrix, by completing one square after another. This is LDLᵀ."""
    rows = [list(row) for row in matrix]
    for i, row in enumerate(rows):
        later = [j for j in range(i + 1, len(rows)) if row[j]]
        if row[i] < 0 or (row[i] == ZERO and later):
            return False
        for position, j in enumerate(later):
            share = row[j] / row[i]
            for column in later[position:]:
                rows[j][column] -= share * row[column]
    return True
