"""An integration from plain Python. It runs in slices, and the stiff solver is compiled only if it is needed."""

from collections.abc import Hashable

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import PyTreeDef

from .._xla.compiling import compiled, rounded_length, single_kernel
from .._xla.parcel import Parcel
from ..numeric.arrays import Array
from ..numeric.slices import Slices
from ..status import Status
from .control import Watch
from .driver import Driver, Progress, Saved
from .field import Field, Segment
from .settings import Settings
from .solution import Solution, conclude, select_rows
from .solvers.choosing import Choice

FixedPart = tuple[tuple[Hashable, ...], PyTreeDef]  # what is no array in a diffrax solver


def integrate(system: Field, ts: Array, settings: Settings, solver: Choice) -> Solution:
    """The path, with its real rows only."""
    room = room_for(system, ts)
    parts: list[Solution] = []

    def go_on(solver: Choice, progress: np.ndarray | None, budget: int) -> np.ndarray:
        times = ts[sum(len(part.ts) for part in parts) :]
        part, reached = take_slice(system, settings, solver, progress, times, room, budget)
        # A view would keep the whole room of every slice alive.
        parts.append(jax.tree.map(np.copy, part) if parts else part)
        return reached

    def follow(solver: Choice, progress: np.ndarray | None) -> np.ndarray:
        earlier = parts[-1].outcome[2] if parts else 0
        progress = go_on(solver, progress, 0)
        if parts[-1].outcome[1] == Status.RUNNING.code:
            with Slices("simulate", total=float(settings.t1 - settings.t0)) as slices:
                while parts[-1].outcome[1] == Status.RUNNING.code:
                    budget = slices.next_budget(int(parts[-1].outcome[2] - earlier), progress[0] - settings.t0)
                    progress = go_on(solver, progress, budget)
        return progress

    progress = follow(solver, first_progress(system, solver))
    if parts[-1].outcome[1] == Status.STIFF.code:
        follow("stiff", progress)
    return parts[0] if len(parts) == 1 else _joined(parts)


def room_for(system: Field, ts: Array) -> int:
    """The number of save times that the code is compiled for."""
    return rounded_length(len(ts), min(144, 2**12 // system.x0.size))


def take_slice(
    system: Field, settings: Settings, solver: Choice, progress: np.ndarray | None, ts: Array, room: int, budget: int
) -> tuple[Solution, np.ndarray]:
    """The rows at those of `ts` that `budget` more steps pass, and the flat `Progress` after them."""
    present, quick = tuple(value is not None for value in settings), system.objective.facts.modest
    # One array crosses into compiled code faster than ten scalars.
    numbers = np.array([budget, *(value or 0 for value in settings)], float)
    times = np.concatenate([ts, np.full(room - len(ts), np.inf)])
    arrays, rest = (None, solver) if isinstance(solver, str) else _split(solver)
    path, reached = _slice(system, progress, times, numbers, arrays, present=present, rest=rest, quick=quick).open()
    return select_rows(path, slice(path.outcome[0])), reached


def first_progress(system: Field, solver: Choice) -> np.ndarray | None:
    """NaN in the shape of a flat `Progress` of our solvers, so that the first slice and the rest share their code."""
    if not isinstance(solver, str):
        return None
    switches = len(system.pieces.switches)
    segment = switches + len(Segment._fields) - 1 if switches else 0
    return np.full(1 + 2 * len(system.form.state) * system.x0.size + len(Watch._fields) + segment, np.nan)


def _split(solver: diffrax.AbstractSolver) -> tuple[diffrax.AbstractSolver, FixedPart]:
    """A solver as its arrays and a hashable rest, for `jax.jit`."""
    arrays, rest = eqx.partition(solver, eqx.is_array)
    leaves, structure = jax.tree.flatten(rest)
    return arrays, (tuple(leaves), structure)


@compiled("present", "rest")
def _slice(
    system: Field,
    earlier: jax.Array | None,
    ts: jax.Array,
    numbers: jax.Array,
    arrays: diffrax.AbstractSolver | None,
    *,
    present: tuple[bool, ...],
    rest: str | FixedPart,
) -> Parcel:
    """`numbers` holds the budget of steps, or 0 if none has been timed, and then the settings that are `present`."""
    solver = rest if isinstance(rest, str) else eqx.combine(arrays, rest[1].unflatten(rest[0]))
    system = system.with_metric_memory()

    def take_steps(numbers: jax.Array) -> tuple[Progress, Saved, jax.Array]:
        budget, *values = numbers
        settings = Settings._make(value if given else None for value, given in zip(values, present, strict=True))
        driver = Driver(system, settings, solver)
        progress = driver.begin()
        if earlier is not None:
            start, fresh = progress, jnp.isnan(earlier[0])
            progress = driver.take_over(_unflatten(earlier, start))
            progress = jax.tree.map(lambda new, old: jnp.where(fresh, new, old), start, progress)
        budget = jnp.where(budget > 0, budget, driver.first_budget(progress))
        progress, saved = driver.take_steps(progress, Saved.nothing(progress.y, ts), ts, budget)
        return progress, saved, jnp.concatenate([leaf.ravel().astype(float) for leaf in jax.tree.leaves(progress)])

    progress, saved, flat = single_kernel(take_steps, numbers)
    first = True if earlier is None else jnp.isnan(earlier[0])
    return Parcel.of((conclude(system, progress, saved.ys, ts, first=first), flat))


def _unflatten(flat: jax.Array, like: Progress) -> Progress:
    leaves, structure = jax.tree.flatten(like)
    parts = jnp.split(flat, np.cumsum([leaf.size for leaf in leaves[:-1]]))
    shaped = [part.reshape(leaf.shape).astype(leaf.dtype) for part, leaf in zip(parts, leaves, strict=True)]
    return jax.tree.unflatten(structure, shaped)


def _joined(parts: list[Solution]) -> Solution:
    *earlier, last = parts
    times = np.concatenate([part.ts for part in earlier])
    if len(times) and len(last.ts) and last.ts[0] == times[-1]:  # it stopped at a save time that is there already
        last = select_rows(last, slice(1, None))
    whole = jax.tree.map(lambda *columns: np.concatenate(columns), *earlier, last)
    return whole._replace(outcome=np.array([len(whole.ts), *last.outcome[1:]]))
