"""What the explicit and the linearly implicit solver share: sums of stages, and points between steps."""

import functools
import operator
from collections.abc import Callable
from typing import ClassVar, cast

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ...numeric.arrays import PyTree

# A state is a tuple of vectors. Its stages are a matrix of rows for each vector.
FlowState = tuple[jax.Array, ...]
Stages = tuple[jax.Array, ...]
Dense = dict[str, PyTree]  # the arguments of a solver's `interpolation_cls`
StepResult = tuple[FlowState, FlowState, Dense, FlowState, diffrax.RESULTS]  # y1, its error, dense, memory, result
Time = float | jax.Array | np.ndarray  # as diffrax declares it
Interpolation = Callable[..., diffrax.AbstractLocalInterpolation]

SUCCESSFUL = cast(diffrax.RESULTS, diffrax.RESULTS.successful)  # type checkers see only its message


def weighted_sum(weights: ArrayLike, stages: Stages) -> FlowState:
    """Σ weights[j]·stage j. Written out, it fuses with its neighbours, which a matrix product would not."""
    factors = jnp.asarray(weights, stages[0].dtype)
    return tuple(functools.reduce(operator.add, map(operator.mul, factors, rows)) for rows in stages)


def with_stage(stages: Stages, i: jax.Array, new: FlowState) -> Stages:
    return tuple(jax.lax.dynamic_update_index_in_dim(*pair, i, 0) for pair in zip(stages, new, strict=True))


def add_scaled(y: FlowState, scale: ArrayLike, direction: FlowState) -> FlowState:
    return tuple(vector + scale * change for vector, change in zip(y, direction, strict=True))


def squared_length(y: FlowState) -> jax.Array:
    return functools.reduce(operator.add, (vector @ vector for vector in y))


class _Interpolation(diffrax.AbstractLocalInterpolation):
    t0: jax.Array  # type: ignore[misc]
    t1: jax.Array  # type: ignore[misc]
    y0: FlowState
    scale: jax.Array
    stages: Stages
    weights: Callable[[jax.Array], jax.Array] = eqx.field(static=True)

    @jax.jit
    def evaluate(self, t0: ArrayLike, t1: ArrayLike | None = None, left: bool = True) -> FlowState:
        if t1 is not None:
            return add_scaled(self.evaluate(t1), -1, self.evaluate(t0))
        theta = (t0 - self.t0) / jnp.where(self.t1 == self.t0, 1, self.t1 - self.t0)
        return add_scaled(self.y0, self.scale, weighted_sum(self.weights(theta), self.stages))


def interpolation(weights: Callable[[jax.Array], jax.Array]) -> Interpolation:
    """The `interpolation_cls` for y0 + scale·Σ weights(θ)[j]·stage j, where θ runs from 0 to 1 over a step."""
    return staticmethod(functools.partial(_Interpolation, weights=weights))


class StagedSolver(diffrax.AbstractAdaptiveSolver):
    """Both solvers are of order 5, with an embedded method of order 4."""

    term_structure: ClassVar[type] = diffrax.AbstractTerm

    def order(self, terms: diffrax.AbstractTerm) -> int:
        return 5

    def init(self, terms: diffrax.AbstractTerm, t0: Time, t1: Time, y0: FlowState, args: object) -> FlowState:
        """Both keep a state of one shape, so that one can take over from the other."""
        return terms.vf(t0, y0, args)

    def func(self, terms: diffrax.AbstractTerm, t0: Time, y0: FlowState, args: object) -> FlowState:
        return terms.vf(t0, y0, args)
