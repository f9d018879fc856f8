"""diffrax's loop for a solve that is never differentiated, pared down so that it can be a single kernel."""

from functools import partial
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp

from ..compiling import pruned, while_loop
from .stages import StagedSolver


class Undifferentiated(diffrax.ForwardMode):
    """Given the save times `ts`, it uses them in place of the copy that diffrax checks through a host callback."""

    ts: Any = None

    def loop(
        self, *, solver: Any, throw: Any, passed_solver_state: Any, passed_controller_state: Any, **rest: Any
    ) -> Any:
        if not isinstance(solver, StagedSolver):
            return super().loop(
                solver=solver, throw=throw, passed_solver_state=False, passed_controller_state=False, **rest
            )
        rest["saveat"] = eqx.tree_at(lambda saveat: saveat.subs[0].ts, rest["saveat"], self.ts)
        return self._loop(solver=solver, inner_while_loop=_saving_loop, outer_while_loop=_stepping_loop, **rest)


def _saving_loop(keep_going: Any, body: Any, state: Any, **_: Any) -> Any:
    return jax.lax.while_loop(keep_going, body, state)


def _stepping_loop(keep_going: Any, body: Any, state: Any, **_: Any) -> Any:
    def step(state: Any) -> Any:
        # Our controller stops at the end by itself. diffrax's way of doing so is a quarter of the time to compile.
        state = body(state)
        return eqx.tree_at(lambda state: state.tnext, state, state.controller_state.target)

    return while_loop(keep_going, partial(pruned, step), jax.tree.map(jnp.asarray, state))
