"""Compiling the library's loops.

XLA's CPU runtime launches one kernel per operation, which costs more than the arithmetic on small vectors. It can
emit a whole loop as a single kernel, but older releases do so only for the tiniest. `single_kernel` asks for it
whenever the loop is small and holds nothing that such a kernel cannot run.
"""

import functools
import itertools
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.interpreters import partial_eval

from ..numeric.precision import is_eager
from .kernel_fit import fits_one_kernel

T = TypeVar("T")
R = TypeVar("R")

_KEPT = 128  # compilations of each function, at about 3 MB each
_NEEDED = jax.__version__ == "0.10.2"  # the mark is no public interface, so it is used only where it was tested
_MARK = {"xla_cpu_small_call": "true", "inlineable": "false"}
# What these switch off serves huge arrays and indexing only, and costs much compilation.
_QUICK_OPTIONS = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_backend_optimization_level": 2,
    "xla_llvm_disable_expensive_passes": True,
}
_UNOPTIMISED: dict[str, Any] = {"xla_backend_optimization_level": 0}
# None, "direct" or "nested". It is part of the key of every jit, so no cached trace crosses from one to another.
_kernels = jax.make_user_context(None)
# By jitted function, by its trace, and by where the arguments lie.
_executables: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def compiled(
    *static: str, nested: bool = False, donate: tuple[str, ...] = ()
) -> Callable[[Callable[..., T]], "Compiled[T]"]:
    """`jax.jit` with static argument names. Called from plain Python, its small loops become single kernels.

    With `nested` they do so in the caller's `jit` too. That suits code which is never differentiated in reverse.
    The arrays in the arguments that `donate` names are overwritten in place, and are of no use after the call.
    A call may say `quick=True` if its objective is modest, which halves the time to compile.
    """
    return lambda function: Compiled(function, static, nested, donate)


class Compiled(Generic[T]):
    def __init__(
        self, function: Callable[..., T], static: tuple[str, ...], nested: bool, donate: tuple[str, ...]
    ) -> None:
        self._function, self._static, self._nested, self._donate = function, static, nested, donate
        # JAX keeps compiled code for as long as its function lives, so each structure gets a function of its own.
        self._variant = functools.lru_cache(maxsize=_KEPT)(self._make_variant)
        self._refused: set[Any] = set()

    def _make_variant(self, structure: Any, mode: str | None, quick: bool = False) -> Any:
        function = self._function

        @functools.wraps(function)
        def with_single_kernels(*args: Any, **kwargs: Any) -> T:
            usable = _NEEDED and jax.default_backend() == "cpu"
            with _kernels(mode if usable else None) if mode else nullcontext():
                return function(*args, **kwargs)

        options = _QUICK_OPTIONS if quick else None
        return jax.jit(
            with_single_kernels, static_argnames=self._static, donate_argnames=self._donate, compiler_options=options
        )

    def __call__(self, *args: Any, quick: bool = False, **kwargs: Any) -> T:
        if not is_eager():
            return self._variant(jax.tree.structure(args), "nested" if self._nested else None)(*args, **kwargs)
        return self._with_best_variant(lambda jitted: jitted(*args, **kwargs), args, quick)

    def executable(self, *args: Any, quick: bool = False, **kwargs: Any) -> Callable[..., T]:
        """A function of arguments like `args`, compiled under this thread's JAX settings, for any thread to call."""

        def compile_once(jitted: Any) -> Callable[..., T]:
            traced = jitted.trace(*args, **kwargs)
            known = _executables.setdefault(jitted, weakref.WeakKeyDictionary()).setdefault(traced.jaxpr, {})
            places = tuple(getattr(leaf, "sharding", None) for leaf in jax.tree.leaves(args))
            if places not in known:
                known[places] = traced.lower().compile()
            return known[places]

        return self._with_best_variant(compile_once, args, quick)

    def shapes(self, *args: Any, **kwargs: Any) -> T:
        """The shapes and dtypes of the result. Nothing is compiled."""
        return self._variant(jax.tree.structure(args), "direct").trace(*args, **kwargs).out_info

    def _with_best_variant(self, use: Callable[[Any], R], args: tuple[Any, ...], quick: bool) -> R:
        structure = jax.tree.structure(args)
        if not (self._refused and structure in self._refused):
            try:
                return use(self._variant(structure, "direct", quick and _NEEDED))
            except jax.errors.JaxRuntimeError as error:
                if "UNIMPLEMENTED" not in str(error):
                    raise
                self._refused.add(structure)
        return use(self._variant(structure, None))


def _is_spread(arrays: list[jax.Array]) -> bool:
    """Whether XLA will spread the work on these traced arrays over several devices."""
    meshes = (jax.sharding.get_abstract_mesh(), *(jax.typeof(array).sharding.mesh for array in arrays))
    return any(mesh.size > 1 and not mesh.are_all_axes_manual for mesh in meshes)


def batched(function: Callable[..., T]) -> Callable[..., T]:
    """`jax.vmap` for use inside `compiled`. A loop that was judged small would grow, so none is a single kernel."""

    def call(*args: Any) -> T:
        with _kernels(None):
            return jax.vmap(function)(*args)

    return call


