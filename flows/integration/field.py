"""A flow on one objective, as a vector field on tuples of vectors."""

import functools
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import sympy

from ..flow import Flow
from ..language import vocabulary as words
from ..language.algebra import linear_terms
from ..language.first_order import FirstOrderForm
from ..metrics.base import Metric
from ..metrics.naming import read_metric
from ..numeric.arrays import Array, PyTree, Scalar
from ..numeric.evaluation import Evaluator
from ..numeric.objective import Objective
from ..numeric.packing import Packed, pack, unpack
from ..numeric.tracing.user_function import traced_on
from .held import held
from .solvers.stages import FlowState
from .switching.pieces import Pieces, pieces_of


class Segment(NamedTuple):
    """The time between two switches."""

    modes: jax.Array
    first: jax.Array  # the earliest and the latest time at which the modes are known to hold
    last: jax.Array
    until: jax.Array  # just past the next switch, or infinite
    ending: jax.Array  # which switch that is


@jax.tree_util.register_dataclass
@dataclass
class Field:
    objective: Objective
    params: Packed
    x0: jax.Array
    v0: jax.Array | None
    metric: Metric | None
    metric_memory: PyTree
    form: FirstOrderForm = field(metadata={"static": True})
    symbols: tuple[sympy.Symbol, ...] = field(metadata={"static": True})
    segment: Segment | None = None  # with one, the field is that segment's smooth piece

    @property
    def pieces(self) -> Pieces:
        return pieces_of(self.form)

    @property
    def equations(self) -> tuple[sympy.Expr, ...]:
        return self.form.field if self.segment is None else self.pieces.field

    def evaluator(self, t: Scalar, y: FlowState | None) -> Evaluator:
        known = unpack(self.symbols, self.params) | {words.t: t, words.x0: self.x0}
        if self.segment is not None:
            known |= zip((switch.mode for switch in self.pieces.switches), self.segment.modes, strict=True)
            # A piece such as sqrt(1 − t) is not defined even one rounding past its switch.
            known[words.t] = t + held(jnp.clip(t, self.segment.first, self.segment.last) - t)
        known[words.v0] = jnp.zeros_like(self.x0) if self.v0 is None else self.v0
        if y is not None:
            known |= zip(self.form.state, y, strict=True)
        metric_at = (
            None if self.metric is None else functools.partial(self.metric.at, self.metric_memory, self.objective)
        )
        return Evaluator(self.objective, known, metric_at)

    def with_metric_memory(self) -> "Field":
        if self.metric is None:
            return self
        return replace(self, metric_memory=self.metric.start(self.objective, self.x0, None))

    def start(self, t0: Scalar) -> FlowState:
        return tuple(map(self.evaluator(t0, None).vector, self.form.start))

    def observe(self, t: Scalar, y: FlowState) -> tuple[jax.Array, jax.Array]:
        """f and x' at a state."""
        evaluate = self.evaluator(t, y)
        velocity = evaluate.vector(self.form.velocity)
        return evaluate(words.gap(self.form.state[0])), velocity

    def unrest(self, t: Scalar, y: FlowState) -> jax.Array:
        """What `gtol` bounds: the largest entry of the gradient, and of the velocity of a flow with momentum."""
        evaluate = self.evaluator(t, y)
        tested = [words.grad(self.form.state[0])] + [self.form.velocity] * (len(y) - 1)
        sizes = jnp.abs(jnp.stack([evaluate.vector(vector) for vector in tested]))
        return jnp.max(jnp.where(jnp.isnan(sizes), jnp.inf, sizes))

    def friction(self, t: Scalar) -> Scalar:
        """a in w' = −a w + …, for a plain second-order form."""
        coefficient = linear_terms(self.equations[1]).get(self.form.state[1], sympy.S.Zero)
        return -self.evaluator(self.off_pole(t), None)(coefficient)

    def off_pole(self, t: Scalar) -> Scalar:
        return jnp.where(t == 0, 1, t) if self.form.field_at_pole else t


def formulas_of(flow: Flow) -> tuple[sympy.Expr, ...]:
    """All that a simulation computes, in one piece and between switches."""
    return flow.formulas + pieces_of(flow.form).formulas


def make_field(flow: Flow, objective: Objective, x0: Array, v0: Array | None) -> Field:
    metric = traced_on(read_metric(flow.metric), objective.layout)
    if metric is not None and metric.has_history:
        raise ValueError(
            f"the metric {flow.metric!r} depends on past steps, so it defines no flow; "
            "use 'hessian', a matrix, a function, or sampled pairs with fixed directions"
        )
    params = pack(flow.params, objective.layout, formulas_of(flow))
    start, velocity = cast(tuple[jax.Array, jax.Array | None], (x0, v0))  # as they are inside compiled code
    return Field(objective, params, start, velocity, metric, None, flow.form, tuple(flow.params))


@jax.jit  # so that it is traced once, however often a solver calls it
def rate(t: Scalar, y: FlowState, system: Field) -> FlowState:
    """y'. It is NaN where the metric is not positive definite, and where a small f is not finite."""
    evaluate = system.evaluator(system.off_pole(t), y)
    rates = tuple(map(evaluate.vector, system.equations))
    if limits := system.form.field_at_pole:
        rates = tuple(jnp.where(t == 0, evaluate.vector(a), b) for a, b in zip(limits, rates, strict=True))
    defined = evaluate.metric_is_positive
    if system.objective.facts.small:  # then its value comes with its gradient for next to nothing
        defined &= jnp.isfinite(evaluate(words.gap(system.form.state[0])))
    return tuple(jnp.where(defined, vector, jnp.nan) for vector in rates)
