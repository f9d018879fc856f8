"""Entries that every proof must leave exactly zero.

A proof is rounded safely only where it has a margin. Without a finite L no inequality holds a square of the gradient,
so some rows have none. They become equations, which are solved exactly, and the margin is asked of the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import fmpq

from ...exact.elimination import solutions
from .. import solver
from ..cones import Cones


@dataclass(frozen=True)
class Face:
    rows: frozenset[int]  # the rows that vanish
    kernels: Sequence[Sequence[int]]  # for each block, the coordinates that it sends to zero

    def equations(self, exact: Cones) -> list[list[fmpq]]:
        found = [exact.rows[:, i] for i in self.rows]
        for block, kernel in zip(exact.blocks, self.kernels, strict=True):
            found += [row for i in kernel for row in block[:, i].T]
        return [list(row) for row in found]

    def kept(self, block: int, size: int) -> list[int]:
        return [i for i in range(size) if i not in self.kernels[block]]

    def rest(self, cones: Cones) -> Cones:
        """What still has to be positive."""
        kept = [self.kept(j, block.shape[1]) for j, block in enumerate(cones.blocks)]
        blocks = [block[:, keep][:, :, keep] for block, keep in zip(cones.blocks, kept, strict=True)]
        return Cones(np.delete(cones.rows, sorted(self.rows), axis=1), blocks)


def free_solutions(equations: list[list[fmpq]], size: int) -> tuple[list[int], np.ndarray]:
    """The free unknowns, and the exact solution that belongs to each. Early unknowns stay free if they can."""
    found = solutions((dict(enumerate(row)) for row in equations), range(size)[::-1])
    free = sorted(found)
    basis = [[found[j].get(i, fmpq()) for i in range(size)] for j in free]
    return free, np.array(basis, object).reshape(len(free), size)


def forced_face(scaled: Cones, exact: Cones) -> Face:
    """Find, by linear programs, the rows and diagonal entries that cannot be positive while none is negative."""
    count = scaled.rows.shape[1]
    places = [(b, i) for b, block in enumerate(scaled.blocks) for i in range(block.shape[1])]
    entries = np.hstack([scaled.rows, *(np.diagonal(block, axis1=1, axis2=2) for block in scaled.blocks)])
    forced: set[int] = set()
    while True:
        zeros = [places[j - count] for j in sorted(forced) if j >= count]
        kernels = [[i for owner, i in zeros if owner == b] for b in range(len(scaled.blocks))]
        face = Face(frozenset(j for j in forced if j < count), kernels)
        open_ = [j for j in range(entries.shape[1]) if j not in forced]
        basis = free_solutions(face.equations(exact), len(entries))[1].astype(float)
        new = {open_[j] for j in _never_positive(basis @ entries[:, open_], np.abs(basis) @ np.abs(entries[:, open_]))}
        if not new:
            return face
        forced |= new


def _never_positive(entries: np.ndarray, terms: np.ndarray) -> list[int]:
    """Maximise Σ min(entry, 1). An entry that can be positive can be 1, so each ends at 0 or at 1."""
    size, count = entries.shape
    entries = np.where(np.abs(entries) > 1e-14 * terms, entries, 0)  # what is left of a sum that cancels
    for axis in (1, 0, 1):
        entries = entries / np.maximum(np.abs(entries).max(axis=axis, keepdims=True, initial=0), 1e-300)
    one, none = np.eye(count), np.zeros((count, size))
    matrix = np.block([[entries.T, -one], [none, one], [none, -one]])
    offset = np.repeat([0.0, 0.0, 1.0], count)
    found = solver.minimize(np.repeat([0.0, -1.0], [size, count]), matrix, offset, 0, 3 * count) if count else None
    return [] if found is None else list(np.flatnonzero(found[0][size:] < 0.01))
