"""From an integration to its path: f and x' at the saved states, and how many of those are real."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from .._xla.compiling import single_kernel
from ..numeric.arrays import Array, Integer
from ..numeric.growth import Limits
from ..status import Status
from .driver import Progress
from .field import Field
from .held import held
from .solvers.stages import FlowState


class Solution(NamedTuple):
    """Only the first `count` rows are real."""

    ts: jax.Array
    ys: FlowState
    values: jax.Array
    velocities: jax.Array
    outcome: Array  # count, status code, steps


def conclude(
    system: Field, progress: Progress, saved: FlowState, ts: jax.Array, *, first: jax.Array | bool | None
) -> Solution:
    """A path that stopped early ends at the state where it did.

    `first` says whether a slice is the first of its path, and is None under a trace. In a slice `ts` may end in
    infinities and only real rows are computed, which rules out reverse mode.
    """

    def whole(reached: tuple[Progress, FlowState]) -> Solution:
        times, ys, count = _real_rows(*reached, ts, in_slice=first is not None)
        values, velocities = _observe(system, times, ys, len(ts) if first is None else count)
        outcome = _outcome(system, reached[0], ys[0], values, count, jnp.int32(first is None or first))
        return Solution(times, ys, values, velocities, outcome)

    return single_kernel(whole, (progress, saved))


def _real_rows(
    progress: Progress, saved: FlowState, ts: jax.Array, in_slice: bool
) -> tuple[jax.Array, FlowState, jax.Array]:
    reached, code = ts <= progress.t, progress.watch.code
    passed = jnp.sum(reached)
    after = jnp.minimum(passed, len(ts) - 1)
    cut_short = ~reached[after] & (ts[after] < jnp.inf) & ((passed == 0) | (ts[passed - 1] < progress.t))
    if in_slice:  # another slice follows these
        cut_short &= (code != Status.RUNNING.code) & (code != Status.STIFF.code)
    ys = tuple(
        jax.lax.dynamic_update_index_in_dim(rows, jnp.where(reached[after], rows[after], last), after, 0)
        for rows, last in zip(saved, progress.y, strict=True)
    )
    return jnp.where(reached, ts, progress.t), ys, passed + cut_short


def _observe(system: Field, times: jax.Array, ys: FlowState, count: Integer) -> tuple[jax.Array, jax.Array]:
    size = _batch(system, len(times))

    def fill(block: jax.Array, columns: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        t, y = jax.tree.map(lambda column: jax.lax.dynamic_slice_in_dim(column, block * size, size), (times, ys))
        if size == 1:
            new = jax.tree.map(lambda a: a[None], system.observe(t[0], tuple(v[0] for v in y)))
        else:
            new = jax.vmap(system.observe)(t, y)
        return jax.tree.map(
            lambda old, rows: jax.lax.dynamic_update_slice_in_dim(old, rows, block * size, 0), columns, new
        )

    return jax.lax.fori_loop(0, (count + size - 1) // size, fill, (jnp.zeros_like(times), jnp.zeros_like(ys[0])))


def _outcome(
    system: Field, progress: Progress, xs: jax.Array, values: jax.Array, count: jax.Array, fewest: jax.Array
) -> jax.Array:
    """A saved point lies between the solver's own, so f is tested there too."""
    system, progress, xs, values = held((system, progress, xs, values))
    code, (first_value, gradient) = progress.watch.code, system.objective.value_and_grad(system.x0)
    real = ~(jax.vmap(Limits.at(system.x0, first_value, gradient).are_passed)(xs, values) | jnp.isnan(values))
    first_fault = jnp.min(jnp.where(real, count, jnp.arange(len(values))))
    fault = jnp.where(jnp.isnan(values[first_fault]), Status.LEFT_DOMAIN.code, Status.DIVERGED.code)
    if system.metric is not None:
        lost = ((code == Status.LEFT_DOMAIN.code) & ~_is_at_edge(system, progress)) | (code == Status.BAD_START.code)
        code = jnp.where(lost, Status.NOT_POSITIVE_DEFINITE.code, code)
    code = jnp.where(jnp.isfinite(first_value), code, Status.BAD_START.code)
    code = jnp.where((first_fault < count) & (code != Status.BAD_START.code), fault, code)
    return jnp.stack([jnp.clip(first_fault, fewest, count), code, progress.watch.steps]).astype(jnp.int32)


def _is_at_edge(system: Field, progress: Progress) -> jax.Array:
    """Whether it was f, and not the metric, that failed in the step which could not be taken."""
    ahead = progress.y[0] + 2 * progress.watch.dt * system.observe(progress.t, progress.y)[1]
    return jnp.isfinite(ahead).all() & ~jnp.isfinite(system.objective.value(ahead))


def _batch(system: Field, rows: int) -> int:
    """Large data is read once for a batch of states. A divisor leaves no remainder to compile apart."""
    if system.objective.facts.small or system.metric is not None:
        return 1
    return max(size for size in range(1, 33) if rows % size == 0 and (size == 1 or size * system.x0.size <= 2**20))


def select_rows(path: Solution, rows: slice | jax.Array) -> Solution:
    states = tuple(column[rows] for column in path.ys)
    return Solution(path.ts[rows], states, path.values[rows], path.velocities[rows], path.outcome)


def repeat_last(path: Solution) -> Solution:
    """Replace whatever follows the last real point by that point."""
    rows = jnp.minimum(jnp.arange(len(path.ts)), path.outcome[0] - 1)
    return select_rows(path, rows)
