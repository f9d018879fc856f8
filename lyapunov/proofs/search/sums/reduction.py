"""Finding a face of the cone in whose inside the solutions lie, so that rounding them is safe.

A sharp claim leaves no margin. The dual solution then spans directions that every Gram matrix must send to zero.
They are as a rule simple fractions, which can be read off and imposed exactly.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from flint import fmpq
from scipy.linalg import qr

from ...exact.decimals import simplest_near
from .identities import Lifted
from .presolve import presolved
from .program import Program
from .relaxation import Point, Relaxation

_ROUNDS = 6
_SAFE = 1e-10  # a margin that rounding errors cannot explain
_HOPELESS = -1e-5
_WHITENINGS = 3
_MOST_BITS = 80_000  # of the numbers that exact elimination may lead to


class Inside(NamedTuple):
    relaxation: Relaxation
    point: Point


def inside(program: Program, most_cells: int, rounds: int = _ROUNDS) -> Inside | None:
    """A point with a margin, on the smallest face that holds the solutions."""
    reduced = presolved(program)
    if reduced is None or len(reduced.cells) > most_cells:
        return None
    digits = max((c.height_bits() for row in reduced.equations for c in row.values()), default=0)
    if digits * len(reduced.equations) > _MOST_BITS:
        return None
    relaxation = Relaxation(reduced)
    point = relaxation.centre()
    if point is None or not point.margin > _HOPELESS:
        return None
    if point.margin > _SAFE:
        return Inside(relaxation, point)
    smaller = _exposed(relaxation, point) if rounds else None
    if smaller is not None and (found := inside(smaller, most_cells, rounds - 1)):
        return found
    # What looks like a zero may only be small, as it is just short of the best factor.
    for _ in range(_WHITENINGS if smaller is None or rounds == _ROUNDS else 0):
        point = relaxation.centre() if relaxation.whiten(point) else None
        if point is None or not point.margin > _HOPELESS:
            return None
        if point.margin > 1e3 * _SAFE:
            return Inside(relaxation, point)
    return None


def _exposed(relaxation: Relaxation, point: Point) -> Program | None:
    program, values, dual = relaxation.program, relaxation.values(point.choice), relaxation.cones(point.dual)
    pushed = dual.rows > 1e-6 + 1e3 * np.abs(values.rows)
    blocks = [
        block._replace(basis=_complement(list(block.basis), _null_vectors(primal, opposite)))
        for block, primal, opposite in zip(program.blocks, values.blocks, dual.blocks, strict=True)
    ]
    if not pushed.any() and all(len(a.basis) == len(b.basis) for a, b in zip(blocks, program.blocks, strict=True)):
        return None
    signed = [unknown for unknown, zero in zip(program.signed, pushed, strict=True) if not zero]
    return replace(program, signed=signed, blocks=[block for block in blocks if block.basis])


def _null_vectors(primal: np.ndarray, dual: np.ndarray) -> dict[int, list[fmpq]]:
    """The dual's range, cut at a clear gap between eigenvalues, in echelon form and by pivots."""
    eigenvalues, vectors = np.linalg.eigh(dual)
    eigenvalues, vectors = np.append(eigenvalues[::-1], 0.0), vectors[:, ::-1]
    against = np.abs(np.einsum("ij,ik,kj->j", vectors, primal, vectors))
    clear = np.logical_and.accumulate(eigenvalues[:-1] > 1e-7 + 1e2 * against)
    for rank in range(int(clear.sum()), 0, -1):
        if eigenvalues[rank - 1] < 30 * eigenvalues[rank]:
            continue
        span = vectors[:, :rank].T
        pivots = qr(span, pivoting=True, mode="r")[1][:rank]
        rows = np.linalg.solve(span[:, pivots], span)
        for tolerance in (1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2):
            simple = [[simplest_near(entry, tolerance) for entry in row] for row in rows]
            # A fraction with the denominator d lies within 1/d² of anything, so it has to be much closer than that.
            if max(int(entry.q) for row in simple for entry in row) ** 2 * tolerance <= 0.04:
                return dict(zip(pivots.tolist(), simple, strict=True))
    return {}


def _complement(basis: list[Lifted], null: dict[int, list[fmpq]]) -> list[Lifted]:
    """The vectors from which a Gram matrix with these null vectors makes its squares."""
    found = []
    for j, vector in enumerate(basis):
        if j not in null:
            combined = dict(vector)
            for pivot, row in null.items():
                for key, c in basis[pivot].items() if row[j] else ():
                    combined[key] = combined.get(key, 0) - row[j] * c
            found.append({key: c for key, c in combined.items() if c})
    return found
