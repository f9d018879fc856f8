"""Strongly convex functions on which a method goes round for ever.

For a convex polygon C around 0, f(x) = L|x|²/2 − (L − μ)·dist(x, C)²/2 has curvature between μ and L, its minimum at
0, and the gradient μx + (L − μ)·proj(x). A periodic solution of the method's equations is a run on this f if each
point projects onto its own corner (gradient − μ·point)/(L − μ). The construction follows Goujaud, Taylor and
Dieuleveut's cycles for the heavy ball.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from flint import fmpq, fmpq_mat

from ..exact.decimals import rounded
from ..exact.sampling import constant
from ..exact.successors import fresh_and_remembered
from ..kernel.claims import Moment
from ..kernel.forms import Atom, Query, Vector, atom, combination
from ..kernel.statement import System

MAX_PERIOD = 32

PlanePoint = tuple[fmpq, fmpq]
Equation = list[tuple[int, Vector]]  # Σ vector, each taken so many steps later


@dataclass(frozen=True)
class Cycle:
    mu: fmpq
    L: fmpq
    values: list[dict[Atom, PlanePoint]]  # of the state and the gradients, at each step of the period

    def evaluate(self, vector: Vector, step: int) -> PlanePoint:
        values = self.values[step % len(self.values)]
        first, second = (sum((constant(c) * values[name][j] for name, c in vector.items()), fmpq()) for j in (0, 1))
        return first, second

    def corners(self, system: System) -> list[tuple[PlanePoint, PlanePoint]]:
        """Each corner of the polygon, with the vector from it to its point."""
        found = []
        for query in system.queries:
            width = self.L - self.mu
            corner = combination([(1 / width, atom(query)), (-self.mu / width, query.position)])
            normal = combination([(1, query.position), (-1, corner)])
            found += [(self.evaluate(corner, j), self.evaluate(normal, j)) for j in range(len(self.values))]
        return list(dict.fromkeys(found))

    def is_run_of(self, system: System) -> bool:
        """Exactly: whether the method repeats these steps on a member of the class, away from its minimiser."""
        corners = self.corners(system)
        hull = [(fmpq(), fmpq()), *(corner for corner, _ in corners)]
        return (
            all(
                self.evaluate(after, j) == self.values[(j + 1) % len(self.values)][name]
                for j in range(len(self.values))
                for name, after in system.update.items()
            )
            and all(n[0] * (a - c[0]) + n[1] * (b - c[1]) <= 0 for c, n in corners for a, b in hull)
            and any(self.values[0][system.x])
        )


def find_cycle(system: System, mu: fmpq, L: fmpq) -> Cycle | None:
    """A cycle whose points form a regular polygon, for a method that takes one new gradient a step."""
    fresh, remembered = fresh_and_remembered(Moment(system))
    if len(fresh) != 1:
        return None
    atoms: list[Atom] = [*system.update, *system.queries]
    one = fmpq(1)
    equations: list[Equation] = [[(0, fresh[0].position)]]  # this one equals the polygon, the others 0
    equations += [[(1, {name: -one}), (0, after)] for name, after in system.update.items()]
    equations += [[(j, {y: one}), (0, {z: -one})] for y, (z, j) in remembered.items()]
    for period, turns in _promising(equations, atoms, atoms.index(fresh[0]), float(mu), float(L)):
        values = _periodic_solution(equations, atoms, period, turns)
        if values and (cycle := Cycle(mu, L, values)).is_run_of(system):
            return cycle
    return None


def _promising(
    equations: list[Equation], atoms: list[Atom], slope: int, mu: float, L: float
) -> Iterator[tuple[int, int]]:
    """The periods and numbers of turns that pass in floating point, where a rotation is a complex number."""
    shapes = [(n, j) for n in range(3, MAX_PERIOD + 1) for j in range(1, (n + 1) // 2) if math.gcd(n, j) == 1]
    periods, turns = np.array(shapes).T
    rotation = np.exp(2j * np.pi * turns / periods)
    matrices = np.zeros((len(shapes), len(atoms), len(atoms)), complex)
    for row, equation in enumerate(equations):
        for later, vector in equation:
            for name, coefficient in vector.items():
                matrices[:, row, atoms.index(name)] += float(constant(coefficient)) * rotation**later
    matrices[:, :, len(atoms) - sum(isinstance(name, Query) for name in atoms) :] *= L
    corner = (L * np.linalg.pinv(matrices)[:, slope, 0] - mu) / (L - mu)
    sides = [corner * (np.exp(sign * 2j * np.pi / periods) - 1) for sign in (1, -1)]
    passes = np.all([((1 - corner) * side.conj()).real < -1e-9 * np.abs(side) for side in sides], axis=0)
    yield from (shapes[i] for i in np.flatnonzero(passes)[:3])


def _periodic_solution(
    equations: list[Equation], atoms: list[Atom], period: int, turns: int
) -> list[dict[Atom, PlanePoint]]:
    size = len(atoms)
    matrix, polygon = fmpq_mat(period * size, period * size), fmpq_mat(period * size, 2)
    for j in range(period):
        for axis, wave in enumerate((math.cos, math.sin)):
            polygon[j * size, axis] = rounded(round(wave(2 * math.pi * turns * j / period), 12), 12)
        for row, equation in enumerate(equations):
            for later, vector in equation:
                for name, coefficient in vector.items():
                    matrix[j * size + row, (j + later) % period * size + atoms.index(name)] += constant(coefficient)
    try:
        rows = matrix.solve(polygon).tolist()
    except ZeroDivisionError:
        return []
    return [{name: (x, y) for name, (x, y) in zip(atoms, rows[j * size :], strict=False)} for j in range(period)]
