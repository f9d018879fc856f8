"""What diffrax's own loop does to a solver before the first step. Our loop must do the same."""

from collections.abc import Callable

import diffrax
import equinox as eqx
import jax
from jax.typing import ArrayLike

_FROM_CONTROLLER = diffrax.Kvaerno5().root_finder.rtol  # diffrax's mark for a tolerance that the caller fills in


def with_tolerances(
    solver: diffrax.AbstractSolver, rtol: ArrayLike, atol: ArrayLike, norm: Callable[..., jax.Array]
) -> diffrax.AbstractSolver:
    """An implicit solver takes the tolerances of its root finder from the step size control, unless it has its own."""
    tolerances = {"rtol": rtol, "atol": atol, "norm": norm}
    return jax.tree.map_with_path(
        lambda path, leaf: tolerances[path[-1].name] if leaf is _FROM_CONTROLLER else leaf, solver
    )


def for_forward_mode(solver: diffrax.AbstractSolver) -> diffrax.AbstractSolver:
    """By default the stages of diffrax's Runge–Kutta methods run in a loop that only reverse mode can differentiate."""

    def has_stages(node: object) -> bool:
        return isinstance(node, diffrax.AbstractRungeKutta)

    def plain(node: object) -> object:
        if not has_stages(node):
            return node
        return eqx.tree_at(lambda method: method.scan_kind, node, "lax", is_leaf=lambda leaf: leaf is None)

    return jax.tree.map(plain, solver, is_leaf=has_stages)
