"""The solver for stiff flows: the Rosenbrock method Rodas5P, which needs linear solves but no iteration."""

from typing import ClassVar

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ...numeric.arrays import Scalar
from ..field import Field
from . import rodas_tableau as tableau
from .shifted_jacobian import shifted_solver
from .stages import (
    SUCCESSFUL,
    FlowState,
    Interpolation,
    StagedSolver,
    Stages,
    StepResult,
    Time,
    add_scaled,
    interpolation,
    weighted_sum,
    with_stage,
)


def _dense_weights(theta: jax.Array) -> jax.Array:
    whole, first, second, third = np.vstack([tableau.WEIGHTS, tableau.DENSE]).astype(theta.dtype)
    return theta * (whole + (1 - theta) * (first + theta * (second + theta * third)))


class Rodas(StagedSolver):
    rtol: Scalar  # of the iterative linear solves

    interpolation_cls: ClassVar[Interpolation] = interpolation(_dense_weights)

    @eqx.filter_jit  # a step is traced several times
    def step(
        self,
        terms: diffrax.AbstractTerm,
        t0: Time,
        t1: Time,
        y0: FlowState,
        args: Field,
        solver_state: FlowState,
        made_jump: ArrayLike,
    ) -> StepResult:
        t0 = jnp.asarray(t0)
        h = jnp.where(t1 == t0, jnp.finfo(t0.dtype).eps, t1 - t0)  # a step of no length is computed, and then dropped
        _, jacobian = jax.linearize(lambda y: terms.vf(t0, y, args), y0)
        _, drift = jax.jvp(lambda t: terms.vf(t, y0, args), (t0,), (jnp.ones_like(t0),))
        solve = shifted_solver(args, t0, y0, jacobian, 1 / (tableau.GAMMA * h), self.rtol)

        def stage(i: jax.Array, earlier: Stages) -> Stages:
            tables = (tableau.POINTS, tableau.NODES, tableau.COUPLINGS, tableau.DRIFTS)
            point, node, coupling, pace = (jnp.asarray(table, h.dtype)[i] for table in tables)
            slope = terms.vf(t0 + h * node, add_scaled(y0, 1, weighted_sum(point, earlier)), args)
            new = solve(add_scaled(add_scaled(slope, 1 / h, weighted_sum(coupling, earlier)), h * pace, drift))
            return with_stage(earlier, i, new)

        # A loop, so that the linear solve is compiled once.
        stages = jax.lax.fori_loop(0, 8, stage, tuple(jnp.zeros((8, vector.size), vector.dtype) for vector in y0))
        y1, error = add_scaled(y0, 1, weighted_sum(tableau.WEIGHTS, stages)), tuple(rows[-1] for rows in stages)
        dense = {"y0": y0, "scale": jnp.ones_like(h), "stages": stages}
        return y1, error, dense, solver_state, SUCCESSFUL
