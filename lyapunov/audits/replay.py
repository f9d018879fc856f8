"""Building a run's metric again, step by step, and measuring it."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from discretize.quasi_newton.adaptive import damped_pair
from discretize.quasi_newton.cubic_step import CubicSteps
from flows.display.progress import progress
from flows.metrics import Metric
from flows.numeric.objective import Objective
from flows.numeric.operators import matrix_of

from .base import Visited

MAX_SPECTRUM = 2000


class Measured(NamedTuple):
    G: Any  # the length of the gradient in B⁻¹
    G_next: Any  # that of the next gradient
    eta: Any
    distance: Any  # from x*, in B
    spectrum: Any  # the least and the greatest eigenvalue of B⁻¹∇²f; None past MAX_SPECTRUM variables


def replay(
    metric: Metric, objective: Objective, visited: Visited, theta: Any, cubic: Any, x_star: np.ndarray, *, damped: bool
) -> Measured:
    points, gradients = visited.points, visited.gradients
    memory, rows = metric.start(objective, jnp.asarray(points[0]), jnp.asarray(gradients[0])), []
    for k in progress(range(len(theta)), description="audit"):
        ends = points[k : k + 2], gradients[k : k + 2]
        memory, row = _measure(metric, objective, memory, *ends, theta[k], cubic[k], x_star, damped=damped)
        rows.append(row)
    if not rows:
        return Measured._make([*np.zeros((4, 0)), np.zeros((0, 2))])
    return jax.tree.map(lambda *column: np.array(column), *rows)


@functools.partial(jax.jit, static_argnames="damped")
def _measure(
    metric: Metric,
    objective: Objective,
    memory: Any,
    points: jax.Array,
    gradients: jax.Array,
    theta: Any,
    cubic: Any,
    x_star: jax.Array,
    *,
    damped: bool,
) -> tuple[Any, Measured]:
    x, step, (gradient, new_gradient) = points[0], points[1] - points[0], gradients
    operator = metric.at(memory, objective, x)
    steps = CubicSteps(objective, gradient, operator)
    eta, error, spectrum = steps(theta, cubic)[1], x - x_star, None
    if x.size <= MAX_SPECTRUM:
        weights, axes = jnp.linalg.eigh(matrix_of(operator.solve, x))
        root = axes * jnp.sqrt(jnp.maximum(weights, 0))
        # One column at a time: on sparse data the whole Hessian at once is several times slower.
        images = jax.lax.map(jax.linearize(objective.grad, x)[1], root.T)
        spectrum = jnp.linalg.eigvalsh(images @ root)[jnp.array([0, -1])]
    squares = jnp.stack([new_gradient @ operator.solve(new_gradient), error @ operator.apply(error)])
    G_next, distance = jnp.sqrt(jnp.maximum(squares, 0))
    if metric.has_history:
        pair = damped_pair(step, gradient, new_gradient, eta) if damped else (step, new_gradient - gradient)
        memory = metric.update(memory, *pair)
    return memory, Measured(steps.G, G_next, eta, distance, spectrum)
