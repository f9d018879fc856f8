"""What recurrences and solvers with a step search have in common."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import discretize

if TYPE_CHECKING:
    from flows.trajectory import Trajectory


class Runnable(ABC):
    name: str

    @abstractmethod
    def with_params(self, **changes: Any) -> Self:
        """The same method with other numbers. Nothing is derived or compiled again."""

    def run(self, *arguments: Any, **options: Any) -> "Trajectory":
        """`discretize.run` with this method. `flows.sweep` runs methods through it."""
        method: Any = self
        return discretize.run(method, *arguments, **options)  # looked up late, since running needs JAX
