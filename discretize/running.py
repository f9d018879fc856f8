"""Running a method for a fixed number of steps."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from flows import vocabulary as words
from flows.compiling import compiled, rounded_length, while_loop
from flows.functions import UserFunction
from flows.growth import value_limit
from flows.objective import Objective, read_problem
from flows.parameters import count, is_traced
from flows.parcel import Parcel
from flows.precision import double_precision, is_eager
from flows.printing import text
from flows.status import Status
from flows.trajectory import Origin, Trajectory

from .method import Method
from .sequences import k, xs
from .stepper import Iterate, Solver, Stepper, verdict
from .stepping import RecurrenceStepper, make_stepper, refuse_singular_start, require_method

MAX_STEPS = 2**31 - 2
MAX_SAVED = 2**31  # numbers
_POINT = xs[k]


class _Row(NamedTuple):
    """What is saved of one iterate."""

    x: Any
    value: Any
    details: Any
    kept: Any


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
        result = _until_failure(
            stepper, objective, start, summary, steps, stride, capacity=capacity, quick=objective.facts.modest
        )
        saved, last, first, outcome = result.open()
        taken, code = outcome.tolist()
        if taken == 0 and code != Status.FINISHED.code:
            objective.refuse_bad_start(start)
            refuse_singular_start(method)
        rows = -(-taken // every) + 1
        saved, valid = jax.tree.map(lambda column: column[:rows], saved), np.ones(rows, bool)
        indices = np.arange(rows, dtype=float) if every == 1 else np.minimum(np.arange(rows) * every, taken)
    else:
        saved, last, first, (taken, code) = _fixed_length(stepper, objective, start, summary, steps=steps, every=every)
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


def _begin(stepper: Stepper, objective: Objective, x0: jax.Array) -> tuple[Iterate, jax.Array, tuple[Any, ...]]:
    """The first iterate, the limit on f, and the rest of a recurrence's first state."""
    first = stepper.start(objective, x0)
    limit = value_limit(first.value)
    code = jnp.where(verdict(first, limit) == Status.RUNNING.code, first.code, Status.BAD_START.code)
    earlier: tuple[Any, ...] = ()
    if isinstance(stepper, RecurrenceStepper):
        earlier = tuple(map(stepper.state_of(first).get, stepper.plan.recurrence.state[1:]))
    return first._replace(code=code), limit, earlier


def _outcome(taken: jax.Array, code: jax.Array) -> jax.Array:
    return jnp.stack([taken, jnp.where(code == Status.RUNNING.code, Status.FINISHED.code, code)])


@compiled("capacity")
def _until_failure(
    stepper: Stepper, objective: Objective, x0: jax.Array, summary: Any, steps: Any, every: Any, *, capacity: int
) -> Parcel:
    first, limit, earlier = _begin(stepper, objective, x0)

    def save(saved: _Row, iterate: Iterate, taken: Any) -> _Row:
        row = _row(objective, iterate, summary)
        index = jnp.uint32(taken if every is None else (taken + every - 1) // every)
        return jax.tree.map(lambda column, new: jax.lax.dynamic_update_index_in_dim(column, new, index, 0), saved, row)

    def is_real(iterate: Iterate) -> jax.Array:
        return verdict(iterate, limit) == Status.RUNNING.code

    def body(carry: tuple[Iterate, Any, _Row, Any]) -> tuple[Iterate, Any, _Row, Any]:
        # Saving before the step means that an iterate which fails the loop's test is never saved.
        iterate, index, saved, _ = carry
        last = None if summary is None else iterate.x
        return stepper.step(objective, iterate), index + 1, save(saved, iterate, index), last

    empty = jax.tree.map(
        lambda a: jnp.zeros((capacity, *jnp.shape(a)), jnp.result_type(a)), _row(objective, first, summary)
    )
    carry = (first, jnp.int32(0), empty, None if summary is None else first.x)
    end, index, saved, last = while_loop(lambda carry: is_real(carry[0]) & (carry[1] < steps), body, carry)
    real = is_real(end)
    saved = jax.lax.cond(real, lambda: save(saved, end, index), lambda: saved)
    last = None if last is None else jnp.where(real, end.x, last)
    taken = jnp.where(real, index, jnp.maximum(index - 1, 0))
    return Parcel.of((saved, last, earlier, _outcome(taken, verdict(end, limit))))


@compiled("steps", "every")
def _fixed_length(
    stepper: Stepper, objective: Objective, x0: jax.Array, summary: Any, *, steps: int, every: int
) -> tuple[_Row, Any, tuple[Any, ...], jax.Array]:
    """The same as a scan, which JAX can differentiate in reverse."""
    first, limit, earlier = _begin(stepper, objective, x0)

    def advance(_: Any, carry: tuple[Iterate, jax.Array]) -> tuple[Iterate, jax.Array]:
        iterate, taken = carry
        active = (iterate.code == Status.RUNNING.code) & (taken < steps)
        new = stepper.step(objective, iterate)
        code = jnp.where(active, verdict(new, limit), iterate.code)
        moved = active & (code == Status.RUNNING.code)
        iterate = jax.tree.map(lambda after, before: jnp.where(moved, after, before), new, iterate)
        return iterate._replace(code=code), taken + moved

    def block(carry: tuple[Iterate, jax.Array], _: None) -> tuple[tuple[Iterate, jax.Array], _Row]:
        carry = advance(0, carry) if every == 1 else jax.lax.fori_loop(0, min(every, steps), advance, carry)
        return carry, _row(objective, carry[0], summary)

    (end, taken), rows = jax.lax.scan(block, (first, jnp.int32(0)), length=-(-steps // every))
    saved = jax.tree.map(lambda a, b: jnp.concatenate([jnp.asarray(a)[None], b]), _row(objective, first, summary), rows)
    return saved, end.x, earlier, _outcome(taken, end.code)
