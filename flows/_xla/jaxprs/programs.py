"""A JAX trace as a program and, apart from it, its numbers. Traces that differ only in numbers share a program."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.typing import ArrayLike

from ..alignment import aligned_copy
from .kernel_fit import operations
from .keys import CUSTOM_RULES, JAX_SOURCE, ORDERS, Key, bind, literal_key, opened, operation_key

_FAST_EXPONENTS = (0.5, 2.0)  # XLA needs to see these to avoid a general power

Values = Sequence[jax.Array]
Body = Callable[..., list[jax.Array]]


class _Number(NamedTuple):
    place: int  # in the vector of numbers
    dtype: np.dtype


class _Constant(NamedTuple):
    place: int  # among the arrays
    held: bool  # it is a concrete array of floats, so no derivative passes through it


Operand = int | _Number | Literal  # an int is the place of a value that the program has computed


class _Step(NamedTuple):
    operation: JaxprEqn
    operands: tuple[Operand, ...]
    bodies: tuple["Program", ...]  # those of a loop, a branch or a call


class Program(NamedTuple):
    """Its values are numbered: first the constants, then the inputs, then the results of each step."""

    constants: tuple[_Constant, ...]
    steps: tuple[_Step, ...]
    results: tuple[Operand, ...]
    key: Key

    def run(self, data: Values, *inputs: jax.Array, wrap: bool = False) -> list[jax.Array]:
        """`data` is what `separate` gave with this program, or with any that has the same key.

        With `wrap`, the integers that each step gives wrap around at 32 bits.
        """
        values = [jax.lax.stop_gradient(data[place]) if held else data[place] for place, held in self.constants]
        values += inputs

        def read(operand: Operand) -> ArrayLike:
            if isinstance(operand, _Number):
                return jax.lax.stop_gradient(data[-1][operand.place]).astype(operand.dtype)
            return operand.val if isinstance(operand, Literal) else values[operand]

        for operation, operands, bodies in self.steps:
            given = list(map(read, operands))
            if bodies:
                rebuild = _REBUILD[operation.primitive.name]
                values += rebuild(operation, given, *(functools.partial(body.run, data, wrap=wrap) for body in bodies))
            else:
                values += map(_wrapped, bind(operation, given)) if wrap else bind(operation, given)
        return [jnp.asarray(read(result)) for result in self.results]


def _wrapped(value: jax.Array) -> jax.Array:
    if value.dtype not in (np.int64, np.uint64):
        return value
    return value.astype(np.int32 if value.dtype == np.int64 else np.uint32).astype(value.dtype)


def separate(trace: ClosedJaxpr, *, ours: bool = False, fresh: bool = False) -> tuple[Program, tuple[ArrayLike, ...]]:
    """The program, and its data: copies of the arrays that it reads, and then one vector of its scalar floats.

    The library's own functions never change, so with `ours` their scalars stay in the program. A trace is `fresh`
    if it was taken for this purpose alone.
    """
    arrays: list[ArrayLike] = []
    numbers: list[float] = []
    orders = 0 if ours else ORDERS

    def constant(array: ArrayLike) -> _Constant:
        arrays.append(aligned_copy(array) if isinstance(array, np.ndarray) else array)
        if isinstance(array, np.ndarray | jax.Array) and not isinstance(array, jax.core.Tracer):
            return _Constant(len(arrays) - 1, held=jnp.issubdtype(array.dtype, jnp.inexact))
        return _Constant(len(arrays) - 1, held=False)

    def program(trace: Jaxpr | ClosedJaxpr) -> Program:
        jaxpr, values = opened(trace)
        constants, inputs = tuple(map(constant, values)), (*jaxpr.constvars, *jaxpr.invars)
        places = {variable: place for place, variable in enumerate(inputs)}

        def operand(atom: Var | Literal, exponent: bool = False) -> Operand:
            if not isinstance(atom, Literal):
                return places[atom]
            literal = np.asarray(atom.val)
            if ours or literal.ndim or literal.dtype.kind != "f" or (exponent and literal in _FAST_EXPONENTS):
                return atom
            numbers.append(float(literal))
            return _Number(len(numbers) - 1, literal.dtype)

        steps, keys = [], []
        for operation in jaxpr.eqns:
            power = operation.primitive.name == "pow"
            operands = tuple(operand(atom, power and i == 1) for i, atom in enumerate(operation.invars))
            bodies = () if ours else tuple(map(program, _bodies(operation)))
            action = _frame_key(operation, bodies) if bodies else operation_key(operation, orders, fresh)
            steps.append(_Step(operation, operands, bodies))
            keys.append((action, *map(_operand_key, operands)))
            for variable in operation.outvars:
                places[variable] = len(places)
        results = tuple(map(operand, jaxpr.outvars))
        key = Key(constants, tuple(variable.aval for variable in inputs), tuple(keys), *map(_operand_key, results))
        return Program(constants, tuple(steps), results, key)

    whole = program(trace)
    return whole, (*arrays, np.array(numbers, jnp.result_type(float))) if numbers else tuple(arrays)


def _operand_key(operand: Operand) -> Hashable:
    return literal_key(operand) if isinstance(operand, Literal) else operand


def _frame_key(operation: JaxprEqn, bodies: tuple[Program, ...]) -> Hashable:
    """A loop, branch or call whose bodies are programs."""
    shapes = tuple(variable.aval for variable in operation.outvars)
    settings = map(operation.params.get, ("reverse", "length", "unroll", "cond_nconsts", "prevent_cse", "policy"))
    return operation.primitive, shapes, *settings, *(body.key for body in bodies)


def _bodies(operation: JaxprEqn) -> Sequence[Jaxpr | ClosedJaxpr]:
    """The inner traces whose numbers can become data. Any other stays whole, with its numbers in the key."""
    name, settings = operation.primitive.name, operation.params
    if name == "while":
        return settings["cond_jaxpr"], settings["body_jaxpr"]
    if name == "cond" and "branches_platforms" not in settings:
        return settings["branches"]
    if name == "jit":
        inner, shardings = opened(settings["jaxpr"])[0], (*settings["in_shardings"], *settings["out_shardings"])
        if (
            (inner.debug_info.func_filename or "").startswith(JAX_SOURCE)
            or any(isinstance(each, jax.sharding.Sharding) for each in shardings)
            or any(each.primitive.name in CUSTOM_RULES for each in operations(inner))  # whole, its key is made once
        ):
            return ()
    return (settings["jaxpr"],) if name in ("jit", "scan", "remat2") else ()


def _call(operation: JaxprEqn, operands: Values, body: Body) -> Values:
    return body(*operands)


def _checkpoint(operation: JaxprEqn, operands: Values, body: Body) -> Values:
    settings = {name: operation.params[name] for name in ("prevent_cse", "policy")}
    return jax.checkpoint(body, **settings)(*operands)


def _cond(operation: JaxprEqn, operands: Values, *branches: Body) -> Values:
    return jax.lax.switch(operands[0], branches, *operands[1:])


def _while(operation: JaxprEqn, operands: Values, test: Body, body: Body) -> Values:
    tested, held = operation.params["cond_nconsts"], len(operands) - len(operation.outvars)
    return jax.lax.while_loop(
        lambda carry: test(*operands[:tested], *carry)[0],
        lambda carry: body(*operands[tested:held], *carry),
        list(operands[held:]),
    )


def _scan(operation: JaxprEqn, operands: Values, body: Body) -> Values:
    inner = opened(operation.params["jaxpr"])[0]
    # What is scanned over has one more axis outside the body than inside it.
    whole, carried = _same_rank(operation.invars, inner.invars), _same_rank(operation.outvars, inner.outvars)
    held = whole - carried

    def step(carry: Values, row: Values) -> tuple[Values, Values]:
        results = body(*operands[:held], *carry, *row)
        return results[:carried], results[carried:]

    settings = {name: operation.params[name] for name in ("length", "reverse", "unroll")}
    carry, rows = jax.lax.scan(step, operands[held:whole], operands[whole:], **settings)
    return [*carry, *rows]


def _same_rank(outer: Sequence[Var | Literal], inner: Sequence[Var | Literal]) -> int:
    return sum(getattr(a.aval, "ndim", 0) == getattr(b.aval, "ndim", 0) for a, b in zip(outer, inner, strict=True))


_REBUILD: dict[str, Callable[..., Values]] = {
    "jit": _call,
    "remat2": _checkpoint,
    "cond": _cond,
    "while": _while,
    "scan": _scan,
}
