"""The Hessian as the metric."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from ..numeric.objective import Objective
from ..numeric.operators import DENSE_LIMIT, LinearMap, Operator
from .base import Metric
from .dense import dense_operator

_MAX_ITERATIONS = 20_000


class Hessian(Metric):
    """B = ∇²f(x). A run stops where it is not positive definite.

    Past `DENSE_LIMIT` variables it is never formed. Conjugate gradients solve with it, and it counts as positive
    definite if they meet only positive curvature on their way to the Newton step.
    """

    def at(self, memory: None, objective: Objective, x: jax.Array) -> Operator:
        if x.size <= DENSE_LIMIT:
            return dense_operator(objective.hessian(x))
        fixed = jax.lax.stop_gradient
        held, point = fixed(objective), fixed(x)
        gradient = _normalised(held.grad(point))[0]
        newton, positive = _conjugate_gradients(functools.partial(held.hvp, point), gradient, jnp.zeros_like(x))

        def solve(apply: LinearMap, b: jax.Array) -> jax.Array:
            # b is mostly a multiple of the gradient, and then this guess is already the answer.
            b, size = _normalised(b)
            return size * _conjugate_gradients(apply, b, (gradient @ b) * newton)[0]

        apply = functools.partial(objective.hvp, x)
        return Operator(apply, lambda b: jax.lax.custom_linear_solve(apply, b, solve, symmetric=True), positive)


def _normalised(v: jax.Array) -> tuple[jax.Array, jax.Array]:
    size = jnp.linalg.norm(v)
    return v / jnp.where(size > 0, size, 1), size


def _conjugate_gradients(apply: LinearMap, b: jax.Array, guess: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The solution for a unit vector b, or NaN, and whether each curvature met was positive."""
    enough = jnp.finfo(b.dtype).eps ** 1.25  # of the squared residual

    def unfinished(state: tuple[Any, ...]) -> jax.Array:
        *_, square, positive, iterations = state
        return (square > enough) & positive & (iterations < _MAX_ITERATIONS)

    def iterate(state: tuple[Any, ...]) -> tuple[Any, ...]:
        u, residual, direction, square, _, iterations = state
        image = apply(direction)
        curvature = direction @ image
        u, residual = u + square / curvature * direction, residual - square / curvature * image
        after = residual @ residual
        return u, residual, residual + after / square * direction, after, curvature > 0, iterations + 1

    residual = b - apply(guess)
    first: tuple[Any, ...] = (guess, residual, residual, residual @ residual, True, 0)
    u, _, _, square, positive, _ = jax.lax.while_loop(unfinished, iterate, first)
    return jnp.where(square <= enough, u, jnp.nan), positive
