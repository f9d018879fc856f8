"""The zeros that the diagonal alone forces, found by inspection and then by linear programs."""

from collections import Counter

import numpy as np
import scipy  # which loads `optimize` on first use; a constant factor never needs it
from scipy import sparse

from .program import Equation, Program, Unknown


def presolved(program: Program) -> Program | None:
    """The program without the unknowns that must vanish, or None if a required one is among them."""
    while not program.is_void:
        signed: set[Unknown] = {*program.signed, *(cell for cell in program.cells if cell[1] == cell[2])}
        zeros = _evident_zeros(program.equations, signed) or _never_positive(program, signed)
        if not zeros:
            return program
        program = program.without(zeros)
    return None


def _evident_zeros(equations: list[Equation], signed: set[Unknown]) -> set[Unknown]:
    """Signed unknowns that add up to zero vanish, and a diagonal cell that vanishes takes its row along."""
    zeros: set[Unknown] = set()

    def is_alive(unknown: Unknown) -> bool:
        if isinstance(unknown, int):
            return unknown not in zeros
        block, a, b = unknown
        return (block, a, a) not in zeros and (block, b, b) not in zeros

    while True:
        known = len(zeros)
        for equation in equations:
            left = list(filter(is_alive, equation))
            alone = len(left) == 1 and isinstance(left[0], int)
            if alone or (signed.issuperset(left) and len({equation[unknown] > 0 for unknown in left}) == 1):
                zeros.update(left)
        if len(zeros) == known:
            return zeros


def _never_positive(program: Program, signed: set[Unknown]) -> set[Unknown]:
    """Maximise Σ min(entry, 1) with the off-diagonal cells free. An entry that can be positive can be 1."""
    counts = Counter(unknown for equation in program.equations for unknown in equation)
    # An equation with a free unknown of its own can always be met.
    binding = [row for row in program.equations if not any(counts[u] == 1 and u not in signed for u in row)]
    unknowns = list(dict.fromkeys(unknown for row in binding for unknown in row))
    tested = [j for j, unknown in enumerate(unknowns) if unknown in signed]
    if not tested:
        return set()
    index = {unknown: j for j, unknown in enumerate(unknowns)}
    rows: list[int] = []
    columns: list[int] = []
    values: list[float] = []
    for i, row in enumerate(binding):
        scaled = [float(c) / (program.sizes[u] if isinstance(u, int) else 1) for u, c in row.items()]
        largest = max(map(abs, scaled))
        rows += [i] * len(row)
        columns += map(index.__getitem__, row)
        values += [value / largest for value in scaled]
    matrix = sparse.csc_array((values, (rows, columns)), shape=(len(binding), len(unknowns)))
    bounds = [(0 if unknown in signed else None, None) for unknown in unknowns] + [(0, 1)] * len(tested)
    cost = np.repeat([0.0, -1.0], [len(unknowns), len(tested)])
    found = scipy.optimize.linprog(
        cost, A_eq=sparse.hstack([matrix, matrix[:, tested]]), b_eq=np.zeros(len(binding)), bounds=bounds
    )
    if found.status != 0:
        return set()
    return {unknowns[j] for j, share in zip(tested, found.x[len(unknowns) :], strict=True) if share < 0.01}
