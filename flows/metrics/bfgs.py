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
    """Stores B⁻¹. Before an update it is scaled so that yᵀB⁻¹y = sᵀy: either way at the first pair, and afterwards
    only upwards, since BFGS is slow to mend an inverse that is too small."""

    def empty(self, x: jax.Array, scale: jax.Array) -> _Inverse:
        refuse_large(x.size, "the 'bfgs' metric")
        return _Inverse(scale * jnp.eye(x.size, dtype=x.dtype), jnp.bool_(True))

    def update(self, memory: _Inverse, step: jax.Array, gradient_change: jax.Array) -> _Inverse:
        usable, sy, _ = curvature_of(step, gradient_change)
        image = memory.matrix @ gradient_change
        length = dot(gradient_change, image)
        usable &= length > 0
        ratio = sy / jnp.where(usable, length, 1)
        scale = jnp.where(usable & (memory.fresh | (ratio > 1)), ratio, 1)
        w = jnp.where(usable, ((1 + scale / ratio) / 2 * step - scale * image) / sy, 0)
        return _Inverse(scale * memory.matrix + (jnp.outer(w, step) + jnp.outer(step, w)), memory.fresh & ~usable)

    def operator(self, memory: _Inverse) -> Operator:
        return Operator(lambda v: jnp.linalg.solve(memory.matrix, v), lambda v: memory.matrix @ v)
