"""CEQN that finds its own θ and L."""

import functools
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import sympy

from flows._xla.reductions import any_of, dot
from flows.language.kinds_of_values import MetricLike
from flows.language.printing import display, prose
from flows.metrics import Metric, as_metric
from flows.numeric.arrays import PyTree, RealLike, Scalar
from flows.numeric.objective import Objective
from flows.status import Status

from ..execution.interface import Iterate
from . import rules
from .assembly import Assembled, between, choose, one_of
from .cubic_step import cubic_step
from .rounding import Extent
from .workings import Known, line, work_out

_MAX_TRIALS = 100
_LEAST_ALPHA = 1e-6
_RELATIVE_CUBIC = 0.01
_SHRINK = {"value": 0.1, "gradient": 0.75}


class _Memory(NamedTuple):
    metric: PyTree
    alpha: jax.Array
    largest_G: jax.Array
    extent: Extent


class _Trial(NamedTuple):
    x: jax.Array
    value: jax.Array
    gradient: jax.Array
    details: dict[str, jax.Array]
    accepted: jax.Array
    next_alpha: jax.Array  # for the trial after this one
    stuck: jax.Array  # no further trial can change x


class AdaptiveCEQN(Assembled):
    """The solver that `discretize.adaptive_ceqn` returns, which describes the method and the errors.

    It describes the arguments too: `metric`, `test`, `alpha`, `cubic`, `grow` and `shrink`.

    Example:
        >>> import discretize
        >>> discretize.adaptive_ceqn(grow=3)
        adaptive_ceqn(metric='lbfgs', test='value', alpha=0.1, grow=3, shrink=0.1)
    """

    name = "adaptive_ceqn"

    metric: Metric
    test: str = eqx.field(static=True)
    alpha: Scalar
    grow: Scalar
    cubic: Scalar | None
    shrink: Scalar

    def __init__(
        self,
        metric: MetricLike,
        test: str,
        alpha: RealLike,
        cubic: RealLike | None,
        grow: RealLike,
        shrink: RealLike | None,
    ) -> None:
        self.metric = as_metric(metric)
        self.test = one_of(test, "test", *rules.CEQN_TESTS)
        self.alpha = between(alpha, "alpha", 0)
        self.grow = between(grow, "grow", 1)
        self.cubic = None if cubic is None else between(cubic, "cubic", 0)
        self.shrink = _SHRINK[test] if shrink is None else between(shrink, "shrink", 0, 1, closed=True)

    def start(self, objective: Objective, x0: jax.Array) -> Iterate:
        value, gradient = objective.value_and_grad(x0)
        zero = jnp.zeros_like(value)
        memory = _Memory(self.metric.start(objective, x0, gradient), zero + self.alpha, zero, Extent.at(x0, value))
        details = _no_step(zero)
        return Iterate(x0, value, gradient, jnp.int32(Status.RUNNING.code), jnp.int32(1), memory, details, False)

    def step(self, objective: Objective, iterate: Iterate) -> Iterate:
        memory: _Memory = iterate.memory

        # What all trials share, with the one solve for B⁻¹∇f.
        operator = self.metric.at(memory.metric, objective, iterate.x)
        shared = work_out(objective, {rules.gradient: iterate.gradient, rules.B: operator}, cubic_step().G)
        G = shared(rules.G)
        largest_G = jnp.maximum(memory.largest_G, G)
        least_cubic = self._least_cubic(largest_G)
        known = shared.known | {rules.least_cubic: least_cubic}

        # Raise α until a trial passes.
        hopeless = iterate.settled | ~(G > 0) | ~jnp.asarray(operator.positive)
        no_step = _no_step(jnp.zeros_like(iterate.value))
        stay = _Trial(iterate.x, iterate.value, iterate.gradient, no_step, jnp.bool_(False), memory.alpha, hopeless)
        last = jax.lax.while_loop(_needs_another, functools.partial(self._trial, objective, iterate, known), stay)
        moved, evaluations = last.accepted, iterate.evaluations + last.details["trials"]
        end = choose(moved, last, stay)

        # Staying is no failure if even the longest step, that of α = 0, promises nothing above rounding.
        longest = known | {rules.theta: 1.0, rules.cubic: least_cubic}
        longest_step = work_out(objective, longest, cubic_step().eta, cubic_step().s)(rules.s)
        settled = iterate.settled | (~moved & memory.extent.is_settled(iterate.value, iterate.gradient, longest_step))
        code = jnp.where(moved | settled, Status.RUNNING.code, Status.SEARCH_FAILED.code)
        code = jnp.where(operator.positive, code, Status.NOT_POSITIVE_DEFINITE.code).astype(jnp.int32)

        # Learn from the step.
        memory = _Memory(
            metric=self._updated_metric(iterate, end),
            alpha=self._next_alpha(objective, end.details["alpha"]),
            largest_G=largest_G,
            extent=memory.extent.including(end.x, end.value),
        )
        return Iterate(end.x, end.value, end.gradient, code, evaluations, memory, end.details, settled)

    def _least_cubic(self, largest_G: jax.Array) -> Scalar:
        if self.cubic is not None:
            return self.cubic
        # L·G is a pure number, so this default does not depend on the scale of f.
        return _RELATIVE_CUBIC / jnp.where(largest_G > 0, largest_G, 1)

    def _trial(self, objective: Objective, iterate: Iterate, shared: Known, last: _Trial) -> _Trial:
        extent: Extent = iterate.memory.extent

        # The step for this α.
        known = {**shared, rules.alpha: last.next_alpha, rules.grow: self.grow}
        proposed = work_out(objective, known, rules.THETA, rules.CUBIC, cubic_step().eta, cubic_step().s)
        step = proposed(rules.s)
        x = iterate.x + step

        # What f does there.
        value, gradient = objective.value_and_grad(x)
        slope, new_slope = dot(iterate.gradient, step), dot(gradient, step)
        observed = {
            rules.new_gradient: gradient,
            rules.slope: slope,
            rules.new_slope: new_slope,
            rules.decrease: -extent.change(iterate.value, value, step, (slope, new_slope)),
        }
        needed = [rules.NEW_G] if self.test == "gradient" else []
        evaluate = work_out(objective, proposed.known | observed, rules.STEP_LENGTH, rules.CURVATURE, *needed)

        # Backing off until neither f nor the slope changes proves nothing: a wrong gradient does that.
        backed_off = last.details["trials"] > 0
        same_value = jnp.abs(value - iterate.value) <= extent.noise(iterate.value, step)
        same_slope = jnp.abs(new_slope - slope) < -1e-6 * slope
        stuck = ~any_of(x != iterate.x)
        accepted = jnp.isfinite(new_slope) & ~stuck & ~(backed_off & same_value & same_slope)
        for test in rules.CEQN_TESTS[self.test].values():
            accepted &= evaluate(test)

        # Where f is undefined, α rises as far as the rule lets it.
        curvature = evaluate(rules.curvature)
        evaluate.known[rules.curvature] = jnp.where(jnp.isnan(curvature), jnp.inf, curvature)
        next_alpha = evaluate(rules.ALPHA_AFTER_FAILURE.rhs)

        # An α that made up for an earlier, far smaller B can be too large to move x. Then α starts afresh.
        outdated = stuck & ~backed_off & (last.next_alpha > self.alpha) & (self.shrink < 1)
        next_alpha = jnp.where(outdated, self.alpha, next_alpha)

        details = {symbol.name: evaluate(symbol) for symbol in (rules.alpha, rules.cubic, rules.eta)}
        details["trials"] = last.details["trials"] + 1
        return _Trial(x, value, gradient, details, accepted, next_alpha, stuck & ~outdated)

    def _next_alpha(self, objective: Objective, alpha: jax.Array) -> jax.Array:
        least = jnp.minimum(_LEAST_ALPHA, self.alpha)
        known = {rules.alpha: alpha, rules.shrink: self.shrink, rules.least_alpha: least}
        return work_out(objective, known, rules.ALPHA_AFTER_SUCCESS)(rules.next_alpha)

    def _updated_metric(self, start: Iterate, end: _Trial) -> PyTree:
        if not self.metric.has_history:
            return start.memory.metric
        step = end.x - start.x
        change = damped_change(step, start.gradient, end.gradient, end.details["eta"])
        return self.metric.update(start.memory.metric, step, change)

    def _repr_latex_(self) -> str:
        step = cubic_step()
        tests: list[sympy.Basic] = list(rules.CEQN_TESTS[self.test].values())
        if self.test == "gradient":
            tests.append(rules.NEW_G)
        return display(
            line(rules.STEP, rules.DECREASE),
            line(step.s, step.eta, step.G),
            line(rules.THETA, rules.CUBIC, rules.STEP_LENGTH),
            prose("accept if") + r"\ " + line(*tests),
            prose("then") + r"\ " + line(rules.ALPHA_AFTER_SUCCESS),
            prose("otherwise") + r"\ " + line(rules.ALPHA_AFTER_FAILURE, rules.CURVATURE),
            prose(repr(self)),
        )


