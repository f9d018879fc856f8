"""Telling a real change of f from rounding, so that a search can go on where f looks flat."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from flows._xla.reductions import dot, largest


class Extent(NamedTuple):
    """The largest |f| and the largest entry of x that a run has met."""

    value: jax.Array
    x: jax.Array

    @classmethod
    def at(cls, x: jax.Array, value: jax.Array) -> "Extent":
        return cls(jnp.abs(value), largest(jnp.abs(x)))

    def including(self, x: jax.Array, value: jax.Array) -> "Extent":
        return Extent(*map(jnp.maximum, self, Extent.at(x, value)))

    def noise(self, value: jax.Array, step: jax.Array) -> jax.Array:
        """The change of f over a step that may be rounding alone.

        A small f can be the difference of large terms, as 1 − cos x is. That hides the effect of tiny steps only.
        """
        eps = float(jnp.finfo(step.dtype).eps)
        tiny = jnp.sqrt(dot(step, step)) <= eps**0.4 * self.x
        return eps ** (2 / 3) * jnp.abs(value) + jnp.where(tiny, 16 * eps * self.value, 0)

    def change(
        self, before: jax.Array, after: jax.Array, step: jax.Array, slopes: tuple[jax.Array, jax.Array]
    ) -> jax.Array:
        """after − before or, if that is lost in rounding, the mean of the slopes ∇fᵀstep at the two ends."""
        flat = jnp.abs(after - before) <= self.noise(before, step)
        return jnp.where(flat, (slopes[0] + slopes[1]) / 2, after - before)

    def is_settled(self, value: jax.Array, gradient: jax.Array, step: jax.Array) -> jax.Array:
        """Whether the gain that a step promises is lost in rounding, or in underflow."""
        limits = jnp.finfo(step.dtype)
        return jnp.abs(dot(gradient, step)) <= self.noise(value, step) + limits.tiny / limits.eps**2
