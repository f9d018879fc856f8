"""One integration: the explicit solver for as long as it can go, then the stiff one."""

from functools import partial
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import equinox.internal as eqxi
import jax
import jax.numpy as jnp

from ..compiling import single_kernel, while_loop
from ..growth import state_limit, value_limit
from ..operators import DENSE_LIMIT
from ..status import Status
from .control import Controller, Watch, length
from .explicit import Tsitouras
from .field import Field, rate
from .stages import StagedSolver, State
from .stiff import Rodas

UNLESS_STIFF = "explicit unless stiff"  # the first half of "auto", for callers that deal with Status.STIFF themselves


class Settings(NamedTuple):
    """Numbers only, so that changing one compiles nothing."""

    t0: Any
    t1: Any
    rtol: Any
    atol: Any
    unit: Any
    max_steps: Any
    gtol: Any
    dt: Any


class Progress(NamedTuple):
    t: jax.Array
    y: State
    ys: Any  # the states at those save times that are not after t; None before the first solver
    watch: Watch


class Path(NamedTuple):
    """Only the first `count` rows are real."""

    ts: jax.Array
    ys: State
    values: jax.Array
    velocities: jax.Array
    outcome: Any  # count, status code, steps


class Undifferentiated(diffrax.ForwardMode):
    """diffrax's loop with no provision for reverse mode, which leaves it small enough to be a single kernel."""

    def loop(
        self, *, solver: Any, throw: Any, passed_solver_state: Any, passed_controller_state: Any, **rest: Any
    ) -> Any:
        def inner(keep_going: Any, body: Any, state: Any, **_: Any) -> Any:
            return jax.lax.while_loop(keep_going, body, state)

        def outer(keep_going: Any, body: Any, state: Any, **_: Any) -> Any:
            return while_loop(keep_going, body, jax.tree.map(jnp.asarray, state))

        if isinstance(solver, StagedSolver):
            return self._loop(solver=solver, inner_while_loop=inner, outer_while_loop=outer, **rest)
        return super().loop(
            solver=solver, throw=throw, passed_solver_state=False, passed_controller_state=False, **rest
        )


def begin(system: Field, settings: Settings) -> tuple[Field, Progress]:
    system = system.with_metric_memory()
    y = system.start(settings.t0)
    watch = Watch(jnp.int32(Status.RUNNING.code), jnp.int32(0), length(y), jnp.bool_(False))
    return system, Progress(settings.t0, y, None, watch)


def advance(
    system: Field, progress: Progress, ts: jax.Array, settings: Settings, solver: Any, adjoint: Any
) -> Progress:
    """Go on with a diffrax solver or a named one. "auto" and UNLESS_STIFF stop if the flow proves stiff."""
    t, y, watch = progress.t, progress.y, progress.watch
    slope = rate(t, y, system)
    speed = length(slope)
    code = jnp.where(watch.code == Status.STIFF.code, Status.RUNNING.code, watch.code)
    code = jnp.where((code == Status.RUNNING.code) & (watch.steps >= settings.max_steps), Status.MAX_STEPS.code, code)
    if settings.gtol is not None:
        code = jnp.where(system.is_settled(t, y, settings.gtol), Status.CONVERGED.code, code)
    code = jnp.where(jnp.isfinite(speed) | (watch.steps > 0), code, Status.BAD_START.code)
    end = jnp.where(code == Status.RUNNING.code, settings.t1, t)
    solver_state = None
    if solver == "stiff":
        solver = Rodas(settings.rtol)
    elif isinstance(solver, str):
        solver, solver_state = (
            Tsitouras(end, jnp.inf if solver == "explicit" else _patience(y)),
            (slope, jnp.int32(0)),
        )
    watch = watch._replace(code=code.astype(jnp.int32))
    limit = state_limit(length((system.x0,)))
    controller = Controller(
        rtol=settings.rtol,
        atol=settings.atol,
        unit=settings.unit,
        max_steps=settings.max_steps,
        dt=settings.dt,
        watch=watch,
        limit=limit,
    )
    event = None
    if settings.gtol is not None:
        event = diffrax.Event(lambda t, y, args, **_: args.is_settled(t, y, settings.gtol))
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(rate),
        solver,
        t,
        end,
        _first_step(t, end, length(y), speed) if settings.dt is None else settings.dt,
        y,
        system,
        saveat=diffrax.SaveAt(
            subs=[diffrax.SubSaveAt(ts=jnp.clip(ts, t, end)), diffrax.SubSaveAt(t1=True)], controller_state=True
        ),
        stepsize_controller=controller,
        adjoint=adjoint,
        event=event,
        max_steps=None,
        throw=False,
        solver_state=solver_state,
    )
    (saved, last), (_, (reached,)), watch = solution.ys, solution.ts, solution.controller_state
    code = jnp.where(watch.code == Status.RUNNING.code, Status.IMPLICIT_FAILED.code, watch.code)
    code = jnp.where(solution.result == diffrax.RESULTS.max_steps_reached, Status.STIFF.code, code)
    unstopped = (watch.code == Status.RUNNING.code) | (watch.code == Status.MAX_STEPS.code)
    code = jnp.where(unstopped & (reached >= settings.t1), Status.FINISHED.code, code)
    code = jnp.where(solution.result == diffrax.RESULTS.event_occurred, Status.CONVERGED.code, code)
    ys = saved if progress.ys is None else jax.tree.map(partial(jnp.where, (ts <= t)[:, None]), progress.ys, saved)
    return Progress(reached, tuple(vector[0] for vector in last), ys, watch._replace(code=code.astype(jnp.int32)))


