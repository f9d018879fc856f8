"""The verdict on each step: a violation, evidence, or too close to rounding to be either."""

from typing import NamedTuple

import numpy as np

from ..energy import Energy
from .energies import along_flow, along_run
from .minimiser import Minimiser
from .samples import Samples

PRECISION = 1e-6  # a step is informative if rounding moves its factor by less than this


class StepVerdicts(NamedTuple):
    """One entry for each step, apart from `times` and `energies`, which have one for each point."""

    first: int
    times: np.ndarray
    energies: np.ndarray
    rates: np.ndarray
    factors: np.ndarray
    informative: np.ndarray
    violated: np.ndarray
    fell: np.ndarray  # by more than rounding
    leapt: np.ndarray | None = None  # for a flow, where only the change since the time before is a violation


NO_STEPS = StepVerdicts(0, np.empty(0), np.empty(0), np.empty(0), np.empty(0), *np.empty((3, 0), bool))


def run_steps(energy: Energy, run: Samples, best: Minimiser, factor: float) -> StepVerdicts:
    first, values, rounding = along_run(energy, run.origin, run.ts, best)
    before, after, allowance = values[:-1], values[1:], rounding[:-1] + rounding[1:]
    negative = ~(values >= -rounding) | ~np.isfinite(rounding)
    violated = ~(after <= factor * before + allowance) | negative[:-1] | negative[1:]
    factors = np.where(before > 0, np.maximum(after, 0) / before, np.inf)
    times = np.arange(first, first + len(values))
    informative = allowance < PRECISION * before
    return StepVerdicts(
        first, times, values, -np.log(factors), factors, informative, violated, after < before - allowance
    )


def solver_errors(path: Samples, best: Minimiser) -> tuple[np.ndarray, np.ndarray]:
    """For each saved state: whether the solver tells it from rest, and how far off it may be."""
    (rtol, atol), (points, *others) = path.origin.accuracy, path.origin.states.values()
    distance = np.abs(np.hstack([points - best.x, *others])).max(axis=1)
    floor = min(atol, rtol * distance.max())
    # Within the solver's tolerance of rest, a saved state says nothing about the true path.
    resolved = distance > 100 * (floor + rtol * np.abs(best.x).max())
    # Between two saved times, the errors of all the solver's steps may add up.
    return resolved, np.asarray(path.steps * (floor + rtol * np.abs(np.hstack([points, *others])).max(axis=1)))


def flow_steps(energy: Energy, path: Samples, best: Minimiser, rate: float) -> StepVerdicts:
    resolved, errors = solver_errors(path, best)
    columns = along_flow(energy, path.origin, path.ts, best, errors)
    (values, slopes), (rounding, slope_rounding), (drift, _) = (pair.T for pair in columns)

    # At each time, V' against the rate.
    breaks = ~(slopes <= -rate * values + slope_rounding + rate * rounding) | ~(values >= -rounding)
    violated = (resolved & breaks) | ~np.isfinite(rounding + slope_rounding)
    rates = np.where(values > 0, -slopes / values, -np.inf)
    informative = resolved & (rounding < PRECISION * values)

    # From each time to the next, the change of V.
    spans = np.diff(path.ts)
    leapt = np.append(False, values[1:] - drift[1:] > np.exp(-rate * spans) * (values + drift)[:-1]) & ~violated
    mean_rates = np.append(np.nan, np.log(np.maximum(values[:-1], 0) / values[1:]) / spans)
    rates = np.where(leapt, mean_rates, rates)
    fell = slopes < -slope_rounding
    return StepVerdicts(0, path.ts, values, rates, np.exp(-rates), informative, violated | leapt, fell, leapt)


def describe_violation(steps: StepVerdicts, points: np.ndarray, bound: float, continuous: bool) -> str:
    i = int(np.argmax(steps.violated))
    where = np.array2string(points[i + steps.first], threshold=6, precision=6)
    values = steps.energies[i : i + (1 if continuous else 2)]
    if continuous:
        found = f"t = {steps.times[i]:.6g}, x = {where}: V = {values[0]:.9g} decays at the rate {steps.rates[i]:.6g}"
        if steps.leapt is not None and steps.leapt[i]:
            found = f"t = {steps.times[i]:.6g}, x = {where}: V went from {steps.energies[i - 1]:.9g} at t = "
            found += f"{steps.times[i - 1]:.6g} to {values[0]:.9g}, a mean rate of {steps.rates[i]:.6g}"
        found += f", and at least {bound:.6g} is required"
    else:
        found = f"step {i + steps.first}, x = {where}: V goes from {values[0]:.9g} to {values[1]:.9g}"
        found += f", a factor of {steps.factors[i]:.9g}, and at most {bound:.9g} is allowed"
    hint = "" if np.all(values >= 0) else " An energy must be finite and not negative; is x_star the global minimiser?"
    return f"First of {steps.violated.sum()} violations, at {found}.{hint}"
