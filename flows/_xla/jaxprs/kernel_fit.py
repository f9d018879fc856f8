"""Which loops XLA's CPU backend can emit as one kernel."""

import math
from collections.abc import Iterator

from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

_MAX_VECTOR = 4000  # from 4096 entries XLA hands a reduction to a library, which a single kernel cannot call
_MAX_MATRIX = 16384
_COPIES = "broadcast_in_dim convert_element_type copy copy_p dynamic_slice dynamic_update_slice reshape slice squeeze"
_CONTROL = "closed_call cond custom_jvp_call custom_vjp_call jit name optimization_barrier scan stop_gradient while"
_EQUINOX = "maybe_set nonbatchable nondifferentiable_backward select_if_vmap unvmap_all unvmap_any unvmap_max"
_ARITHMETIC = """abs acos add add_any and argmax argmin asin atan atan2 bitcast_convert_type ceil clamp concatenate cos
    cosh div eq exp exp2 expm1 floor gather ge gt integer_pow iota is_finite le log log1p logistic lt max min
    mul ne neg nextafter not or pad pow reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum rem rev round
    rsqrt select_n sign sin sinh split sqrt square stack sub tan tanh transpose unstack xor"""
_ANY_SIZE = frozenset(f"{_COPIES} {_CONTROL} {_EQUINOX} scatter".split())
_SMALL_ONLY = frozenset(_ARITHMETIC.split())
_DENSE = (_ANY_SIZE | _SMALL_ONLY | {"dot_general"}) - {"gather", "scatter"}


def fits_one_kernel(jaxpr: Jaxpr) -> bool:
    return all(map(_fits, operations(jaxpr)))


def is_dense(jaxpr: Jaxpr) -> bool:
    """Whether it holds only arithmetic and products of whole arrays, of any size."""
    return all(operation.primitive.name in _DENSE for operation in operations(jaxpr))


def operations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """Every operation of a jaxpr, at any depth."""
    for operation in jaxpr.eqns:
        yield operation
        for inner in jaxprs_in_params(operation.params):
            yield from operations(inner)


def _fits(operation: JaxprEqn) -> bool:
    name = operation.primitive.name
    if name in _ANY_SIZE:
        return True
    shapes = [getattr(variable.aval, "shape", ()) for variable in operation.invars]
    if name == "dot_general":  # a product of two matrices goes to a library, whatever its size
        return min(map(len, shapes)) <= 1 and max(map(math.prod, shapes)) <= _MAX_MATRIX
    limit = _MAX_VECTOR if name.startswith(("reduce", "arg")) else _MAX_MATRIX
    return name in _SMALL_ONLY and all(math.prod(shape) <= limit for shape in shapes)
