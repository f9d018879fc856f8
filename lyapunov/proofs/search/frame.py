"""Coordinates for a system: centred on the minimiser, and of sizes that do not depend on the scale of f."""

from collections.abc import Iterable, Sequence

import numpy as np
from flint import fmpq, fmpq_mat

from ..forms import STAR, Vector, atom, combination
from ..members import ClassFacts
from ..modes import estimated_roots, float_matrices
from ..reading import OutOfScope
from ..statement import START, System


def echelon(rows: Sequence[Sequence[fmpq | int]]) -> dict[int, list[fmpq]]:
    """The rows of the reduced echelon form, by the column of their pivot."""
    reduced, rank = fmpq_mat(rows).rref() if rows else (fmpq_mat(0, 0), 0)
    return {next(j for j, entry in enumerate(row) if entry): row for row in reduced.tolist()[:rank]}


class Frame:
    """In centred coordinates `x` stands for x − x*, and another variable for its offset from where it would rest."""

    def __init__(self, system: System, facts: ClassFacts) -> None:
        self.system, self.measure, self.curvature = system, facts.measure, facts.scale
        self.weights = _rest_weights(system) | {START: fmpq(1)}
        self.speed = 1.0  # of a flow, so that its derivatives are as large as its state
        if system.is_flow:
            self.speed = float(np.abs(estimated_roots(system, np.array([self.curvature]))).max()) or 1.0
        # A variable is of size 1 when it moves x or a point by 1.
        a, _, c, _ = float_matrices(system)
        seen = [np.vstack([np.eye(len(a))[:1], c])]
        for _ in system.update:
            seen.append(seen[-1] @ a / self.speed)
        effects = np.abs(np.vstack(seen)).max(axis=0)
        self._sizes = {name: 1 / effect if effect else 1.0 for name, effect in zip(system.update, effects, strict=True)}
        self._sizes |= {system.x: 1.0, START: 1.0}

    def size(self, name: str) -> float:
        return self._sizes.get(name) or self.curvature * (self.speed if name.endswith("'") else 1)

    def weight(self, vector: Vector) -> fmpq:
        """What the vector is, as a multiple of x, while x rests at a minimiser."""
        return sum((value * self.weights[name] for name, value in vector.items() if name in self.weights), fmpq())

    def centred(self, vector: Vector) -> Vector:
        entries = {name: value for name, value in vector.items() if name not in (STAR, START, self.system.x)}
        # Where the minimiser is not unique, the distance to one of them is of no use.
        weight = self.weight(vector) if self.measure == "distance" else 0
        return entries | {self.system.x: fmpq(weight)} if weight else entries

    def uncentred(self, vector: Vector) -> Vector:
        offsets = {name: value for name, value in vector.items() if name != self.system.x}
        x, error = atom(self.system.x), vector.get(self.system.x, 0)
        return combination([(1, offsets), (error - self.weight(offsets), x), (-error, atom(STAR))])

    def basis(self, vectors: Iterable[Vector]) -> dict[str, Vector]:
        """A basis of centred vectors, by pivot. The coordinates of a vector are its entries at the pivots."""
        vectors = list(vectors)
        used = {name for vector in vectors for name in vector}
        atoms = [name for name in self.system.update if name in used] + sorted(used - self.system.update.keys())[::-1]
        rows = echelon([[vector.get(name, 0) for name in atoms] for vector in vectors] if atoms else [])
        return {atoms[j]: {n: entry for n, entry in zip(atoms, row, strict=True) if entry} for j, row in rows.items()}


def _rest_weights(system: System) -> dict[str, fmpq]:
    """The state, as multiples of x, in which the system rests at a minimiser."""
    names = list(system.update)
    rows = [[int(name == system.x) for name in names] + [fmpq(1)]]
    for variable, after in system.update.items():
        rows.append([after.get(name, 0) - system.neutral * (name == variable) for name in names] + [0])
    for position in system.points.values():
        if START not in position:
            rows.append([position.get(name, 0) for name in names] + [1])
    solved = echelon(rows)
    if len(names) in solved:
        raise OutOfScope("the system does not stay at a minimiser that it has reached, unless that is the origin")
    return {name: solved[j][-1] if j in solved else fmpq() for j, name in enumerate(names)}
