"""The result of a sweep."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..display.plotting import axes, literal
from ..numeric.outcome import Outcomes
from ..status import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Outcomes):
    """`values` has one axis for each entry of `axes`, in that order, and then the axes of the summary.

    It is a masked array, or a pytree of them. A member that failed is masked, so that it cannot pass for the best;
    `values.data` has the summary of its finite part.
    """

    axes: Mapping[str, np.ndarray]
    values: Any
    codes: np.ndarray

    @property
    def code(self) -> np.ndarray:
        return self.codes

    def _scalars(self) -> np.ma.MaskedArray:
        if getattr(self.values, "shape", None) != self.codes.shape:
            raise ValueError("this needs a summary that is one number for each member")
        return np.ma.masked_invalid(self.values)

    @property
    def best(self) -> dict[str, Any]:
        """The coordinates of the successful member with the lowest summary."""
        scalars = self._scalars()
        if not scalars.count():
            raise ValueError("no member succeeded; see status")
        place = np.unravel_index(scalars.argmin(), scalars.shape)
        return {name: values[i].tolist() for (name, values), i in zip(self.axes.items(), place, strict=True)}

    def plot(self, ax: "Axes | None" = None, label: str | None = "summary", **style: Any) -> "Axes":
        """A heat map over two axes, with failed members in grey, or a curve over one. `norm="log"` suits gaps."""
        scalars = self._scalars()
        if scalars.ndim > 2:
            raise ValueError(f"a plot needs one or two axes, but this sweep has {list(self.axes)}")
        ax = axes(ax)
        ticks = [values if values.ndim == 1 else np.arange(len(values)) for values in self.axes.values()]
        orders = [np.argsort(values) for values in ticks]
        scalars, ticks = scalars[np.ix_(*orders)], [values[order] for values, order in zip(ticks, orders, strict=True)]
        names = [*map(literal, self.axes), literal(label)]
        if scalars.ndim == 1:
            ax.plot(ticks[0], scalars, **style)
        else:
            ax.set_facecolor("0.8")
            mesh = ax.pcolormesh(ticks[0], ticks[1], scalars.T, **style)
            ax.figure.colorbar(mesh, ax=ax, label=names[2])
        ax.set(xlabel=names[0], ylabel=names[1])
        return ax

    def __repr__(self) -> str:
        shape = " × ".join(f"{len(values)} {name}" for name, values in self.axes.items())
        tally = zip(*np.unique(self.codes, return_counts=True), strict=True)
        return f"Sweep({shape}; " + "; ".join(f"{count} {Status.from_code(code)}" for code, count in tally) + ")"
