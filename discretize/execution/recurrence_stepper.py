"""The compiled step of a recurrence, generated from its formulas."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import sympy

from flows.flow import Flow, wrong_argument
from flows.language import vocabulary as words
from flows.language.algebra import linear_terms
from flows.language.printing import text
from flows.metrics.base import Metric
from flows.metrics.naming import read_metric
from flows.numeric.arrays import Array, Integer, PyTree
from flows.numeric.evaluation import Evaluator
from flows.numeric.layout import Layout
from flows.numeric.objective import Objective
from flows.numeric.packing import Packed, pack, unpack
from flows.numeric.tracing.user_function import traced_on
from flows.status import Status

from ..method import Method
from ..recurrence import Recurrence
from ..sequences import k, shift, unify, xs
from .implicit import fixed_point
from .interface import Iterate, Solver, Stepper
from .plan import Plan, given_symbol, idle_parameters, make_plan


class Memory(NamedTuple):
    """What a recurrence keeps from one step to the next."""

    k: jax.Array
    carried: tuple[jax.Array, ...]  # `plan.carried`, but for x[k] and grad(x[k]), which the iterate holds
    x0: jax.Array | None  # if the formulas read it
    metric: PyTree  # the metric's own


_POINT, _GRADIENT = _HELD = (xs[k], words.grad(xs[k]))
_Values = dict[sympy.Expr, jax.Array]


@jax.tree_util.register_dataclass
@dataclass
class RecurrenceStepper:
    """A `Stepper` that evaluates the formulas of a `Plan`."""

    params: Packed
    given: tuple[Array, ...]  # the values of `given_entries`
    metric: Metric | None
    plan: Plan = field(metadata={"static": True})
    given_entries: tuple[sympy.Expr, ...] = field(metadata={"static": True})

    def _evaluator(self, objective: Objective, known: Mapping[sympy.Basic, Array], metric_memory: PyTree) -> Evaluator:
        metric_at = None if self.metric is None else functools.partial(self.metric.at, metric_memory, objective)
        return Evaluator(objective, unpack(self.plan.symbols, self.params) | dict(known), metric_at)

    def start(self, objective: Objective, x0: jax.Array, gradient: jax.Array | None = None) -> Iterate:
        """The first iterate. `gradient` is that at x0, if the caller has it."""
        given = dict(zip(map(given_symbol, self.given_entries), self.given, strict=True))
        given |= {} if gradient is None else {words.grad(words.x0): gradient}
        evaluate = self._evaluator(objective, given | {words.x0: x0, k: jnp.zeros((), objective.layout.dtype)}, None)
        values = {entry: evaluate.vector(begin) for entry, begin in self.plan.start.items()}
        x, gradient = values[_POINT], values.get(_GRADIENT)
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

        code = _compute_new_entries(self.plan.recurrence, evaluate)
        values = {entry: evaluate(shift(entry, 1)) for entry in self.plan.carried}
        value = evaluate(words.gap(xs[k + 1]))
        values = self._spoilt_outside_domain(values, evaluate)

        if self.metric is not None and self.metric.has_history:
            move, gradient_change = values[_POINT] - iterate.x, values[_GRADIENT] - iterate.gradient
            memory = memory._replace(metric=self.metric.update(memory.metric, move, gradient_change))
        evaluations = iterate.evaluations + evaluate.gradients
        return self._iterate(values, value, code, evaluations, memory._replace(k=memory.k + 1))

    def _spoilt_outside_domain(self, values: _Values, evaluate: Evaluator) -> _Values:
        """f can be undefined at a point of the step while its gradient is finite, as for log x at x < 0.

        The NaN then goes into that gradient if it is carried to the next step, and otherwise into the iterate.
        """
        values = dict(values)
        carried_as = {shift(entry, 1): entry for entry in self.plan.carried}
        gaps = [name for name in evaluate.known if isinstance(name, words.gap) and name != words.gap(xs[k + 1])]
        for gap in gaps:
            spoilt = carried_as.get(words.grad(gap.args[0]), _POINT)
            values[spoilt] = jnp.where(jnp.isnan(evaluate(gap)), jnp.nan, values[spoilt])
        return values

    def _iterate(
        self, values: _Values, value: jax.Array, code: Integer, evaluations: Integer, memory: Memory
    ) -> Iterate:
        memory = memory._replace(carried=tuple(array for entry, array in values.items() if entry not in _HELD))
        details = {text(entry): values[entry] for entry in self.plan.recorded}
        x, gradient = values[_POINT], values.get(_GRADIENT)
        return Iterate(x, value, gradient, jnp.int32(code), jnp.int32(evaluations), memory, details)


def _compute_new_entries(recurrence: Recurrence, evaluate: Evaluator) -> jax.Array:
    """Make the new entries of one step known to `evaluate`. Returns a status code."""
    code: Integer = Status.RUNNING.code
    pending = dict(recurrence.solved)
    for entry, formula in recurrence.solved.items():
        if entry not in recurrence.implicit:
            evaluate.known[entry] = evaluate.vector(formula)
        elif entry not in evaluate.known:  # the first unknown brings all the others with it
            found = _solve_implicit(pending, recurrence.implicit, evaluate)
            code = jnp.where(found, code, Status.IMPLICIT_FAILED.code)
        del pending[entry]
    return jnp.where(evaluate.metric_is_positive, code, Status.NOT_POSITIVE_DEFINITE.code)


def _solve_implicit(
    pending: Mapping[sympy.Indexed, sympy.Expr], unknowns: tuple[sympy.Indexed, ...], evaluate: Evaluator
) -> jax.Array:
    """Make the `unknowns` known to `evaluate`, and say whether they solve their `pending` equations.

    A gradient at the solution is taken afresh by whoever needs it: the solve's own is from before its last
    correction, and carries no derivative.
    """

    def named(flat: jax.Array) -> _Values:
        return dict(zip(unknowns, jnp.split(flat, len(unknowns)), strict=True))

    def update(flat: jax.Array) -> jax.Array:
        trial = Evaluator(evaluate.objective, evaluate.known | named(flat), evaluate.metric_at)
        for entry, formula in pending.items():
            if entry not in unknowns:
                trial.known[entry] = trial.vector(formula)
        return jnp.concatenate([trial.vector(pending[entry]) for entry in unknowns])

    # A gradient at a point that is known already is taken once, for all the trials and for the rest of the step.
    for gradient in sympy.ordered(sympy.Tuple(*pending.values()).atoms(words.grad)):
        if not gradient.has(*pending):
            evaluate(gradient)

    # A stage is named after its sequence, as x2 is after x, and begins its search there.
    sequences = [sympy.IndexedBase(entry.base.name.rstrip("0123456789")) for entry in unknowns]
    guess = jnp.concatenate([evaluate.known.get(sequence[k], evaluate(_POINT)) for sequence in sequences])
    root, found = fixed_point(update, guess)
    evaluate.known.update(named(root))
    return found


def refuse_singular_start(method: Method | Solver) -> None:
    """Raise if a coefficient is infinite at k = 0. Like a bad x0, this is looked for only after a failure."""
    if isinstance(method, Method):
        weights = (w for formula in method.recurrence.solved.values() for w in linear_terms(formula).values())
        for weight in weights:
            if not weight.has(sympy.Indexed, sympy.Min, sympy.Max) and weight.subs(k, 0).has(sympy.zoo, sympy.nan):
                raise ValueError(f"the coefficient {text(weight)} is infinite at k = 0; use k + 1, or derive with t0=h")


def require_method(method: object) -> None:
    if not isinstance(method, Method | Solver):
        hint = "; derive a method from the flow first" if isinstance(method, Flow) else ""
        raise TypeError(f"method must be a Method, got {wrong_argument(method)}{hint}")


def make_stepper(
    method: Method | Solver,
    layout: Layout,
    *,
    needs_gradient: bool,
    v0: PyTree | None = None,
    state: Mapping[sympy.Indexed, PyTree] | None = None,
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
    params = pack(method.params, layout, plan.formulas)
    return RecurrenceStepper(params, vectors, metric, plan, tuple(given))
