"""What a user's function reads from outside itself.

Compiled code freezes those values. Without this record, changing a global in a notebook and simulating again would
silently give the answer for the old value.
"""

import functools
import numbers
import types
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

_DEPTH = 6
_LIBRARIES = frozenset(
    {"builtins", "jax", "jaxlib", "numpy", "scipy", "sympy", "equinox", "flows", "discretize", "logging"}
)


class Identity:
    """Compares and hashes any object by identity, and keeps it alive."""

    __slots__ = ("target",)

    def __init__(self, target: Any) -> None:
        self.target = target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.target is self.target

    def __hash__(self) -> int:
        return id(self.target)


def snapshot(root: Any) -> dict[tuple[Any, ...], Any]:
    """A comparable token for each value that `root` can reach, by the path that leads to it."""
    tokens: dict[tuple[Any, ...], Any] = {}
    seen: set[int] = set()

    def visit(value: Any, path: tuple[Any, ...]) -> None:
        if isinstance(value, types.ModuleType | type):
            return
        if isinstance(value, float | int | str | numbers.Number) or value is None:
            tokens[path] = repr(value)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            tokens[path] = value.shape, zlib.crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            tokens[path] = len(value) if isinstance(value, list | tuple | dict) else Identity(value)
            if len(path) < _DEPTH and id(value) not in seen:
                seen.add(id(value))
                for key, child in _children(value):
                    visit(child, (*path, key))

    visit(root, ())
    return tokens


def _children(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, list | tuple):
        yield from enumerate(value)
    elif isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, functools.partial):
        yield from enumerate((value.func, *value.args, value.keywords))
    elif isinstance(value, types.MethodType):
        yield from enumerate((value.__func__, value.__self__))
    elif (getattr(value, "__module__", None) or "").partition(".")[0] in _LIBRARIES:
        return
    elif isinstance(value, types.FunctionType):
        yield from ((name, value.__globals__[name]) for name in _names(value.__code__) if name in value.__globals__)
        yield from enumerate((*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()))
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            try:
                yield name, cell.cell_contents
            except ValueError:  # the enclosing function has not assigned it yet
                continue
    else:
        yield from getattr(value, "__dict__", {}).items()
        members = vars(type(value)).items()
        yield from ((f".{name}", member) for name, member in members if name == "__call__" or name[:2] != "__")


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> frozenset[str]:
    nested = (_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return frozenset(code.co_names).union(*nested)
