"""A NumPy-only objective as a JAX function, through callbacks."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_EPS = float(np.finfo(float).eps)


class HostFunction:
    """`fun` and its derivatives as SciPy gives them. Missing derivatives come from central differences."""

    def __init__(self, fun: Callable[..., Any], jac: Any, hess: Any, hessp: Any, args: tuple[Any, ...]) -> None:
        self._fun, self._args = fun, args
        self._jac, self._hess, self._hessp = (part if callable(part) else None for part in (jac, hess, hessp))
        self.calls = {"nfev": 0, "njev": 0, "nhev": 0}
        self.error: BaseException | None = None

    def _call(self, counter: str, function: Callable[..., Any], *points: np.ndarray) -> Any:
        self.calls[counter] += 1
        return function(*map(np.array, points), *self._args)  # copies, which the function may overwrite

    def value(self, x: np.ndarray) -> float:
        result = np.asarray(self._call("nfev", self._fun, x))
        if result.size != 1:
            raise ValueError(f"fun must return one scalar, but it returned the shape {result.shape}; sum its terms")
        return float(result.item())

    def gradient(self, x: np.ndarray) -> np.ndarray:
        if self._jac is None:
            self.calls["njev"] += 1
            return np.array([self._slope(x, i) for i in range(x.size)])
        result = np.asarray(self._call("njev", self._jac, x), float)
        if result.size != x.size:
            raise ValueError(f"jac must return {x.size} numbers, but it returned the shape {result.shape}")
        return result.reshape(x.shape)

    def _slope(self, x: np.ndarray, i: int) -> float:
        ahead, behind = x.copy(), x.copy()
        ahead[i] += _width(x[i])
        behind[i] -= _width(x[i])
        return (self.value(ahead) - self.value(behind)) / (ahead[i] - behind[i])

    def gradient_error(self, x: np.ndarray, value: float) -> float:
        """How far rounding in f can move a differenced gradient."""
        return 0.0 if self._jac is not None else float(np.max(_EPS * abs(value) / _width(x)))

    def hessian_product(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        if self._hess is not None:
            hessian = self._call("nhev", self._hess, x)
            return np.ravel((hessian if np.ndim(hessian) == 2 else np.atleast_2d(hessian)) @ v)
        if self._hessp is not None:
            return np.ravel(self._call("nhev", self._hessp, x, v))
        width = _width(np.abs(x).max()) / (np.abs(v).max() or 1)
        return (self.gradient(x + width * v) - self.gradient(x - width * v)) / (2 * width)


def _width(x: Any) -> Any:
    return _EPS ** (1 / 3) * np.maximum(1, np.abs(x))


# Compiled code finds its function by a number, so that one compilation serves every function of a size.
_active: dict[int, HostFunction] = {}
_handles = itertools.count()


@contextmanager
def registered(host: HostFunction) -> Iterator[np.ndarray]:
    """The `handle` under which `call_host` reaches `host`."""
    handle = next(_handles) % 2**31
    _active[handle] = host
    try:
        yield np.array(handle, np.int32)
    finally:
        del _active[handle]


def _ask(name: str, shape: tuple[int, ...], handle: jax.Array, *points: jax.Array) -> jax.Array:
    def answer(handle: Any, *words: Any) -> np.ndarray:
        host, result = _active[int(handle)], np.full(shape, np.nan)
        if host.error is None:
            try:
                result[...] = getattr(host, name)(*(np.array(part).view(float)[:, 0] for part in words))
            except BaseException as error:  # JAX would wrap it; the driver raises it unchanged instead
                host.error = error
        return result[..., None].view(np.uint32)

    # Floats travel as pairs of words: callbacks may run on a thread where float64 is off, and be rounded there.
    words = (jax.lax.bitcast_convert_type(point, jnp.uint32) for point in points)
    result = jax.pure_callback(
        answer, jax.ShapeDtypeStruct((*shape, 2), jnp.uint32), handle, *words, vmap_method="sequential"
    )
    return jax.lax.bitcast_convert_type(result, jnp.float64)


@jax.custom_jvp
def call_host(x: jax.Array, handle: jax.Array) -> jax.Array:
    return _ask("value", (), handle, x)


@jax.custom_jvp
def _gradient(x: jax.Array, handle: jax.Array) -> jax.Array:
    return _ask("gradient", x.shape, handle, x)


@call_host.defjvp
def _value_slope(primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, Any]) -> tuple[jax.Array, jax.Array]:
    return call_host(*primals), _gradient(*primals) @ tangents[0]


@_gradient.defjvp
def _gradient_slope(
    primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, Any]
) -> tuple[jax.Array, jax.Array]:
    x, handle = primals

    def product(_: Any, v: jax.Array) -> jax.Array:
        return _ask("hessian_product", x.shape, handle, x, v)

    # Declared as a symmetric linear map, which lets JAX transpose a callback.
    return _gradient(x, handle), jax.lax.custom_linear_solve(lambda v: v, tangents[0], product, symmetric=True)
