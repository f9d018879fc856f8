"""What simulations and runs need from a metric."""

from abc import abstractmethod

import equinox as eqx
import jax

from ..numeric.arrays import PyTree
from ..numeric.objective import Objective
from ..numeric.operators import Operator


class Metric(eqx.Module):
    """A positive definite matrix B that may depend on the point, and on a memory of past steps.

    A subclass defines `at`, and `has_history`, `start` and `update` if it learns from steps. It is an Equinox module,
    so its fields are data for compiled code. Points are flat vectors here, whatever the shape of x0.

    Example:
        >>> import flows
        >>> from flows.numeric.operators import Operator
        >>> class Doubled(Metric):
        ...     def at(self, memory, objective, x):
        ...         return Operator(apply=lambda v: 2 * v, solve=lambda v: v / 2)
        >>> flow = flows.cubic_quasi_newton(1, 0, metric=Doubled())  # B x' = −∇f
        >>> print(flows.simulate(flow, lambda x: x**2, 1.0, t1=1).x.round(3))
        0.368
    """

    @property
    def has_history(self) -> bool:
        """Whether B depends on past steps. Such a metric is no function of x, so no flow can use it."""
        return False

    def start(self, objective: Objective, x: jax.Array, gradient: jax.Array | None) -> PyTree:
        """The first memory, for `objective` at the start `x`. `gradient` is ∇f(x) if the metric has history."""
        return None

    def update(self, memory: PyTree, step: jax.Array, gradient_change: jax.Array) -> PyTree:
        """`memory` after a `step` s with the `gradient_change` y. It is called only if the metric has history."""
        return memory

    @abstractmethod
    def at(self, memory: PyTree, objective: Objective, x: jax.Array) -> Operator:
        """B for `objective` at the point `x` with this `memory`, as its products and solves."""
