"""Metrics that keep only their last m pairs, in O(mn) memory."""

import functools
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from ..language.parameters import count
from ..numeric.arrays import LinearMap
from ..numeric.operators import Operator
from .secant import Secant, curvature_of, unit_step

PAIRS = 30
MAX_STORED = 2**30  # numbers in the steps of one metric
_POWER_STEPS = 8
_MOST_REACH = 2.0


class _Pairs(NamedTuple):
    """A ring of pairs. An empty place has ρ = 0."""

    s: jax.Array
    y: jax.Array
    rho: jax.Array  # 1/sᵀy
    scale: jax.Array  # an inverse curvature, from which the updates start
    oldest: jax.Array

    def in_order(self) -> jax.Array:
        size = len(self.rho)
        return (self.oldest + jnp.arange(size, dtype=jnp.uint32)) % size


def refuse_many(pairs: int, size: int) -> None:
    if pairs * max(size, pairs) > MAX_STORED:
        raise ValueError(f"{pairs} pairs of {size} entries are past the limit of 2**30 numbers; keep fewer pairs")


class LimitedMemory(Secant):
    memory: int = eqx.field(static=True, default=PAIRS)

    def __check_init__(self) -> None:
        count(self.memory, "memory", minimum=1)

    def empty(self, x: jax.Array, scale: jax.Array) -> _Pairs:
        refuse_many(self.memory, x.size)
        zeros = jnp.zeros((self.memory, x.size), x.dtype)
        return _Pairs(zeros, zeros, jnp.zeros(self.memory, x.dtype), scale, jnp.uint32(0))

    def restart(self, memory: _Pairs, gradient: jax.Array, wanted: jax.Array) -> _Pairs:
        # A pair with ρ = 0 has no effect, so the long vectors need no pass.
        scale = jnp.where(wanted, unit_step(gradient), memory.scale)
        return memory._replace(rho=jnp.where(wanted, 0, memory.rho), scale=scale)

    def update(self, memory: _Pairs, step: jax.Array, gradient_change: jax.Array) -> _Pairs:
        usable, sy, yy = curvature_of(step, gradient_change)
        place = memory.oldest

        def write(ring: jax.Array, new: jax.Array) -> jax.Array:
            return jax.lax.dynamic_update_index_in_dim(ring, jnp.where(usable, new, ring[place]), place, 0)

        s, y, rho = map(write, memory[:3], (step, gradient_change, 1 / sy))
        return _Pairs(s, y, rho, jnp.where(usable, sy / yy, memory.scale), (place + usable) % self.memory)


class LBFGS(LimitedMemory):
    """BFGS updates with the last pairs (s, y), from B⁻¹ = (sᵀy/yᵀy)·I for the newest. This is `metric="lbfgs"`.

    Args:
        memory: How many pairs to keep.

    Raises:
        ValueError: `memory` is below 1.

    Example:
        >>> import discretize, flows
        >>> method = discretize.ceqn(1, 0, metric=LBFGS(memory=5))
        >>> discretize.minimize(method, lambda x: 2 * x**2, 1.0).success
        True
    """

    def operator(self, memory: _Pairs) -> Operator:
        return Operator(functools.partial(_bfgs_product, memory), functools.partial(_two_loops, memory))


