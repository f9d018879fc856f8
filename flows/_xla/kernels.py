"""Small loops as single CPU kernels, for JAX 0.10.2 alone. It is the newest release for Python 3.11.

Its CPU runtime launches one kernel per operation, which costs more than the arithmetic on small vectors. It can emit a
whole loop as one kernel, but does so by itself only for the tiniest. Later releases need none of this: with Python 3.11
go this file and the branches on `_OLD_RUNTIME` in `compiling`.
"""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr
from jax.interpreters import partial_eval
from jax.tree_util import PyTreeDef

from .jaxprs.kernel_fit import fits_one_kernel

A = TypeVar("A")
T = TypeVar("T")

Flat = Callable[..., list[jax.Array]]

# What these switch off serves huge arrays and indexing only, and costs much compilation.
QUICK_OPTIONS = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_backend_optimization_level": 2,
    "xla_llvm_disable_expensive_passes": True,
}
_MARK = {"xla_cpu_small_call": "true", "inlineable": "false"}

# None for no kernels, "direct" in our own jit, or "nested" in the caller's. It is part of the key of every jit, so no
# cached trace crosses from one to another.
mode = jax.make_user_context(None)


def as_one_kernel(loop: Callable[[A], T], start: A) -> T:
    """`loop(start)`, marked as one kernel if it is small and holds nothing that such a kernel cannot run."""
    if mode.value is None:
        return loop(start)
    with mode(None):
        jaxpr, inputs, structure = _live_part(loop, start)
    operands = [leaf for leaf in inputs if leaf.size]

    def unmarked(*operands: jax.Array) -> list[jax.Array]:
        given = iter(operands)
        return _evaluate(jaxpr, [next(given) if leaf.size else jnp.zeros(leaf.shape, leaf.dtype) for leaf in inputs])

    marked = _marked(unmarked)
    if not fits_one_kernel(jaxpr) or _is_spread(operands):
        chosen: Flat = unmarked
    elif mode.value == "direct":
        chosen = marked
    else:
        chosen = _unless_batched(marked, unmarked) if _compiles(marked, operands) else unmarked
    return structure.unflatten(chosen(*operands))


def without_dead_code(function: Callable[[A], T], argument: A) -> T:
    jaxpr, inputs, structure = _live_part(function, argument)
    return structure.unflatten(_evaluate(jaxpr, inputs))


def is_refusal(error: jax.errors.JaxRuntimeError) -> bool:
    """Whether XLA has found in a marked loop something that one kernel cannot run."""
    return "UNIMPLEMENTED" in str(error)


def _marked(function: Flat) -> Flat:
    def call(*operands: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        # XLA aborts on a kernel with an operand that it does not read, so this reads one entry of each.
        return function(*operands), jnp.stack([operand[(0,) * operand.ndim].astype(float) for operand in operands])

    def marked(*operands: jax.Array) -> list[jax.Array]:
        # Without the barrier XLA would copy constant operands into the call, which leaves them unread after all.
        outputs, anchor = jax.jit(call)(*jax.lax.optimization_barrier(operands))
        # The mark goes on the call that made the anchor, and the barrier keeps the anchor alive.
        return jax.lax.optimization_barrier((outputs, set_xla_metadata(anchor, **_MARK)))[0]

    return marked


def _is_spread(arrays: list[jax.Array]) -> bool:
    """Whether XLA will spread the work on these traced arrays over several devices, to which a kernel cannot talk."""
    meshes = (jax.sharding.get_abstract_mesh(), *(jax.typeof(array).sharding.mesh for array in arrays))
    return any(mesh.size > 1 and not mesh.are_all_axes_manual for mesh in meshes)


def _live_part(function: Callable[[A], T], argument: A) -> tuple[Jaxpr, list[jax.Array], PyTreeDef]:
    """The operations that the result depends on, the arrays that they read, and the structure of the result."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(argument)
    jaxpr, constants, leaves = partial_eval.dce_jaxpr_consts(traced.jaxpr, [True] * len(traced.jaxpr.outvars))
    inputs = itertools.compress((*traced.consts, *jax.tree.leaves(argument)), (*constants, *leaves))
    return jaxpr, list(map(jnp.asarray, inputs)), jax.tree.structure(shapes)


def _evaluate(jaxpr: Jaxpr, inputs: list[jax.Array]) -> list[jax.Array]:
    return jax.core.eval_jaxpr(jaxpr, inputs[: len(jaxpr.constvars)], *inputs[len(jaxpr.constvars) :])


def _compiles(function: Flat, operands: list[jax.Array]) -> bool:
    """A refusal would otherwise come when the caller compiles, too late to fall back."""
    unoptimised: dict[str, Any] = {"xla_backend_optimization_level": 0}
    shapes = [jax.ShapeDtypeStruct(operand.shape, operand.dtype) for operand in operands]
    try:
        jax.jit(function).lower(*shapes).compile(unoptimised)
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _unless_batched(marked: Flat, unmarked: Flat) -> Flat:
    """The caller's vmap would enlarge the loop after we have judged it."""
    unless_batched = jax.custom_batching.custom_vmap(marked)

    @unless_batched.def_vmap
    def over_batch(size: int, mapped: list[bool], *operands: jax.Array) -> tuple[list[jax.Array], list[bool]]:
        outputs = jax.vmap(unmarked, tuple(0 if flag else None for flag in mapped), axis_size=size)(*operands)
        return outputs, [True] * len(outputs)

    return unless_batched
