"""What a function's trace tells about it."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxprs_in_params
from jax.typing import ArrayLike

from .kernel_fit import fits_one_kernel, is_dense, operations

_BLOCK = 256  # entries that are printed at a time
_GROWING = "mul square integer_pow pow shift_left dot_general reduce_sum reduce_prod cumsum cumprod"


class Survey(NamedTuple):
    result: Any  # its shapes and dtypes, as a pytree
    fits_one_kernel: bool
    dense: bool
    draws_float64: bool  # it draws random numbers, and others than it would with JAX's float64 off
    rounded: bool  # an inner trace holds numbers that were rounded to float32

    @classmethod
    def of(cls, trace: ClosedJaxpr, result: object) -> "Survey":
        draws, inner = False, []
        for operation in operations(trace.jaxpr):
            if operation.primitive.name.startswith(("random_", "rng_")):
                made: Any = operation.outvars[-1].aval
                draws |= not jax.dtypes.issubdtype(made.dtype, jax.dtypes.prng_key) and made.dtype.itemsize == 8
            if operation.primitive.name == "jit":
                inner += operation.params["jaxpr"].consts
        return cls(result, fits_one_kernel(trace.jaxpr), is_dense(trace.jaxpr), draws, any(map(is_rounded, inner)))


def has_cached_bodies(jaxpr: Jaxpr) -> bool:
    """Whether it has a loop, branch or checkpoint outside any `jit`. JAX traces the body of those only once."""
    for operation in jaxpr.eqns:
        name, bodies = operation.primitive.name, list(jaxprs_in_params(operation.params))
        if name != "jit" and any(not name.startswith("custom_") or has_cached_bodies(body) for body in bodies):
            return True
    return False


def grows_integers(jaxpr: Jaxpr) -> bool:
    """Whether it multiplies or sums integers of 64 bits, which have 32 with JAX's float64 off."""
    names = _GROWING.split()
    growing = (operation for operation in operations(jaxpr) if operation.primitive.name in names)
    return any(getattr(operation.outvars[0].aval, "dtype", None) in (np.int64, np.uint64) for operation in growing)


def is_rounded(array: ArrayLike) -> bool:
    """Whether float32 has lost digits of it: 0.5 survives float32, and 0.1 does not."""
    if isinstance(array, jax.core.Tracer) or getattr(array, "dtype", None) != np.float32:
        return False
    if isinstance(array, jax.Array) and not array.is_fully_addressable:
        array = array.addressable_data(0)
    flat = np.asarray(array).ravel()
    with np.errstate(all="ignore"):  # printing is slow, so whole numbers and sixteenths are passed at once
        suspects = flat[np.isfinite(flat) & ((np.rint(16 * flat) != 16 * flat) | (np.abs(flat) > 2**24))]
    blocks = (suspects[start : start + _BLOCK] for start in range(0, suspects.size, _BLOCK))
    return any((block.astype(str).astype(np.float64) != block).any() for block in map(np.unique, blocks))
