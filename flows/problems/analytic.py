"""Objectives given by a formula."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from ..language.parameters import count, number
from .problem import Problem


def _diagonal_quadratic(x: jax.Array, spectrum: jax.Array) -> jax.Array:
    return jnp.sum(spectrum * x**2) / 2


def _rotated_quadratic(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return _half_form(x, matrix)


@jax.custom_jvp
def _half_form(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return x @ (matrix @ x) / 2


@functools.partial(_half_form.defjvp, symbolic_zeros=True)
def _half_form_slope(primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
    """The matrix is symmetric, so one product gives the value and the gradient."""
    (x, matrix), (x_change, matrix_change) = primals, tangents
    gradient = matrix @ x
    slope = jnp.zeros((), gradient.dtype) if isinstance(x_change, SymbolicZero) else gradient @ x_change
    if not isinstance(matrix_change, SymbolicZero):
        slope += x @ (matrix_change @ x) / 2
    return x @ gradient / 2, slope


def quadratic(spectrum: Any, *, seed: int | None = None) -> Problem:
    """xᵀAx/2, where A has the given eigenvalues. A is diagonal, or randomly rotated if a `seed` is given."""
    values = np.array(spectrum, dtype=float, ndmin=1)
    if values.ndim != 1 or not values.size or not np.all(np.isfinite(values) & (values >= 0)):
        raise ValueError(f"spectrum must be a list of finite, non-negative eigenvalues, got {spectrum!r}")
    function: Callable[..., jax.Array]
    function, data = _diagonal_quadratic, values
    if seed is not None:
        rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(values.size, values.size)))[0]
        root = np.sqrt(values)[:, None] * rotation
        function, data = _rotated_quadratic, root.T @ root
    mu, ones = float(values.min()), np.ones(values.size)
    return Problem(function, (data,), "quadratic", ones, 0 * ones, 0.0, mu or None, float(values.max()), mu or None)


def _rosenbrock(x: jax.Array) -> jax.Array:
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rosenbrock(n: int = 2) -> Problem:
    """The chained Rosenbrock function, from (−1.2, 1, −1.2, …)."""
    n = count(n, "n", minimum=2)
    return Problem(_rosenbrock, (), "rosenbrock", np.resize([-1.2, 1.0], n), np.ones(n), 0.0)


def _log_sum_exp(x: jax.Array, rows: jax.Array, offsets: jax.Array, smoothing: Any, mu: Any) -> jax.Array:
    return smoothing * jax.nn.logsumexp((rows @ x - offsets) / smoothing) + mu / 2 * jnp.sum(x**2)


def log_sum_exp(n: int = 10, terms: int = 50, *, smoothing: float = 1.0, mu: float = 0.01, seed: int = 0) -> Problem:
    """s·log Σ exp((aᵢᵀx − bᵢ)/s) + μ|x|²/2 for random aᵢ and bᵢ. The aᵢ are centred so that x* = 0."""
    n, terms = count(n, "n", minimum=1), count(terms, "terms", minimum=2)
    smoothing, mu = float(number(smoothing, "smoothing", positive=True)), float(number(mu, "mu", minimum=0))
    random = np.random.default_rng(seed)
    rows, offsets = random.normal(size=(terms, n)) / np.sqrt(n), random.normal(size=terms)
    total = np.logaddexp.reduce(-offsets / smoothing)
    rows -= np.exp(-offsets / smoothing - total) @ rows
    L = float(np.max(np.sum(rows**2, axis=1))) / smoothing + mu
    data, f_star = (rows, offsets, smoothing, mu), float(smoothing * total)
    return Problem(_log_sum_exp, data, "log_sum_exp", np.ones(n), np.zeros(n), f_star, mu or None, L, mu or None)


def _sine_bowl(x: jax.Array) -> jax.Array:
    square = jnp.sum(x**2)
    near = square < 1e-6  # |x| has no derivative at 0, but sin²|x| is a power series in |x|²
    small = jnp.where(near, square, 0)
    series = small - small**2 / 3 + 2 * small**3 / 45
    return square + 2 * jnp.where(near, series, jnp.sin(jnp.sqrt(jnp.where(near, 1, square))) ** 2)


def sine_bowl(n: int = 1) -> Problem:
    """|x|² + 2 sin²|x|, from |x| = 3: strongly quasiconvex, but not convex."""
    n = count(n, "n", minimum=1)
    return Problem(_sine_bowl, (), "sine_bowl", np.full(n, 3 / np.sqrt(n)), np.zeros(n), 0.0, L=6.0, gamma=0.5)


def _no_global_kappa(x: jax.Array) -> jax.Array:
    sin, cos = jnp.sin(x), jnp.cos(x)
    # 6 cos x − 6 is written as −12 sin²(x/2), which does not cancel near the minimiser.
    return jnp.sum(x**2 + x**4 / 4 - x**3 * sin - 3 * x**2 * cos + 6 * x * sin - 12 * jnp.sin(x / 2) ** 2)


def no_global_kappa() -> Problem:
    """The function of one variable with f' = 2x + x³(1 − cos x). It is strongly quasiconvex, but x·f'/f → 0 at 2πn."""
    return Problem(_no_global_kappa, (), "no_global_kappa", np.array([2 * np.pi]), np.zeros(1), 0.0, gamma=2.0)
