"""The paths along which a step is searched. Each is the exact solution of a flow."""

import math
from abc import abstractmethod
from functools import cache
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import sympy

from flows import catalogue
from flows._xla.reductions import dot
from flows.flow import Flow
from flows.language.vocabulary import t, x, x0
from flows.numeric.arrays import Array, Integer, LinearMap, RealLike, Scalar
from flows.numeric.evaluation import Evaluator
from flows.numeric.objective import Objective

from .. import schemes
from ..deriving import derive
from . import rules
from .assembly import Part, between, one_of
from .direction import BlendedPair

_LENGTH = sympy.Symbol("length", positive=True)


class PathFormulas(NamedTuple):
    """A path in terms of a, d and ḋ."""

    step: sympy.Expr  # x(a) − x
    tangent: sympy.Expr  # x'(a)


def _solved(flow: Flow) -> PathFormulas:
    method = derive(flow, schemes.exact, h=1)
    first_step = dict(method.recurrence.start) | {method.blueprint.h: rules.a}
    formulas = (formula.xreplace(first_step) for formula in method.recurrence.solved.values())
    return PathFormulas(*(formula.xreplace({x0: sympy.S.Zero}) for formula in formulas))


@cache
def _line() -> PathFormulas:
    return _solved(Flow(x.diff(t, 2), {rules.d: None}, initial=(x0, rules.d)))


@cache
def _arc() -> PathFormulas:
    return _solved(catalogue.arc(None, None))


@cache
def _by_length(formulas: PathFormulas, a: sympy.Expr) -> PathFormulas:
    """With a = asin(length), SymPy turns the arc's sines and cosines into a square root, which is much cheaper."""
    return PathFormulas(*(formula.xreplace({rules.a: a}) for formula in formulas))


class Past(NamedTuple):
    """The step before."""

    pair: BlendedPair
    length: jax.Array  # in full steps
    slope: jax.Array  # ∇fᵀd at its start; 0 if there was no step


class Place(NamedTuple):
    """A point of a path."""

    step: jax.Array  # x(a) − x
    tangent: jax.Array  # x'(a), before stretching
    a: jax.Array
    stretch: jax.Array


class SearchPath(Part):
    """x(a), with x(0) = x and x'(0) = d. A search sees it by `length`, which is 1 for the full step."""

    parameter: ClassVar[sympy.Expr] = _LENGTH  # a, up to the full step
    full_step: ClassVar[float] = 1.0  # a there. Everywhere, a ≤ full_step·length.

    @abstractmethod
    def formulas(self) -> PathFormulas:
        """x(a) − x and x'(a), in SymPy."""

    @abstractmethod
    def bend(
        self, hessian: LinearMap, solve: LinearMap, gradient: jax.Array, d: jax.Array, past: Past
    ) -> tuple[jax.Array, Integer]:
        """ḋ for the direction `d` at this `gradient`, and how many Hessian products it took.

        `hessian` applies ∇²f, `solve` applies E⁻¹, and `past` is the step before.
        """

    def at_parameter(self, objective: Objective, a: Array, d: Array, d_dot: Array) -> tuple[jax.Array, jax.Array]:
        """x(a) − x and x'(a) on the `objective`, for the direction `d` and its bend `d_dot`."""
        evaluate = Evaluator(objective, {rules.a: a, rules.d: d, rules.d_dot: d_dot})
        return evaluate(self.formulas().step), evaluate(self.formulas().tangent)

    def at(self, objective: Objective, length: jax.Array, d: jax.Array, d_dot: jax.Array) -> Place:
        """The point at a `length` on the `objective`. Past the full step, `d` and its bend `d_dot` are stretched."""
        # An arc's slope in `length` is infinite at 1. Only a constant 1 keeps that out of a run's derivative.
        short = Evaluator(objective, {_LENGTH: length, rules.d: d, rules.d_dot: d_dot})
        full = Evaluator(objective, {_LENGTH: jnp.ones_like(length), rules.d: d, rules.d_dot: d_dot})

        def evaluate(formula: sympy.Expr) -> jax.Array:
            return jnp.where(length < 1, short(formula), full(formula))

        formulas, stretch = _by_length(self.formulas(), self.parameter), jnp.maximum(length, 1)
        return Place(stretch * evaluate(formulas.step), evaluate(formulas.tangent), evaluate(self.parameter), stretch)


