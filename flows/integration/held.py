"""Values that round the same way whether or not they are being differentiated.

Reverse mode takes the steps between two checkpoints again. If they rounded differently, the controller would choose
other lengths, the pieces would no longer join up, and a tight tolerance would give a worse gradient than a loose one.
So the values of a step come from a copy that is held constant, and only the derivatives from its twin.
"""

from typing import TypeVar

import equinox as eqx
import jax

T = TypeVar("T")


def held(tree: T) -> T:
    return jax.tree.map(lambda leaf: jax.lax.stop_gradient(leaf) if eqx.is_array(leaf) else leaf, tree)


def with_slopes_of(values: T, twin: T) -> T:
    return jax.tree.map(lambda a, b: _with_slope_of(a, b) if eqx.is_inexact_array(a) else a, values, twin)


@jax.custom_jvp
def _with_slope_of(value: jax.Array, twin: jax.Array) -> jax.Array:
    return value


_with_slope_of.defjvp(lambda primals, tangents: (_with_slope_of(*primals), tangents[1]))
