"""Objectives and answers that owe nothing to the library."""

import jax.numpy as jnp
import numpy as np
import scipy.linalg


def bowl(x, curvature=1.0, centre=0.0, offset=0.0):
    return jnp.sum(curvature * (x - centre) ** 2) / 2 + offset


def wavy(x):
    return jnp.sum(x**2 + 2 * jnp.sin(x) ** 2)


def wavy_gradient(x):
    return 2 * x + 2 * np.sin(2 * x)


def damped_oscillator(curvatures, alpha, beta, ts, x0=1.0, v0=0.0):
    """x(t) of x'' + (alpha + beta·l) x' + l x = 0 for each curvature l, by the matrix exponential."""
    matrices = np.array([[[0, 1], [-c, -alpha - beta * c]] for c in curvatures], float)
    flows = scipy.linalg.expm(np.asarray(ts)[:, None, None, None] * matrices)
    return flows[..., 0, 0] * x0 + flows[..., 0, 1] * v0


def inertial_loop(gradient, x0, steps, step, momentum, correction=0.0, ahead=False):
    """Heavy ball, or Nesterov if `ahead`. `momentum` may be a function of k."""
    points = [np.array(x0, float)] * 2
    for k in range(steps):
        before, now = points[-2:]
        weight = momentum(k) if callable(momentum) else momentum
        y = now + weight * (now - before) - correction * (gradient(now) - gradient(before))
        points.append(y - step * gradient(y if ahead else now))
    return np.array(points[1:])
