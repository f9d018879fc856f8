"""Reductions of flat vectors, written out when the vector is short.

XLA's CPU runtime allocates for each reduction in a program at every call, which on a problem with a few variables
takes longer than solving it.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

_SHORT = range(3, 9)  # with fewer entries, the extra operations would stop XLA from running the program inline


def _reduce(combine: Callable[..., jax.Array], whole: Callable[..., jax.Array], v: jax.Array) -> jax.Array:
    return functools.reduce(combine, jax.lax.split(v, [1] * v.size))[0] if v.size in _SHORT else whole(v)


def dot(u: jax.Array, v: jax.Array) -> jax.Array:
    return _reduce(jax.lax.add, jnp.sum, u * v) if u.size in _SHORT else u @ v


def largest(v: jax.Array) -> jax.Array:
    return _reduce(jax.lax.max, jnp.max, v)


def any_of(flags: jax.Array) -> jax.Array:
    return _reduce(jax.lax.bitwise_or, jnp.any, flags)
