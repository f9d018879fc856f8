"""Building a run's metric again, step by step, and measuring it."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from discretize.quasi_newton import rules
from discretize.quasi_newton.adaptive import damped_change
from discretize.quasi_newton.cubic_step import cubic_step
from discretize.quasi_newton.workings import work_out
from flows.display.progress import progress
from flows.metrics import Metric
from flows.numeric.arrays import Array, PyTree
from flows.numeric.objective import Objective
from flows.numeric.operators import Operator, matrix_of

from .base import Visited

MAX_SPECTRUM = 2000


class Measured(NamedTuple):
    """One row for each step."""

    step_length: np.ndarray  # ηG: the length in B of the step that θ and L ask for
    promised_decrease: np.ndarray  # what the value test asks of that step
    new_G: np.ndarray  # the length of the next gradient in B⁻¹
    distance: np.ndarray  # from x*, in B
    spectrum: np.ndarray | None  # the least and the greatest eigenvalue of B⁻¹∇²f; None past MAX_SPECTRUM variables


def replay(
    metric: Metric,
    objective: Objective,
    visited: Visited,
    theta: np.ndarray,
    cubic: np.ndarray,
    x_star: np.ndarray,
    *,
    damped: bool,
) -> Measured:
    """Measure each step in the metric that it had. If `damped`, the metric learns as in `adaptive_ceqn`."""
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
    memory: PyTree,
    points: jax.Array,
    gradients: jax.Array,
    theta: Array,
    cubic: Array,
    x_star: Array,
    *,
    damped: bool,
) -> tuple[PyTree, Measured]:
    """The metric's memory after one step, and that step's row."""
    (x, new_x), (gradient, new_gradient) = points, gradients
    operator = metric.at(memory, objective, x)
    known = {
        rules.B: operator,
        rules.gradient: gradient,
        rules.new_gradient: new_gradient,
        rules.theta: theta,
        rules.cubic: cubic,
    }
    evaluate = work_out(objective, known, cubic_step().G, cubic_step().eta, rules.STEP_LENGTH, rules.NEW_G)
    row = Measured._make(
        [
            evaluate(rules.step_length),
            evaluate(rules.VALUE_TEST.rhs),
            evaluate(rules.new_G),
            jnp.sqrt(jnp.maximum((x - x_star) @ operator.apply(x - x_star), 0)),
            _extreme_eigenvalues(objective, x, operator) if x.size <= MAX_SPECTRUM else None,
        ]
    )

    if metric.has_history:
        step, eta = new_x - x, evaluate(rules.eta)
        change = damped_change(step, gradient, new_gradient, eta) if damped else new_gradient - gradient
        memory = metric.update(memory, step, change)
    return memory, row


def _extreme_eigenvalues(objective: Objective, x: jax.Array, operator: Operator) -> jax.Array:
    """The least and the greatest of B⁻¹∇²f, which are those of Rᵀ∇²f·R for RRᵀ = B⁻¹."""
    weights, axes = jnp.linalg.eigh(matrix_of(operator.solve, x))
    root = axes * jnp.sqrt(jnp.maximum(weights, 0))
    # One column at a time: on sparse data the whole Hessian at once is several times slower.
    images = jax.lax.map(jax.linearize(objective.grad, x)[1], root.T)
    return jnp.linalg.eigvalsh(images @ root)[jnp.array([0, -1])]
