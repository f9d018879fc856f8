"""Simulating a flow on an objective."""

from collections.abc import Callable
from typing import Any

import diffrax
import jax.numpy as jnp
import numpy as np

from ..flow import Flow, require_flow
from ..language import vocabulary as words
from ..language.parameters import is_traced, value_of
from ..language.printing import text
from ..numeric.objective import read_problem
from ..numeric.precision import double_precision, is_eager
from ..status import Status
from ..trajectory import Origin, Trajectory
from . import from_python, under_trace
from .field import make_field
from .loops import read_adjoint
from .settings import read_settings
from .solvers.choosing import check_solver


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
    max_step: Any = None,
    max_steps: Any = 10_000_000,
    adjoint: diffrax.AbstractAdjoint | None = None,
) -> Trajectory:
    """Follow the flow of `f(x, *args)` from x0 at `t0`, from rest unless `v0` is given.

    States are saved at `ts`, or at 501 even times up to `t1`. With `gtol` the path ends once no entry of the
    gradient, nor of the velocity of a second-order flow, exceeds it. `rtol` defaults to 1e-9 (1e-5 in float32).
    `solver="auto"` is explicit until the flow proves stiff; "explicit", "stiff" or a diffrax solver fixes the choice,
    `dt` fixes the step, and `max_step` bounds it. Steps land on every time at which a coefficient jumps or has a kink.

    Reverse mode gives derivatives in every number; for forward mode pass `adjoint=diffrax.ForwardMode()`. Either is
    refused if a coefficient has a jump that depends on the state.
    """
    require_flow(flow)
    check_solver(solver, fixed_step=dt is not None)
    loops = read_adjoint(adjoint)
    objective, start = read_problem(f, x0, args)
    layout = objective.layout
    times, settings = read_settings(layout, t0, t1, ts, rtol, atol, gtol, dt, max_steps, max_step)
    objective.warn_if_rounded("rtol", settings.rtol)
    velocity = None if v0 is None else layout.flatten(v0, "v0")
    _check_start(flow, settings.t0, velocity)
    system = make_field(flow, objective, start, velocity)
    if is_eager():
        path = from_python.integrate(system, times, settings, solver)
        count, code, steps = path.outcome.tolist()
        if code in (Status.BAD_START.code, Status.NOT_POSITIVE_DEFINITE.code):
            objective.refuse_bad_start(start)
        if code == Status.BAD_START.code:
            raise ValueError(f"{text(flow.equation)} = 0 is singular at x0 and t0={t0}; start elsewhere or later")
        valid = np.ones(count, bool)
    else:
        path = under_trace.integrate(system, times, settings, solver, loops)
        count, code, steps = path.outcome
        valid = jnp.arange(len(times)) < count
    states = dict(zip(flow.form.state, path.ys, strict=True))
    origin = Origin(flow, objective, states, {words.x0: start}, (settings.rtol, settings.atol))
    points, velocities = layout.unflatten(path.ys[0]), layout.unflatten(path.velocities)
    return Trajectory(path.ts, points, path.values, valid, code, steps, velocities, origin=origin)


def _check_start(flow: Flow, t0: Any, velocity: Any) -> None:
    if velocity is None:
        return
    if not any(begin.has(words.v0) for begin in flow.form.start):
        raise ValueError(f"{flow.name} fixes its own starting velocity; leave out v0")
    if flow.form.pole != 0 and not (is_traced(t0) or is_traced(velocity)) and t0 == 0 and velocity.any():
        friction = value_of(flow.form.pole, flow.params)
        if is_traced(friction) or friction != 0:
            raise ValueError("with friction r/t a path from t0=0 must start at rest; leave out v0, or use t0 > 0")
