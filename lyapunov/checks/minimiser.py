"""The minimiser that energies are measured from, and how finely f can be resolved there."""

from typing import NamedTuple

import jax
import numpy as np
import scipy.optimize
from scipy.sparse.linalg import LinearOperator, cg, minres

from flows.numeric.arrays import PyTree
from flows.numeric.objective import Objective

EPS = float(np.finfo(float).eps)
_CLOSE = 1e-3  # a given x* this near a minimiser, as a share of the way from the start, is a rounded one
_ROUNDS = 4  # of 100 Newton steps. At the minimiser of x¹⁰ each step gains only a ninth.

value_and_grad = jax.jit(Objective.value_and_grad)
_hvp = jax.jit(Objective.hvp)


class Minimiser(NamedTuple):
    x: np.ndarray
    value: float
    x_error: float  # of x itself
    x_noise: float  # a move shorter than this can be rounding
    f_noise: float  # so can a change of f smaller than this


class _Descent(NamedTuple):
    x: np.ndarray
    error: float
    failure: str | None  # why x is no minimiser


def locate(
    objective: Objective, points: np.ndarray, values: np.ndarray, x_star: PyTree | None, f_star: float | None
) -> Minimiser:
    """A minimiser near the trajectory, or near `x_star`. ValueError if there is none, or if f there is not `f_star`."""
    if x_star is None:
        x, error, failure = _search(objective, points[np.argmin(values)], points[0])
        if failure:
            raise ValueError(f"found no minimiser of f near the trajectory ({failure}); pass x_star= if f has one")
    else:
        x, error = _confirm(objective, objective.layout.flatten(x_star, "x_star"), points[0])

    value = _evaluate(objective, x)[0]
    drop = abs(values[0] - value)
    x_noise, f_noise = _noise(objective, x, points[0] - x, drop)
    f_noise += EPS * abs(value)
    best = Minimiser(x, value, error, x_noise, f_noise)

    if fault := _saddle(objective, best, points[0]) or _inflection(objective, x, points[0]):
        place = f"the trajectory leads to {_show(x)}" if x_star is None else f"x_star is {_show(x)}"
        raise ValueError(f"{place}, where {fault}, so that is no minimiser; pass one as x_star= if f has one")
    if f_star is not None and abs(f_star - value) > _CLOSE * drop + 16 * f_noise:
        remedy = "leave it out" if f_star > value else "leave it out, or give as x_star the point where f is that low"
        raise ValueError(f"f_star = {f_star:.9g} is not the least value: f is {value:.9g} at {_show(x)}; {remedy}")
    return best


def _show(x: np.ndarray) -> str:
    return np.array2string(x, threshold=8)


def _confirm(objective: Objective, given: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, float]:
    """The minimiser that a given x* stands for, and its error. Values decide, since f may have a kink there."""
    value = _evaluate(objective, given)[0]
    if not np.isfinite(value):
        raise ValueError(f"f is {value} at x_star = {_show(given)}; give the minimiser, or none")
    x, error, failure = _search(objective, given, first)
    gain, moved = value - _evaluate(objective, x)[0], np.abs(x - given).max()
    lower = gain > 16 * EPS * abs(value)
    near = moved <= _CLOSE * max(np.abs(first - given).max(), EPS**0.5 * np.abs(given).max())
    # Where f is as flat as x⁶, a solver's answer is close in value only.
    level = not failure and abs(gain) < _CLOSE**3 * (_evaluate(objective, first)[0] - value)
    if near or level:
        if lower or not failure:
            return x, moved if failure else error
    elif lower or (gain >= 0 and not failure):
        raise ValueError(
            f"x_star = {_show(given)} is no minimiser: from there f falls by {gain:.3g} on the way to {_show(x)}; "
            "give the minimiser, or none"
        )
    return given, 0.0


def _evaluate(objective: Objective, x: np.ndarray) -> tuple[float, np.ndarray]:
    value, gradient = value_and_grad(objective, x)
    return float(value), np.array(gradient)


