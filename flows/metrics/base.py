"""What simulations and runs need from a metric."""

from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax

from ..numeric.objective import Objective
from ..numeric.operators import Operator


class Metric(eqx.Module):
    """A positive definite matrix B that may depend on the point, and on a memory of past steps."""

    @property
    def has_history(self) -> bool:
        """Whether B depends on past steps. Such a metric is no function of x, so no flow can use it."""
        return False

    def start(self, objective: Objective, x: jax.Array, gradient: jax.Array | None) -> Any:
        """The first memory. The gradient at x is given if the metric has history."""
        return None

    def update(self, memory: Any, step: jax.Array, gradient_change: jax.Array) -> Any:
        """The memory after one more step. Called only if the metric has history."""
        return memory

    @abstractmethod
    def at(self, memory: Any, objective: Objective, x: jax.Array) -> Operator:
        """B at the point x."""
