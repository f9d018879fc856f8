"""CEQN that finds its own θ and L."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from flows._xla.reductions import any_of, dot
from flows.language.printing import display, latex, prose
from flows.metrics import as_metric
from flows.numeric.objective import Objective
from flows.status import Status

from ..execution.interface import Iterate
from ..presets import ceqn
from .assembly import Assembled, between, choose, one_of
from .cubic_step import CubicSteps, promised_decrease, promised_slope
from .rounding import Extent

_MAX_TRIALS = 100
_LEAST_ALPHA = 1e-6
_RELATIVE_CUBIC = 0.01
_SHRINK = {"value": 0.1, "gradient": 0.75}


class _Memory(NamedTuple):
    metric: Any
    alpha: jax.Array
    largest_G: jax.Array
    extent: Extent


class _Trial(NamedTuple):
    x: jax.Array
    value: jax.Array
    gradient: jax.Array
    details: dict[str, jax.Array]
    accepted: jax.Array
    next_alpha: jax.Array
    stuck: jax.Array  # the step was too short to change x


class AdaptiveCEQN(Assembled):
    """See `adaptive_ceqn`."""

    name = "adaptive_ceqn"

    def __init__(self, metric: Any, test: str, alpha: Any, cubic: Any, grow: Any, shrink: Any) -> None:
        self.metric, self.test = as_metric(metric), one_of(test, "test", *_SHRINK)
        self.alpha, self.grow = between(alpha, "alpha", 0), between(grow, "grow", 1)
        self.cubic = None if cubic is None else between(cubic, "cubic", 0)
        self.shrink = _SHRINK[test] if shrink is None else between(shrink, "shrink", 0, 1, closed=True)

    def start(self, objective: Objective, x0: jax.Array) -> Iterate:
        value, gradient = objective.value_and_grad(x0)
        zero = jnp.zeros_like(value)
        memory = _Memory(self.metric.start(objective, x0, gradient), zero + self.alpha, zero, Extent.at(x0, value))
        details = _no_step(zero)
        return Iterate(x0, value, gradient, jnp.int32(Status.RUNNING.code), jnp.int32(1), memory, details, False)

    def step(self, objective: Objective, iterate: Iterate) -> Iterate:
        x, value, gradient, memory = iterate.x, iterate.value, iterate.gradient, iterate.memory
        operator = self.metric.at(memory.metric, objective, x)
        steps = CubicSteps(objective, gradient, operator)
        largest_G = jnp.maximum(memory.largest_G, steps.G)
        # L·G is a pure number, so this default does not depend on the scale of f.
        least_cubic = _RELATIVE_CUBIC / jnp.where(largest_G > 0, largest_G, 1) if self.cubic is None else self.cubic

        def attempt(last: _Trial) -> _Trial:
            alpha = last.next_alpha
            cubic = (1 + alpha) * jnp.sqrt(1 + alpha) * least_cubic
            step, eta = steps(1 + alpha, cubic)
            after, new_gradient = objective.value_and_grad(x + step)
            slopes = dot(gradient, step), dot(new_gradient, step)
            change = memory.extent.change(value, after, step, slopes)
            if self.test == "value":
                accepted = change <= -promised_decrease(eta, steps.G, cubic)
            else:  # on a nonconvex f the gradient test alone would let f rise
                G_next = jnp.sqrt(new_gradient @ operator.solve(new_gradient))
                accepted = (-slopes[1] >= promised_slope(G_next, alpha, cubic)) & (change <= 0)
            # θ must reach the curvature along the step. Going straight there saves trials.
            wanted = jnp.fmin(1.1 * 2 * (change - slopes[0]) / (eta * steps.G) ** 2, 10 * (1 + alpha))
            details = {"alpha": alpha, "cubic": cubic, "eta": eta, "trials": last.details["trials"] + 1}
            stuck = ~any_of(x + step != x)
            # Backing off until neither f nor the slope changes proves nothing: a wrong gradient does that.
            blind = jnp.abs(after - value) <= memory.extent.noise(value, step)
            blind &= (last.details["trials"] > 0) & (jnp.abs(slopes[1] - slopes[0]) < -1e-6 * slopes[0])
            accepted &= jnp.isfinite(slopes[1]) & ~(stuck | blind)
            next_alpha = jnp.maximum(self.grow * alpha, wanted - 1)
            return _Trial(x + step, after, new_gradient, details, accepted, next_alpha, stuck)

        def unfinished(trial: _Trial) -> jax.Array:
            return ~(trial.accepted | trial.stuck) & (trial.details["trials"] < _MAX_TRIALS)

        hopeless = iterate.settled | ~(steps.G > 0) | ~jnp.asarray(operator.positive)
        stay = _Trial(x, value, gradient, _no_step(jnp.zeros_like(value)), jnp.bool_(False), memory.alpha, hopeless)
        end = jax.lax.while_loop(unfinished, attempt, stay)
        trials, moved = end.details["trials"], end.accepted
        end = choose(moved, end, stay)
        settled = ~moved & memory.extent.is_settled(value, gradient, steps(1.0, least_cubic)[0])
        settled |= iterate.settled
        code = jnp.where(moved | settled, Status.RUNNING.code, Status.SEARCH_FAILED.code)
        code = jnp.where(operator.positive, code, Status.NOT_POSITIVE_DEFINITE.code).astype(jnp.int32)
        alpha = jnp.maximum(self.shrink * end.details["alpha"], jnp.minimum(_LEAST_ALPHA, self.alpha))
        learned = memory.metric
        if self.metric.has_history:
            learned = self.metric.update(learned, *damped_pair(end.x - x, gradient, end.gradient, end.details["eta"]))
        memory = _Memory(learned, alpha, largest_G, memory.extent.including(end.x, end.value))
        return Iterate(end.x, end.value, end.gradient, code, iterate.evaluations + trials, memory, end.details, settled)

    def _repr_latex_(self) -> str:
        rule = r"\theta = 1 + \alpha, \quad \mathrm{cubic} = (1 + \alpha)^{3/2} L_0"
        return display(latex(ceqn(1, 1).update), rule, prose(repr(self)))


def _no_step(zero: jax.Array) -> dict[str, jax.Array]:
    return {"alpha": zero, "cubic": zero, "eta": zero, "trials": jnp.int32(0)}


def damped_pair(step: Any, gradient: Any, new_gradient: Any, eta: Any) -> tuple[Any, Any]:
    """The pair that the metric learns from. No step is longer than B⁻¹∇f, so where f has no positive curvature
    the metric is told a fifth of its own, Bs = −η∇f: otherwise it would creep."""
    change = new_gradient - gradient
    return step, jnp.where(dot(step, change) > 0, change, -eta / 5 * gradient)


def adaptive_ceqn(
    metric: Any = "lbfgs",
    *,
    test: str = "value",
    alpha: Any = 0.1,
    cubic: Any = None,
    grow: Any = 2.0,
    shrink: Any = None,
) -> AdaptiveCEQN:
    """`ceqn` with θ = 1 + α and L = (1 + α)^1.5·cubic, where α grows until the step passes a test.

    `test` is `"value"` (f falls as promised) or `"gradient"` (the new gradient still points back). After a failed
    trial α is multiplied by at least `grow`, and after each step by `shrink`. `shrink=1` is the increase-only form,
    which the theory covers. `cubic` follows the scale of f unless it is given.
    """
    return AdaptiveCEQN(metric, test, alpha, cubic, grow, shrink)
