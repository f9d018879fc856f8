"""The eta and epsilon that give the theorem on Nesterov's method its best factor.

They are only proposed here, in floating point. The theorem's hypotheses then judge them exactly.
"""

import math

import numpy as np
import sympy

from flows.language.parameters import rational

from .for_methods import THEOREM_17, mu1, tau
from .symbols import L, Values, epsilon, eta, gamma, step

_ZOOMS, _POINTS = 4, 65


def with_free_constants(values: Values) -> Values:
    """`values`, with the best choice for whichever of eta and epsilon they lack."""
    chosen = dict(values)
    inertia = float(THEOREM_17.evaluate(tau, values))
    if eta not in chosen:
        gain, loss = values[step] * values[gamma], (values[step] * values[L]) ** 2
        chosen[eta] = _best_eta(float(gain), float(loss), inertia)
    if epsilon not in chosen:
        least = _least_epsilon(float(THEOREM_17.evaluate(mu1, chosen)), float(chosen[eta]), inertia)
        chosen[epsilon] = rational(float(least) * (1 + 1e-9) + 1e-15)  # clear of rounding
    return chosen


def _least_epsilon(mu1: float | np.ndarray, eta: float | np.ndarray, tau: float) -> np.ndarray:
    """The bound on tau, multiplied by epsilon/mu1, is a quadratic in epsilon. This is its positive root."""
    share = (1 - 1 / eta) * (1 - tau)
    linear = share * (mu1 - tau) - tau**2
    root = np.sqrt(linear**2 + 4 * mu1 * share * tau**2)
    return np.where(linear > 0, 2 * tau**2 / (np.abs(linear) + root), (root - linear) / (2 * mu1 * share))


def _best_eta(gain: float, loss: float, tau: float) -> sympy.Rational:
    low, high = math.log(1e-9), math.log1p(-1e-9)  # the logarithm of how far eta is from 1 towards gain/loss
    for _ in range(_ZOOMS):
        grid = np.linspace(low, high, _POINTS)
        etas = 1 + np.exp(grid) * max(gain / loss - 1, 1e-6)
        mu1s = 1 / (1 + gain - etas * loss)
        best = int(np.argmin(mu1s * (1 + _least_epsilon(mu1s, etas, tau))))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, _POINTS - 1)]
    return rational(float(etas[best]))