def _two_loops(pairs: _Pairs, v: jax.Array) -> jax.Array:
    """B⁻¹v. Each pass skips the empty places, which are most of the ring in a short run."""
    s, y, rho, scale, _ = pairs

    def back(v: jax.Array, i: jax.Array) -> tuple[jax.Array, jax.Array]:
        def remove(v: jax.Array) -> tuple[jax.Array, jax.Array]:
            weight = rho[i] * (s[i] @ v)
            return v - weight * y[i], weight

        return jax.lax.cond(rho[i] > 0, remove, lambda v: (v, rho[i]), v)

    def forth(v: jax.Array, pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        i, weight = pair

        def restore(v: jax.Array) -> jax.Array:
            return v + (weight - rho[i] * (y[i] @ v)) * s[i]

        return jax.lax.cond(rho[i] > 0, restore, lambda v: v, v), None

    order = pairs.in_order()
    v, weights = jax.lax.scan(back, v, order, reverse=True)
    return jax.lax.scan(forth, scale * v, (order, weights))[0]


def _bfgs_product(pairs: _Pairs, v: jax.Array) -> jax.Array:
    """Bv for B = I/scale + Σ (ρ y yᵀ − u uᵀ), where u is Bs/|s|_B for the B before that pair."""
    s, y, rho, scale, _ = pairs

    def times(v: jax.Array, u: jax.Array, weights: jax.Array) -> jax.Array:
        return v / scale + (weights * (y @ v)) @ y - (u @ v) @ u

    def add(known: tuple[jax.Array, jax.Array], i: jax.Array) -> tuple[tuple[jax.Array, jax.Array], None]:
        u, weights = known
        image = jnp.where(rho[i] > 0, times(s[i], u, weights), 0)
        square = s[i] @ image
        new = image / jnp.sqrt(jnp.where(square > 0, square, 1))
        return (u.at[i].set(new), weights.at[i].set(rho[i])), None

    (u, weights), _ = jax.lax.scan(add, (jnp.zeros_like(s), jnp.zeros_like(rho)), pairs.in_order())
    return times(v, u, weights)


class LSR1(LimitedMemory):
    """B⁻¹ ← B⁻¹ + rrᵀ/rᵀy with r = s − B⁻¹y, for the last pairs (s, y). This is `metric="lsr1"`.

    It starts from B⁻¹ = cI with c below the inverse curvature, and applies only updates that enlarge B⁻¹, so B is
    positive definite. 1/c is twice the largest yᵀy/sᵀy in memory or, with sampled pairs, twice a power-method
    estimate of the largest curvature. The newest pair goes first, and an update that another pair contradicts is
    skipped, since no later one could undo it.

    Args:
        memory: How many pairs to keep.

    Raises:
        ValueError: `memory` is below 1.

    Example:
        >>> import discretize, flows
        >>> method = discretize.ceqn(1, 0, metric=LSR1(memory=5))
        >>> discretize.minimize(method, lambda x: 2 * x**2, 1.0).success
        True
    """

    def update(self, memory: _Pairs, step: jax.Array, gradient_change: jax.Array) -> _Pairs:
        memory = super().update(memory, step, gradient_change)
        steepest = jnp.max(memory.rho * jnp.sum(memory.y**2, axis=1))
        return memory._replace(scale=1 / jnp.where(steepest > 0, steepest, 1 / memory.scale))

    def learn(self, hessian: LinearMap, directions: jax.Array) -> _Pairs:
        def power(v: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
            image = hessian(v)
            square = image @ image
            size = jnp.sqrt(jnp.where(square > 0, square, 1))
            return image / size, size

        sizes = jax.lax.scan(power, jnp.sum(directions, axis=0), length=_POWER_STEPS)[1]
        return super().learn(hessian, directions)._replace(scale=1 / sizes[-1])

    def operator(self, memory: _Pairs) -> Operator:
        c = memory.scale / 2

        def times(v: jax.Array, u: jax.Array) -> jax.Array:
            return c * v + (u @ v) @ u

        def add(known: tuple[jax.Array, jax.Array], i: jax.Array) -> tuple[tuple[jax.Array, jax.Array], None]:
            u, reach = known  # reach is yᵀB⁻¹y/sᵀy for each pair: at most 1 while B⁻¹ is below the inverse Hessian
            miss = memory.s[i] - times(memory.y[i], u)
            gain = miss @ memory.y[i]
            enlarges = gain * memory.rho[i] > jnp.finfo(gain.dtype).eps ** 0.5
            new = miss / jnp.sqrt(jnp.where(enlarges, gain, 1))
            after = reach + memory.rho * (memory.y @ new) ** 2
            taken = enlarges & (jnp.max(after) <= _MOST_REACH)
            return (u.at[i].set(jnp.where(taken, new, 0)), jnp.where(taken, after, reach)), None

        first = jnp.zeros_like(memory.s), c * memory.rho * jnp.sum(memory.y**2, axis=1)
        u = jax.lax.scan(add, first, memory.in_order(), reverse=True)[0][0]

        def apply(v: jax.Array) -> jax.Array:  # by Woodbury's identity
            return (v - jnp.linalg.solve(c * jnp.eye(len(u), dtype=u.dtype) + u @ u.T, u @ v) @ u) / c

        return Operator(apply, lambda v: times(v, u))
