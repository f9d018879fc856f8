"""Running a method for a fixed number of steps."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from flows._xla.compiling import compiled, rounded_length, single_kernel
from flows._xla.parcel import Parcel
from flows.language import vocabulary as words
from flows.language.parameters import count, is_traced
from flows.language.printing import text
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


class _Row(NamedTuple):
    """What is saved of one iterate."""

    x: Any
    value: Any
    details: Any
    kept: Any


class _Progress(NamedTuple):
    """The state of a run from plain Python, apart from the rows that it has saved."""

    iterate: Iterate
    number: jax.Array  # of that iterate
    last: jax.Array | None  # the point before, if the rows do not hold it
    limits: Limits


@double_precision
def run(
    method: Method | Solver,
    f: Callable[..., Any],
    x0: Any,
    steps: int,
    *,
    args: Any = (),
    v0: Any = None,
    state: Mapping[Any, Any] | None = None,
    every: int = 1,
    keep: Callable[[Any], Any] | None = None,
) -> Trajectory:
    """Take `steps` steps on `f(x, *args)`, from rest at x0 unless `v0` or entries of the `state` are given.

    `every=m` saves each m-th iterate and the last. `keep=g` saves g(x) as `kept` in place of the iterates, of which
    `xs` then holds only the last. A run that diverges or leaves the domain of f stops there, with `success` false.

    JAX can differentiate the result in every input: in both modes for a recurrence, and in forward mode for a solver
    with a step search.
    """
    require_method(method)
    steps, every = count(steps, "steps"), count(every, "every", minimum=1)
    objective, start = read_problem(f, x0, args)
    layout = objective.layout
    rows = -(-steps // every) + 1
    if steps > MAX_STEPS or rows * (1 if keep else layout.size) > MAX_SAVED:
        raise ValueError(f"steps={steps} is too many to run or save (the limits are 2**31); use every= or keep=")
    stepper = make_stepper(method, layout, needs_gradient=False, v0=v0, state=state)
    summary = None if keep is None else UserFunction.of(keep).traced(layout.example)
    if is_eager():
        capacity = rounded_length(rows, min(2048, 2**15 // layout.size))
        stride = None if every == 1 else every
        saved, last, first, (taken, code) = _in_slices(stepper, objective, start, summary, steps, stride, capacity)
        if taken == 0 and code != Status.FINISHED.code:
            objective.refuse_bad_start(start)
            refuse_singular_start(method)
        rows = -(-taken // every) + 1
        saved, valid = jax.tree.map(lambda column: column[:rows], saved), np.ones(rows, bool)
        indices = np.arange(rows, dtype=float) if every == 1 else np.minimum(np.arange(rows) * every, taken)
    else:
        saved, last, first, (taken, code) = _fixed_length(stepper, objective, start, summary, steps=steps, every=every)
        if isinstance(method, Solver):
            saved, last = forward_only((saved, last), method.name)
        valid = jnp.arange(rows) * every < taken + every
        indices = jnp.minimum(jnp.arange(rows) * every, taken).astype(layout.dtype)
    states, begin, details = {_POINT: saved.x}, {words.x0: start}, dict(saved.details)
    if isinstance(stepper, RecurrenceStepper) and keep is None:
        states |= {entry: details[text(entry)] for entry in stepper.plan.recorded}
        details = {name: layout.unflatten(column) for name, column in details.items()}
        begin |= dict(zip(stepper.plan.recurrence.state[1:], first, strict=True))
    h, t0 = (value if is_traced(value) else float(value) for value in (method.h, method.t0))
    ts = indices * h + t0
    points = layout.unflatten(saved.x if keep is None else last[None])
    origin = Origin(method, objective, states if keep is None else {}, begin, every=every)
    return Trajectory(ts, points, saved.value, valid, code, taken, None, saved.kept, details, origin)


def _row(objective: Objective, iterate: Iterate, summary: UserFunction | None) -> _Row:
    if summary is None:
        return _Row(iterate.x, iterate.value, iterate.details, None)
    scalars = {name: detail for name, detail in iterate.details.items() if jnp.ndim(detail) == 0}
    return _Row(None, iterate.value, scalars, summary(objective.layout.unflatten(iterate.x)))


def _begin(stepper: Stepper, objective: Objective, x0: jax.Array) -> tuple[Iterate, Limits, tuple[Any, ...]]:
    """The first iterate, the limits on growth, and the rest of a recurrence's first state."""
    first = stepper.start(objective, x0)
    gradient = first.gradient
    earlier: tuple[Any, ...] = ()
    if isinstance(stepper, RecurrenceStepper):
        state = stepper.state_of(first)
        earlier = tuple(map(state.get, stepper.plan.recurrence.state[1:]))
        gradient = next((vector for entry, vector in state.items() if isinstance(entry, words.grad)), None)
    limits = Limits.at(first.x, first.value, gradient)
    code = jnp.where(verdict(first, limits) == Status.RUNNING.code, first.code, Status.BAD_START.code)
    return first._replace(code=code), limits, earlier


