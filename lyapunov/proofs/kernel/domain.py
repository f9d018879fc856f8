"""The values that the parameters and time range over, and the signs of coefficients there.

Each range is the image of u > 0. A polynomial in these u whose coefficients all have one sign has that sign. The
test can fail for a positive function, but it never passes for one that is not.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from flint import fmpq_mpoly

from .coefficients import POLYNOMIALS, TIME, Coefficient, Ratio, depends_on, evaluated, parts, quotient, unknown

MAX_POLYA_POWER = 64
_MAX_TERMS = 20_000

Cell = dict[int, Coefficient]  # what each unknown is, in terms of the earlier ones and of its own u


class Range(NamedTuple):
    """An interval, whose ends may depend on earlier unknowns. A `high` of None is infinite."""

    name: str
    low: Coefficient
    high: Coefficient | None = None
    has_low: bool = False  # whether the end belongs to it
    has_high: bool = False

    def inside(self, u: Coefficient) -> Coefficient:
        return self.low + (u if self.high is None else (self.high - self.low) * u / (1 + u))

    @property
    def closed_ends(self) -> list[Coefficient]:
        ends = (self.low, self.has_low), (self.high, self.has_high)
        return [end for end, belongs in ends if belongs and end is not None]


@dataclass(frozen=True)
class Domain:
    ranges: Mapping[int, Range]  # by the number of their unknown, in rising order

    def is_sound(self) -> bool:
        """Whether each range has an inside, and ends that exist wherever the earlier unknowns may lie."""
        earlier: dict[int, Range] = {}
        for index, span in self.ranges.items():
            before = Domain(dict(earlier))
            if not all(before.is_defined(end) for end in (span.low, span.high) if end is not None):
                return False
            if index <= max(earlier, default=-1):
                return False
            if span.high is not None and not before.is_positive_inside(span.high - span.low):
                return False
            earlier[index] = span
        return True

    def is_defined(self, c: Coefficient) -> bool:
        """Whether it holds these unknowns alone, and its denominator vanishes nowhere, closed ends included."""
        if not isinstance(c, Ratio):
            return True
        if any(depends_on(c, index) for index in range(TIME + 1) if index not in self.ranges):
            return False
        return c.bottom.is_one() or all(_sign(quotient(c.bottom), cell) for cell in self._cells())

    def is_positive_inside(self, c: Coefficient) -> bool:
        return _sign(c, next(self._cells())) > 0 if isinstance(c, Ratio) else c > 0

    def is_nonnegative(self, c: Coefficient) -> bool:
        """What is continuous and positive inside is not negative at the ends."""
        return not c or (self.is_defined(c) and self.is_positive_inside(c))

    def is_positive(self, c: Coefficient) -> bool:
        return self.is_defined(c) and all(_sign(c, cell) > 0 for cell in self._cells())

    def _cells(self) -> Iterator[Cell]:
        """The inside first, and then each way for some unknowns to sit at a closed end."""
        choices = ([span.inside(unknown(index)), *span.closed_ends] for index, span in self.ranges.items())
        return (dict(zip(self.ranges, choice, strict=True)) for choice in product(*choices))


def _sign(c: Coefficient, cell: Cell) -> int:
    """1 or −1 if that is sure to be the sign throughout the cell, and otherwise 0."""
    for index in reversed(cell):
        c = evaluated(c, index, cell[index])
    top, bottom = parts(c)
    return _sign_for_positive_unknowns(top) * _sign_for_positive_unknowns(bottom)


def _sign_for_positive_unknowns(polynomial: fmpq_mpoly) -> int:
    """Pólya's test: multiplying by each 1 + u keeps the sign, and brings it out in the coefficients."""
    for _ in range(MAX_POLYA_POWER + 1):
        signs = {1 if c > 0 else -1 for c in polynomial.coeffs()}
        if len(signs) < 2 or len(polynomial) > _MAX_TERMS:
            return sum(signs)
        for u, degree in zip(POLYNOMIALS.gens(), polynomial.degrees(), strict=True):
            polynomial = polynomial * (1 + u) if degree else polynomial
    return 0
