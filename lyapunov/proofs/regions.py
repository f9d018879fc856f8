"""Certificates over a grid of parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from flows.display.progress import progress
from flows.language.parameters import number

from ..classes import FunctionClass
from ..published.theorems import Theorem, theorem
from .certificate import Certificate
from .certifying import certify
from .families import Family

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CELLS = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class Region:
    """Each array has one dimension for each entry of `axes`, in that order."""

    axes: dict[str, np.ndarray]
    certificates: np.ndarray
    function_class: FunctionClass

    def _each(self, name: str) -> np.ndarray:
        return np.reshape([getattr(cell, name) for cell in self.certificates.flat], self.certificates.shape)

    def _where_certified(self, name: str) -> np.ma.MaskedArray:
        return np.ma.masked_invalid(self._each(name).astype(float))

    @property
    def status(self) -> np.ndarray:
        return self._each("status")

    @property
    def factors(self) -> np.ma.MaskedArray:
        """Masked where nothing is certified."""
        return self._where_certified("factor")

    @property
    def rates(self) -> np.ma.MaskedArray:
        return self._where_certified("rate")

    @property
    def lower_bounds(self) -> np.ndarray:
        return self._each("lower_bound")

    @property
    def best(self) -> Certificate | None:
        return max(filter(None, self.certificates.flat), key=lambda cell: cell.rate, default=None)

    def theorems(self) -> dict[str, np.ndarray]:
        """For each published theorem about these systems and this class, where its conditions hold."""
        names = sorted({bound.name for cell in self.certificates.flat if (bound := _theorem(cell)) is not None})
        return {
            name: np.reshape([bool(_theorem(cell, name)) for cell in self.certificates.flat], self.certificates.shape)
            for name in names
        }

    def plot(self, ax: "Axes | None" = None, *, theorems: bool = True) -> "Axes":
        """The certified rate, the refuted and undecided cells, and the theorems' regions on top."""
        from .region_plot import plot_region

        return plot_region(self, self.theorems() if theorems else {}, ax)

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{n} {status}" for status, n in zip(*np.unique(self.status, return_counts=True), strict=True)
        )
        return f"Region over {' × '.join(self.axes)}: {counts}"


def _theorem(cell: Certificate, name: str | None = None) -> Theorem | None:
    try:
        return theorem(cell.system, cell.function_class, name=name)
    except ValueError:  # it does not speak of this system
        return None


def region(family: Any, function_class: FunctionClass, /, **params: Any) -> Region:
    """Certify a family such as `discretize.heavy_ball` on a grid. A sequence makes an axis; a number is held fixed."""
    build = Family(family, params).build
    grids = {name: values for name, values in params.items() if _is_axis(values)}
    if not grids:
        raise ValueError("region needs a sequence of values for at least one parameter, such as step=[0.1, 0.2]")
    shape = tuple(map(len, grids.values()))
    if not 0 < np.prod(shape, dtype=float) <= MAX_CELLS:
        raise ValueError(f"the grid has the shape {shape}, but needs between 1 and {MAX_CELLS} cells")
    exact = {name: [number(value, name) for value in values] for name, values in grids.items()}
    systems = [build(**params | dict(zip(exact, cell, strict=True))) for cell in product(*exact.values())]
    certificates = np.empty(len(systems), object)
    for j, system in enumerate(progress(systems, description="region")):
        certificates[j] = certify(system, function_class)
    axes = {name: np.array(values, float) for name, values in exact.items()}
    return Region(axes, certificates.reshape(shape), function_class)


def _is_axis(values: Any) -> bool:
    return (isinstance(values, Sequence) and not isinstance(values, str)) or getattr(values, "ndim", 0) > 0
