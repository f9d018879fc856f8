"""The search for a point on a path that meets the arc-Wolfe conditions."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from flows._xla.reductions import dot
from flows.language.parameters import is_traced
from flows.numeric.growth import Limits
from flows.numeric.objective import Objective

from ..execution.interface import Iterate
from .assembly import Part, between, choose
from .paths import Path
from .rounding import Extent

MAX_TRIALS = 30


class _End(NamedTuple):
    """One end of the bracket."""

    length: jax.Array
    change: jax.Array  # of f
    slope: jax.Array  # per unit of length


class Found(NamedTuple):
    """The last point tried."""

    x: jax.Array
    value: jax.Array
    gradient: jax.Array
    length: jax.Array
    trials: jax.Array
    accepted: jax.Array
    unbounded: jax.Array  # f fell steeply however far the search went

    @classmethod
    def nothing(cls, iterate: Iterate) -> "Found":
        no = jnp.bool_(False)
        return cls(iterate.x, iterate.value, iterate.gradient, jnp.zeros_like(iterate.value), jnp.int32(0), no, no)


class _Search(NamedTuple):
    found: Found
    low: _End
    high: _End
    next_length: jax.Array
    over: jax.Array


class ArcWolfe(Part):
    """Accepts x(a) if f(x(a)) ≤ f(x) + c1·a·∇f(x)ᵀd and ∇f(x(a))ᵀx'(a) ≥ c2·∇f(x)ᵀd.

    The tangent of an arc can vanish, so the second test is made along the chord too. Where f is flat to rounding,
    its change is judged by the slopes at the two ends.
    """

    def __init__(self, c1: Any = 1e-4, c2: Any = 0.7) -> None:
        # At a = π/2 the Newton step on a quadratic passes the first test only if c1 < 1/π.
        self.c1 = between(c1, "c1", 0, 0.3)
        self.c2 = between(c2, "c2", 0 if is_traced(self.c1) else self.c1, 1)

    def search(
        self,
        objective: Objective,
        start: Iterate,
        extent: Extent,
        path: Path,
        directions: tuple[jax.Array, jax.Array],
        first_length: jax.Array,
        most_trials: Any,
    ) -> Found:
        d, d_dot = directions
        descent, limits = dot(start.gradient, d), Limits.at(extent.x[None], extent.value, start.gradient)

        def attempt(state: _Search) -> _Search:
            length = state.next_length
            step, tangent, *_ = path.at(objective, length, d, d_dot)
            x = start.x + step
            value, gradient = objective.value_and_grad(x)
            slopes = length * descent, dot(gradient, step)  # ∇fᵀḋ = 0 at the start
            here = _End(length, extent.change(start.value, value, step, slopes), slopes[1] / length)
            decreased = (here.change <= self.c1 * path.full_step * slopes[0]) & jnp.isfinite(here.slope)
            flattened = jnp.minimum(here.slope, dot(gradient, tangent)) >= self.c2 * descent
            low, high = choose(decreased, here, state.low), choose(decreased, state.high, here)
            trials, still_open = state.found.trials + 1, high.length == jnp.inf
            accepted = decreased & flattened
            plunged = (value < 0) & limits.are_passed(x, value)
            unbounded = ~accepted & (plunged | (still_open & (trials >= MAX_TRIALS)))
            over = accepted | unbounded | (trials >= most_trials)
            following = jax.lax.cond(over, lambda *_: length, _next_length, state.low, low, high)
            return _Search(Found(x, value, gradient, length, trials, accepted, unbounded), low, high, following, over)

        zero = jnp.zeros_like(descent)
        ends = _End(zero, zero, descent), _End(zero + jnp.inf, zero, zero)
        first = _Search(Found.nothing(start), *ends, first_length, ~(descent < 0))
        return jax.lax.while_loop(lambda state: ~state.over, attempt, first).found


def _next_length(earlier: _End, low: _End, high: _End) -> jax.Array:
    """The minimiser of the cubic through two ends, kept well inside the bracket, or well beyond an open one."""
    beyond = high.length == jnp.inf
    near, far = choose(beyond, (earlier, low), (low, high))
    width = far.length - near.length
    mixed = near.slope + far.slope - 3 * (far.change - near.change) / width
    root = jnp.sqrt(mixed**2 - near.slope * far.slope)
    share = 1 - (far.slope + root - mixed) / (far.slope - near.slope + 2 * root)
    outside = jnp.where(
        share > 1, jnp.clip(near.length + share * width, 2 * far.length, 100 * far.length), 10 * far.length
    )
    inside = jnp.where(jnp.isfinite(share), jnp.clip(share, jnp.where(near.length == 0, 0.03, 0.1), 0.9), 0.1)
    return jnp.where(beyond, outside, near.length + inside * width)
