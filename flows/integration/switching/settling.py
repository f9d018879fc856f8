"""The moment within a step at which a path settles, so that its end is a smooth function of its inputs."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp

from ...numeric.arrays import Scalar
from ..field import Field
from ..held import held, with_slopes_of
from ..solvers.stages import FlowState

Point = tuple[jax.Array, FlowState]  # a time and the state then

_HALVINGS = 32
_AIM = 0.999  # of gtol, so that the test holds however the caller's own gradient rounds


def first_settled(
    system: Field, inside: diffrax.AbstractLocalInterpolation, gtol: Scalar, end: Point, needed: jax.Array
) -> Point:
    """By bisection of the step that `inside` interpolates, whose `end` is settled. It has no derivatives."""
    system, inside, gtol, end = held((system, inside, gtol, end))
    Search = tuple[jax.Array, jax.Array, Point]

    def halve(search: Search) -> Search:
        count, early, late = search
        time = (early + late[0]) / 2
        y = inside.evaluate(time)
        settled = system.unrest(time, y) <= _AIM * gtol
        late = jax.tree.map(lambda new, old: jnp.where(settled, new, old), (time, y), late)
        return count + 1, jnp.where(settled, early, time), late

    start = jnp.int32(0), jnp.asarray(inside.t0), end
    return jax.lax.while_loop(lambda search: needed & (search[0] < _HALVINGS), halve, start)[2]


def moving_with_inputs(
    system: Field, inside: diffrax.AbstractLocalInterpolation, gtol: Scalar, point: Point, needed: jax.Array
) -> Point:
    """`point`, with the derivatives that keep it just settled. Each Newton step makes one more order right."""
    # Under vmap this is computed for every step, where an infinite slope must not reach the inputs as NaN.
    system, inside, gtol = jax.tree.map(
        lambda leaf: jnp.where(needed, leaf, held(leaf)) if eqx.is_inexact_array(leaf) else leaf, (system, inside, gtol)
    )
    time, (fixed, path) = point[0], held((system, inside))
    _, slope = jax.jvp(lambda at: fixed.unrest(at, path.evaluate(at)), (time,), (jnp.ones_like(time),))

    def newton(_: int, time: jax.Array) -> jax.Array:
        excess = system.unrest(time, inside.evaluate(time)) - _AIM * gtol
        return time - (excess - held(excess)) / jnp.where(slope < 0, slope, jnp.inf)

    time = jax.lax.fori_loop(0, 2, newton, time)
    return with_slopes_of(point, (time, inside.evaluate(time)))
