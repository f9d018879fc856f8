"""Objectives given by a formula."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from ..language.parameters import count, number
from ..numeric.arrays import Array, Scalar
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


def quadratic(spectrum: float | Sequence[float] | Array, *, seed: int | None = None) -> Problem:
    """f(x) = xᵀAx/2, from x0 = (1, …, 1).

    Args:
        spectrum: The eigenvalues of A.
        seed: If it is given, A is rotated at random. Otherwise A is diagonal.

    Returns:
        A `Problem` with x* = 0, whose `mu` and `L` are the least and the greatest eigenvalue.

    Raises:
        ValueError: `spectrum` is empty, or holds a number that is negative or not finite.

    Example:
        >>> quadratic([1, 10])
        quadratic(n=2, mu=1, L=10, gamma=1, f_star=0)
    """
    values = np.array(spectrum, dtype=float, ndmin=1)
    if values.ndim != 1 or not values.size or not np.all(np.isfinite(values) & (values >= 0)):
        raise ValueError(f"spectrum must be a list of finite, non-negative eigenvalues, got {spectrum!r}")
    function: Callable[..., jax.Array]
    function, data = _diagonal_quadratic, values
    if seed is not None:
        rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(values.size, values.size)))[0]
        root = np.sqrt(values)[:, None] * rotation
        function, data = _rotated_quadratic, root.T @ root
    mu, L = float(values.min()) or None, float(values.max())
    x0, x_star = np.ones(values.size), np.zeros(values.size)
    return Problem(function, (data,), "quadratic", x0, x_star, f_star=0.0, mu=mu, L=L, gamma=mu)


def _rosenbrock(x: jax.Array) -> jax.Array:
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def rosenbrock(n: int = 2) -> Problem:
    """The chained Rosenbrock function Σ 100(xᵢ₊₁ − xᵢ²)² + (1 − xᵢ)², from (−1.2, 1, −1.2, …).

    Args:
        n: The number of variables.

    Returns:
        A `Problem` with x* = (1, …, 1) and f* = 0.

    Raises:
        ValueError: `n` is below 2.

    Example:
        >>> problem = rosenbrock()
        >>> print(problem(problem.x0).round(6))
        24.2
    """
    n = count(n, "n", minimum=2)
    return Problem(_rosenbrock, (), "rosenbrock", np.resize([-1.2, 1.0], n), np.ones(n), 0.0)


def _log_sum_exp(x: jax.Array, rows: jax.Array, offsets: jax.Array, smoothing: Scalar, mu: Scalar) -> jax.Array:
    return smoothing * jax.nn.logsumexp((rows @ x - offsets) / smoothing) + mu / 2 * jnp.sum(x**2)


def log_sum_exp(n: int = 10, terms: int = 50, *, smoothing: float = 1.0, mu: float = 0.01, seed: int = 0) -> Problem:
    """f(x) = s·log Σ exp((aᵢᵀx − bᵢ)/s) + μ|x|²/2 for random aᵢ and bᵢ, from x0 = (1, …, 1).

    Args:
        n: The number of variables.
        terms: The number of planes aᵢᵀx − bᵢ.
        smoothing: s. The smaller it is, the closer the first term is to the maximum of the planes.
        mu: μ.
        seed: It fixes the aᵢ and bᵢ.

    Returns:
        A `Problem` with `f_star`, `mu` and an upper bound `L`. The aᵢ are centred so that x* = 0.

    Raises:
        ValueError: `n` is below 1, `terms` is below 2, `smoothing` is not positive or `mu` is negative.

    Example:
        >>> log_sum_exp(n=3).x_star
        array([0., 0., 0.])
    """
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
    """f(x) = |x|² + 2 sin²|x|, from |x0| = 3. It is strongly quasiconvex, but not convex.

    Args:
        n: The number of variables.

    Returns:
        A `Problem` with x* = 0.

    Raises:
        ValueError: `n` is below 1.

    Example:
        >>> sine_bowl()
        sine_bowl(n=1, L=6, gamma=0.5, f_star=0)
    """
    n = count(n, "n", minimum=1)
    return Problem(_sine_bowl, (), "sine_bowl", np.full(n, 3 / np.sqrt(n)), np.zeros(n), 0.0, L=6.0, gamma=0.5)


def _no_global_kappa(x: jax.Array) -> jax.Array:
    sin, cos = jnp.sin(x), jnp.cos(x)
    # 6 cos x − 6 is written as −12 sin²(x/2), which does not cancel near the minimiser.
    return jnp.sum(x**2 + x**4 / 4 - x**3 * sin - 3 * x**2 * cos + 6 * x * sin - 12 * jnp.sin(x / 2) ** 2)


def no_global_kappa() -> Problem:
    """The function of one variable with f' = 2x + x³(1 − cos x) and f(0) = 0, from x0 = 2π.

    It is strongly quasiconvex, but x·f'/f → 0 along x = 2πn, so no κ > 0 has x·f' ≥ κf everywhere.

    Returns:
        A `Problem` with x* = 0.

    Example:
        >>> no_global_kappa()
        no_global_kappa(n=1, gamma=2, f_star=0)
    """
    return Problem(_no_global_kappa, (), "no_global_kappa", np.array([2 * np.pi]), np.zeros(1), 0.0, gamma=2.0)
