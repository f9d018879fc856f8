"""A rough bound on the time that a trace takes to run."""

import math

from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

# Seconds on one slow core.
OPERATION, _ENTRY, _PRODUCT = 1e-8, 2e-9, 2e-10
_CALLBACK = 1.0  # Python's own work is unknown
_FACTORISATIONS = frozenset({"cholesky", "eig", "eigh", "lu", "qr", "geqrf", "svd"})


def seconds(jaxpr: Jaxpr, trips: int) -> float:
    """The bound, if each `while_loop` makes `trips` trips."""
    return sum(_operation_seconds(operation, trips) for operation in jaxpr.eqns)


def _operation_seconds(operation: JaxprEqn, trips: int) -> float:
    name = operation.primitive.name
    if "callback" in name:
        return _CALLBACK
    bodies = [seconds(jaxpr, trips) for jaxpr in jaxprs_in_params(operation.params)]
    if not bodies:
        return OPERATION + _arithmetic_seconds(operation)
    if name == "cond":
        return max(bodies)
    repeats = {"while": trips, "scan": operation.params.get("length", 1)}
    return sum(bodies) * repeats.get(name, 1)


def _arithmetic_seconds(operation: JaxprEqn) -> float:
    name = operation.primitive.name
    inputs = [getattr(variable.aval, "shape", ()) for variable in operation.invars]
    outputs = [getattr(variable.aval, "shape", ()) for variable in operation.outvars]
    if name == "dynamic_update_slice":  # done in place
        return _ENTRY * math.prod(inputs[1])
    read = [] if name in ("dynamic_slice", "gather", "slice") else inputs
    entries = max(map(math.prod, read + outputs), default=0)
    if name == "dot_general":
        (summed, _), _ = operation.params["dimension_numbers"]
        products = math.prod(outputs[0]) * math.prod(inputs[0][axis] for axis in summed)
        return _PRODUCT * (products + 2 * entries)
    if name == "conv_general_dilated":
        channels = inputs[1][operation.params["dimension_numbers"].rhs_spec[0]]
        return _ENTRY * math.prod(outputs[0]) * math.prod(inputs[1]) / channels
    if name in _FACTORISATIONS:
        return _ENTRY * entries * min(inputs[0][-2:])
    return _ENTRY * entries * (50 if name in ("sort", "fft") else 1)
