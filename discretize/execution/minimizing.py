"""Running a method until the gradient is small."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from flows._xla.compiling import compiled, single_kernel
from flows._xla.parcel import Parcel
from flows._xla.reductions import any_of
from flows.language.parameters import count, is_traced
from flows.numeric.arrays import Array, Integer, ObjectiveFunction, PyTree, RealLike, Scalar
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
    x: PyTree
    value: float | Array
    gradient: PyTree
    code: int | Array
    steps: int | Array
    evaluations: int | Array


class Result(_ResultFields, Outcome):
    """Where `minimize` ended. `success` says whether the gradient test holds there, and `status` why it stopped.

    Attributes:
        x: The last real point, shaped like x0.
        value: f at `x`.
        gradient: The gradient at `x`, shaped like x0.
        code: The status as a number, which may be traced or batched.
        steps: How many steps were taken.
        evaluations: How many gradients were computed, apart from those inside the solve of an implicit step.

    Example:
        >>> import discretize
        >>> result = discretize.minimize(discretize.gradient_descent(0.25), lambda x: x**2, 1.0, max_steps=2)
        >>> result.success, result.status.name, result.value
        (False, 'MAX_STEPS', 0.0625)
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return f"Result({self.status}; value={self.value}, steps={self.steps}, evaluations={self.evaluations})"


@double_precision
def minimize(
    method: Method | Solver,
    f: ObjectiveFunction,
    x0: PyTree,
    gtol: RealLike | None = None,
    max_steps: Integer = 10_000,
    *,
    args: PyTree = (),
) -> Result:
    """Step until no entry of the gradient exceeds `gtol`.

    JAX can differentiate the result in both modes, with respect to `args` and whatever f closes over. The derivative
    is that of the minimiser, so it is 0 in x0 and in the method's parameters. It is NaN without `success`, and that
    of `x` is NaN too unless the Hessian there is positive definite.

    Args:
        method: A `Method`, or a solver such as `arc_bfgs()`.
        f: The objective `f(x, *args)`, written with `jax.numpy`, which returns one real number.
        x0: The start: a number, an array or a pytree of arrays.
        gtol: The tolerance, by default 1e-8, or 1e-4 in float32.
        max_steps: The most steps to take.
        args: Further arguments of f. Anything but a tuple is one argument.

    Returns:
        A `Result`. A run that fails raises nothing: it has its last real point, and a `status` with the cause.

    Raises:
        TypeError: If an argument is of the wrong kind, or JAX cannot trace f.
        ValueError: If a number is out of range, f does not return one real number, or f or its gradient is not
            finite at x0. Under `jit`, `vmap` or `grad`, a bad start is a status.

    Example:
        >>> import discretize
        >>> result = discretize.minimize(discretize.gradient_descent(0.25), lambda x: (x - 3) ** 2, 0.0)
        >>> result.success, round(float(result.x), 6)
        (True, 3.0)
    """
    require_method(method)
    max_steps = max_steps if is_traced(max_steps) else min(count(max_steps, "max_steps"), 2**31 - 1)
    objective, start = read_problem(f, x0, args)
    layout = objective.layout
    threshold = tolerance(gtol, "gtol", layout.dtype, 1e-8, 1e-4)
    objective.warn_if_rounded("gtol", threshold)
    stepper = make_stepper(method, layout, needs_gradient=True)

    if not is_eager():
        x, value, gradient, counts = _in_one_piece(stepper, objective, start, threshold, max_steps)
        return Result(layout.unflatten(x), value, layout.unflatten(gradient), *counts)
    result = _in_slices(stepper, objective, start, threshold, max_steps)
    if result.code == Status.BAD_START.code:
        objective.refuse_bad_start(start)
    return result


class Descent(NamedTuple):
    """The state of a minimisation. `iterate` is always a real point, and its code says whether to go on."""

    iterate: Iterate
    steps: jax.Array
    limits: Limits

    @property
    def running(self) -> jax.Array:
        return self.iterate.code == Status.RUNNING.code


