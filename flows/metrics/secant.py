"""What metrics built from pairs (s, y), with y ≈ ∇²f·s, have in common."""

from abc import abstractmethod
from typing import Any

import jax
import jax.numpy as jnp

from .._xla.reductions import dot
from ..numeric.objective import Objective
from ..numeric.operators import LinearMap, Operator
from .base import Metric


class Secant(Metric):
    """Learns from each step s and its change of gradient y. It skips a pair without positive curvature, so that B
    stays positive definite. Before the first pair B = |∇f|·I, which makes a step of length 1 at any scale of f."""

    @property
    def has_history(self) -> bool:
        return True

    @abstractmethod
    def empty(self, x: jax.Array, scale: jax.Array) -> Any:
        """The memory of B⁻¹ = scale·I."""

    @abstractmethod
    def operator(self, memory: Any) -> Operator: ...

    def start(self, objective: Objective, x: jax.Array, gradient: jax.Array | None) -> Any:
        return self.empty(x, unit_step(objective.grad(x) if gradient is None else gradient))

    def restart(self, memory: Any, gradient: jax.Array, wanted: jax.Array) -> Any:
        """The memory as it is or, if that is wanted, as at the start."""
        first = self.empty(gradient, unit_step(gradient))
        return jax.tree.map(lambda new, old: jnp.where(wanted, new, old), first, memory)

    def at(self, memory: Any, objective: Objective, x: jax.Array) -> Operator:
        return self.operator(memory)

    def learn(self, hessian: LinearMap, directions: jax.Array) -> Any:
        """A new memory, from the Hessian's products with these directions."""
        first = self.empty(directions[0], jnp.ones((), directions.dtype))
        pairs = directions, jax.vmap(hessian)(directions)
        return jax.lax.scan(lambda memory, pair: (self.update(memory, *pair), None), first, pairs)[0]


def unit_step(gradient: jax.Array) -> jax.Array:
    """The multiple of the gradient that has length 1, or 1 where the gradient vanishes."""
    square = dot(gradient, gradient)
    return jax.lax.rsqrt(jnp.where(square > 0, square, 1))


def curvature_of(s: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Whether a pair is usable, then sᵀy and yᵀy, which are 1 if it is not."""
    limits = jnp.finfo(s.dtype)
    sy, yy = dot(s, y), dot(y, y)
    least = limits.tiny / limits.eps
    usable = (sy > limits.eps * jnp.sqrt(dot(s, s)) * jnp.sqrt(yy)) & (jnp.minimum(sy, yy) > least)
    return usable, jnp.where(usable, sy, 1), jnp.where(usable, yy, 1)
