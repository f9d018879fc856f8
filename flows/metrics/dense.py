"""Metrics whose entries are stored."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from ..numeric.operators import Operator

MAX_DENSE = 10_000


def refuse_large(size: int, name: str) -> None:
    if size > MAX_DENSE:
        raise ValueError(
            f"{name} stores an n × n matrix, and n = {size} is past the limit of {MAX_DENSE}; use metric='lbfgs'"
        )


def dense_operator(matrix: jax.Array) -> Operator:
    """A symmetric matrix, or a diagonal given as a vector or one number."""
    if matrix.ndim < 2:
        return Operator(lambda v: matrix * v, lambda v: v / matrix, jnp.all(matrix > 0))
    factor = jnp.linalg.cholesky(matrix)
    return Operator(lambda v: matrix @ v, lambda v: cho_solve((factor, True), v), jnp.all(jnp.diag(factor) > 0))
