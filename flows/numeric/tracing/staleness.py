"""Whether a jitted function is the same for its caller as for us.

`jax.jit` keeps a trace for each type of argument, with the values that the function read when that trace was taken.
Ours is in float64, and the caller's are in float32 or for Python floats.
"""

import itertools
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr

from ..._xla.jaxprs.likeness import are_alike
from ..arrays import PyTree
from ..precision import caller_has_float64

_occasion = jax.make_user_context(None)  # part of the key of each of JAX's caches, so a new value bypasses them all
_occasions = itertools.count()


def without_caches() -> AbstractContextManager[None]:
    return _occasion(next(_occasions))


def is_stale(take: Callable[[PyTree], ClosedJaxpr], examples: PyTree, ours: ClosedJaxpr) -> bool:
    """Whether the caller's traces and ours read different values. `take(examples)` traces the function.

    JAX keeps those of the caller's traces that are first taken here, so they agree with ours from now on.
    """
    double = caller_has_float64()
    dtype = jnp.dtype(jnp.float64 if double else jnp.float32)
    has_scalars = any(leaf.shape == () for leaf in jax.tree.leaves(examples))
    for weak in [False] * (not double) + [True] * has_scalars:
        with jax.enable_x64(double), warnings.catch_warnings(action="ignore"):
            given = _as_given(examples, weak)
            try:
                theirs = take(given)
            except Exception:  # it works only in float64, so the caller has no other reading of it
                continue
            if are_alike(theirs, ours, dtype):
                continue
            with without_caches():  # a function may also differ between precisions by design, as through its eps
                if not are_alike(theirs, take(given), dtype):
                    return True
        with without_caches():
            if not are_alike(ours, take(examples), dtype):
                return True
    return False


def _as_given(examples: PyTree, weak: bool) -> PyTree:
    """In the precision now set. With `weak`, scalars have the type of Python's numbers."""

    def convert(leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
        return jax.ShapeDtypeStruct(leaf.shape, dtype, weak_type=weak and leaf.shape == ())

    return jax.tree.map(convert, examples)
