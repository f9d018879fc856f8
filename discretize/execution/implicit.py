"""Solving the equation of an implicit step.

optimistix has no damped Newton method, and its other solvers lose too much. Of 120 proximal steps on smooth convex
functions, with h from 0.1 to 100, its `Newton` (0.1.0) solved 57. `Dogleg` and `LevenbergMarquardt` solved all, as
this does, but took 4 and 10 times as long over a run of easy steps.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from flows.numeric.arrays import Flag, Integer, LinearMap
from flows.numeric.operators import solve_linear

_MAX_TRIALS = 200


class _Newton(NamedTuple):
    best: jax.Array  # the point with the smallest residual so far
    size: jax.Array  # of that residual
    direction: jax.Array  # the full Newton step from there
    damping: jax.Array  # the share of it to try next
    trials: Integer
    found: Flag


def fixed_point(update: Callable[[jax.Array], jax.Array], guess: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The z with z = update(z), by damped Newton steps from `guess`, and whether it was found.

    Its derivatives come from the implicit function theorem.
    """
    root, found = jax.lax.custom_root(lambda z: z - update(z), guess, _newton, _solve_tangent, has_aux=True)
    return root, found > 0


def _newton(residual: Callable[[jax.Array], jax.Array], start: jax.Array) -> tuple[jax.Array, jax.Array]:
    eps = jnp.finfo(start.dtype).eps

    def try_step(state: _Newton) -> _Newton:
        trial = state.best + state.damping * state.direction
        value, jacobian = jax.linearize(residual, trial)
        trial_size = jnp.linalg.norm(value)
        trial_direction = jnp.where(trial_size == 0, 0, -solve_linear(jacobian, value))

        # Move there if the residual fell, and otherwise halve the step.
        better = trial_size < state.size
        best = jnp.where(better, trial, state.best)
        size = jnp.where(better, trial_size, state.size)
        direction = jnp.where(better, trial_direction, state.direction)
        damping = jnp.where(better, 1, state.damping / 2)

        # A full step that no longer lowers the residual has met rounding, provided that it is tiny.
        scale = jnp.maximum(jnp.max(jnp.abs(best)), jnp.max(jnp.abs(start)))
        tiny = jnp.where(better, 4 * eps, eps**0.6) * scale
        found = jnp.isfinite(size) & (jnp.max(jnp.abs(direction)) <= tiny)
        return _Newton(best, size, direction, damping, state.trials + 1, found)

    one = jnp.ones((), start.dtype)
    first = _Newton(start, jnp.inf * one, jnp.zeros_like(start), damping=one, trials=0, found=False)
    end = jax.lax.while_loop(lambda state: ~jnp.asarray(state.found) & (state.trials < _MAX_TRIALS), try_step, first)
    return end.best + end.direction, jnp.asarray(end.found, start.dtype)


def _solve_tangent(jacobian: LinearMap, b: jax.Array) -> jax.Array:
    # An iterative solve is not linear in b as JAX sees it, so reverse mode has to be told its transpose.
    return jax.lax.custom_linear_solve(jacobian, b, solve_linear, transpose_solve=solve_linear)
