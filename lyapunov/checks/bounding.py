"""A bound along a run or a flow: at each point a violation, evidence, or too close to rounding to be either."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy

from flows.flow import Flow
from flows.language.printing import text

from ..bounds import C, Sides, read_sides
from ..energy import Energy
from .energies import along_flow, along_run, refuse_symbols
from .minimiser import Minimiser
from .samples import Samples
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


class _Side(NamedTuple):
    """One side of a bound, as `_Series.between` gives it."""

    values: np.ndarray
    rounding: np.ndarray
    drift: np.ndarray


def read_bound(bound: sympy.Rel) -> tuple[Sides, bool]:
    """Its sides with 1 in place of C, and whether it has C."""
    sides = read_sides(bound)
    right = sides.right.xreplace({C: sympy.S.One})
    if sides.right.has(C) and sympy.expand_mul(sides.right - C * right) != 0:
        raise ValueError(f"C must multiply the whole right side of a bound; got {text(sides.right)}")
    refuse_symbols(sympy.Tuple(sides.now, sides.summand, right), "the bound")
    return sides._replace(right=right), sides.right.has(C)


def check_bound(bound: sympy.Rel, samples: Samples, best: Minimiser, least: float) -> Bounded:
    """A C in the bound becomes what these samples need, but no less than `least`."""
    sides, seeks_constant = read_bound(bound)
    continuous = isinstance(samples.origin.system, Flow)
    integrated = continuous and sides.summand != 0
    indices, left, right = _both_sides(sides, samples, best)
    times, started = samples.ts if continuous else indices, indices > 0
    speaks = (started | np.isfinite(right.values)) & ~np.isposinf(right.values)  # R/t² says nothing at 0
    # A state within the solver's tolerance of rest says nothing, but an integral keeps what came before.
    resolved = solver_errors(samples, best)[0] if continuous and not integrated else np.ones(len(times), bool)

    constant = None
    if seeks_constant:
        constant = max(least, _least_constant(left, right.values, resolved))
        right = _Side(*(constant * part for part in right))

    rounding, drift = left.rounding + right.rounding, left.drift + right.drift
    within = (left.values <= right.values + rounding + drift) & np.isfinite(left.values + rounding)
    violated = speaks & ~within
    readable = speaks & started & (rounding < PRECISION * right.values)
    informative = readable & (left.values + drift <= (1 + _COARSE) * right.values)
    # A tight tolerance still blurs a quantity that has all but vanished. A loose one blurs it while it is large.
    large = left.values > PRECISION * np.fmax.accumulate(left.values)
    looks_broken = resolved & large & (left.values > (1 + _COARSE) * right.values)
    in_doubt = readable & ~informative & (integrated | looks_broken)

    objections, name = [], "t" if continuous else "k"
    if violated.any():
        i = int(violated.argmax())
        found = f"its left side is {left.values[i]:.9g} and its right side {right.values[i]:.9g}"
        objections.append(f"The bound fails at {violated.sum()} points, first at {name} = {times[i]:.6g}: {found}.")
    elif in_doubt.any():
        remedy = "save more times with ts=, or lower rtol" if integrated else "lower rtol"
        objections.append(f"At t = {times[in_doubt.argmax()]:.6g} the errors could hide a violation; {remedy}.")
    elif not informative.any():
        objections.append("No point after the start is informative: the bound is zero, or within the errors.")
    written = bound.lts, bound.gts
    return Bounded(written, times, left.values, right.values, informative, violated, constant, tuple(objections))


def _both_sides(sides: Sides, samples: Samples, best: Minimiser) -> tuple[np.ndarray, _Side, _Side]:
    """The indices of the points at which both sides are defined, and the sides there."""
    lefts = [_series(sides.now, samples, best)] if sides.now != 0 or sides.summand == 0 else []
    if sides.summand != 0:
        summand = _series(sides.summand, samples, best)
        continuous = isinstance(samples.origin.system, Flow)
        lefts.append(_integral(summand, samples.ts) if continuous else _partial_sums(summand))
    right = _series(sides.right, samples, best)
    first = max(part.first for part in (*lefts, right))
    end = max(first, min(part.first + len(part.values) for part in (*lefts, right)))
    left = np.sum([part.between(first, end) for part in lefts], axis=0)
    return np.arange(first, end), _Side(*left), _Side(*right.between(first, end))


def _least_constant(left: _Side, right: np.ndarray, resolved: np.ndarray) -> float:
    """Where errors could make up much of the left side, only what is sure counts."""
    clear = resolved & (left.rounding < _COARSE * left.values)
    needed = np.where(clear, left.values, left.values - left.rounding - left.drift) / right
    return float(needed[(right > 0) & np.isfinite(needed)].max(initial=0.0))


def _series(expression: sympy.Expr, samples: Samples, best: Minimiser) -> _Series:
    quantity, origin = Energy.from_exact(expression), samples.origin
    if not isinstance(origin.system, Flow):
        first, values, rounding = along_run(quantity, origin, samples.ts, best)
        return _Series(first, values, rounding, np.zeros_like(values))
    values, rounding, drift = along_flow(quantity, origin, samples.ts, best, solver_errors(samples, best)[1])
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
