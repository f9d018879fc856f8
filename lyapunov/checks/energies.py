"""An energy along a run, or with its time derivative along a flow."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import sympy

from discretize.method import Method
from discretize.sequences import k, offset, scalar_symbols, xs
from flows.integration.field import Field, make_field, rate
from flows.language import vocabulary as words
from flows.language.parameters import rational, substitute
from flows.language.printing import text
from flows.numeric.arrays import Array
from flows.numeric.evaluation import Evaluator
from flows.numeric.layout import Layout
from flows.numeric.objective import Objective
from flows.numeric.tracing.user_function import UserFunction
from flows.trajectory import Origin

from ..energy import Energy, State
from .minimiser import EPS, Minimiser
from .rounding import Disturb, slot_values, template, with_rounding


class _Shared(NamedTuple):
    objective: Objective
    minimiser: Minimiser
    numbers: Array
    function: UserFunction | None
    field: Field | None
    x0: np.ndarray


@dataclass(frozen=True)
class _Formula:
    """An energy as expressions in `vectors`: its own, or the fields of the `State` that its function takes."""

    parts: tuple[sympy.Expr, ...]
    vectors: tuple[sympy.Expr, ...]

    def value(self, shared: _Shared, known: dict[sympy.Basic, jax.Array], disturb: Disturb) -> jax.Array:
        best = shared.minimiser
        known = known | slot_values(shared.numbers) | {words.x_star: disturb(words.x_star, best.x, best.x_error)}
        known[words.x0] = disturb(words.x0, shared.x0, EPS * jnp.max(jnp.abs(shared.x0)))
        evaluate = Evaluator(shared.objective, known, f_star=best.value)
        for gap in sorted(sympy.Tuple(*self.parts).atoms(words.gap), key=str):
            exact = evaluate(gap)
            evaluate.known[gap] = disturb(gap, exact, best.f_noise + EPS * jnp.abs(exact))
        if shared.function is None:
            return jnp.asarray(evaluate(self.parts[0]), float)
        values = (jnp.asarray(evaluate(part)) for part in self.parts)
        result = shared.function(State(*(shared.objective.layout.unflatten(v) if v.ndim else v for v in values)))
        if jnp.size(result) != 1:
            raise ValueError(f"an energy must return one number, but it returned the shape {jnp.shape(result)}")
        return jnp.asarray(result, float).reshape(())

    def __call__(self, shared: _Shared, row: dict[str, jax.Array], disturb: Disturb) -> jax.Array:
        noise = shared.minimiser.x_noise + row.get("error", 0.0)
        state = tuple(
            disturb(name, row[str(name)], noise + EPS * jnp.max(jnp.abs(row[str(name)]))) for name in self.vectors
        )

        def at(time: jax.Array, vectors: tuple[jax.Array, ...]) -> jax.Array:
            known = {words.t: time, k: row["k"]} | dict(zip(self.vectors, vectors, strict=True))
            if shared.field is not None:
                evaluate = shared.field.evaluator(time, vectors)
                known |= {words.x: vectors[0], words.x.diff(words.t): evaluate.vector(shared.field.form.velocity)}
            return self.value(shared, known, disturb)

        if shared.field is None:
            return at(row["t"], state)
        # The terms of V' can cancel at every state. Only disturbing the rates themselves shows their rounding.
        rates, tree = jax.tree.flatten((jnp.ones_like(row["t"]), rate(row["t"], state, shared.field)))
        rates = [disturb(("rate", i), v, 4 * EPS * jnp.max(jnp.abs(v))) for i, v in enumerate(rates)]
        return jnp.stack(jax.jvp(at, (row["t"], state), jax.tree.unflatten(tree, rates)))


def refuse_symbols(formula: sympy.Basic, what: str) -> None:
    if stray := sorted(map(str, scalar_symbols(formula) - {words.t, words.x0, words.x_star})):
        raise ValueError(f"{what} holds {', '.join(stray)}, but check needs numbers; put in those of this trajectory")


def _prepare(
    energy: Energy, state_fields: State, rules: dict[sympy.Expr, sympy.Expr], layout: Layout
) -> tuple[sympy.Tuple, np.ndarray, UserFunction | None]:
    if energy.function is not None:
        parts = [template(part) for part in state_fields if part is not None]
        point, number = layout.example, jax.ShapeDtypeStruct((), layout.dtype)
        example = State._make([point, number, point, point, point, number, point, point, number])
        if state_fields.k is None:
            example = example._replace(previous=None, previous_gradient=None, k=None)
        # Only the velocity holds a number, 1/h.
        return sympy.Tuple(*(part for part, _ in parts)), parts[3][1], UserFunction.of(energy.function).traced(example)
    assert energy.expression is not None
    expression, numbers = template(energy.expression.xreplace(rules))
    return sympy.Tuple(expression), numbers, None


def along_flow(
    energy: Energy, origin: Origin, ts: np.ndarray, minimiser: Minimiser, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns V and V' at the saved times, their rounding errors, and their errors if the states are off by `errors`.

    V' comes from differentiating V.
    """
    x, t, flow = words.x, words.t, origin.system
    parts, numbers, function = _prepare(
        energy, State(x, words.gap(x), words.grad(x), x.diff(t), words.x_star, t), {}, origin.objective.layout
    )
    if stray := parts.atoms(sympy.Indexed) | (parts.atoms(sympy.Derivative, sympy.Symbol) & {x.diff(t, 2), k}):
        raise ValueError(f"an energy along a flow is written in x, x.diff(t) and t, but this uses {text(stray.pop())}")
    field = make_field(flow, origin.objective, origin.start[words.x0], None).with_metric_memory()
    rows = {"t": ts, "k": ts} | {str(name): column for name, column in origin.states.items()}
    shared = _Shared(origin.objective, minimiser, numbers, function, field, origin.start[words.x0])
    formula, size = _Formula(parts.args, tuple(origin.states)), origin.objective.layout.size
    values, rounding = with_rounding(formula, shared, rows | {"error": 0 * errors}, size)
    return values, rounding, with_rounding(formula, shared, rows | {"error": errors}, size)[1]