def _needs_another(trial: _Trial) -> jax.Array:
    return ~(trial.accepted | trial.stuck) & (trial.details["trials"] < _MAX_TRIALS)


def _no_step(zero: jax.Array) -> dict[str, jax.Array]:
    return {"alpha": zero, "cubic": zero, "eta": zero, "trials": jnp.int32(0)}


def damped_change(step: jax.Array, gradient: jax.Array, new_gradient: jax.Array, eta: jax.Array) -> jax.Array:
    """The change of gradient that the metric learns from.

    No step is longer than B⁻¹∇f, so where f has no positive curvature the metric is told a fifth of its own,
    Bs = −η∇f: otherwise it would creep.
    """
    change = new_gradient - gradient
    return jnp.where(dot(step, change) > 0, change, -eta / 5 * gradient)


def adaptive_ceqn(
    metric: MetricLike = "lbfgs",
    *,
    test: str = "value",
    alpha: RealLike = 0.1,
    cubic: RealLike | None = None,
    grow: RealLike = 2.0,
    shrink: RealLike | None = None,
) -> AdaptiveCEQN:
    """`ceqn` with θ = 1 + α and L = (1 + α)^1.5·L₀, where α grows until the step passes a test.

    The step is x₊ = x − ηB⁻¹∇f, with η = 2/(θ + sqrt(θ² + 4LG)) and G the length of ∇f in the norm of B⁻¹.

    Args:
        metric: B, as a name such as `"lbfgs"` or `"hessian"`, a matrix, a function of x, or one of `flows.metrics`.
        test: `"value"` asks f to fall by ηG²/2 + L(ηG)³/6. `"gradient"` asks that f does not rise, and that
            ⟨∇f(x₊), x − x₊⟩ ≥ min(G₊²/4α, G₊^1.5/√(6L)).
        alpha: The first α, above 0.
        cubic: L₀, above 0. By default it is 0.01 over the largest G so far, which follows the scale of f.
        grow: The least factor on α after a failed trial, above 1. The curvature met may ask for more.
        shrink: The factor on α after each step, in (0, 1]. By default it is 0.1, or 0.75 with the gradient test.
            1 is the increase-only form, which the theory covers.

    Returns:
        A solver for `run`, `minimize` and the adapters. A run's `details` hold `alpha`, `cubic`, `eta` and `trials`.

    Raises:
        ValueError: The metric or the test is unknown, or a number is out of its range.
        TypeError: A number is not real.

    Example:
        >>> import discretize
        >>> result = discretize.minimize(discretize.adaptive_ceqn(), lambda x: (x - 3) ** 2, 0.0)
        >>> round(float(result.x), 6)
        3.0
    """
    return AdaptiveCEQN(metric, test, alpha, cubic, grow, shrink)
