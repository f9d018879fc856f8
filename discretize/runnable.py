"""What recurrences and solvers with a step search have in common."""

from abc import ABC, abstractmethod
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from flows.numeric.arrays import ObjectiveFunction, PyTree, RealLike
    from flows.trajectory import Trajectory

# `flows.sweep` may not import this package, so a method must lead it to the code that runs methods. That code needs
# JAX, which making a method must not load. Hence it is named here, and loaded at the first run.
_RUNNER = "discretize.execution.running:run"


class Runnable(ABC):
    """A method that `run`, `minimize`, `compare` and the adapters take."""

    name: str

    @abstractmethod
    def with_params(self, **changes: "RealLike") -> Self:
        """The same method with other numbers. Nothing is derived or compiled again."""

    def run(self, f: "ObjectiveFunction", x0: "PyTree", steps: int, **options: "PyTree") -> "Trajectory":
        """`discretize.run` with this method. `flows.sweep` runs methods through it.

        Args:
            f: The objective.
            x0: The start.
            steps: How many steps to take.
            **options: The other arguments of `discretize.run`.

        Returns:
            The `Trajectory` of the run.
        """
        return resolve_name(_RUNNER)(self, f, x0, steps, **options)