def _outcome(taken: jax.Array, code: jax.Array, complete: jax.Array | bool = True) -> jax.Array:
    return jnp.stack([taken, jnp.where((code == Status.RUNNING.code) & complete, Status.FINISHED.code, code)])


def _in_slices(
    stepper: Stepper,
    objective: Objective,
    x0: jax.Array,
    summary: UserFunction | None,
    steps: int,
    every: int | None,
    capacity: int,
) -> tuple[_Row, Any, tuple[np.ndarray, ...], list[Any]]:
    task, quick = (stepper, objective, summary, steps, every), objective.facts.modest
    report, parcel, saved = _first_slice(*task, x0, capacity=capacity, quick=quick)
    last, outcome, earlier = report.open()
    if outcome[1] == Status.RUNNING.code:
        progress = parcel.open()
        with Slices("run", total=steps) as slices:
            while outcome[1] == Status.RUNNING.code:
                budget = slices.next_budget(int(outcome[0]))
                report, progress, saved = _later_slice(*task, progress, saved, budget, quick=quick)
                last, outcome = report.open()
    return jax.tree.map(np.asarray, saved), last, earlier, outcome.tolist()


@compiled("capacity")
def _first_slice(
    stepper: Stepper, objective: Objective, summary: Any, steps: Any, every: Any, x0: jax.Array, *, capacity: int
) -> tuple[Parcel, Parcel, _Row]:
    first, limits, earlier = _begin(stepper, objective, x0)
    empty = jax.tree.map(
        lambda a: jnp.zeros((capacity, *jnp.shape(a)), jnp.result_type(a)), _row(objective, first, summary)
    )
    progress = _Progress(first, jnp.int32(0), None if summary is None else first.x, limits)
    report, progress, saved = _advance(stepper, objective, summary, steps, every, progress, empty, None)
    return Parcel.of((*report, earlier)), Parcel.of(progress), saved


@compiled(donate=("saved",))
def _later_slice(
    stepper: Stepper,
    objective: Objective,
    summary: Any,
    steps: Any,
    every: Any,
    progress: _Progress,
    saved: _Row,
    budget: int,
) -> tuple[Parcel, _Progress, _Row]:
    report, progress, saved = _advance(stepper, objective, summary, steps, every, progress, saved, budget)
    return Parcel.of(report), progress, saved


def _advance(
    stepper: Stepper,
    objective: Objective,
    summary: Any,
    steps: Any,
    every: Any,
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
    end, index, last, limits = progress
    code = verdict(end, limits)
    real = code == Status.RUNNING.code
    saved = jax.lax.cond(real, lambda: save(saved, progress), lambda: saved)
    last = None if last is None else jnp.where(real, end.x, last)
    taken = jnp.where(real, index, jnp.maximum(index - 1, 0))
    return (last, _outcome(taken, code, index >= steps)), progress, saved


@compiled("steps", "every")
def _fixed_length(
    stepper: Stepper, objective: Objective, x0: jax.Array, summary: Any, *, steps: int, every: int
) -> tuple[_Row, Any, tuple[Any, ...], jax.Array]:
    """The whole run as a scan, which JAX can differentiate in reverse."""
    first, limits, earlier = _begin(stepper, objective, x0)

    def advance(_: Any, carry: tuple[Iterate, jax.Array]) -> tuple[Iterate, jax.Array]:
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
        carry = advance(0, carry) if every == 1 else jax.lax.fori_loop(0, min(every, steps), advance, carry)
        return carry, _row(objective, carry[0], summary)

    (end, taken), rows = jax.lax.scan(block, (first, jnp.int32(0)), length=-(-steps // every))
    saved = jax.tree.map(lambda a, b: jnp.concatenate([jnp.asarray(a)[None], b]), _row(objective, first, summary), rows)
    return saved, end.x, earlier, _outcome(taken, end.code)