def advance_if_stiff(system: Field, progress: Progress, ts: jax.Array, settings: Settings, adjoint: Any) -> Progress:
    """The second stage of "auto" under a trace, where Python cannot look at the status."""
    stiff = eqxi.unvmap_any(progress.watch.code == Status.STIFF.code)
    return jax.lax.cond(stiff, lambda: advance(system, progress, ts, settings, "stiff", adjoint), lambda: progress)


def _patience(y: State) -> float:
    """About as many explicit steps as a whole stiff solve costs, at this dimension."""
    return 1500.0 + 200.0 * y[0].size if y[0].size <= DENSE_LIMIT else 15_000.0


def _first_step(t: jax.Array, end: jax.Array, size: jax.Array, speed: jax.Array) -> jax.Array:
    t, end = jax.lax.stop_gradient((t, end))
    natural = jnp.where((size > 0) & (speed > 0), 0.02 * size / speed, jnp.inf)
    return jnp.maximum(jnp.minimum(natural, 0.02 * (end - t)), 64 * jnp.finfo(size.dtype).eps * jnp.abs(t))


def conclude(system: Field, progress: Progress, ts: jax.Array) -> Path:
    """The saved states with their values. A path that stopped early ends at the state where it did."""
    return single_kernel(lambda progress: _conclude(system, progress, ts), progress)


def _conclude(system: Field, progress: Progress, ts: jax.Array) -> Path:
    code, reached = progress.watch.code, ts <= progress.t
    passed = jnp.sum(reached)
    count = passed + ((passed < len(ts)) & ((passed == 0) | (ts[passed - 1] < progress.t)))
    times = jnp.where(reached, ts, progress.t)

    def state_at(row: jax.Array) -> State:
        return tuple(
            jnp.where(row < passed, saved[row], last) for saved, last in zip(progress.ys, progress.y, strict=True)
        )

    rows, after = jnp.arange(len(ts)), jnp.minimum(passed, len(ts) - 1)
    values, velocities = jax.lax.map(
        lambda row: system.observe(times[row], state_at(row)), rows, batch_size=_batch(system, len(ts))
    )
    ys = tuple(
        jax.lax.dynamic_update_index_in_dim(*pair, after, 0) for pair in zip(progress.ys, state_at(after), strict=True)
    )
    # The gradient can stay finite where f is not, so the solver alone does not notice leaving the domain.
    first_value = system.objective.value(system.x0)
    real = jnp.abs(values) < value_limit(first_value)
    first_fault = jnp.where(jnp.all(real), count, jnp.argmin(real))
    fault = jnp.where(jnp.isnan(values[first_fault]), Status.LEFT_DOMAIN.code, Status.DIVERGED.code)
    if system.metric is not None:
        lost = (code == Status.LEFT_DOMAIN.code) | (code == Status.BAD_START.code)
        code = jnp.where(lost, Status.NOT_POSITIVE_DEFINITE.code, code)
    code = jnp.where(jnp.isfinite(first_value), code, Status.BAD_START.code)
    code = jnp.where((first_fault < count) & (code != Status.BAD_START.code), fault, code)
    outcome = jnp.stack([jnp.clip(first_fault, 1, count), code, progress.watch.steps]).astype(jnp.int32)
    return Path(times, ys, values, velocities, outcome)


def _batch(system: Field, rows: int) -> int | None:
    """Large data is read once for a batch of states. A divisor leaves no remainder to compile apart."""
    if system.objective.facts.small or system.metric is not None:
        return None
    return max(size for size in range(1, 33) if rows % size == 0 and (size == 1 or size * system.x0.size <= 2**20))


def select_rows(path: Path, rows: Any) -> Path:
    states = tuple(column[rows] for column in path.ys)
    return Path(path.ts[rows], states, path.values[rows], path.velocities[rows], path.outcome)


def repeat_last(path: Path) -> Path:
    """Replace whatever follows the last real point by that point."""
    rows = jnp.minimum(jnp.arange(len(path.ts)), path.outcome[0] - 1)
    return select_rows(path, rows)


def static_parts(solver: Any, adjoint: Any) -> tuple[Any, Any]:
    """A solver and an adjoint as (arrays, hashable rest), for `jax.jit`."""
    arrays, rest = eqx.partition((solver, adjoint), eqx.is_array)
    leaves, tree = jax.tree.flatten(rest)
    return arrays, (tuple(leaves), tree)
