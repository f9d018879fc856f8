"""The default solver: Tsitouras's method of order 5 on diffrax's tableau, with a test for stiffness."""

from typing import ClassVar

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ...numeric.operators import DENSE_LIMIT
from .stages import (
    SUCCESSFUL,
    FlowState,
    Interpolation,
    StagedSolver,
    Stages,
    StepResult,
    Time,
    add_scaled,
    interpolation,
    squared_length,
    weighted_sum,
    with_stage,
)

_TABLEAU = diffrax.Tsit5.tableau
_POINTS = np.array([np.pad(row, (0, 6 - len(row))) for row in _TABLEAU.a_lower])
_LAST_GAP = _POINTS[-1] - _POINTS[-2]

_STIFF_PRODUCT = 1.5  # of the step and the largest eigenvalue; accuracy alone keeps it lower, stability allows 3.5
_STIFF_STEPS = 15
_STRAIGHT = 1e-3  # the relative change of the rate, were it to go on like this for the whole span


def _dense_weights(theta: jax.Array) -> jax.Array:
    """diffrax's interpolant of the unit vectors is the list of its weights."""
    origin = jnp.zeros(7, theta.dtype)
    return diffrax.Tsit5.interpolation_cls(t0=0, t1=1, y0=origin, y1=origin, k=jnp.eye(7, dtype=theta.dtype)).evaluate(
        theta
    )


class Tsitouras(StagedSolver):
    """Its state is the rate at the start of the step, which the last stage of the step before has computed."""

    interpolation_cls: ClassVar[Interpolation] = interpolation(_dense_weights)

    @eqx.filter_jit  # a step is traced several times
    def step(
        self,
        terms: diffrax.AbstractTerm,
        t0: Time,
        t1: Time,
        y0: FlowState,
        args: object,
        solver_state: FlowState,
        made_jump: ArrayLike,
    ) -> StepResult:
        h = jnp.asarray(t1 - t0)

        def stage(i: jax.Array, carry: tuple[Stages, FlowState]) -> tuple[Stages, FlowState]:
            weights, node = (jnp.asarray(table, h.dtype)[i] for table in (_POINTS, _TABLEAU.c))
            y = add_scaled(y0, h, weighted_sum(weights, carry[0]))
            return with_stage(carry[0], i + 1, terms.vf(t0 + h * node, y, args)), y

        # A loop, so that the gradient is compiled once.
        stages = tuple(jnp.broadcast_to(vector, (7, vector.size)) for vector in solver_state)
        stages, y1 = jax.lax.fori_loop(np.uint32(0), np.uint32(6), stage, (stages, y0))
        last_rate = tuple(rows[6] for rows in stages)
        error = tuple(h * vector for vector in weighted_sum(_TABLEAU.b_error, stages))
        return y1, error, {"y0": y0, "scale": h, "stages": stages}, last_rate, SUCCESSFUL


def is_held_by_stability(stages: Stages) -> jax.Array:
    # The last two stages are both at t1, so their rates differ by the Jacobian times the gap between their states.
    # Each vector is judged alone: a far larger one, moving slowly, would hide a fast decay in the other.
    gaps = zip(stages, weighted_sum(_LAST_GAP, stages), strict=True)
    return jnp.any(jnp.array([gap @ (rows[5] - rows[6] - _STIFF_PRODUCT * gap) > 0 for rows, gap in gaps]))


def is_straight(before: FlowState, after: FlowState, share: jax.Array) -> jax.Array:
    """Whether the rates at the ends of a step, which takes this share of the span, say that the state just drifts."""
    return squared_length(add_scaled(after, -1, before)) < (_STRAIGHT * share) ** 2 * squared_length(before)


def proves_stiff(suspicion: jax.Array, steps_left: jax.Array, dimension: int) -> jax.Array:
    """Whether stability has held back the steps for long, and the rest would cost more than a whole stiff solve."""
    patience = 1500.0 + 200.0 * dimension if dimension <= DENSE_LIMIT else 15_000.0
    return (suspicion >= _STIFF_STEPS) & (steps_left > patience)
