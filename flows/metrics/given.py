"""Metrics that the user supplies."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from ..language.parameters import is_traced
from ..numeric.objective import Objective
from ..numeric.operators import Operator
from ..numeric.tracing.user_function import UserFunction
from .base import Metric
from .dense import dense_operator, refuse_large


class Fixed(Metric):
    """One symmetric positive definite matrix. A vector is its diagonal, and a number a multiple of the identity."""

    matrix: Any

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix if is_traced(matrix) else _checked(matrix)

    def at(self, memory: None, objective: Objective, x: jax.Array) -> Operator:
        return _operator(self.matrix, x)


class Function(Metric):
    """B = function(x), in any of the forms that `Fixed` takes. Where it is not positive definite, a run stops."""

    function: UserFunction

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = UserFunction.of(function)

    def at(self, memory: None, objective: Objective, x: jax.Array) -> Operator:
        return _operator(self.function(objective.layout.unflatten(x)), x)

    def __repr__(self) -> str:
        return "Function(…)"


class Frozen(Metric):
    """Another metric, held at one state of its memory."""

    metric: Metric
    memory: Any

    def at(self, memory: None, objective: Objective, x: jax.Array) -> Operator:
        return self.metric.at(self.memory, objective, x)


def _operator(matrix: Any, x: jax.Array) -> Operator:
    matrix = jnp.asarray(matrix, x.dtype)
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


def _is_symmetric(matrix: Any) -> Any:
    return abs(matrix - matrix.T).max() <= jnp.finfo(matrix.dtype).eps ** 0.5 * abs(matrix).max()


def _checked(given: Any) -> np.ndarray:
    if scipy.sparse.issparse(given):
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
    matrix = matrix.astype(float)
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
    return matrix
