"""Inequalities tested at each step of a run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np
import sympy

from discretize.quasi_newton.rounding import Extent
from discretize.sequences import k, xs
from flows.numeric.arrays import Array
from flows.numeric.evaluation import Evaluator
from flows.numeric.objective import Objective
from flows.trajectory import Origin

if TYPE_CHECKING:
    from matplotlib.axes import Axes

EPS = float(np.finfo(float).eps)
SLACK = 1e-6  # relative: how far a recomputed product of gradients may differ from the solver's


class Test(NamedTuple):
    """`found >= needed` at each step, to within `rounding`."""

    found: np.ndarray
    needed: np.ndarray
    rounding: np.ndarray

    @classmethod
    def of(cls, rule: sympy.Ge, evaluate: Evaluator, rounding: np.ndarray) -> "Test":
        """One of the solvers' rules, with an evaluator that knows its ingredients at all steps."""
        found, needed = (np.broadcast_to(evaluate(side), rounding.shape) for side in (rule.lhs, rule.rhs))
        return cls(found, needed, rounding)

    @property
    def failed(self) -> np.ndarray:
        """At each step, whether the test failed. NaN fails."""
        return ~(self.found >= self.needed - self.rounding)


@dataclass(frozen=True, repr=False, eq=False)
class Audit(ABC):
    """The per-step tests of a run. Entry k of each array belongs to the step from iterate k.

    Attributes:
        tests: Both sides of each inequality, by its name.
        informative: At each step, whether it is above rounding. Only those steps count.
    """

    tests: Mapping[str, Test]
    informative: np.ndarray

    @property
    def violations(self) -> dict[str, np.ndarray]:
        """The steps at which each test failed, for those that did."""
        steps = {name: np.flatnonzero(test.failed & self.informative) for name, test in self.tests.items()}
        return {name: failed for name, failed in steps.items() if failed.size}

    @property
    def first_violation(self) -> int | None:
        """The first informative step at which a test failed, or None."""
        return min((int(steps[0]) for steps in self.violations.values()), default=None)

    @property
    def holds(self) -> bool:
        """Whether every test held on every informative step, of which there is at least one."""
        return bool(self.informative.any()) and not self.violations

    def __bool__(self) -> bool:
        return self.holds

    @abstractmethod
    def plot(self, ax: "Axes | None" = None, **style: object) -> "Axes":
        """Draw what the audit measured, step by step."""

    @abstractmethod
    def _findings(self) -> list[str]: ...

    def __repr__(self) -> str:
        total = int(self.informative.sum())
        if not total:
            return "Per-step tests: no step is informative."
        failures = [f"{name} fails on {at.size}, first at step {at[0]}" for name, at in self.violations.items()]
        verdict = "; ".join(failures) or f"{', '.join(self.tests)} held"
        return "\n".join([f"Per-step tests on {total} informative steps: {verdict}.", *self._findings()])


class Visited(NamedTuple):
    """The iterates, with f and its gradient computed again."""

    points: np.ndarray
    values: np.ndarray
    gradients: np.ndarray
    noise: np.ndarray  # of the change of f over each step

    @property
    def steps(self) -> np.ndarray:
        return np.diff(self.points, axis=0)

    @property
    def decreases(self) -> np.ndarray:
        return -np.diff(self.values)

    def informative(self, promised: np.ndarray) -> np.ndarray:
        """The steps at which f changed, or was meant to, by more than rounding."""
        floor = self.noise + np.finfo(float).tiny ** 0.5
        return ~(np.fmax(np.abs(self.decreases), promised) <= floor)


def revisit(origin: Origin) -> Visited:
    points = np.asarray(origin.states[xs[k]])
    values, gradients = map(np.array, zip(*(_evaluate(origin.objective, point) for point in points), strict=True))
    largest_value = np.maximum.accumulate(np.abs(values))
    largest_entry = np.maximum.accumulate(np.abs(points).max(axis=1))
    extents = Extent._make([largest_value[:-1], largest_entry[:-1]])
    noise = np.array(_noise(extents, values[:-1], np.diff(points, axis=0)))
    # Rounding x moves f too.
    return Visited(points, values, gradients, noise + 4 * EPS * rowwise(np.abs(gradients), np.abs(points))[:-1])


_evaluate = jax.jit(Objective.value_and_grad)
_noise = jax.jit(jax.vmap(Extent.noise))


def rowwise(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", u, v)


def lengths(u: np.ndarray) -> np.ndarray:
    return np.linalg.norm(u, axis=1)


def per_step(details: Mapping[str, Array]) -> dict[str, np.ndarray]:
    """A run records each step at the iterate that it led to."""
    return {name: np.asarray(column)[1:] for name, column in details.items()}
