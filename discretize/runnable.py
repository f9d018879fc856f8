"""What recurrences and solvers with a step search have in common."""

from typing import TYPE_CHECKING, Any

import discretize

if TYPE_CHECKING:
    from flows.trajectory import Trajectory


class Runnable:
    name: str

    def run(self, *arguments: Any, **options: Any) -> "Trajectory":
        """`discretize.run` with this method. `flows.sweep` runs methods through it."""
        method: Any = self
        return discretize.run(method, *arguments, **options)  # looked up late, since running needs JAX