def along_run(
    energy: Energy, origin: Origin, ts: np.ndarray, minimiser: Minimiser
) -> tuple[int, np.ndarray, np.ndarray]:
    """The first k at which V is defined, V from there on, and its rounding error."""
    now, before, h = xs[k], xs[k - 1], rational(origin.system.h) or 1
    velocity = (now - before) / h
    fields = State(now, words.gap(now), words.grad(now), velocity, words.x_star, words.t, before, words.grad(before), k)
    rules = {words.x.diff(words.t): velocity, words.x: now} | _stages(energy, origin)
    parts, numbers, function = _prepare(energy, fields, rules, origin.objective.layout)
    entries = tuple(sorted(parts.atoms(sympy.Indexed), key=str))
    series = {entry: _series(entry, origin) for entry in entries}
    first = max([0, *(begin for begin, _ in series.values())])
    end = min([len(ts), *(begin + len(column) for begin, column in series.values())])
    if end <= first:
        return first, np.empty(0), np.empty(0)
    rows = {"t": ts[first:end], "k": np.arange(first, end, dtype=float)}
    rows |= {str(entry): column[first - begin : end - begin] for entry, (begin, column) in series.items()}
    shared = _Shared(origin.objective, minimiser, numbers, function, None, origin.start[words.x0])
    return first, *with_rounding(_Formula(parts.args, entries), shared, rows, origin.objective.layout.size)


def _stages(energy: Energy, origin: Origin) -> dict[sympy.Expr, sympy.Expr]:
    """Formulas for the points that a step passes through, such as Nesterov's y[k], which a run does not record."""
    method, recorded = origin.system, {entry.base for entry in origin.states}
    if not isinstance(method, Method) or energy.expression is None:
        return {}
    if all(entry.base in recorded for entry in energy.expression.atoms(sympy.Indexed)):
        return {}
    found: dict[sympy.Expr, sympy.Expr] = {}
    for entry, formula in method.recurrence.solved.items():
        if entry.base not in recorded and entry not in method.recurrence.implicit:
            found[entry] = substitute(formula, method.params).xreplace(found)
    return found


def _series(entry: sympy.Indexed, origin: Origin) -> tuple[int, np.ndarray]:
    """The first k for which an entry such as x[k − 1] is known, and its values from there on."""
    newest = next((recorded for recorded in origin.states if recorded.base == entry.base), None)
    if newest is None:
        kept = ", ".join(str(recorded.base) for recorded in origin.states)
        raise ValueError(f"the energy uses {text(entry)}, but the state of {origin.system.name} holds only {kept}")
    column, lag = origin.states[newest], offset(newest) - offset(entry)
    started = (origin.start.get(entry.base[newest.indices[0] - j]) for j in range(lag, 0, -1))
    earlier = [vector for vector in started if vector is not None]
    if entry.base == xs and lag > 0 and not earlier:
        earlier = [column[0]]  # a method without memory of x starts at rest too
    return lag - len(earlier), np.concatenate([earlier, column]) if earlier else column