def rounded_length(rows: int, least: int) -> int:
    """Room for `rows`, at most 7% more than needed or else `least`, so that similar lengths share compiled code."""
    unit = 1 << max(rows.bit_length() - 5, 0)
    return max(-(-rows // unit) * unit, least)


def single_kernel(loop: Callable[[Any], T], start: Any) -> T:
    """`loop(start)`, as one CPU kernel where that is faster. Loops inside it never get a kernel of their own."""
    if _kernels.value is None:
        return loop(start)
    with _kernels(None):
        jaxpr, inputs, structure = _live_part(loop, start)

    def unmarked(*operands: jax.Array) -> list[jax.Array]:
        given = iter(operands)
        return _evaluate(jaxpr, [next(given) if leaf.size else jnp.zeros(leaf.shape, leaf.dtype) for leaf in inputs])

    def call(*operands: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        # XLA aborts on a kernel with an operand that it does not read, so this reads one entry of each.
        return unmarked(*operands), jnp.stack([operand[(0,) * operand.ndim].astype(float) for operand in operands])

    def marked(*operands: jax.Array) -> list[jax.Array]:
        # Without the barrier XLA would copy constant operands into the call, which leaves them unread after all.
        outputs, anchor = jax.jit(call)(*jax.lax.optimization_barrier(operands))
        # The mark goes on the call that made the anchor, and the barrier keeps the anchor alive.
        return jax.lax.optimization_barrier((outputs, set_xla_metadata(anchor, **_MARK)))[0]

    operands = [leaf for leaf in inputs if leaf.size]
    # A single kernel cannot talk to other devices.
    chosen = marked if fits_one_kernel(jaxpr) and not _is_spread(operands) else unmarked
    if chosen is marked and _kernels.value == "nested":
        chosen = _unless_transformed(marked, unmarked) if _compiles(marked, operands) else unmarked
    return structure.unflatten(chosen(*operands))


def pruned(function: Callable[[Any], T], argument: Any) -> T:
    """`function(argument)` without the work that its result does not need. JAX leaves that in the body of a loop."""
    if not _NEEDED:
        return function(argument)
    jaxpr, inputs, structure = _live_part(function, argument)
    return structure.unflatten(_evaluate(jaxpr, inputs))


def _live_part(function: Callable[[Any], Any], argument: Any) -> tuple[Any, list[jax.Array], Any]:
    """The operations that the result depends on, the arrays that they read, and the structure of the result."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(argument)
    jaxpr, constants, leaves = partial_eval.dce_jaxpr_consts(traced.jaxpr, [True] * len(traced.jaxpr.outvars))
    inputs = itertools.compress((*traced.consts, *jax.tree.leaves(argument)), (*constants, *leaves))
    return jaxpr, list(map(jnp.asarray, inputs)), jax.tree.structure(shapes)


def _evaluate(jaxpr: Any, inputs: list[jax.Array]) -> list[jax.Array]:
    return jax.core.eval_jaxpr(jaxpr, inputs[: len(jaxpr.constvars)], *inputs[len(jaxpr.constvars) :])


def _compiles(function: Callable[..., Any], operands: list[jax.Array]) -> bool:
    """A refusal would otherwise come when the caller compiles, too late to fall back."""
    shapes = [jax.ShapeDtypeStruct(operand.shape, operand.dtype) for operand in operands]
    try:
        jax.jit(function).lower(*shapes).compile(_UNOPTIMISED)
    except jax.errors.JaxRuntimeError:
        return False
    return True


def _unless_transformed(marked: Callable[..., T], unmarked: Callable[..., T]) -> Callable[..., T]:
    """The caller's vmap or jvp would change the loop after we have judged it."""
    unless_batched = jax.custom_batching.custom_vmap(marked)

    @unless_batched.def_vmap
    def over_batch(size: int, mapped: list[bool], *operands: jax.Array) -> tuple[T, Any]:
        outputs = jax.vmap(unmarked, tuple(0 if flag else None for flag in mapped), axis_size=size)(*operands)
        return outputs, jax.tree.map(lambda _: True, outputs)

    def differentiated(operands: tuple[jax.Array, ...], tangents: tuple[Any, ...]) -> Any:
        moving = {i: v for i, v in enumerate(tangents) if not isinstance(v, jax.custom_derivatives.SymbolicZero)}
        start = {i: operands[i] for i in moving}
        return jax.jvp(lambda at: unmarked(*(at.get(i, held) for i, held in enumerate(operands))), (start,), (moving,))

    either = jax.custom_jvp(lambda *operands: unless_batched(*operands))
    either.defjvp(differentiated, symbolic_zeros=True)
    return either


def while_loop(keep_going: Callable[[T], Any], body: Callable[[T], T], start: T) -> T:
    """`jax.lax.while_loop` as a `single_kernel`."""
    return single_kernel(lambda carry: jax.lax.while_loop(keep_going, body, carry), start)
