"""Compiling the library's loops.

XLA's CPU runtime launches one kernel per operation, which costs more than the arithmetic on small vectors. It can
emit a whole loop as a single kernel, but older releases do so only for the tiniest. `single_kernel` asks for it whenever
the loop is small and holds nothing that such a kernel cannot run.
"""

import functools
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import jaxprs_in_params

from .precision import is_eager

T = TypeVar("T")

_MAX_VECTOR = 4000  # from 4096 entries XLA hands a reduction to a library, which a single kernel cannot call
_MAX_MATRIX = 16384
_COPIES = "broadcast_in_dim convert_element_type copy copy_p dynamic_slice dynamic_update_slice reshape slice squeeze"
_CONTROL = "closed_call cond custom_jvp_call custom_vjp_call jit name optimization_barrier scan stop_gradient while"
_EQUINOX = "maybe_set nonbatchable nondifferentiable_backward select_if_vmap unvmap_all unvmap_any unvmap_max"
_ARITHMETIC = """abs add add_any and argmax argmin atan atan2 bitcast_convert_type ceil clamp concatenate cos cosh div
    eq exp exp2 expm1 floor gather ge gt integer_pow iota is_finite le log log1p logistic lt max min mul ne
    neg nextafter not or pad pow reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum rem rev round rsqrt
    select_n sign sin sinh split sqrt square stack sub tan tanh transpose unstack xor"""
_ANY_SIZE = frozenset(f"{_COPIES} {_CONTROL} {_EQUINOX} scatter".split())
_SMALL_ONLY = frozenset(_ARITHMETIC.split())

_NEEDED = jax.__version_info__ < (0, 11)  # the mark is no public interface, so it is used only where it was tested
_MARK = {"xla_cpu_small_call": "true", "inlineable": "false"}
_single_kernels: ContextVar[bool] = ContextVar("single_kernels", default=False)


def compiled(*static: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit` with static argument names. Called from plain Python, its small loops become single kernels."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        @functools.wraps(function)
        def with_single_kernels(*args: Any, **kwargs: Any) -> T:
            token = _single_kernels.set(_NEEDED and jax.default_backend() == "cpu")
            try:
                return function(*args, **kwargs)
            finally:
                _single_kernels.reset(token)

        plain, fast = (jax.jit(variant, static_argnames=static) for variant in (function, with_single_kernels))
        refused: set[Any] = set()

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> T:
            # Under the caller's vmap the arrays would grow after we had judged them small.
            if is_eager() and not (refused and jax.tree.structure(args) in refused):
                try:
                    return fast(*args, **kwargs)
                except jax.errors.JaxRuntimeError as error:
                    if "UNIMPLEMENTED" not in str(error):
                        raise
                    refused.add(jax.tree.structure(args))
            return plain(*args, **kwargs)

        return call

    return decorate


def wants_single_kernels() -> bool:
    """A `jax.jit` between `compiled` and `single_kernel` must have this among its static arguments."""
    return _single_kernels.get()


def single_kernel(loop: Callable[[Any], T], start: Any) -> T:
    """`loop(start)`, as one CPU kernel where that is faster. Use it for an outermost loop only."""
    if not _single_kernels.get():
        return loop(start)
    traced, shapes = jax.make_jaxpr(loop, return_shape=True)(start)
    inputs = [jnp.asarray(leaf) for leaf in (*traced.consts, *jax.tree.leaves(start))]

    def call(*operands: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        given = iter(operands)
        values = [next(given) if leaf.size else jnp.zeros(leaf.shape, leaf.dtype) for leaf in inputs]
        outputs = jax.core.eval_jaxpr(traced.jaxpr, values[: len(traced.consts)], *values[len(traced.consts) :])
        # XLA aborts on a kernel with an operand that it does not read, so this reads one entry of each.
        return outputs, jnp.stack([operand[(0,) * operand.ndim].astype(float) for operand in operands])

    operands = [leaf for leaf in inputs if leaf.size]
    if all(map(_fits_one_kernel, _operations(traced.jaxpr))):
        outputs, anchor = jax.jit(call)(*operands)
        # The mark goes on the call that made the anchor, and the barrier keeps the anchor alive.
        outputs, _ = jax.lax.optimization_barrier((outputs, set_xla_metadata(anchor, **_MARK)))
    else:
        outputs, _ = call(*operands)
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def while_loop(keep_going: Callable[[T], Any], body: Callable[[T], T], start: T) -> T:
    """`jax.lax.while_loop` as a `single_kernel`."""
    return single_kernel(lambda carry: jax.lax.while_loop(keep_going, body, carry), start)


def _operations(jaxpr: Any) -> Iterator[Any]:
    for operation in jaxpr.eqns:
        yield operation
        for inner in jaxprs_in_params(operation.params):
            yield from _operations(inner)


def _fits_one_kernel(operation: Any) -> bool:
    name = operation.primitive.name
    if name in _ANY_SIZE:
        return True
    shapes = [variable.aval.shape for variable in operation.invars]
    if name == "dot_general":  # a product of two matrices goes to a library, whatever its size
        return min(map(len, shapes)) <= 1 and max(map(math.prod, shapes)) <= _MAX_MATRIX
    limit = _MAX_MATRIX if name == "transpose" else _MAX_VECTOR
    return name in _SMALL_ONLY and all(math.prod(shape) <= limit for shape in shapes)
