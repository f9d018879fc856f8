"""Float64 for calls from plain Python, and the caller's dtype under a JAX transformation."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

from .array_aliases import aliased_arrays
from .parameters import is_traced, number

P = ParamSpec("P")
R = TypeVar("R")

with jax.core.eval_context():
    _TOP_LEVEL = get_opaque_trace_state()


def is_eager() -> bool:
    """Whether we were called from plain Python, outside jit, vmap and grad."""
    return bool(get_opaque_trace_state() == _TOP_LEVEL)


def double_precision(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        if not is_eager():
            return function(*args, **kwargs)
        with jax.enable_x64(True), aliased_arrays:
            return function(*args, **kwargs)

    return wrapped


def tolerance(value: Any, name: str, dtype: np.dtype, double: float, single: float) -> Any:
    """A tolerance as given, or the default for the dtype."""
    if value is None:
        return double if dtype == np.float64 else single
    value = number(value, name, minimum=0)
    return value if is_traced(value) else float(value)
