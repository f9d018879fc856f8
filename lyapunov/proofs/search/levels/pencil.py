"""Several conditions side by side, over one list of unknowns: the coefficients, then each condition's weights."""

from collections.abc import Sequence

import numpy as np
from flint import fmpq

from ..cones import Cones
from .conditions import Condition


def pencil(conditions: Sequence[Condition], signed: bool, *, exact: bool = False) -> tuple[Cones, Cones]:
    """The fixed part, and the part that the level multiplies. With `signed`, coefficients must be non-negative too.

    The rows are the gaps of each condition in turn, and then the unknowns that must be non-negative.
    """
    terms = conditions[0].terms
    size = terms + sum(len(condition.uses) for condition in conditions)
    zero = fmpq() if exact else 0.0
    dtype = object if exact else float
    fixed: list[list[np.ndarray]] = [[], []]
    moving: list[list[np.ndarray]] = [[], []]
    units = np.full(size, zero + 1, dtype)
    start = terms
    for condition in conditions:
        own = slice(start, start := start + len(condition.uses))
        constant, varying, known, _ = condition.parts(exact=exact)
        for j in (0, 1):
            fixed[j].append(np.full((size, *constant[j].shape[1:]), zero, dtype))
            moving[j].append(fixed[j][-1].copy())
            fixed[j][-1][:terms], fixed[j][-1][own], moving[j][-1][:terms] = constant[j], -known[j], varying[j]
        if not exact:  # an unknown counts for as much as the term that it multiplies
            units[own], units[:terms] = magnitudes(*known), magnitudes(*constant)
    signs = np.where(np.eye(size, dtype=bool), units, np.array(zero))[:, 0 if signed else terms :]
    return Cones(np.hstack([*fixed[1], signs]), fixed[0]), Cones(np.hstack([*moving[1], 0 * signs]), moving[0])


def magnitudes(matrices: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    sizes = np.maximum(np.abs(matrices).max(axis=(1, 2), initial=0), np.abs(gaps).max(axis=1, initial=0))
    return np.where(sizes > 0, sizes, 1.0)
