"""Keys for JAX traces. Traces with equal keys compute the same values and the same derivatives.

A key errs on the safe side: whatever it cannot compare by value, it compares by identity, which costs a compilation.
"""

import dataclasses
import functools
import hashlib
import os
import types
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.typing import ArrayLike

from .kernel_fit import operations

Held = TypeVar("Held")
Point = TypeVar("Point")

ORDERS = 2  # how many derivatives of a custom rule are compared: solvers take gradients and Hessians
CUSTOM_RULES = ("custom_jvp_call", "custom_vjp_call")
JAX_SOURCE = os.path.dirname(jax.__file__) + os.sep
_CALLBACK_DEPTH = 5

_known: weakref.WeakKeyDictionary[Jaxpr | ClosedJaxpr, dict[int, "Key"]] = weakref.WeakKeyDictionary()


class OpenRuleError(Exception):
    """A custom derivative reads a traced value that is none of its operands, so it works only inside its function."""


class Identity:
    """Compares and hashes any object by identity, and keeps it alive."""

    __slots__ = ("target",)

    def __init__(self, target: object) -> None:
        self.target = target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other.target is self.target

    def __hash__(self) -> int:
        return id(self.target)


class Key:
    """A long tuple that is hashed once."""

    __slots__ = ("_hash", "parts")

    def __init__(self, *parts: Hashable) -> None:
        self.parts, self._hash = parts, hash(parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self._hash == other._hash and self.parts == other.parts

    def __hash__(self) -> int:
        return self._hash


def opened(trace: Jaxpr | ClosedJaxpr) -> tuple[Jaxpr, Sequence[ArrayLike]]:
    """A jaxpr and the values of its constants."""
    return (trace.jaxpr, trace.consts) if isinstance(trace, ClosedJaxpr) else (trace, ())


def bind(operation: JaxprEqn, operands: Sequence[ArrayLike]) -> list[jax.Array]:
    """Apply one operation of a trace to new operands."""
    primitive = operation.primitive
    with operation.ctx.manager:
        result = primitive.bind(*operands, **primitive.get_bind_params(operation.params))
    return result if primitive.multiple_results else [result]


def trace_key(trace: Jaxpr | ClosedJaxpr, orders: int) -> Key:
    """The key of a trace, with all its numbers. Custom derivatives count up to the order given."""
    known = _known.setdefault(trace, {})
    if orders not in known:
        jaxpr, constants = opened(trace)
        inputs = (*jaxpr.constvars, *jaxpr.invars)
        places = {variable: place for place, variable in enumerate(inputs)}

        def name(atom: Var | Literal) -> Hashable:
            return literal_key(atom) if isinstance(atom, Literal) else places[atom]

        steps = []
        for operation in jaxpr.eqns:
            steps.append((operation_key(operation, orders), *map(name, operation.invars)))
            for variable in operation.outvars:
                places[variable] = len(places)
        types_in = tuple(variable.aval for variable in inputs)
        known[orders] = Key(types_in, tuple(map(_array_key, constants)), tuple(steps), *map(name, jaxpr.outvars))
    return known[orders]


def function_key(function: Callable[[Held, Point], object], held: Held, point: Point) -> Key:
    """The key of `function(held, point)` and of its derivatives in the point, each from a trace of its own."""

    def derivative(order: int, held: Held, point: Point) -> object:
        if not order:
            return function(held, point)
        results, pull_back = jax.vjp(functools.partial(derivative, order - 1, held), point)
        return results, pull_back(results)

    try:
        traces = [jax.make_jaxpr(functools.partial(derivative, order))(held, point) for order in range(ORDERS + 1)]
    except Exception:  # then only a solver can tell which derivatives it has
        return Key(object())
    return Key(*(trace_key(trace, 0) for trace in traces))


def literal_key(literal: Literal) -> Hashable:
    return literal.aval, np.asarray(literal.val).tobytes()


def operation_key(operation: JaxprEqn, orders: int, fresh: bool = False) -> Hashable:
    """What an operation does, whatever its operands. It is `fresh` if nothing has differentiated it yet."""
    if operation.primitive.name in CUSTOM_RULES:
        if orders and not fresh and _remembers_its_use(operation):
            return Identity(operation)
        value = trace_key(operation.params["call_jaxpr"], 0)
        return operation.primitive, value, operation.params["num_consts"], orders and _rule_key(operation, orders)
    settings = (
        (name, _callback_key(value, _CALLBACK_DEPTH) if name == "callback" else _setting_key(value, orders))
        for name, value in operation.params.items()
    )
    return operation.primitive, operation.ctx, *settings


def value_key(value: object) -> Hashable:
    """A value's own equality if it can be hashed, and else its identity."""
    try:
        hash(value)
    except TypeError:
        return Identity(value)
    return type(value), repr(value) if isinstance(value, float) else value


def _setting_key(value: object, orders: int) -> Hashable:
    if isinstance(value, Jaxpr | ClosedJaxpr):
        return trace_key(value, orders)
    if isinstance(value, tuple | list):
        return tuple(_setting_key(item, orders) for item in value)
    return value_key(value)


def _array_key(array: object) -> Hashable:
    if isinstance(array, np.ndarray):
        return hashlib.blake2b(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).digest()
    return Identity(array)  # JAX's own arrays never change


def _rule_key(operation: JaxprEqn, orders: int) -> Hashable:
    """JAX reads a custom derivative only when it is needed, so the trace of the value says nothing about it."""
    types_in: list[Any] = [atom.aval for atom in operation.invars]
    moving = [i for i in range(operation.params["num_consts"], len(types_in)) if _is_inexact(types_in[i])]

    def differentiate(*operands: jax.Array) -> object:
        def call(moved: dict[int, jax.Array]) -> list[jax.Array]:
            results = bind(operation, [moved.get(i, held) for i, held in enumerate(operands)])
            return list(filter(_is_inexact, results))

        point = {i: operands[i] for i in moving}
        if operation.primitive.name == "custom_jvp_call":
            return jax.jvp(call, (point,), (point,))
        results, pull_back = jax.vjp(call, point)
        return results, pull_back(results)

    try:
        derivative = jax.make_jaxpr(differentiate)(*types_in)
    except jax.errors.UnexpectedTracerError as error:
        raise OpenRuleError from error
    except Exception:  # it may refuse one of these operands and still serve for the others
        return object()
    if any(isinstance(constant, jax.core.Tracer) for constant in derivative.consts):
        raise OpenRuleError
    return trace_key(derivative, orders - 1)


def _remembers_its_use(operation: JaxprEqn) -> bool:
    """Such a reverse rule keeps notes on the operands that it last served, and a trial of ours would spoil them."""
    within = (operation, *operations(opened(operation.params["call_jaxpr"])[0]))
    return any(each.primitive.name == "custom_vjp_call" and each.params["symbolic_zeros"] for each in within)


def _is_inexact(value: jax.Array | jax.core.ShapedArray) -> bool:
    return jnp.issubdtype(value.dtype, jnp.inexact)


def _callback_key(value: object, depth: int) -> Hashable:
    """A callback runs as Python, so it is never stale. One that is defined again over the same objects is the same."""
    inner: Callable[[object], Hashable] = functools.partial(_callback_key, depth=depth - 1)
    if depth and isinstance(value, types.FunctionType):
        held = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values(), *(value.__closure__ or ()))
        if value.__code__.co_filename.startswith(JAX_SOURCE):  # its wrappers never change the dicts that they hold
            contents = (cell.cell_contents for cell in value.__closure__ or ())
            held = tuple(tuple(item.items()) if isinstance(item, dict) else item for item in contents)
        return value.__code__, Identity(value.__globals__), *map(inner, held)
    if depth and isinstance(value, types.CellType):
        try:
            return _callback_key(value.cell_contents, depth)
        except ValueError:  # the enclosing function has not assigned it yet
            return Identity(value)
    if depth and isinstance(value, functools.partial):
        return inner((value.func, *value.args, *value.keywords.items()))
    if depth and isinstance(value, tuple):
        return type(value), *(_callback_key(item, depth) for item in value)
    if depth and dataclasses.is_dataclass(value) and type(value).__module__.startswith("jax."):
        return Identity(type(value)), *(inner(getattr(value, field.name)) for field in dataclasses.fields(value))
    return value_key(value)
