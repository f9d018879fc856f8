"""The function being minimised, on flat vectors."""

import warnings
from types import FunctionType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .functions import UserFunction
from .kernel_fit import fits_one_kernel, is_dense
from .layout import Layout, read_start
from .parameters import is_traced

_SINGLE_EPS = float(np.finfo(np.float32).eps)


class Facts(NamedTuple):
    rounded: bool  # f holds numbers that were rounded to float32
    small: bool  # all its arrays are
    modest: bool  # it is small, or gains nothing from XLA's slower way of compiling


@jax.tree_util.register_pytree_node_class
class Objective:
    """f and its derivatives as functions of a flat vector. It is a pytree, so compiled code takes it as data."""

    __slots__ = ("function", "layout")

    def __init__(self, function: UserFunction, layout: Layout) -> None:
        self.function, self.layout = function, layout

    @property
    def facts(self) -> Facts:
        return self.function.code.facts[self.layout]

    def value(self, x: jax.Array) -> jax.Array:
        return jnp.asarray(self.function(self.layout.unflatten(x)), x.dtype).reshape(())

    def value_and_grad(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jax.value_and_grad(self.value)(x)

    def grad(self, x: jax.Array) -> jax.Array:
        return jax.grad(self.value)(x)

    def hvp(self, x: jax.Array, v: jax.Array) -> jax.Array:
        return jax.jvp(self.grad, (x,), (v,))[1]

    def hessian(self, x: jax.Array) -> jax.Array:
        return jax.jacfwd(self.grad)(x)

    def refuse_bad_start(self, x0: Any) -> None:
        """Raise if f or its gradient is not finite at x0. Callers ask only after a failure, which saves a gradient."""
        value, gradient = jax.jit(Objective.value_and_grad)(self, x0)
        shown = np.array2string(np.asarray(x0), threshold=8)
        if not np.isfinite(value):
            raise ValueError(f"f is {value} at x0 = {shown}; start inside the domain of f")
        if not np.isfinite(gradient).all():
            raise ValueError(
                f"the gradient of f is not finite at x0 = {shown}; start elsewhere, or write f so that JAX can "
                "differentiate it there, such as jnp.sum(x**2) for jnp.linalg.norm(x)**2"
            )

    def warn_if_rounded(self, name: str, tolerance: Any) -> None:
        finer = self.layout.dtype == np.float64 and not is_traced(tolerance) and tolerance < _SINGLE_EPS
        if finer and self.facts.rounded:
            warnings.warn(
                f"f holds numbers that were rounded to float32, so it is not accurate to {name}={tolerance:g}; "
                "build its arrays with NumPy, which keeps float64",
                stacklevel=4,
            )

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, Layout]]:
        return self.function.data, (self.function.code, self.layout)

    @classmethod
    def tree_unflatten(cls, fixed: tuple[Any, Layout], data: tuple[Any, ...]) -> "Objective":
        return cls(UserFunction(fixed[0], tuple(data)), fixed[1])


def read_problem(f: Any, x0: Any, args: Any = ()) -> tuple[Objective, Any]:
    """`f(x, *args)` as a checked objective, and x0 as a flat vector."""
    if not callable(f):
        raise TypeError(f"f must be a function of x, got {f!r}")
    if isinstance(f, FunctionType) and f.__name__[0] != "_" and str(f.__module__).startswith("flows.problems."):
        raise TypeError(f"f is the factory {f.__name__} itself; call it first, as in problems.{f.__name__}(...)")
    layout, start = read_start(x0)
    function = UserFunction.of(f, args if isinstance(args, tuple) else (args,))
    if layout not in function.code.facts:
        function.code.facts[layout] = _inspect(function, layout)
    return Objective(function, layout), start


def _inspect(function: UserFunction, layout: Layout) -> Facts:
    """Refuse an f that is no scalar JAX function."""
    try:
        traced, result = jax.make_jaxpr(lambda f, x: f(layout.unflatten(x)), return_shape=True)(
            function, jax.ShapeDtypeStruct((layout.size,), layout.dtype)
        )
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError) as error:
        raise TypeError(
            "JAX cannot trace f: write it with jax.numpy, not NumPy or math, and with jnp.where, not `if` on x. "
            "For a NumPy-only function use scipy.optimize.minimize(f, x0, method=discretize.as_scipy(method))"
        ) from error
    if getattr(result, "size", None) != 1 or jnp.issubdtype(result.dtype, jnp.complexfloating):
        found = jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", result)
        raise ValueError(f"f must return one real scalar, but it returned {found}; sum its terms")
    rounded = result.dtype == np.float32 or any(map(_is_rounded, (*traced.consts, *function.data)))
    small = layout.size <= 2000 and fits_one_kernel(traced.jaxpr)
    return Facts(rounded, small, small or (layout.size <= 2**15 and is_dense(traced.jaxpr)))


def _is_rounded(array: Any) -> bool:
    if is_traced(array) or getattr(array, "dtype", None) != np.float32:
        return False
    sample = np.asarray(array).ravel()[:1000]
    return bool((sample.astype(str).astype(np.float64) != sample).any())  # 0.5 survives float32, 0.1 does not
