"""NumPy arrays that JAX can read in place. It copies any other at every call."""

import numpy as np

_ALIGNMENT = 64  # bytes


def aligned_copy(array: np.ndarray) -> np.ndarray:
    room = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % _ALIGNMENT)
    copy[...] = array
    return copy


def aligned(value: object) -> object:
    """The value itself, unless it is a NumPy array that JAX would copy."""
    if type(value) is np.ndarray and not value.dtype.hasobject and value.ctypes.data % _ALIGNMENT:
        return aligned_copy(value)
    return value
