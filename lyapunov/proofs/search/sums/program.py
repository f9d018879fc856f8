"""An exact semidefinite program: homogeneous linear equations in free numbers, signed numbers and Gram matrices."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import NamedTuple

from flint import fmpq

from ...kernel.statement import ClaimName
from .identities import Lifted, Powers

Cell = tuple[int, int, int]  # a block, and a ≤ b in it
Unknown = int | Cell
Equation = dict[Unknown, fmpq]


class Block(NamedTuple):
    """The claim holds u^odd·Σ G[a][b]·<basis[a], basis[b]>, for a semidefinite G."""

    claim: ClaimName
    odd: Powers
    basis: Sequence[Lifted]


@dataclass(frozen=True, eq=False)
class Program:
    given: Mapping[Hashable, Mapping[int, fmpq]]  # the equations without their Gram matrices
    free: Sequence[int]
    signed: Sequence[int]  # these are not negative
    blocks: Sequence[Block]
    required: Sequence[Collection[int]]  # in each of these groups of signed unknowns, one at least is positive
    sizes: Mapping[int, float]  # how much each number counts in the equations

    @property
    def is_void(self) -> bool:
        alive = set(self.signed)
        return any(alive.isdisjoint(group) for group in self.required)

    @cached_property
    def equations(self) -> list[Equation]:
        alive = {*self.free, *self.signed}
        found: dict[Hashable, Equation] = defaultdict(dict)
        for key, given in self.given.items():
            found[key] = {unknown: c for unknown, c in given.items() if unknown in alive}
        for number, (claim, odd, basis) in enumerate(self.blocks):
            for a, left in enumerate(basis):
                raised = [(i, tuple(map(add, powers, odd)), c) for (i, powers), c in left.items()]
                for b in range(a, len(basis)):
                    cell = number, a, b
                    for i, first, c in raised:
                        for (j, second), d in basis[b].items():
                            row = found[claim, (i, j) if i <= j else (j, i), tuple(map(add, first, second))]
                            row[cell] = row.get(cell, 0) - (c * d if a == b else 2 * c * d)
        rows = ({unknown: c for unknown, c in row.items() if c} for row in found.values())
        return [row for row in rows if row]

    @property
    def cells(self) -> list[Cell]:
        """In the solver's order."""
        sizes = (len(block.basis) for block in self.blocks)
        return [(number, a, b) for number, size in enumerate(sizes) for b in range(size) for a in range(b + 1)]

    def without(self, zeros: Iterable[Unknown]) -> "Program":
        """With some numbers, or diagonal cells and so their whole rows, set to zero."""
        gone = set(zeros)
        blocks = [
            block._replace(basis=[v for a, v in enumerate(block.basis) if (number, a, a) not in gone])
            for number, block in enumerate(self.blocks)
        ]
        free, signed = ([unknown for unknown in part if unknown not in gone] for part in (self.free, self.signed))
        return replace(self, free=free, signed=signed, blocks=[block for block in blocks if block.basis])

    def with_equations(self, rows: Iterable[Mapping[int, fmpq]]) -> "Program":
        return replace(self, given={**self.given, **{len(self.given) + j: row for j, row in enumerate(rows)}})
