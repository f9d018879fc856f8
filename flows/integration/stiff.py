"""The solver for stiff flows: the Rosenbrock method Rodas5P, which needs linear solves but no iteration."""

from collections.abc import Callable
from typing import Any, ClassVar

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from . import rodas_tableau as tableau
from .field import Field
from .shifted_jacobian import shifted_solver
from .stages import Stages, State, add_scaled, entry, fill_stages, interpolation, weighted_sum


class Rodas(diffrax.AbstractAdaptiveSolver):
    rtol: Any  # of the iterative linear solves

    term_structure: ClassVar[Any] = diffrax.AbstractTerm
    interpolation_cls: ClassVar[Callable[..., Any]] = interpolation(
        np.vstack([tableau.WEIGHTS, tableau.DENSE]), falling=(1,)
    )

    def order(self, terms: Any) -> int:
        return 5

    def error_order(self, terms: Any) -> int:
        return 5

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        return terms.vf(t0, y0, args)

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> None:
        return None

    def step(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Field, solver_state: Any, made_jump: Any) -> Any:
        h = jnp.where(t1 == t0, 1, t1 - t0)  # a finished member of a batch still computes steps, which are dropped
        _, jacobian = jax.linearize(lambda y: terms.vf(t0, y, args), y0)
        _, drift = jax.jvp(lambda t: terms.vf(t, y0, args), (t0,), (jnp.ones_like(t0),))
        solve = shifted_solver(args, t0, y0, jacobian, 1 / (tableau.GAMMA * h), self.rtol)

        dtype = y0[0].dtype

        def stage(i: Any, earlier: Stages) -> State:
            y = add_scaled(y0, 1, weighted_sum(entry(tableau.POINTS, i, dtype), earlier))
            slope = terms.vf(t0 + h * entry(tableau.NODES, i, dtype), y, args)
            slope = add_scaled(slope, 1 / h, weighted_sum(entry(tableau.COUPLINGS, i, dtype), earlier))
            return solve(add_scaled(slope, h * entry(tableau.DRIFTS, i, dtype), drift))

        stages = fill_stages(8, None, y0, stage, unroll=False)
        y1, error = add_scaled(y0, 1, weighted_sum(tableau.WEIGHTS, stages)), tuple(rows[-1] for rows in stages)
        return y1, error, {"y0": y0, "scale": jnp.ones_like(h), "stages": stages}, None, diffrax.RESULTS.successful
