"""A program in floating point, with its equations solved exactly: each choice of the free unknowns meets them."""

import math
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from flint import fmpq
from scipy import sparse

from ...exact.elimination import solutions
from ...exact.sampling import constant
from .. import solver
from ..cones import Cones
from .program import Program, Unknown

_SHIFT = 1e-4  # keeps whitening finite
_MOST_DENSE = 20_000  # entries of a matrix that may be whitened


class Point(NamedTuple):
    choice: np.ndarray  # of the free unknowns, each in its own unit
    margin: float  # the smallest eigenvalue or signed number
    dual: np.ndarray


class Relaxation:
    """The signed numbers and the packed blocks are `matrix @ choice`."""

    def __init__(self, program: Program) -> None:
        self.program = program
        cells, required = program.cells, [unknown for group in program.required for unknown in group]
        # Cells are solved for first, so that the numbers which people read stay free and can be rounded well.
        order: list[Unknown] = [*sorted(cells, key=lambda cell: cell[1] == cell[2])]
        order += [*reversed([u for u in program.signed if u not in required]), *reversed(program.free)]
        order += reversed([unknown for unknown in required if unknown in program.signed])
        self.solutions = solutions(program.equations, order)
        self.sizes = [len(block.basis) for block in program.blocks]
        self.count = len(program.signed)
        place = {unknown: i for i, unknown in enumerate([*program.signed, *cells])}
        weights = [program.sizes[u] for u in program.signed] + [1 if a == b else math.sqrt(2) for _, a, b in cells]
        rows, columns, values = [], [], []
        for j, solution in enumerate(self.solutions.values()):
            for unknown, c in solution.items():
                if unknown in place:
                    rows.append(place[unknown])
                    columns.append(j)
                    values.append(float(constant(c)) * weights[place[unknown]])
        matrix = sparse.csc_array((values, (rows, columns)), shape=(len(place), len(self.solutions)))
        lengths = np.sqrt(np.asarray((matrix * matrix).sum(axis=0)))
        self.units = 1 / np.where(lengths > 0, lengths, 1)
        self.matrix = sparse.csr_array(matrix * self.units)
        self._identity = Cones(np.ones(self.count), [np.eye(size) for size in self.sizes]).flat()
        self._frame: np.ndarray | None = None  # after whitening, the choice is this times the solver's unknowns

    def cones(self, flat: np.ndarray) -> Cones:
        ends = accumulate((size * (size + 1) // 2 for size in self.sizes), initial=self.count)
        blocks = [solver.unpack(flat[a:b], size) for (a, b), size in zip(pairwise(ends), self.sizes, strict=True)]
        return Cones(flat[: self.count], blocks)

    def values(self, choice: np.ndarray) -> Cones:
        return self.cones(self.matrix @ choice)

    def functional(self, weights: Mapping[int, float]) -> np.ndarray:
        """Σ weight·unknown, as a function of the choice."""
        sums = [
            sum(weight * float(constant(solution[u])) for u, weight in weights.items() if u in solution)
            for solution in self.solutions.values()
        ]
        return np.array(sums, float) * self.units

    def exact(self, free: list[fmpq]) -> dict[Unknown, fmpq]:
        found: dict[Unknown, fmpq] = {}
        for value, solution in zip(free, self.solutions.values(), strict=True):
            if value:
                for unknown, c in solution.items():
                    found[unknown] = found.get(unknown, 0) + value * constant(c)
        return found

    def centre(self) -> Point | None:
        """The choice with the largest margin, among those of one trace."""
        matrix, identity = self._for_solver(), self._identity
        if not matrix.shape[1]:
            return None
        stacked = sparse.block_array([[(identity @ matrix)[None], None], [matrix, -identity[:, None]]], format="csr")
        cost, offset = np.zeros(stacked.shape[1]), np.zeros(stacked.shape[0])
        cost[-1], offset[0] = -1.0, -identity.sum()
        found = solver.minimize(cost, stacked, offset, 1, self.count, self.sizes, True)
        return found and self._point(found[0][:-1], found[1][1:])

    def lowest(self, cost: np.ndarray, normal: np.ndarray, near: Point, cushion: float = 0.0) -> Point | None:
        """Minimise cost·choice with normal·choice as at `near`, keeping a share of each block as it is there."""
        matrix, frame = self._for_solver(), self._frame
        cost, level = cost / (abs(cost @ near.choice) or 1), normal / (normal @ near.choice)
        kept = cushion * (self.matrix @ near.choice)
        kept[: self.count] = 0
        if frame is not None:
            cost, level = cost @ frame, level @ frame
        stacked = sparse.block_array([[level[None]], [matrix]], format="csr")
        found = solver.minimize(cost, stacked, np.concatenate([[-1.0], -kept]), 1, self.count, self.sizes, True)
        return found and self._point(found[0], found[1][1:])

    def whiten(self, point: Point) -> bool:
        """Change coordinates so that the values at the point are nearly the identity. False if that is too costly."""
        if math.prod(self.matrix.shape) > _MOST_DENSE:
            return False
        values, dense = self.values(point.choice), self.matrix.toarray()
        columns = [self.cones(column) for column in dense.T]
        rows = dense[: self.count].T / (np.maximum(values.rows, 0) + _SHIFT)
        blocks = []
        for j, block in enumerate(values.blocks):
            eigenvalues, vectors = np.linalg.eigh(block)
            white = (vectors / np.sqrt(np.maximum(eigenvalues, 0) + _SHIFT)).T
            blocks.append(white @ np.array([column.blocks[j] for column in columns]) @ white.T)
        whitened = Cones(rows, blocks).flat().T
        _, singular, right = np.linalg.svd(whitened, full_matrices=False)
        rank = int(np.sum(singular > 1e-14 * singular[0]))
        self.matrix, self._frame = sparse.csr_array(whitened), right[:rank].T / singular[:rank]
        return True

    def _for_solver(self) -> sparse.csr_array:
        return self.matrix if self._frame is None else sparse.csr_array(self.matrix @ self._frame)

    def _point(self, found: np.ndarray, dual: np.ndarray) -> Point:
        choice = found if self._frame is None else self._frame @ found
        return Point(choice, self.values(choice).smallest(), dual)
