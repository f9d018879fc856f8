"""The result of a sweep."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..display.plotting import axes, literal
from ..numeric.arrays import PyTree
from ..numeric.outcome import Outcomes
from ..status import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(Outcomes):
    """The summaries of a `sweep`. `status` and `success` are arrays with an entry for each member.

    Attributes:
        axes: The values along each axis of the grid, by name.
        values: A masked array, or a pytree of them, with an axis for each of `axes` and then those of the summary.
            A member that failed is masked, so that it cannot pass for the best; `values.data` has the summary of its
            finite part.
        codes: The `Status.code` of each member.

    Example:
        >>> import flows
        >>> result = flows.sweep(flows.heavy_ball(1), lambda x: x**2 / 2, 1.0, {"alpha": [0.1, 2, 20]}, t1=10)
        >>> result
        Sweep(3 alpha; 3 finished)
        >>> result.best, result.plot().get_xlabel()
        ({'alpha': 2.0}, 'alpha')
    """

    axes: Mapping[str, np.ndarray]
    values: PyTree
    codes: np.ndarray

    @property
    def code(self) -> np.ndarray:
        """`codes`, under the name that every result has."""
        return self.codes

    def _scalars(self) -> np.ma.MaskedArray:
        if getattr(self.values, "shape", None) != self.codes.shape:
            raise ValueError("this needs a summary that is one number for each member")
        return np.ma.masked_invalid(self.values)

    @property
    def best(self) -> dict[str, float | list[float]]:
        """The coordinates of the successful member with the lowest summary. A start is a flat list.

        Raises:
            ValueError: The summary is not one number, or no member succeeded.
        """
        scalars = self._scalars()
        if not scalars.count():
            raise ValueError("no member succeeded; see status")
        place = np.unravel_index(scalars.argmin(), scalars.shape)
        return {name: values[i].tolist() for (name, values), i in zip(self.axes.items(), place, strict=True)}

    def plot(self, ax: "Axes | None" = None, label: str | None = "summary", **style: Any) -> "Axes":
        """A heat map over two axes, with failed members in grey, or a curve over one.

        Args:
            ax: The matplotlib axes to draw on. By default they are those of a new figure.
            label: What to call the summary.
            **style: They go to matplotlib's `pcolormesh` or `plot`. In a heat map `norm="log"` suits gaps.

        Returns:
            The axes.

        Raises:
            ValueError: The summary is not one number, or the grid has more than two axes.
        """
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
