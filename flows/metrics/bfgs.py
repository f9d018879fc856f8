"""The dense BFGS metric."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from .._xla.reductions import dot
from ..numeric.operators import Operator
from .dense import refuse_large
from .secant import Secant, curvature_of


class _Inverse(NamedTuple):
    matrix: jax.Array
    fresh: jax.Array  # no pair has set its scale yet


class BFGS(Secant):
    """B⁻¹ ← (I − ρsyᵀ) B⁻¹ (I − ρysᵀ) + ρssᵀ with ρ = 1/sᵀy, for each step s and its change of gradient y.

    This is `metric="bfgs"`. It stores B⁻¹, so a run on more than 10,000 variables raises `ValueError`. Before an update
    B⁻¹ is scaled so that yᵀB⁻¹y = sᵀy: either way at the first pair, and afterwards only upwards, since BFGS is slow
    to mend an inverse that is too small.

    Example:
        >>> import discretize, flows
        >>> method = discretize.ceqn(1, 0, metric=BFGS())
        >>> discretize.minimize(method, lambda x: 2 * x**2, 1.0).success
        True
    """

    def empty(self, x: jax.Array, scale: jax.Array) -> _Inverse:
        refuse_large(x.size, "the 'bfgs' metric")
        return _Inverse(scale * jnp.eye(x.size, dtype=x.dtype), jnp.bool_(True))

    def update(self, memory: _Inverse, step: jax.Array, gradient_change: jax.Array) -> _Inverse:
        usable, sy, _ = curvature_of(step, gradient_change)
        image = memory.matrix @ gradient_change
        length = dot(gradient_change, image)  # yᵀB⁻¹y
        usable &= length > 0

        ratio = sy / jnp.where(usable, length, 1)
        scale = jnp.where(usable & (memory.fresh | (ratio > 1)), ratio, 1)

        # Multiplied out, the update of the scaled matrix is wsᵀ + swᵀ.
        w = jnp.where(usable, ((1 + scale / ratio) / 2 * step - scale * image) / sy, 0)
        return _Inverse(scale * memory.matrix + (jnp.outer(w, step) + jnp.outer(step, w)), memory.fresh & ~usable)

    def operator(self, memory: _Inverse) -> Operator:
        return Operator(lambda v: jnp.linalg.solve(memory.matrix, v), lambda v: memory.matrix @ v)
