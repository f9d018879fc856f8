"""Step size control that also says why an integration cannot go on."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from ..numeric.arrays import PyTree, Scalar
from ..status import Status
from .held import held
from .settings import Settings
from .solvers.stages import FlowState, squared_length

_FAINTEST = 1e-4  # a probe starts at size 1, and is followed to the relative tolerance until it has decayed to this


class Watch(NamedTuple):
    code: jax.Array
    steps: jax.Array
    peak: jax.Array  # the greatest length of the state so far
    rejected: jax.Array  # whether the last step was
    dt: jax.Array  # the length of the next step, or of the one that could not be taken
    suspicion: jax.Array  # of stiffness


def max_norm(tree: PyTree) -> jax.Array:
    return jnp.max(functools.reduce(jnp.maximum, map(jnp.abs, jax.tree.leaves(tree))))


def length(y: FlowState) -> jax.Array:
    return jnp.sqrt(squared_length(held(y)))


def first_step(t: jax.Array, end: jax.Array, y: FlowState, slope: FlowState) -> jax.Array:
    t, end, size, speed = *held((t, end)), length(y), length(slope)
    natural = jnp.where((size > 0) & (speed > 0), 0.02 * size / speed, jnp.inf)
    return jnp.maximum(jnp.minimum(natural, 0.02 * (end - t)), 64 * jnp.finfo(size.dtype).eps * jnp.abs(t))


def step_end(t: jax.Array, stop: jax.Array, watch: Watch, settings: Settings) -> jax.Array:
    """Where the next step ends. It has derivatives only where it is pinned: to `stop`, or to a fixed grid."""
    if settings.dt is None:
        assert settings.max_step is not None  # the driver has filled in its default
        free = held(t + jnp.minimum(watch.dt, settings.max_step))
    else:
        free = t + settings.dt
    # A last step of rounding length would spoil the points between its ends.
    slack = jnp.where(watch.rejected, 0, 100 * jnp.finfo(t.dtype).eps * jnp.abs(stop))
    return jnp.where(free >= stop - slack, stop, free)


def state_error(y0: FlowState, y1: FlowState, error: FlowState, watch: Watch, settings: Settings) -> jax.Array:
    """The largest error as a share of atol + rtol·|entry|. atol shrinks with a state that stays below `unit`."""
    atol = settings.atol * jnp.minimum(jnp.maximum(watch.peak, length(y1)) / settings.unit, 1)
    return _share(y0, y1, error, settings.rtol, atol)


def probe_error(
    u0: FlowState, u1: FlowState, error: FlowState, t: jax.Array, h: jax.Array, settings: Settings
) -> jax.Array:
    """The same for a probe. It is 0 where the derivative is singular, which is no reason to end the path."""
    share = _share(u0, u1, error, settings.rtol, settings.rtol * jnp.maximum(max_norm(u0), _FAINTEST) / 10)
    return jnp.where(jnp.isfinite(share) & (h > 100 * jnp.finfo(h.dtype).eps * jnp.abs(t)), share, 0)


def _share(y0: FlowState, y1: FlowState, error: FlowState, rtol: Scalar, atol: Scalar) -> jax.Array:
    tiny = jnp.finfo(y0[0].dtype).tiny
    allowed = (atol + rtol * jnp.maximum(abs(a), abs(b)) + tiny for a, b in zip(y0, y1, strict=True))
    return max_norm(tuple(map(jnp.divide, error, allowed)))


class Trial(NamedTuple):
    """What is known about a step that has been tried."""

    t: jax.Array
    h: jax.Array
    size: jax.Array  # the length of the new state
    error: jax.Array  # as a share of what is allowed; 0 for a fixed step
    solved: jax.Array  # the solver reported no failure
    outgrown: jax.Array  # the step is too long for a growing mode, or for a window in the state


def judge(trial: Trial, order: float | None, watch: Watch, settings: Settings, limit: jax.Array) -> Watch:
    """Whether to keep the step, how long the next is, and whether there can be one."""
    finite = jnp.isfinite(trial.error) & jnp.isfinite(trial.size)
    keep = finite & trial.solved & ~trial.outgrown & (trial.error <= 1)

    if settings.dt is None:
        assert order is not None
        dt = _next_length(trial, order, watch, finite, keep)
        cannot_retry = dt <= _shortest_length(trial, settings, finite)
    else:
        dt, cannot_retry = watch.dt, jnp.bool_(True)
    stuck = (~keep & cannot_retry) | (trial.h == 0)

    cause = jnp.where(finite, Status.STEP_TOO_SMALL.code, Status.LEFT_DOMAIN.code)
    cause = jnp.where(trial.solved, cause, Status.IMPLICIT_FAILED.code)
    code = jnp.where(stuck, cause, Status.RUNNING.code)
    code = jnp.where(keep & (trial.size > limit), Status.DIVERGED.code, code).astype(jnp.int32)

    peak = jnp.where(keep, jnp.maximum(watch.peak, trial.size), watch.peak)
    return Watch(code, watch.steps + 1, peak, ~keep, jnp.where(stuck, trial.h, dt), watch.suspicion)


def _next_length(trial: Trial, order: float, watch: Watch, finite: jax.Array, keep: jax.Array) -> jax.Array:
    factor = jnp.clip(0.9 * trial.error ** (-1 / order), 0.2, jnp.where(watch.rejected, 1, 10))
    factor = jnp.where(trial.solved & ~trial.outgrown, factor, jnp.minimum(factor, 0.3))
    dt = trial.h * jnp.where(finite, factor, 0.1)
    # A step that was cut short by a switch says nothing against the length that was planned.
    return jnp.where(keep & (trial.h < watch.dt / 10), watch.dt, dt)


def _shortest_length(trial: Trial, settings: Settings, finite: jax.Array) -> jax.Array:
    number = jnp.finfo(trial.h.dtype)
    # At the edge of the domain, steps too short to move the state would be accepted without end.
    edge = jnp.where(finite, 0, number.eps**0.75 * (trial.t - settings.t0))
    return jnp.maximum(4 * number.eps * jnp.abs(trial.t), edge) + number.tiny
