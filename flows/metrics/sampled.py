"""Quasi-Newton metrics whose pairs are sampled at the current point."""

import dataclasses
import functools
from typing import NamedTuple

import equinox as eqx
import jax

from ..language.parameters import count
from ..numeric.objective import Objective
from ..numeric.operators import Operator
from .base import Metric
from .bfgs import BFGS
from .limited import LBFGS, LSR1, PAIRS, LimitedMemory, refuse_many
from .secant import Secant

FROM_PAIRS: dict[str, Secant] = {"bfgs": BFGS(), "lbfgs": LBFGS(), "lsr1": LSR1()}


class _Draw(NamedTuple):
    key: jax.Array
    directions: jax.Array


class Sampled(Metric):
    """A quasi-Newton metric that is built afresh at each x, from pairs (s, ∇²f(x)s) with random s.

    The directions are fixed, so B is a function of x and a flow can use it. This is `metric="sampled_lbfgs"` and so on.

    Args:
        metric: "bfgs", "lbfgs" or "lsr1", or such a metric.
        pairs: How many directions to draw. By default it is the memory of a limited-memory metric, and otherwise 30.
        seed: It fixes the directions.
        resample: Whether each step draws new directions. Then only a method can use the metric.

    Raises:
        ValueError: `metric` is not built from pairs, `pairs` is below 1, or `seed` is negative.

    Example:
        >>> sampled = Sampled("lsr1", pairs=5)
        >>> sampled.metric, sampled.has_history
        (LSR1(memory=5), False)
    """

    metric: Secant
    seed: int
    pairs: int = eqx.field(static=True)
    resample: bool = eqx.field(static=True)

    def __init__(
        self, metric: str | Secant = "lbfgs", pairs: int | None = None, *, seed: int = 0, resample: bool = False
    ) -> None:
        secant = FROM_PAIRS.get(metric) if isinstance(metric, str) else metric
        if not isinstance(secant, Secant):
            raise ValueError(f"only 'bfgs', 'lbfgs' and 'lsr1' are built from pairs, got the metric {metric!r}")
        self.pairs = getattr(secant, "memory", PAIRS) if pairs is None else count(pairs, "pairs", minimum=1)
        self.metric = dataclasses.replace(secant, memory=self.pairs) if isinstance(secant, LimitedMemory) else secant
        self.seed, self.resample = count(seed, "seed"), bool(resample)

    @property
    def has_history(self) -> bool:
        return self.resample

    def start(self, objective: Objective, x: jax.Array, gradient: jax.Array | None) -> _Draw:
        refuse_many(self.pairs, x.size)
        return self._draw(jax.random.PRNGKey(self.seed), x)

    def update(self, memory: _Draw, step: jax.Array, gradient_change: jax.Array) -> _Draw:
        return self._draw(memory.key, step)

    def at(self, memory: _Draw, objective: Objective, x: jax.Array) -> Operator:
        return self.metric.operator(self.metric.learn(functools.partial(objective.hvp, x), memory.directions))

    def _draw(self, key: jax.Array, like: jax.Array) -> _Draw:
        later, now = jax.random.split(key)
        # Drawn in float32, so that a seed means the same directions in either precision.
        return _Draw(later, jax.random.normal(now, (self.pairs, like.size), "float32").astype(like.dtype))
