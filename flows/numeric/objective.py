"""The function being minimised, on flat vectors."""

import functools
import warnings
from dataclasses import replace
from types import FunctionType
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import sympy
from jax.sharding import AxisType, NamedSharding

from .._xla.compiling import compiled
from .._xla.jaxprs.survey import is_rounded
from ..language.parameters import is_traced
from .arrays import Array, ObjectiveFunction, PyTree, Scalar
from .layout import Layout, read_start
from .precision import caller_has_float64, is_eager
from .tracing.user_function import Code, Data, UserFunction

_COMPARED = 8  # points at which f is compared with what it was
_SINGLE_EPS = float(np.finfo(np.float32).eps)


class Facts(NamedTuple):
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
        survey, size = self.function.code.survey, self.layout.size
        small = survey is not None and size <= 2000 and survey.fits_one_kernel
        return Facts(small, small or (survey is not None and size <= 2**15 and survey.dense))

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

    def refuse_bad_start(self, x0: Array) -> None:
        """Raise if f or its gradient is not finite at x0. Callers ask only after a failure, which saves a gradient."""
        value, gradient = _value_and_grad(self, x0)
        shown = np.array2string(np.asarray(x0), threshold=8)
        if not np.isfinite(float(value)):
            raise ValueError(f"f is {value} at x0 = {shown}; start inside the domain of f")
        if not np.isfinite(np.asarray(gradient)).all():
            raise ValueError(
                f"the gradient of f is not finite at x0 = {shown}; start elsewhere, or write f so that JAX can "
                "differentiate it there, such as jnp.sum(x**2) for jnp.linalg.norm(x)**2"
            )

    def warn_if_rounded(self, name: str, tolerance: Scalar) -> None:
        finer = self.layout.dtype == np.float64 and not is_traced(tolerance) and tolerance < _SINGLE_EPS
        if finer and self._is_rounded():
            warnings.warn(
                f"f holds numbers that were rounded to float32, so it is not accurate to {name}={tolerance:g}; "
                "build its arrays with NumPy, which keeps float64",
                stacklevel=4,
            )

    def _is_rounded(self) -> bool:
        survey = self.function.code.survey
        if survey is None:
            return False
        return survey.result.dtype == np.float32 or survey.rounded or any(map(is_rounded, self.function.data))

    def still_gives(self, points: np.ndarray, values: np.ndarray) -> bool:
        """Whether f, with all that it reads now, has these values. An objective keeps what f read when it was made."""
        now = Objective(self.function.traced(self.layout.example), self.layout)
        rows = np.linspace(0, len(points) - 1, _COMPARED).astype(int)
        found, then = (
            np.asarray(_values(objective, points[rows], quick=self.facts.modest)) for objective in (now, self)
        )
        # The arrays in `args` are not copied, so a change in them shows only against what was recorded.
        return bool(np.allclose([*found, found[0]], [*then, values[0]], rtol=1e-7, atol=1e-12, equal_nan=True))

    def tree_flatten(self) -> tuple[Data, tuple[Code, Layout]]:
        return self.function.data, (self.function.code, self.layout)

    @classmethod
    def tree_unflatten(cls, fixed: tuple[Code, Layout], data: Data) -> "Objective":
        return cls(UserFunction(fixed[0], tuple(data)), fixed[1])


_value_and_grad = compiled()(Objective.value_and_grad)


@compiled()
def _values(objective: Objective, points: jax.Array) -> jax.Array:
    return jax.lax.map(objective.value, points)


def read_problem(f: ObjectiveFunction, x0: PyTree, args: PyTree = ()) -> tuple[Objective, np.ndarray]:
    """`f(x, *args)` as a checked objective, and x0 as a flat vector."""
    if not callable(f):
        raise TypeError(f"f must be a function of x, got {f!r}")
    if isinstance(f, FunctionType) and f.__name__[0] != "_" and str(f.__module__).startswith("flows.problems."):
        raise TypeError(f"f is the factory {f.__name__} itself; call it first, as in problems.{f.__name__}(...)")
    layout, start = read_start(x0)
    function = _trace(f, args if isinstance(args, tuple) else (args,), layout)
    assert function.code.survey is not None
    result = function.code.survey.result
    if getattr(result, "size", None) != 1 or jnp.issubdtype(result.dtype, jnp.complexfloating):
        found = jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", result)
        raise ValueError(f"f must return one real scalar, but it returned {found}; sum its terms")
    objective = Objective(function, layout)
    if function.code.wrapping is not None and is_eager() and not caller_has_float64():
        _refuse_overflow(objective, start)
    return objective, start


