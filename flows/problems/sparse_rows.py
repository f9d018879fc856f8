"""A sparse matrix laid out so that XLA multiplies by it quickly.

Rows are cut into chunks of equal width, which turns the product into a few long gathers. Where many rows hold the same
neighbouring entries, as one-hot data does, their partial sums are computed once and shared.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ..numeric.arrays import Array

_WIDEST = 16
_WORTH_SHARING = 3  # how often a partial sum must be used, on average


class _Stage(NamedTuple):
    """Entry i of the result is Σ_j weights[j, i] · table[sources[j, i]]. Without weights, entry 0 of table is 0."""

    sources: Array
    weights: Array | None

    def apply(self, table: jax.Array) -> jax.Array:
        terms = table.at[self.sources].get(mode="promise_in_bounds", wrap_negative_indices=False)
        terms = terms if self.weights is None else terms * self.weights
        # XLA would fuse a plain sum into the next stage's gather, and so recompute every shared entry.
        return jnp.matmul(jnp.ones(len(terms), terms.dtype), terms, precision="highest")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseRows:
    shape: tuple[int, int] = field(metadata={"static": True})
    stages: tuple[_Stage, ...]
    owners: Array | None  # the row of each chunk; None if each row is one chunk

    def __matmul__(self, x: jax.Array) -> jax.Array:
        for stage in self.stages:
            x = stage.apply(x)
        if self.owners is None:
            return x
        rows = jnp.zeros(self.shape[0], x.dtype)
        return rows.at[self.owners].add(x, mode="promise_in_bounds", wrap_negative_indices=False)


def pack_rows(matrix: csr_array) -> SparseRows:
    """The layout of a SciPy CSR matrix."""
    lengths, tokens, weights = np.diff(matrix.indptr), matrix.indices.astype(np.int64), matrix.data
    stages = []
    values, value_codes = np.unique(weights, return_inverse=True)
    if shared := _share(tokens * values.size + value_codes):
        terms, tokens = shared
        columns, codes = np.divmod(terms, max(values.size, 1))
        stages.append(_stage([np.r_[0, columns]], [np.r_[0.0, values[codes]]]))
        weights = None
    while weights is None and lengths.max() > 2:
        (left, right), chunks = _cut(tokens, lengths, 2)
        base = int(tokens.max()) + 1
        if not (shared := _share(left * base + right)):
            break
        (pairs, tokens), lengths = shared, chunks
        stages.append(_stage(np.divmod(np.r_[0, pairs], base), None))
    width = max(1, min(int(lengths.max()), _WIDEST, math.ceil(1.25 * lengths.mean())))
    sources, chunks = _cut(tokens, lengths, width)
    stages.append(_stage(sources, None if weights is None else _cut(weights, lengths, width)[0]))
    owners = None if chunks.max() == 1 else np.repeat(np.arange(lengths.size, dtype=np.int32), chunks)
    return SparseRows(matrix.shape, tuple(stages), owners)


def _stage(sources: ArrayLike, weights: ArrayLike | None) -> _Stage:
    return _Stage(np.array(sources, np.int32), None if weights is None else np.asarray(weights))


def _share(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The distinct keys and each key's number among them, counted from 1. None if too few repeat."""
    distinct, numbers = np.unique(keys, return_inverse=True)
    return (distinct, numbers + 1) if 0 < _WORTH_SHARING * distinct.size <= keys.size else None


def _cut(entries: np.ndarray, lengths: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of these lengths as zero-padded chunks, of shape (width, chunks), and the number of chunks in each row."""
    chunks = np.maximum(1, -(-lengths // width))
    padding = chunks * width - lengths
    padded = np.zeros(int(chunks.sum()) * width, entries.dtype)
    padded[np.arange(entries.size) + np.repeat(np.cumsum(padding) - padding, lengths)] = entries
    return np.ascontiguousarray(padded.reshape(-1, width).T), chunks
