"""Whether a step is too long for a mode that grows.

An implicit step damps every fast mode, growing or not. Error control does not notice while the mode is below the
tolerance, so a path that passes near a saddle point would stay there.
"""

import jax
import jax.numpy as jnp

from ...numeric.operators import DENSE_LIMIT, LinearMap, arbitrary_like, matrix_of
from ..field import Field, rate
from .shifted_jacobian import TINY, factorised, joined_shifted, reduced_shifted
from .stages import State

_GROWTH = 0.25  # the most that a step's length times a growth rate may be
_SQUARINGS = 7


def is_outgrown(system: Field, t: jax.Array, y: State, h: jax.Array) -> jax.Array:
    _, jacobian = jax.linearize(lambda y: rate(t, y, system), y)
    sigma = _GROWTH / h
    if system.form.is_plain and len(y) == 1:
        return _is_indefinite(joined_shifted(jacobian, 1, sigma), y[0])
    if system.form.is_plain:
        pivot = sigma + system.friction(t)
        return (pivot <= 0) | _is_indefinite(reduced_shifted(jacobian, sigma, pivot), y[0])
    like = jnp.concatenate(y)
    if like.size > DENSE_LIMIT:
        return jnp.bool_(False)
    # An eigenvalue λ of J is (s + λ)/(s − λ) in `power`: outside the unit circle just if the mode grows. For λ = σ it
    # is about exp(1/8), and after the squarings exp(16), while all the decaying modes add at most their number.
    shift, identity = 16 * sigma, jnp.eye(like.size, dtype=like.dtype)
    power = 2 * shift * jax.vmap(factorised(joined_shifted(jacobian, len(y), shift), like))(identity) - identity
    power = jax.lax.fori_loop(0, _SQUARINGS, lambda _, matrix: _squared(matrix), power)
    return ~(jnp.abs(jnp.sum(power * identity)) < jnp.exp(16.0))


def _squared(matrix: jax.Array) -> jax.Array:
    """A product of matrices goes to a library, which a single kernel cannot call."""
    return matrix @ matrix if len(matrix) > TINY else jnp.sum(matrix[:, :, None] * matrix, axis=1)


def _is_indefinite(apply: LinearMap, like: jax.Array) -> jax.Array:
    """For a symmetric matrix."""
    if like.size > DENSE_LIMIT:
        return _meets_negative_curvature(apply, arbitrary_like(like))
    matrix = matrix_of(apply, like)
    if like.size > TINY:
        return jnp.isnan(jnp.linalg.cholesky(matrix, symmetrize_input=False)[-1, -1])

    def eliminate(j: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        work, found = carry
        return work - work[:, j, None] * (work[j] / work[j, j]), found | (work[j, j] <= 0)

    return jax.lax.fori_loop(0, like.size, eliminate, (matrix, jnp.bool_(False)))[1]


def _meets_negative_curvature(apply: LinearMap, b: jax.Array) -> jax.Array:
    """Until they meet it, conjugate gradients cannot shrink the residual along an eigenvalue that is negative."""
    Carry = tuple[jax.Array, jax.Array, jax.Array, jax.Array]

    def iterate(carry: Carry) -> Carry:
        residual, direction, _, count = carry
        image, square = apply(direction), residual @ residual
        curvature = direction @ image
        residual -= square / curvature * image
        return residual, residual + (residual @ residual) / square * direction, curvature <= 0, count + 1

    def unfinished(carry: Carry) -> jax.Array:
        return ~carry[2] & (carry[0] @ carry[0] > 1e-8) & (carry[3] < 20_000)

    return jax.lax.while_loop(unfinished, iterate, (b, b, jnp.bool_(False), jnp.int32(0)))[2]