def _refuse_overflow(objective: Objective, x0: np.ndarray) -> None:
    """Raise if f is another function for the caller, whose integers have 32 bits, than for us, who have 64."""
    function = objective.function
    integers = [array for array in function.data if jnp.issubdtype(jnp.result_type(array), jnp.integer)]
    cleared = _found_in_range(function.code)
    if cleared and not integers:
        return
    wide, narrow = np.asarray(_with_either_integers(objective, x0, quick=objective.facts.modest))
    if not np.allclose(wide, narrow, rtol=1e-9, atol=0, equal_nan=True):
        assert function.source is not None
        f, args, _ = function.source
        with jax.enable_x64(False):  # the integers may be NumPy's, which are wide for the caller too
            value, gradient = jax.value_and_grad(lambda x: jnp.sum(f(objective.layout.unflatten(x), *args)))(x0.copy())
        called = np.append(value, gradient)
        if not np.abs(called - wide).max() < np.abs(np.nan_to_num(called - narrow, nan=np.inf)).max():
            raise ValueError(
                "integers in f overflow the 32 bits that JAX gives them when you call it, so it is another function "
                "in float64, where this call computes; use floats for them, as in jnp.arange(n, dtype=float), or "
                "call jax.config.update('jax_enable_x64', True)"
            )
    elif not integers:
        cleared.append(True)


@functools.lru_cache(maxsize=256)
def _found_in_range(code: Code) -> list[bool]:
    """Not empty once the integers that this code makes by itself were seen to fit in 32 bits."""
    return []


@compiled()
def _with_either_integers(objective: Objective, x: jax.Array) -> jax.Array:
    """f and its gradient in one row, and in a second row the same with integers that wrap around."""
    code, data = objective.function.code, objective.function.data
    assert code.wrapping is not None
    wrapping = Objective(UserFunction(replace(code, evaluate=code.wrapping), data), objective.layout)
    return jnp.stack([jnp.append(*each.value_and_grad(x)) for each in (objective, wrapping)])


def _trace(f: ObjectiveFunction, args: tuple[PyTree, ...], layout: Layout) -> UserFunction:
    try:
        return UserFunction.of(f, _with_automatic_sharding(args)).traced(layout.example)
    except Exception as error:
        for path, leaf in jax.tree.leaves_with_path(args):
            if isinstance(leaf, sympy.Basic | sympy.MatrixBase):
                raise TypeError(
                    f"args{jax.tree_util.keystr(path)} is the SymPy expression {leaf}, but args must hold numbers "
                    "and arrays. f cannot depend on t or on a parameter; write that into the equation"
                ) from error
        if isinstance(error, jax.errors.TracerArrayConversionError | jax.errors.ConcretizationTypeError):
            raise TypeError(
                "JAX cannot trace f: write it with jax.numpy, not NumPy or math, and with jnp.where, not `if` on x. "
                "For a NumPy-only function use scipy.optimize.minimize(f, x0, method=discretize.as_scipy(method))"
            ) from error
        raise


def _with_automatic_sharding(args: tuple[PyTree, ...]) -> tuple[PyTree, ...]:
    """Outside `jax.set_mesh` an explicitly sharded array does not mix with the solvers' own. No data moves here."""

    def is_explicit(leaf: object) -> bool:
        sharding = leaf.sharding if isinstance(leaf, jax.Array) and not is_traced(leaf) else None
        return isinstance(sharding, NamedSharding) and bool(sharding.mesh.explicit_axes)

    def relabel(array: jax.Array) -> jax.Array:
        sharding = cast(NamedSharding, array.sharding)
        mesh = sharding.mesh.update(axis_types=(AxisType.Auto,) * len(sharding.mesh.axis_names))
        return jax.device_put(array, NamedSharding(mesh, sharding.spec))

    if not any(map(is_explicit, jax.tree.leaves(args))) or not jax.sharding.get_abstract_mesh().empty:
        return args
    return jax.tree.map(lambda leaf: relabel(leaf) if is_explicit(leaf) else leaf, args)
