"""Metrics that the user supplies."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from jax.typing import ArrayLike

from ..numeric.arrays import Array, Flag, PyTree
from ..numeric.objective import Objective
from ..numeric.operators import Operator
from ..numeric.tracing.user_function import UserFunction
from .base import Metric
from .dense import dense_operator, refuse_large

MatrixLike: TypeAlias = ArrayLike | Sequence[float] | Sequence[Sequence[float]] | scipy.sparse.sparray


class Fixed(Metric):
    """B is one symmetric positive definite matrix. A matrix given as `metric=` becomes this.

    Args:
        matrix: An n × n array or sparse matrix, its diagonal, or a number for that multiple of the identity.

    Raises:
        TypeError: It does not hold real numbers.
        ValueError: It is not square, finite, symmetric and positive definite, or has more than 10,000 rows.

    Example:
        >>> Fixed([1, 4]).matrix
        array([1., 4.])
    """

    matrix: Array

    def __init__(self, matrix: MatrixLike) -> None:
        self.matrix = matrix if isinstance(matrix, jax.core.Tracer) else _checked(matrix)

    def at(self, memory: None, objective: Objective, x: jax.Array) -> Operator:
        return _operator(self.matrix, x)


class Function(Metric):
    """B = function(x). Where it is not positive definite, a run stops. A function given as `metric=` becomes this.

    Args:
        function: A JAX function of a point shaped like x0. It returns a matrix, its diagonal or one number.

    Example:
        >>> import flows
        >>> flow = flows.cubic_quasi_newton(1, 0, metric=Function(lambda x: x))  # x x' = −∇f
        >>> print(flows.simulate(flow, lambda x: x**2 / 2, 3.0, t1=1).x.round(3))
        2.0
    """

    function: UserFunction

    def __init__(self, function: Callable[[PyTree], ArrayLike]) -> None:
        self.function = UserFunction.of(function)

    def at(self, memory: None, objective: Objective, x: jax.Array) -> Operator:
        return _operator(self.function(objective.layout.unflatten(x)), x)

    def __repr__(self) -> str:
        return "Function(…)"


class Frozen(Metric):
    """Another metric, held at one state of its memory. It has no history, so a flow can use it.

    Args:
        metric: The metric to hold.
        memory: What its `start`, `empty` or `update` gave.

    Example:
        >>> from flows.metrics import BFGS
        >>> Frozen(BFGS(), BFGS().empty(jnp.zeros(2), 1.0)).has_history
        False
    """

    metric: Metric
    memory: PyTree

    def at(self, memory: None, objective: Objective, x: jax.Array) -> Operator:
        return self.metric.at(self.memory, objective, x)


def _operator(given: ArrayLike, x: jax.Array) -> Operator:
    matrix = jnp.asarray(given, x.dtype)
    if matrix.shape not in ((), (x.size,), (x.size, x.size)):
        raise ValueError(
            f"the metric has the shape {matrix.shape}, but x has {x.size} entries; "
            f"give a matrix of shape {(x.size, x.size)}, its diagonal, or one number"
        )
    if matrix.ndim < 2:
        return dense_operator(matrix)
    refuse_large(x.size, "a dense metric")
    operator = dense_operator(matrix)
    return operator._replace(positive=operator.positive & _is_symmetric(matrix))


def _is_symmetric(matrix: Array) -> Flag:
    library = np if isinstance(matrix, np.ndarray) else jnp
    asymmetry, size = library.abs(matrix - matrix.T).max(), library.abs(matrix).max()
    return asymmetry <= jnp.finfo(matrix.dtype).eps ** 0.5 * size


def _checked(given: MatrixLike) -> np.ndarray:
    matrix = _read_matrix(given)
    _require_positive_definite(matrix)
    return matrix


def _read_matrix(given: MatrixLike) -> np.ndarray:
    if isinstance(given, scipy.sparse.sparray | scipy.sparse.spmatrix):
        refuse_large(given.shape[0], "a metric given as a matrix")
        given = given.toarray()
    try:
        matrix = np.asarray(given)
    except ValueError:
        raise ValueError(f"metric has rows of different lengths: {given!r}") from None
    if matrix.dtype.kind not in "iuf":
        raise TypeError(f"metric must be a name, a matrix of real numbers, a function or a Metric, got {given!r}")
    if matrix.ndim > 2 or not matrix.size or len(set(matrix.shape)) > 1:
        raise ValueError(f"metric must be a square matrix, a diagonal or a number, got the shape {matrix.shape}")
    if matrix.ndim == 2:
        refuse_large(len(matrix), "a metric given as a matrix")
    return matrix.astype(float)


def _require_positive_definite(matrix: np.ndarray) -> None:
    if not np.isfinite(matrix).all():
        raise ValueError("metric must be finite, but it holds NaN or infinity")
    if matrix.ndim == 2 and not _is_symmetric(matrix):
        raise ValueError("metric must be symmetric; use (B + B.T) / 2")
    if matrix.ndim < 2 and matrix.min() <= 0:
        raise ValueError(f"metric must be positive definite, but its diagonal holds {matrix.min():g}")
    if matrix.ndim == 2:
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise ValueError("metric must be positive definite, but it has an eigenvalue of at most 0") from None
