"""The audit of CEQN: its per-step test, and the assumptions behind its rate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from discretize.method import Method
from discretize.quasi_newton import AdaptiveCEQN
from discretize.quasi_newton.cubic_step import cubic_numbers, promised_decrease, promised_slope
from flows.display.plotting import axes
from flows.language.parameters import number
from flows.metrics import as_metric
from flows.numeric.tracing.user_function import traced_on
from flows.trajectory import Origin

from .base import EPS, SLACK, Audit, Test, per_step, revisit, rowwise
from .replay import MAX_SPECTRUM, replay

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class CubicAudit(Audit):
    """The theory assumes (1 − α₋)B ⪯ ∇²f ⪯ (1 + α₊)B with θ ≥ 1 + α₊. `holds` speaks of the per-step test alone.

    What needs α₋ and α₊ is None past `MAX_SPECTRUM` variables. `bounds` also needs the constant `self_concordance`.
    """

    theta: np.ndarray
    cubic: np.ndarray
    step_lengths: np.ndarray  # in the norm of B
    distances: np.ndarray  # from x*, in the norm of B
    gaps: np.ndarray  # f − f* after the step
    gap_rounding: np.ndarray
    alpha_minus: np.ndarray | None
    alpha_plus: np.ndarray | None
    self_concordance: float | None

    @property
    def D(self) -> np.ndarray:
        """The largest distance so far."""
        return np.maximum.accumulate(self.distances)

    @property
    def assumption(self) -> np.ndarray | None:
        """At each step, whether θ ≥ 1 + α₊ and the Hessian is positive semidefinite."""
        if self.alpha_minus is None or self.alpha_plus is None:
            return None
        return (self.theta * (1 + SLACK) >= 1 + self.alpha_plus) & (self.alpha_minus <= 1 + SLACK)

    @property
    def fast_criterion(self) -> np.ndarray | None:
        """At each step, whether max(α₋, α₊) ≤ L·|x₊ − x|_B, which gives the rate O(1/K²) if it always holds."""
        if self.alpha_minus is None or self.alpha_plus is None:
            return None
        return np.maximum(self.alpha_minus, self.alpha_plus) <= self.cubic * self.step_lengths + SLACK

    @property
    def bounds(self) -> np.ndarray | None:
        """The bound on `gaps`, for the first steps, as long as its hypotheses held on all of them."""
        assumption = self.assumption
        if self.self_concordance is None or assumption is None or self.alpha_plus is None:
            return None
        needed = (1 + self.alpha_plus) ** 1.5 * self.self_concordance / 2
        K = np.flatnonzero(np.logical_and.accumulate(assumption & (self.cubic * (1 + SLACK) >= needed)))
        # Each step's inequality also holds with the largest constants so far.
        inexact, cubic = map(np.maximum.accumulate, (self.theta - 1 + self.alpha_minus, self.cubic + needed))
        return 4.5 * inexact[K] * self.D[K] ** 2 / (K + 3) + 9 * cubic[K] * self.D[K] ** 3 / ((K + 1) * (K + 2))

    @property
    def bound_holds(self) -> bool | None:
        """Whether the gap stayed under its bound. None if there is no step with a bound."""
        bounds = self.bounds
        if bounds is None or not bounds.size:
            return None
        return bool(np.all((self.gaps - self.gap_rounding)[: bounds.size] <= bounds))

    def _findings(self) -> list[str]:
        used, assumption, fast, bounds = self.informative, self.assumption, self.fast_criterion, self.bounds
        growth = f"D grew from {self.D[0]:.3g} to {self.D[-1]:.3g}."
        if assumption is None or fast is None or self.alpha_minus is None or self.alpha_plus is None:
            return [f"α₋ and α₊ are unverified: they are measured up to n = {MAX_SPECTRUM}. {growth}"]
        if bounds is None:
            rate = "The rate bound is unverified: give self_concordance=."
        elif not bounds.size:
            rate = "The rate bound does not apply: its hypotheses fail at the first step."
        elif self.bound_holds:
            rate = f"f − f* stayed under the rate bound for the first {bounds.size} steps, where its hypotheses held."
        else:
            rate = "f − f* exceeded the rate bound: f is not convex, or self_concordance or x* is wrong."
        return [
            f"B against the Hessian: α₋ ≤ {self.alpha_minus[used].max():.3g}, α₊ ≤ {self.alpha_plus[used].max():.3g}. "
            f"The assumption held on {assumption[used].sum()} steps, the O(1/K²) criterion on {fast[used].sum()}.",
            f"{growth} {rate}",
        ]

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """The range of the Hessian's eigenvalues relative to B, which the theory wants below θ."""
        if self.alpha_minus is None or self.alpha_plus is None:
            raise ValueError(f"there is nothing to draw: α₋ and α₊ are measured up to n = {MAX_SPECTRUM}")
        ax, steps = axes(ax), np.flatnonzero(self.informative)
        lower = np.where(self.alpha_minus < 1, 1 - self.alpha_minus, np.nan)
        for label, curve in ("1 + α₊", 1 + self.alpha_plus), ("1 − α₋", lower):
            options: dict[str, Any] = {"label": label} | style
            ax.plot(steps, curve[steps], **options)
        ax.plot(steps, self.theta[steps], color="black", linewidth=0.8, label="θ")
        ax.set(xlabel="step", ylabel="Hessian relative to B", yscale="log")
        ax.legend()
        return ax


def is_cubic(method: Any) -> bool:
    return isinstance(method, AdaptiveCEQN) or (isinstance(method, Method) and cubic_numbers(method) is not None)


def audit_cubic(
    origin: Origin, details: Mapping[str, Any], x_star: np.ndarray, f_star: float, self_concordance: Any = None
) -> CubicAudit:
    """Only θ and L are taken from the solver. B is built again from the iterates."""
    if self_concordance is not None:
        self_concordance = float(number(self_concordance, "self_concordance", minimum=0))
    method, visited = origin.system, revisit(origin)
    adaptive = isinstance(method, AdaptiveCEQN)
    if adaptive:
        said = per_step(details)
        alpha, cubic, theta = said["alpha"], said["cubic"], 1 + said["alpha"]
    else:
        theta, cubic = np.outer(np.array(cubic_numbers(method)), np.ones_like(visited.noise))
    metric = traced_on(as_metric(method.metric), origin.objective.layout)
    seen = replay(metric, origin.objective, visited, theta, cubic, x_star, damped=adaptive)
    promised = promised_decrease(seen.eta, seen.G, cubic)
    if adaptive and method.test == "gradient":
        after, needed = visited.gradients[1:], np.asarray(promised_slope(seen.G_next, alpha, cubic))
        rounding = SLACK * promised + 4 * EPS * rowwise(np.abs(after), np.abs(visited.points[1:]))
        tests = {
            "gradient test": Test(-rowwise(after, visited.steps), needed, rounding),
            "no increase": Test(visited.decreases, 0 * promised, visited.noise),
        }
    else:
        tests = {"promised decrease": Test(visited.decreases, promised, visited.noise + 1e-3 * SLACK * promised)}
    alphas = (None, None) if seen.spectrum is None else np.maximum((seen.spectrum.T - 1) * [[-1], [1]], 0)
    gaps = visited.values[1:] - f_star
    return CubicAudit(
        tests,
        visited.informative(promised),
        theta,
        cubic,
        seen.eta * seen.G,
        seen.distance,
        gaps,
        visited.noise,
        alphas[0],
        alphas[1],
        self_concordance,
    )
