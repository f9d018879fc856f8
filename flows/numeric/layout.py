"""Between the user's arrays or pytrees and the flat vectors that solvers work on."""

import math
import numbers
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import PyTreeDef

from .arrays import Array, PyTree
from .precision import is_eager

_DOUBLE = np.dtype(np.float64)


class Layout(NamedTuple):
    """The structure of x0."""

    tree: PyTreeDef
    shapes: tuple[tuple[int, ...], ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def example(self) -> PyTree:
        """The shapes and dtype of a point, on which a function of x can be traced."""
        return self.tree.unflatten([jax.ShapeDtypeStruct(shape, self.dtype) for shape in self.shapes])

    def flatten(self, point: PyTree, name: str, leading: int = 0) -> np.ndarray:
        """A point shaped like x0 as one vector, or a stack of such points with `leading` further axes.

        It is a NumPy array unless the point is traced.
        """
        leaves, tree = _arrays(point, name)
        shapes = tuple(leaf.shape[leading:] for leaf in leaves)
        one_number = self.size == 1 and [math.prod(shape) for shape in shapes] == [1]
        if (tree, shapes) != (self.tree, self.shapes) and not one_number:
            wanted, found = self.tree.unflatten(self.shapes), tree.unflatten(shapes)
            raise ValueError(f"{name} must have the shape of x0, {wanted}, got {found}")
        return self._join(leaves, name, leading)

    def _join(self, leaves: list[Array], name: str, leading: int = 0) -> np.ndarray:
        library = jnp if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves) else np
        parts = [leaf.reshape(*leaf.shape[:leading], -1) for leaf in leaves]
        flat = library.concatenate(parts, axis=-1, dtype=self.dtype)
        if library is np and not np.isfinite(flat).all():
            raise ValueError(f"{name} must be finite, but it holds {flat[~np.isfinite(flat)][0]}")
        return cast(np.ndarray, flat)

    def unflatten(self, flat: Array) -> PyTree:
        """The inverse of `flatten`. Leading axes, such as time, are kept."""
        leaves, end = [], 0
        for shape in self.shapes:
            start, end = end, end + math.prod(shape)
            part = flat if len(self.shapes) == 1 else flat[..., start:end]
            leaves.append(part.reshape(flat.shape[:-1] + shape))
        return self.tree.unflatten(leaves)


def read_start(x0: PyTree) -> tuple[Layout, np.ndarray]:
    """The layout of x0, and x0 as a flat vector."""
    leaves, tree = _arrays(x0, "x0")
    if not any(leaf.size for leaf in leaves):
        raise ValueError(f"x0 must hold at least one number, got {x0!r}")
    dtype = _DOUBLE
    if not is_eager():
        dtype = jnp.result_type(float, *leaves)
        dtype = np.dtype(jnp.promote_types(dtype, jnp.float32))
    layout = Layout(tree, tuple(leaf.shape for leaf in leaves), dtype)
    return layout, layout._join(leaves, "x0")


def _is_listed_array(node: object) -> bool:
    """Whether a node is a plain list or tuple of numbers, at any depth. Users mean an array by that."""
    if not (type(node) is list or type(node) is tuple) or not node:
        return False
    return all(isinstance(i, numbers.Number) or getattr(i, "shape", None) == () or _is_listed_array(i) for i in node)


def _arrays(point: PyTree, name: str) -> tuple[list[Array], PyTreeDef]:
    leaves, tree = jax.tree.flatten(point, is_leaf=_is_listed_array)
    arrays = []
    for leaf in leaves:
        traced = not is_eager() and any(isinstance(item, jax.core.Tracer) for item in jax.tree.leaves(leaf))
        try:
            array = jnp.asarray(leaf) if traced else np.asarray(leaf)
        except ValueError as error:
            raise ValueError(f"{name} has rows of different lengths: {leaf!r}") from error
        if array.dtype == object and all(isinstance(item, numbers.Real) for item in np.ravel(array)):
            array = array.astype(float)
        if array.dtype.kind not in "iuf" and not jnp.issubdtype(array.dtype, jnp.floating):
            raise TypeError(f"{name} must hold real numbers, got {leaf!r}")
        arrays.append(array)
    return arrays, tree
