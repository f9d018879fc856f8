"""From an integration to its path: f and x' at the saved states, and how many of those are real."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ..compiling import single_kernel
from ..growth import value_limit
from ..status import Status
from .driver import Progress
from .field import Field
from .stages import State


class Path(NamedTuple):
    """Only the first `count` rows are real."""

    ts: jax.Array
    ys: State
    values: jax.Array
    velocities: jax.Array
    outcome: Any  # count, status code, steps


def conclude(system: Field, progress: Progress, ts: jax.Array, *, padded: bool) -> Path:
    """A path that stopped early ends at the state where it did.

    With `padded`, `ts` may end in infinities and only real rows are computed, which rules out reverse mode.
    """

    def whole(progress: Progress) -> Path:
        times, ys, count = _real_rows(progress, ts)
        values, velocities = _observe(system, times, ys, count if padded else len(ts))
        return Path(times, ys, values, velocities, _outcome(system, progress, values, count))

    return single_kernel(whole, progress)


def _real_rows(progress: Progress, ts: jax.Array) -> tuple[jax.Array, State, jax.Array]:
    reached = ts <= progress.t
    passed = jnp.sum(reached)
    after = jnp.minimum(passed, len(ts) - 1)
    cut_short = ~reached[after] & (ts[after] < jnp.inf) & ((passed == 0) | (ts[passed - 1] < progress.t))
    ys = tuple(
        jax.lax.dynamic_update_index_in_dim(saved, jnp.where(reached[after], saved[after], last), after, 0)
        for saved, last in zip(progress.ys, progress.y, strict=True)
    )
    return jnp.where(reached, ts, progress.t), ys, passed + cut_short


def _observe(system: Field, times: jax.Array, ys: State, count: Any) -> tuple[jax.Array, jax.Array]:
    size = _batch(system, len(times))

    def fill(block: jax.Array, columns: Any) -> Any:
        t, y = jax.tree.map(lambda column: jax.lax.dynamic_slice_in_dim(column, block * size, size), (times, ys))
        if size == 1:
            new = jax.tree.map(lambda a: a[None], system.observe(t[0], tuple(v[0] for v in y)))
        else:
            new = jax.vmap(system.observe)(t, y)
        return jax.tree.map(
            lambda old, rows: jax.lax.dynamic_update_slice_in_dim(old, rows, block * size, 0), columns, new
        )

    return jax.lax.fori_loop(0, (count + size - 1) // size, fill, (jnp.zeros_like(times), jnp.zeros_like(ys[0])))


def _outcome(system: Field, progress: Progress, values: jax.Array, count: jax.Array) -> jax.Array:
    """The gradient can stay finite where f is not, so the solver alone does not notice leaving the domain."""
    code, first_value = progress.watch.code, system.objective.value(system.x0)
    real = jnp.abs(values) < value_limit(first_value)
    first_fault = jnp.min(jnp.where(real, count, jnp.arange(len(values))))
    fault = jnp.where(jnp.isnan(values[first_fault]), Status.LEFT_DOMAIN.code, Status.DIVERGED.code)
    if system.metric is not None:
        lost = (code == Status.LEFT_DOMAIN.code) | (code == Status.BAD_START.code)
        code = jnp.where(lost, Status.NOT_POSITIVE_DEFINITE.code, code)
    code = jnp.where(jnp.isfinite(first_value), code, Status.BAD_START.code)
    code = jnp.where((first_fault < count) & (code != Status.BAD_START.code), fault, code)
    return jnp.stack([jnp.clip(first_fault, 1, count), code, progress.watch.steps]).astype(jnp.int32)


def _batch(system: Field, rows: int) -> int:
    """Large data is read once for a batch of states. A divisor leaves no remainder to compile apart."""
    if system.objective.facts.small or system.metric is not None:
        return 1
    return max(size for size in range(1, 33) if rows % size == 0 and (size == 1 or size * system.x0.size <= 2**20))


def select_rows(path: Path, rows: Any) -> Path:
    states = tuple(column[rows] for column in path.ys)
    return Path(path.ts[rows], states, path.values[rows], path.velocities[rows], path.outcome)


def repeat_last(path: Path) -> Path:
    """Replace whatever follows the last real point by that point."""
    rows = jnp.minimum(jnp.arange(len(path.ts)), path.outcome[0] - 1)
    return select_rows(path, rows)
