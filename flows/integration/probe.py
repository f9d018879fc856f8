"""A tangent that travels with a path which is being differentiated, so that error control sees derivatives too.

A path may rest while its derivatives move, as it does from a stationary point. Reverse mode chooses the steps before it
knows which derivative is wanted, so the probe is the derivative along one arbitrary direction in all the inputs.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp

from ..numeric.arrays import PyTree
from ..numeric.operators import arbitrary_like
from .field import Field

T = TypeVar("T")

Moving = tuple[int, ...]  # which arrays of a `Field` are being differentiated, by their places among its arrays


def along_probe(
    function: Callable[..., T], system: Field, moving: Moving, values: PyTree, slopes: PyTree
) -> tuple[T, T]:
    """`function(system, values)` and its derivative. As in `slopes`, None stands for whatever is no float."""
    arrays, rest = eqx.partition(replace(system, segment=None), eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)
    floats, others = eqx.partition(values, eqx.is_inexact_array)

    def moved(inputs: dict[int, jax.Array], x0: jax.Array, floats: PyTree) -> PyTree:
        varied = eqx.combine(
            jax.tree.unflatten(structure, [inputs.get(i, leaf) for i, leaf in enumerate(leaves)]), rest
        )
        result = function(replace(varied, x0=x0, segment=system.segment), eqx.combine(floats, others))
        return eqx.partition(result, eqx.is_inexact_array)

    # The start always moves, which stirs every mode of the flow.
    inputs = {i: leaves[i] for i in moving}, system.x0
    result, slope, remainder = jax.jvp(moved, (*inputs, floats), (*_direction(inputs), slopes), has_aux=True)
    return eqx.combine(result, remainder), slope


def _direction(inputs: T) -> T:
    """No two arrays get the same entries: a start that moved in step with the minimiser would stay at rest."""
    leaves, structure = jax.tree.flatten(inputs)
    skips = itertools.accumulate((leaf.size for leaf in leaves), initial=0)
    return jax.tree.unflatten(structure, map(arbitrary_like, leaves, skips))


def renewed(new: T, old: T, keep: jax.Array) -> T:
    """The probe after a step. A derivative that is infinite at one point must not blind it from there on."""
    finite = jnp.all(jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(new)]))
    return jax.tree.map(lambda a, b: jnp.where(keep & finite, a, b), new, old)
