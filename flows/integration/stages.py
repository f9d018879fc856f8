"""What the explicit and the linearly implicit solver share: their stages, and the polynomials between steps."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

# A state is a tuple of vectors. Its stages are, for each vector, a matrix of rows or a tuple of rows.
State = tuple[jax.Array, ...]
Stages = tuple[Any, ...]


def weighted_sum(weights: Any, stages: Stages) -> State:
    """Σ weights[j]·stage j. Constant weights skip the rows of a tuple that they multiply by zero."""
    if isinstance(stages[0], tuple):
        used = [j for j in range(len(stages[0])) if not isinstance(weights, np.ndarray) or weights[j]]
        scale = weights.tolist() if isinstance(weights, np.ndarray) else weights
        return tuple(functools.reduce(operator.add, (scale[j] * rows[j] for j in used)) for rows in stages)
    return tuple(jnp.asarray(weights, rows.dtype) @ rows for rows in stages)


def fill_stages(
    count: int, first: State | None, like: State, stage: Callable[[Any, Stages], State], unroll: bool
) -> Stages:
    """Stage i is `stage(i, earlier stages)`. A loop compiles faster; unrolled code moves less memory."""
    done = 0 if first is None else 1
    if unroll:
        stages: Stages = tuple(() for _ in like) if first is None else tuple((vector,) for vector in first)
        for i in range(done, count):
            stages = tuple((*rows, new) for rows, new in zip(stages, stage(i, stages), strict=True))
        return stages

    def put(i: Any, stages: Stages, new: State) -> Stages:
        return tuple(jax.lax.dynamic_update_index_in_dim(*pair, i, 0) for pair in zip(stages, new, strict=True))

    stages = tuple(jnp.zeros((count, vector.size), vector.dtype) for vector in like)
    stages = stages if first is None else put(0, stages, first)
    return jax.lax.fori_loop(np.uint32(done), np.uint32(count), lambda i, rows: put(i, rows, stage(i, rows)), stages)


def entry(table: np.ndarray, i: Any, dtype: Any) -> Any:
    """table[i], which stays a constant if i is one."""
    if isinstance(i, int):
        return table[i] if table.ndim > 1 else float(table[i])
    return jax.lax.dynamic_index_in_dim(jnp.asarray(table, dtype), i, keepdims=False)


def add_scaled(y: State, scale: Any, direction: State) -> State:
    return tuple(vector + scale * change for vector, change in zip(y, direction, strict=True))


def squared_length(y: State) -> jax.Array:
    return functools.reduce(operator.add, (vector @ vector for vector in y))


def sums_and_squares(table: np.ndarray, stages: Stages) -> tuple[list[State], Any]:
    """The weighted sum for each row of a table, and its squared length."""

    def both(weights: Any) -> tuple[State, jax.Array]:
        total = weighted_sum(weights, stages)
        return total, squared_length(jax.lax.stop_gradient(total))

    if isinstance(stages[0], tuple):
        sums, squares = zip(*map(both, table), strict=True)
        return list(sums), squares
    stacked, squares = jax.lax.map(both, jnp.asarray(table, stages[0].dtype))
    return list(zip(*stacked, strict=True)), squares


class PolynomialInterpolation(diffrax.AbstractLocalInterpolation):
    """y0 + scale·θ(c₀ + φ₁(c₁ + φ₂(c₂ + …))). Each c is a row of weights on the stages, and each φ is θ or 1 − θ."""

    t0: Any  # type: ignore[misc]
    t1: Any  # type: ignore[misc]
    y0: State
    scale: Any
    stages: Stages
    rows: tuple[tuple[float, ...], ...] = eqx.field(static=True)
    falling: tuple[int, ...] = eqx.field(static=True)  # the depths at which φ = 1 − θ

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> State:
        if t1 is not None:
            return add_scaled(self.evaluate(t1), -1, self.evaluate(t0))
        theta = (t0 - self.t0) / jnp.where(self.t1 == self.t0, 1, self.t1 - self.t0)
        weights: Any = 0.0
        for depth, row in reversed(list(enumerate(self.rows))):
            weights = (1 - theta if depth in self.falling else theta) * (np.array(row, theta.dtype) + weights)
        if isinstance(self.stages[0], tuple):
            used = np.flatnonzero(np.any(self.rows, axis=0))
            stages = tuple(tuple(rows[j] for j in used) for rows in self.stages)
            return add_scaled(self.y0, self.scale, weighted_sum(weights[used], stages))
        return add_scaled(self.y0, self.scale, weighted_sum(weights, self.stages))


def interpolation(rows: np.ndarray, falling: tuple[int, ...]) -> Any:
    """A solver's `interpolation_cls`."""
    return staticmethod(
        functools.partial(PolynomialInterpolation, rows=tuple(map(tuple, rows.tolist())), falling=falling)
    )
