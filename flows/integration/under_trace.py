"""An integration under jit, vmap or grad. It is one program when it is differentiated, and a leaner one when not."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import equinox.internal as eqxi
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from ..status import Status
from .driver import Driver, Progress, Saved
from .field import Field, rate
from .loops import FORWARD, PLAIN, Loops
from .path import Path, conclude, repeat_last
from .probe import Moving
from .settings import Settings
from .solvers.choosing import Choice
from .solvers.stages import State
from .switching.pieces import refuse_state_jumps


def integrate(system: Field, ts: Any, settings: Settings, solver: Choice, loops: Loops) -> Path:
    """The path, with a row for each save time."""
    if system.metric is not None:
        system = eqx.filter_jit(Field.with_metric_memory)(system)
    if loops == PLAIN:
        return _solve(system, ts, settings, solver, loops, None)
    arrays, rest = eqx.partition((system, ts, settings, solver), eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)
    in_system = len(jax.tree.leaves(arrays[0]))

    def solve(leaves: list[jax.Array], loops: Loops, moving: Moving | None) -> Path:
        system, ts, settings, solver = eqx.combine(jax.tree.unflatten(structure, leaves), rest)
        return _solve(system, ts, settings, solver, loops, moving)

    def differentiate(primals: tuple[list[jax.Array]], tangents: tuple[list[Any]]) -> tuple[Path, Path]:
        refuse_state_jumps(system.form)
        slopes = {i: slope for i, slope in enumerate(tangents[0]) if not isinstance(slope, SymbolicZero)}
        moving = tuple(i for i in slopes if i < in_system)

        def varied(inputs: dict[int, jax.Array]) -> Path:
            return solve([inputs.get(i, leaf) for i, leaf in enumerate(primals[0])], loops, moving)

        return jax.jvp(varied, ({i: primals[0][i] for i in slopes},), (slopes,))

    either = jax.custom_jvp(lambda leaves: solve(leaves, FORWARD, None))
    either.defjvp(differentiate, symbolic_zeros=True)
    return either(leaves)


@eqx.filter_jit
def _solve(
    system: Field, ts: jax.Array, settings: Settings, solver: Choice, loops: Loops, moving: Moving | None
) -> Path:
    driver = Driver(system, settings, solver, loops, moving)
    start = driver.begin()
    # Times that are traced could not be checked beforehand.
    ordered = (settings.t0 <= ts[0]) & jnp.all(ts[:-1] <= ts[1:]) & (settings.t0 <= settings.t1)
    start = start._replace(watch=start.watch._replace(code=jnp.where(ordered, start.watch.code, Status.BAD_START.code)))
    reached = driver.advance(start, Saved.nothing(start.y, ts), ts)
    if isinstance(solver, str) and solver == "auto":
        second = Driver(system, settings, "stiff", loops, moving)
        reached = jax.lax.cond(
            eqxi.unvmap_any(reached[0].watch.code == Status.STIFF.code),
            lambda progress, saved: second.advance(second.take_over(progress), saved, ts),
            lambda progress, saved: (progress, saved),
            *reached,
        )
    progress, saved = reached
    ys = saved.ys if moving is None else _with_start(system, start, saved, ts)
    return repeat_last(conclude(system, progress, ys, ts, first=None))


def _with_start(system: Field, start: Progress, saved: Saved, ts: jax.Array) -> State:
    """The rows of a path that took no step have derivatives too."""
    lag = jnp.where(ts == start.t, ts - start.t, 0)[:, None]  # zero, but not its derivative
    columns = zip(saved.ys, start.y, rate(start.t, start.y, replace(system, segment=start.segment)), strict=True)
    return tuple(jnp.where(saved.rows > 0, rows, vector + lag * slope) for rows, vector, slope in columns)
