"""The compiled step of a recurrence, generated from its formulas."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import sympy

from flows.flow import wrong_argument
from flows.language import vocabulary as words
from flows.language.algebra import linear_terms
from flows.language.printing import text
from flows.metrics.base import Metric
from flows.metrics.naming import read_metric
from flows.numeric.evaluation import Evaluator
from flows.numeric.layout import Layout
from flows.numeric.objective import Objective
from flows.numeric.packing import pack, unpack
from flows.numeric.tracing.user_function import traced_on
from flows.status import Status

from ..method import Method
from ..sequences import k, shift, unify, xs
from .implicit import fixed_point
from .interface import Iterate, Solver, Stepper
from .plan import Plan, given_symbol, idle_parameters, make_plan


class Memory(NamedTuple):
    k: jax.Array
    carried: tuple[jax.Array, ...]  # `plan.carried`, but for x[k] and grad(x[k]), which the iterate holds
    x0: Any
    metric: Any


_HELD = (xs[k], words.grad(xs[k]))


@jax.tree_util.register_dataclass
@dataclass
class RecurrenceStepper:
    params: Any
    given: tuple[jax.Array, ...]
    metric: Metric | None
    plan: Plan = field(metadata={"static": True})
    given_entries: tuple[sympy.Expr, ...] = field(metadata={"static": True})

    def _evaluator(self, objective: Objective, known: Mapping[Any, Any], metric_memory: Any) -> Evaluator:
        metric_at = None if self.metric is None else functools.partial(self.metric.at, metric_memory, objective)
        return Evaluator(objective, unpack(self.plan.symbols, self.params) | dict(known), metric_at)

    def start(self, objective: Objective, x0: jax.Array, gradient: jax.Array | None = None) -> Iterate:
        """The first iterate. `gradient` is that at x0, if the caller has it."""
        given = dict(zip(map(given_symbol, self.given_entries), self.given, strict=True))
        given |= {} if gradient is None else {words.grad(words.x0): gradient}
        evaluate = self._evaluator(objective, given | {words.x0: x0, k: jnp.zeros((), objective.layout.dtype)}, None)
        values = {entry: evaluate.vector(begin) for entry, begin in self.plan.start.items()}
        x, gradient = values[_HELD[0]], values.get(_HELD[1])
        metric = None if self.metric is None else self.metric.start(objective, x, gradient)
        memory = Memory(jnp.int32(0), (), x0 if self.plan.reads_start else None, metric)
        value = evaluate(words.gap(self.plan.start[xs[k]]))
        return self._iterate(values, value, Status.RUNNING.code, evaluate.gradients, memory)

    def state_of(self, iterate: Iterate) -> dict[sympy.Expr, jax.Array]:
        """The value of each entry of `plan.carried`."""
        held, others = dict(zip(_HELD, (iterate.x, iterate.gradient), strict=True)), iter(iterate.memory.carried)
        return {entry: held[entry] if entry in held else next(others) for entry in self.plan.carried}

    def step(self, objective: Objective, iterate: Iterate) -> Iterate:
        memory = iterate.memory
        known = self.state_of(iterate) | {k: memory.k.astype(objective.layout.dtype), words.x0: memory.x0}
        evaluate = self._evaluator(objective, known, memory.metric)
        code = _advance(self.plan, evaluate)
        values = {entry: evaluate(shift(entry, 1)) for entry in self.plan.carried}
        value = evaluate(words.gap(xs[k + 1]))
        # f can be undefined at a point of the step while its gradient is finite, as for log x at x < 0.
        for gap in [name for name in evaluate.known if isinstance(name, words.gap) and name != words.gap(xs[k + 1])]:
            ahead = next((e for e in self.plan.carried if shift(e, 1) == words.grad(gap.args[0])), None)
            spoilt = ahead or xs[k]
            values[spoilt] = jnp.where(jnp.isnan(evaluate(gap)), jnp.nan, values[spoilt])
        if self.metric is not None and self.metric.has_history:
            change = values[_HELD[0]] - iterate.x, values[_HELD[1]] - iterate.gradient
            memory = memory._replace(metric=self.metric.update(memory.metric, *change))
        evaluations = iterate.evaluations + evaluate.gradients
        return self._iterate(values, value, code, evaluations, memory._replace(k=memory.k + 1))

    def _iterate(self, values: dict[Any, Any], value: Any, code: Any, evaluations: Any, memory: Memory) -> Iterate:
        memory = memory._replace(carried=tuple(array for entry, array in values.items() if entry not in _HELD))
        details = {text(entry): values[entry] for entry in self.plan.recorded}
        x, gradient = values[_HELD[0]], values.get(_HELD[1])
        return Iterate(x, value, gradient, jnp.int32(code), jnp.int32(evaluations), memory, details)


def _advance(plan: Plan, evaluate: Evaluator) -> Any:
    """Make the new entries of one step known to `evaluate`. Returns a status code."""
    recurrence = plan.recurrence
    code: Any = Status.RUNNING.code
    pending = dict(recurrence.solved)
    for entry, formula in recurrence.solved.items():
        if entry in recurrence.implicit and entry not in evaluate.known:
            code = jnp.where(_solve_implicit(pending, recurrence.implicit, evaluate), code, Status.IMPLICIT_FAILED.code)
        elif entry not in recurrence.implicit:
            evaluate.known[entry] = evaluate.vector(formula)
        del pending[entry]
    return jnp.where(evaluate.metric_is_positive, code, Status.NOT_POSITIVE_DEFINITE.code)


def _solve_implicit(
    pending: Mapping[sympy.Indexed, sympy.Expr], unknowns: tuple[sympy.Indexed, ...], evaluate: Evaluator
) -> jax.Array:
    def named(flat: jax.Array) -> dict[sympy.Indexed, jax.Array]:
        return dict(zip(unknowns, jnp.split(flat, len(unknowns)), strict=True))

    def update(flat: jax.Array) -> jax.Array:
        trial = Evaluator(evaluate.objective, evaluate.known | named(flat), evaluate.metric_at)
        for entry, formula in pending.items():
            if entry not in unknowns:
                trial.known[entry] = trial.vector(formula)
        return jnp.concatenate([trial.vector(pending[entry]) for entry in unknowns])

    # A stage is named after its sequence, as x2 is after x, and begins its search there.
    guesses = [sympy.IndexedBase(entry.base.name.rstrip("0123456789"))[k] for entry in unknowns]
    root, found = fixed_point(update, jnp.concatenate([evaluate.known.get(g, evaluate(xs[k])) for g in guesses]))
    evaluate.known.update(named(root))
    return found


def refuse_singular_start(method: Method | Solver) -> None:
    """Raise if a coefficient is infinite at k = 0. Like a bad x0, this is looked for only after a failure."""
    if isinstance(method, Method):
        weights = (w for formula in method.recurrence.solved.values() for w in linear_terms(formula).values())
        for weight in weights:
            if not weight.has(sympy.Indexed, sympy.Min, sympy.Max) and weight.subs(k, 0).has(sympy.zoo, sympy.nan):
                raise ValueError(f"the coefficient {text(weight)} is infinite at k = 0; use k + 1, or derive with t0=h")


def require_method(method: Any) -> None:
    if not isinstance(method, Method | Solver):
        hint = "; derive a method from the flow first" if hasattr(method, "equation") else ""
        raise TypeError(f"method must be a Method, got {wrong_argument(method)}{hint}")


def make_stepper(
    method: Method | Solver,
    layout: Layout,
    *,
    needs_gradient: bool,
    v0: Any = None,
    state: Any = None,
    keep_zeros: bool = False,
) -> Stepper:
    """`v0` and `state` override how a recurrence starts. With `needs_gradient`, iterates hold their gradient.

    Terms that a zero parameter switches off are dropped if that saves a gradient, unless `keep_zeros` is set.
    """
    given = {unify(entry): value for entry, value in (state or {}).items()} | ({} if v0 is None else {words.v0: v0})
    if isinstance(method, Solver):
        if given:
            raise ValueError(f"{method.name} starts from x0 alone; leave out v0 and state")
        return traced_on(method, layout).stepper(layout)
    recurrence = method.recurrence
    if v0 is not None and not any(begin.has(words.v0) for begin in recurrence.start.values()):
        raise ValueError(f"{method.name} has no starting velocity; leave out v0, or give earlier iterates as state=")
    if given and (stray := set(given) - {words.v0, *recurrence.state[1:]}):
        raise ValueError(f"state may give {list(recurrence.state[1:])} for {method.name}, got {stray.pop()}")
    metric = traced_on(read_metric(method.metric), layout)
    needs_gradient = needs_gradient or (metric is not None and metric.has_history)
    idle = frozenset() if keep_zeros else idle_parameters(recurrence, method.params)
    plan = make_plan(recurrence, method.blueprint.symbols, idle, tuple(given), needs_gradient)
    vectors = tuple(layout.flatten(value, str(entry)) for entry, value in given.items())
    return RecurrenceStepper(
        pack(method.params, layout, (plan.recurrence.formulas, *plan.start.values())),
        vectors,
        metric,
        plan,
        tuple(given),
    )
