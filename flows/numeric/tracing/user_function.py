"""Users' functions as arguments of compiled code.

Compiled code freezes whatever a function reads from outside itself. So each call of the library traces the function
afresh: the trace's numbers are data, and the rest of it is the key under which JAX finds the compiled code.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr
from jax.typing import ArrayLike

from ..._xla.jaxprs.keys import Key, OpenRuleError, function_key, opened, value_key
from ..._xla.jaxprs.likeness import are_alike, jitted_parts
from ..._xla.jaxprs.programs import Program, separate
from ..._xla.jaxprs.survey import Survey, grows_integers, has_cached_bodies, is_rounded
from ..arrays import PyTree
from ..layout import Layout
from ..precision import caller_has_float64, double_precision, is_eager
from .staleness import is_stale, without_caches

T = TypeVar("T")

Data = tuple[ArrayLike, ...]  # the numbers that a function reads
Arguments = tuple[PyTree, ...]
Function = Callable[..., PyTree]

_DATA = (jax.Array, np.ndarray, np.floating, float)
_JITTED = type(jax.jit(abs))
_PACKAGES = ("flows", "discretize", "lyapunov")

_compared: weakref.WeakSet[Jaxpr | ClosedJaxpr] = weakref.WeakSet()  # jitted parts that are the same for the caller
_settled: weakref.WeakKeyDictionary[ClosedJaxpr, tuple["Code", Data]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Code:
    """A function apart from its data. Equal codes share their compilations."""

    key: Key
    evaluate: Callable[[Sequence[ArrayLike], Arguments], PyTree] = field(compare=False, repr=False)
    survey: Survey | None = field(default=None, compare=False, repr=False)  # None until it is traced
    # As `evaluate`, but integers wrap around at 32 bits. None unless its integers can grow.
    wrapping: Callable[[Sequence[ArrayLike], Arguments], PyTree] | None = field(default=None, compare=False, repr=False)


class _Source(NamedTuple):
    function: Function
    args: Arguments
    examples: Arguments | None = None


@jax.tree_util.register_pytree_node_class
class UserFunction:
    """`function(*inputs, *args)` as a pytree. Make it with `of`, and give compiled code the result of `traced`."""

    __slots__ = ("code", "data", "source")

    def __init__(self, code: Code, data: Data, source: _Source | None = None) -> None:
        self.code, self.data, self.source = code, data, source

    @classmethod
    def of(cls, function: Function, args: Arguments = ()) -> "UserFunction":
        """It calls the Python function. Only the library's own functions share compiled code in this form."""
        if isinstance(function, UserFunction) and not args:
            return function
        leaves, tree = jax.tree.flatten((function, args))
        fixed = [None if isinstance(leaf, _DATA) else leaf for leaf in leaves]

        def evaluate(data: Sequence[ArrayLike], inputs: Arguments) -> PyTree:
            given = iter(data)
            function, args = jax.tree.unflatten(tree, [next(given) if leaf is None else leaf for leaf in fixed])
            return function(*inputs, *args)

        key = Key(tree, *map(value_key, fixed)) if _is_ours(function) else Key(object())
        data = tuple(leaf for leaf in leaves if isinstance(leaf, _DATA))
        return cls(Code(key, evaluate), data, _Source(function, args))

    def traced(self, *examples: PyTree) -> "UserFunction":
        """What the function computes now, for inputs with the shapes and dtypes of the examples."""
        if self.source is None and self.code.survey is not None:  # it was traced on its way into compiled code
            return self
        function, args, _ = self.source or _Source(self, ())
        untraced = self if self.code.survey is None else UserFunction.of(function, args)
        code, data = _from_jit(untraced, function, args, examples) or _afresh(untraced, function, examples)
        if code.survey is not None and code.survey.draws_float64 and not caller_has_float64():
            raise ValueError(
                f"{_name(function)} draws random numbers with jax.random, which gives other numbers in float64, where "
                "this call computes, than in your float32; draw them outside it, or pass dtype=jnp.float32 to the draw"
            )
        return UserFunction(code, data, _Source(function, args, examples))

    def __call__(self, *inputs: PyTree) -> PyTree:
        return self.code.evaluate(self.data, inputs)

    def __reduce__(self) -> tuple[Callable[..., "UserFunction"], Arguments]:
        if self.source is None:
            raise TypeError("a function that has passed through a JAX transformation cannot be pickled")
        return _restore, tuple(self.source)

    def tree_flatten(self) -> tuple[Data, Code]:
        return self.data, self.code

    @classmethod
    def tree_unflatten(cls, code: Code, data: Data) -> "UserFunction":
        return cls(code, tuple(data))


def traced_on(tree: T, layout: Layout) -> T:
    """A metric or solver in which each of the user's functions of x is `traced`."""
    nodes, structure = jax.tree.flatten(tree, is_leaf=lambda node: isinstance(node, UserFunction))
    if not any(isinstance(node, UserFunction) for node in nodes):
        return tree
    return jax.tree.unflatten(
        structure, [n.traced(layout.example) if isinstance(n, UserFunction) else n for n in nodes]
    )


@double_precision
def _restore(function: Function, args: Arguments, examples: Arguments | None) -> UserFunction:
    untraced = UserFunction.of(function, args)
    return untraced if examples is None else untraced.traced(*examples)


def _name(function: Function) -> str:
    return f"the function {getattr(function, '__name__', type(function).__name__)}"


