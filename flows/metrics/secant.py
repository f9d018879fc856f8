"""What metrics built from pairs (s, y), with y ≈ ∇²f·s, have in common."""

from abc import abstractmethod

import jax
import jax.numpy as jnp

from .._xla.reductions import dot
from ..numeric.arrays import LinearMap, PyTree
from ..numeric.objective import Objective
from ..numeric.operators import Operator
from .base import Metric


class Secant(Metric):
    """Learns from each step s and its change of gradient y. It skips a pair without positive curvature, so that B
    stays positive definite. Before the first pair B = |∇f|·I, which makes a step of length 1 at any scale of f."""

    @property
    def has_history(self) -> bool:
        return True

    @abstractmethod
    def empty(self, x: jax.Array, scale: jax.Array) -> PyTree:
        """The memory of B⁻¹ = `scale`·I, for points like `x`."""

    @abstractmethod
    def operator(self, memory: PyTree) -> Operator:
        """B for this `memory`."""

    def start(self, objective: Objective, x: jax.Array, gradient: jax.Array | None) -> PyTree:
        return self.empty(x, unit_step(objective.grad(x) if gradient is None else gradient))

    def restart(self, memory: PyTree, gradient: jax.Array, wanted: jax.Array) -> PyTree:
        """`memory` as it is or, if that is `wanted`, as at a start with this `gradient`."""
        first = self.empty(gradient, unit_step(gradient))
        return jax.tree.map(lambda new, old: jnp.where(wanted, new, old), first, memory)

    def at(self, memory: PyTree, objective: Objective, x: jax.Array) -> Operator:
        return self.operator(memory)

    def learn(self, hessian: LinearMap, directions: jax.Array) -> PyTree:
        """A new memory, from the products of `hessian` with the rows of `directions`."""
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
