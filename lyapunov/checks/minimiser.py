"""The minimiser that energies are measured from, and how finely f can be resolved there."""

from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.optimize
from scipy.sparse.linalg import LinearOperator, minres

from flows.objective import Objective

EPS = float(np.finfo(float).eps)

value_and_grad = jax.jit(Objective.value_and_grad)
_hvp = jax.jit(Objective.hvp)


class Minimiser(NamedTuple):
    x: np.ndarray
    value: float
    x_error: float  # of x itself
    x_noise: float  # a move shorter than this can be rounding
    f_noise: float  # so can a change of f smaller than this


def locate(objective: Objective, points: np.ndarray, values: np.ndarray, x_star: Any, f_star: Any) -> Minimiser:
    if x_star is None:
        x, error = _search(objective, points[np.argmin(values)], points[0])
        _refuse_saddle(objective, x, points[0])
    else:
        x, error = objective.layout.flatten(x_star, "x_star"), 0.0
    value = float(value_and_grad(objective, x)[0])
    if not np.isfinite(value):
        raise ValueError(f"f is {value} at x_star = {np.array2string(x, threshold=8)}; give the minimiser, or none")
    x_noise, f_noise = _noise(objective, x, points[0] - x, abs(values[0] - value))
    return Minimiser(x, value if f_star is None else f_star, error, x_noise, f_noise + EPS * abs(value))


def _evaluate(objective: Objective, x: np.ndarray) -> tuple[float, np.ndarray]:
    value, gradient = value_and_grad(objective, x)
    return float(value), np.array(gradient)


def _search(objective: Objective, best: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, float]:
    """Descend from the best visited point, then polish with Newton steps, which work where f is flat to rounding."""
    slope = np.abs(_evaluate(objective, best)[1]).max()
    steepest = max(slope, np.abs(_evaluate(objective, first)[1]).max())
    if slope == 0:
        return best, 0.0

    def scaled(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _evaluate(objective, x)
        return (value / slope, gradient / slope) if np.isfinite(value) else (np.inf, np.zeros_like(x))

    options = {"ftol": 0, "gtol": 1e-10 * steepest / slope, "maxiter": 20_000, "maxfun": 40_000}
    with np.errstate(all="ignore"):
        x = scipy.optimize.minimize(scaled, best, jac=True, method="L-BFGS-B", options=options).x
        gradient, step = _evaluate(objective, x)[1], np.zeros_like(x)
        for _ in range(100):
            if not 0 < (size := np.abs(gradient).max()) < np.inf:
                step = np.zeros_like(x)
                break
            hessian = LinearOperator(
                (x.size, x.size), lambda v, x=x: np.array(_hvp(objective, x, v.ravel())), dtype=float
            )
            step = size * minres(hessian, -gradient / size, rtol=1e-10, maxiter=2000)[0]
            value, trial = _evaluate(objective, x + step)
            if not (np.isfinite(value) and np.abs(trial).max() < 0.9 * size):
                break
            x, gradient = x + step, trial
            if np.abs(step).max() <= EPS * np.abs(first - x).max():
                break
    error, size = np.abs(step).max(), np.abs(gradient).max()
    if not (size <= 1e-9 * steepest or 0 < error <= 1e-12 * np.abs(x).max() < 1e3 * max(np.abs(best).max(), 1)):
        raise ValueError(
            f"found no minimiser of f near the trajectory (the gradient stays at {size:.3g}); pass x_star= if f has one"
        )
    return x, float(error) if np.isfinite(error) else 0.0


def _refuse_saddle(objective: Objective, x: np.ndarray, first: np.ndarray) -> None:
    """A run can converge to a saddle. Negative curvature shows in a small Krylov space of the Hessian."""
    basis, images = np.empty((0, x.size)), []
    vector = np.random.default_rng(0).normal(size=x.size)
    for _ in range(min(x.size, 30)):
        size = np.linalg.norm(vector)
        for _ in range(2):
            vector = vector - basis.T @ (basis @ vector)
        if not np.linalg.norm(vector) > 1e-10 * size:
            break
        basis = np.vstack([basis, vector / np.linalg.norm(vector)])
        vector = np.array(_hvp(objective, x, basis[-1]))
        images.append(vector)
    curvatures = np.linalg.eigvalsh(np.nan_to_num(basis @ np.transpose(images)))
    typical = np.abs(_evaluate(objective, first)[1]).max() / (np.abs(first - x).max() or 1)
    if curvatures[0] < -1e-6 * max(curvatures[-1], typical):
        raise ValueError(
            f"the trajectory leads to {np.array2string(x, threshold=8)}, where f has the curvature "
            f"{curvatures[0]:.3g}, so that is no minimiser; pass x_star= if f has one"
        )


def _noise(objective: Objective, x: np.ndarray, reach: np.ndarray, drop: float) -> tuple[float, float]:
    """Cancellation inside f, as in 1 − cos x, shows as values and gradients near x that disagree with each other."""
    distance = np.abs(reach).max()
    value, gradient = _evaluate(objective, x)
    bend = np.array(_hvp(objective, x, reach))
    x_noise = f_noise = 0.0
    for radius in (1e-6, 3.7e-7, 1e-7, 1e-8):
        (_, middle), (far_value, far) = (_evaluate(objective, x + share * radius * reach) for share in (0.5, 1))
        simpson = radius * (gradient + 4 * middle + far) @ reach / 6
        f_noise = max(f_noise, abs(far_value - value - simpson))
    if (curvature := np.abs(bend).max()) > 0:
        for radius in (1e-9, 3.7e-10, 1e-10):
            misfit = _evaluate(objective, x + radius * reach)[1] - gradient - radius * bend
            x_noise = max(x_noise, np.abs(misfit).max() / curvature * distance)
    # The caps keep a kink in f from passing for noise.
    return min(x_noise, 1e-11 * distance) + EPS * distance, min(f_noise, 1e-9 * drop)