def _search(objective: Objective, best: np.ndarray, first: np.ndarray) -> _Descent:
    """Descend from `best`, then polish with Newton steps, which work where f is flat to rounding."""
    slope = np.abs(_evaluate(objective, best)[1]).max()
    steepest = max(slope, np.abs(_evaluate(objective, first)[1]).max())
    if slope == 0:
        return _Descent(best, 0.0, None)

    def scaled(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _evaluate(objective, x)
        return (value / slope, gradient / slope) if np.isfinite(value) else (np.inf, np.zeros_like(x))

    options = {"ftol": 0, "gtol": 1e-10 * steepest / slope, "maxiter": 20_000, "maxfun": 40_000}
    with np.errstate(all="ignore"):
        x = scipy.optimize.minimize(scaled, best, jac=True, method="L-BFGS-B", options=options).x
        for _ in range(_ROUNDS):
            before, x, step, finished = _polish(objective, x, first)
            if _recedes(objective, before, x - before, first) or _recedes(objective, x, step, first):
                return _Descent(x, 0.0, f"f levels off but still falls at {_show(x)}")
            if finished:
                break
    error, size = np.abs(step).max(), np.abs(_evaluate(objective, x)[1]).max()
    if not (size <= 1e-9 * steepest or 0 < error <= 1e-12 * np.abs(x).max() < 1e3 * max(np.abs(best).max(), 1)):
        return _Descent(x, 0.0, f"the gradient stays at {size:.3g}")
    return _Descent(x, float(error) if np.isfinite(error) else 0.0, None)


def _polish(objective: Objective, x: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Up to 100 Newton steps: the last two points, the last step tried, and whether more would gain nothing."""
    before, (value, gradient) = x, _evaluate(objective, x)
    # The gradient also shrinks on the way up a slope that levels off, so f may rise only by what could be rounding.
    ceiling = value + 1e-9 * abs(_evaluate(objective, first)[0] - value) + 16 * EPS * abs(value)
    for _ in range(100):
        if not 0 < np.abs(gradient).max() < np.inf:
            return before, x, np.zeros_like(x), True
        step = _newton_step(objective, x, gradient)
        value, trial = _evaluate(objective, x + step)
        if not (-np.inf < value <= ceiling and np.abs(trial).max() < 0.9 * np.abs(gradient).max()):
            return before, x, step, True
        before, x, gradient = x, x + step, trial
        if np.abs(step).max() <= EPS * np.abs(first - x).max():
            return before, x, step, True
    return before, x, step, False


def _newton_step(objective: Objective, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    # MINRES has absolute thresholds, and both sides vanish at a minimiser such as that of x⁶.
    size = np.abs(gradient).max()
    curvature = np.abs(np.asarray(_hvp(objective, x, gradient / size))).max() or 1.0
    hessian = LinearOperator(
        (x.size, x.size), lambda v: np.asarray(_hvp(objective, x, v.ravel())) / curvature, dtype=float
    )
    return size / curvature * minres(hessian, -gradient / size, rtol=1e-10, maxiter=2000)[0]


def _recedes(objective: Objective, x: np.ndarray, step: np.ndarray, first: np.ndarray) -> bool:
    """Whether a Newton step is still long, and f only gets flatter along it, as exp(−x) and 1/x do.

    Towards the minimiser of x⁶ it gets flatter too, but the steps shrink, and beyond it f bends up again.
    """
    if not np.abs(step).max() > 1e-4 * np.abs(x - first).max():
        return False
    # With a nearly singular Hessian only the direction of the step can be trusted.
    step = -step * (_evaluate(objective, x)[1] @ step) / (step @ np.asarray(_hvp(objective, x, step)))
    behind, here, beyond = (step @ np.asarray(_hvp(objective, x + share * step, step)) for share in (-0.5, 0, 100))
    return bool(behind > 1.2 * here > 0 and not abs(beyond) >= here / 2)


def _inflection(objective: Objective, x: np.ndarray, first: np.ndarray) -> str | None:
    """A run on x³ comes to rest at 0, where the curvature says nothing."""
    onward = x - first
    value, start = _evaluate(objective, x)[0], _evaluate(objective, first)[0]
    ahead = [_evaluate(objective, x + share * onward) for share in (1e-4, 1e-3, 1e-2)]
    falls = ahead[-1][0] < value - 16 * EPS * max(abs(value), abs(start))
    return "f goes on falling" if falls and all(gradient @ onward < 0 for _, gradient in ahead) else None


def _saddle(objective: Objective, best: Minimiser, first: np.ndarray) -> str | None:
    """A run can converge to a saddle, where f bends down or, as x² − y⁴ does, falls away without curvature."""
    x = best.x
    curvatures, lowest = _curvatures(objective, x)
    start_value, start_gradient = _evaluate(objective, first)
    distance = np.abs(first - x).max() or 1
    reach, typical = max(distance, 1e-3 * np.abs(x).max()), max(curvatures[-1], np.abs(start_gradient).max() / distance)

    # At a kink the Hessian misleads, so the slopes on either side must agree with it.
    move = 1e-6 * reach * lowest
    bends_down = (_evaluate(objective, x + move)[1] - _evaluate(objective, x - move)[1]) @ move < 0
    if bends_down and curvatures[0] < -1e-6 * typical:
        return f"f has the curvature {curvatures[0]:.3g}"

    if len(curvatures) == x.size and curvatures[0] > 1e-6 * typical:
        return None
    noise = 16 * (best.f_noise + EPS * abs(start_value)) + np.abs(_evaluate(objective, x)[1]).sum() * best.x_error
    lower = _way_down(objective, x, _flat_directions(objective, x, typical or 1.0), reach, noise)
    return None if lower is None else f"f is flat but falls away towards {_show(lower)}"


def _flat_directions(objective: Objective, x: np.ndarray, typical: float) -> np.ndarray:
    """Random directions with next to no curvature, as rows whose largest entry is ±1. There may be none."""
    random, shift = np.random.default_rng(0), 1e-8

    def shifted(vector: np.ndarray) -> np.ndarray:
        return np.nan_to_num(_hvp(objective, x, vector.ravel())) / typical + shift * vector.ravel()

    # Solving with the shifted Hessian keeps the flat part of a vector, and shrinks the rest by the shift.
    hessian, found = LinearOperator((x.size, x.size), shifted, dtype=float), []
    for _ in range(min(x.size, 4)):
        flat = shift * cg(hessian, random.normal(size=x.size), rtol=1e-4 / x.size**0.5, maxiter=500)[0]
        if not 1e-4 < np.linalg.norm(flat) < np.inf:
            return np.empty((0, x.size))
        found.append(flat)
    _, sizes, basis = np.linalg.svd(found, full_matrices=False)
    basis = basis[sizes > 1e-4 * sizes[0]]
    directions = random.normal(size=(16 if len(basis) > 1 else 1, len(basis))) @ basis
    directions /= np.abs(directions).max(axis=1, keepdims=True)
    return np.vstack([directions, -directions])


def _way_down(objective: Objective, x: np.ndarray, flat: np.ndarray, reach: float, noise: float) -> np.ndarray | None:
    """A lower point near x, sought from the lowest of the `flat` directions. The way there may curve."""
    if not len(flat):
        return None
    value = _evaluate(objective, x)[0]

    def rise(move: np.ndarray) -> float:
        return float(np.nan_to_num(_evaluate(objective, x + move)[0] - value, nan=np.inf))

    for share in (1e-3, 1e-1):  # the larger is for a fall as slow as that of −y⁸
        move = _lowest_in_box(objective, x, min(share * reach * flat, key=rise), noise)
        # Rounding in f does not show in its slope, and a lower basin further off lies behind a ridge.
        falls = rise(move) < -noise and _evaluate(objective, x + move)[1] @ move < -noise
        if falls and (share == 1e-3 or all(rise(move / 2**j) <= noise for j in range(1, 8))):
            return x + move
    return None


def _lowest_in_box(objective: Objective, x: np.ndarray, move: np.ndarray, noise: float) -> np.ndarray:
    """Where a descent from x + `move` ends, as a move from x whose entries are no larger."""
    radius, (value, gradient) = np.abs(move).max(), _evaluate(objective, x + move)
    unit = max(radius * np.abs(gradient).max(), noise)
    if not 0 < unit < np.inf:
        return move

    def scaled(shares: np.ndarray) -> tuple[float, np.ndarray]:
        height, slope = _evaluate(objective, x + radius * shares)
        return ((height - value) / unit, radius * slope / unit) if np.isfinite(height) else (np.inf, 0 * shares)

    box, options = scipy.optimize.Bounds(-1, 1), {"ftol": 0, "gtol": 1e-12, "maxfun": 60}
    with np.errstate(all="ignore"):
        found = scipy.optimize.minimize(scaled, move / radius, jac=True, method="L-BFGS-B", bounds=box, options=options)
    return radius * found.x


def _curvatures(objective: Objective, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian's eigenvalues within a small Krylov space, in rising order, and the direction of the lowest."""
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
    curvatures, directions = np.linalg.eigh(np.nan_to_num(basis @ np.transpose(images)))
    return curvatures, directions[:, 0] @ basis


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
