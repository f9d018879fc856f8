"""The verdict on each step: a violation, evidence, or too close to rounding to be either."""

from typing import NamedTuple

import numpy as np

from flows.trajectory import Origin, Trajectory

from ..energy import Energy
from .energies import along_flow, along_run
from .minimiser import Minimiser

_PRECISION = 1e-6  # a step is informative if rounding moves its factor by less than this


class Steps(NamedTuple):
    """One entry for each step, apart from `times` and `energies`, which have one for each point."""

    first: int
    times: np.ndarray
    energies: np.ndarray
    rates: np.ndarray
    factors: np.ndarray
    informative: np.ndarray
    violated: np.ndarray
    fell: np.ndarray  # by more than rounding


def run_steps(energy: Energy, run: Trajectory, origin: Origin, best: Minimiser, factor: float) -> Steps:
    first, values, rounding = along_run(energy, origin, run.ts, best)
    before, after, allowance = values[:-1], values[1:], rounding[:-1] + rounding[1:]
    negative = ~(values >= -rounding) | ~np.isfinite(rounding)
    violated = ~(after <= factor * before + allowance) | negative[:-1] | negative[1:]
    factors = np.where(before > 0, np.maximum(after, 0) / before, np.inf)
    times = np.arange(first, first + len(values))
    informative = allowance < _PRECISION * before
    return Steps(first, times, values, -np.log(factors), factors, informative, violated, after < before - allowance)


def flow_steps(energy: Energy, path: Trajectory, origin: Origin, best: Minimiser, rate: float) -> Steps:
    (values, slopes), (rounding, slope_rounding) = (pair.T for pair in along_flow(energy, origin, path.ts, best))
    # Within the solver's tolerance of rest, a saved state says nothing about the true path.
    (rtol, atol), (points, *others) = origin.accuracy, origin.states.values()
    distance = np.abs(np.hstack([points - best.x, *others])).max(axis=1)
    resolved = distance > 100 * (min(atol, rtol * distance.max()) + rtol * np.abs(best.x).max())
    breaks = ~(slopes <= -rate * values + slope_rounding + rate * rounding) | ~(values >= -rounding)
    violated = (resolved & breaks) | ~np.isfinite(rounding + slope_rounding)
    rates = np.where(values > 0, -slopes / values, -np.inf)
    informative = resolved & (rounding < _PRECISION * values)
    return Steps(0, path.ts, values, rates, np.exp(-rates), informative, violated, slopes < -slope_rounding)


def describe_violation(steps: Steps, points: np.ndarray, bound: float, continuous: bool) -> str:
    i = int(np.argmax(steps.violated))
    where = np.array2string(points[i + steps.first], threshold=6, precision=6)
    values = steps.energies[i : i + (1 if continuous else 2)]
    if continuous:
        found = f"t = {steps.times[i]:.6g}, x = {where}: V = {values[0]:.9g} decays at the rate {steps.rates[i]:.6g}"
        found += f", and at least {bound:.6g} is required"
    else:
        found = f"step {i + steps.first}, x = {where}: V goes from {values[0]:.9g} to {values[1]:.9g}"
        found += f", a factor of {steps.factors[i]:.9g}, and at most {bound:.9g} is allowed"
    hint = "" if np.all(values >= 0) else " An energy must be finite and not negative; is x_star the minimiser?"
    return f"First of {steps.violated.sum()} violations, at {found}.{hint}"
