"""Any method as an optax gradient transformation."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
import sympy
from jax.flatten_util import ravel_pytree

from flows import vocabulary as words
from flows.evaluation import Evaluator
from flows.functions import UserFunction
from flows.layout import Layout
from flows.objective import Objective
from flows.printing import text
from flows.status import Status

from .method import Method
from .sequences import k, shift, xs
from .stepper import Solver
from .stepping import RecurrenceStepper, advance, make_stepper, require_method

_POINT, _GRADIENT = xs[k], words.grad(xs[k])


class OptaxState(NamedTuple):
    steps: jax.Array
    memory: Any  # what the method carries from step to step, as flat vectors
    code: jax.Array  # `Status.code` of the last step; after a failure the update is zero


def as_optax(
    method: Method | Solver, value_fn: Callable[..., Any] | None = None, **schedules: Any
) -> optax.GradientTransformationExtraArgs:
    """A transformation whose updates give the iterates of `run`. Its `update` needs `params`.

    Keywords replace the method's parameters by numbers or optax schedules, as in `step=optax.linear_schedule(...)`.
    A method that needs more than the gradient at the parameters calls `value_fn(params, **extra_args)`, given here
    or to `update`.
    """
    require_method(method)

    def current(count: Any) -> Any:
        if not schedules:
            return method
        return method.with_params(**{name: v(count) if callable(v) else v for name, v in schedules.items()})

    def prepare(params: Any, count: Any, function: Any) -> tuple[Any, Objective, jax.Array, Callable[..., Any]]:
        flat, restore = ravel_pytree(params)
        leaves, tree = jax.tree.flatten(params)
        layout = Layout(tree, tuple(map(jnp.shape, leaves)), flat.dtype)
        # A schedule can move a parameter away from zero, and the state must keep its shape when it does.
        stepper = make_stepper(current(count), layout, needs_gradient=True, keep_zeros=True)
        return stepper, Objective(function, layout), flat, restore

    def init(params: Any) -> OptaxState:
        stepper, objective, flat, _ = prepare(params, 0, UserFunction.of(_placeholder))
        shapes = jax.eval_shape(lambda: _first(stepper, objective, flat, flat))
        memory = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), shapes)
        return OptaxState(jnp.zeros((), jnp.int32), memory, jnp.int32(Status.RUNNING.code))

    def update(gradients: Any, state: OptaxState, params: Any = None, **extra: Any) -> tuple[Any, OptaxState]:
        if params is None:
            raise ValueError(f"{method.name} needs the parameters; call update(gradients, state, params)")
        function = extra.pop("value_fn", value_fn)
        stepper, objective, flat, restore = prepare(params, state.steps, _bind(function, extra))
        if function is None and (need := _needs(stepper)):
            raise ValueError(f"{method.name} needs {need}, but optax gives only the gradient at params; pass value_fn=")
        gradient = ravel_pytree(gradients)[0].astype(flat.dtype)
        first = functools.partial(_first, stepper, objective, flat, gradient)
        memory = jax.lax.cond(state.steps == 0, first, lambda: state.memory)
        new, memory, code = _step(stepper, objective, flat, gradient, memory, state.steps)
        change = jnp.where(code == Status.RUNNING.code, new - flat, 0)
        return restore(change), OptaxState(optax.safe_increment(state.steps), memory, jnp.int32(code))

    return optax.GradientTransformationExtraArgs(init, update)


def _placeholder(params: Any) -> Any:
    """Stands in for f where only shapes are wanted."""
    return sum(jnp.sum(leaf) for leaf in jax.tree.leaves(params))


def _bind(function: Callable[..., Any] | None, extra: dict[str, Any]) -> Any:
    """`value_fn` with those extra arguments that it takes. The others are for other parts of the chain."""
    if function is None:
        return _placeholder
    accepted = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values())
    return functools.partial(function, **{n: v for n, v in extra.items() if takes_all or n in accepted})


def _is_plain(stepper: Any) -> bool:
    """Whether a step can be taken from its formulas alone, with the gradient that optax hands over."""
    return isinstance(stepper, RecurrenceStepper) and stepper.metric is None


def _needs(stepper: Any) -> str | None:
    if not _is_plain(stepper):
        return "f itself"
    formulas = sympy.Tuple(*stepper.plan.recurrence.solved.values())
    inherited = {shift(_GRADIENT, -lag) for lag in range(len(stepper.plan.recurrence.state))}
    others = formulas.atoms(words.grad, words.hess, words.dgrad) - inherited
    return text(min(others, key=str)) if others else None


def _remembered(stepper: RecurrenceStepper) -> list[sympy.Expr]:
    """The state and the gradients of earlier steps. Other gradients are taken afresh, since f may be a new batch."""
    carried = stepper.plan.carried
    return [e for e in carried if e != _POINT and (e.is_Indexed or shift(e, 1) in carried)]


def _first(stepper: Any, objective: Objective, x: jax.Array, gradient: jax.Array) -> Any:
    if not _is_plain(stepper):
        return stepper.start(objective, x)
    evaluate = stepper.evaluator(objective, {words.x0: x, words.grad(words.x0): gradient}, None)
    return x if stepper.plan.reads_start else None, [
        evaluate.vector(stepper.plan.start[e]) for e in _remembered(stepper)
    ]


def _step(stepper: Any, objective: Objective, x: jax.Array, gradient: jax.Array, memory: Any, count: Any) -> Any:
    if not _is_plain(stepper):
        here = memory._replace(x=x, value=objective.value(x), gradient=gradient, code=jnp.int32(Status.RUNNING.code))
        iterate = stepper.step(objective, here)
        failed = iterate.code != Status.RUNNING.code
        return iterate.x, jax.tree.map(lambda a, b: jnp.where(failed, a, b), here, iterate), iterate.code
    start, values = memory
    entries = _remembered(stepper)
    known = dict(zip(entries, values, strict=True)) | {_POINT: x, _GRADIENT: gradient, words.x0: start}
    evaluate: Evaluator = stepper.evaluator(objective, known | {k: count.astype(x.dtype)}, None)
    code = advance(stepper.plan, evaluate)
    failed = code != Status.RUNNING.code
    kept = [jnp.where(failed, old, evaluate(shift(entry, 1))) for entry, old in zip(entries, values, strict=True)]
    return evaluate(xs[k + 1]), (start, kept), code