def _is_ours(function: Function) -> bool:
    """Whether it is defined at the top of one of the library's modules, or is a `Problem` made of such a function."""
    if type(function).__module__ == "flows.problems.problem":
        function = vars(function)["function"]
    module = str(getattr(function, "__module__", ""))
    name = getattr(function, "__qualname__", "")
    return module.partition(".")[0] in _PACKAGES and getattr(sys.modules.get(module), name, None) is function


def _is_plain_data(tree: PyTree) -> bool:
    return all(isinstance(leaf, (*_DATA, int, str)) for leaf in jax.tree.leaves(tree))


@functools.partial(jax.jit, static_argnums=0)
def _apply(code: Code, data: Data, examples: Arguments) -> PyTree:
    return code.evaluate(data, examples)


def _from_jit(
    untraced: UserFunction, function: Function, args: Arguments, examples: Arguments
) -> tuple[Code, Data] | None:
    """The trace that JAX has kept, for a function that cannot change: a jitted one, or one of the library's own."""
    jitted = cast(jax.stages.Wrapped, function)
    if ours := _is_ours(function) and _is_plain_data((getattr(function, "data", ()), args)):
        traced, given = _apply.trace(untraced.code, untraced.data, examples), untraced.data
    elif type(function) is _JITTED and is_eager() and _is_plain_data(args):
        traced, given = jitted.trace(*examples, *args), tuple(jax.tree.leaves(args))
    else:
        return None
    trace, count = traced.jaxpr, len(jax.tree.leaves(examples))
    if len(opened(trace)[0].invars) != count + len(given):  # some of its arguments are static
        return None
    if trace not in _settled:
        if not ours:
            _refuse_stale(function, lambda inputs: jitted.trace(*inputs, *args).jaxpr, examples, trace)
        try:
            program, data = separate(trace, ours=ours)
        except OpenRuleError:
            return None
        _settled[trace] = _code(trace, program, traced.out_info, len(given), args_first=ours), data
    code, data = _settled[trace]
    return code, (*given, *data)


def _afresh(untraced: UserFunction, function: Function, examples: Arguments) -> tuple[Code, Data]:
    def take(given: Arguments = examples) -> tuple[ClosedJaxpr, PyTree]:
        # JAX would answer from its cache for a function object that it has seen, hence a new one.
        return jax.make_jaxpr(lambda *both: untraced.code.evaluate(*both), return_shape=True)(untraced.data, given)

    trace, result = take()
    kept = trace
    if has_cached_bodies(kept.jaxpr):
        with without_caches():
            trace, result = take()
    if is_eager() and (parts := jitted_parts(kept.jaxpr)):
        if not (_compared.issuperset(parts) and (trace is kept or are_alike(kept, trace, np.dtype(float)))):
            _refuse_stale(function, lambda given: take(given)[0], examples, trace)
        _compared.update(parts)
    try:
        program, data = separate(trace, fresh=True)
    except OpenRuleError:  # compiled code must call the function itself, and so keeps its numbers
        evaluate, survey = untraced.code.evaluate, Survey.of(trace, result)
        key = Key(jax.tree.structure(result), function_key(evaluate, untraced.data, examples))
        return Code(key, evaluate, survey._replace(rounded=any(map(is_rounded, trace.consts)))), untraced.data
    steady = _found_steady(program.key)
    if (author := value_key(getattr(function, "__code__", type(function)))) not in steady and is_eager():
        with without_caches() if has_cached_bodies(trace.jaxpr) else nullcontext():
            _require_same(function, data, separate(take()[0], fresh=True)[1])
        steady.add(author)
    return _code(trace, program, result, len(untraced.data), args_first=True), (*untraced.data, *data)


def _refuse_stale(
    function: Function, take: Callable[[Arguments], ClosedJaxpr], examples: Arguments, ours: ClosedJaxpr
) -> None:
    if is_stale(take, examples, ours):
        raise ValueError(
            f"{_name(function)} reads values that have changed since jax.jit traced it or a function that it calls, "
            "so it is another function in float64, where this call computes, than when you call it; call "
            "jax.clear_caches() after changing them, or pass them in args="
        )


@functools.lru_cache(maxsize=256)
def _found_steady(key: Key) -> set[Hashable]:
    """The functions with this program that gave the same numbers twice in a row."""
    return set()


def _require_same(function: Function, first: Data, second: Data) -> None:
    def same(a: ArrayLike, b: ArrayLike) -> bool:
        return a.tobytes() == b.tobytes() if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) else True

    if len(first) != len(second) or not all(map(same, first, second)):
        raise ValueError(
            f"{_name(function)} gives other values each time it is called, as when it draws from numpy.random or "
            "steps through batches. Compiled code would keep one draw, so draw outside it and pass the result in"
        )


def _code(trace: ClosedJaxpr, program: Program, result: PyTree, given: int, args_first: bool) -> Code:
    """The first `given` entries of the data are arguments, and the rest are the program's own."""
    structure, dtypes = jax.tree.structure(result), [getattr(aval, "dtype", None) for aval in trace.in_avals]

    def evaluate(data: Sequence[ArrayLike], inputs: Arguments, wrap: bool = False) -> PyTree:
        leaves, own = jax.tree.leaves(inputs), cast(Sequence[jax.Array], data[given:])
        operands = (*data[:given], *leaves) if args_first else (*leaves, *data[:given])
        return jax.tree.unflatten(structure, program.run(own, *map(jnp.asarray, operands, dtypes), wrap=wrap))

    wrapping = functools.partial(evaluate, wrap=True) if grows_integers(trace.jaxpr) else None
    return Code(Key(program.key, structure, given, args_first), evaluate, Survey.of(trace, result), wrapping)
