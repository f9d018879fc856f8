"""The robust BFGS direction, d = −E⁻¹∇f."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from flows._xla.reductions import dot
from flows.metrics import BFGS, LBFGS, as_metric
from flows.metrics.secant import Secant

from .assembly import Part, between


class Pair(NamedTuple):
    """What the metric learns from one step s: z = γσs + (1 − γ)y takes the place of y."""

    s: jax.Array
    z: jax.Array
    gamma: jax.Array
    scale: jax.Array  # σ


class RobustDirection(Part):
    """E gets the update of `"bfgs"` or `"lbfgs"` with z, where γ is the least that gives zᵀs ≥ mσ·sᵀs and zᵀz ≤ Mσ·zᵀs.

    The scale σ is the curvature |z|/|s| of the step before, unless it is given. `scale=1` makes the bounds absolute.
    """

    def __init__(self, metric: Any = "bfgs", m: Any = 1e-10, M: Any = 1e10, scale: Any = None) -> None:
        secant = as_metric(metric)
        if not isinstance(secant, BFGS | LBFGS):
            raise ValueError(f"the robust direction needs the metric 'bfgs' or 'lbfgs', got {metric!r}")
        self.metric: Secant = secant
        self.m, self.M = between(m, "m", 0, 1), between(M, "M", 1)
        self.scale = None if scale is None else between(scale, "scale", 0)

    def pair(self, s: jax.Array, y: jax.Array, last: Pair) -> Pair:
        scale = self.scale
        if scale is None:
            scale = _curvature(last.s, last.z, _curvature(s, y, 1.0))
        gamma = least_gamma(s, y / scale, self.m, self.M)
        return Pair(s, blend(s, y, gamma, scale), gamma, jnp.asarray(scale, s.dtype))


def blend(s: Any, y: Any, gamma: Any, scale: Any) -> Any:
    return gamma * scale * s + (1 - gamma) * y


def _curvature(s: jax.Array, y: jax.Array, unknown: Any) -> jax.Array:
    size = jnp.sqrt(dot(y, y) / dot(s, s))
    return jnp.where((size > 0) & (size < jnp.inf), size, unknown)


def least_gamma(s: jax.Array, y: jax.Array, m: Any, M: Any) -> jax.Array:
    """The least γ for which z = γs + (1 − γ)y has zᵀs ≥ m·sᵀs and zᵀz ≤ M·zᵀs."""
    ss = dot(s, s)
    sy, yy = dot(s, y) / ss, dot(y, y) / ss
    # zᵀz − M·zᵀs = Mss·(aγ² − bγ + c); dividing by M keeps the squares below in range.
    a, b, c = (1 - 2 * sy + yy) / M, 1 - sy - 2 * (sy - yy) / M, yy / M - sy
    upper = jnp.where(c > 0, 2 * c / (b + jnp.sqrt(jnp.maximum(b**2 - 4 * a * c, 0))), 0)
    return jnp.maximum(upper, jnp.where(m > sy, (m - sy) / (1 - sy), 0))
