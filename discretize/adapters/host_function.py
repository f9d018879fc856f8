"""A NumPy-only objective as a JAX function, through callbacks."""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import sparray
from scipy.sparse.linalg import LinearOperator

from .finite_differences import EPS, Profile, Slope, careful_slope, noise_along

T = TypeVar("T")
Derivative = Callable[..., ArrayLike] | str | None  # SciPy names its own differences by strings
Hessian: TypeAlias = np.ndarray | sparray | LinearOperator

_NEARBY = EPS ** (1 / 3)  # relative to a coordinate


class HostFunction:
    """`fun` and its derivatives as SciPy gives them. Missing derivatives come from central differences.

    Those are plain and cheap until `doubt_gradient` is called, and careful from then on. `widths` fixes them.
    """

    def __init__(
        self,
        fun: Callable[..., ArrayLike],
        jac: Derivative,
        hess: Derivative,
        hessp: Derivative,
        args: tuple[object, ...],
        widths: np.ndarray | None = None,
    ) -> None:
        self._fun, self._args, self._widths = fun, args, widths
        self._jac, self._hess, self._hessp = (part if callable(part) else None for part in (jac, hess, hessp))
        self.calls = {"nfev": 0, "njev": 0, "nhev": 0}
        self.error: BaseException | None = None
        self._precision = EPS  # of the type that the gradient is made from
        self._care: tuple[float, float] | None = None  # the noise in fun, and the error wanted in a slope
        self._first_value: float | None = None
        self._latest: dict[str, tuple[bytes, Any]] = {}

    @property
    def is_differenced(self) -> bool:
        return self._jac is None

    def _call(self, counter: str, function: Callable[..., T], *points: np.ndarray) -> T:
        self.calls[counter] += 1
        return function(*map(np.array, points), *self._args)  # copies, which the function may overwrite

    def _once(self, compute: Callable[[np.ndarray], T], x: np.ndarray) -> T:
        """`compute(x)`, which is not called again while x stays the same."""
        if self._latest.get(compute.__name__, (None,))[0] != x.tobytes():
            self._latest[compute.__name__] = x.tobytes(), compute(x)
        return self._latest[compute.__name__][1]

    def _note_precision(self, result: np.ndarray) -> None:
        if jnp.issubdtype(result.dtype, jnp.floating):
            self._precision = max(self._precision, float(jnp.finfo(result.dtype).eps))

    def value(self, x: np.ndarray) -> float:
        result = np.asarray(self._call("nfev", self._fun, x))
        if result.size != 1:
            raise ValueError(f"fun must return one scalar, but it returned the shape {result.shape}; sum its terms")
        if self.is_differenced:
            self._note_precision(result)
        value = float(result.item())
        if self._first_value is None:
            self._first_value = value
        return value

    def depends_on_precision(self, x: np.ndarray, value: float) -> bool:
        """Whether fun, which gave this `value` in float64, is another function in the precision now set."""
        if not abs(self.value(x) - value) > 1e-3 * max(1, abs(value), abs(self._first_value or 0)):
            return False
        with jax.enable_x64(True):
            return self.value(x) == value  # or else it is only noisy

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self._once(self._gradient, x)

    def _gradient(self, x: np.ndarray) -> np.ndarray:
        if self._jac is not None:
            result = np.asarray(self._call("njev", self._jac, x))
            if result.size != x.size:
                raise ValueError(f"jac must return {x.size} numbers, but it returned the shape {result.shape}")
            self._note_precision(result)
            return result.astype(float).reshape(x.shape)
        if self._care is not None and self._widths is None:
            return self._once(self._careful_gradient, x)[0]
        self.calls["njev"] += 1
        widths = self._precision ** (1 / 3) * np.maximum(1, np.abs(x)) if self._widths is None else self._widths
        return np.array([self._slope(x, i, width) for i, width in enumerate(widths)])

    def _slope(self, x: np.ndarray, i: int, width: float) -> float:
        ahead, behind = _moved(x, i, width), _moved(x, i, -width)
        span = float(ahead[i] - behind[i])
        # A width of our own choosing may reach outside the domain of fun.
        value = self._probe if self._widths is None else self.value
        return (value(ahead) - value(behind)) / span if span else np.nan

    def _probe(self, x: np.ndarray) -> float:
        """fun at a point that the method never asked for, and NaN if that lies outside its domain."""
        try:
            with np.errstate(all="ignore"):
                return self.value(x)
        except (ArithmeticError, ValueError):
            return np.nan

    def doubt_gradient(self, x: np.ndarray, gtol: float) -> tuple[np.ndarray, np.ndarray]:
        """The gradient at x from differences that suit the noise and the scale of fun there, and its errors."""
        value, wanted = self.value(x), gtol / 10
        direction = np.random.default_rng(0).uniform(0.5, 1, x.size) * np.maximum(1, np.abs(x))
        with np.errstate(all="ignore"):
            noise = self._noise(lambda distance: self._probe(x + distance * direction), value, wanted)
        self._care, self._latest = (noise, wanted), {}
        return self._once(self._careful_gradient, x)

    def _noise(self, line: Profile, value: float, wanted: float) -> float:
        rounding = self._precision * abs(value)
        return max(rounding, noise_along(line, value, negligible=max(4 * rounding, 1e-7 * wanted)))

    def _careful_gradient(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.calls["njev"] += 1
        centre = self.value(x)
        with np.errstate(all="ignore"):
            values, errors = np.transpose([self._careful_slope(x, i, centre) for i in range(x.size)])
        return values, errors

    def _careful_slope(self, x: np.ndarray, i: int, centre: float) -> Slope:
        assert self._care is not None
        noise, wanted = self._care
        scale = max(1, abs(x[i]))

        @functools.cache
        def line(distance: float) -> float:
            return self._probe(_moved(x, i, distance)) if distance else centre

        slope = careful_slope(line, x[i], noise, wanted)
        if slope.value == 0 and centre in (line(_NEARBY * scale), line(-_NEARBY * scale)):
            # This may be one wide stair of rounding, which the other variables hid when the noise was measured.
            stair = self._noise(lambda distance: line(distance * scale), centre, wanted)
            if stair > noise:
                return careful_slope(line, x[i], stair, wanted)
        return slope

    def hessian_product(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        if self._hess is not None:
            return np.ravel(self._once(self._hessian, x) @ v)
        if self._hessp is not None:
            return np.ravel(self._call("nhev", self._hessp, x, v))
        # The gradient may bend on the scale of 1 or on that of x, whose domain may end at 0.
        here, size = self.gradient(x), np.abs(x[v != 0]).max(initial=0)
        for scale in (1, size) if 0 < size < 1 else (max(1, size),):
            width = self._precision ** (1 / 3) * scale / (np.abs(v).max() or 1)
            with np.errstate(all="ignore"):
                ahead, behind = self._gradient(x + width * v), self._gradient(x - width * v)
                if np.abs(ahead + behind - 2 * here).max() <= 0.1 * np.abs(ahead - behind).max():
                    break
        return (ahead - behind) / (2 * width)

    def _hessian(self, x: np.ndarray) -> Hessian:
        assert self._hess is not None
        hessian = self._call("nhev", self._hess, x)
        return hessian if np.ndim(hessian) == 2 else np.atleast_2d(hessian)


def _moved(x: np.ndarray, i: int, distance: float) -> np.ndarray:
    moved = x.copy()
    moved[i] += distance
    return moved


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
    def answer(handle: jax.Array, *words: jax.Array) -> np.ndarray:
        host, result = _active[int(handle)], np.full(shape, np.nan)
        arguments = [np.array(part).view(float)[:, 0] for part in words]
        if host.error is None and all(np.isfinite(part).all() for part in arguments):
            try:
                with jax.enable_x64(True):  # for a function written in jax.numpy, since each thread has its own setting
                    result[...] = getattr(host, name)(*arguments)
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
def _value_slope(
    primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    return call_host(*primals), _gradient(*primals) @ tangents[0]


@_gradient.defjvp
def _gradient_slope(
    primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    x, handle = primals

    def product(_: Callable[[jax.Array], jax.Array], v: jax.Array) -> jax.Array:
        return _ask("hessian_product", x.shape, handle, x, v)

    # Declared as a symmetric linear map, which lets JAX transpose a callback.
    return _gradient(x, handle), jax.lax.custom_linear_solve(lambda v: v, tangents[0], product, symmetric=True)
