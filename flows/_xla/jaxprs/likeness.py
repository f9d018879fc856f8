"""Whether two traces of one function, perhaps in different precisions, read the same values."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from .kernel_fit import operations
from .keys import JAX_SOURCE, opened


def jitted_parts(jaxpr: Jaxpr) -> list[Jaxpr | ClosedJaxpr]:
    """The traces of the jitted functions that it calls, apart from JAX's own."""
    bodies = (operation.params["jaxpr"] for operation in operations(jaxpr) if operation.primitive.name == "jit")
    return [body for body in bodies if not _is_from_jax(body)]


def are_alike(first: ClosedJaxpr, second: ClosedJaxpr, dtype: np.dtype) -> bool:
    """Whether they have the same operations, apart from conversions, and the same numbers once rounded to `dtype`."""

    def same(a: object, b: object) -> bool:
        if a is b or isinstance(a, str) or isinstance(b, str):
            return a is b or (type(a) is type(b) and a == b)
        with np.errstate(over="ignore"):
            return np.array_equal(_rounded(a, dtype), _rounded(b, dtype), equal_nan=True)

    ones, others = list(_contents(first)), list(_contents(second))
    return len(ones) == len(others) and all(map(same, ones, others))


def _is_from_jax(body: Jaxpr | ClosedJaxpr) -> bool:
    return (opened(body)[0].debug_info.func_filename or "").startswith(JAX_SOURCE)


def _contents(trace: Jaxpr | ClosedJaxpr) -> Iterator[object]:
    """The names of its operations, and its numbers and arrays."""
    jaxpr, constants = opened(trace)
    yield from constants
    for operation in jaxpr.eqns:
        yield from (atom.val for atom in operation.invars if isinstance(atom, Literal))
        if operation.primitive.name == "convert_element_type":
            continue
        yield operation.primitive.name
        for setting in jax.tree.leaves(list(operation.params.values())):
            if type(setting) is int:
                yield setting
            elif isinstance(setting, Jaxpr | ClosedJaxpr):
                yield from [str(operation.params.get("name"))] if _is_from_jax(setting) else _contents(setting)
    yield from (atom.val for atom in jaxpr.outvars if isinstance(atom, Literal))


def _rounded(value: object, dtype: np.dtype) -> np.ndarray:
    if isinstance(value, jax.Array):
        value = jax.random.key_data(value) if jnp.issubdtype(value.dtype, jax.dtypes.prng_key) else value
        value = value if value.is_fully_addressable else value.addressable_data(0)
    array = np.asarray(value)
    return array.astype(dtype, copy=False) if jnp.issubdtype(array.dtype, jnp.floating) else array
