"""Whether a step is too long for a mode that grows.

An implicit step damps every fast mode, growing or not. Error control does not notice while the mode is below the
tolerance, so a path that passes near a saddle point would stay there.
"""

import jax
import jax.numpy as jnp

from ...numeric.arrays import LinearMap
from ...numeric.conjugate_gradients import conjugate_gradients
from ...numeric.operators import DENSE_LIMIT, arbitrary_like, matrix_of, solve_linear
from ..field import Field, rate
from .shifted_jacobian import TINY, FlowStateMap, factorised, joined_shifted, reduced_shifted
from .stages import FlowState

_GROWTH = 0.25  # the most that a step's length times a growth rate may be
_SQUARINGS = 7
_GROWN = 16.0  # the logarithm of the growth that marks such a mode in the tests below
_POWERS = 32  # for each shift
_SHIFTS = 4
_SOLVE_RTOL = 1e-4  # the errors of these solves only stir the vector, which is arbitrary anyway


def is_outgrown(system: Field, t: jax.Array, y: FlowState, h: jax.Array) -> jax.Array:
    _, jacobian = jax.linearize(lambda y: rate(t, y, system), y)
    sigma = _GROWTH / h
    if system.form.is_plain and len(y) == 1:
        return _is_indefinite(joined_shifted(jacobian, 1, sigma), y[0])
    if system.form.is_plain:
        pivot = sigma + system.friction(t)
        return (pivot <= 0) | _is_indefinite(reduced_shifted(jacobian, sigma, pivot), y[0])
    like = jnp.concatenate(y)
    test = _grows_in_vector if like.size > DENSE_LIMIT else _grows_in_matrix
    return test(jacobian, len(y), sigma, like)


def _grows_in_matrix(jacobian: FlowStateMap, vectors: int, sigma: jax.Array, like: jax.Array) -> jax.Array:
    """By a power of (sI + J)/(sI − J), whose eigenvalue (s + λ)/(s − λ) is outside the unit circle just if λ grows.

    For λ = σ it is about exp(1/8), and after the squarings exp(16), while the decaying modes add at most their number.
    """
    shift, identity = 16 * sigma, jnp.eye(like.size, dtype=like.dtype)
    power = 2 * shift * jax.vmap(factorised(joined_shifted(jacobian, vectors, shift), like))(identity) - identity
    power = jax.lax.fori_loop(0, _SQUARINGS, lambda _, matrix: _squared(matrix), power)
    return ~(jnp.abs(jnp.sum(power * identity)) < jnp.exp(_GROWN))


def _grows_in_vector(jacobian: FlowStateMap, vectors: int, sigma: jax.Array, like: jax.Array) -> jax.Array:
    """By the same powers applied to one vector, for a matrix too large to form.

    A shift s multiplies a mode with s/4 ≤ λ ≤ 4s by 5/3 or more, and so by exp(16) in all. The shifts 4σ, 64σ, …
    cover the rates from σ up. A solve that fails counts as growth, which is the safe side.
    """

    def is_small(vector: jax.Array) -> jax.Array:
        return jnp.linalg.norm(vector) < jnp.exp(_GROWN)

    def multiply(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        vector, taken = carry
        shift = 4 * sigma * (16 ** (taken // _POWERS)).astype(sigma.dtype)
        solved = solve_linear(joined_shifted(jacobian, vectors, shift), shift * vector, rtol=_SOLVE_RTOL)
        return 2 * solved - vector, taken + 1

    start = arbitrary_like(like), jnp.int32(0)
    vector, _ = jax.lax.while_loop(lambda carry: is_small(carry[0]) & (carry[1] < _SHIFTS * _POWERS), multiply, start)
    return ~is_small(vector)


def _squared(matrix: jax.Array) -> jax.Array:
    """A product of matrices goes to a library, which a single kernel cannot call."""
    return matrix @ matrix if len(matrix) > TINY else jnp.sum(matrix[:, :, None] * matrix, axis=1)


def _is_indefinite(apply: LinearMap, like: jax.Array) -> jax.Array:
    """For a symmetric matrix."""
    if like.size > DENSE_LIMIT:
        # Until they meet negative curvature, conjugate gradients cannot shrink the residual along it.
        return conjugate_gradients(apply, arbitrary_like(like), None, enough=1e-8).curvature <= 0
    matrix = matrix_of(apply, like)
    if like.size > TINY:
        return jnp.isnan(jnp.linalg.cholesky(matrix, symmetrize_input=False)[-1, -1])

    def eliminate(j: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        work, found = carry
        return work - work[:, j, None] * (work[j] / work[j, j]), found | (work[j, j] <= 0)

    return jax.lax.fori_loop(0, like.size, eliminate, (matrix, jnp.bool_(False)))[1]
