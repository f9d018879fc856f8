"""Any method as an optax gradient transformation."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
import sympy

from flows.language import vocabulary as words
from flows.language.printing import text
from flows.numeric.arrays import PyTree
from flows.numeric.layout import Layout
from flows.numeric.objective import Objective
from flows.status import Status

from ..execution.interface import Iterate, Solver, Stepper
from ..execution.plan import Plan, make_plan
from ..execution.recurrence_stepper import Memory, RecurrenceStepper, make_stepper, require_method
from ..method import Method
from ..sequences import k, xs
from .increments import in_increments
from .optax_objectives import Loss, Tangent, bind
from .parameter_tree import ParameterTree

_RUNNING = Status.RUNNING.code
_ONE_NUMBER = (jax.tree.structure(0), ((),))


class OptaxState(NamedTuple):
    """The state of the transformation that `as_optax` gives."""

    steps: jax.Array  # calls of `update`, which schedules count
    taken: jax.Array  # those that did not fail, which the method's k counts
    vectors: tuple[optax.Params, ...]  # what a recurrence remembers, such as a velocity, shaped like the parameters
    memory: optax.OptState  # that of a metric or a search, on the flattened parameters
    code: jax.Array  # `Status.code` of the last step; after a failure the update is zero


class _Position(NamedTuple):
    """Where one block of the parameters stands before a step."""

    x: jax.Array
    gradient: jax.Array
    vectors: tuple[jax.Array, ...]
    memory: optax.OptState


def as_optax(
    method: Method | Solver, value_fn: Callable[..., jax.Array] | None = None, **schedules: float | optax.Schedule
) -> optax.GradientTransformationExtraArgs:
    """An optax transformation whose updates give the iterates of `run`. Its `update` needs `params`.

    Integer leaves, and those whose gradient is None, are left alone. If a step fails, as on a NaN gradient, the
    update is zero and `flows.Status.from_code(state.code)` names the cause.

    Args:
        method: A `Method`, or a solver such as `arc_bfgs()`.
        value_fn: The loss `value_fn(params, **extra_args)`, for a method that needs more than the gradient at the
            parameters. It may be given to `update` instead. Under `optax.multi_transform`, also pass `update` the
            argument `all_params=params`, so that it sees the other groups.
        **schedules: Numbers or optax schedules for the method's parameters, as in `step=optax.linear_schedule(...)`.

    Returns:
        A transformation with `init(params)` and `update(gradients, state, params, **extra_args)`.

    Raises:
        TypeError: If `method` is no method.
        ValueError: From `init`, if a schedule names no parameter. From `update`, if it lacks `params` or a
            `value_fn` that the method needs.

    Example:
        >>> import discretize, jax.numpy as jnp, optax
        >>> optimizer = discretize.as_optax(discretize.heavy_ball(0.25, 0.5))
        >>> params = jnp.array([1.0, 2.0])
        >>> updates, state = optimizer.update(2 * params, optimizer.init(params), params)
        >>> optax.apply_updates(params, updates).tolist()
        [0.5, 1.0]
    """
    require_method(method)
    plan: Plan | None = None
    need: str | None = "f itself"  # what the method reads beyond the gradient that optax gives
    if isinstance(method, Method):
        plan = in_increments(make_plan(method.recurrence, method.blueprint.symbols, frozenset(), (), True))
        if method.metric is None:
            need = _other_derivative(plan)
    entrywise = plan is not None and need is None and _is_entrywise(plan)

    def stepper_at(count: jax.Array | int, layout: Layout) -> Stepper:
        values = {name: value(count) if callable(value) else value for name, value in schedules.items()}
        current = method.with_params(**values) if values else method
        # A schedule can move a parameter away from zero, and the state must keep its shape when it does.
        stepper = make_stepper(current, layout, needs_gradient=True, keep_zeros=True)
        if isinstance(stepper, RecurrenceStepper):
            return dataclasses.replace(stepper, plan=in_increments(stepper.plan))
        return stepper

    def init(params: optax.Params) -> OptaxState:
        tree = ParameterTree(params, entrywise)
        stepper, memory = stepper_at(0, tree.layout), None
        if need and tree.leaves:
            flat = jax.ShapeDtypeStruct((tree.layout.size,), tree.layout.dtype)
            first = jax.eval_shape(lambda x: _first(stepper, Tangent(x, tree.layout), x, x), flat)
            memory = jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), first.memory)
        vectors = () if plan is None else tuple(tree.zeros() for _ in plan.recurrence.state[2:])
        return OptaxState(jnp.int32(0), jnp.int32(0), vectors, memory, jnp.int32(_RUNNING))

    def update(
        gradients: optax.Updates, state: OptaxState, params: optax.Params | None = None, **extra: PyTree
    ) -> tuple[optax.Updates, OptaxState]:
        if params is None:
            raise ValueError(f"{method.name} needs the parameters; call update(gradients, state, params)")
        function = extra.pop("value_fn", value_fn)
        if need and function is None:
            raise ValueError(f"{method.name} needs {need}, but optax gives only the gradient at params; pass value_fn=")
        tree = ParameterTree(params, entrywise)
        gradients, trained = tree.read_gradients(gradients)
        counted = state._replace(steps=optax.safe_increment(state.steps))
        if not tree.leaves:
            return tree.updates([]), counted
        loss = None
        if need and function is not None:
            # A search or a Newton solve must resolve changes that half precision would round away.
            widened = plan is None or bool(plan.recurrence.implicit)
            loss = Loss(bind(function, extra), tree, trained, widened)
        moves, after = _update(stepper_at(state.steps, tree.layout), loss, tree, gradients, trained, counted)
        return tree.updates(moves), after

    return optax.GradientTransformationExtraArgs(init, update)


def _other_derivative(plan: Plan) -> str | None:
    """A derivative of f that the method reads, other than the gradient at the parameters."""
    formulas = sympy.Tuple(*plan.recurrence.solved.values(), *plan.start.values())
    others = formulas.atoms(words.grad, words.hess, words.dgrad) - {words.grad(xs[k]), words.grad(words.x0)}
    return text(min(others, key=str)) if others else None


def _is_entrywise(plan: Plan) -> bool:
    formulas = sympy.Tuple(*plan.recurrence.solved.values(), *plan.start.values())
    has_vector_parameter = any(isinstance(symbol, words.Vector) for symbol in plan.symbols)
    return not (formulas.has(words.norm, words.dot) or has_vector_parameter or plan.recurrence.implicit)


def _update(
    stepper: Stepper,
    loss: Loss | None,
    tree: ParameterTree,
    gradients: list[jax.Array],
    trained: list[bool],
    state: OptaxState,
) -> tuple[list[jax.Array], OptaxState]:
    """The move of each leaf, and the next state. If any block fails, all of them stay as they are."""
    old_vectors = [jax.tree.leaves(vector) for vector in state.vectors]
    layout = Layout(*_ONE_NUMBER, tree.layout.dtype) if tree.entrywise else tree.layout

    # Step each block.
    blocks = []
    for x, gradient, *vectors in zip(*map(tree.split, (tree.leaves, gradients, *old_vectors)), strict=True):
        objective = loss or Tangent(gradient, layout)
        blocks.append(
            _step_block(stepper, objective, _Position(x, gradient, tuple(vectors), state.memory), state.taken)
        )
    moves, ends, codes = zip(*blocks, strict=True)

    # Join the blocks, and judge the step as a whole.
    moves = [move.astype(leaf.dtype) for move, leaf in zip(tree.join(list(moves)), tree.leaves, strict=True)]
    new_vectors = [tree.join(list(vector)) for vector in zip(*(end.vectors for end in ends), strict=True)]
    ahead = [leaf + move for leaf, move in zip(tree.leaves, moves, strict=True)]
    code = functools.reduce(jnp.maximum, codes)
    code = jax.lax.cond(_all_finite(gradients, ahead, *new_vectors), _unchanged, _cause_of_failure, code, gradients)

    # Keep it only if it is sound, and only for the leaves that are trained.
    def if_taken(new: list[jax.Array], old: list[jax.Array]) -> list[jax.Array]:
        return [jnp.where((code == _RUNNING) & free, a, b) for a, b, free in zip(new, old, trained, strict=True)]

    kept = tuple(map(tree.layout.tree.unflatten, map(if_taken, new_vectors, old_vectors)))
    memory = jax.tree.map(lambda new, old: jnp.where(code == _RUNNING, new, old), ends[0].memory, state.memory)
    taken = jnp.where(code == _RUNNING, optax.safe_increment(state.taken), state.taken)
    return if_taken(moves, list(map(jnp.zeros_like, moves))), OptaxState(state.steps, taken, kept, memory, code)


def _unchanged(code: jax.Array, gradients: list[jax.Array]) -> jax.Array:
    return code


def _cause_of_failure(code: jax.Array, gradients: list[jax.Array]) -> jax.Array:
    code = jnp.where(code == _RUNNING, Status.DIVERGED.code, code)
    return jnp.where(_all_finite(gradients), code, Status.LEFT_DOMAIN.code)


def _all_finite(*trees: list[jax.Array]) -> jax.Array:
    """With one pass over each leaf, since a pass for each tree doubles the time of a step."""
    leaves = (functools.reduce(jnp.logical_and, map(jnp.isfinite, parts)) for parts in zip(*trees, strict=True))
    return functools.reduce(jnp.logical_and, map(jnp.all, leaves))


def _first(stepper: Stepper, objective: Objective, x: jax.Array, gradient: jax.Array) -> _Position:
    if not isinstance(stepper, RecurrenceStepper):
        return _Position(x, gradient, (), stepper.start(objective, x).memory)
    first = stepper.start(objective, x, gradient)
    return _Position(first.x, first.gradient, first.memory.carried[1:], first.memory.metric)


def _step_block(
    stepper: Stepper, objective: Objective, given: _Position, taken: jax.Array
) -> tuple[jax.Array, _Position, jax.Array]:
    """One step of one block: its move, where it ends, and its status code."""
    first = functools.partial(_first, stepper, objective, given.x, given.gradient)
    if isinstance(objective, Tangent):  # the start costs nothing, and a branch would stop XLA from fusing the step
        here = jax.tree.map(functools.partial(jnp.where, taken == 0), first(), given)
    else:
        here = jax.lax.cond(taken == 0, first, lambda: given)

    def step_with(memory: PyTree) -> Iterate:
        value, running = objective.value(here.x), jnp.int32(_RUNNING)
        # A search that settled on the last batch has new work on this one.
        iterate = Iterate(here.x, value, here.gradient, running, jnp.int32(0), memory, {}, settled=False)
        return stepper.step(objective, iterate)

    if isinstance(stepper, RecurrenceStepper):
        new = step_with(Memory(taken, (jnp.zeros_like(here.x), *here.vectors), None, here.memory))
        own_move, *vectors = new.memory.carried
        move = own_move + (here.x - given.x)  # a method may start away from x0
        end = _Position(new.x, new.gradient, tuple(vectors), new.memory.metric)
    else:
        new = step_with(here.memory)
        move, end = new.x - here.x, _Position(new.x, new.gradient, (), new.memory)

    code = new.code
    if isinstance(objective, Loss):  # the stepper marks x with NaN if f was undefined on the way
        code = jnp.where((code == _RUNNING) & jnp.isnan(new.x).any(), Status.LEFT_DOMAIN.code, code)
    return move, end, code
