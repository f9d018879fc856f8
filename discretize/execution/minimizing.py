"""Running a method until the gradient is small."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from flows._xla.compiling import compiled, single_kernel
from flows._xla.parcel import Parcel
from flows._xla.reductions import any_of
from flows.language.parameters import count, is_traced
from flows.numeric.growth import Limits
from flows.numeric.objective import Objective, read_problem
from flows.numeric.outcome import Outcome
from flows.numeric.precision import double_precision, is_eager, tolerance
from flows.numeric.slices import Slices
from flows.status import Status

from ..method import Method
from .interface import Iterate, Solver, Stepper, take_slice, verdict
from .recurrence_stepper import make_stepper, require_method
from .sensitivity import differentiable_minimum


class _ResultFields(NamedTuple):
    x: Any
    value: Any
    gradient: Any
    code: Any
    steps: Any
    evaluations: Any


class Result(_ResultFields, Outcome):
    """Where `minimize` ended. `value` and `gradient` belong to `x`; `evaluations` counts gradients."""

    __slots__ = ()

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
    """Step until no entry of the gradient exceeds `gtol`, by default 1e-8 (1e-4 in float32).

    JAX can differentiate the result in both modes, with respect to `args` and whatever f closes over. The derivative
    is that of the minimiser, so it is 0 in x0 and in the method's parameters. It is NaN without `success`, and that
    of `x` is NaN too unless the Hessian there is positive definite.
    """
    require_method(method)
    max_steps = max_steps if is_traced(max_steps) else min(count(max_steps, "max_steps"), 2**31 - 1)
    objective, start = read_problem(f, x0, args)
    layout = objective.layout
    gtol = tolerance(gtol, "gtol", layout.dtype, 1e-8, 1e-4)
    objective.warn_if_rounded("gtol", gtol)
    stepper = make_stepper(method, layout, needs_gradient=True)
    if is_eager():
        x, value, gradient, counts = _in_slices(stepper, objective, start, gtol, max_steps)
        if counts[0] == Status.BAD_START.code:
            objective.refuse_bad_start(start)
    else:
        x, value, gradient, counts = _in_one_piece(stepper, objective, start, gtol, max_steps)
    return Result(layout.unflatten(x), value, layout.unflatten(gradient), *counts)


class Descent(NamedTuple):
    """The state of a minimisation. `iterate` is always a real point, and its code says whether to go on."""

    iterate: Iterate
    steps: jax.Array
    limits: Limits

    @property
    def running(self) -> jax.Array:
        return self.iterate.code == Status.RUNNING.code


def begin(stepper: Stepper, objective: Objective, x0: jax.Array, gtol: Any, max_steps: Any) -> Descent:
    first = stepper.start(objective, x0)
    limits = Limits.at(first.x, first.value, first.gradient)
    code = jnp.where(_fault(first, limits) == Status.RUNNING.code, first.code, Status.BAD_START.code)
    return _stop_if_done(Descent(first._replace(code=code, details={}), jnp.int32(0), limits), gtol, max_steps)


def proceed(stepper: Stepper, objective: Objective, descent: Descent, gtol: Any, max_steps: Any) -> Descent:
    old = descent.iterate
    new = stepper.step(objective, old)
    code = _fault(new, descent.limits)
    if new.settled is not None:  # but the gradient test failed there
        code = jnp.where(new.settled & (code == Status.RUNNING.code), Status.SEARCH_FAILED.code, code)
    moved = code == Status.RUNNING.code
    x, value, gradient = (jnp.where(moved, after, before) for after, before in zip(new[:3], old[:3], strict=True))
    iterate = new._replace(x=x, value=value, gradient=gradient, code=code, details={})
    return _stop_if_done(Descent(iterate, descent.steps + moved, descent.limits), gtol, max_steps)


def _fault(iterate: Iterate, limits: Limits) -> jax.Array:
    code = verdict(iterate, limits)
    undefined = (code == Status.RUNNING.code) & any_of(~jnp.isfinite(iterate.gradient))
    return jnp.where(undefined, Status.LEFT_DOMAIN.code, code)


def _stop_if_done(descent: Descent, gtol: Any, max_steps: Any) -> Descent:
    iterate = descent.iterate
    code = jnp.where(descent.steps >= max_steps, Status.MAX_STEPS.code, Status.RUNNING.code)
    code = jnp.where(any_of(~(jnp.abs(iterate.gradient) <= gtol)), code, Status.CONVERGED.code)
    return descent._replace(iterate=iterate._replace(code=jnp.where(descent.running, code, iterate.code)))


def _ending(descent: Descent) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    end = descent.iterate
    return end.x, end.value, end.gradient, jnp.stack([end.code, descent.steps, end.evaluations])


def _in_slices(
    stepper: Stepper, objective: Objective, x0: jax.Array, gtol: float, max_steps: int
) -> tuple[np.ndarray, float, np.ndarray, list[int]]:
    quick = objective.facts.modest
    ending, descent = _slice(stepper, objective, x0, gtol, max_steps, None, None, quick=quick)
    x, value, gradient, counts = ending.open()
    if counts[0] == Status.RUNNING.code:
        descent = descent.open()
        with Slices("minimize", total=max_steps) as slices:
            while counts[0] == Status.RUNNING.code:
                budget = slices.next_budget(int(counts[1]))
                ending, descent = _slice(stepper, objective, None, gtol, max_steps, descent, budget, quick=quick)
                x, value, gradient, counts = ending.open()
    return np.array(x), float(value), np.array(gradient), counts.tolist()


@compiled()
def _slice(
    stepper: Stepper,
    objective: Objective,
    x0: jax.Array,
    gtol: float,
    max_steps: int,
    earlier: Descent | None,
    budget: int | None,
) -> tuple[Parcel, Any]:
    """The ending so far, and the state to go on from. Most calls end in the first slice, so its state is a parcel."""

    def descend(earlier: Descent | None) -> Descent:
        return take_slice(
            objective,
            lambda descent: descent.running,
            lambda descent: proceed(stepper, objective, descent, gtol, max_steps),
            earlier or begin(stepper, objective, x0, gtol, max_steps),
            budget,
        )

    descent = single_kernel(descend, earlier)
    return Parcel.of(_ending(descent)), descent if earlier else Parcel.of(descent)


@compiled(nested=True)
def _in_one_piece(stepper: Stepper, objective: Objective, x0: jax.Array, gtol: Any, max_steps: Any) -> tuple[Any, ...]:
    def descend(x0: jax.Array) -> tuple[jax.Array, ...]:
        end = jax.lax.while_loop(
            lambda descent: descent.running,
            lambda descent: proceed(stepper, objective, descent, gtol, max_steps),
            begin(stepper, objective, x0, gtol, max_steps),
        )
        return _ending(end)

    return differentiable_minimum(objective, lambda: single_kernel(descend, x0))
