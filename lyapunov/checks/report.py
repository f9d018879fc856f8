"""What `check` found on one trajectory."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from flows.display.plotting import axes, literal
from flows.language.printing import display, latex, prose, text
from flows.numeric.arrays import PyTree

from ..audits import Audit
from ..energy import Energy
from .bounding import Bounded
from .membership import Observed

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """The result of `check`. It proves nothing about other trajectories, and is true only if `holds` is.

    Step k leads from iterate k to k + 1. For a flow, "step" k is the k-th of `times`.

    Attributes:
        subject: The method or flow, in words.
        continuous: Whether it is a flow.
        energy: The V that was tested, or None if only a bound was.
        factor: The factor that was tested, per step or per unit of time.
        times: k, or a flow's saved times. Those between them are included if only they show a violation.
        energies: V at each of them.
        steps: The steps that are violations or evidence. Those at rounding level are left out.
        rates: The rate of each of these.
        factors: exp(−rate) for each.
        violations: The steps at which V did not shrink enough.
        objections: Why the check does not hold.
        x_star: The minimiser that was used.
        x_star_found: Whether it had to be searched for.
        observed: With `function_class=`, the inequalities that failed and the constants that the points allow.
        audit: A quasi-Newton method's own tests.
        improvised: Whether V is f − f* because no energy was given or known for a system with inertia.
        x_star_refined: Whether the given minimiser was replaced by a more exact one.
        bound: With `bound=`, both of its sides at each point.

    Example:
        >>> import discretize, lyapunov
        >>> run = discretize.run(discretize.gradient_descent(0.5), lambda x: x**2 / 2, 1.0, steps=5)
        >>> report = lyapunov.check(run, factor=0.2)
        >>> report.holds, report.first_violation, round(report.worst, 6)
        (False, 0, 0.25)
    """

    subject: str
    continuous: bool
    energy: Energy | None
    factor: float
    times: np.ndarray
    energies: np.ndarray
    steps: np.ndarray
    rates: np.ndarray
    factors: np.ndarray
    violations: np.ndarray
    objections: tuple[str, ...]
    x_star: PyTree
    x_star_found: bool
    observed: Observed | None
    audit: Audit | None
    improvised: bool = False
    x_star_refined: bool = False
    bound: Bounded | None = None

    @property
    def holds(self) -> bool:
        """Whether there are no `objections`."""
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
        """The step with the largest factor."""
        return int(self.steps[self.rates.argmin()]) if self.steps.size else None

    @property
    def first_violation(self) -> int | None:
        """The first step at which the energy, the bound or the method's own tests failed."""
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
        **style: object,
    ) -> "Axes":
        """Draw what was tested, with the violations marked.

        Args:
            ax: The matplotlib axes to draw on. By default they are those of a new figure.
            label: The curve's name in the legend. None leaves it out.
            kind: "bound" draws its two sides on log-log axes, and "energy" draws V against its factor. "auto" is the
                bound, if one was tested.
            **style: They go to matplotlib's `plot`.

        Returns:
            The axes.

        Raises:
            ValueError: `kind` names something that was not tested.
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

    def _plot_bound(self, ax: "Axes", bound: Bounded, label: str | None, style: dict) -> None:
        times = np.where(bound.times > 0, bound.times, np.nan)
        left, right = (np.where(np.isfinite(side) & (side > 0), side, np.nan) for side in (bound.left, bound.right))
        (line,) = ax.plot(times, left, label=label and literal(label), **style)
        name = "bound" if bound.constant is None else f"bound, C = {bound.constant:.6g}"
        ax.plot(times, right, "--", color=line.get_color(), linewidth=1, label=name)
        if bound.violated.any():
            ax.plot(times[bound.violated], left[bound.violated], "x", color="crimson", markersize=4, label="violation")
        scale = "log" if np.isfinite(times + np.fmax(left, right)).any() else "linear"
        ax.set(xlabel="t" if self.continuous else "k", xscale=scale, yscale=scale)

    def _plot_energy(self, ax: "Axes", label: str | None, style: dict) -> None:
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
        unit = "times" if self.continuous else "steps"
        verdict = "holds" if self.holds else "does not hold"
        claim = "Contraction"
        if self.bound is not None:
            claim = "The bound" if self.energy is None else "Contraction with the bound"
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

    def _tightest(self, bound: Bounded) -> str:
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


def _short(point: PyTree) -> str:
    with np.printoptions(threshold=6, precision=6, suppress=True):
        return " ".join(str(point).split())
