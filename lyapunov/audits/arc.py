"""The audit of robust and arc-search BFGS."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import numpy as np

from discretize.quasi_newton import ArcSearch, rules
from discretize.quasi_newton.workings import work_out
from flows.display.plotting import axes, line_style
from flows.language.vocabulary import dot
from flows.numeric.arrays import Array
from flows.numeric.evaluation import Evaluator
from flows.numeric.objective import Objective
from flows.trajectory import Origin

from .base import EPS, SLACK, Audit, Test, Visited, lengths, per_step, revisit, rowwise

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class ArcAudit(Audit):
    """Whether each step lies on its arc, and meets the arc-Wolfe conditions, the curvature bounds and the clip.

    Attributes:
        factors: By how much each step multiplied f − f*; 1 where that is lost in rounding.
        measurable: The steps at which it is not.
        bent: The steps whose path was not straight.
        gamma: The blend γ of each step.

    Example:
        >>> import discretize, lyapunov
        >>> run = discretize.run(discretize.arc_bfgs(), lambda x: x**2, 2.0, steps=1)
        >>> audit = lyapunov.check(run, x_star=0.0).audit
        >>> audit.holds, audit.factors.round(6).tolist()
        (True, [0.25])
    """

    factors: np.ndarray
    measurable: np.ndarray
    bent: np.ndarray
    gamma: np.ndarray

    def _findings(self) -> list[str]:
        bent, safeguarded = (int(np.sum(flags & self.informative)) for flags in (self.bent, self.gamma > 0))
        factors = self.factors[self.measurable]
        lines = [f"The path bent on {bent} of them, and γ > 0 on {safeguarded}."]
        if factors.size:
            lines.append(f"f − f* was multiplied by at most {factors.max():.6g}, and last by {factors[-1]:.3g}.")
        return lines

    def plot(self, ax: "Axes | None" = None, **style: object) -> "Axes":
        """Draw the factor of each step.

        Args:
            ax: The axes to draw on. By default they are those of a new figure.
            **style: matplotlib's line properties.

        Returns:
            The axes.
        """
        ax = axes(ax)
        for label, chosen in ("bent", self.bent), ("straight", ~self.bent):
            steps = np.flatnonzero(chosen & self.measurable & (self.factors > 0))
            ax.plot(
                steps, self.factors[steps], **line_style({"label": label, "marker": ".", "linestyle": "none"}, style)
            )
        ax.set(xlabel="step", ylabel="factor of f − f*", yscale="log")
        if ax.get_legend_handles_labels()[0]:
            ax.legend()
        return ax


def audit_arc_search(origin: Origin, details: Mapping[str, Array], f_star: float) -> ArcAudit:
    """The solver says which path it took. Whether the iterates lie on it, and pass, is computed again."""
    visited, said = revisit(origin), per_step(details)
    tests = _tests(origin.system, origin.objective, visited, said)
    informative = visited.informative(-rowwise(visited.gradients[:-1], visited.steps) / 2)
    gaps = visited.values - f_star
    measurable = informative & (gaps[:-1] > 2 * visited.noise)
    factors = np.where(measurable, np.maximum(gaps[1:], 0) / gaps[:-1], 1)
    return ArcAudit(tests, informative, factors, measurable, lengths(said["d_dot"]) > 0, said["gamma"])


def _tests(
    method: ArcSearch, objective: Objective, visited: Visited, said: Mapping[str, np.ndarray]
) -> dict[str, Test]:
    s, before, after = visited.steps, visited.gradients[:-1], visited.gradients[1:]
    a, d, d_dot = said["a"], said["d"], said["d_dot"]

    # The path and the pair that the solver's details stand for.
    chord, tangent = map(np.asarray, jax.vmap(method.path.at_parameter, (None, 0, 0, 0))(objective, a, d, d_dot))
    blend = {
        rules.s: s,
        rules.y: after - before,
        rules.gamma: said["gamma"][:, None],
        rules.scale: said["scale"][:, None],
    }
    z = work_out(objective, blend, rules.BLEND)(rules.z)

    # What the rules ask about, at all steps at once.
    first_slope, chord_slope, zs = rowwise(before, d), rowwise(before, chord), rowwise(z, s)
    known = {
        rules.a: a,
        rules.c1: method.search.c1,
        rules.c2: method.search.c2,
        rules.decrease: visited.decreases,
        rules.first_slope: first_slope,
        rules.tangent_slope: rowwise(after, tangent),
        rules.slope: chord_slope,
        rules.new_slope: rowwise(after, chord),
        rules.m: method.direction.m,
        rules.M: method.direction.M,
        rules.scale: said["scale"],
        dot(rules.s, rules.s): rowwise(s, s),
        dot(rules.z, rules.s): zs,
        dot(rules.z, rules.z): rowwise(z, z),
    }
    evaluate = Evaluator(objective, known)

    def rounding(product: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Of a product of the gradients with a direction."""
        return SLACK * np.abs(product) + 16 * EPS * rowwise(np.abs(before) + np.abs(after), np.abs(direction))

    zero = np.zeros_like(a)
    return {
        "path": Test(-lengths(s - chord), zero, SLACK * lengths(s) + 4 * EPS * lengths(visited.points[1:])),
        "descent": Test(-first_slope, zero, zero),
        "decrease": Test.of(rules.SUFFICIENT_DECREASE, evaluate, visited.noise),
        "tangent slope": Test.of(rules.TANGENT_SLOPE, evaluate, rounding(first_slope, tangent)),
        "chord slope": Test.of(rules.CHORD_SLOPE, evaluate, rounding(chord_slope, chord)),
        "lower curvature": Test.of(rules.LOWER_CURVATURE, evaluate, rounding(zs, s)),
        "upper curvature": Test.of(rules.UPPER_CURVATURE, evaluate, rounding(zs, s)),
        "clip": Test(float(method.params.get("clip", 0)) * lengths(d), lengths(d_dot), SLACK * lengths(d)),
    }