class Line(SearchPath):
    """The path x(a) = x + a·d, which solves x'' = 0.

    Example:
        >>> from discretize.quasi_newton import Line
        >>> Line().formulas().step
        a*d
    """

    def formulas(self) -> PathFormulas:
        return _line()

    def bend(
        self, hessian: LinearMap, solve: LinearMap, gradient: jax.Array, d: jax.Array, past: Past
    ) -> tuple[jax.Array, Integer]:
        return jnp.zeros_like(d), 0


class Arc(SearchPath):
    """The path x(a) = x + sin(a)·d − (1 − cos a)·ḋ, which solves `flows.arc`.

    The full step is a = π/2, and longer steps rescale d and ḋ. ḋ estimates E⁻¹∇²f·d, of which only the part
    E-orthogonal to d is kept.

    Args:
        estimate: `"difference"` takes ḋ from the change of direction over the last step. `"newton"` takes it from a
            Hessian product, which counts as an evaluation.
        when: `"early"` bends until the final phase, in which each step at least halves the length of d in E.
            `"safeguarded"` bends only after a step with γ > 0.
        clip: ḋ is at most this multiple of d, both in the Euclidean norm and in that of E. It is above 0.

    Raises:
        ValueError: `estimate` or `when` is unknown, or `clip` is not positive.

    Example:
        >>> from discretize.quasi_newton import Arc
        >>> Arc("newton", clip=0.5)
        Arc(estimate='newton', when='early', clip=0.5)
    """

    parameter: ClassVar[sympy.Expr] = sympy.asin(_LENGTH)
    full_step: ClassVar[float] = math.pi / 2

    estimate: str = eqx.field(static=True)
    when: str = eqx.field(static=True)
    clip: Scalar

    def __init__(self, estimate: str = "difference", when: str = "early", clip: RealLike = 0.1) -> None:
        self.estimate = one_of(estimate, "estimate", "difference", "newton")
        self.when = one_of(when, "when", "early", "safeguarded")
        self.clip = between(clip, "clip", 0)

    def formulas(self) -> PathFormulas:
        return _arc()

    def bend(
        self, hessian: LinearMap, solve: LinearMap, gradient: jax.Array, d: jax.Array, past: Past
    ) -> tuple[jax.Array, Integer]:
        slope = dot(gradient, d)  # minus the square of d's length in E
        is_early = (past.slope < 0) & (slope < past.slope / 4)
        wanted = past.pair.gamma > 0 if self.when == "safeguarded" else is_early

        # The whole estimate, and its image under E.
        if self.estimate == "newton":
            image = jax.lax.cond(wanted, hessian, jnp.zeros_like, d)
            whole, products = solve(image), wanted.astype(jnp.int32)
        else:  # under the present E, the direction changed by E⁻¹z = s over the last step
            whole, image, products = past.pair.s / past.length, past.pair.z / past.length, jnp.int32(0)

        # Its part E-orthogonal to d. Of an estimate parallel to d, only rounding is left.
        along = dot(gradient, whole) / slope
        d_dot = whole - along * d
        above_rounding = dot(d_dot, d_dot) > jnp.finfo(d.dtype).eps * dot(whole, whole)

        # Clip it by the larger of the two norms.
        square_ratio = jnp.maximum(dot(d_dot, d_dot) / dot(d, d), dot(whole, image) / -slope - along**2)
        clipped = jnp.minimum(1, self.clip / jnp.sqrt(square_ratio)) * d_dot
        return jnp.where(wanted & above_rounding & (square_ratio < jnp.inf), clipped, 0), products
