"""The constraints of a semidefinite program, or their values."""

from dataclasses import dataclass

import numpy as np
from flint import fmpq

from . import solver


@dataclass(frozen=True)
class Cones:
    """Rows that must be non-negative and blocks that must be semidefinite. The first axis runs over the unknowns."""

    rows: np.ndarray
    blocks: list[np.ndarray]

    def plus(self, level: float | fmpq, other: "Cones") -> "Cones":
        blocks = [mine + level * theirs for mine, theirs in zip(self.blocks, other.blocks, strict=True)]
        return Cones(self.rows + level * other.rows, blocks)

    def times(self, unknowns: np.ndarray) -> "Cones":
        """The values for one vector of unknowns, or for each row of a matrix of them."""
        blocks = [unknowns @ block.reshape(len(block), -1) for block in self.blocks]
        shapes = [unknowns.shape[:-1] + block.shape[1:] for block in self.blocks]
        return Cones(unknowns @ self.rows, list(map(np.reshape, blocks, shapes)))

    def smallest(self) -> float:
        if not all(np.isfinite(part).all() for part in (self.rows, *self.blocks)):
            return -np.inf
        return min([self.rows.min(initial=np.inf), *(np.linalg.eigvalsh(b).min(initial=np.inf) for b in self.blocks)])

    def flat(self) -> np.ndarray:
        """As the solver wants them."""
        return np.concatenate([self.rows, *map(solver.pack, self.blocks)], axis=-1)
