"""What a quasi-Newton method has learnt, as the `hess_inv` of SciPy's results."""

import jax
import numpy as np
from scipy.sparse.linalg import LinearOperator

from flows.metrics import BFGS
from flows.metrics.naming import read_metric
from flows.metrics.secant import Secant
from flows.numeric.arrays import PyTree
from flows.numeric.precision import double_precision

from ..execution.interface import Iterate, Solver
from ..method import Method


class InverseHessian(LinearOperator):
    """B⁻¹ for a metric that stores pairs. `todense()` forms the matrix, as for SciPy's L-BFGS-B."""

    def __init__(self, metric: Secant, memory: PyTree, size: int) -> None:
        super().__init__(float, (size, size))
        self.metric, self.memory = metric, jax.device_get(memory)

    @double_precision
    def _matmat(self, columns: np.ndarray) -> np.ndarray:
        return np.array(_solve(self.metric, self.memory, np.asarray(columns, float)))

    def _adjoint(self) -> "InverseHessian":
        return self

    def todense(self) -> np.ndarray:
        return self._matmat(np.eye(self.shape[0]))


@jax.jit
def _solve(metric: Secant, memory: PyTree, columns: jax.Array) -> jax.Array:
    return jax.vmap(metric.operator(memory).solve, 1, 1)(columns)


def inverse_hessian(method: Method | Solver, iterate: Iterate) -> np.ndarray | InverseHessian | None:
    """An array for BFGS, an operator for a limited memory, and None for a method that learns no metric."""
    metric = read_metric(getattr(getattr(method, "direction", method), "metric", None))
    if not isinstance(metric, Secant):
        return None
    memory = iterate.memory.metric
    return np.array(memory.matrix) if isinstance(metric, BFGS) else InverseHessian(metric, memory, iterate.x.size)
