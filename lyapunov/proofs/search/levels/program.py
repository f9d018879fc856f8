"""The semidefinite program at one level: make the smallest eigenvalue of all remainders as large as possible."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import fmpq

from ...exact.decimals import rounded
from .. import solver
from ..cones import Cones
from .conditions import Condition
from .faces import Face, forced_face, free_solutions
from .pencil import pencil

_CLEAR = 1e-7  # the size of the solver's usual error
_ATTEMPTS = 4
_SHIFT = 1e-4  # keeps whitening finite
_LARGE = 60  # unknowns


@dataclass(frozen=True)
class Probe:
    level: fmpq
    unknowns: np.ndarray
    margin: float
    root: float | None  # the level at which the margin would vanish, by Newton's method
    dual_bound: float = -np.inf  # no margin is larger

    @property
    def feasible(self) -> bool:
        return self.margin > 1e-9

    @property
    def in_doubt(self) -> bool:
        """Whether the solver's own error could be all that makes it infeasible."""
        return not self.feasible and self.margin > -_CLEAR * (100 if self.dual_bound > self.margin / 2 else 1)


class Program:
    """Remainders near the best level are nearly singular, so a solve that is in doubt whitens the coordinates."""

    def __init__(self, conditions: Sequence[Condition], *, signed: bool) -> None:
        self.conditions, self._signed = conditions, signed
        self._whole = self._fixed, self._moving = pencil(conditions, signed)
        self._face: Face | None = None
        self._forget()

    @cached_property
    def _exact_pencil(self) -> tuple[Cones, Cones]:
        return pencil(self.conditions, self._signed, exact=True)

    def exact(self, level: fmpq) -> Cones:
        return self._exact_pencil[0].plus(level, self._exact_pencil[1])

    def whole(self, level: fmpq) -> Cones:
        return self._whole[0].plus(float(level), self._whole[1])

    def forced(self, level: fmpq) -> Face:
        return forced_face(self.whole(level), self.exact(level))

    def restrict(self, face: Face) -> None:
        if face.rows or any(face.kernels):
            self._face = face
            self._fixed, self._moving = map(face.rest, self._whole)
            self._forget()

    def kept(self, block: int) -> list[int]:
        size = self._whole[0].blocks[block].shape[1]
        return self._face.kept(block, size) if self._face else list(range(size))

    def _forget(self) -> None:
        """Start from coordinates in which only the speed of a flow is scaled away."""
        speeds = [c.space.frame.speed if j == 0 else 1.0 for j, c in enumerate(self.conditions)]
        first, self._is_plain = self.conditions[0], True
        self._white = [np.eye(b.shape[1]) / np.sqrt(s) for b, s in zip(self._fixed.blocks, speeds, strict=True)]
        owned = np.zeros(self._whole[0].rows.shape[1], bool)
        start = len(owned) - sum(len(condition.uses) for condition in self.conditions)
        owned[: len(first.space.gaps)] = owned[start : start + len(first.uses)] = True
        self._scales = np.delete(np.where(owned, 1 / speeds[0], 1.0), sorted(self._face.rows if self._face else ()))

    def _whitened(self, cones: Cones) -> Cones:
        return Cones(cones.rows * self._scales, [w @ b @ w.T for w, b in zip(self._white, cones.blocks, strict=True)])

    def _at(self, level: fmpq) -> Cones:
        return self._whitened(self._fixed.plus(float(level), self._moving))

    def _whiten(self, values: Cones) -> None:
        self._is_plain = False
        self._scales = self._scales / (np.maximum(values.rows, 0) + _SHIFT)
        for j, block in enumerate(values.blocks):
            eigenvalues, vectors = np.linalg.eigh(block)
            self._white[j] = (vectors / np.sqrt(np.maximum(eigenvalues, 0) + _SHIFT)).T @ self._white[j]

    def _solutions(self, level: fmpq) -> tuple[list[int], np.ndarray]:
        assert self._face is not None
        return free_solutions(self._face.equations(self.exact(level)), len(self._fixed.rows))

    def probe(self, level: fmpq) -> Probe:
        """Solve at this level, and again in better coordinates for as long as the sign of the margin is in doubt."""
        before = self._scales, list(self._white), self._is_plain
        for _ in range(_ATTEMPTS):
            probe = self._solve(level)
            if not probe.in_doubt:
                break
            self._whiten(self._at(level).times(probe.unknowns))
        if not probe.feasible:
            self._scales, self._white, self._is_plain = before
        return probe

    def _solve(self, level: fmpq) -> Probe:
        cones = self._at(level)
        free, basis = ([], None) if self._face is None else self._solutions(level)
        reduced = cones if basis is None else cones.times(basis.astype(float))
        sizes = [block.shape[1] for block in cones.blocks]
        matrix = reduced.flat().T
        unit = Cones(np.ones(cones.rows.shape[1]), [np.eye(size) for size in sizes]).flat()
        failed = Probe(level, np.zeros(len(cones.rows)), -np.inf, None)
        if not 0 < matrix.shape[1] <= matrix.shape[0] or not np.isfinite(matrix).all():
            return failed
        if self._is_plain and matrix.shape[1] > _LARGE:  # stay sparse
            triangle = np.diag(np.linalg.norm(matrix, axis=0))
            columns = matrix / triangle.diagonal()
        else:
            columns, triangle = np.linalg.qr(matrix)
        # A fixed total trace stands in for the bound on the measure, since everything else scales freely.
        stacked = np.block([[unit @ columns, 0.0], [columns, -unit[:, None]]])
        cost, offset = np.zeros(stacked.shape[1]), np.zeros(len(stacked))
        cost[-1], offset[0] = -1.0, -unit.sum()
        found = solver.minimize(cost, stacked, offset, 1, cones.rows.shape[1], sizes)
        if found is None or not triangle.diagonal().all():
            return failed
        unknowns = np.linalg.solve(triangle, found[0][:-1])
        if basis is not None:
            unknowns = unknowns @ basis.astype(float)
        margin = cones.times(unknowns).smallest()
        change = self._whitened(self._moving.times(unknowns)).flat()
        if basis is not None:  # the equations move with the level
            step = abs(level) / 10**7 + fmpq(1, 10**30)
            moved_free, moved = self._solutions(level + step)
            if moved_free != free:
                return Probe(level, unknowns, margin, None)
            change = change + cones.times(unknowns[free] @ ((moved - basis) / step).astype(float)).flat()
        slope = found[1][1:] @ change + found[1][0] * (unit @ change)
        root = float(level) - margin / slope if slope > 0 else None
        return Probe(level, unknowns, margin, root, float(offset @ found[1]))

    def roundings(self, probe: Probe, unit: float, keep: float = 0.0) -> Iterator[list[fmpq]]:
        """The unknowns divided by `unit`, exactly on the face: with as few digits as seem to do, then with all.

        The short ones keep at least the share `keep` of each remainder.
        """
        cones = self._at(probe.level)
        free, basis = (list(range(len(cones.rows))), None) if self._face is None else self._solutions(probe.level)
        values = probe.unknowns[free] / unit
        for digits in (3, 4, 6, 8, 10, 12, 14):
            short = np.array([float(f"{value:.{digits}g}") for value in values]) - keep * values
            if cones.times(short if basis is None else short @ basis.astype(float)).smallest() > 0:
                break
        for kept in (digits, 17):
            exact = [rounded(value, kept) for value in values]
            yield exact if basis is None else list(np.array(exact, object) @ basis)
