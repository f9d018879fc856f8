"""Simulating a flow on an objective."""

from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax.numpy as jnp
import numpy as np

from . import vocabulary as words
from .compiling import compiled, rounded_length, single_kernel
from .flow import Flow, require_flow, wrong_argument
from .integration import driver
from .integration.driver import Progress, Settings
from .integration.field import Field, make_field
from .integration.path import Path, conclude, repeat_last, select_rows
from .integration.settings import read_settings
from .objective import read_problem
from .parameters import is_traced, value_of
from .parcel import Parcel
from .precision import double_precision, is_eager
from .printing import text
from .status import Status
from .trajectory import Origin, Trajectory

_CHECKPOINTS = 128


@double_precision
def simulate(
    flow: Flow,
    f: Callable[..., Any],
    x0: Any,
    t1: Any = None,
    *,
    ts: Any = None,
    t0: Any = 0.0,
    v0: Any = None,
    rtol: Any = None,
    atol: Any = None,
    gtol: Any = None,
    args: Any = (),
    solver: str | diffrax.AbstractSolver = "auto",
    dt: Any = None,
    max_steps: Any = 10_000_000,
    adjoint: diffrax.AbstractAdjoint | None = None,
) -> Trajectory:
    """Follow the flow of `f(x, *args)` from x0 at `t0`, from rest unless `v0` is given.

    States are saved at `ts`, or at 501 even times up to `t1`. With `gtol` the path ends once no entry of the
    gradient, nor of the velocity of a second-order flow, exceeds it. `rtol` defaults to 1e-9 (1e-5 in float32).
    `solver="auto"` is explicit until the flow proves stiff; "explicit", "stiff" or a diffrax solver fixes the choice,
    and `dt` fixes the step. For forward-mode derivatives pass `adjoint=diffrax.ForwardMode()`.
    """
    require_flow(flow)
    _check_solver(solver, dt)
    objective, start = read_problem(f, x0, args)
    layout = objective.layout
    times, settings = read_settings(layout, t0, t1, ts, rtol, atol, gtol, dt, max_steps)
    objective.warn_if_rounded("rtol", settings.rtol)
    velocity = None if v0 is None else layout.flatten(v0, "v0")
    _check_start(flow, settings.t0, velocity)
    system = make_field(flow, objective, start, velocity)
    if is_eager():
        path = _from_python(system, times, settings, solver)
        count, code, steps = path.outcome.tolist()
        if code in (Status.BAD_START.code, Status.NOT_POSITIVE_DEFINITE.code):
            objective.refuse_bad_start(start)
        if code == Status.BAD_START.code:
            raise ValueError(f"{text(flow.equation)} = 0 is singular at x0 and t0={t0}; start elsewhere or later")
        path, valid = select_rows(path, slice(count)), np.ones(count, bool)
    else:
        path = _under_trace(system, times, settings, solver, adjoint)
        count, code, steps = path.outcome
        valid = jnp.arange(len(times)) < count
    states = dict(zip(flow.form.state, path.ys, strict=True))
    origin = Origin(flow, objective, states, {words.x0: start}, (settings.rtol, settings.atol))
    points, velocities = layout.unflatten(path.ys[0]), layout.unflatten(path.velocities)
    return Trajectory(path.ts, points, path.values, valid, code, steps, velocities, origin=origin)


def _check_solver(solver: Any, dt: Any) -> None:
    if isinstance(solver, diffrax.AbstractSolver):
        if dt is None and not isinstance(solver, diffrax.AbstractAdaptiveSolver):
            raise ValueError(f"the solver {type(solver).__name__} cannot choose its own steps; pass dt=")
    elif not isinstance(solver, str) or solver not in ("auto", "explicit", "stiff", driver.UNLESS_STIFF):
        raise TypeError(f"solver must be 'auto', 'explicit', 'stiff' or a diffrax solver, got {wrong_argument(solver)}")


def _check_start(flow: Flow, t0: Any, velocity: Any) -> None:
    if velocity is None:
        return
    if not any(begin.has(words.v0) for begin in flow.form.start):
        raise ValueError(f"{flow.name} fixes its own starting velocity; leave out v0")
    if flow.form.pole != 0 and not (is_traced(t0) or is_traced(velocity)) and t0 == 0 and velocity.any():
        friction = value_of(flow.form.pole, flow.params)
        if is_traced(friction) or friction != 0:
            raise ValueError("with friction r/t a path from t0=0 must start at rest; leave out v0, or use t0 > 0")


def _from_python(system: Field, ts: Any, settings: Settings, solver: Any) -> Path:
    """The stiff solver is compiled only if the explicit one gives up."""
    quick = system.objective.facts.modest
    room = rounded_length(len(ts), min(144, 2**12 // system.x0.size))
    ts = np.concatenate([ts, np.full(room - len(ts), np.inf)])
    numbers, present = _pack_settings(settings)
    arrays, rest = (None, solver) if isinstance(solver, str) else driver.static_parts(solver, None)
    path, handover = _stage(system, None, ts, numbers, arrays, present=present, rest=rest, quick=quick).open()
    if path.outcome[1] == Status.STIFF.code:
        handover = handover.open()._replace(ys=path.ys)
        path, _ = _stage(system, handover, ts, numbers, None, present=present, rest="stiff", quick=quick).open()
    return path


def _pack_settings(settings: Settings) -> tuple[np.ndarray, tuple[bool, ...]]:
    """One array crosses into compiled code faster than eight scalars."""
    return np.array([value or 0 for value in settings], float), tuple(value is not None for value in settings)


@compiled("present", "rest")
def _stage(
    system: Field, earlier: Progress | None, ts: Any, numbers: Any, arrays: Any, *, present: Any, rest: Any
) -> Parcel:
    solver = rest if isinstance(rest, str) else eqx.combine(arrays, rest[1].unflatten(rest[0]))[0]
    system = system.with_metric_memory()

    def integrate(numbers: Any) -> Progress:
        settings = Settings(*(number if given else None for number, given in zip(numbers, present, strict=True)))
        progress = earlier or driver.begin(system, settings)
        return driver.advance(system, progress, ts, settings, solver, driver.Undifferentiated())

    progress = single_kernel(integrate, numbers)
    path = conclude(system, progress, ts, padded=True)
    return Parcel.of((path, Parcel.of(progress._replace(ys=None))))


@eqx.filter_jit
def _under_trace(system: Field, ts: Any, settings: Settings, solver: Any, adjoint: Any) -> Path:
    adjoint = adjoint or diffrax.RecursiveCheckpointAdjoint(_CHECKPOINTS)
    system = system.with_metric_memory()
    progress = driver.advance(system, driver.begin(system, settings), ts, settings, solver, adjoint)
    if solver == "auto":
        progress = driver.advance_if_stiff(system, progress, ts, settings, adjoint)
    return repeat_last(conclude(system, progress, ts, padded=False))
