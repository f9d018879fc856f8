"""Drawing a region."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.patches import Patch

from flows.display.plotting import axes

if TYPE_CHECKING:
    from .regions import Region

_FAILURES = {"refuted": "#f2c4bd", "undecided": "#d9d9d9"}
_OUTLINES = ("#d7191c", "#000000")


def plot_region(region: "Region", theorems: dict[str, np.ndarray], ax: Axes | None) -> Axes:
    if len(region.axes) > 2:
        raise ValueError(f"a plot shows one or two parameters, but the region has {list(region.axes)}; fix the others")
    ax = axes(ax)
    order = np.ix_(*(np.argsort(values) for values in region.axes.values()))
    edges = []
    for (name, values), axis, set_scale in zip(
        region.axes.items(), (ax.xaxis, ax.yaxis), (ax.set_xscale, ax.set_yscale), strict=False
    ):
        logarithmic = _is_geometric(np.sort(values))
        set_scale("log" if logarithmic else "linear")
        axis.set_label_text(name, parse_math=False)
        edges.append(np.exp(_edges(np.log(np.sort(values)))) if logarithmic else _edges(np.sort(values)))
    covered = {name: mask[order] for name, mask in theorems.items()}
    draw = _draw_line if len(edges) == 1 else _draw_map
    handles = draw(ax, region, order, edges, covered)
    handles += [Patch(color=color, label=status) for status, color in _FAILURES.items() if status in region.status]
    ax.set_title(repr(region.function_class), parse_math=False, fontsize="medium")
    if handles:
        ax.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, frameon=False)
    return ax


def _is_geometric(values: np.ndarray) -> bool:
    return len(values) > 2 and values[0] > 0 and np.ptp(np.diff(np.log(values))) < 1e-3 * np.log(values[-1] / values[0])


def _edges(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5]) * (abs(centres[0]) or 1)
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def _label(name: str, mask: np.ndarray) -> str:
    return name if mask.any() else f"{name} (nowhere)"


def _draw_line(
    ax: Axes, region: "Region", order: Any, edges: list[np.ndarray], covered: dict[str, np.ndarray]
) -> list[Any]:
    values, (sides,) = next(iter(region.axes.values()))[order], edges
    handles: list[Any] = ax.plot(values, region.factors[order], ".-", label="certified factor")
    handles += ax.plot(values, np.ma.masked_greater(region.lower_bounds[order], 1), "--", label="lower bound")
    for j, status in enumerate(region.status[order]):
        if status in _FAILURES:
            ax.axvspan(sides[j], sides[j + 1], color=_FAILURES[status], linewidth=0, zorder=0)
    for (name, mask), color in zip(covered.items(), cycle(_OUTLINES)):
        handles += ax.plot(
            values[mask], region.factors[order][mask], "o", color=color, fillstyle="none", label=_label(name, mask)
        )
    ax.set_ylabel("factor")
    return handles


def _draw_map(
    ax: Axes, region: "Region", order: Any, edges: list[np.ndarray], covered: dict[str, np.ndarray]
) -> list[Any]:
    for status, color in _FAILURES.items():
        cells = np.ma.masked_equal(region.status[order] == status, False)
        ax.pcolormesh(*edges, cells.T, cmap=ListedColormap([color]))
    if region.best:
        mesh = ax.pcolormesh(*edges, region.rates[order].T, norm=LogNorm(), cmap="viridis")
        ax.figure.colorbar(mesh, ax=ax, label="certified rate, −log(factor)")
    handles = []
    for (name, mask), color in zip(covered.items(), cycle(_OUTLINES)):
        outline = LineCollection(
            _outline(mask, *edges), colors=color, linewidths=2.5, label=_label(name, mask), clip_on=False, zorder=3
        )
        handles.append(ax.add_collection(outline))
    return handles


def _outline(mask: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> list[list[tuple[float, float]]]:
    """The sides of cells that part the inside from the outside."""
    padded = np.pad(mask, 1)
    upright = [[(xs[i], ys[j]), (xs[i], ys[j + 1])] for i, j in np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])]
    level = [[(xs[i], ys[j]), (xs[i + 1], ys[j])] for i, j in np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])]
    return upright + level
