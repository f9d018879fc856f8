"""Solving (σI − J) u = b for the Jacobian J of a flow's field."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import lu_factor, lu_solve

from ..operators import DENSE_LIMIT, LinearMap, matrix_of, solve_linear
from .field import Field
from .stages import State

StateMap = Callable[[State], State]

_TINY = 24  # up to this size a call to LAPACK costs more than the elimination


def shifted_solver(system: Field, t: Any, y: State, jacobian: StateMap, sigma: Any, rtol: Any) -> StateMap:
    if not (system.form.is_plain and len(y) == 2):

        def split(u: jax.Array) -> State:
            return tuple(jnp.split(u, len(y)))

        def shifted(u: jax.Array) -> jax.Array:
            return sigma * u - jnp.concatenate(jacobian(split(u)))

        solve_whole = _solver(shifted, jnp.concatenate(y), system.form.is_plain, rtol)
        return lambda b: split(solve_whole(jnp.concatenate(b)))

    # Here x' = w + … and w' = −a w + …, so eliminating w leaves a symmetric system of half the size.
    pivot = sigma + system.friction(t)

    def reduced(u: jax.Array) -> jax.Array:
        upper, lower = jacobian((u, jnp.zeros_like(u)))
        return sigma * u - upper - lower / pivot

    solve_reduced = _solver(reduced, y[0], True, rtol)

    def solve(b: State) -> State:
        u = solve_reduced(b[0] + b[1] / pivot)
        return u, (b[1] + jacobian((u, jnp.zeros_like(u)))[1]) / pivot

    return solve


def _solver(apply: LinearMap, like: jax.Array, symmetric: bool, rtol: Any) -> LinearMap:
    """Factorises once for all the stages of a step, if the matrix is small enough to form."""
    if like.size > DENSE_LIMIT:
        return lambda b: solve_linear(apply, b, symmetric=symmetric, rtol=rtol)
    matrix = matrix_of(apply, like)
    if like.size > _TINY:
        factors = lu_factor(matrix)
        return lambda b: lu_solve(factors, b)
    inverse = _invert(matrix)
    return lambda b: inverse @ b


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
