"""The search's own unknowns: each range becomes u > 0, and a parameter that only sets the scale of f becomes 1."""

import math
from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from itertools import product
from operator import mul

from flint import fmpq

from ...exact.elimination import echelon
from ...kernel.coefficients import ONE, TIME, ZERO, Coefficient, Ratio, depends_on, evaluated, parts, unknown
from ...kernel.forms import Atom, Query, Scalar, Turn, Vector
from ...kernel.statement import Proof
from ..frame import Frame

_SLOPE, _PACE, _FIXED = "gradient", "pace", "fixed"


class Chart:
    def __init__(self, frame: Frame, goal: Proof) -> None:
        system = frame.system
        self._forward: dict[int, Coefficient] = {}
        self._backward: dict[int, Coefficient] = {}
        for index, span in enumerate(system.parameters):
            u, low, high = unknown(index), span.low, span.high
            if high is not None:
                self._forward[index], self._backward[index] = span.inside(u), (u - low) / (high - u)
            else:  # measured in units of its lower end, if that varies, so that u is a pure number
                unit = low if isinstance(low, Ratio) and system.domain("none").is_positive(low) else ONE
                self._forward[index], self._backward[index] = low + unit * u, (u - low) / unit
        time = unknown(TIME)
        self._forward[TIME], self._backward[TIME] = (
            system.t0 + frame.duration * time,
            (time - system.t0) / frame.duration,
        )
        self.bounded = [index for index, span in enumerate(system.parameters) if span.high is not None]
        self._charted: dict[Coefficient, Coefficient] = {}
        self.scale: int | None = None
        self._degrees: dict[Hashable, int] = {}
        for index, span in enumerate(system.parameters):
            if span.high is None and not span.has_low and (degrees := self._grading(index, frame, goal)) is not None:
                self.scale, self._degrees = index, degrees
                break
        self.parameters = [index for index in range(len(system.parameters)) if index != self.scale]

    def _in_u(self, c: Coefficient) -> Coefficient:
        if isinstance(c, Ratio) and c not in self._charted:
            charted: Coefficient = c
            for index, value in reversed(self._forward.items()):
                charted = evaluated(charted, index, value)
            self._charted[c] = charted
        return self._charted[c] if isinstance(c, Ratio) else c

    def into(self, c: Coefficient) -> Coefficient:
        return self._in_u(c) if self.scale is None else evaluated(self._in_u(c), self.scale, ONE)

    def back(self, c: Coefficient, degree: int = 0) -> Coefficient:
        """In the system's own unknowns, and of this degree in the scale."""
        if self.scale is not None:
            c = c * unknown(self.scale) ** degree
        return reduce(lambda c, index: evaluated(c, index, self._backward[index]), self._backward, c)

    def functions(self, degree: int, in_time: int = 0, time_bottom: int = 0) -> list[Coefficient]:
        """Non-negative functions that span the polynomials of these degrees, the latter over (1 + u)^time_bottom."""
        factors = [[self._function(index, j, degree) for j in range(degree + 1)] for index in self.parameters]
        factors.append([unknown(TIME) ** j / (1 + unknown(TIME)) ** time_bottom for j in range(in_time + 1)])
        return [reduce(mul, chosen) for chosen in product(*factors)]

    def _function(self, index: int, power: int, degree: int) -> Coefficient:
        """Those of one degree have equal means, so the least sum of coefficients is the least function, if any."""
        u = unknown(index)
        if index in self.bounded:
            return math.comb(degree, power) * u**power / (1 + u) ** degree
        return u**power / math.factorial(power)

    @property
    def pace(self) -> int:
        """The degree in the scale of d/dt."""
        return self._degrees.get(_PACE, 0)

    def degree(self, c: Coefficient) -> int:
        return 0 if self.scale is None else _degree(self._in_u(c), self.scale) or 0

    def degree_of_vector(self, vector: Vector) -> int:
        for name, c in vector.items():
            return self.degree(c) + sum(self._degrees.get(key, 0) for key in _keys(name))
        return 0

    def degree_of_scalar(self, scalar: Scalar) -> int:
        for c, u, v in scalar.products:
            if u and v:
                return self.degree(c) + self.degree_of_vector(u) + self.degree_of_vector(v)
        return next((self.degree(c) + self._degrees.get(_SLOPE, 0) for c, _ in scalar.gaps), 0)

    def _grading(self, index: int, frame: Frame, goal: Proof) -> dict[Hashable, int] | None:
        """Degrees of the atoms, and of d/dt, in which all of the statement is homogeneous in this unknown."""
        system = frame.system
        rows: list[dict[Hashable, Coefficient]] = [{system.x: ONE}]

        def equal(c: Coefficient, keys: Iterable[Hashable], wanted: Sequence[Hashable]) -> None:
            degree = _degree(self._in_u(c), index)
            row: dict[Hashable, Coefficient] = {_FIXED: fmpq(degree or 0)}
            for sign, key in (*((1, key) for key in keys), *((-1, key) for key in wanted)):
                row[key] = row.get(key, ZERO) + sign
            rows.append({_FIXED: ONE} if degree is None else row)
            if depends_on(c, TIME):
                rows.append({_PACE: ONE})

        def vector(value: Vector, *wanted: Hashable) -> None:
            for name, c in value.items():
                equal(c, _keys(name), wanted)

        if not system.is_flow:
            rows.append({_PACE: ONE})
        for name, after in system.update.items():
            vector(after, name, _PACE)
        for name, first in (system.start or {}).items():
            vector(first, name)
        scalars = [*frame.facts.inequalities.values(), goal.energy, goal.summand, goal.measure, goal.initial]
        for query in (*system.queries, *goal.energy.queries):
            vector(query.position)
        for scalar in scalars:
            for v in scalar.vectors:
                vector(v, id(v))
            for c, u, v in scalar.products:
                equal(c, [id(u), id(v)], [scalar])
            for c, _ in scalar.gaps:
                equal(c, [_SLOPE], [scalar])
        if goal.level:
            equal(goal.level, [], [_PACE])
        for side, bounded in (goal.floor, goal.measure), (goal.ceiling, goal.initial):
            if side is not None and bounded:
                equal(side, [bounded], [(bounded, "side")])
        solved = echelon(rows, lambda key: int(key == _FIXED))
        degrees = {key: -row.get(_FIXED, ZERO) for key, row in solved.items()}
        if _FIXED in solved or any(not isinstance(value, fmpq) or value.q != 1 for value in degrees.values()):
            return None
        return {key: int(value.p) for key, value in degrees.items() if isinstance(value, fmpq)}


def _keys(name: Atom) -> list[Hashable]:
    """The unknown degrees that add up to that of an atom. x0, x*, p and q are points, of degree 0."""
    if isinstance(name, Turn):
        return [_SLOPE, _PACE]
    if isinstance(name, Query):
        return [_SLOPE]
    return [] if name.offset is None and name.name in ("x0", "x_star", "p", "q") else [name]


def _degree(c: Coefficient, index: int) -> int | None:
    """None unless the coefficient is a power of this unknown times a function of the others."""
    top, bottom = ({int(powers[index]) for powers in part.monoms()} for part in parts(c))
    return top.pop() - bottom.pop() if len(top) == len(bottom) == 1 else None
