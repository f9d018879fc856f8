"""Coordinates for a system: centred on the minimiser, and of sizes that do not depend on the scale of f."""

from collections.abc import Iterable

import numpy as np
from flint import fmpq

from ..exact.decimals import rounded
from ..exact.elimination import echelon
from ..exact.resting import rest_weights
from ..exact.sampling import Values, at, changes_with_time, constant, system_at, typical_values
from ..kernel.claims import Moment
from ..kernel.coefficients import ONE, TIME, ZERO, Coefficient
from ..kernel.forms import STAR, START, Atom, Query, Turn, Variable, Vector, atom, combination
from ..kernel.statement import System
from ..refute.modes import estimated_roots, float_matrices
from ..translation.members import ClassFacts
from ..translation.parameters import OutOfScope


class Frame:
    """In centred coordinates `x` stands for x − x*, and another variable for its offset from where it would rest.

    Unless it is `anchored`, x − x* is left out: where the minimiser is not unique, that distance may be of no use.
    """

    def __init__(self, system: System, facts: ClassFacts, *, anchored: bool) -> None:
        self.system, self.facts, self.anchored = system, facts, anchored
        self.moment = Moment(system)
        if (weights := rest_weights(system)) is None:
            raise OutOfScope("the system does not stay at a minimiser that it has reached, unless that is the origin")
        self.weights = weights
        self.typical = typical_values(system.parameters)
        self.varies = changes_with_time(system)
        self.duration = _duration(system, self.typical)
        frozen = system
        if self.varies or system.parameters:
            later = self.typically(system.t0) + 4 * self.duration
            frozen = system_at(system, self.typical | {TIME: later})
        a, b, c, _ = float_matrices(frozen)
        self.curvature = self.typically(facts.scale) or _felt_curvature(frozen, a, b, self.duration)
        self.speed = 1.0  # of a flow, so that its derivatives are as large as its state
        if system.is_flow:
            self.speed = float(np.abs(estimated_roots(frozen, np.array([float(self.curvature)]))).max()) or 1.0
        # A variable is of size 1 when it moves x or a point by 1.
        seen = [np.vstack([np.eye(len(a))[:1], c])]
        for _ in system.update:
            seen.append(seen[-1] @ a / self.speed)
        effects = np.abs(np.vstack(seen)).max(axis=0)
        self._sizes = {name: 1 / effect if effect else 1.0 for name, effect in zip(system.update, effects, strict=True)}
        self._sizes |= {system.x: 1.0, START: 1.0}

    def at(self, values: Values) -> "Frame":
        return Frame(system_at(self.system, values), self.facts.at(values), anchored=self.anchored)

    def typically(self, c: Coefficient) -> fmpq:
        return constant(at(c, self.typical))

    def size(self, name: Atom) -> float:
        if isinstance(name, Variable):
            return self._sizes[name]
        return float(self.curvature) * (self.speed if isinstance(name, Turn) else 1)

    def weight(self, vector: Vector) -> Coefficient:
        """What the vector is, as a multiple of x, while x rests at a minimiser."""
        return sum((value * self.weights[name] for name, value in vector.items() if name in self.weights), ZERO)

    def centred(self, vector: Vector, origin: Variable) -> Vector:
        """`origin` is the variable that stands for x − x*: x, or x0 at the start."""
        entries = {name: value for name, value in vector.items() if name not in (STAR, origin)}
        weight = self.weight(vector) if self.anchored else ZERO
        return entries | {origin: weight} if weight else entries

    def uncentred(self, vector: Vector, origin: Variable) -> Vector:
        offsets = {name: value for name, value in vector.items() if name != origin}
        error = vector.get(origin, ZERO)
        return combination([(1, offsets), (error - self.weight(offsets), atom(origin)), (-error, atom(STAR))])

    def basis(self, vectors: Iterable[Vector]) -> dict[Atom, Vector]:
        """A basis of centred vectors, by pivot. The coordinates of a vector are its entries at the pivots."""
        known = self.moment.queries.known
        order = [*self.system.update, START, *reversed(known), *map(Turn, known)]
        return echelon(vectors, {name: i for i, name in enumerate(order)}.__getitem__)

    def ask(self, position: Vector) -> Query:
        """The query of f at a position other than x*."""
        query = self.moment.queries.ask(self.facts.oracle, position)
        assert query is not None
        return query


def _duration(system: System, typical: dict[int, fmpq]) -> fmpq:
    """A unit of time: one step, the start time, or the time in which constant friction acts."""
    if not system.is_flow:
        return ONE
    if t0 := abs(constant(at(system.t0, typical))):
        return t0
    late = system_at(system, typical | {TIME: fmpq(10**15)})
    friction = np.abs(np.diag(float_matrices(late)[0])).max()
    return rounded(1 / friction, 1) if 1e-9 < friction < 1e9 else ONE


def _felt_curvature(system: System, a: np.ndarray, b: np.ndarray, duration: fmpq) -> fmpq:
    """For a class without a scale: the curvature at which gradients move x by its own size in a unit of time."""
    unit = float(duration)
    effect = max((np.abs(np.linalg.matrix_power(a * unit, j) @ b * unit)[0].sum() for j in range(len(a))), default=0)
    return rounded(1 / effect, 1) if effect else ONE
