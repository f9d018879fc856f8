"""What the explicit and the linearly implicit solver share: sums of stages, and points between steps."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp

# A state is a tuple of vectors. Its stages are a matrix of rows for each vector.
State = tuple[jax.Array, ...]
Stages = tuple[jax.Array, ...]


def weighted_sum(weights: Any, stages: Stages) -> State:
    """Σ weights[j]·stage j. Written out, it fuses with its neighbours, which a matrix product would not."""
    weights = jnp.asarray(weights, stages[0].dtype)
    return tuple(functools.reduce(operator.add, map(operator.mul, weights, rows)) for rows in stages)


def with_stage(stages: Stages, i: jax.Array, new: State) -> Stages:
    return tuple(jax.lax.dynamic_update_index_in_dim(*pair, i, 0) for pair in zip(stages, new, strict=True))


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

    @jax.jit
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

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> State:
        """Both keep a state of one shape, so that one can take over from the other."""
        return terms.vf(t0, y0, args)

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        return terms.vf(t0, y0, args)
