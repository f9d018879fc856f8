"""The one call to Clarabel."""

from collections.abc import Sequence
from functools import cache

import clarabel
import numpy as np
from scipy import sparse


@cache
def _triangle(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, columns = np.tril_indices(size)  # for a symmetric matrix, the upper triangle by columns
    return rows, columns, np.where(rows == columns, 1.0, np.sqrt(2.0))


def pack(matrices: np.ndarray) -> np.ndarray:
    """Symmetric matrices as Clarabel's vectors, whose dot product is the trace of the matrix product."""
    rows, columns, weights = _triangle(matrices.shape[-1])
    return matrices[..., rows, columns] * weights


def unpack(entries: np.ndarray, size: int) -> np.ndarray:
    """The inverse of `pack`, for one matrix."""
    rows, columns, weights = _triangle(size)
    matrix = np.zeros((size, size))
    matrix[rows, columns] = matrix[columns, rows] = entries / weights
    return matrix


@cache
def _settings(precise: bool) -> clarabel.DefaultSettings:
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads, settings.max_iter = False, 1, 60
    # The programs arrive small, dense and well scaled, and their answers are checked.
    settings.equilibrate_enable = settings.presolve_enable = settings.chordal_decomposition_enable = False
    settings.iterative_refinement_enable = precise
    if precise:
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    return settings


@cache
def _no_quadratic_term(size: int) -> sparse.csc_matrix:
    return sparse.csc_matrix((size, size))


def minimize(
    cost: np.ndarray,
    matrix: np.ndarray | sparse.csr_array,
    offset: np.ndarray,
    zero: int,
    positive: int,
    blocks: Sequence[int] = (),
    precise: bool = False,
) -> tuple[np.ndarray, np.ndarray] | None:
    """Minimise cost·y, where offset + matrix·y has `zero` zeros, `positive` entries ≥ 0, then semidefinite blocks.

    Returns y and the dual vector, whatever status the solver gives them: callers judge them by their residuals.
    """
    cones = [clarabel.ZeroConeT(zero), clarabel.NonnegativeConeT(positive)]
    cones += [clarabel.PSDTriangleConeT(size) for size in blocks if size]
    negated = sparse.csc_matrix(-matrix)
    if not (np.isfinite(negated.data).all() and np.isfinite(offset).all()):
        return None
    try:
        solver = clarabel.DefaultSolver(_no_quadratic_term(len(cost)), cost, negated, offset, cones, _settings(precise))
        solution = solver.solve()
    except BaseException as error:  # a failed factorisation is a Rust panic, whose class cannot be imported
        if type(error).__name__ != "PanicException":
            raise
        return None
    return np.array(solution.x, float), np.array(solution.z, float)
