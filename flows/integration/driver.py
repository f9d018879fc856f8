"""One integration: the explicit solver for as long as it can go, then the stiff one."""

from functools import partial
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import equinox.internal as eqxi
import jax
import jax.numpy as jnp

from ..growth import state_limit
from ..operators import DENSE_LIMIT
from ..status import Status
from .control import Controller, Watch, length
from .explicit import Tsitouras
from .field import Field, rate
from .plain_loop import Undifferentiated
from .repeatable import Repeatable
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


def begin(system: Field, settings: Settings) -> Progress:
    y = system.start(settings.t0)
    watch = Watch(jnp.int32(Status.RUNNING.code), jnp.int32(0), length(y), jnp.bool_(False), settings.t0)
    return Progress(settings.t0, y, None, watch)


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
    if isinstance(solver, StagedSolver) and isinstance(adjoint, diffrax.RecursiveCheckpointAdjoint):
        solver = Repeatable(solver)
    watch = watch._replace(code=code.astype(jnp.int32))
    limit = state_limit(length((system.x0,)))
    controller = Controller(
        rtol=settings.rtol,
        atol=settings.atol,
        unit=settings.unit,
        max_steps=settings.max_steps,
        dt=settings.dt,
        first=_first_step(t, end, length(y), speed) if settings.dt is None else settings.dt,
        end=end,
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
        None,
        y,
        system,
        saveat=diffrax.SaveAt(
            subs=[diffrax.SubSaveAt(ts=jnp.clip(ts, t, end)), diffrax.SubSaveAt(t1=True)], controller_state=True
        ),
        stepsize_controller=controller,
        adjoint=Undifferentiated(jnp.maximum(ts, t)) if isinstance(adjoint, Undifferentiated) else adjoint,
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


def static_parts(solver: Any, adjoint: Any) -> tuple[Any, Any]:
    """A solver and an adjoint as (arrays, hashable rest), for `jax.jit`."""
    arrays, rest = eqx.partition((solver, adjoint), eqx.is_array)
    leaves, tree = jax.tree.flatten(rest)
    return arrays, (tuple(leaves), tree)
