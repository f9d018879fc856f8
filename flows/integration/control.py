"""Step size control that also says why an integration cannot go on."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp

from ..status import Status
from .stages import State, squared_length


class Watch(NamedTuple):
    code: jax.Array
    steps: jax.Array
    peak: jax.Array  # the greatest length of the state so far
    rejected: jax.Array  # whether the last step was
    target: jax.Array  # where the next step ends


def max_norm(tree: Any) -> jax.Array:
    return jnp.max(functools.reduce(jnp.maximum, map(jnp.abs, jax.tree.leaves(tree))))


def length(y: State) -> jax.Array:
    return jnp.sqrt(squared_length(jax.lax.stop_gradient(y)))


class Controller(diffrax.AbstractAdaptiveStepSizeController):
    """Keeps the error of each entry of each step below atol + rtol·|entry|, or takes steps of length `dt`.

    While the state has stayed below `unit` in size, atol shrinks with it.
    """

    rtol: Any = eqx.field(kw_only=True)
    atol: Any = eqx.field(kw_only=True)
    unit: Any = eqx.field(kw_only=True)
    max_steps: Any = eqx.field(kw_only=True)
    dt: Any = eqx.field(kw_only=True)
    first: Any = eqx.field(kw_only=True)
    end: Any = eqx.field(kw_only=True)
    watch: Watch = eqx.field(kw_only=True)
    limit: jax.Array = eqx.field(kw_only=True)
    norm: Callable[[Any], jax.Array] = eqx.field(static=True, default=max_norm)

    def wrap(self, direction: Any) -> "Controller":
        return self

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, dt0: Any, args: Any, func: Any, error_order: Any) -> Any:
        return t0 + self.first, self.watch

    @eqx.filter_jit
    def adapt_step_size(
        self,
        t0: Any,
        t1: Any,
        y0: Any,
        y1_candidate: Any,
        args: Any,
        y_error: Any,
        error_order: Any,
        controller_state: Watch,
    ) -> Any:
        t0, t1, y0, y1, y_error = jax.lax.stop_gradient((t0, t1, y0, y1_candidate, y_error))
        number = jnp.finfo(y0[0].dtype)
        size = length(y1)
        if self.dt is None:
            atol = self.atol * jnp.minimum(jnp.maximum(controller_state.peak, size) / self.unit, 1)
            allowed = (
                atol + self.rtol * jnp.maximum(abs(a), abs(b)) + number.tiny for a, b in zip(y0, y1, strict=True)
            )
            error = max_norm(tuple(map(jnp.divide, y_error, allowed)))
            finite = jnp.isfinite(error) & jnp.isfinite(size)
            keep = finite & (error <= 1)
            factor = jnp.clip(0.9 * error ** (-1 / error_order), 0.2, jnp.where(controller_state.rejected, 1, 10))
            dt = jax.lax.stop_gradient((t1 - t0) * jnp.where(finite, factor, 0.1))
            stuck = ~keep & (dt <= 4 * number.eps * jnp.abs(t0) + number.tiny)
            stuck |= t1 == t0
        else:
            finite = keep = jnp.isfinite(size)
            dt, stuck = self.dt, ~keep
        steps = controller_state.steps + 1
        code = jnp.where(steps >= self.max_steps, Status.MAX_STEPS.code, Status.RUNNING.code)
        code = jnp.where(stuck, jnp.where(finite, Status.STEP_TOO_SMALL.code, Status.LEFT_DOMAIN.code), code)
        code = jnp.where(keep & (size > self.limit), Status.DIVERGED.code, code).astype(jnp.int32)
        peak = jnp.where(keep, jnp.maximum(controller_state.peak, size), controller_state.peak)
        going = code == Status.RUNNING.code
        result = diffrax.RESULTS.where(going, diffrax.RESULTS.successful, diffrax.RESULTS.dt_min_reached)
        begin = jnp.where(keep, t1, t0)
        end = jax.lax.stop_gradient(self.end)
        # A last step of rounding length would spoil the points between its ends.
        target = jnp.where(keep & (begin + dt > end - 100 * number.eps * jnp.abs(end)), end, begin + dt)
        return keep, begin, target, False, Watch(code, steps, peak, ~keep, target), result
