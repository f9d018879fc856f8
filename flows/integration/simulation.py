"""Simulating a flow on an objective."""

from typing import cast

import diffrax
import jax.numpy as jnp
import numpy as np

from ..flow import Flow, require_flow
from ..language import vocabulary as words
from ..language.parameters import is_traced, value_of
from ..language.printing import text
from ..numeric.arrays import Array, Integer, ObjectiveFunction, PyTree, RealLike, Scalar
from ..numeric.objective import read_problem
from ..numeric.precision import double_precision, is_eager
from ..status import Status
from ..trajectory import Origin, Trajectory
from . import from_python, under_trace
from .field import make_field
from .loops import read_adjoint
from .retracing import Retracing
from .settings import Times, read_settings
from .solvers.choosing import check_solver

# A `Trajectory` declares its arrays as plain Python sees them.
_Columns = tuple[np.ndarray, tuple[np.ndarray, ...], np.ndarray, np.ndarray, np.ndarray]


@double_precision
def simulate(
    flow: Flow,
    f: ObjectiveFunction,
    x0: PyTree,
    t1: RealLike | None = None,
    *,
    ts: Times | None = None,
    t0: RealLike = 0.0,
    v0: PyTree | None = None,
    rtol: RealLike | None = None,
    atol: RealLike | None = None,
    gtol: RealLike | None = None,
    args: PyTree = (),
    solver: str | diffrax.AbstractSolver = "auto",
    dt: RealLike | None = None,
    max_step: RealLike | None = None,
    max_steps: Integer = 10_000_000,
    adjoint: diffrax.AbstractAdjoint | None = None,
) -> Trajectory:
    """Solve the flow's equation for x(t), where `grad` and `hess` are those of f and x(t0) = x0.

    From plain Python it computes in float64. It also works under `jit`, `vmap` and `grad`, in the caller's precision,
    and has derivatives in every number. Steps land on every time at which a coefficient jumps or has a kink.

    Args:
        flow: The equation, with its parameters.
        f: The objective `f(x, *args)`, written with `jax.numpy`. It returns one real number.
        x0: The start: a number, an array or a pytree of them.
        t1: The end time. By default it is the last of `ts`.
        ts: The times to save, in rising order. By default they are 501 even times from `t0` to `t1`.
        t0: The start time.
        v0: The velocity at the start of a second-order flow, shaped like x0. By default it is 0.
        rtol: The relative error allowed in a step: by default 1e-9, finer with a small `gtol`, and 1e-5 in float32.
        atol: The absolute error allowed in a step. By default it is rtol/10, and less for a state that stays small.
        gtol: End once no entry of the gradient, nor of the velocity of a second-order flow, exceeds this.
        args: Further arguments of f: a tuple, or a single one.
        solver: "auto" is explicit until the flow proves stiff. "explicit", "stiff" or a diffrax solver fixes it.
        dt: A fixed step, without error control.
        max_step: A bound on the step that adapts.
        max_steps: A bound on the number of steps, counting those that are rejected.
        adjoint: `diffrax.ForwardMode()` for `jax.jacfwd` and `jax.jvp`. The default serves reverse mode, and
            `diffrax.RecursiveCheckpointAdjoint(n)` gives that n checkpoints in place of 128.

    Returns:
        A `Trajectory`. A path that diverges, leaves the domain of f or runs out of steps does not raise: the result
        holds its true part, and `status` names the cause.

    Raises:
        TypeError: An argument has the wrong type, neither `t1` nor `ts` is given, JAX cannot trace f, or forward
            mode lacks its `adjoint`.
        ValueError: A number is out of range; f, its gradient or the equation is not finite at the start; or a
            derivative would pass through a jump that depends on the state.

    Example:
        >>> import flows
        >>> path = flows.simulate(flows.gradient_flow(), lambda x: x**2 / 2, 1.0, t1=1)
        >>> print(f"{path.x:.6f}", path.status)  # exp(−1)
        0.367879 finished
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
        between = Retracing(system, settings, solver, from_python.room_for(system, times), np.asarray(path.ts), steps)
    else:
        path = under_trace.integrate(system, times, settings, solver, loops)
        count, code, steps = path.outcome
        valid, between = cast(np.ndarray, jnp.arange(len(times)) < count), None  # traced, as the columns are
    ts, ys, values, velocities, _ = cast(_Columns, path)
    states, begin = dict(zip(flow.form.state, ys, strict=True)), {words.x0: start}
    origin = Origin(flow, objective, states, begin, (settings.rtol, settings.atol), between=between)
    points = layout.unflatten(ys[0])
    return Trajectory(ts, points, values, valid, code, steps, layout.unflatten(velocities), origin=origin)


def _check_start(flow: Flow, t0: Scalar, velocity: Array | None) -> None:
    if velocity is None:
        return
    if not any(begin.has(words.v0) for begin in flow.form.start):
        raise ValueError(f"{flow.name} fixes its own starting velocity; leave out v0")
    if flow.form.pole != 0 and not (is_traced(t0) or is_traced(velocity)) and t0 == 0 and velocity.any():
        friction = value_of(flow.form.pole, flow.params)
        if is_traced(friction) or friction != 0:
            raise ValueError("with friction r/t a path from t0=0 must start at rest; leave out v0, or use t0 > 0")
