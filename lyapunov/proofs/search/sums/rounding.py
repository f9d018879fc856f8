"""From a point with a margin to exact numbers."""

import math

import numpy as np
from flint import fmpq
from scipy.linalg import eigh

from ...exact.decimals import shortest_between
from .program import Unknown
from .reduction import Inside

_REACH = 0.7  # of the way to the boundary, for one unknown


def rounded_solution(found: Inside, *, readable: bool) -> dict[Unknown, fmpq]:
    """The first required unknown is 1. If `readable`, the other numbers are as short as the margin allows."""
    relaxation, choice = found.relaxation, found.point.choice
    unknowns, units = list(relaxation.solutions), relaxation.units
    exact: dict[int, fmpq] = {}
    last = len(unknowns) - 1
    if unknowns[last] in relaxation.program.required[0]:
        choice, exact[last] = choice / (choice[last] * units[last]), fmpq(1)
    choice = choice.copy()
    for j in reversed(range(len(unknowns)) if readable else ()):
        if j not in exact and isinstance(unknowns[j], int):
            low, high = _room(found, choice, j)
            exact[j] = shortest_between(*((choice[j] + _REACH * end) * units[j] for end in (low, high)))
            choice[j] = float(exact[j]) / units[j]
    # The rest go on a decimal grid, which keeps the common denominator small.
    lengths = np.sqrt(np.asarray((relaxation.matrix * relaxation.matrix).sum(axis=0))) + 1e-300
    for share in (1, 0.1, 1e-2, 1e-4):
        grids = np.minimum(share * max(relaxation.values(choice).smallest(), 1e-14) / lengths, 1) * units
        free = [exact[j] if j in exact else _on_grid(choice[j] * units[j], grids[j]) for j in range(len(unknowns))]
        if relaxation.values(np.array(free, float) / units).smallest() > 0:
            break
    return relaxation.exact(free)


def _on_grid(value: float, spacing: float) -> fmpq:
    step = fmpq(10) ** math.floor(math.log10(spacing))
    return round(value / float(step)) * step


def _room(found: Inside, choice: np.ndarray, j: int) -> tuple[float, float]:
    """How far one unknown can move, down and up, before a value stops being positive."""
    relaxation = found.relaxation
    now, change = relaxation.values(choice), relaxation.values(np.eye(len(choice))[j])
    rates = [change.rows / now.rows]
    rates += [
        eigh(moved, block, eigvals_only=True)
        for moved, block in zip(change.blocks, now.blocks, strict=True)
        if moved.any()
    ]
    every = np.concatenate([*rates, np.array([-1.0, 1.0]) / (10 * abs(choice[j]) + 1 / relaxation.units[j])])
    return -1 / every.max(), -1 / every.min()
