"""Matrices that are known by what they do to a vector."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.sparse.linalg import bicgstab, cg

from .arrays import Flag, LinearMap, Scalar
from .conjugate_gradients import MAX_ITERATIONS

DENSE_LIMIT = 512  # up to this dimension a linear solve forms its matrix


class Operator(NamedTuple):
    """A matrix B: `apply(v)` is Bv, and `solve(v)` is B⁻¹v."""

    apply: LinearMap
    solve: LinearMap
    positive: Flag = True  # false, possibly traced, when a metric has turned out not to be positive definite

    @classmethod
    def symmetric(cls, apply: LinearMap) -> "Operator":
        return cls(apply, lambda b: solve_linear(apply, b, symmetric=True))


def matrix_of(apply: LinearMap, like: jax.Array) -> jax.Array:
    return jax.vmap(apply, out_axes=1)(jnp.eye(like.size, dtype=like.dtype))


def arbitrary_like(array: jax.Array, skip: int = 0) -> jax.Array:
    """Fixed entries between −1 and 1 with no pattern, so that no eigenvector is likely to be orthogonal to them.

    They come from one sequence, of which the first `skip` are left out.
    """
    place = jnp.arange(array.size, dtype=jnp.uint32) + jnp.uint32(skip + 1)
    scrambled = place * place * jnp.uint32(2654435761) >> 8
    centred = scrambled.astype(jnp.float32) / 2**24 - 0.5
    return (centred + jnp.sign(centred) / 2).astype(array.dtype).reshape(array.shape)


def solve_linear(apply: LinearMap, b: jax.Array, *, symmetric: bool = False, rtol: Scalar | None = None) -> jax.Array:
    """The x with apply(x) = b. It is NaN, never a poor guess, if an iterative solve falls short of `rtol`."""
    if b.size <= DENSE_LIMIT:
        return jnp.linalg.solve(matrix_of(apply, b), b)
    rtol = jnp.finfo(b.dtype).eps ** 0.75 if rtol is None else rtol
    # The iteration's own breakdown tests are absolute.
    scale = jax.lax.stop_gradient(jnp.maximum(jnp.max(jnp.abs(b)), jnp.finfo(b.dtype).tiny))
    x, _ = (cg if symmetric else bicgstab)(apply, b / scale, tol=rtol, maxiter=MAX_ITERATIONS)
    solved = jnp.linalg.norm(apply(x) - b / scale) <= jnp.sqrt(rtol) * jnp.linalg.norm(b / scale)
    return jnp.where(solved, x * scale, jnp.nan)
