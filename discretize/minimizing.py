"""Running a method until the gradient is small."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from flows.compiling import compiled, single_kernel
from flows.growth import value_limit
from flows.objective import Objective, read_problem
from flows.parameters import count, is_traced
from flows.precision import double_precision, is_eager, tolerance
from flows.reductions import any_of
from flows.status import Status
from flows.trajectory import status_of, succeeded

from .method import Method
from .stepper import Iterate, Solver, Stepper, verdict
from .stepping import make_stepper, require_method


class Result(NamedTuple):
    """Where `minimize` ended. `value` and `gradient` belong to `x`; `evaluations` counts gradients."""

    x: Any
    value: Any
    gradient: Any
    code: Any
    steps: Any
    evaluations: Any

    @property
    def status(self) -> Any:
        """A `Status` that names why it ended, or its code if that is traced or batched."""
        return status_of(self.code)

    @property
    def success(self) -> Any:
        """Whether the gradient test holds at `x`."""
        return succeeded(self.code)

    def __repr__(self) -> str:
        return f"Result({self.status}; value={self.value}, steps={self.steps}, evaluations={self.evaluations})"


@double_precision
def minimize(
    method: Method | Solver,
    f: Callable[..., Any],
    x0: Any,
    gtol: Any = None,
    max_steps: Any = 10_000,
    *,
    args: Any = (),
) -> Result:
    """Step until no entry of the gradient exceeds `gtol`, by default 1e-8 (1e-4 in float32)."""
    require_method(method)
    max_steps = max_steps if is_traced(max_steps) else min(count(max_steps, "max_steps"), 2**31 - 1)
    objective, start = read_problem(f, x0, args)
    layout = objective.layout
    gtol = tolerance(gtol, "gtol", layout.dtype, 1e-8, 1e-4)
    objective.warn_if_rounded("gtol", gtol)
    stepper = make_stepper(method, layout, needs_gradient=True)
    x, value, gradient, counts = _descend(stepper, objective, start, gtol, max_steps, quick=objective.facts.modest)
    if is_eager():
        x, value, gradient, counts = np.array(x), float(value), np.array(gradient), np.asarray(counts).tolist()
        if counts[0] == Status.BAD_START.code:
            objective.refuse_bad_start(start)
    return Result(layout.unflatten(x), value, layout.unflatten(gradient), *counts)


class Descent(NamedTuple):
    """The state of a minimisation. `iterate` is always a real point, and its code says whether to go on."""

    iterate: Iterate
    steps: jax.Array
    limit: jax.Array

    @property
    def running(self) -> jax.Array:
        return self.iterate.code == Status.RUNNING.code


def begin(stepper: Stepper, objective: Objective, x0: jax.Array, gtol: Any, max_steps: Any) -> Descent:
    first = stepper.start(objective, x0)
    limit = value_limit(first.value)
    code = jnp.where(_fault(first, limit) == Status.RUNNING.code, first.code, Status.BAD_START.code)
    return _stop_if_done(Descent(first._replace(code=code, details={}), jnp.int32(0), limit), gtol, max_steps)


def proceed(stepper: Stepper, objective: Objective, descent: Descent, gtol: Any, max_steps: Any) -> Descent:
    old = descent.iterate
    new = stepper.step(objective, old)
    code = _fault(new, descent.limit)
    if new.settled is not None:  # but the gradient test failed there
        code = jnp.where(new.settled & (code == Status.RUNNING.code), Status.SEARCH_FAILED.code, code)
    moved = code == Status.RUNNING.code
    x, value, gradient = (jnp.where(moved, after, before) for after, before in zip(new[:3], old[:3], strict=True))
    iterate = new._replace(x=x, value=value, gradient=gradient, code=code, details={})
    return _stop_if_done(Descent(iterate, descent.steps + moved, descent.limit), gtol, max_steps)


def _fault(iterate: Iterate, limit: jax.Array) -> jax.Array:
    code = verdict(iterate, limit)
    undefined = (code == Status.RUNNING.code) & any_of(~jnp.isfinite(iterate.gradient))
    return jnp.where(undefined, Status.LEFT_DOMAIN.code, code)


def _stop_if_done(descent: Descent, gtol: Any, max_steps: Any) -> Descent:
    iterate = descent.iterate
    code = jnp.where(descent.steps >= max_steps, Status.MAX_STEPS.code, Status.RUNNING.code)
    code = jnp.where(any_of(~(jnp.abs(iterate.gradient) <= gtol)), code, Status.CONVERGED.code)
    return descent._replace(iterate=iterate._replace(code=jnp.where(descent.running, code, iterate.code)))


@compiled(nested=True)
def _descend(stepper: Stepper, objective: Objective, x0: jax.Array, gtol: Any, max_steps: Any) -> tuple[Any, ...]:
    def descend(x0: jax.Array) -> tuple[Any, ...]:
        end, steps, _ = jax.lax.while_loop(
            lambda descent: descent.running,
            lambda descent: proceed(stepper, objective, descent, gtol, max_steps),
            begin(stepper, objective, x0, gtol, max_steps),
        )
        return end.x, end.value, end.gradient, jnp.stack([end.code, steps, end.evaluations])

    return single_kernel(descend, x0)
