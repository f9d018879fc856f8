"""When growth counts as divergence: long before it overflows, so that the finite part can be kept."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from .._xla.reductions import any_of, largest

_GROWTH = 1e30


class Limits(NamedTuple):
    """A path has diverged once it overflows, or passes both of these.

    A huge value alone shows nothing: f may be on a huge scale, and happen to be 0 at the start.
    """

    value: jax.Array
    x: jax.Array

    @classmethod
    def at(cls, x0: jax.Array, value: jax.Array, gradient: jax.Array | None = None) -> "Limits":
        length, size = jnp.maximum(1, largest(jnp.abs(x0))), jnp.abs(value)
        if gradient is not None:
            size = jnp.fmax(size, length * largest(jnp.abs(gradient)))
        return cls(_GROWTH * jnp.maximum(1, size), _GROWTH**0.5 * length)

    def are_passed(self, x: jax.Array, value: jax.Array) -> jax.Array:
        """Far from the start, a value of NaN counts too: it comes of inf − inf."""
        farthest = jnp.where(jnp.abs(value) < self.value, jnp.inf, self.x)
        return jnp.isinf(value) | any_of(jnp.abs(x) >= farthest)


def state_limit(first_length: jax.Array) -> jax.Array:
    """Lower in float32, where the square of the length must still be finite."""
    return jnp.maximum(1, first_length) * min(_GROWTH, float(jnp.finfo(first_length.dtype).max) ** 0.4)
