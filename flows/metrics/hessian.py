"""The Hessian as the metric."""

import functools

import jax
import jax.numpy as jnp

from ..numeric.arrays import LinearMap
from ..numeric.conjugate_gradients import conjugate_gradients
from ..numeric.objective import Objective
from ..numeric.operators import DENSE_LIMIT, Operator
from .base import Metric
from .dense import dense_operator


class Hessian(Metric):
    """B = ∇²f(x), which is `metric="hessian"`. A run stops where it is not positive definite.

    Past 512 variables it is never formed. Conjugate gradients solve with it, and it counts as positive
    definite if they meet only positive curvature on their way to the Newton step.

    Example:
        >>> import flows
        >>> flow = flows.cubic_quasi_newton(1, 0, metric=Hessian())  # ∇²f x' = −∇f
        >>> print(flows.simulate(flow, lambda x: 50 * x**2, 1.0, t1=1).x.round(3))
        0.368
    """

    def at(self, memory: None, objective: Objective, x: jax.Array) -> Operator:
        if x.size <= DENSE_LIMIT:
            return dense_operator(objective.hessian(x))
        fixed = jax.lax.stop_gradient
        held, point = fixed(objective), fixed(x)
        gradient = _normalised(held.grad(point))[0]
        newton, positive = _solve_unit(functools.partial(held.hvp, point), gradient, jnp.zeros_like(x))

        def solve(apply: LinearMap, b: jax.Array) -> jax.Array:
            # b is mostly a multiple of the gradient, and then this guess is already the answer.
            b, size = _normalised(b)
            return size * _solve_unit(apply, b, (gradient @ b) * newton)[0]

        apply = functools.partial(objective.hvp, x)
        return Operator(apply, lambda b: jax.lax.custom_linear_solve(apply, b, solve, symmetric=True), positive)


def _normalised(v: jax.Array) -> tuple[jax.Array, jax.Array]:
    size = jnp.linalg.norm(v)
    return v / jnp.where(size > 0, size, 1), size


def _solve_unit(apply: LinearMap, b: jax.Array, guess: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The solution for a unit vector b, or NaN, and whether each curvature met was positive."""
    enough = jnp.finfo(b.dtype).eps ** 1.25  # of the squared residual
    last = conjugate_gradients(apply, b, guess, enough)
    return jnp.where(last.squared_residual <= enough, last.solution, jnp.nan), last.curvature > 0