def begin(stepper: Stepper, objective: Objective, x0: jax.Array, gtol: Scalar, max_steps: Integer) -> Descent:
    """The descent at x0, which may have ended already."""
    first = stepper.start(objective, x0)
    limits = Limits.at(first.x, first.value, first.gradient)
    code = jnp.where(_fault(first, limits) == Status.RUNNING.code, first.code, Status.BAD_START.code)
    return _stop_if_done(Descent(first._replace(code=code, details={}), jnp.int32(0), limits), gtol, max_steps)


def proceed(stepper: Stepper, objective: Objective, descent: Descent, gtol: Scalar, max_steps: Integer) -> Descent:
    """The descent after one more step. If that fails, it stays at its point and has the code of the failure."""
    old = descent.iterate
    new = stepper.step(objective, old)
    code = _fault(new, descent.limits)
    if new.settled is not None:  # but the gradient test failed there
        code = jnp.where(new.settled & (code == Status.RUNNING.code), Status.SEARCH_FAILED.code, code)

    moved = code == Status.RUNNING.code
    x = jnp.where(moved, new.x, old.x)
    value = jnp.where(moved, new.value, old.value)
    gradient = jnp.where(moved, new.gradient, old.gradient)
    iterate = new._replace(x=x, value=value, gradient=gradient, code=code, details={})
    return _stop_if_done(Descent(iterate, descent.steps + moved, descent.limits), gtol, max_steps)


def _fault(iterate: Iterate, limits: Limits) -> jax.Array:
    code = verdict(iterate, limits)
    undefined = (code == Status.RUNNING.code) & any_of(~jnp.isfinite(iterate.gradient))
    return jnp.where(undefined, Status.LEFT_DOMAIN.code, code)


def _stop_if_done(descent: Descent, gtol: Scalar, max_steps: Integer) -> Descent:
    iterate = descent.iterate
    code = jnp.where(descent.steps >= max_steps, Status.MAX_STEPS.code, Status.RUNNING.code)
    too_steep = any_of(~(jnp.abs(iterate.gradient) <= gtol))
    code = jnp.where(too_steep, code, Status.CONVERGED.code)
    return descent._replace(iterate=iterate._replace(code=jnp.where(descent.running, code, iterate.code)))


def _ending(descent: Descent) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    end = descent.iterate
    return end.x, end.value, end.gradient, jnp.stack([end.code, descent.steps, end.evaluations])


def _in_slices(stepper: Stepper, objective: Objective, x0: Array, gtol: Scalar, max_steps: Integer) -> Result:
    quick = objective.facts.modest
    ending, parcel = _slice(stepper, objective, x0, gtol, max_steps, None, None, quick=quick)
    x, value, gradient, counts = ending.open()
    if counts[0] == Status.RUNNING.code:
        assert isinstance(parcel, Parcel)
        descent = parcel.open()
        with Slices("minimize", total=int(max_steps)) as slices:
            while counts[0] == Status.RUNNING.code:
                budget = slices.next_budget(int(counts[1]))
                ending, descent = _slice(stepper, objective, None, gtol, max_steps, descent, budget, quick=quick)
                x, value, gradient, counts = ending.open()
    unflatten = objective.layout.unflatten
    return Result(unflatten(np.array(x)), float(value), unflatten(np.array(gradient)), *counts.tolist())


@compiled()
def _slice(
    stepper: Stepper,
    objective: Objective,
    x0: jax.Array,
    gtol: Scalar,
    max_steps: Integer,
    earlier: Descent | None,
    budget: int | None,
) -> tuple[Parcel, Descent | Parcel]:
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
def _in_one_piece(
    stepper: Stepper, objective: Objective, x0: jax.Array, gtol: Scalar, max_steps: Integer
) -> tuple[jax.Array, ...]:
    def descend(x0: jax.Array) -> tuple[jax.Array, ...]:
        end = jax.lax.while_loop(
            lambda descent: descent.running,
            lambda descent: proceed(stepper, objective, descent, gtol, max_steps),
            begin(stepper, objective, x0, gtol, max_steps),
        )
        return _ending(end)

    return differentiable_minimum(objective, lambda: single_kernel(descend, x0))
