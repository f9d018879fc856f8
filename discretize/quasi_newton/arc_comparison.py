"""The paths of an arc search against the flow that they follow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from flows.display.plotting import axes
from flows.display.progress import progress
from flows.flow import Flow
from flows.integration.simulation import simulate
from flows.language import vocabulary as words
from flows.metrics import Frozen
from flows.numeric.objective import Objective
from flows.numeric.precision import double_precision
from flows.trajectory import Trajectory

from ..execution.comparison import Comparison, Oscillations, flat_points, oscillations
from ..execution.running import run
from .direction import blend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .arc_search import ArcSearch

_SAMPLES = 33
_FROZEN_FLOW = words.metric(words.x) * words.x.diff(words.t) + words.grad(words.x)


@dataclass(frozen=True, repr=False, eq=False)
class ArcComparison(Comparison):
    """The flow x' = −E⁻¹∇f starts afresh at each iterate, with that step's E, and runs for as long as the path does.

    `errors[k]` is the distance from iterate k to the end of that piece, and `path` holds those ends. `arcs` and
    `flow_lines` hold the flat points of both curves at the same times, in the shape (steps, samples, n).
    """

    arcs: np.ndarray
    flow_lines: np.ndarray

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Both curves over the contours of f if there are two variables, and otherwise the errors."""
        if self.arcs.shape[2] != 2 or not len(self.arcs):
            return super().plot(ax, **style)
        from matplotlib.cbook import normalize_kwargs
        from matplotlib.lines import Line2D

        ax = axes(ax)
        ax.plot(*_joined(self.flow_lines).T, color="C1", linestyle="--", label="flow $x' = -E^{-1}\\nabla f$")
        style = {"color": "C0", "label": "search paths"} | normalize_kwargs(style, Line2D)
        ax.plot(*_joined(self.arcs).T, **style)
        self.run.plot(ax, kind="path", linestyle="none", color="black", label="iterates")
        ax.legend()
        return ax


def _joined(curves: np.ndarray) -> np.ndarray:
    """Curves as one line, with gaps between them."""
    return np.pad(curves, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)


@double_precision
def compare_arcs(method: "ArcSearch", f: Callable[..., Any], x0: Any, steps: int, args: Any) -> ArcComparison:
    iterates = run(method, f, x0, steps, args=args)
    assert iterates.origin is not None
    objective, points = iterates.origin.objective, flat_points(iterates)
    memory = method.direction.metric.start(objective, points[0], None)
    ts, ends, values, arcs, lines, code = [0.0], [points[0]], [iterates.values[0]], [], [], iterates.code
    for k in progress(range(np.count_nonzero(iterates.details["a"])), description="compare"):
        details = {name: column[k + 1] for name, column in iterates.details.items()}
        frozen, memory, times, arc = _replay(method, objective, memory, points[k], points[k + 1], details)
        flow = Flow(_FROZEN_FLOW, metric=Frozen(method.direction.metric, frozen))
        piece = simulate(flow, f, objective.layout.unflatten(points[k]), ts=np.asarray(times), args=args)
        if not piece.success:
            code = piece.code
            break
        arcs.append(arc)
        lines.append(flat_points(piece))
        ts.append(ts[-1] + piece.ts[-1])
        ends.append(lines[-1][-1])
        values.append(piece.values[-1])
    flat = np.array(ends)
    path = Trajectory(np.array(ts), objective.layout.unflatten(flat), np.array(values), np.ones(len(ts), bool), code, 0)
    errors = np.linalg.norm(flat - points[: len(ts)], axis=1)
    curves = (np.reshape(curve, (-1, _SAMPLES, points.shape[1])) for curve in (arcs, lines))
    turns = Oscillations(0, oscillations(iterates, 0.0))  # f never rises along this flow
    return ArcComparison(path.ts, errors, iterates, path, turns, *curves)


@jax.jit
def _replay(
    method: "ArcSearch", objective: Objective, memory: Any, x: jax.Array, after: jax.Array, details: dict[str, Any]
) -> tuple[Any, Any, jax.Array, jax.Array]:
    """The metric's memory during one step and after it, and the times and points of the step's path."""
    metric, gradient = method.direction.metric, objective.grad(x)
    memory = metric.restart(memory, gradient, details["restarted"])
    stretch = (gradient @ details["d"]) / -(gradient @ metric.operator(memory).solve(gradient))
    angles = details["a"] * np.linspace(0, 1, _SAMPLES)
    arc = x + jax.vmap(lambda a: method.path.at_parameter(objective, a, details["d"], details["d_dot"])[0])(angles)
    z = blend(after - x, objective.grad(after) - gradient, details["gamma"], details["scale"])
    return memory, metric.update(memory, after - x, z), stretch * angles, arc
