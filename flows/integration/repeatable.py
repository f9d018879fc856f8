"""Steps that round the same way whether or not they are being differentiated.

Reverse mode takes the steps between two checkpoints again. If they rounded differently, the controller would choose
other lengths, the pieces would no longer join up, and a tight tolerance would give a worse gradient than a loose one.
"""

from typing import Any

import diffrax
import equinox as eqx
import jax


@jax.custom_jvp
def _with_slope_of(value: jax.Array, twin: jax.Array) -> jax.Array:
    return value


_with_slope_of.defjvp(lambda primals, tangents: (_with_slope_of(*primals), tangents[1]))


def _held(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jax.lax.stop_gradient(leaf) if eqx.is_array(leaf) else leaf, tree)


class Repeatable(diffrax.AbstractAdaptiveSolver):
    """`solver`, with the values of each step from a copy that is never differentiated."""

    solver: Any

    @property
    def term_structure(self) -> Any:
        return self.solver.term_structure

    @property
    def interpolation_cls(self) -> Any:  # type: ignore[override]
        return self.solver.interpolation_cls

    def order(self, terms: Any) -> Any:
        return self.solver.order(terms)

    def init(self, *inputs: Any) -> Any:
        return self.solver.init(*inputs)

    def func(self, *inputs: Any) -> Any:
        return self.solver.func(*inputs)

    def step(self, *inputs: Any) -> Any:
        def join(value: Any, twin: Any) -> Any:
            return _with_slope_of(value, twin) if eqx.is_inexact_array(value) else value

        return jax.tree.map(join, _held(_held(self.solver).step(*_held(inputs))), self.solver.step(*inputs))
