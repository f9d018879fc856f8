"""Pictures of a trajectory."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from ..numeric.objective import Objective
from ..numeric.precision import double_precision
from .plotting import axes, line_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_COORDINATES = 8
_MARKS = {"marker": ".", "linewidth": 0.6, "markersize": 4}


class Curve(NamedTuple):
    """What there is to draw."""

    ts: np.ndarray
    points: np.ndarray  # a flat row for each time, unless the run kept only some
    values: np.ndarray
    label: str | None = None
    discrete: bool = False  # the points are iterates, so each is marked
    objective: Objective | None = None


def plot_curve(curve: Curve, ax: "Axes | None", kind: str, style: Mapping[str, object]) -> "Axes":
    kind = _read_kind(kind, curve)
    ax = axes(ax)
    defaults: dict[str, object] = dict(_MARKS) if curve.discrete else {}
    if curve.label is not None:
        defaults["label"] = curve.label
    draw = {"coordinates": _draw_coordinates, "path": _draw_path, "convergence": _draw_convergence}[kind]
    draw(ax, curve, line_style(defaults, style))
    return ax


def _read_kind(kind: str, curve: Curve) -> str:
    complete, size = len(curve.points) == len(curve.ts), curve.points.shape[1]
    if kind == "auto":
        return {1: "coordinates", 2: "path"}.get(size, "convergence") if complete else "convergence"
    if kind not in ("coordinates", "path", "convergence"):
        raise ValueError(f"kind must be 'auto', 'coordinates', 'path' or 'convergence', got {kind!r}")
    if kind != "convergence" and (not complete or (kind == "path" and size != 2)):
        raise ValueError(f"kind={kind!r} needs every point saved, and a path needs two coordinates; use 'convergence'")
    return kind


def _draw_coordinates(ax: "Axes", curve: Curve, style: dict[str, Any]) -> None:
    label = style.pop("label", None)
    lines = ax.plot(curve.ts, curve.points[:, :_MOST_COORDINATES], **style)
    lines[0].set_label(label)
    ax.set(xlabel="t", ylabel="x")


def _draw_path(ax: "Axes", curve: Curve, style: dict[str, Any]) -> None:
    ax.plot(*curve.points.T, **style)
    if curve.objective is not None and not ax.collections:
        _draw_contours(ax, curve.objective)
    ax.set(xlabel="$x_1$", ylabel="$x_2$")


def _draw_convergence(ax: "Axes", curve: Curve, style: dict[str, Any]) -> None:
    f_star = style.pop("f_star", None)
    lowest = np.min(curve.values)
    floor, label = (0, "f") if lowest >= 0 else (lowest, "f − lowest value seen")
    if f_star is not None:
        floor, label = f_star, "f − f*"
    gaps = curve.values - floor
    ax.plot(curve.ts, np.where(gaps > 0, gaps, np.nan), **style)
    ax.set(xlabel="t", ylabel=label, yscale="log" if np.any(gaps > 0) else "linear")


@double_precision
def _draw_contours(ax: "Axes", objective: Objective) -> None:
    ax.margins(0.15)
    grid = np.meshgrid(np.linspace(*ax.get_xlim(), 120), np.linspace(*ax.get_ylim(), 120))
    heights = np.asarray(jax.lax.map(objective.value, np.stack(grid, -1).reshape(-1, 2))).reshape(120, 120)
    finite = heights[np.isfinite(heights)]
    # Levels at quantiles show a narrow valley as well as a round bowl.
    levels = np.unique(np.quantile(finite, np.linspace(0.05, 0.95, 12) ** 2)) if finite.size else finite
    if len(levels) > 1:
        ax.contour(*grid, heights, levels=levels, colors="0.8", linewidths=0.7, zorder=0)
