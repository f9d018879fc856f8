"""Solving the equation of an implicit step."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from flows.numeric.operators import LinearMap, solve_linear

_MAX_ITERATIONS = 200


def fixed_point(update: Callable[[jax.Array], jax.Array], guess: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The z with z = update(z), by damped Newton steps from `guess`, and whether it was found."""
    eps = jnp.finfo(guess.dtype).eps

    def newton(residual: Callable[[jax.Array], jax.Array], start: jax.Array) -> tuple[jax.Array, jax.Array]:
        def attempt(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            z, size, direction, damping, tries, _ = carry
            trial = z + damping * direction
            value, jacobian = jax.linearize(residual, trial)
            trial_size = jnp.linalg.norm(value)
            step = jnp.where(trial_size == 0, 0, -solve_linear(jacobian, value))
            better = trial_size < size
            z, size = jnp.where(better, trial, z), jnp.where(better, trial_size, size)
            direction = jnp.where(better, step, direction)
            # A full step that no longer lowers the residual has met rounding, provided that it is tiny.
            small = jnp.where(better, 4 * eps, eps**0.6) * jnp.maximum(jnp.max(jnp.abs(z)), jnp.max(jnp.abs(start)))
            found = jnp.isfinite(size) & (jnp.max(jnp.abs(direction)) <= small)
            return z, size, direction, jnp.where(better, 1, damping / 2), tries + 1, found

        one = jnp.ones((), start.dtype)
        carry = (start, jnp.inf * one, jnp.zeros_like(start), one, 0, False)
        z, _, direction, *_, found = jax.lax.while_loop(lambda c: ~c[5] & (c[4] < _MAX_ITERATIONS), attempt, carry)
        return z + direction, jnp.asarray(found, start.dtype)

    def solve_tangent(jacobian: LinearMap, b: jax.Array) -> jax.Array:
        # An iterative solve is not linear in b as JAX sees it, so reverse mode has to be told its transpose.
        return jax.lax.custom_linear_solve(jacobian, b, solve_linear, transpose_solve=solve_linear)

    root, found = jax.lax.custom_root(lambda z: z - update(z), guess, newton, solve_tangent, has_aux=True)
    return root, found > 0
