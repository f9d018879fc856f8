"""The objectives of the benchmarks, each with the NumPy derivatives that a SciPy user would write."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.special

from flows import problems

SIZES = (2, 100, 10_000)


class Case(NamedTuple):
    name: str
    problem: problems.Problem
    x0: np.ndarray
    gradient: Callable[..., Any]
    hessian_product: Callable[..., Any]
    hessian: Callable[..., Any]

    @property
    def label(self) -> str:
        return f"{self.name}, n = {self.x0.size}"


def rosenbrock(n: int) -> Case:
    problem = problems.rosenbrock(n)

    # scipy.optimize.rosen_der and rosen_hess_prod check their arguments, which would slow the peer.
    def gradient(x):
        bend, result = x[1:] - x[:-1] ** 2, np.zeros(n)
        result[:-1] = -400 * x[:-1] * bend - 2 * (1 - x[:-1])
        result[1:] += 200 * bend
        return result

    def product(x, v):
        change, result = v[1:] - 2 * x[:-1] * v[:-1], np.zeros(n)
        result[:-1] = (2 - 400 * (x[1:] - x[:-1] ** 2)) * v[:-1] - 400 * x[:-1] * change
        result[1:] += 200 * change
        return result

    return Case("Rosenbrock", problem, problem.x0, gradient, product, scipy.optimize.rosen_hess)


def quadratic(n: int, spectrum: tuple[float, float] = (0.1, 100)) -> Case:
    """Rotated, unless the matrix would be huge."""
    problem = problems.quadratic(np.geomspace(*spectrum, n), seed=0 if n <= 100 else None)
    (data,) = problem.data
    matrix = data if data.ndim == 2 else None
    apply = (lambda v: data * v) if matrix is None else matrix.dot
    name = f"quadratic, condition {spectrum[1] / spectrum[0]:.0e}"
    return Case(name, problem, problem.x0, apply, lambda x, v: apply(v), lambda x: matrix)


def log_sum_exp(n: int) -> Case:
    problem = problems.log_sum_exp(n, smoothing=0.1)
    rows, offsets, smoothing, mu = problem.data

    def weights(x):
        exponents = (rows @ x - offsets) / smoothing
        terms = np.exp(exponents - exponents.max())
        return terms / terms.sum()

    def product(x, v):
        p, along = weights(x), rows @ v
        return rows.T @ (p * (along - p @ along)) / smoothing + mu * v

    def hessian(x):
        p = weights(x)
        return rows.T @ (np.diag(p) - np.outer(p, p)) @ rows / smoothing + mu * np.eye(n)

    return Case("log-sum-exp", problem, problem.x0, lambda x: rows.T @ weights(x) + mu * x, product, hessian)


def logistic(n: int) -> Case:
    random, examples, l2 = np.random.default_rng(0), 100, 1e-2
    features = random.normal(size=(examples, n)) * 10 / np.sqrt(n)
    signs = np.sign(features @ random.normal(size=n) + 3 * random.normal(size=examples))
    rows = signs[:, None] * features

    def bends(x):
        p = scipy.special.expit(rows @ x)
        return p * (1 - p) / examples

    return Case(
        "logistic",
        problems.logistic_regression(features, signs, l2=l2),
        np.ones(n),
        lambda x: l2 * x - rows.T @ scipy.special.expit(-(rows @ x)) / examples,
        lambda x, v: rows.T @ (bends(x) * (rows @ v)) + l2 * v,
        lambda x: (rows.T * bends(x)) @ rows + l2 * np.eye(n),
    )


def cases(sizes: tuple[int, ...] = SIZES) -> Iterator[Case]:
    return (make(n) for n in sizes for make in (rosenbrock, quadratic, log_sum_exp, logistic))
