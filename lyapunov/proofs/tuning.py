"""The parameters with the best certified factor."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from flows.display.progress import progress
from flows.language.parameters import count, number

from ..classes import FunctionClass
from .certificate import Certificate
from .certifying import certify
from .families import Family
from .members import ClassFacts, class_facts
from .modes import estimated_levels
from .numbers import rounded
from .reading import OutOfScope, read_system
from .search.levels import Ladder
from .search.searching import Search
from .statement import System

_SAMPLES = 80  # starts for each free parameter, judged on quadratics alone
_STARTS = 8  # of those, how many are judged by a search for an energy
_PRECISION = 1e-6


@dataclass(frozen=True, repr=False)
class Tuned:
    params: dict[str, float]  # the ones that were free
    certificate: Certificate

    @property
    def method(self) -> Any:
        """The best method, or the best flow."""
        return self.certificate.system

    flow = method

    def __bool__(self) -> bool:
        return bool(self.certificate)

    def __repr__(self) -> str:
        return f"Tuned({', '.join(self.params)}), {self.certificate!r}"


def tune(
    family: Any,
    function_class: FunctionClass,
    /,
    *,
    start: Mapping[str, Any] | None = None,
    max_evaluations: int = 1500,
    **fixed: Any,
) -> Tuned:
    """Search a family such as `discretize.heavy_ball` for the best certified factor. Keywords hold parameters fixed.

    The search is local and deterministic. It begins at `start`, or else at the best of many samples. Whatever it
    ends on is certified like any other system, so the result is proved, though not proved to be the best.
    """
    members = Family(family, fixed)
    if not members.free:
        raise ValueError("every parameter is fixed, so there is nothing to tune; use certify")
    if start is not None and set(start) != set(members.free):
        raise ValueError(f"start must give just the free parameters {members.free}, got {list(start)}")
    with progress(total=count(max_evaluations, "max_evaluations", minimum=1), description="tune") as bar:
        landscape = _Landscape(members, fixed, class_facts(function_class), bar)
        begin = landscape.best_sample() if start is None else [float(number(start[n], n)) for n in members.free]
        best = landscape.descend(np.array(begin), max_evaluations)
    params = {name: float(f"{value:.10g}") for name, value in zip(members.free, best, strict=True)}
    return Tuned(params, certify(members.build(**fixed, **params), function_class))


class _Landscape:
    """The level that can be proved, as a function of the free parameters. Nothing here is verified."""

    def __init__(self, family: Family, fixed: Mapping[str, Any], facts: ClassFacts, bar: Any) -> None:
        self.family, self.fixed, self.facts, self.bar = family, fixed, facts, bar
        self.evaluations, self.latest = 0, math.nan
        self.refusal: ValueError | None = None
        spans = [(float(low) or facts.scale / 1e6, float(high or 1e6 * facts.scale)) for low, high in facts.curvatures]
        self.curvatures = np.concatenate([np.geomspace(low, high, 9) for low, high in spans])

    def system(self, values: np.ndarray) -> System | None:
        try:
            return read_system(
                self.family.build(**self.fixed, **dict(zip(self.family.free, values.tolist(), strict=True)))
            )
        except OutOfScope:
            raise
        except ValueError as refusal:  # such as a negative step
            self.refusal = refusal
            return None

    def quadratic_rate(self, values: np.ndarray) -> float:
        """Positive if the system converges on quadratics."""
        system = self.system(values)
        return -math.inf if system is None else system.neutral - float(estimated_levels(system, self.curvatures).max())

    def __call__(self, values: np.ndarray) -> float:
        """Minus the provable rate, where a method's rate is 1 − factor. Positive where nothing can be proved."""
        self.evaluations += 1
        self.bar.update()
        system = self.system(values)
        if system is None:
            return 1e300
        lower = float(estimated_levels(system, self.curvatures).max())
        if lower > system.neutral - 1e-13 * system.neutral - 1e-300:
            return lower - system.neutral + math.sqrt(self.facts.scale) ** system.is_flow
        ladder = Ladder(rounded(lower, 15), system.neutral, _PRECISION)
        self.latest = Search(system, self.facts, ladder).estimate(self.latest)
        return self.latest - system.neutral

    def best_sample(self) -> np.ndarray:
        """A parameter may be a pure number, a step or a frequency, so each sample takes a unit at random."""
        random, size = np.random.default_rng(0), len(self.family.free)
        units = np.array([self.facts.scale**power for power in (0, 0, -1, -1, -0.5, 0.5)] + [self.curvatures[0] ** 0.5])
        shape = (_SAMPLES * size, size)
        samples = list(random.choice(units, shape) * random.uniform(0, 1.25, shape) ** 2)
        samples.sort(key=self.quadratic_rate, reverse=True)
        if self.system(samples[0]) is None:
            raise self.refusal or ValueError("no sample of the parameters makes a system")
        # The fastest on quadratics are often too bold to certify, so go well down the list.
        tried = [samples[j * j // 2 + j] for j in range(_STARTS)]
        if self.family.values:
            tried.append(np.array([float(self.family.values[name]) for name in self.family.free]))
        return min(tried, key=self)

    def units(self, values: np.ndarray) -> np.ndarray:
        """For each parameter, a change that the quadratics notice but survive."""
        rate, found = self.quadratic_rate(values), []
        for j, value in enumerate(values):
            change = 1e-3 * min(abs(value) or 1, self.facts.scale, 1 / self.facts.scale)
            for _ in range(60):
                moved = values + 2 * change * np.eye(len(values))[j]
                if not abs(self.quadratic_rate(moved) - rate) < 0.3 * abs(rate):
                    break
                change *= 2
            else:
                change = 0.2 * abs(value) or 1.0
            found.append(change)
        return np.array(found)

    def descend(self, values: np.ndarray, budget: int) -> np.ndarray:
        """Nelder–Mead, begun again until that gains nothing: the best factor lies in a crease, where it stalls."""
        if self.system(values) is None:
            raise self.refusal or ValueError("start does not make a system")
        units, height, size = self.units(values), self(values), len(values)
        for lap in range(1, 12):
            if self.evaluations >= budget:
                break
            simplex = np.vstack([np.zeros(size), np.eye(size) * (1 if lap == 1 else 0.05 * (-1) ** (lap + 1))])
            tolerance = 1.5e-5 * abs(height)
            options = {
                "initial_simplex": simplex,
                "xatol": 1e-3 * size**2,  # with more parameters some direction is flat, and not worth pinning down
                "fatol": tolerance,
                "maxfev": min(70 * size, budget - self.evaluations),
            }
            found = minimize(
                lambda u, at=values: self(at + units * u), simplex[0], method="Nelder-Mead", options=options
            )
            gain, height, values = height - found.fun, found.fun, values + units * found.x
            if gain <= 3 * tolerance:
                break
        return values
