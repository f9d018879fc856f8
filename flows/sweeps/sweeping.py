"""A simulation or a run for every point of a grid of parameters and starts."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from ..display.progress import progress
from ..flow import Flow, wrong_argument
from ..integration import driver
from ..integration.settings import read_settings
from ..integration.simulation import simulate
from ..language.parameters import count
from ..metrics.naming import read_metric
from ..numeric.layout import Layout
from ..numeric.objective import read_problem
from ..numeric.precision import double_precision, is_eager
from ..numeric.tracing.user_function import UserFunction, traced_on
from ..status import Status
from ..trajectory import Trajectory
from .result import Sweep
from .sharding import map_indices, result_shapes

MAX_MEMBERS = 10**8
_STARTS = ("x0", "v0")


@jax.tree_util.register_dataclass
@dataclass
class _Symbolic:
    """A flow or recurrence as a pytree, so that sweeps which differ only in numbers compile once."""

    numbers: dict[str, Any]
    metric: Any
    template: "_Template" = field(metadata={"static": True})

    @classmethod
    def of(cls, system: Any) -> "_Symbolic":
        # Zeros stay integers, and so part of the code: a method may save a gradient by them.
        numbers = {s.name: float(v) or 0 if isinstance(v, Real) else v for s, v in system.params.items()}
        metric = system.metric if isinstance(system.metric, str) else read_metric(system.metric)
        return cls(numbers, metric, _Template(system.form if isinstance(system, Flow) else system.blueprint, system))

    def with_params(self, **changes: Any) -> Any:
        changed = copy.copy(self.template.system.with_params(**(self.numbers | changes)))
        changed.metric = self.metric
        return changed


@dataclass(frozen=True)
class _Template:
    structure: Any
    system: Any = field(compare=False)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Job:
    names: tuple[str, ...]
    layout: Layout
    lanes: int


@double_precision
def sweep(
    system: Any,
    f: Callable[..., Any],
    x0: Any,
    grid: Mapping[Any, Any],
    *,
    summary: Callable[[Trajectory], Any] | None = None,
    args: Any = (),
    **options: Any,
) -> Sweep:
    """Simulate a flow (`t1=` or `ts=`) or run a method (`steps=`) for each combination of the values in `grid`.

    `grid` maps parameter names to lists of numbers, and "x0" or "v0" to lists of starts. `summary` is a JAX function
    of a member's `Trajectory`, by default its last value of f. Other options go to `simulate` or `run`.
    """
    if not (isinstance(system, Flow) or hasattr(system, "run")):
        raise TypeError(f"system must be a flow or a method, got {wrong_argument(system)}")
    if not is_eager():
        raise TypeError("sweep compiles by itself and works from plain Python; under jit use jax.vmap")
    objective, start = read_problem(f, x0, args)
    layout = objective.layout
    axes = _read_grid(system, grid, layout)
    shape = tuple(map(len, axes.values()))
    if (total := math.prod(shape)) > MAX_MEMBERS:
        raise ValueError(f"the grid has {total} members, and the limit is {MAX_MEMBERS}; sweep it in parts")
    rows, options = _read_options(system, layout, options, last_only=summary is None)
    lanes = _lanes(rows, layout.size, adaptive=not hasattr(system, "recurrence"))
    job = _Job(tuple(axes), layout, lanes)
    varied = traced_on(_Symbolic.of(system) if jax.tree_util.all_leaves([system]) else system, layout)
    automatic = isinstance(system, Flow) and options.get("solver", "auto") == "auto"
    if isinstance(system, Flow):
        objective.warn_if_rounded("rtol", options["rtol"])
    if options.get("keep") is not None:
        options["keep"] = UserFunction.of(options["keep"]).traced(layout.example)

    def members(**changes: Any) -> UserFunction:
        arguments = (job, varied, tuple(axes.values()), objective.function, start, options | changes)
        trajectory = UserFunction.of(_member, arguments)
        if summary is None:
            return UserFunction.of(_summarise, (trajectory, None))
        return UserFunction.of(
            _summarise, (trajectory, UserFunction.of(summary).traced(result_shapes(trajectory, lanes)))
        )

    with progress(total=total, description="sweep") as bar:
        first = members(solver=driver.UNLESS_STIFF) if automatic else members()
        values, codes = map_indices(first, np.arange(total), lanes, objective.facts.modest, bar.update)
        if (stiff := np.flatnonzero(codes == Status.STIFF.code)).size:  # only now is the stiff solver compiled
            bar.total += stiff.size
            again = map_indices(members(), stiff, lanes, objective.facts.modest, bar.update)
            for whole, part in zip(jax.tree.leaves((values, codes)), jax.tree.leaves(again), strict=True):
                whole[stiff] = part
    if np.all(codes == Status.BAD_START.code) and "x0" not in axes:
        objective.refuse_bad_start(start)
    failed = np.logical_not(Sweep(axes, None, codes).success)

    def masked(column: np.ndarray) -> np.ma.MaskedArray:
        mask = np.broadcast_to(failed.reshape(-1, *[1] * (column.ndim - 1)), column.shape)
        return np.ma.array(column, mask=mask.copy()).reshape(shape + column.shape[1:])

    return Sweep(axes, jax.tree.map(masked, values), codes.reshape(shape))


def _read_grid(system: Any, grid: Mapping[Any, Any], layout: Layout) -> dict[str, np.ndarray]:
    if not isinstance(grid, Mapping) or not grid:
        raise TypeError(f"grid must map names to lists of values, such as {{'alpha': [1, 2]}}; got {grid!r}")
    axes = {}
    for key, given in grid.items():
        name = getattr(key, "name", key)
        if not hasattr(given, "__len__") or isinstance(given, str | Mapping) or not len(given):
            raise ValueError(f"the axis {name} must be a list with at least one value, got {given!r}")
        if name in _STARTS and hasattr(given, "shape"):
            axes[name] = layout.flatten(given, f"each entry of the axis {name}", leading=1)
        elif name in _STARTS:
            axes[name] = np.array([layout.flatten(point, f"each entry of the axis {name}") for point in given])
        else:
            axes[name] = np.asarray(given, float)
            if axes[name].ndim != 1:
                raise ValueError(f"the axis {name} must be a list of numbers, got the shape {axes[name].shape}")
            inner = *axes[name][axes[name] % 1 != 0][:1], *axes[name][axes[name] == 0][:1]  # a fraction, and zero
            for extreme in (axes[name].min(), axes[name].max(), *inner):
                system.with_params(**{name: extreme})  # refuses an unknown name or a value out of range
    return axes


def _read_options(system: Any, layout: Layout, options: dict[str, Any], last_only: bool) -> tuple[int, dict[str, Any]]:
    """The number of points that a member saves, and the options, checked here since compiled code cannot."""
    if not isinstance(system, Flow):
        if "steps" not in options:
            raise TypeError("a sweep over a method needs steps=")
        steps = count(options["steps"], "steps")
        options = {"every": max(steps, 1) if last_only else 1} | options
        return steps // count(options["every"], "every", minimum=1) + 2, options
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
    index: jax.Array, job: _Job, varied: Any, axes: Any, f: UserFunction, start: jax.Array, options: dict[str, Any]
) -> Trajectory:
    place = jnp.unravel_index(index, tuple(map(len, axes)))
    chosen = {name: jnp.asarray(values)[i] for name, values, i in zip(job.names, axes, place, strict=True)}
    starts = {name: job.layout.unflatten(chosen.pop(name, start)) for name in _STARTS if name in chosen or name == "x0"}
    system = varied.with_params(**chosen)
    if isinstance(system, Flow):
        adjoint = driver.Undifferentiated() if job.lanes == 1 else diffrax.ForwardMode()
        return simulate(system, f, adjoint=adjoint, **(options | starts))
    return system.run(f, **(options | starts))


def _summarise(index: jax.Array, member: UserFunction, summary: UserFunction | None) -> tuple[Any, jax.Array]:
    trajectory = member(index)
    return trajectory.values[-1] if summary is None else summary(trajectory), trajectory.code.astype(jnp.int8)
