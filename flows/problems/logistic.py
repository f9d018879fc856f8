"""Regularised logistic regression, on dense or sparse data."""

import functools
import os
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.sparse.linalg import svds

from ..language.parameters import number
from ..numeric.arrays import Scalar
from .libsvm import read_libsvm
from .problem import Problem
from .sparse_rows import SparseRows, pack_rows

Features: TypeAlias = ArrayLike | scipy.sparse.sparray | scipy.sparse.spmatrix

MAX_FEATURES = 10**8
_MERGED = 16


def logistic_regression(
    features: Features | str | os.PathLike[str], labels: ArrayLike | None = None, *, l2: float = 1e-4
) -> Problem:
    """f(x) = mean log(1 + exp(−yᵢ aᵢᵀx)) + (l2/2)|x|², without an intercept, from x0 = 0.

    Args:
        features: An array or a SciPy sparse matrix with the aᵢ as rows, or the path of a LIBSVM file, which may be
            compressed. Sparse data stays sparse.
        labels: One of two values for each row; the larger is y = +1. A file holds its own labels.
        l2: The weight of the penalty.

    Returns:
        A `Problem` with `mu` and `L`. Its minimiser is not known.

    Raises:
        TypeError: `features` does not hold real numbers.
        ValueError: The shapes disagree, a feature is not finite, there are not two labels, or the file is malformed.
        ImportError: A file is given, and scikit-learn is not installed.

    Example:
        >>> logistic_regression([[3.0], [-4.0]], [1, 0], l2=0.5)
        logistic_regression(n=1, mu=0.5, L=3.625, gamma=0.5)
    """
    l2 = float(number(l2, "l2", minimum=0))
    if isinstance(features, str | os.PathLike):
        if labels is not None:
            raise ValueError(f"the LIBSVM file {features} holds its own labels; leave out labels")
        features, labels = read_libsvm(features)
    elif labels is None:
        raise ValueError("labels is missing; pass one label for each row of features")
    matrix = _read_features(features)
    signs = _read_labels(labels, matrix.shape[0])
    rows = pack_rows(matrix) if scipy.sparse.issparse(matrix) else matrix
    L = _spectral_norm(matrix) ** 2 / (4 * signs.size) + l2
    start = np.zeros(matrix.shape[1])
    return Problem(_logistic, (rows, signs, l2), "logistic_regression", start, mu=l2 or None, L=L, gamma=l2 or None)


def _read_features(features: Features) -> np.ndarray | scipy.sparse.csr_array:
    sparse = scipy.sparse.issparse(features)
    given: np.ndarray | scipy.sparse.sparray = features if sparse else np.asarray(features)
    if given.ndim != 2 or 0 in given.shape:
        raise ValueError(f"features must be a matrix with a row for each example, got the shape {given.shape}")
    if given.dtype.kind not in "biuf":
        raise TypeError(f"features must hold real numbers, got {given.dtype}; encode categories as columns first")
    if given.shape[1] > MAX_FEATURES:
        raise ValueError(f"there are {given.shape[1]} features, and the limit is 1e8; renumber those in use from 1")
    matrix = scipy.sparse.csr_array(given, dtype=float) if sparse else np.array(given, float)
    if not np.isfinite(matrix.data if sparse else matrix).all():
        row = np.flatnonzero(~np.isfinite(abs(matrix).sum(axis=1)))[0]
        raise ValueError(f"features must be finite, but example {row + 1} is not; drop or fill its missing values")
    return matrix


def _read_labels(given: ArrayLike, rows: int) -> np.ndarray:
    labels = np.asarray(given)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"labels must have one entry for each of the {rows} rows, got the shape {labels.shape}")
    classes = np.unique(labels)
    if classes.size != 2 or np.any(classes != classes):
        shown = np.array2string(classes, threshold=6, separator=", ")
        raise ValueError(f"labels must take exactly two values, got {classes.size}: {shown}; map them to two classes")
    return np.where(labels.ravel() == classes[1], 1.0, -1.0)


def _spectral_norm(matrix: np.ndarray | scipy.sparse.csr_array) -> float:
    frobenius = float(np.sqrt((matrix * matrix).sum()))
    if frobenius == 0 or min(matrix.shape) == 1:
        return frobenius
    return float(svds(matrix, k=1, return_singular_vectors=False, rng=0)[0])


def _logistic(x: jax.Array, rows: jax.Array | SparseRows, signs: jax.Array, l2: Scalar) -> jax.Array:
    if x.shape != rows.shape[1:]:
        raise ValueError(f"x must be a vector with one entry for each of the {rows.shape[1]} features, got {x.shape}")
    return _total_loss(signs * (rows @ x)) / signs.size + l2 / 2 * jnp.sum(x**2)


@jax.custom_jvp
def _total_loss(margins: jax.Array) -> jax.Array:
    """Σ log(1 + exp(−m)). Logarithms are slow, so terms are merged by (1 + a)(1 + b) = 1 + (a + b + ab)."""
    small, total = _decay(margins), jnp.sum(jnp.maximum(-margins, 0))
    whole = small.size - small.size % _MERGED
    merged = functools.reduce(lambda a, b: a + b + a * b, jnp.split(small[:whole], _MERGED))
    return total + jnp.sum(jnp.log1p(merged)) + jnp.sum(jnp.log1p(small[whole:]))


@_total_loss.defjvp
def _total_loss_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    (margins,), (change,) = primals, tangents
    small = _decay(margins)  # XLA shares it with the value
    return _total_loss(margins), -(jnp.where(margins >= 0, small, 1) / (1 + small)) @ change


def _decay(margins: jax.Array) -> jax.Array:
    """exp(−|m|), with the derivatives at 0 of the side m ≥ 0."""
    return jnp.exp(jnp.where(margins >= 0, -margins, margins))
