"""Drawing a region."""

from itertools import cycle
from textwrap import fill
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.patches import Patch

from flows.display.plotting import axes

_FAILURES = {"refuted": "#f2c4bd", "undecided": "#d9d9d9", "weaker bound": "#f5e6b8"}
_OUTLINES = ("#d7191c", "#000000")


class Picture(NamedTuple):
    """Arrays with one entry for each cell, and what to call them."""

    axes: dict[str, np.ndarray]
    status: np.ndarray
    values: np.ma.MaskedArray
    label: str
    lower_bounds: np.ndarray | None
    theorems: dict[str, np.ndarray]
    title: str

    def sorted(self) -> "Picture":
        order = np.ix_(*(np.argsort(values) for values in self.axes.values()))
        return self._replace(
            axes={name: np.sort(values) for name, values in self.axes.items()},
            status=self.status[order],
            values=self.values[order],
            lower_bounds=None if self.lower_bounds is None else self.lower_bounds[order],
            theorems={name: mask[order] for name, mask in self.theorems.items()},
        )


def plot_region(picture: Picture, ax: Axes | None) -> Axes:
    if len(picture.axes) > 2:
        raise ValueError(f"a plot shows one or two parameters, but the region has {list(picture.axes)}; fix the others")
    ax, picture, edges = axes(ax), picture.sorted(), []
    sides = zip(picture.axes.items(), (ax.xaxis, ax.yaxis), (ax.set_xscale, ax.set_yscale), strict=False)
    for (name, values), axis, set_scale in sides:
        logarithmic = _is_geometric(values)
        set_scale("log" if logarithmic else "linear")
        axis.set_label_text(name, parse_math=False)
        edges.append(np.exp(_edges(np.log(values))) if logarithmic else _edges(values))
    handles = _draw_line(ax, picture, *edges) if len(edges) == 1 else _draw_map(ax, picture, *edges)
    handles += [Patch(color=color, label=status) for status, color in _FAILURES.items() if status in picture.status]
    ax.set_title(picture.title, parse_math=False, fontsize="medium")
    if handles:
        ax.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
    return ax


def _is_geometric(values: np.ndarray) -> bool:
    return len(values) > 2 and values[0] > 0 and np.ptp(np.diff(np.log(values))) < 1e-3 * np.log(values[-1] / values[0])


def _edges(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5]) * (abs(centres[0]) or 1)
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def _label(title: str, mask: np.ndarray) -> str:
    return fill(title if mask.any() else f"{title} (nowhere)", 45)


def _draw_line(ax: Axes, picture: Picture, sides: np.ndarray) -> list[Artist]:
    (centres,), values = picture.axes.values(), picture.values
    handles: list[Artist] = [*ax.plot(centres, values, ".-", label="certified")]
    if picture.lower_bounds is not None:
        handles += ax.plot(centres, np.ma.masked_greater(picture.lower_bounds, 1), "--", label="lower bound")
    for j, status in enumerate(picture.status):
        if status in _FAILURES:
            ax.axvspan(sides[j], sides[j + 1], color=_FAILURES[status], linewidth=0, zorder=0)
    for (name, mask), color in zip(picture.theorems.items(), cycle(_OUTLINES)):
        handles += ax.plot(centres[mask], values[mask], "o", color=color, fillstyle="none", label=_label(name, mask))
    ax.set_ylabel(picture.label)
    return handles


def _draw_map(ax: Axes, picture: Picture, xs: np.ndarray, ys: np.ndarray) -> list[Artist]:
    for status, color in _FAILURES.items():
        cells = np.ma.masked_equal(picture.status == status, False)
        ax.pcolormesh(xs, ys, cells.T, cmap=ListedColormap([color]))
    if picture.values.count():
        mesh = ax.pcolormesh(xs, ys, picture.values.T, norm=LogNorm(), cmap="viridis")
        ax.figure.colorbar(mesh, ax=ax, label=picture.label)
    handles: list[Artist] = []
    for (name, mask), color in zip(picture.theorems.items(), cycle(_OUTLINES)):
        style = {"linewidths": 2.5, "clip_on": False, "zorder": 3}
        handles.append(
            ax.add_collection(LineCollection(_outline(mask, xs, ys), colors=color, label=_label(name, mask), **style))
        )
    return handles


def _outline(mask: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> list[list[tuple[float, float]]]:
    """The sides of cells that part the inside from the outside."""
    padded = np.pad(mask, 1)
    upright = [[(xs[i], ys[j]), (xs[i], ys[j + 1])] for i, j in np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])]
    level = [[(xs[i], ys[j]), (xs[i + 1], ys[j])] for i, j in np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])]
    return upright + level
