"""Exact formal vectors and quadratic formulas. They stand for vectors of any dimension."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from flint import fmpq

Vector = dict[str, fmpq]  # a combination of atoms: variables, "x_star" and "grad(point)". No coefficient is zero.
Product = tuple[fmpq, Vector, Vector]  # c·<u, v>
Locate = Callable[[Vector], str]  # the name of the point at a position

ONE = fmpq(1)
STAR = "x_star"


def atom(name: str) -> Vector:
    return {name: ONE}


def grad_name(point: str) -> str:
    return f"grad({point})"


def gradient(point: str) -> Vector:
    return {} if point == STAR else atom(grad_name(point))


def combination(terms: Iterable[tuple[fmpq | int, Vector]]) -> Vector:
    total: Vector = {}
    for weight, vector in terms:
        for name, coefficient in vector.items():
            total[name] = total[name] + weight * coefficient if name in total else weight * coefficient
    return {name: coefficient for name, coefficient in total.items() if coefficient}


def substitute(vector: Vector, values: Mapping[str, Vector]) -> Vector:
    terms = [(coefficient, values[name]) for name, coefficient in vector.items()]
    return terms[0][1] if len(terms) == 1 and terms[0][0] == ONE else combination(terms)


@dataclass(frozen=True)
class Scalar:
    """A sum of inner products and of multiples of f(point) − f*."""

    products: tuple[Product, ...] = ()
    gaps: tuple[tuple[fmpq, str], ...] = ()

    @property
    def vectors(self) -> dict[int, Vector]:
        """Those in the inner products, by identity, so that one which is shared counts once."""
        return {id(vector): vector for _, u, v in self.products for vector in (u, v)}

    def expand(self) -> tuple[dict[tuple[str, str], fmpq], dict[str, fmpq]]:
        """The coefficient of each <a, b> for atoms a ≤ b, and that of each gap."""
        pairs: dict[tuple[str, str], fmpq] = defaultdict(fmpq)
        for weight, left, right in self.products:
            for a, first in left.items():
                scaled = weight * first
                for b, second in right.items():
                    pairs[(a, b) if a <= b else (b, a)] += scaled * second
        gaps = combination((weight, atom(point)) for weight, point in self.gaps if point != STAR)
        return {pair: coefficient for pair, coefficient in pairs.items() if coefficient}, gaps


def weighted_sum(terms: Iterable[tuple[fmpq | int, Scalar]]) -> Scalar:
    terms = [(weight, scalar) for weight, scalar in terms if weight]
    return Scalar(
        tuple((weight * c, left, right) for weight, scalar in terms for c, left, right in scalar.products),
        tuple((weight * c, point) for weight, scalar in terms for c, point in scalar.gaps),
    )


@dataclass(frozen=True)
class Formula:
    """A scalar as a function of some variables. Each point lies where the variables and earlier gradients put it."""

    scalar: Scalar
    points: Mapping[str, Vector] = field(default_factory=dict)

    def at(self, variables: Mapping[str, Vector], locate: Locate) -> Scalar:
        """The value for the given variables."""
        values = {**variables, STAR: atom(STAR)}
        names = {STAR: STAR}
        for point, position in self.points.items():
            names[point] = locate(substitute(position, values))
            values[grad_name(point)] = gradient(names[point])
        moved = {key: substitute(vector, values) for key, vector in self.scalar.vectors.items()}
        return Scalar(
            tuple((c, moved[id(u)], moved[id(v)]) for c, u, v in self.scalar.products),
            tuple((c, names[point]) for c, point in self.scalar.gaps),
        )


def squares(pairs: Mapping[tuple[str, str], fmpq]) -> list[tuple[fmpq, Vector]] | None:
    """An expanded quadratic form as Σ d·|v|² with every d > 0, or None if it can be negative. This is LDLᵀ."""
    atoms = sorted({name for pair in pairs for name in pair})
    matrix = {a: {b: fmpq() for b in atoms} for a in atoms}
    for (a, b), coefficient in pairs.items():
        matrix[a][b] += coefficient / 2
        matrix[b][a] += coefficient / 2
    found = []
    for a in atoms:
        row = {b: entry for b, entry in matrix.pop(a).items() if entry and (b == a or b in matrix)}
        if not row:
            continue
        pivot = row.get(a, fmpq())
        if pivot <= 0:
            return None
        direction = {b: entry / pivot for b, entry in row.items()}
        found.append((pivot, direction))
        for b in row.keys() - {a}:
            for c, entry in row.items():
                matrix[b][c] -= direction[b] * entry
    return found
