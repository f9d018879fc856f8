"""A simulation or a run for every point of a grid of parameters and starts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import sympy

from ..display.progress import progress
from ..flow import Flow, wrong_argument
from ..integration.loops import Undifferentiated
from ..integration.settings import read_settings
from ..integration.simulation import simulate
from ..integration.solvers.choosing import UNLESS_STIFF
from ..language.parameters import count, is_symbolic, refuse_symbols
from ..numeric.arrays import ObjectiveFunction, PyTree
from ..numeric.layout import Layout
from ..numeric.objective import read_problem
from ..numeric.precision import double_precision, is_eager
from ..numeric.tracing.user_function import UserFunction, traced_on
from ..status import Status
from ..trajectory import Trajectory
from .coefficient_tables import table_of
from .grid import STARTS, Grid, read_grid
from .result import Sweep
from .sharding import map_indices, result_shapes
from .systems import SweptMethod, SymbolicMethod, SymbolicTree, parts_of


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Job:
    names: tuple[str, ...]
    layout: Layout
    lanes: int
    parts: tuple[sympy.Basic, ...]  # the coefficients that have a table


@double_precision
def sweep(
    system: Flow | SweptMethod,
    f: ObjectiveFunction,
    x0: PyTree,
    grid: Grid,
    *,
    summary: Callable[[Trajectory], PyTree] | None = None,
    args: PyTree = (),
    **options: Any,
) -> Sweep:
    """Simulate a flow, or run a method, for each combination of the values in `grid`.

    The members share one compilation, and are spread over all cores and devices.

    Args:
        system: A `Flow`, or a method from `discretize`.
        f: The objective `f(x, *args)`, written with `jax.numpy`.
        x0: The start, an array or a pytree. With an axis "x0" it gives only the shape.
        grid: Maps each parameter, by name or symbol, to a list of numbers, and "x0" or "v0" to a list of starts.
        summary: A JAX function of a member's `Trajectory`. By default it is the last value of f.
        args: Further arguments of f.
        **options: They go to `simulate`, which needs `t1=` or `ts=`, or to `run`, which needs `steps=`.

    Returns:
        A `Sweep` of the summaries. A member that fails is masked there, and its status names the cause.

    Raises:
        TypeError: `system` or `grid` has the wrong type, the length is missing, or the call is under jit.
        ValueError: An axis is empty, names no parameter or holds a value out of range; the grid has over 1e8
            members; or f is not finite at x0.

    Example:
        >>> import flows
        >>> result = flows.sweep(flows.heavy_ball(1), lambda x: x**2 / 2, 1.0, {"alpha": [0.1, 2, 20]}, t1=10)
        >>> result.best
        {'alpha': 2.0}
    """
    if not isinstance(system, Flow | SweptMethod):
        raise TypeError(f"system must be a flow or a method, got {wrong_argument(system)}")
    if not is_eager():
        raise TypeError("sweep compiles by itself and works from plain Python; under jit use jax.vmap")
    objective, start = read_problem(f, x0, args)
    layout = objective.layout
    axes = read_grid(system, grid, layout)
    if isinstance(system, Flow):
        rows, options = _simulation_options(layout, options)
        objective.warn_if_rounded("rtol", options["rtol"])
    else:
        rows, options = _run_options(layout, options, last_only=summary is None)

    lanes = _lanes(rows, layout.size, adaptive=not isinstance(system, SymbolicMethod))
    varied, tables = _as_tree(system, axes, options)
    job, varied = _Job(tuple(axes), layout, lanes, tuple(tables)), traced_on(varied, layout)
    columns = tuple(axes.values()), tuple(tables.values())

    def members(**changes: str) -> UserFunction:
        """A member's summary and status code, as a function of its index."""
        arguments = (job, varied, *columns, objective.function, start, options | changes)
        trajectory = UserFunction.of(_member, arguments)
        traced_summary = None if summary is None else UserFunction.of(summary).traced(result_shapes(trajectory, lanes))
        return UserFunction.of(_summarise, (trajectory, traced_summary))

    automatic = isinstance(system, Flow) and options.get("solver", "auto") == "auto"
    total, quick = math.prod(map(len, axes.values())), objective.facts.modest
    with progress(total=total, description="sweep") as bar:
        first = members(solver=UNLESS_STIFF) if automatic else members()
        values, codes = map_indices(first, np.arange(total), lanes, quick, bar.update)
        if (stiff := np.flatnonzero(codes == Status.STIFF.code)).size:  # only now is the stiff solver compiled
            bar.total += stiff.size
            again = map_indices(members(), stiff, lanes, quick, bar.update)
            for whole, part in zip(jax.tree.leaves((values, codes)), jax.tree.leaves(again), strict=True):
                whole[stiff] = part

    if np.all(codes == Status.BAD_START.code) and "x0" not in axes:
        objective.refuse_bad_start(start)
    return _on_grid(axes, values, codes)


