"""Running a method for a fixed number of steps."""

from collections.abc import Callable, Mapping
from typing import Generic, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
import sympy

from flows._xla.compiling import compiled, rounded_length, single_kernel
from flows._xla.parcel import Parcel
from flows.language import vocabulary as words
from flows.language.parameters import count, is_traced
from flows.language.printing import text
from flows.numeric.arrays import Integer, ObjectiveFunction, PyTree
from flows.numeric.growth import Limits
from flows.numeric.objective import Objective, read_problem
from flows.numeric.precision import double_precision, is_eager
from flows.numeric.slices import Slices
from flows.numeric.tracing.user_function import UserFunction
from flows.status import Status
from flows.trajectory import Origin, Trajectory

from ..method import Method
from ..sequences import k, xs
from .interface import Iterate, Solver, Stepper, take_slice, verdict
from .recurrence_stepper import RecurrenceStepper, make_stepper, refuse_singular_start, require_method
from .sensitivity import forward_only, unless_lagging

MAX_STEPS = 2**31 - 2
MAX_SAVED = 2**31  # numbers
_POINT = xs[k]
A = TypeVar("A", jax.Array, np.ndarray)


class _Row(NamedTuple, Generic[A]):
    """What is saved of one iterate."""

    x: A | None  # None with `keep=`
    value: A
    details: Mapping[str, A]
    kept: PyTree


class _Record(NamedTuple, Generic[A]):
    """What a run leaves behind, in flat vectors."""

    rows: _Row[A]
    indices: A  # the number of the iterate in each row
    valid: A  # which rows hold a new point
    last: A  # the last real point, if the rows do not hold it
    first_state: tuple[A, ...]  # of a recurrence, apart from x0
    taken: Integer
    code: Integer


class _Progress(NamedTuple):
    """The state of a run from plain Python, apart from the rows that it has saved."""

    iterate: Iterate
    number: jax.Array  # of that iterate
    last: jax.Array | None  # the point before, if the rows do not hold it
    limits: Limits


@double_precision
def run(
    method: Method | Solver,
    f: ObjectiveFunction,
    x0: PyTree,
    steps: int,
    *,
    args: PyTree = (),
    v0: PyTree | None = None,
    state: Mapping[sympy.Indexed, PyTree] | None = None,
    every: int = 1,
    keep: Callable[[PyTree], PyTree] | None = None,
) -> Trajectory:
    """Take a fixed number of steps of a method.

    JAX can differentiate the result in every input: in both modes for a recurrence, and in forward mode for a solver
    with a step search.

    Args:
        method: A `Method`, or a solver such as `arc_bfgs()`.
        f: The objective `f(x, *args)`, written with `jax.numpy`, which returns one real number.
        x0: The start: a number, an array or a pytree of arrays.
        steps: How many steps to take.
        args: Further arguments of f. Anything but a tuple is one argument.
        v0: The starting velocity, shaped like x0, for a method that has one. The default is rest.
        state: Other entries of the state at k = 0, such as `{xs[k - 1]: earlier}`.
        every: Save only the iterates whose numbers are multiples of this, and the last.
        keep: A function of an iterate. Its results are saved as `kept`, and `xs` then holds only the last iterate.

    Returns:
        A `Trajectory`, with iterate k at the time t0 + k·h. A run that diverges or leaves the domain of f stops at
        its last real point, with `success` false and a `status` that names the cause.

    Raises:
        TypeError: If an argument is of the wrong kind, or JAX cannot trace f.
        ValueError: If a count is out of range, the method has no such `v0` or `state`, f does not return one real
            number, or the start is not finite. Under `jit`, `vmap` or `grad`, a bad start is a status.

    Example:
        >>> import discretize
        >>> discretize.run(discretize.gradient_descent(0.25), lambda x: x**2, 1.0, steps=3).xs.tolist()
        [1.0, 0.5, 0.25, 0.125]
    """
    require_method(method)
    steps, every = count(steps, "steps"), count(every, "every", minimum=1)
    objective, start = read_problem(f, x0, args)
    layout = objective.layout
    if steps > MAX_STEPS or _row_count(steps, every) * (1 if keep else layout.size) > MAX_SAVED:
        raise ValueError(f"steps={steps} is too many to run or save (the limits are 2**31); use every= or keep=")
    stepper = make_stepper(method, layout, needs_gradient=False, v0=v0, state=state)
    summary = None if keep is None else UserFunction.of(keep).traced(layout.example)

    if is_eager():
        record = _run_from_python(stepper, objective, start, summary, steps, every)
        if record.taken == 0 and record.code != Status.FINISHED.code:
            objective.refuse_bad_start(start)
            refuse_singular_start(method)
    else:
        record = _run_traced(stepper, objective, start, summary, steps, every)
        if isinstance(method, Solver):
            rows, last = forward_only((record.rows, record.last), method.name)
            record = record._replace(rows=rows, last=last)
    return _trajectory(record, method, stepper, objective, start, every)


