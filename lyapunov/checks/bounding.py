"""A bound along a run or a flow: at each point a violation, evidence, or too close to rounding to be either."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy

from flows.flow import Flow
from flows.language.printing import text
from flows.trajectory import Origin, Trajectory

from ..bounds import C, Sides, read_sides
from ..energy import Energy
from .energies import along_flow, along_run, refuse_symbols
from .minimiser import Minimiser
from .steps import PRECISION, solver_errors

_COARSE = 1e-3  # of the right side: what the errors of the solver and of quadrature may hide


@dataclass(frozen=True, repr=False, eq=False)
class Bounded:
    """Both sides of a bound along one trajectory. `right` holds the least `constant` in place of C."""

    sides: tuple[sympy.Expr, sympy.Expr]  # as written, the smaller first
    times: np.ndarray  # k, or t for a flow
    left: np.ndarray
    right: np.ndarray
    informative: np.ndarray  # this and `violated` have one truth value for each time
    violated: np.ndarray
    constant: float | None  # None if the bound has no C
    objections: tuple[str, ...]

    @property
    def holds(self) -> bool:
        return not self.objections

    def __repr__(self) -> str:
        return "The bound is " + " <= ".join(map(text, self.sides))


class _Series(NamedTuple):
    """A quantity from the point `first` on, with how far rounding and the ODE solver may have moved it."""

    first: int
    values: np.ndarray
    rounding: np.ndarray
    drift: np.ndarray
    slopes: np.ndarray | None = None  # along a flow

    def between(self, first: int, end: int) -> np.ndarray:
        return np.stack([self.values, self.rounding, self.drift])[:, first - self.first : end - self.first]


def read_bound(bound: sympy.Rel) -> tuple[Sides, bool]:
    """Its sides with 1 in place of C, and whether it has C."""
    sides = read_sides(bound)
    right = sides.right.xreplace({C: sympy.S.One})
    if sides.right.has(C) and sympy.expand_mul(sides.right - C * right) != 0:
        raise ValueError(f"C must multiply the whole right side of a bound; got {text(sides.right)}")
    refuse_symbols(sympy.Tuple(sides.now, sides.summand, right), "the bound")
    return sides._replace(right=right), sides.right.has(C)


def check_bound(bound: sympy.Rel, trajectory: Trajectory, origin: Origin, best: Minimiser) -> Bounded:
    sides, seeks_constant = read_bound(bound)
    continuous = isinstance(origin.system, Flow)
    lefts = [_series(sides.now, trajectory, origin, best)] if sides.now != 0 or sides.summand == 0 else []
    if sides.summand != 0:
        summand = _series(sides.summand, trajectory, origin, best)
        lefts.append(_integral(summand, trajectory.ts) if continuous else _partial_sums(summand))
    parts = [*lefts, _series(sides.right, trajectory, origin, best)]
    first = max(part.first for part in parts)
    end = max(first, min(part.first + len(part.values) for part in parts))
    left, left_rounding, left_drift = np.sum([part.between(first, end) for part in lefts], axis=0)
    right, right_rounding, right_drift = parts[-1].between(first, end)
    times = trajectory.ts if continuous else np.arange(first, end)

    started = np.arange(first, end) > 0
    speaks = (started | np.isfinite(right)) & ~np.isposinf(right)  # R/t² says nothing at 0
    integrated = continuous and sides.summand != 0
    # A state within the solver's tolerance of rest says nothing, but an integral keeps what came before.
    resolved = solver_errors(trajectory, best)[0] if continuous and not integrated else np.ones(len(times), bool)
    constant = None
    if seeks_constant:
        # Where errors could make up much of the left side, only what is sure counts.
        sure = np.where(resolved & (left_rounding < _COARSE * left), left, left - left_rounding - left_drift)
        constant = float((sure / right)[(right > 0) & np.isfinite(sure / right)].max(initial=0.0))
        right, right_rounding, right_drift = (constant * part for part in (right, right_rounding, right_drift))
    rounding, drift = left_rounding + right_rounding, left_drift + right_drift
    violated = speaks & ~((left <= right + rounding + drift) & np.isfinite(left + rounding))
    readable = speaks & started & (rounding < PRECISION * right)
    informative = readable & (left + drift <= (1 + _COARSE) * right)
    # A tight tolerance still blurs a quantity that has all but vanished. A loose one blurs it while it is large.
    looks_broken = resolved & (left > (1 + _COARSE) * right) & (left > PRECISION * np.fmax.accumulate(left))
    in_doubt = readable & ~informative & (integrated | looks_broken)

    objections, name = [], "t" if continuous else "k"
    if violated.any():
        i = int(violated.argmax())
        found = f"its left side is {left[i]:.9g} and its right side {right[i]:.9g}"
        objections.append(f"The bound fails at {violated.sum()} points, first at {name} = {times[i]:.6g}: {found}.")
    elif in_doubt.any():
        remedy = "save more times with ts=, or lower rtol" if integrated else "lower rtol"
        objections.append(f"At t = {times[in_doubt.argmax()]:.6g} the errors could hide a violation; {remedy}.")
    elif not informative.any():
        objections.append("No point after the start is informative: the bound is zero, or within the errors.")
    return Bounded((bound.lts, bound.gts), times, left, right, informative, violated, constant, tuple(objections))


def _series(expression: sympy.Expr, trajectory: Trajectory, origin: Origin, best: Minimiser) -> _Series:
    quantity = Energy.from_exact(expression)
    if not isinstance(origin.system, Flow):
        first, values, rounding = along_run(quantity, origin, trajectory.ts, best)
        return _Series(first, values, rounding, np.zeros_like(values))
    values, rounding, drift = along_flow(quantity, origin, trajectory.ts, best, solver_errors(trajectory, best)[1])
    return _Series(0, values[:, 0], rounding[:, 0], drift[:, 0], values[:, 1])


def _so_far(terms: np.ndarray) -> np.ndarray:
    return np.append(0.0, np.cumsum(terms))


def _partial_sums(summand: _Series) -> _Series:
    """At k, the sum of the terms before k."""
    return _Series(summand.first, _so_far(summand.values), _so_far(summand.rounding), _so_far(summand.drift))


def _integral(summand: _Series, ts: np.ndarray) -> _Series:
    """By the cubic through the values and slopes at the ends of each interval.

    The allowance for an interval is the whole change from leaving out one of its ends, which on a smooth path is
    thirty times the error.
    """
    assert summand.slopes is not None
    values, slopes, rounding, drift = (part.copy() for part in (summand.values, summand.slopes, *summand[2:4]))
    if len(ts) > 1 and not np.isfinite(values[0] + slopes[0]):  # such as |x'|²/t at t = 0
        values[0], slopes[0], rounding[0], drift[0] = values[1], slopes[1], rounding[1], abs(values[1]) + drift[1]

    def trapezoids(heights: np.ndarray, stride: int = 1) -> np.ndarray:
        return (ts[stride:] - ts[:-stride]) * (heights[stride:] + heights[:-stride]) / 2

    def cubics(stride: int) -> np.ndarray:
        bends = (ts[stride:] - ts[:-stride]) ** 2 * (slopes[:-stride] - slopes[stride:]) / 12
        return trapezoids(values, stride) + bends

    pieces = cubics(1)
    if len(ts) > 2:
        changes = np.pad(np.abs(cubics(2) - pieces[:-1] - pieces[1:]), 1)
        allowance = np.maximum(changes[:-1], changes[1:])
    else:
        allowance = np.abs(pieces) + trapezoids(np.abs(values))
    return _Series(0, _so_far(pieces), _so_far(trapezoids(rounding)), _so_far(trapezoids(drift) + allowance))
