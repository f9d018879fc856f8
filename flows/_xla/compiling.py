"""Compiling the library's loops, with a bound on the compiled code that is kept."""

import functools
import weakref
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import Generic, Literal, TypeVar

import jax
from jax.stages import Wrapped
from jax.tree_util import PyTreeDef

from .trace_state import is_eager

_OLD_RUNTIME = jax.__version__ == "0.10.2"  # `kernels` uses no public interface, so it runs only where it was tested
if _OLD_RUNTIME:
    from . import kernels

A = TypeVar("A")
T = TypeVar("T")
R = TypeVar("R")

_KEPT = 128  # compilations of each function, at about 3 MB each
# By jitted function, by its trace, and by where the arguments lie.
_executables: weakref.WeakKeyDictionary[Wrapped, weakref.WeakKeyDictionary] = weakref.WeakKeyDictionary()


def compiled(
    *static: str, nested: bool = False, donate: tuple[str, ...] = ()
) -> Callable[[Callable[..., T]], "Compiled[T]"]:
    """`jax.jit` with static argument names. Called from plain Python, its small loops become single kernels.

    With `nested` they do so in the caller's `jit` too. No derivative may pass through those loops.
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
        self._refused: set[PyTreeDef] = set()

    def _make_variant(
        self, structure: PyTreeDef, mode: Literal["direct", "nested"] | None, quick: bool = False
    ) -> Wrapped:
        function = self._function

        @functools.wraps(function)
        def variant(*args: object, **kwargs: object) -> T:
            if not (_OLD_RUNTIME and mode):
                return function(*args, **kwargs)
            with kernels.mode(mode if jax.default_backend() == "cpu" else None):
                return function(*args, **kwargs)

        options = kernels.QUICK_OPTIONS if quick else None
        return jax.jit(variant, static_argnames=self._static, donate_argnames=self._donate, compiler_options=options)

    def __call__(self, *args: object, quick: bool = False, **kwargs: object) -> T:
        if not is_eager():
            return self._variant(jax.tree.structure(args), "nested" if self._nested else None)(*args, **kwargs)
        return self._with_best_variant(lambda jitted: jitted(*args, **kwargs), args, quick)

    def executable(self, *args: object, quick: bool = False, **static: Hashable) -> Callable[..., T]:
        """A function of arguments like `args`, compiled under this thread's JAX settings, for any thread to call."""

        def compile_once(jitted: Wrapped) -> Callable[..., T]:
            traced = jitted.trace(*args, **static)
            known = _executables.setdefault(jitted, weakref.WeakKeyDictionary()).setdefault(traced.jaxpr, {})
            places = tuple(getattr(leaf, "sharding", None) for leaf in jax.tree.leaves(args))
            if places not in known:
                known[places] = traced.lower().compile()
            return known[places]

        return self._with_best_variant(compile_once, args, quick)

    def shapes(self, *args: object, **static: Hashable) -> T:
        """The shapes and dtypes of the result. Nothing is compiled."""
        return self._variant(jax.tree.structure(args), "direct").trace(*args, **static).out_info

    def _with_best_variant(self, use: Callable[[Wrapped], R], args: tuple[object, ...], quick: bool) -> R:
        structure = jax.tree.structure(args)
        if not (self._refused and structure in self._refused):
            try:
                return use(self._variant(structure, "direct", quick and _OLD_RUNTIME))
            except jax.errors.JaxRuntimeError as error:
                if not (_OLD_RUNTIME and kernels.is_refusal(error)):
                    raise
                self._refused.add(structure)
        return use(self._variant(structure, None))


def single_kernel(loop: Callable[[A], T], start: A) -> T:
    """`loop(start)`, as one CPU kernel where that is faster. Loops inside it never get a kernel of their own."""
    return kernels.as_one_kernel(loop, start) if _OLD_RUNTIME else loop(start)


def while_loop(keep_going: Callable[[T], jax.Array], body: Callable[[T], T], start: T) -> T:
    """`jax.lax.while_loop` as a `single_kernel`, without the dead code that JAX leaves in the body of a loop."""
    if _OLD_RUNTIME:
        body = functools.partial(kernels.without_dead_code, body)
    return single_kernel(lambda carry: jax.lax.while_loop(keep_going, body, carry), start)


def batched(function: Callable[[A], T]) -> Callable[[A], T]:
    """`jax.vmap` for use inside `compiled`. A loop that was judged small would grow, so none is a single kernel."""

    def call(batch: A) -> T:
        with kernels.mode(None) if _OLD_RUNTIME else nullcontext():
            return jax.vmap(function)(batch)

    return call


def rounded_length(rows: int, least: int) -> int:
    """Room for `rows`, at most 7% more than needed or else `least`, so that similar lengths share compiled code."""
    unit = 1 << max(rows.bit_length() - 5, 0)
    return max(-(-rows // unit) * unit, least)
