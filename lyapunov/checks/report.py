"""What `check` found on one trajectory."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from flows.display.plotting import axes, literal
from flows.language.printing import display, prose

from ..energy import Energy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .membership import Observed


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """It speaks of one trajectory, and proves nothing about others. It is true only if `holds` is.

    Step k leads from iterate k to k + 1. For a flow, "step" k is the k-th saved time. Steps at rounding level are
    left out of `steps`, `factors` and `rates`.
    """

    subject: str
    continuous: bool
    energy: Energy
    factor: float  # the bound that was tested, per step or per unit of time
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

    @property
    def holds(self) -> bool:
        return not self.objections

    def __bool__(self) -> bool:
        return self.holds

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
        return min((int(step) for step in found if step is not None), default=None)

    def plot(self, ax: "Axes | None" = None, label: str | None = "energy", **style: Any) -> "Axes":
        """The energy against its bound, with violations marked."""
        ax = axes(ax)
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
        if ax.get_legend_handles_labels()[0]:
            ax.legend()
        return ax

    def _summary(self) -> list[str]:
        unit = "saved times" if self.continuous else "steps"
        verdict = "holds" if self.holds else "does not hold"
        headline = f"Contraction {verdict} on this trajectory of {self.subject} (a check, not a proof)."
        if self.improvised:
            headline = f"No energy is known for this system, so f − f* stood in; pass energy=. {headline}"
        lines = [headline, *self.objections]
        if self.steps.size:
            worst = f"slowest rate {self.rates.min():.6g}" if self.continuous else f"worst factor {self.worst:.9g}"
            place = f"t = {self.times[self.worst_step]:.6g}" if self.continuous else f"step {self.worst_step}"
            lines.append(f"The {worst} is at {place}, among {self.steps.size} informative {unit}.")
        if self.x_star_found:
            lines.append(f"No x_star was given; found the local minimiser {_short(self.x_star)}.")
        elif self.x_star_refined:
            lines.append(f"The given x_star was not exact; used the minimiser {_short(self.x_star)} next to it.")
        return lines

    def __repr__(self) -> str:
        extras = (repr(part) for part in (self.observed, self.audit) if part is not None)
        return "\n  ".join([*self._summary(), f"V is {self.energy!r}", *extras])

    def _repr_latex_(self) -> str:
        return display(*map(prose, self._summary())) + (self.energy._repr_latex_() or "")


def _short(point: Any) -> str:
    with np.printoptions(threshold=6, precision=6, suppress=True):
        return " ".join(str(point).split())
