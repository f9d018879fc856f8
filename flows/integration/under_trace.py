"""An integration under jit, vmap or grad. It is one program when it is differentiated, and a leaner one when not."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import CustomVJPPrimal, SymbolicZero

from .._xla.equinox_internals import unvmap_any
from .._xla.reverse_only import reverse_only
from ..numeric.arrays import Array
from ..status import Status
from .driver import Driver, Progress, Saved
from .field import Field, rate
from .loops import FORWARD, PLAIN, Loops
from .probe import Moving
from .settings import Settings
from .solution import Solution, conclude, repeat_last
from .solvers.choosing import Choice
from .solvers.stages import FlowState
from .switching.pieces import refuse_state_jumps, state_jumps

Leaves = list[jax.Array]
Changes = dict[int, jax.Array]  # the leaves that are being differentiated, by their places
Solve = Callable[[Leaves], Solution]
Kept = tuple[Callable[[Solution], tuple[Changes]], list[None]]  # the pull-back, and a place for each leaf

_NEEDS_FORWARD = (
    "simulate is differentiated in reverse mode by default; for jax.jacfwd or jax.jvp pass "
    "adjoint=diffrax.ForwardMode(), and for a Hessian use that with jax.jacfwd twice"
)


def integrate(system: Field, ts: Array, settings: Settings, solver: Choice, loops: Loops) -> Solution:
    """The path, with a row for each save time."""
    if system.metric is not None:
        system = eqx.filter_jit(Field.with_metric_memory)(system)
    if loops == PLAIN:
        return _solve(system, ts, settings, solver, loops, None)
    arrays, rest = eqx.partition((system, ts, settings, solver), eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)
    in_system = len(jax.tree.leaves(arrays[0]))

    def solve(leaves: Leaves, loops: Loops, moving: Moving | None) -> Solution:
        system, ts, settings, solver = eqx.combine(jax.tree.unflatten(structure, leaves), rest)
        return _solve(system, ts, settings, solver, loops, moving)

    def varying(leaves: Leaves, changes: Changes) -> Solution:
        refuse_state_jumps(system.form)
        moving = tuple(i for i in changes if i < in_system)
        return solve([changes.get(i, leaf) for i, leaf in enumerate(leaves)], loops, moving)

    if loops != FORWARD and not state_jumps(system.form):  # those rule out both modes, and `varying` says so
        leaves = reverse_only(leaves, _NEEDS_FORWARD)
    with_rule = _with_forward_rule if loops == FORWARD else _with_reverse_rule
    return with_rule(lambda leaves: solve(leaves, FORWARD, None), varying)(leaves)


def _with_forward_rule(plain: Solve, varying: Callable[[Leaves, Changes], Solution]) -> Solve:
    def rule(primals: tuple[Leaves], tangents: tuple[Leaves]) -> tuple[Solution, Solution]:
        slopes = {i: slope for i, slope in enumerate(tangents[0]) if not isinstance(slope, SymbolicZero)}
        return jax.jvp(partial(varying, primals[0]), ({i: primals[0][i] for i in slopes},), (slopes,))

    either = jax.custom_jvp(plain)
    either.defjvp(rule, symbolic_zeros=True)
    return either


def _with_reverse_rule(plain: Solve, varying: Callable[[Leaves, Changes], Solution]) -> Solve:
    def forward(inputs: list[CustomVJPPrimal]) -> tuple[Solution, Kept]:
        changes = {i: leaf.value for i, leaf in enumerate(inputs) if leaf.perturbed}
        path, pull_back = jax.vjp(partial(varying, [leaf.value for leaf in inputs]), changes)
        return path, (pull_back, [None] * len(inputs))

    def backward(kept: Kept, weights: Solution) -> tuple[list[jax.Array | None]]:
        pull_back, places = kept
        filled = jax.tree.map(lambda w: jnp.zeros(w.shape, w.dtype) if isinstance(w, SymbolicZero) else w, weights[:-1])
        (slopes,) = pull_back(Solution._make((*filled, np.zeros(weights.outcome.shape, jax.dtypes.float0))))
        return ([slopes.get(i) for i in range(len(places))],)

    either = jax.custom_vjp(plain)
    either.defvjp(forward, backward, symbolic_zeros=True)
    return either


@eqx.filter_jit
def _solve(
    system: Field, ts: Array, settings: Settings, solver: Choice, loops: Loops, moving: Moving | None
) -> Solution:
    ts = jnp.asarray(ts)
    driver = Driver(system, settings, solver, loops, moving)
    start = driver.begin()
    # Times that are traced could not be checked beforehand.
    ordered = (settings.t0 <= ts[0]) & jnp.all(ts[:-1] <= ts[1:]) & (settings.t0 <= settings.t1)
    start = start._replace(watch=start.watch._replace(code=jnp.where(ordered, start.watch.code, Status.BAD_START.code)))
    reached = driver.take_steps(start, Saved.nothing(start.y, ts), ts)
    if isinstance(solver, str) and solver == "auto":
        second = Driver(system, settings, "stiff", loops, moving)
        reached = jax.lax.cond(
            unvmap_any(reached[0].watch.code == Status.STIFF.code),
            lambda progress, saved: second.take_steps(second.take_over(progress), saved, ts),
            lambda progress, saved: (progress, saved),
            *reached,
        )
    progress, saved = reached
    ys = saved.ys if moving is None else _with_start(system, start, saved, ts)
    return repeat_last(conclude(system, progress, ys, ts, first=None))


def _with_start(system: Field, start: Progress, saved: Saved, ts: jax.Array) -> FlowState:
    """The rows of a path that took no step have derivatives too."""
    lag = jnp.where(ts == start.t, ts - start.t, 0)[:, None]  # zero, but not its derivative
    columns = zip(saved.ys, start.y, rate(start.t, start.y, replace(system, segment=start.segment)), strict=True)
    return tuple(jnp.where(saved.rows > 0, rows, vector + lag * slope) for rows, vector, slope in columns)
