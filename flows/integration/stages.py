"""What the explicit and the linearly implicit solver share: sums of stages, and points between steps."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar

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


def add_scaled(y: State, scale: Any, direction: State) -> State:
    return tuple(vector + scale * change for vector, change in zip(y, direction, strict=True))


def squared_length(y: State) -> jax.Array:
    return functools.reduce(operator.add, (vector @ vector for vector in y))


class _Interpolation(diffrax.AbstractLocalInterpolation):
    t0: Any  # type: ignore[misc]
    t1: Any  # type: ignore[misc]
    y0: State
    scale: Any
    stages: Stages
    weights: Callable[[jax.Array], jax.Array] = eqx.field(static=True)

    def evaluate(self, t0: Any, t1: Any = None, left: bool = True) -> State:
        if t1 is not None:
            return add_scaled(self.evaluate(t1), -1, self.evaluate(t0))
        theta = (t0 - self.t0) / jnp.where(self.t1 == self.t0, 1, self.t1 - self.t0)
        return add_scaled(self.y0, self.scale, weighted_sum(self.weights(theta), self.stages))


def interpolation(weights: Callable[[jax.Array], jax.Array]) -> Any:
    """The `interpolation_cls` for y0 + scale·Σ weights(θ)[j]·stage j, where θ runs from 0 to 1 over a step."""
    return staticmethod(functools.partial(_Interpolation, weights=weights))


class StagedSolver(diffrax.AbstractAdaptiveSolver):
    """Both solvers are of order 5, with an embedded method of order 4."""

    term_structure: ClassVar[Any] = diffrax.AbstractTerm

    def order(self, terms: Any) -> int:
        return 5

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        return terms.vf(t0, y0, args)
