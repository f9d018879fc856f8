"""One claim as a polynomial identity: its terms, less weighted inequalities, equal a sum of squares."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from operator import add
from typing import NamedTuple

from flint import fmpq, fmpq_mpoly

from ...exact.decimals import simplest_near
from ...kernel.coefficients import ONE, POLYNOMIALS, TIME, ZERO, Coefficient, parts, quotient
from ...kernel.forms import Atom, Scalar, Turn, Variable, Vector, combination
from ..frame import Frame
from ..spaces import Space
from .chart import Chart

Powers = tuple[int, ...]  # of a monomial
Entry = tuple[int, int]  # two coordinates i ≤ j, or −1 and the number of a gap
Table = dict[tuple[Entry, Powers], fmpq]
Lifted = dict[tuple[int, Powers], fmpq]  # a vector with polynomial coordinates

GAP = -1


class Cleared(NamedTuple):
    """A scalar as polynomials over one denominator."""

    entries: dict[Entry, fmpq_mpoly]
    bottom: fmpq_mpoly


class Coordinates:
    """Axes for the scalars of a claim, of exact sizes near 1. Each of the `motions` moves along one axis alone."""

    def __init__(
        self, frame: Frame, chart: Chart, scalars: Sequence[Scalar], origin: Variable, motions: Iterable[Vector]
    ) -> None:
        self._frame, self._chart = frame, chart
        self._space = space = Space(frame, scalars, origin)
        self.gaps = space.gaps
        self.axes = [frame.uncentred(vector, origin) for vector in space.basis.values()]
        self._rows = {key: [v.get(name, ZERO) for name in space.basis] for key, v in space.centred.items()}
        self._units = [self._unit(name) for name in space.basis]
        taken: list[int] = []
        for motion in motions:
            self._align(motion, taken)
        self._rows = {
            key: [chart.into(c) * unit for c, unit in zip(row, self._units, strict=True)]
            for key, row in self._rows.items()
        }
        self.axes = [combination([(1 / unit, axis)]) for unit, axis in zip(self._units, self.axes, strict=True)]

    def _unit(self, name: Atom) -> fmpq:
        if isinstance(name, Variable):
            return _plain(self._frame.size(name))
        return self._slope_unit() * (_plain(self._frame.speed) if isinstance(name, Turn) else 1)

    def _slope_unit(self) -> fmpq:
        frame = self._frame
        return frame.curvature if frame.facts.scale == frame.curvature else _plain(float(frame.curvature))

    def _align(self, motion: Vector, taken: list[int]) -> None:
        values = [sum((c * motion.get(name, ZERO) for name, c in axis.items()), ZERO) for axis in self.axes]
        moved = [i for i, value in enumerate(values) if value and i not in taken]
        if not moved:
            return
        pivot = max(moved, key=lambda i: abs(self._frame.typically(values[i]) / self._units[i]))
        shares = {i: value / values[pivot] for i, value in enumerate(values) if value and i != pivot}
        for i, share in shares.items():
            self.axes[i] = combination([(1, self.axes[i]), (-share, self.axes[pivot])])
        for row in self._rows.values():
            row[pivot] = sum((row[i] * share for i, share in shares.items()), row[pivot])
        taken.append(pivot)

    def cleared(self, scalar: Scalar) -> Cleared:
        entries: dict[Entry, Coefficient] = defaultdict(fmpq)
        for c, u, v in scalar.products:
            weight, right = self._chart.into(c), [(j, b) for j, b in enumerate(self._rows[id(v)]) if b]
            for i, a in enumerate(self._rows[id(u)]):
                if a:
                    scaled = weight * a
                    for j, b in right:
                        entries[min(i, j), max(i, j)] += scaled * b
        for c, query in scalar.gaps:
            entries[GAP, self.gaps.index(query)] += self._chart.into(c) * self._slope_unit()
        split = {entry: parts(c) for entry, c in entries.items() if c}
        bottom = common_multiple(bottom for _, bottom in split.values())
        return Cleared({entry: top * (bottom / own) for entry, (top, own) in split.items()}, bottom)

    def vector(self, lifted: Lifted) -> Vector:
        """In the system's own terms, and of degree 0 in the scale."""
        along: dict[int, dict[Powers, fmpq]] = defaultdict(dict)
        for (i, powers), c in lifted.items():
            along[i][powers] = c
        chart = self._chart
        return combination(
            (chart.back(quotient(POLYNOMIALS.from_dict(terms)), -chart.degree_of_vector(self.axes[i])), self.axes[i])
            for i, terms in along.items()
        )


def _plain(size: float) -> fmpq:
    """Zeros are recognised by their simple coordinates, which an odd unit would spoil."""
    return ONE if 1 / 8 < size < 8 else simplest_near(size, 1e-9 * size)


def common_multiple(polynomials: Iterable[fmpq_mpoly]) -> fmpq_mpoly:
    def lcm(a: fmpq_mpoly, b: fmpq_mpoly) -> fmpq_mpoly:
        return a if b.is_one() or a == b else a * (b / a.gcd(b))

    return reduce(lcm, polynomials, POLYNOMIALS.constant(1))


def table(terms: Iterable[tuple[fmpq_mpoly, Mapping[Entry, fmpq_mpoly]]]) -> Table:
    """The coefficients of Σ polynomial·entries."""
    total: dict[Entry, fmpq_mpoly] = {}
    for factor, entries in terms:
        for entry, polynomial in entries.items():
            total[entry] = total[entry] + factor * polynomial if entry in total else factor * polynomial
    return {(entry, tuple(map(int, powers))): c for entry, part in total.items() for powers, c in part.terms()}


def shifted(coefficients: Table, by: Powers) -> Table:
    return {(entry, tuple(map(add, powers, by))): -c for (entry, powers), c in coefficients.items()}


def square_bases(tables: Iterable[Table], size: int) -> Iterator[tuple[Powers, list[Lifted]]]:
    """For each product of distinct unknowns, the monomial vectors whose squares it can multiply."""
    diagonal: list[set[Powers]] = [set() for _ in range(size)]
    for coefficients in tables:
        for (i, j), powers in coefficients:
            if i == j:
                diagonal[i].add(powers)
    boxes = {i: [(min(c), max(c)) for c in zip(*found, strict=True)] for i, found in enumerate(diagonal) if found}
    present = [any(box[index][1] for box in boxes.values()) for index in range(TIME + 1)]
    for odd in product(*([0, 1] if used else [0] for used in present)):
        basis: list[Lifted] = [
            {(i, powers): ONE}
            for i, box in boxes.items()
            for powers in product(
                *(range((low - e + 1) // 2, (high - e) // 2 + 1) for (low, high), e in zip(box, odd, strict=True))
            )
        ]
        if basis:
            yield odd, basis
