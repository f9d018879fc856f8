"""Pictures of a trajectory."""

from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ..flow import Flow
from ..numeric.precision import double_precision
from .plotting import axes, line_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..trajectory import Trajectory

_MOST_COORDINATES = 8


def plot_trajectory(trajectory: "Trajectory", ax: "Axes | None", kind: str, style: dict[str, Any]) -> "Axes":
    leaves = jax.tree.leaves(trajectory.xs)
    points = np.concatenate([np.reshape(leaf, (len(leaf), -1)) for leaf in leaves], axis=1)
    complete = len(points) == len(trajectory.ts)
    if kind == "auto":
        kind = {1: "coordinates", 2: "path"}.get(points.shape[1] if complete else 0, "convergence")
    if kind not in ("coordinates", "path", "convergence"):
        raise ValueError(f"kind must be 'auto', 'coordinates', 'path' or 'convergence', got {kind!r}")
    if kind != "convergence" and (not complete or (kind == "path" and points.shape[1] != 2)):
        raise ValueError(f"kind={kind!r} needs every point saved, and a path needs two coordinates; use 'convergence'")
    ax, origin = axes(ax), trajectory.origin
    defaults: dict[str, object] = {}
    if origin is not None:
        marks = {} if isinstance(origin.system, Flow) else {"marker": ".", "linewidth": 0.6, "markersize": 4}
        defaults = {**marks, "label": origin.system.name}
    style = line_style(defaults, style)
    if kind == "coordinates":
        label = style.pop("label", None)
        ax.plot(trajectory.ts, points[:, :_MOST_COORDINATES], **style)[0].set_label(label)
        ax.set(xlabel="t", ylabel="x")
    elif kind == "path":
        ax.plot(*points.T, **style)
        if origin is not None and not ax.collections:
            _draw_contours(ax, origin.objective)
        ax.set(xlabel="$x_1$", ylabel="$x_2$")
    else:
        _draw_convergence(ax, trajectory, style)
    return ax


def _draw_convergence(ax: "Axes", trajectory: "Trajectory", style: dict[str, Any]) -> None:
    f_star = style.pop("f_star", None)
    lowest = np.min(trajectory.values)
    floor, label = (0, "f") if lowest >= 0 else (lowest, "f − lowest value seen")
    if f_star is not None:
        floor, label = f_star, "f − f*"
    gaps = trajectory.values - floor
    ax.plot(trajectory.ts, np.where(gaps > 0, gaps, np.nan), **style)
    ax.set(xlabel="t", ylabel=label, yscale="log" if np.any(gaps > 0) else "linear")


@double_precision
def _draw_contours(ax: "Axes", objective: Any) -> None:
    ax.margins(0.15)
    grid = np.meshgrid(np.linspace(*ax.get_xlim(), 120), np.linspace(*ax.get_ylim(), 120))
    heights = np.asarray(jax.lax.map(objective.value, np.stack(grid, -1).reshape(-1, 2))).reshape(120, 120)
    finite = heights[np.isfinite(heights)]
    # Levels at quantiles show a narrow valley as well as a round bowl.
    levels = np.unique(np.quantile(finite, np.linspace(0.05, 0.95, 12) ** 2)) if finite.size else finite
    if len(levels) > 1:
        ax.contour(*grid, heights, levels=levels, colors="0.8", linewidths=0.7, zorder=0)
