"""Conjugate gradients that also say whether the matrix is positive definite.

lineax's and JAX's own do not: on an indefinite matrix they return a solution like any other, so a Newton flow would
climb to a saddle point and succeed. lineax's also gives NaN once the curvatures are small, as they are for 1e-12·f.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from .arrays import LinearMap, Scalar

MAX_ITERATIONS = 20_000


class Iteration(NamedTuple):
    solution: jax.Array
    residual: jax.Array
    direction: jax.Array
    squared_residual: jax.Array
    curvature: jax.Array  # along the last direction, and 1 before the first
    taken: jax.Array


def conjugate_gradients(apply: LinearMap, b: jax.Array, guess: jax.Array | None, enough: Scalar) -> Iteration:
    """Solve apply(u) = b until the squared residual is at most `enough`, or a curvature is not positive."""

    def unfinished(now: Iteration) -> jax.Array:
        return (now.squared_residual > enough) & (now.curvature > 0) & (now.taken < MAX_ITERATIONS)

    def iterate(now: Iteration) -> Iteration:
        image = apply(now.direction)
        curvature = now.direction @ image
        step = now.squared_residual / curvature
        solution, residual = now.solution + step * now.direction, now.residual - step * image
        squared_residual = residual @ residual
        direction = residual + squared_residual / now.squared_residual * now.direction
        return Iteration(solution, residual, direction, squared_residual, curvature, now.taken + 1)

    solution, residual = (jnp.zeros_like(b), b) if guess is None else (guess, b - apply(guess))
    first = Iteration(solution, residual, residual, residual @ residual, jnp.ones((), b.dtype), jnp.int32(0))
    return jax.lax.while_loop(unfinished, iterate, first)
