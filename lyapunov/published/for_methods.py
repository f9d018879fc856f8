"""Theorem 13 for heavy ball, and Theorem 17 for Nesterov's method."""

import math
from typing import Any

import numpy as np
import sympy

from discretize.sequences import k, xs
from flows.language.parameters import number, rational
from flows.language.vocabulary import gap, grad, norm, x_star

from .hypotheses import Constants, Outcome, unmet
from .recognition import Inertia

_MOVE = xs[k] - xs[k - 1]


def heavy_ball_energy(method: Inertia) -> sympy.Expr:
    b, a, theta = method
    if theta + b <= 0:
        return gap(xs[k])
    return gap(xs[k]) + (a**2 * norm(_MOVE) ** 2 + theta**2 * norm(grad(xs[k - 1])) ** 2) / (theta + b)


def theorem_13(method: Inertia, constants: Constants) -> Outcome:
    (b, a, theta), gamma, L = method, constants.gamma, constants.L
    s, energy = theta + b, heavy_ball_energy(method)
    failed = constants.missing("gamma", "L") + unmet((b > 0, "step > 0", {"step": b}))
    if a == theta == 0:  # gradient descent, for which the general constants are 0/0
        failed += unmet((b * L <= 1, "step <= 1/L", {"step": b, "1/L": 1 / L})) if L else []
        return failed, energy, None if failed else 1 - b * gamma**2 / (4 * L)
    failed += unmet(
        (a > 0 and 2 * a**2 < 1, "0 < momentum < √2/2 = 0.707107", {"momentum": a}),
        (theta >= 0, "correction >= 0", {"correction": theta}),
        (
            theta <= 0 or s**2 > 2 * theta**2,
            "step > (√2 − 1)·correction",
            {"step": b, "the bound": (2**0.5 - 1) * theta},
        ),
    )
    if L:
        most, top = a / (L * 3**0.5), (1 - 2 * a**2) / L
        failed += unmet(
            (3 * (theta * L) ** 2 < a**2, "correction < momentum/(L√3)", {"correction": theta, "the bound": most}),
            (s < top, "step + correction < (1 − 2·momentum²)/L", {"step + correction": s, "the bound": top}),
        )
    if failed:
        return failed, energy, None
    p, q = s / 2 - theta**2 / s, (1 - 2 * a**2 - L * s) / (2 * s)
    Q = 3 * (a**2 + 2 * theta**2 * L**2) / (s * (a**2 - 3 * theta**2 * L**2))
    P = 2 * L / gamma**2 + 2 * theta**2 / s + Q * b**2
    return failed, energy, 1 - min(p / P, q / Q)


def theorem_17(method: Inertia, constants: Constants, eta: Any = None, epsilon: Any = None) -> Outcome:
    (b, a, theta), gamma, L = method, constants.gamma, constants.L
    tau = a + theta * (L or 0)
    failed = constants.missing("gamma", "L") + unmet(
        (b > 0, "step > 0", {"step": b}),
        (a >= 0, "momentum >= 0", {"momentum": a}),
        (theta >= 0, "correction >= 0", {"correction": theta}),
        (tau < 1, "momentum + correction·L < 1", {"momentum + correction·L": tau}),
    )
    eta = None if eta is None else rational(number(eta, "eta", positive=True))
    if gamma and L:
        most = gamma / ((eta or 1) * L**2)
        failed += unmet((b < most, "step < gamma/(eta·L²) with eta > 1", {"step": b, "the bound": most}))
    failed += unmet((eta > 1, "eta > 1", {"eta": eta})) if eta else []
    if failed:  # the theorem's weight may not exist, so take the one for eta = 2 and mu1 = 1
        return failed, norm(xs[k] - x_star) ** 2 + (1 - tau if 0 <= tau < 1 else 1) * norm(_MOVE) ** 2 / 2, None
    eta = eta or _best_eta(*map(float, (b * gamma, (b * L) ** 2, tau)))
    mu1 = 1 / (1 + b * gamma - eta * b**2 * L**2)
    mu2 = (1 - 1 / eta) * mu1
    if epsilon is None:
        epsilon = float(_least_epsilon(*map(float, (mu1, eta, tau)))) * (1 + 1e-9) + 1e-15
    epsilon = rational(number(epsilon, "epsilon", positive=True))
    factor = mu1 * (1 + epsilon)
    left, right = mu1 * (1 + 1 / epsilon) * tau**2 + mu2 * tau * (1 - tau), factor * mu2 * (1 - tau)
    inertia = {"tau = momentum + correction·L": tau, "eta": eta, "epsilon": epsilon}
    failed = unmet(
        (factor < 1, "epsilon < 1/mu1 − 1 = " + f"{float(1 / mu1 - 1):.6g}", inertia),
        (left <= right, "the bound (59) on tau", inertia),
    )
    return failed, norm(xs[k] - x_star) ** 2 + mu2 * (1 - tau) * norm(_MOVE) ** 2, factor


def _least_epsilon(mu1: Any, eta: Any, tau: float) -> Any:
    """The bound on tau, multiplied by epsilon/mu1, is a quadratic in epsilon. This is its positive root."""
    share = (1 - 1 / eta) * (1 - tau)
    linear = share * (mu1 - tau) - tau**2
    root = np.sqrt(linear**2 + 4 * mu1 * share * tau**2)
    return np.where(linear > 0, 2 * tau**2 / (np.abs(linear) + root), (root - linear) / (2 * mu1 * share))


def _best_eta(gain: float, loss: float, tau: float) -> sympy.Rational:
    low, high = math.log(1e-9), math.log1p(-1e-9)  # the logarithm of how far eta is from 1 towards gain/loss
    for _ in range(4):
        grid = np.linspace(low, high, 65)
        eta = 1 + np.exp(grid) * max(gain / loss - 1, 1e-6)
        mu1 = 1 / (1 + gain - eta * loss)
        best = int(np.argmin(mu1 * (1 + _least_epsilon(mu1, eta, tau))))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, 64)]
    return rational(float(eta[best]))
