"""The robust BFGS direction, d = −E⁻¹∇f."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from flows._xla.reductions import dot
from flows.metrics import BFGS, LBFGS, as_metric
from flows.metrics.secant import Secant
from flows.numeric.arrays import RealLike, Scalar
from flows.numeric.objective import Objective

from . import rules
from .assembly import Part, between
from .workings import work_out


class BlendedPair(NamedTuple):
    """What the metric learns from one step s: z takes the place of the change of gradient y."""

    s: jax.Array
    z: jax.Array
    gamma: jax.Array
    scale: jax.Array  # σ


class RobustDirection(Part):
    """The direction d = −E⁻¹∇f, where E gets the BFGS update with z = γσs + (1 − γ)y in place of y.

    s is the step and y the change of gradient. γ is the least that gives zᵀs ≥ mσ·sᵀs and zᵀz ≤ Mσ·zᵀs.

    Args:
        metric: How E is stored: `"bfgs"`, `"lbfgs"` or a `flows.metrics.LBFGS`.
        m: The lower bound on the curvature, in (0, 1).
        M: The upper bound, above 1.
        scale: σ, above 0. By default it is the curvature |z|/|s| of the step before. 1 makes the bounds absolute.

    Raises:
        ValueError: The metric is another one, or a number is out of its range.

    Example:
        >>> from discretize.quasi_newton import RobustDirection
        >>> RobustDirection("lbfgs", m=0.01, M=100)
        RobustDirection(metric='lbfgs', m=0.01, M=100)
    """

    metric: Secant
    m: Scalar
    M: Scalar
    scale: Scalar | None

    def __init__(
        self,
        metric: str | BFGS | LBFGS = "bfgs",
        m: RealLike = 1e-10,
        M: RealLike = 1e10,
        scale: RealLike | None = None,
    ) -> None:
        secant = as_metric(metric)
        if not isinstance(secant, BFGS | LBFGS):
            raise ValueError(f"the robust direction needs the metric 'bfgs' or 'lbfgs', got {metric!r}")
        self.metric = secant
        self.m = between(m, "m", 0, 1)
        self.M = between(M, "M", 1)
        self.scale = None if scale is None else between(scale, "scale", 0)

    def pair(self, objective: Objective, s: jax.Array, y: jax.Array, last: BlendedPair) -> BlendedPair:
        """What E learns from the step s with the change of gradient y, on the `objective`, after the pair `last`."""
        scale = self.scale
        if scale is None:
            scale = _curvature(last.s, last.z, _curvature(s, y, 1.0))
        known = {rules.s: s, rules.y: y, rules.scale: scale, rules.m: self.m, rules.M: self.M}
        evaluate = work_out(objective, known, *rules.LEAST_GAMMA, rules.BLEND)
        return BlendedPair(s, evaluate(rules.z), evaluate(rules.gamma), jnp.asarray(scale, s.dtype))


def _curvature(s: jax.Array, y: jax.Array, unknown: Scalar) -> jax.Array:
    size = jnp.sqrt(dot(y, y) / dot(s, s))
    return jnp.where((size > 0) & (size < jnp.inf), size, unknown)
