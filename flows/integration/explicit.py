"""The default solver: Dormand and Prince's method of order 8, with Hairer's dense output and test for stiffness."""

from collections.abc import Callable
from typing import Any, ClassVar

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import DOP853

from .stages import Stages, State, add_scaled, entry, fill_stages, interpolation, sums_and_squares, weighted_sum

# Stages 0 to 11 make the step, stage 12 is the rate at its end, and 13 to 15 serve the dense output.
_A = np.vstack([np.pad(np.vstack([DOP853.A, DOP853.B]), ((0, 0), (0, 4))), DOP853.A_EXTRA])
_C = np.concatenate([DOP853.C, [1.0], DOP853.C_EXTRA])
_END = 12
_UNIT = np.eye(16)
_DENSE = np.vstack([_A[_END], _UNIT[0] - _A[_END], 2 * _A[_END] - _UNIT[0] - _UNIT[_END], DOP853.D])
_PROBES = np.array(
    [
        _A[_END],
        _DENSE[-1],
        np.pad(DOP853.E5, (0, 3)),
        np.pad(DOP853.E3, (0, 3)),
        _A[_END] - _A[_END - 1],
        _UNIT[_END] - _UNIT[_END - 1],
    ]
)

_STIFF_PRODUCT = 3.0  # step times largest eigenvalue; accuracy alone keeps it lower, stability allows about 6
_STIFF_STEPS = 15
_LAST_TERM_WEIGHT = 1e-3
_UNROLL_FROM = 2000


class DormandPrince(diffrax.AbstractAdaptiveSolver):
    """It gives up with `RESULTS.max_steps_reached` once stability would force more than `patience` further steps."""

    ts: Any  # the save times
    end: Any
    patience: Any

    term_structure: ClassVar[Any] = diffrax.AbstractTerm
    interpolation_cls: ClassVar[Callable[..., Any]] = interpolation(_DENSE, falling=(1, 3, 5))

    def order(self, terms: Any) -> int:
        return 8

    def error_order(self, terms: Any) -> int:
        return 8

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        return terms.vf(t0, y0, args)

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> tuple[State, jax.Array]:
        return terms.vf(t0, y0, args), jnp.int32(0)

    def step(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: Any, made_jump: Any) -> Any:
        first_rate, suspicion = solver_state
        h = t1 - t0
        dtype = y0[0].dtype
        upcoming = self.ts.at[jnp.searchsorted(self.ts, t0, side="right")].get(mode="clip")
        saves_inside = (t0 < upcoming) & (upcoming < t1)

        def slope_at(t: Any, y: State) -> State:
            return terms.vf(t, y, args)

        def stage(i: Any, earlier: Stages) -> State:
            y = add_scaled(y0, h, weighted_sum(entry(_A, i, dtype), earlier))
            # The branch also stops XLA from computing y again for each place where a gradient reads it.
            needed = jnp.where(i <= _END, h >= 0, saves_inside)
            return jax.lax.cond(needed, slope_at, lambda _, y: y, t0 + h * entry(_C, i, dtype), y)

        stages = fill_stages(16, first_rate, y0, stage, unroll=y0[0].size > _UNROLL_FROM)
        (slope, last_term, fifth, *_), (_, _, size5, size3, distance, difference) = sums_and_squares(_PROBES, stages)
        y1, last_rate = add_scaled(y0, h, slope), tuple(rows[_END] for rows in stages)
        # The two embedded estimates combine into one of order 8.
        blend = jnp.sqrt(1 + 0.01 * size3 / jnp.where(size5 == 0, 1, size5))
        # That covers only the end of the step. Inside it, a decayed fast mode can grow far larger, and shows in the
        # last term of the interpolant.
        inner = jnp.where(saves_inside, _LAST_TERM_WEIGHT, 0)
        error = tuple(h * jnp.maximum(abs(a) / blend, inner * abs(b)) for a, b in zip(fifth, last_term, strict=True))
        # Stages 11 and 12 are both at t1, so their rates differ by the Jacobian times the gap between their states.
        suspicion = jnp.maximum(suspicion + jnp.where(difference > _STIFF_PRODUCT**2 * distance, 1, -1), 0)
        stiff = (suspicion >= _STIFF_STEPS) & (self.end - t1 > self.patience * h)
        result = diffrax.RESULTS.where(stiff, diffrax.RESULTS.max_steps_reached, diffrax.RESULTS.successful)
        return y1, error, {"y0": y0, "scale": h, "stages": stages}, (last_rate, suspicion), result
