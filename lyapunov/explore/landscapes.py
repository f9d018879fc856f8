"""What `tune` descends: the best provable factor, or constant, as a function of the free parameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..bounds import C
from ..classes import FunctionClass
from ..energy import as_energy
from ..proofs.exact.decimals import rounded
from ..proofs.exact.sampling import changes_with_time, constant
from ..proofs.kernel.statement import System
from ..proofs.refute.modes import estimated_levels
from ..proofs.search.factors import FactorSearch
from ..proofs.search.frame import Frame
from ..proofs.search.levels.ladder import Ladder
from ..proofs.search.statements import estimated_constant
from ..proofs.translation.from_sympy import read_system
from ..proofs.translation.members import class_facts
from ..proofs.translation.parameters import OutOfScope
from ..proofs.translation.questions import Question
from ..proofs.translation.to_sympy import Writer
from .families import Family, strength

_SAMPLES = 80  # starts for each free parameter, judged on quadratics alone
_STARTS = 8  # of those, how many are judged by a search for an energy
_PRECISION = 1e-6
_HOPELESS = 1e300


class Landscape(ABC):
    """Lower is better. Nothing here is verified."""

    digits: int  # of the parameters that are reported
    tolerance: float  # relative: a gain that is not worth another step

    def __init__(self, family: Family, function_class: FunctionClass, count: Callable[[], object]) -> None:
        self.family, self.function_class, self._count = family, function_class, count
        self.facts = class_facts(function_class)
        self.scale = float(constant(self.facts.scale)) or 1.0
        self.evaluations = 0
        self.refusal: ValueError | None = None

    def params(self, values: np.ndarray, digits: int = 17) -> dict[str, float]:
        return {name: float(f"{value:.{digits}g}") for name, value in zip(self.family.free, values, strict=True)}

    def system(self, values: np.ndarray) -> System | None:
        try:
            return read_system(self.family.member(self.params(values))).system
        except OutOfScope:
            raise
        except ValueError as refusal:  # such as a negative step
            self.refusal = refusal
            return None

    def __call__(self, values: np.ndarray) -> float:
        self.evaluations += 1
        self._count()
        return self.height(values)

    def samples(self, count: int, *more_units: float) -> list[np.ndarray]:
        """A parameter may be a pure number, a step or a frequency, so each sample takes a unit at random."""
        random, size = np.random.default_rng(0), len(self.family.free)
        units = np.array([*(self.scale**power for power in (0, 0, -1, -1, -0.5, 0.5)), *more_units])
        return list(random.choice(units, (count, size)) * random.uniform(0, 1.25, (count, size)) ** 2)

    def _as_given(self) -> list[np.ndarray]:
        values, free = self.family.values, self.family.free
        return [np.array([float(values[name]) for name in free])] if values.keys() >= set(free) else []

    @abstractmethod
    def height(self, values: np.ndarray) -> float: ...

    @abstractmethod
    def best_start(self, given: np.ndarray | None) -> np.ndarray: ...

    @abstractmethod
    def units(self, values: np.ndarray) -> np.ndarray:
        """For each parameter, the size of a first change."""


class FactorLandscape(Landscape):
    """Minus the provable rate, where a method's rate is 1 − factor. Positive where nothing can be proved."""

    digits, tolerance = 10, 1.5e-5

    def __init__(self, family: Family, function_class: FunctionClass, count: Callable[[], object]) -> None:
        super().__init__(family, function_class, count)
        self._latest = math.nan
        spans = [
            (float(low) or self.scale / 1e6, float(high or 1e6 * self.scale)) for low, high in self.facts.intervals
        ]
        self._curvatures = np.concatenate([np.geomspace(low, high, 9) for low, high in spans])

    def _quadratic_rate(self, values: np.ndarray) -> float:
        """Positive if the system converges on quadratics."""
        if (system := self.system(values)) is None:
            return -math.inf
        return float(system.neutral) - float(estimated_levels(system, self._curvatures).max())

    def height(self, values: np.ndarray) -> float:
        if (system := self.system(values)) is None:
            return _HOPELESS
        lower, neutral = float(estimated_levels(system, self._curvatures).max()), float(system.neutral)
        if lower > neutral - 1e-13 * neutral - 1e-300:
            return lower - neutral + math.sqrt(self.scale) ** system.is_flow
        given = None
        if (energy := self.family.claim.get("energy")) is not None:
            question = Question(self.family.member(self.params(values)), self.function_class, energy=as_energy(energy))
            system, given = question.equations, question.given
        frame = Frame(system, self.facts, anchored=self.facts.measure == "distance")
        self._latest = FactorSearch(frame, Ladder(rounded(lower, 15), system.neutral, _PRECISION), given).estimate(
            self._latest
        )
        return self._latest - neutral

    def best_start(self, given: np.ndarray | None) -> np.ndarray:
        if given is not None:
            return given
        samples = self.samples(_SAMPLES * len(self.family.free), self._curvatures[0] ** 0.5)
        samples.sort(key=self._quadratic_rate, reverse=True)
        # The fastest on quadratics are often too bold to certify, so go well down the list.
        return min([*(samples[j * j // 2 + j] for j in range(_STARTS)), *self._as_given()], key=self)

    def units(self, values: np.ndarray) -> np.ndarray:
        """Changes that the quadratics notice but survive."""
        rate, found = self._quadratic_rate(values), []
        for j, value in enumerate(values):
            change = 1e-3 * min(abs(value) or 1, self.scale, 1 / self.scale)
            for _ in range(60):
                moved = values + 2 * change * np.eye(len(values))[j]
                if not abs(self._quadratic_rate(moved) - rate) < 0.3 * abs(rate):
                    break
                change *= 2
            else:
                change = 0.2 * abs(value) or 1.0
            found.append(change)
        return np.array(found)


class ConstantLandscape(Landscape):
    """The least constant of one bound: the user's, or else the strongest kind that one of the starts has."""

    digits, tolerance = 4, 3e-4

    def _question(self, values: np.ndarray) -> Question:
        claim = dict(self.family.claim)
        if claim.get("energy") is not None:
            claim["energy"] = as_energy(claim["energy"])
        return Question(self.family.member(self.params(values, self.digits)), self.function_class, **claim)

    def height(self, values: np.ndarray) -> float:
        if self.system(values) is None or "bound" not in self.family.claim:
            return _HOPELESS
        question = self._question(values)
        assert question.goal is not None
        frame = Frame(question.equations, question.facts, anchored=True)
        return min(estimated_constant(frame, question.goal, question.given), _HOPELESS)

    def best_start(self, given: np.ndarray | None) -> np.ndarray:
        samples = (
            [given] if given is not None else [*self._as_given(), *self.samples(_STARTS * len(self.family.free), 4)]
        )
        starts = [values for values in samples if self.system(values) is not None] or samples[:1]
        if "bound" in self.family.claim or self.system(starts[0]) is None:
            return min(starts, key=self)
        answers = [(self.family.certify(self.params(values, 2), self.function_class), values) for values in starts]
        best, values = max(answers, key=lambda pair: (bool(pair[0]), strength(pair[0])))
        proof = best.first_proof if best.exponent is not None else None
        if proof is not None and proof.ceiling is not None:
            unit_bound = Writer(best.equations).bound(replace(proof, ceiling=proof.floor))
            assert unit_bound is not None
            self.family.claim["bound"] = unit_bound.lhs <= C * unit_bound.rhs
        return np.array(list(self.params(values, 2).values()))

    def units(self, values: np.ndarray) -> np.ndarray:
        return np.where(values == 0, 0.1 / self.scale, 0.2 * np.abs(values))


def landscape_of(family: Family, function_class: FunctionClass, count: Callable[[], object]) -> Landscape:
    if given := family.claim.keys() & {"factor", "rate"}:
        raise ValueError(f"tune finds the best factor by itself; leave out {given.pop()}")
    constants = ConstantLandscape(family, function_class, count)
    systems = filter(None, map(constants.system, constants.samples(_STARTS)))
    if "bound" in family.claim or constants.facts.is_flat or any(map(changes_with_time, systems)):
        return constants
    return FactorLandscape(family, function_class, count)
