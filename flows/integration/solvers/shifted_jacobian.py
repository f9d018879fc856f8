"""Solving (σI − J) u = b for the Jacobian J of a flow's field."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.linalg import lu_factor, lu_solve

from ...numeric.arrays import LinearMap, Scalar
from ...numeric.operators import DENSE_LIMIT, matrix_of, solve_linear
from ..field import Field
from .stages import FlowState

FlowStateMap = Callable[[FlowState], FlowState]

TINY = 24  # up to this size a call to LAPACK costs more than the elimination


def shifted_solver(
    system: Field, t: jax.Array, y: FlowState, jacobian: FlowStateMap, sigma: jax.Array, rtol: Scalar
) -> FlowStateMap:
    if not (system.form.is_plain and len(y) == 2):
        solve_whole = _solver(joined_shifted(jacobian, len(y), sigma), jnp.concatenate(y), system.form.is_plain, rtol)
        return lambda b: tuple(jnp.split(solve_whole(jnp.concatenate(b)), len(y)))

    pivot = sigma + system.friction(t)
    solve_reduced = _solver(reduced_shifted(jacobian, sigma, pivot), y[0], True, rtol)

    def solve(b: FlowState) -> FlowState:
        u = solve_reduced(b[0] + b[1] / pivot)
        return u, (b[1] + jacobian((u, jnp.zeros_like(u)))[1]) / pivot

    return solve


def joined_shifted(jacobian: FlowStateMap, vectors: int, sigma: jax.Array) -> LinearMap:
    """σI − J on the state's vectors joined into one."""
    return lambda u: sigma * u - jnp.concatenate(jacobian(tuple(jnp.split(u, vectors))))


def reduced_shifted(jacobian: FlowStateMap, sigma: jax.Array, pivot: jax.Array) -> LinearMap:
    """For x' = w + … and w' = −a w + …, eliminating w by the pivot σ + a leaves a symmetric matrix of half the size."""

    def reduced(u: jax.Array) -> jax.Array:
        upper, lower = jacobian((u, jnp.zeros_like(u)))
        return sigma * u - upper - lower / pivot

    return reduced


def _solver(apply: LinearMap, like: jax.Array, symmetric: bool, rtol: Scalar) -> LinearMap:
    if like.size > DENSE_LIMIT:
        return lambda b: solve_linear(apply, b, symmetric=symmetric, rtol=rtol)
    return factorised(apply, like)


def factorised(apply: LinearMap, like: jax.Array) -> LinearMap:
    """The inverse of a matrix that is small enough to form, factorised once for all the stages of a step."""
    matrix = matrix_of(apply, like)
    if like.size > TINY:
        factors = lu_factor(matrix)
        return lambda b: lu_solve(factors, b)
    inverse = _invert(matrix)
    return lambda b: jnp.sum(inverse * b, axis=1)


def _invert(matrix: jax.Array) -> jax.Array:
    """Gauss–Jordan elimination with partial pivoting."""
    size = len(matrix)
    rows = jnp.arange(size)[:, None]

    def eliminate(j: jax.Array, work: jax.Array) -> jax.Array:
        best = jnp.argmax(jnp.where(rows[:, 0] >= j, jnp.abs(work[:, j]), -1))
        pivot_row = work[best] / work[best, j]
        work = jnp.where(rows == best, work[j], work)
        return jnp.where(rows == j, pivot_row, work - work[:, j, None] * pivot_row)

    return jax.lax.fori_loop(0, size, eliminate, jnp.hstack([matrix, jnp.eye(size, dtype=matrix.dtype)]))[:, size:]
