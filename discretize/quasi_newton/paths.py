"""The paths along which a step is searched. Each is the exact solution of a flow."""

from abc import abstractmethod
from functools import cache
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import sympy

from flows import catalogue
from flows.evaluation import Evaluator
from flows.flow import Flow
from flows.objective import Objective
from flows.operators import LinearMap
from flows.vocabulary import Vector, t, x, x0

from .. import schemes
from ..deriving import derive
from .assembly import Part, between, one_of
from .direction import Pair

_D, _D_DOT = Vector("d"), Vector("d_dot")
ANGLE = sympy.Symbol("a", positive=True)


def _solved(flow: Flow) -> tuple[sympy.Expr, ...]:
    method = derive(flow, schemes.exact, h=1)
    known = dict(method.recurrence.start) | {method.blueprint.h: ANGLE}
    return tuple(f.xreplace(known).xreplace({x0: sympy.S.Zero}) for f in method.recurrence.solved.values())


@cache
def _line() -> tuple[sympy.Expr, ...]:
    return _solved(Flow(x.diff(t, 2), {_D: None}, initial=(x0, _D)))


@cache
def _arc() -> tuple[sympy.Expr, ...]:
    return _solved(catalogue.arc(None, None))


class Past(NamedTuple):
    """The step before."""

    pair: Pair
    length: jax.Array  # in full steps
    slope: jax.Array  # ∇fᵀd at its start; 0 if there was no step


class Path(Part):
    """x(a), with x(0) = x and x'(0) = d. A search sees it by `length`, which is 1 for the full step."""

    @abstractmethod
    def formulas(self) -> tuple[sympy.Expr, ...]:
        """x(a) − x and x'(a)."""

    @abstractmethod
    def locate(self, length: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The a at a length, and the factor by which d and ḋ are rescaled to get there."""

    @abstractmethod
    def bend(
        self, hessian: LinearMap, solve: LinearMap, gradient: jax.Array, d: jax.Array, past: Past
    ) -> tuple[jax.Array, Any]:
        """ḋ, and how many Hessian products it took."""

    def at(self, objective: Objective, a: Any, d: jax.Array, d_dot: jax.Array) -> tuple[jax.Array, ...]:
        """x(a) − x and x'(a)."""
        return tuple(map(Evaluator(objective, {ANGLE: a, _D: d, _D_DOT: d_dot}), self.formulas()))


class Line(Path):
    """The solution of x'' = 0."""

    def formulas(self) -> tuple[sympy.Expr, ...]:
        return _line()

    def locate(self, length: jax.Array) -> tuple[jax.Array, jax.Array]:
        return length, jnp.ones_like(length)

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

    estimate: str = eqx.field(static=True)
    when: str = eqx.field(static=True)
    clip: Any

    def __init__(self, estimate: str = "difference", when: str = "early", clip: Any = 0.1) -> None:
        self.estimate = one_of(estimate, "estimate", "difference", "newton")
        self.when = one_of(when, "when", "early", "safeguarded")
        self.clip = between(clip, "clip", 0)

    def formulas(self) -> tuple[sympy.Expr, ...]:
        return _arc()

    def locate(self, length: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jnp.arcsin(jnp.minimum(length, 1)), jnp.maximum(length, 1)

    def bend(
        self, hessian: LinearMap, solve: LinearMap, gradient: jax.Array, d: jax.Array, past: Past
    ) -> tuple[jax.Array, Any]:
        slope = gradient @ d
        wanted = past.pair.gamma > 0 if self.when == "safeguarded" else (past.slope < 0) & (slope < past.slope / 4)
        if self.estimate == "newton":
            image = jax.lax.cond(wanted, hessian, jnp.zeros_like, d)
            whole, products = solve(image), wanted.astype(jnp.int32)
        else:  # under the present E, the direction changed by E⁻¹z = s over the last step
            whole, image, products = past.pair.s / past.length, past.pair.z / past.length, 0
        along = gradient @ whole / slope
        d_dot = whole - along * d
        excess = jnp.maximum(d_dot @ d_dot / (d @ d), (whole @ image) / -slope - along**2)
        # What is left of an estimate parallel to d is rounding.
        wanted &= (d_dot @ d_dot > jnp.finfo(d.dtype).eps * (whole @ whole)) & (excess < jnp.inf)
        return jnp.where(wanted, jnp.minimum(1, self.clip / jnp.sqrt(excess)) * d_dot, 0), products
