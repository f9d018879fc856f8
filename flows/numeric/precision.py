"""Float64 for calls from plain Python, and the caller's dtype under a JAX transformation."""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

import jax
import numpy as np

from .._xla.array_aliases import aliased_arrays
from .._xla.trace_state import is_eager as is_eager
from ..language.parameters import number
from .arrays import RealLike, Scalar

P = ParamSpec("P")
R = TypeVar("R")

_promoted = ContextVar("promoted", default=False)  # float64 is on only because we switched it on


def caller_has_float64() -> bool:
    """Whether JAX makes float64 in the code that called the library."""
    return bool(jax.enable_x64.value) and not _promoted.get()


def double_precision(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        if jax.config.jax_disable_jit:  # type: ignore[attr-defined, unused-ignore]
            # the solvers' loops exist only as compiled code
            with jax.disable_jit(False):
                return wrapped(*args, **kwargs)
        if not is_eager():
            return function(*args, **kwargs)
        token = _promoted.set(not caller_has_float64())
        try:
            with jax.enable_x64(True), aliased_arrays:
                return function(*args, **kwargs)
        finally:
            _promoted.reset(token)

    return wrapped


def tolerance(value: RealLike | None, name: str, dtype: np.dtype, double: float, single: float) -> Scalar:
    """A tolerance as given, or the default for the dtype."""
    if value is None:
        return double if dtype == np.float64 else single
    return real(value, name, minimum=0)


def real(value: RealLike, name: str, *, minimum: float | None = None, positive: bool = False) -> Scalar:
    """A checked number as a float. A traced one cannot be checked, and passes."""
    checked = number(value, name, minimum=minimum, positive=positive)
    return checked if isinstance(checked, jax.core.Tracer) else float(checked)
