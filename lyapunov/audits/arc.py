"""The audit of robust and arc-search BFGS."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from discretize.quasi_newton.direction import blend
from flows.display.plotting import axes
from flows.trajectory import Origin

from .base import EPS, SLACK, Audit, Test, lengths, per_step, revisit, rowwise

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class ArcAudit(Audit):
    factors: np.ndarray  # by which each step multiplied f − f*; 1 where that is lost in rounding
    measurable: np.ndarray  # the steps at which it is not
    bent: np.ndarray
    gamma: np.ndarray

    def _findings(self) -> list[str]:
        bent, safeguarded = (int(np.sum(flags & self.informative)) for flags in (self.bent, self.gamma > 0))
        factors = self.factors[self.measurable]
        lines = [f"The path bent on {bent} of them, and γ > 0 on {safeguarded}."]
        if factors.size:
            lines.append(f"f − f* was multiplied by at most {factors.max():.6g}, and last by {factors[-1]:.3g}.")
        return lines

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """The factor of each step."""
        ax = axes(ax)
        for label, chosen in ("bent", self.bent), ("straight", ~self.bent):
            steps = np.flatnonzero(chosen & self.measurable & (self.factors > 0))
            options: dict[str, Any] = {"label": label} | style
            ax.plot(steps, self.factors[steps], ".", **options)
        ax.set(xlabel="step", ylabel="factor of f − f*", yscale="log")
        if ax.get_legend_handles_labels()[0]:
            ax.legend()
        return ax


def audit_arc_search(origin: Origin, details: Mapping[str, Any], f_star: float) -> ArcAudit:
    """The solver says which path it took. Whether the iterates lie on it, and pass, is computed again."""
    method, visited, said = origin.system, revisit(origin), per_step(details)
    params, s, before, after = method.params, visited.steps, visited.gradients[:-1], visited.gradients[1:]
    a, d, d_dot, gamma, scale = (said[name] for name in ("a", "d", "d_dot", "gamma", "scale"))
    chord, tangent = map(np.asarray, jax.vmap(method.path.at_parameter, (None, 0, 0, 0))(origin.objective, a, d, d_dot))
    descent, z = rowwise(before, d), blend(s, after - before, gamma[:, None], scale[:, None])
    zs, zero = rowwise(z, s), np.zeros_like(a)
    gradient_sizes = np.abs(before) + np.abs(after)
    zs_rounding = 16 * EPS * rowwise(gradient_sizes, np.abs(s)) + SLACK * np.abs(zs)

    def flattened(direction: np.ndarray, first_slope: np.ndarray) -> Test:
        rounding = SLACK * np.abs(first_slope) + 16 * EPS * rowwise(gradient_sizes, np.abs(direction))
        return Test(rowwise(after, direction), params["c2"] * first_slope, rounding)

    tests = {
        "path": Test(-lengths(s - chord), zero, SLACK * lengths(s) + 4 * EPS * lengths(visited.points[1:])),
        "descent": Test(-descent, zero, zero),
        "decrease": Test(visited.decreases, -params["c1"] * a * descent, visited.noise),
        "tangent slope": flattened(tangent, descent),
        "chord slope": flattened(chord, rowwise(before, chord)),
        "lower curvature": Test(zs, params["m"] * scale * rowwise(s, s), zs_rounding),
        "upper curvature": Test(zs, rowwise(z, z) / (params["M"] * scale), zs_rounding),
        "clip": Test(params.get("clip", 0) * lengths(d), lengths(d_dot), SLACK * lengths(d)),
    }
    informative = visited.informative(-rowwise(before, s) / 2)
    gaps = visited.values - f_star
    measurable = informative & (gaps[:-1] > 2 * visited.noise)
    factors = np.where(measurable, np.maximum(gaps[1:], 0) / gaps[:-1], 1)
    return ArcAudit(tests, informative, factors, measurable, lengths(d_dot) > 0, gamma)
