"""The times and tolerances of a simulation, checked and with their defaults."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..language.parameters import count, is_traced
from ..numeric.arrays import Array, Integer, RealLike, Scalar
from ..numeric.layout import Layout
from ..numeric.precision import is_eager, real, tolerance

Times = Sequence[RealLike] | Array

SAVED_POINTS = 501
MAX_SAVED = 2**31  # numbers
_EVEN = np.linspace(0, 1, SAVED_POINTS)


class Settings(NamedTuple):
    """Numbers only, so that changing one compiles nothing."""

    t0: Scalar
    t1: Scalar
    rtol: Scalar
    atol: Scalar
    unit: Scalar  # atol shrinks with a state that stays below this length
    max_steps: Integer
    gtol: Scalar | None
    dt: Scalar | None
    max_step: Scalar | None


def read_settings(
    layout: Layout,
    t0: RealLike,
    t1: RealLike | None,
    ts: Times | None,
    rtol: RealLike | None,
    atol: RealLike | None,
    gtol: RealLike | None,
    dt: RealLike | None,
    max_steps: Integer,
    max_step: RealLike | None = None,
) -> tuple[Array, Settings]:
    """The save times and the settings, from the arguments of `simulate`."""
    dtype, first = layout.dtype, real(t0, "t0")
    last, times = _times(first, None if t1 is None else real(t1, "t1"), ts, dtype)
    if len(times) * layout.size > MAX_SAVED:
        raise ValueError(f"saving {len(times)} points of size {layout.size} is past the limit of 2**31; pass fewer ts")

    gradient_bound = None if gtol is None else real(gtol, "gtol", minimum=0)
    relative = _relative_tolerance(rtol, gradient_bound, dtype)
    if atol is None:  # the default follows a state that stays small
        absolute, unit = relative / 10, 1.0
    else:
        absolute, unit = real(atol, "atol", minimum=0), float(np.finfo(dtype).tiny)

    fixed = None if dt is None else real(dt, "dt", positive=True)
    most = max_steps if is_traced(max_steps) else min(count(max_steps, "max_steps"), 2**31 - 1)
    if max_step is not None and dt is not None:
        raise ValueError("dt fixes the step and max_step bounds a step that adapts; pass one of them")
    longest = None if max_step is None else real(max_step, "max_step", positive=True)

    settings = Settings(first, last, relative, absolute, unit, most, gradient_bound, fixed, longest)
    if not is_eager():
        settings = jax.tree.map(lambda value: (jnp if is_traced(value) else np).asarray(value, dtype), settings)
    return times, settings


def _relative_tolerance(rtol: RealLike | None, gtol: Scalar | None, dtype: np.dtype) -> Scalar:
    default = 1e-9
    if isinstance(gtol, float):  # the solver's own noise must not keep the gradient above gtol
        default = max(min(default, gtol / 1000), 1e-13)
    chosen, finest = tolerance(rtol, "rtol", dtype, default, 1e-5), 20 * float(np.finfo(dtype).eps)
    if not is_traced(chosen) and chosen < finest:
        remedy = "; enable float64 with jax.enable_x64, or call simulate outside jit" if dtype != np.float64 else ""
        raise ValueError(f"rtol={chosen:g} is finer than {dtype} can resolve, which is {finest:.1e}{remedy}")
    return chosen


def _times(t0: Scalar, t1: Scalar | None, ts: Times | None, dtype: np.dtype) -> tuple[Scalar, Array]:
    """The end, and the save times. Times that are traced cannot be checked."""
    traced = not is_eager() and any(map(is_traced, jax.tree.leaves((t0, t1, ts))))
    library = jnp if traced else np
    if not traced and t1 is not None and t1 < t0:
        raise ValueError(f"t1 must not be before t0, got t0={t0} and t1={t1}")
    if ts is None:
        if t1 is None:
            raise TypeError("simulate needs the end time t1, or the save times ts")
        if not traced and t1 == t0:
            return t1, np.array([t0], dtype)
        return t1, library.where(_EVEN == 1, t1, t0 + (t1 - t0) * _EVEN).astype(dtype)
    times = library.asarray(ts, dtype)
    if times.ndim != 1 or not times.size:
        raise ValueError(f"ts must be a list of times, got an array of shape {times.shape}")
    end = times[-1] if t1 is None else t1
    if not traced:
        inside = dtype.type(t0) <= times[0] and times[-1] <= dtype.type(end) < np.inf
        if not (inside and (times[1:] >= times[:-1]).all()):
            shown = np.array2string(times, threshold=8)
            raise ValueError(f"ts must be finite and increase from t0={t0} to t1={end}, got {shown}")
    return end, times
