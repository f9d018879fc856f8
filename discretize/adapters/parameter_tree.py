"""A model's parameters as optax holds them: of mixed dtypes, perhaps sharded, and not all of them trained."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import PartitionSpec

from flows.numeric.layout import Layout

_NUMERIC = (jax.Array, np.ndarray, np.number, int, float, complex)


class ParameterTree:
    """Cuts trees shaped like `params` into the blocks that a stepper takes, and joins them again.

    With `entrywise` each leaf is a block, which keeps its shape and sharding. Otherwise one flat vector holds them all.
    Blocks are at least float32. Leaves that are not floating point belong to none.
    """

    def __init__(self, params: optax.Params, entrywise: bool) -> None:
        floating, self.others = eqx.partition(params, _is_floating)
        leaves, tree = jax.tree.flatten(floating)
        self.leaves, self.entrywise = [jnp.asarray(leaf) for leaf in leaves], entrywise
        dtype = functools.reduce(jnp.promote_types, map(_working_dtype, self.leaves), jnp.dtype("float32"))
        if not entrywise and jnp.issubdtype(dtype, jnp.complexfloating):
            raise TypeError("this method needs real parameters; hold the real and imaginary parts as separate leaves")
        self.layout = Layout(tree, tuple(leaf.shape for leaf in self.leaves), jnp.finfo(dtype).dtype)

    def zeros(self) -> optax.Params:
        return self.layout.tree.unflatten([jnp.zeros_like(leaf, _working_dtype(leaf)) for leaf in self.leaves])

    def read_gradients(self, gradients: optax.Updates) -> tuple[list[jax.Array], list[bool]]:
        """The gradient of each leaf, and whether it has one. None stands for a frozen leaf or subtree."""
        pairs: list[tuple[jax.Array | None, jax.Array]] = []

        def collect(gradient: jax.Array | None, part: optax.Params) -> None:
            pairs.extend((gradient, leaf) for leaf in jax.tree.leaves(part) if _is_floating(leaf))

        jax.tree.map(collect, gradients, self.whole(self.leaves), is_leaf=lambda node: node is None)
        for gradient, leaf in pairs:
            if gradient is not None and jnp.shape(gradient) != leaf.shape:
                raise ValueError(f"a gradient has the shape {jnp.shape(gradient)}, but its parameter has {leaf.shape}")
        filled = [jnp.zeros_like(leaf) if gradient is None else jnp.asarray(gradient) for gradient, leaf in pairs]
        return filled, [gradient is not None for gradient, _ in pairs]

    def split(self, leaves: list[jax.Array]) -> list[jax.Array]:
        if self.entrywise:
            return [leaf.astype(_working_dtype(like)) for leaf, like in zip(leaves, self.leaves, strict=True)]
        return [jnp.concatenate([_gathered(leaf).ravel() for leaf in leaves], dtype=self.layout.dtype)]

    def join(self, blocks: list[jax.Array]) -> list[jax.Array]:
        parts = blocks if self.entrywise else jax.tree.leaves(self.layout.unflatten(blocks[0]))
        # Adding zeros gives each part the sharding of its leaf.
        return [
            zeros + part.astype(zeros.dtype).reshape(zeros.shape)
            for zeros, part in zip(jax.tree.leaves(self.zeros()), parts, strict=True)
        ]

    def whole(self, leaves: list[jax.Array]) -> optax.Params:
        """The parameters with these floating-point leaves."""
        return eqx.combine(self.layout.tree.unflatten(leaves), self.others)

    def updates(self, moves: list[jax.Array]) -> optax.Updates:
        """A tree for `optax.apply_updates`, with zeros for the arrays that are not floating point."""
        unmoved = jax.tree.map(lambda leaf: jnp.zeros_like(leaf) if isinstance(leaf, _NUMERIC) else None, self.others)
        return eqx.combine(self.layout.tree.unflatten(moves), unmoved)


def _is_floating(leaf: object) -> bool:
    return isinstance(leaf, _NUMERIC) and jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)


def _working_dtype(leaf: jax.Array) -> jnp.dtype:
    return leaf.dtype if leaf.dtype.itemsize >= 4 else jnp.dtype("float32")


def _gathered(leaf: jax.Array) -> jax.Array:
    """On a mesh with explicit axes, JAX refuses to flatten an array that is still sharded."""
    sharding = jax.typeof(leaf).sharding
    return jax.sharding.reshard(leaf, sharding.update(spec=PartitionSpec())) if any(sharding.spec) else leaf


def is_masked(params: optax.Params) -> bool:
    """Whether `optax.multi_transform` or `optax.masked` has hidden some of the leaves."""
    return any(map(_is_hidden, jax.tree.leaves(params, is_leaf=_is_hidden)))


def unmasked(own: optax.Params, all_params: optax.Params) -> optax.Params:
    """`own` with its hidden leaves taken from `all_params`."""
    return jax.tree.map(lambda mine, whole: whole if _is_hidden(mine) else mine, own, all_params, is_leaf=_is_hidden)


def _is_hidden(node: object) -> bool:
    return isinstance(node, optax.MaskedNode)
