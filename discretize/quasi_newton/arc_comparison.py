"""The paths of an arc search against the flow that they follow."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from flows.display.plotting import axes, line_style
from flows.display.progress import progress
from flows.flow import Flow
from flows.integration.simulation import simulate
from flows.language import vocabulary as words
from flows.metrics import Frozen
from flows.metrics.secant import Secant
from flows.numeric.arrays import ObjectiveFunction, PyTree
from flows.numeric.objective import Objective
from flows.numeric.precision import double_precision
from flows.trajectory import Trajectory

from ..execution.comparison import Comparison, Oscillations, flat_points, oscillations
from . import rules
from .paths import SearchPath
from .workings import Known, work_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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

    def plot(self, ax: "Axes | None" = None, **style: object) -> "Axes":
        """Draw both curves over the contours of f if there are two variables, and otherwise the errors.

        Args:
            ax: The axes to draw on. By default they are those of a new figure.
            **style: matplotlib's line properties, for the search paths or the errors.

        Returns:
            The axes.
        """
        if self.arcs.shape[2] != 2 or not len(self.arcs):
            return super().plot(ax, **style)
        ax = axes(ax)
        ax.plot(*_joined(self.flow_lines).T, color="C1", linestyle="--", label="flow $x' = -E^{-1}\\nabla f$")
        ax.plot(*_joined(self.arcs).T, **line_style({"color": "C0", "label": "search paths"}, style))
        self.run.plot(ax, kind="path", linestyle="none", color="black", label="iterates")
        ax.legend()
        return ax


def _joined(curves: np.ndarray) -> np.ndarray:
    """Curves as one line, with gaps between them."""
    return np.pad(curves, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)


@double_precision
def compare_arcs(
    iterates: Trajectory, metric: Secant, path: SearchPath, f: ObjectiveFunction, args: PyTree
) -> ArcComparison:
    """The comparison for a run on f of an arc search with this metric and path."""
    assert iterates.origin is not None
    objective, points = iterates.origin.objective, flat_points(iterates)

    # Follow the flow from each iterate that a step left.
    memory, code = metric.start(objective, points[0], None), iterates.code
    arcs, pieces = [], []
    for k in progress(range(np.count_nonzero(iterates.details["a"])), description="compare"):
        details = {name: column[k + 1] for name, column in iterates.details.items()}
        step = _replay(metric, path, objective, memory, points[k], points[k + 1], details)
        flow = Flow(_FROZEN_FLOW, metric=Frozen(metric, step.memory_during))
        piece = simulate(flow, f, objective.layout.unflatten(points[k]), ts=np.asarray(step.times), args=args)
        if not piece.success:
            code = piece.code
            break
        memory = step.memory_after
        arcs.append(step.arc)
        pieces.append(piece)

    # Join the ends of the pieces into one trajectory.
    shape = (len(pieces), _SAMPLES, points.shape[1])
    flow_lines = np.reshape([flat_points(piece) for piece in pieces], shape)
    ends = np.concatenate([points[:1], flow_lines[:, -1]])
    ts = np.cumsum([0.0, *(piece.ts[-1] for piece in pieces)])
    values = np.array([iterates.values[0], *(piece.values[-1] for piece in pieces)])
    joined = Trajectory(ts, objective.layout.unflatten(ends), values, np.ones(len(ts), bool), code, 0)

    errors = np.linalg.norm(ends - points[: len(ts)], axis=1)
    turns = Oscillations(0, oscillations(iterates, 0.0))  # f never rises along this flow
    return ArcComparison(ts, errors, iterates, joined, turns, np.reshape(arcs, shape), flow_lines)


class _ReplayedStep(NamedTuple):
    memory_during: PyTree  # the metric's
    memory_after: PyTree
    times: jax.Array  # of the flow, one for each point of `arc`
    arc: jax.Array


@jax.jit
def _replay(
    metric: Secant,
    path: SearchPath,
    objective: Objective,
    memory: PyTree,
    x: jax.Array,
    new_x: jax.Array,
    details: Mapping[str, jax.Array],
) -> _ReplayedStep:
    gradient = objective.grad(x)
    memory = metric.restart(memory, gradient, details["restarted"])
    known: Known = {
        rules.gradient: gradient,
        rules.new_gradient: objective.grad(new_x),
        rules.B: metric.operator(memory),
        rules.s: new_x - x,
        rules.gamma: details["gamma"],
        rules.scale: details["scale"],
    }
    evaluate = work_out(objective, known, rules.DIRECTION, rules.GRADIENT_CHANGE, rules.BLEND)

    # A stretched path runs that much faster than the flow.
    stretch = (gradient @ details["d"]) / (gradient @ evaluate(rules.d))
    angles = details["a"] * np.linspace(0, 1, _SAMPLES)
    arc = x + jax.vmap(lambda a: path.at_parameter(objective, a, details["d"], details["d_dot"])[0])(angles)
    return _ReplayedStep(memory, metric.update(memory, evaluate(rules.s), evaluate(rules.z)), stretch * angles, arc)
