"""The times and tolerances of a simulation, checked and with their defaults."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..language.parameters import count, is_traced, number
from ..numeric.layout import Layout
from ..numeric.precision import is_eager, tolerance

SAVED_POINTS = 501
MAX_SAVED = 2**31  # numbers
_EVEN = np.linspace(0, 1, SAVED_POINTS)


class Settings(NamedTuple):
    """Numbers only, so that changing one compiles nothing."""

    t0: Any
    t1: Any
    rtol: Any
    atol: Any
    unit: Any
    max_steps: Any
    gtol: Any
    dt: Any
    max_step: Any


def read_settings(
    layout: Layout,
    t0: Any,
    t1: Any,
    ts: Any,
    rtol: Any,
    atol: Any,
    gtol: Any,
    dt: Any,
    max_steps: Any,
    max_step: Any = None,
) -> tuple[Any, Settings]:
    dtype = layout.dtype
    t0, t1, ts = _times(_real(t0, "t0"), None if t1 is None else _real(t1, "t1"), ts, dtype)
    if len(ts) * layout.size > MAX_SAVED:
        raise ValueError(f"saving {len(ts)} points of size {layout.size} is past the limit of 2**31; pass fewer ts")
    finest = 20 * float(np.finfo(dtype).eps)
    defaults = (1e-9, 1e-5)
    if gtol is not None:
        gtol = _real(gtol, "gtol", minimum=0)
        if not is_traced(gtol):  # the solver's own noise must not keep the gradient above gtol
            defaults = (max(min(1e-9, gtol / 1000), 1e-13), 1e-5)
    rtol = tolerance(rtol, "rtol", dtype, *defaults)
    if not is_traced(rtol) and rtol < finest:
        remedy = "; enable float64 with jax.enable_x64, or call simulate outside jit" if dtype != np.float64 else ""
        raise ValueError(f"rtol={rtol:g} is finer than {dtype} can resolve, which is {finest:.1e}{remedy}")
    # The default atol follows a state that stays small. One that the caller gives is taken as it is.
    atol, unit = (rtol / 10, 1.0) if atol is None else (_real(atol, "atol", minimum=0), float(np.finfo(dtype).tiny))
    dt = None if dt is None else _real(dt, "dt", positive=True)
    max_steps = max_steps if is_traced(max_steps) else min(count(max_steps, "max_steps"), 2**31 - 1)
    if max_step is not None:
        if dt is not None:
            raise ValueError("dt fixes the step and max_step bounds a step that adapts; pass one of them")
        max_step = _real(max_step, "max_step", positive=True)
    settings = Settings(t0, t1, rtol, atol, unit, max_steps, gtol, dt, max_step)
    if not is_eager():
        settings = Settings(*(v if v is None else (jnp if is_traced(v) else np).asarray(v, dtype) for v in settings))
    return ts, settings


def _real(value: Any, name: str, **bounds: Any) -> Any:
    value = number(value, name, **bounds)
    return value if is_traced(value) else float(value)


def _times(t0: Any, t1: Any, ts: Any, dtype: np.dtype) -> tuple[Any, Any, Any]:
    if ts is None and t1 is None:
        raise TypeError("simulate needs the end time t1, or the save times ts")
    traced = not is_eager() and any(map(is_traced, jax.tree.leaves((t0, t1, ts))))
    library: Any = jnp if traced else np
    if not traced and t1 is not None and t1 < t0:
        raise ValueError(f"t1 must not be before t0, got t0={t0} and t1={t1}")
    if ts is None:
        if not traced and t1 == t0:
            return t0, t1, np.array([t0], dtype)
        return t0, t1, library.where(_EVEN == 1, t1, t0 + (t1 - t0) * _EVEN).astype(dtype)
    ts = library.asarray(ts, dtype)
    if ts.ndim != 1 or not ts.size:
        raise ValueError(f"ts must be a list of times, got an array of shape {ts.shape}")
    t1 = ts[-1] if t1 is None else t1
    if not traced and not (dtype.type(t0) <= ts[0] and ts[-1] <= dtype.type(t1) < np.inf and (ts[1:] >= ts[:-1]).all()):
        raise ValueError(
            f"ts must be finite and increase from t0={t0} to t1={t1}, got {np.array2string(ts, threshold=8)}"
        )
    return t0, t1, ts