def _as_tree(
    system: Flow | SweptMethod, axes: dict[str, np.ndarray], options: dict[str, Any]
) -> tuple[SymbolicTree | SweptMethod, dict[sympy.Basic, np.ndarray]]:
    """The system as a pytree, and a table over the grid for each coefficient that floats could get wrong."""
    if not isinstance(system, Flow | SymbolicMethod):
        return system, {}
    if any(map(is_symbolic, system.params.values())):
        first = {name: values[0] for name, values in axes.items() if name not in STARTS}
        refuse_symbols(system.with_params(**first).params)
    parts = parts_of(system, axes, options)
    return SymbolicTree.of(system), {part: table_of(part, system.params, axes) for part in parts}


def _on_grid(axes: dict[str, np.ndarray], values: PyTree, codes: np.ndarray) -> Sweep:
    """From a row for each member to an axis for each name, with the failures masked."""
    shape = tuple(map(len, axes.values()))
    failed = ~np.asarray(Sweep(axes, None, codes).success)

    def masked(column: np.ndarray) -> np.ma.MaskedArray:
        mask = np.broadcast_to(failed.reshape(-1, *[1] * (column.ndim - 1)), column.shape)
        return np.ma.array(column, mask=mask.copy()).reshape(shape + column.shape[1:])

    return Sweep(axes, jax.tree.map(masked, values), codes.reshape(shape))


def _run_options(layout: Layout, options: dict[str, Any], last_only: bool) -> tuple[int, dict[str, Any]]:
    """The number of points that a member saves, and the options, checked here since compiled code cannot."""
    if "steps" not in options:
        raise TypeError("a sweep over a method needs steps=")
    steps = count(options["steps"], "steps")
    options = {"every": max(steps, 1) if last_only else 1} | options
    rows = steps // count(options["every"], "every", minimum=1) + 2
    if options.get("keep") is not None:
        options["keep"] = UserFunction.of(options["keep"]).traced(layout.example)
    return rows, options


def _simulation_options(layout: Layout, options: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """The same for a flow."""
    given = {name: options.get(name) for name in ("t1", "ts", "rtol", "atol", "gtol", "dt", "max_step")}
    ts, settings = read_settings(layout, t0=options.get("t0", 0.0), max_steps=options.get("max_steps", 0), **given)
    # Even the default summary needs every saved point: a member has failed if f is not finite at one of them.
    checked = {"t0": settings.t0, "t1": float(settings.t1), "ts": ts, "rtol": settings.rtol}
    return len(ts), options | checked


def _lanes(rows: int, size: int, adaptive: bool) -> int:
    """How many members a device works on at once: as many as suit its caches, or fill an accelerator."""
    if jax.default_backend() == "cpu":
        # In a batch, adaptive members wait for the slowest at every step.
        return 1 if adaptive else max(1, min(128, 2**11 // size, 2**21 // (rows * size)))
    return max(1, min(2**16, 2**24 // ((rows + 32) * size)))


def _member(
    index: jax.Array,
    job: _Job,
    varied: SymbolicTree | SweptMethod,
    axes: tuple[jax.Array, ...],
    tables: tuple[jax.Array, ...],
    f: UserFunction,
    start: jax.Array,
    options: dict[str, Any],
) -> Trajectory:
    place = jnp.unravel_index(index, tuple(map(len, axes)))
    chosen = {name: jnp.asarray(values)[i] for name, values, i in zip(job.names, axes, place, strict=True)}
    chosen.setdefault("x0", start)
    starts = {name: job.layout.unflatten(chosen.pop(name)) for name in STARTS if name in chosen}
    if isinstance(varied, SymbolicTree):
        parts = {part: _entry(table, place) for part, table in zip(job.parts, tables, strict=True)}
        system: Flow | SweptMethod = varied.member(chosen, parts)
    else:
        system = varied.with_params(**chosen)
    if isinstance(system, Flow):
        adjoint = Undifferentiated() if job.lanes == 1 else diffrax.ForwardMode()
        return simulate(system, f, adjoint=adjoint, **(options | starts))
    return system.run(f, **(options | starts))


def _entry(table: jax.Array, place: tuple[jax.Array, ...]) -> jax.Array:
    return jnp.asarray(table)[tuple(i if length > 1 else 0 for i, length in zip(place, table.shape, strict=True))]


def _summarise(index: jax.Array, member: UserFunction, summary: UserFunction | None) -> tuple[PyTree, jax.Array]:
    trajectory = member(index)
    return trajectory.values[-1] if summary is None else summary(trajectory), trajectory.code.astype(jnp.int8)
