"""Certificates over a grid of parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from flows.display.progress import progress
from flows.language.parameters import number

from ..classes import FunctionClass
from ..proofs.certificate import Certificate
from ..proofs.translation.parameters import Real
from ..published.theorems import Theorem, theorem
from .families import Factory, Family, Option, strength

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_CELLS = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class Region:
    """The result of `region`. Each array has one dimension for each entry of `axes`, in that order.

    Attributes:
        axes: The values of each parameter that varies.
        certificates: The `Certificate` of each cell.
        function_class: The functions f that they are about.

    >>> import discretize, lyapunov
    >>> found = lyapunov.region(discretize.gradient_descent, lyapunov.Convex(1), step=[0.5, 1, 3])
    >>> found.exponents.tolist()
    [1.0, 1.0, None]
    """

    axes: dict[str, np.ndarray]
    certificates: np.ndarray
    function_class: FunctionClass

    def _each(self, name: str) -> np.ndarray:
        return np.reshape([getattr(cell, name) for cell in self.certificates.flat], self.certificates.shape)

    def _where_given(self, name: str) -> np.ma.MaskedArray:
        return np.ma.masked_invalid(self._each(name).astype(float))

    @property
    def status(self) -> np.ndarray:
        """Whether each cell is "certified", "refuted" or "undecided"."""
        return self._each("status")

    @property
    def factors(self) -> np.ma.MaskedArray:
        """Each cell's factor, masked where nothing is certified."""
        return self._where_given("factor")

    @property
    def rates(self) -> np.ma.MaskedArray:
        """−log(factor), masked where nothing is certified."""
        return self._where_given("rate")

    @property
    def exponents(self) -> np.ma.MaskedArray:
        """The p of each bound that falls like 1/tᵖ or 1/kᵖ, masked where there is none."""
        return self._where_given("exponent")

    @property
    def constants(self) -> np.ma.MaskedArray:
        """The constant of each cell's bound, masked where there is none."""
        return self._where_given("constant")

    @property
    def lower_bounds(self) -> np.ndarray:
        """The least factor that the class's quadratics allow in each cell."""
        return self._each("lower_bound")

    @property
    def best(self) -> Certificate | None:
        """The certificate with the best factor, or else with the largest exponent and then the least constant."""
        return max(filter(None, self.certificates.flat), key=strength, default=None)

    def theorems(self) -> dict[str, np.ndarray]:
        """For each published theorem about these systems and this class, where its conditions hold."""
        return {name: self._covered_by(name) for name in self._theorem_titles()}

    def _theorem_titles(self) -> dict[str, str]:
        found = (_theorem(cell) for cell in self.certificates.flat)
        return dict(sorted({(each.name, each.title) for each in found if each is not None}))

    def _covered_by(self, name: str) -> np.ndarray:
        return np.reshape([bool(_theorem(cell, name)) for cell in self.certificates.flat], self.certificates.shape)

    def plot(self, ax: "Axes | None" = None, *, theorems: bool = True) -> "Axes":
        """Draw on `ax` the certified rate or constant, the other cells, and if `theorems` their regions on top."""
        from .region_plot import Picture, plot_region

        lower, best = None, self.best
        if best is None or best.exponent is None:
            values, label, lower = self.rates, "certified rate, −log(factor)", self.lower_bounds
            if len(self.axes) == 1:
                values, label = self.factors, "factor"
        else:
            values = np.ma.masked_where(self.exponents.filled(-1) != best.exponent, self.constants)
            power = f"1/{'t' if best.equations.is_flow else 'k'}^{best.exponent}"
            label = f"certified constant of {power}" if best.exponent else "certified constant"
        status = np.where((self.status == "certified") & np.ma.getmaskarray(values), "weaker bound", self.status)
        covered = {title: self._covered_by(name) for name, title in self._theorem_titles().items()} if theorems else {}
        return plot_region(Picture(self.axes, status, values, label, lower, covered, repr(self.function_class)), ax)

    def __repr__(self) -> str:
        tally = zip(*np.unique(self.status, return_counts=True), strict=True)
        return f"Region over {' × '.join(self.axes)}: " + ", ".join(f"{n} {status}" for status, n in tally)


def _theorem(cell: Certificate, name: str | None = None) -> Theorem | None:
    assert cell.system is not None
    try:
        return theorem(cell.system, cell.function_class, name=name)
    except ValueError:  # it does not speak of this system
        return None


def region(family: Factory, function_class: FunctionClass, /, **params: Option | Sequence[Real] | np.ndarray) -> Region:
    """Certify a family on a grid.

    Args:
        family: A function such as `discretize.heavy_ball`, or one method or flow whose numbers are to vary.
        function_class: The functions f that the claim is about.
        params: A sequence makes an axis, and a number is held fixed. `bound=`, `factor=`, `rate=`, `energy=` and
            `t0=` go to `certify`.

    Returns:
        A `Region`, with one certificate for each cell.

    Raises:
        ValueError: If a keyword is unknown, there is no axis, or there are more than 100,000 cells.

    >>> import discretize, lyapunov
    >>> lyapunov.region(discretize.gradient_descent, lyapunov.StronglyConvex(1, 10), step=[0.1, 0.3])
    Region over step: 1 certified, 1 refuted
    """
    members = Family(family, params)
    arrays = {name: np.asarray(values, object) for name, values in members.fixed.items()}
    grids = {name: values for name, values in arrays.items() if values.ndim > 0}
    if not grids:
        raise ValueError("region needs a sequence of values for at least one parameter, such as step=[0.1, 0.2]")
    shape = tuple(map(len, grids.values()))
    if not 0 < np.prod(shape, dtype=float) <= MAX_CELLS:
        raise ValueError(f"the grid has the shape {shape}, but needs between 1 and {MAX_CELLS} cells")
    exact = {name: [number(value, name) for value in values] for name, values in grids.items()}
    cells = [dict(zip(exact, cell, strict=True)) for cell in product(*exact.values())]
    for cell in cells:
        members.member(cell)  # so that a bad value is refused before the work begins
    certificates = np.empty(len(cells), object)
    for j, cell in enumerate(progress(cells, description="region")):
        certificates[j] = members.certify(cell, function_class)
    axes = {name: np.array(values, float) for name, values in exact.items()}
    return Region(axes, certificates.reshape(shape), function_class)
