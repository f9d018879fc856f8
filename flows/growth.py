"""When growth counts as divergence: long before it overflows, so that the finite part can be kept."""

import jax
import jax.numpy as jnp

_GROWTH = 1e30


def value_limit(first_value: jax.Array) -> jax.Array:
    return jnp.minimum(_GROWTH * jnp.maximum(1, jnp.abs(first_value)), jnp.finfo(first_value.dtype).max)


def state_limit(first_length: jax.Array) -> jax.Array:
    """Lower in float32, where the square of the length must still be finite."""
    return jnp.maximum(1, first_length) * min(_GROWTH, float(jnp.finfo(first_length.dtype).max) ** 0.4)