def _row_count(steps: int, every: int) -> int:
    return -(-steps // every) + 1


def _trajectory(
    record: _Record[np.ndarray],
    method: Method | Solver,
    stepper: Stepper,
    objective: Objective,
    x0: np.ndarray,
    every: int,
) -> Trajectory:
    """The record in the shape of the user's x0, with the flat states that `check` works from."""
    rows, layout = record.rows, objective.layout
    states = {} if rows.x is None else {_POINT: rows.x}
    start, details = {words.x0: x0}, dict(rows.details)
    if isinstance(stepper, RecurrenceStepper) and rows.x is not None:
        states |= {entry: details[text(entry)] for entry in stepper.plan.recorded}
        start |= dict(zip(stepper.plan.recurrence.state[1:], record.first_state, strict=True))
        details = {name: layout.unflatten(column) for name, column in details.items()}
    h, t0 = (value if is_traced(value) else float(value) for value in (method.h, method.t0))
    return Trajectory(
        ts=record.indices * h + t0,
        xs=layout.unflatten(record.last[None] if rows.x is None else rows.x),
        values=rows.value,
        valid=record.valid,
        code=record.code,
        steps=record.taken,
        kept=rows.kept,
        details=details,
        origin=Origin(method, objective, states, start, every=every),
    )


def _row(objective: Objective, iterate: Iterate, summary: UserFunction | None) -> _Row:
    if summary is None:
        return _Row(iterate.x, iterate.value, iterate.details, None)
    scalars = {name: detail for name, detail in iterate.details.items() if jnp.ndim(detail) == 0}
    return _Row(None, iterate.value, scalars, summary(objective.layout.unflatten(iterate.x)))


def _begin(stepper: Stepper, objective: Objective, x0: jax.Array) -> tuple[Iterate, Limits, tuple[jax.Array, ...]]:
    """The first iterate, the limits on growth, and the rest of a recurrence's first state."""
    first = stepper.start(objective, x0)
    gradient = first.gradient
    earlier: tuple[jax.Array, ...] = ()
    if isinstance(stepper, RecurrenceStepper):
        state = stepper.state_of(first)
        earlier = tuple(state[entry] for entry in stepper.plan.recurrence.state[1:])
        gradient = next((vector for entry, vector in state.items() if isinstance(entry, words.grad)), None)
    limits = Limits.at(first.x, first.value, gradient)
    code = jnp.where(verdict(first, limits) == Status.RUNNING.code, first.code, Status.BAD_START.code)
    return first._replace(code=code), limits, earlier


def _outcome(taken: jax.Array, code: jax.Array, complete: jax.Array | bool = True) -> jax.Array:
    """The steps taken and the status code, in one array."""
    return jnp.stack([taken, jnp.where((code == Status.RUNNING.code) & complete, Status.FINISHED.code, code)])


def _run_from_python(
    stepper: Stepper, objective: Objective, x0: np.ndarray, summary: UserFunction | None, steps: int, every: int
) -> _Record[np.ndarray]:
    """Run in slices, between which the user can interrupt, and keep only the rows of real points."""
    capacity = rounded_length(_row_count(steps, every), min(2048, 2**15 // objective.layout.size))
    task = (stepper, objective, summary, steps, None if every == 1 else every)
    quick = objective.facts.modest

    report, parcel, saved = _first_slice(*task, x0, capacity=capacity, quick=quick)
    last, outcome, first_state = report.open()
    taken, code = outcome.tolist()
    if code == Status.RUNNING.code:
        progress = parcel.open()
        with Slices("run", total=steps) as slices:
            while code == Status.RUNNING.code:
                report, progress, saved = _later_slice(*task, progress, saved, slices.next_budget(taken), quick=quick)
                last, outcome = report.open()
                taken, code = outcome.tolist()

    filled = _row_count(taken, every)
    rows = jax.tree.map(lambda column: np.asarray(column)[:filled], saved)
    indices = np.arange(filled, dtype=float) if every == 1 else np.minimum(np.arange(filled) * every, taken)
    return _Record(rows, indices, np.ones(filled, bool), last, first_state, taken, code)


@compiled("capacity")
def _first_slice(
    stepper: Stepper,
    objective: Objective,
    summary: UserFunction | None,
    steps: Integer,
    every: Integer | None,
    x0: jax.Array,
    *,
    capacity: int,
) -> tuple[Parcel, Parcel, _Row]:
    first, limits, earlier = _begin(stepper, objective, x0)
    empty = jax.tree.map(
        lambda a: jnp.zeros((capacity, *jnp.shape(a)), jnp.result_type(a)), _row(objective, first, summary)
    )
    progress = _Progress(first, jnp.int32(0), None if summary is None else first.x, limits)
    report, progress, saved = _step_and_save(stepper, objective, summary, steps, every, progress, empty, None)
    return Parcel.of((*report, earlier)), Parcel.of(progress), saved


@compiled(donate=("saved",))
def _later_slice(
    stepper: Stepper,
    objective: Objective,
    summary: UserFunction | None,
    steps: Integer,
    every: Integer | None,
    progress: _Progress,
    saved: _Row,
    budget: int,
) -> tuple[Parcel, _Progress, _Row]:
    report, progress, saved = _step_and_save(stepper, objective, summary, steps, every, progress, saved, budget)
    return Parcel.of(report), progress, saved


def _step_and_save(
    stepper: Stepper,
    objective: Objective,
    summary: UserFunction | None,
    steps: Integer,
    every: Integer | None,
    progress: _Progress,
    saved: _Row,
    budget: int | None,
) -> tuple[tuple[jax.Array | None, jax.Array], _Progress, _Row]:
    """Step until the budget is spent, the run is complete or a step fails. The first result is for the caller."""

    def save(saved: _Row, progress: _Progress) -> _Row:
        row = _row(objective, progress.iterate, summary)
        index = jnp.uint32(progress.number if every is None else (progress.number + every - 1) // every)
        return jax.tree.map(lambda column, new: jax.lax.dynamic_update_index_in_dim(column, new, index, 0), saved, row)

    def keep_going(carry: tuple[_Progress, _Row]) -> jax.Array:
        iterate, index, _, limits = carry[0]
        return (verdict(iterate, limits) == Status.RUNNING.code) & (index < steps)

    def step(carry: tuple[_Progress, _Row]) -> tuple[_Progress, _Row]:
        # Saving before the step means that an iterate which fails the loop's test is never saved.
        progress, saved = carry
        iterate, index, _, limits = progress
        last = None if summary is None else iterate.x
        return _Progress(stepper.step(objective, iterate), index + 1, last, limits), save(saved, progress)

    progress, saved = single_kernel(
        lambda carry: take_slice(objective, keep_going, step, carry, budget), (progress, saved)
    )

    # The loop has neither judged nor saved the iterate at which it stopped.
    end, index, last, limits = progress
    code = verdict(end, limits)
    real = code == Status.RUNNING.code
    saved = jax.lax.cond(real, lambda: save(saved, progress), lambda: saved)
    last = None if last is None else jnp.where(real, end.x, last)
    taken = jnp.where(real, index, jnp.maximum(index - 1, 0))
    return (last, _outcome(taken, code, index >= steps)), progress, saved


def _run_traced(
    stepper: Stepper, objective: Objective, x0: np.ndarray, summary: UserFunction | None, steps: int, every: int
) -> _Record[np.ndarray]:
    """Fill every row. Those after a failure repeat the last real point."""
    rows, last, first_state, (taken, code) = _fixed_length(stepper, objective, x0, summary, steps=steps, every=every)
    planned = jnp.arange(_row_count(steps, every)) * every
    indices = jnp.minimum(planned, taken).astype(objective.layout.dtype)
    record = _Record(rows, indices, planned < taken + every, last, first_state, taken, code)
    return cast("_Record[np.ndarray]", record)  # a `Trajectory` is typed as plain Python sees it


@compiled("steps", "every")
def _fixed_length(
    stepper: Stepper, objective: Objective, x0: jax.Array, summary: UserFunction | None, *, steps: int, every: int
) -> tuple[_Row, jax.Array, tuple[jax.Array, ...], jax.Array]:
    """The whole run as a scan, which JAX can differentiate in reverse."""
    first, limits, earlier = _begin(stepper, objective, x0)

    def step_if_active(_: Integer, carry: tuple[Iterate, jax.Array]) -> tuple[Iterate, jax.Array]:
        iterate, taken = carry
        active = (iterate.code == Status.RUNNING.code) & (taken < steps)
        new = stepper.step(objective, iterate)
        if new.settled is not None:
            new = new._replace(x=unless_lagging(new.x, new.gradient, first.gradient, new.settled))
        code = jnp.where(active, verdict(new, limits), iterate.code)
        moved = active & (code == Status.RUNNING.code)
        iterate = jax.tree.map(lambda after, before: jnp.where(moved, after, before), new, iterate)
        return iterate._replace(code=code), taken + moved

    def block(carry: tuple[Iterate, jax.Array], _: None) -> tuple[tuple[Iterate, jax.Array], _Row]:
        if every == 1:
            carry = step_if_active(0, carry)
        else:
            carry = jax.lax.fori_loop(0, min(every, steps), step_if_active, carry)
        return carry, _row(objective, carry[0], summary)

    (end, taken), rows = jax.lax.scan(block, (first, jnp.int32(0)), length=_row_count(steps, every) - 1)
    saved = jax.tree.map(lambda a, b: jnp.concatenate([jnp.asarray(a)[None], b]), _row(objective, first, summary), rows)
    return saved, end.x, earlier, _outcome(taken, end.code)
