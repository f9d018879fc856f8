"""Users' functions as arguments of compiled code: their arrays are data, and the rest is the key of the cache."""

import types
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from .captured import Identity, snapshot

_DATA = (jax.Array, np.ndarray, np.floating, float)
_BY_VALUE = (int, str, np.integer, types.MethodType)


@dataclass(eq=False)
class Code:
    """The fixed part of a function and its arguments. JAX compiles once for each instance."""

    tree: Any
    fixed: tuple[Any, ...]  # the leaves that are not data; None marks the places of data
    captured: dict[tuple[Any, ...], Any]
    scratch: frozenset[tuple[Any, ...]] = frozenset()  # what the function itself writes to, such as a call counter
    facts: dict[Any, Any] = field(default_factory=dict)  # what callers have found out about it

    def is_current(self) -> bool:
        now = snapshot(self.fixed)
        return now == self.captured or all(self._is_scratch(path) for path in _differences(now, self.captured))

    def _is_scratch(self, path: tuple[Any, ...]) -> bool:
        return any(path[:length] in self.scratch for length in range(len(path) + 1))


def _differences(new: dict[Any, Any], old: dict[Any, Any]) -> frozenset[Any]:
    return frozenset(path for path in new.keys() | old.keys() if new.get(path) != old.get(path))


@jax.tree_util.register_pytree_node_class
class UserFunction:
    """`function(*inputs, *args)` as a pytree. New arrays and floats in `args` compile nothing."""

    __slots__ = ("code", "data")

    def __init__(self, code: Code, data: tuple[Any, ...]) -> None:
        self.code, self.data = code, data

    @classmethod
    def of(cls, function: Any, args: tuple[Any, ...] = ()) -> "UserFunction":
        leaves, tree = jax.tree.flatten((function, args))
        fixed = tuple(None if isinstance(leaf, _DATA) else leaf for leaf in leaves)
        key: Any = tuple(
            None if a is None else (type(a), a) if isinstance(a, _BY_VALUE) else Identity(a) for a in fixed
        )
        slot = _slot(tree, key)
        if not slot or not slot[0].is_current():
            slot[:] = [Code(tree, fixed, snapshot(fixed))]
        return cls(slot[0], tuple(leaf for leaf in leaves if isinstance(leaf, _DATA)))

    def __call__(self, *inputs: Any) -> Any:
        code, data = self.code, iter(self.data)
        function, args = code.tree.unflatten([next(data) if leaf is None else leaf for leaf in code.fixed])
        before = snapshot(code.fixed)
        result = function(*inputs, *args)
        code.scratch |= _differences(snapshot(code.fixed), before)
        return result

    def tree_flatten(self) -> tuple[tuple[Any, ...], Code]:
        return self.data, self.code

    @classmethod
    def tree_unflatten(cls, code: Code, data: tuple[Any, ...]) -> "UserFunction":
        return cls(code, tuple(data))


@lru_cache(maxsize=256)
def _slot(tree: Any, key: tuple[Any, ...]) -> list[Code]:
    return []
