"""What `check` found on one trajectory."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from flows.display.plotting import axes, literal
from flows.language.printing import display, latex, prose, text

from ..energy import Energy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .bounding import Bounded
    from .membership import Observed


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """It speaks of one trajectory, and proves nothing about others. It is true only if `holds` is.

    Step k leads from iterate k to k + 1. For a flow, "step" k is the k-th saved time. Steps at rounding level are
    left out of `steps`, `factors` and `rates`. `bound` holds both sides of a `bound=` at each point.
    """

    subject: str
    continuous: bool
    energy: Energy | None  # None if only a bound was tested
    factor: float  # that was tested, per step or per unit of time
    times: np.ndarray  # k, or t for a flow
    energies: np.ndarray
    steps: np.ndarray
    rates: np.ndarray
    factors: np.ndarray
    violations: np.ndarray
    objections: tuple[str, ...]  # why it does not hold
    x_star: Any
    x_star_found: bool
    observed: "Observed | None"
    audit: Any
    improvised: bool = False  # no energy was given or known for this system with inertia, so V is f − f*
    x_star_refined: bool = False
    bound: "Bounded | None" = None

    @property
    def holds(self) -> bool:
        return not self.objections

    def __bool__(self) -> bool:
        return self.holds

    @property
    def constant(self) -> float | None:
        """The least C for which the bound holds on this trajectory. None unless the bound has C."""
        return None if self.bound is None else self.bound.constant

    @property
    def worst(self) -> float | None:
        """The largest factor."""
        return float(self.factors.max()) if self.steps.size else None

    @property
    def worst_step(self) -> int | None:
        return int(self.steps[self.rates.argmin()]) if self.steps.size else None

    @property
    def first_violation(self) -> int | None:
        found = [*self.violations[:1], getattr(self.audit, "first_violation", None)]
        if self.bound is not None:
            found += [
                *(np.flatnonzero(self.bound.violated) if self.continuous else self.bound.times[self.bound.violated])
            ]
        return min((int(step) for step in found if step is not None), default=None)

    def plot(
        self,
        ax: "Axes | None" = None,
        label: str | None = "",
        *,
        kind: Literal["auto", "bound", "energy"] = "auto",
        **style: Any,
    ) -> "Axes":
        """The two sides of the `"bound"` on log-log axes, or the `"energy"` against its factor, with violations marked.

        By default it draws the bound, if one was tested. `label=None` leaves the curve out of the legend.
        """
        tested = [name for name, part in (("bound", self.bound), ("energy", self.energy)) if part is not None]
        if kind not in ("auto", *tested):
            raise ValueError(f"kind must be 'auto' or what was tested, {' or '.join(map(repr, tested))}; got {kind!r}")
        ax = axes(ax)
        if self.bound is not None and kind != "energy":
            self._plot_bound(ax, self.bound, text(self.bound.sides[0]) if label == "" else label, style)
        else:
            self._plot_energy(ax, "energy" if label == "" else label, style)
        if ax.get_legend_handles_labels()[0]:
            ax.legend()
        return ax

    def _plot_bound(self, ax: "Axes", bound: "Bounded", label: str | None, style: dict[str, Any]) -> None:
        times = np.where(bound.times > 0, bound.times, np.nan)
        left, right = (np.where(np.isfinite(side) & (side > 0), side, np.nan) for side in (bound.left, bound.right))
        (line,) = ax.plot(times, left, label=label and literal(label), **style)
        name = "bound" if bound.constant is None else f"bound, C = {bound.constant:.6g}"
        ax.plot(times, right, "--", color=line.get_color(), linewidth=1, label=name)
        if bound.violated.any():
            ax.plot(times[bound.violated], left[bound.violated], "x", color="crimson", markersize=4, label="violation")
        scale = "log" if np.isfinite(times + np.fmax(left, right)).any() else "linear"
        ax.set(xlabel="t" if self.continuous else "k", xscale=scale, yscale=scale)

    def _plot_energy(self, ax: "Axes", label: str | None, style: dict[str, Any]) -> None:
        shown = np.where(self.energies > 0, self.energies, np.nan)
        (line,) = ax.plot(self.times, shown, label=label and literal(label), **style)
        if self.times.size and self.factor < 1:
            bound = self.energies[0] * self.factor ** (self.times - self.times[0])
            ax.plot(
                self.times, bound, "--", color=line.get_color(), linewidth=1, label=f"bound, factor {self.factor:.6g}"
            )
        if self.violations.size:
            marked = self.violations if self.continuous else self.violations + 1 - int(self.times[0])
            ax.plot(self.times[marked], shown[marked], "x", color="crimson", markersize=4, label="violation")
        scale = "log" if np.any(self.energies > 0) else "linear"
        ax.set(xlabel="t" if self.continuous else "k", ylabel="energy", yscale=scale)

    def _summary(self) -> list[str]:
        unit = "saved times" if self.continuous else "steps"
        verdict = "holds" if self.holds else "does not hold"
        claim = (
            "Contraction"
            if self.bound is None
            else "The bound"
            if self.energy is None
            else "Contraction with the bound"
        )
        headline = f"{claim} {verdict} on this trajectory of {self.subject} (a check, not a proof)."
        if self.improvised:
            headline = f"No energy is known for this system, so f − f* stood in; pass energy=. {headline}"
        lines = [headline, *self.objections]
        if self.steps.size:
            worst = f"slowest rate {self.rates.min():.6g}" if self.continuous else f"worst factor {self.worst:.9g}"
            place = f"t = {self.times[self.worst_step]:.6g}" if self.continuous else f"step {self.worst_step}"
            lines.append(f"The {worst} is at {place}, among {self.steps.size} informative {unit}.")
        if self.bound is not None and self.bound.informative.any():
            lines.append(self._tightest(self.bound))
        if self.x_star_found:
            lines.append(f"No x_star was given; found the local minimiser {_short(self.x_star)}.")
        elif self.x_star_refined:
            lines.append(f"The given x_star was not exact; used the minimiser {_short(self.x_star)} next to it.")
        return lines

    def _tightest(self, bound: "Bounded") -> str:
        if bound.constant is not None:
            return f"The least constant for this trajectory is C = {bound.constant:.6g}."
        shown = bound.informative | (bound.violated & (bound.right > 0))
        shares = bound.left[shown] / bound.right[shown]
        place = f"{'t' if self.continuous else 'k'} = {bound.times[shown][shares.argmax()]:.6g}"
        return f"After the start the left side reaches {shares.max():.6g} times the right, at {place}."

    def __repr__(self) -> str:
        energy = [] if self.energy is None else [f"V is {self.energy!r}"]
        extras = (repr(part) for part in (self.bound, self.observed, self.audit) if part is not None)
        return "\n  ".join([*self._summary(), *energy, *extras])

    def _repr_latex_(self) -> str:
        statement = [] if self.bound is None else [r" \leq ".join(map(latex, self.bound.sides))]
        energy = self.energy and self.energy._repr_latex_()
        return display(*map(prose, self._summary()), *statement) + (energy or "")


def _short(point: Any) -> str:
    with np.printoptions(threshold=6, precision=6, suppress=True):
        return " ".join(str(point).split())
