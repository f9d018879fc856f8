"""The paths along which a step is searched. Each is the exact solution of a flow."""

import math
from abc import ABC, abstractmethod
from functools import cache
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import sympy

from flows import catalogue
from flows._xla.reductions import dot
from flows.flow import Flow
from flows.language.vocabulary import Vector, t, x, x0
from flows.numeric.evaluation import Evaluator
from flows.numeric.objective import Objective
from flows.numeric.operators import LinearMap

from .. import schemes
from ..deriving import derive
from .assembly import Part, between, one_of
from .direction import Pair

_D, _D_DOT = Vector("d"), Vector("d_dot")
_ANGLE, _LENGTH = sympy.symbols("a length", positive=True)


def _solved(flow: Flow) -> tuple[sympy.Expr, ...]:
    method = derive(flow, schemes.exact, h=1)
    known = dict(method.recurrence.start) | {method.blueprint.h: _ANGLE}
    return tuple(f.xreplace(known).xreplace({x0: sympy.S.Zero}) for f in method.recurrence.solved.values())


@cache
def _line() -> tuple[sympy.Expr, ...]:
    return _solved(Flow(x.diff(t, 2), {_D: None}, initial=(x0, _D)))


@cache
def _arc() -> tuple[sympy.Expr, ...]:
    return _solved(catalogue.arc(None, None))


@cache
def _by_length(formulas: tuple[sympy.Expr, ...], a: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """With a = asin(length), SymPy turns the arc's sines and cosines into a square root, which is much cheaper."""
    return tuple(formula.xreplace({_ANGLE: a}) for formula in formulas)


class Past(NamedTuple):
    """The step before."""

    pair: Pair
    length: jax.Array  # in full steps
    slope: jax.Array  # ∇fᵀd at its start; 0 if there was no step


class Place(NamedTuple):
    """A point of a path."""

    step: jax.Array  # x(a) − x
    tangent: jax.Array  # x'(a), before stretching
    a: jax.Array
    stretch: jax.Array


class Path(Part, ABC):
    """x(a), with x(0) = x and x'(0) = d. A search sees it by `length`, which is 1 for the full step."""

    parameter: ClassVar[sympy.Expr] = _LENGTH  # a, up to the full step
    full_step: ClassVar[float] = 1.0  # a there. Everywhere, a ≤ full_step·length.

    @abstractmethod
    def formulas(self) -> tuple[sympy.Expr, ...]:
        """x(a) − x and x'(a)."""

    @abstractmethod
    def bend(
        self, hessian: LinearMap, solve: LinearMap, gradient: jax.Array, d: jax.Array, past: Past
    ) -> tuple[jax.Array, Any]:
        """ḋ, and how many Hessian products it took."""

    def at_parameter(self, objective: Objective, a: Any, d: jax.Array, d_dot: jax.Array) -> tuple[jax.Array, ...]:
        """x(a) − x and x'(a)."""
        return tuple(map(Evaluator(objective, {_ANGLE: a, _D: d, _D_DOT: d_dot}), self.formulas()))

    def at(self, objective: Objective, length: jax.Array, d: jax.Array, d_dot: jax.Array) -> Place:
        """Past the full step, d and ḋ are stretched."""
        stretch = jnp.maximum(length, 1)
        formulas = (*_by_length(self.formulas(), self.parameter), self.parameter)
        # An arc's slope in `length` is infinite at 1. Only a constant 1 keeps that out of a run's derivative.
        short, full = (
            Evaluator(objective, {_LENGTH: at, _D: d, _D_DOT: d_dot}) for at in (length, jnp.ones_like(length))
        )
        step, tangent, a = (jnp.where(length < 1, short(formula), full(formula)) for formula in formulas)
        return Place(stretch * step, tangent, a, stretch)


class Line(Path):
    """The solution of x'' = 0."""

    def formulas(self) -> tuple[sympy.Expr, ...]:
        return _line()

    def bend(
        self, hessian: LinearMap, solve: LinearMap, gradient: jax.Array, d: jax.Array, past: Past
    ) -> tuple[jax.Array, Any]:
        return jnp.zeros_like(d), 0


class Arc(Path):
    """The solution of `flows.arc`. The full step is a = π/2, and longer steps rescale d and ḋ.

    ḋ estimates E⁻¹∇²f·d, by the `"difference"` of directions over the last step or by the `"newton"` relation, which
    costs a Hessian product. Only its part E-orthogonal to d is kept, no longer than `clip` times d in either the
    Euclidean norm or that of E. `when="early"` bends until the final phase, in which each step at least halves the
    length of d in E. `when="safeguarded"` bends only after a step with γ > 0.
    """

    parameter: ClassVar[sympy.Expr] = sympy.asin(_LENGTH)
    full_step: ClassVar[float] = math.pi / 2

    def __init__(self, estimate: str = "difference", when: str = "early", clip: Any = 0.1) -> None:
        self.estimate = one_of(estimate, "estimate", "difference", "newton")
        self.when = one_of(when, "when", "early", "safeguarded")
        self.clip = between(clip, "clip", 0)

    def formulas(self) -> tuple[sympy.Expr, ...]:
        return _arc()

    def bend(
        self, hessian: LinearMap, solve: LinearMap, gradient: jax.Array, d: jax.Array, past: Past
    ) -> tuple[jax.Array, Any]:
        slope = dot(gradient, d)
        wanted = past.pair.gamma > 0 if self.when == "safeguarded" else (past.slope < 0) & (slope < past.slope / 4)
        if self.estimate == "newton":
            image = jax.lax.cond(wanted, hessian, jnp.zeros_like, d)
            whole, products = solve(image), wanted.astype(jnp.int32)
        else:  # under the present E, the direction changed by E⁻¹z = s over the last step
            whole, image, products = past.pair.s / past.length, past.pair.z / past.length, jnp.int32(0)
        along = dot(gradient, whole) / slope
        d_dot = whole - along * d
        excess = jnp.maximum(dot(d_dot, d_dot) / dot(d, d), dot(whole, image) / -slope - along**2)
        # What is left of an estimate parallel to d is rounding.
        wanted &= (dot(d_dot, d_dot) > jnp.finfo(d.dtype).eps * dot(whole, whole)) & (excess < jnp.inf)
        return jnp.where(wanted, jnp.minimum(1, self.clip / jnp.sqrt(excess)) * d_dot, 0), products
