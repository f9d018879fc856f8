"""The audit of CEQN: its per-step test, and the assumptions behind its rate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from discretize.method import Method
from discretize.quasi_newton import AdaptiveCEQN, rules
from discretize.quasi_newton.cubic_step import cubic_numbers
from discretize.quasi_newton.workings import work_out
from discretize.runnable import Runnable
from flows.display.plotting import axes, line_style
from flows.flow import Flow
from flows.language.parameters import number
from flows.metrics import as_metric
from flows.numeric.arrays import Array, RealLike
from flows.numeric.evaluation import Evaluator
from flows.numeric.objective import Objective
from flows.numeric.tracing.user_function import traced_on
from flows.trajectory import Origin

from .base import EPS, SLACK, Audit, Test, Visited, per_step, revisit, rowwise
from .replay import MAX_SPECTRUM, Measured, replay

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class CubicAudit(Audit):
    """Whether each step of CEQN passes its test, and how far the theory's assumptions held.

    The theory assumes (1 − α₋)B ⪯ ∇²f ⪯ (1 + α₊)B with θ ≥ 1 + α₊. `holds` speaks of the per-step test alone.

    Attributes:
        theta: θ at each step.
        cubic: L at each step.
        step_lengths: In the norm of B.
        distances: From x*, in the norm of B.
        gaps: f − f* after each step.
        gap_rounding: How much of each gap may be rounding.
        alpha_minus: The least α₋ at each step. Past 2,000 variables it is None, as is all that needs it.
        alpha_plus: The least α₊, likewise.
        self_concordance: The constant Ls that was given to `check`, which `bounds` needs.

    Example:
        >>> import discretize, lyapunov
        >>> run = discretize.run(discretize.ceqn(theta=2, cubic=1, metric=1.0), lambda x: x**2, 2.0, steps=2)
        >>> audit = lyapunov.check(run, x_star=0.0).audit
        >>> audit.holds, audit.alpha_plus.round(6).tolist()
        (True, [1.0, 1.0])
    """

    theta: np.ndarray
    cubic: np.ndarray
    step_lengths: np.ndarray
    distances: np.ndarray
    gaps: np.ndarray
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
        least_cubic = (1 + self.alpha_plus) ** 1.5 * self.self_concordance / 2
        hypotheses = assumption & (self.cubic * (1 + SLACK) >= least_cubic)
        K = np.flatnonzero(np.logical_and.accumulate(hypotheses))
        # Each step's inequality also holds with the largest constants so far.
        inexactness = np.maximum.accumulate(self.theta - 1 + self.alpha_minus)[K]
        cubic = np.maximum.accumulate(self.cubic + least_cubic)[K]
        return 4.5 * inexactness * self.D[K] ** 2 / (K + 3) + 9 * cubic * self.D[K] ** 3 / ((K + 1) * (K + 2))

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

    def plot(self, ax: "Axes | None" = None, **style: object) -> "Axes":
        """Draw the range of the Hessian's eigenvalues relative to B, which the theory wants below θ.

        Args:
            ax: The axes to draw on. By default they are those of a new figure.
            **style: matplotlib's line properties.

        Returns:
            The axes.

        Raises:
            ValueError: There are too many variables to measure the eigenvalues.
        """
        if self.alpha_minus is None or self.alpha_plus is None:
            raise ValueError(f"there is nothing to draw: α₋ and α₊ are measured up to n = {MAX_SPECTRUM}")
        ax, steps = axes(ax), np.flatnonzero(self.informative)
        lower = np.where(self.alpha_minus < 1, 1 - self.alpha_minus, np.nan)
        for label, curve in ("1 + α₊", 1 + self.alpha_plus), ("1 − α₋", lower):
            ax.plot(steps, curve[steps], **line_style({"label": label}, style))
        ax.plot(steps, self.theta[steps], color="black", linewidth=0.8, label="θ")
        ax.set(xlabel="step", ylabel="Hessian relative to B", yscale="log")
        ax.legend()
        return ax


def is_cubic(method: Flow | Runnable) -> bool:
    return isinstance(method, AdaptiveCEQN) or (isinstance(method, Method) and cubic_numbers(method) is not None)


def audit_cubic(
    origin: Origin,
    details: Mapping[str, Array],
    x_star: np.ndarray,
    f_star: float,
    self_concordance: RealLike | None = None,
) -> CubicAudit:
    """Only θ and L are taken from the solver. B is built again from the iterates."""
    constant = None if self_concordance is None else float(number(self_concordance, "self_concordance", minimum=0))
    method, objective, visited = origin.system, origin.objective, revisit(origin)

    adaptive = isinstance(method, AdaptiveCEQN)
    if adaptive:
        said = per_step(details)
        theta, cubic = work_out(objective, {rules.alpha: said["alpha"]}, rules.THETA)(rules.theta), said["cubic"]
    else:
        theta, cubic = np.outer(np.array(cubic_numbers(method)), np.ones_like(visited.noise))

    metric = traced_on(as_metric(method.metric), objective.layout)
    seen = replay(metric, objective, visited, theta, cubic, x_star, damped=adaptive)
    if adaptive and method.test == "gradient":
        tests = _gradient_tests(objective, visited, seen, said["alpha"], cubic)
    else:
        rounding = visited.noise + 1e-3 * SLACK * seen.promised_decrease
        tests = {"promised decrease": Test(visited.decreases, seen.promised_decrease, rounding)}

    return CubicAudit(
        tests=tests,
        informative=visited.informative(seen.promised_decrease),
        theta=theta,
        cubic=cubic,
        step_lengths=seen.step_length,
        distances=seen.distance,
        gaps=visited.values[1:] - f_star,
        gap_rounding=visited.noise,
        alpha_minus=None if seen.spectrum is None else np.maximum(1 - seen.spectrum[:, 0], 0),
        alpha_plus=None if seen.spectrum is None else np.maximum(seen.spectrum[:, 1] - 1, 0),
        self_concordance=constant,
    )


def _gradient_tests(
    objective: Objective, visited: Visited, seen: Measured, alpha: np.ndarray, cubic: np.ndarray
) -> dict[str, Test]:
    after = visited.gradients[1:]
    known = {
        rules.alpha: alpha,
        rules.cubic: cubic,
        rules.new_G: seen.new_G,
        rules.new_slope: rowwise(after, visited.steps),
        rules.decrease: visited.decreases,
    }
    evaluate = Evaluator(objective, known)
    rounding = SLACK * seen.promised_decrease + 4 * EPS * rowwise(np.abs(after), np.abs(visited.points[1:]))
    return {
        "gradient test": Test.of(rules.GRADIENT_TEST, evaluate, rounding),
        "no increase": Test.of(rules.NO_INCREASE, evaluate, visited.noise),
    }
