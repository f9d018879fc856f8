"""Keeping a NumPy array's float32 and float64 readings apart inside JAX.

JAX remembers its conversion of a NumPy array by the array's identity, whatever the precision was. So once an objective
that closes over such an array has been traced in float64, the user's own float32 code fails on it, and the other way
round. During our calls JAX is therefore shown a view of each array, which has an identity of its own.
"""

import threading

import jax
import numpy as np
from jax._src import dtypes

_convert = dtypes.canonicalize_value
_lock = threading.Lock()


class _Aliases:
    def __init__(self) -> None:
        self.depth = 0
        self.views: dict[tuple[int, bool], tuple[np.ndarray, np.ndarray]] = {}

    def convert(self, value: object) -> object:
        if type(value) is np.ndarray:  # one view for each array, so that it is still compiled in only once
            value = self.views.setdefault((id(value), jax.enable_x64.value), (value, value.view()))[1]
        return _convert(value)

    def __enter__(self) -> None:
        with _lock:
            self.depth += 1
            vars(dtypes)["canonicalize_value"] = self.convert

    def __exit__(self, *error: object) -> None:
        with _lock:
            self.depth -= 1
            if not self.depth:
                vars(dtypes)["canonicalize_value"] = _convert
                self.views.clear()


aliased_arrays = _Aliases()
