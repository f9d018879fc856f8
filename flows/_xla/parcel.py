"""Many small results as one array. Each array that leaves compiled code costs as much as dozens of solver steps."""

import itertools
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import PyTreeDef

T = TypeVar("T")

_SMALL = 1024  # a larger array is not worth copying


class _Contents(NamedTuple):
    tree: PyTreeDef
    places: tuple[tuple[slice, tuple[int, ...], np.dtype] | None, ...]  # None for a leaf that travels alone

    def __hash__(self) -> int:
        return hash(self.tree)


@jax.tree_util.register_pytree_node_class
class Parcel(Generic[T]):
    """Return `Parcel.of(tree)` from float64 compiled code, and `open` it for the same tree in NumPy."""

    __slots__ = ("arrays", "contents")

    def __init__(self, arrays: tuple[jax.Array, ...], contents: _Contents) -> None:
        self.arrays, self.contents = arrays, contents

    @classmethod
    def of(cls, tree: T) -> "Parcel[T]":
        leaves, structure = jax.tree.flatten(jax.tree.map(jnp.asarray, tree))
        fits = [leaf.size <= _SMALL and leaf.dtype in (np.float64, np.int32, np.bool_) for leaf in leaves]
        sizes = [leaf.size * inside for leaf, inside in zip(leaves, fits, strict=True)]
        places = tuple(
            (slice(end - leaf.size, end), leaf.shape, leaf.dtype) if inside else None
            for leaf, inside, end in zip(leaves, fits, itertools.accumulate(sizes), strict=True)
        )
        joined = jnp.concatenate([leaf.ravel().astype(float) for leaf in itertools.compress(leaves, fits)])
        alone = (leaf for leaf, inside in zip(leaves, fits, strict=True) if not inside)
        return cls((joined, *alone), _Contents(structure, places))

    def open(self) -> T:
        alone = map(np.asarray, self.arrays)
        joined = next(alone)
        leaves = [
            next(alone) if place is None else joined[place[0]].reshape(place[1]).astype(place[2], copy=False)
            for place in self.contents.places
        ]
        return self.contents.tree.unflatten(leaves)

    def tree_flatten(self) -> tuple[tuple[jax.Array, ...], _Contents]:
        return self.arrays, self.contents

    @classmethod
    def tree_unflatten(cls, contents: _Contents, arrays: tuple[jax.Array, ...]) -> "Parcel":
        return cls(arrays, contents)
