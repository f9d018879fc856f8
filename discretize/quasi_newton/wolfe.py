"""The search for a point on a path that meets the arc-Wolfe conditions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from flows._xla.reductions import dot
from flows.language.parameters import is_traced
from flows.numeric.arrays import Integer, RealLike, Scalar
from flows.numeric.evaluation import Evaluator
from flows.numeric.growth import Limits
from flows.numeric.objective import Objective

from ..execution.interface import Iterate
from . import rules
from .assembly import Part, between, choose
from .paths import SearchPath
from .rounding import Extent

MAX_TRIALS = 30


class Course(NamedTuple):
    """Where one search goes, and for how long."""

    path: SearchPath
    d: jax.Array
    d_dot: jax.Array
    first_length: jax.Array
    most_trials: Integer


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


class _End(NamedTuple):
    """One end of the bracket."""

    length: jax.Array
    change: jax.Array  # of f
    slope: jax.Array  # per unit of length


class _Search(NamedTuple):
    found: Found
    low: _End  # f fell enough here, but is still steep
    high: _End  # f did not fall enough; its length is infinite until there is such a point
    next_length: jax.Array
    over: jax.Array


class ArcWolfe(Part):
    """The search that accepts x(a) if f(x(a)) ≤ f(x) + c1·a·∇f(x)ᵀd and ∇f(x(a))ᵀx'(a) ≥ c2·∇f(x)ᵀd.

    The tangent of an arc can vanish, so the second test is made along the chord too. Where f is flat to rounding,
    its change is judged by the slopes at the two ends.

    Args:
        c1: The share of the predicted decrease that f must reach, in (0, 0.3).
        c2: The share of the first slope that may remain, in (c1, 1).

    Raises:
        ValueError: A number is out of its range.

    Example:
        >>> from discretize.quasi_newton import ArcWolfe
        >>> ArcWolfe(c2=0.9)
        ArcWolfe(c1=0.0001, c2=0.9)
    """

    c1: Scalar
    c2: Scalar

    def __init__(self, c1: RealLike = 1e-4, c2: RealLike = 0.7) -> None:
        # At a = π/2 the Newton step on a quadratic passes the first test only if c1 < 1/π.
        self.c1 = between(c1, "c1", 0, 0.3)
        self.c2 = between(c2, "c2", 0 if is_traced(self.c1) else self.c1, 1)

    def search(self, objective: Objective, start: Iterate, extent: Extent, course: Course) -> Found:
        """The first point of the course from `start` that passes, or else the last one tried.

        `extent` says how large the rounding of the `objective` may be.
        """
        first_slope = dot(start.gradient, course.d)
        limits = Limits.at(extent.x[None], extent.value, start.gradient)

        def trial(state: _Search) -> _Search:
            # What f does at the next length.
            length = state.next_length
            place = course.path.at(objective, length, course.d, course.d_dot)
            x = start.x + place.step
            value, gradient = objective.value_and_grad(x)
            slope, new_slope = length * first_slope, dot(gradient, place.step)  # ∇fᵀḋ = 0 at the start
            here = _End(length, extent.change(start.value, value, place.step, (slope, new_slope)), new_slope / length)

            # The conditions.
            observed = {
                rules.a: course.path.full_step * length,  # a bound on a, which needs no arcsine and asks for more
                rules.decrease: -here.change,
                rules.first_slope: first_slope,
                rules.tangent_slope: dot(gradient, place.tangent),
                rules.slope: slope,
                rules.new_slope: new_slope,
            }
            holds = Evaluator(objective, observed | {rules.c1: self.c1, rules.c2: self.c2})
            decreased = holds(rules.SUFFICIENT_DECREASE) & jnp.isfinite(here.slope)
            accepted = decreased & holds(rules.TANGENT_SLOPE) & holds(rules.CHORD_SLOPE)

            # The point replaces one end of the bracket.
            low = choose(decreased, here, state.low)
            high = choose(decreased, state.high, here)

            # Whether to stop, and otherwise where to go.
            trials = state.found.trials + 1
            plunged = (value < 0) & limits.are_passed(x, value)
            never_turned = (high.length == jnp.inf) & (trials >= MAX_TRIALS)
            unbounded = ~accepted & (plunged | never_turned)
            # If f falls ever faster towards a wall, the point is just before it, and halving may need every bit.
            most_trials = jnp.where(low.slope < 2 * first_slope, 3, 1) * course.most_trials
            over = accepted | unbounded | (trials >= most_trials)
            next_length = jax.lax.cond(over, lambda *_: length, _next_length, state.low, low, high)
            return _Search(Found(x, value, gradient, length, trials, accepted, unbounded), low, high, next_length, over)

        zero = jnp.zeros_like(first_slope)
        first = _Search(
            found=Found.nothing(start),
            low=_End(zero, zero, first_slope),
            high=_End(zero + jnp.inf, zero, zero),
            next_length=course.first_length,
            over=~(first_slope < 0),
        )
        return jax.lax.while_loop(lambda state: ~state.over, trial, first).found


def _next_length(earlier_low: _End, low: _End, high: _End) -> jax.Array:
    """The minimiser of the cubic through two ends, kept well inside the bracket, or well beyond an open one."""
    is_open = high.length == jnp.inf
    near, far = choose(is_open, (earlier_low, low), (low, high))
    width, share = far.length - near.length, _cubic_minimiser(near, far)

    extrapolated = jnp.clip(near.length + share * width, 2 * far.length, 100 * far.length)
    beyond = jnp.where(share > 1, extrapolated, 10 * far.length)

    # Where the cubic cannot see the wall ahead, short advances would use up the trials, so the bracket is halved.
    unseen_wall = (low.slope < earlier_low.slope) | ~jnp.isfinite(share)
    from_start = jnp.where(jnp.isfinite(share), jnp.clip(share, 0.03, 0.9), 0.1)
    share_inside = jnp.where(low.length == 0, from_start, jnp.where(unseen_wall, 0.5, jnp.clip(share, 0.1, 0.9)))
    return jnp.where(is_open, beyond, near.length + share_inside * width)


def _cubic_minimiser(near: _End, far: _End) -> jax.Array:
    """Where the cubic with the values and slopes of both ends is least: 0 is `near`, 1 is `far`, and NaN nowhere."""
    mixed = near.slope + far.slope - 3 * (far.change - near.change) / (far.length - near.length)
    root = jnp.sqrt(mixed**2 - near.slope * far.slope)
    return 1 - (far.slope + root - mixed) / (far.slope - near.slope + 2 * root)
