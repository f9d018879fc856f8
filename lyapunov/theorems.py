"""The published contraction theorems for the inertial family, with hypotheses decided in exact arithmetic."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from discretize.method import Method
from discretize.sequences import k, xs
from flows.flow import Flow, wrong_argument
from flows.parameters import number, rational
from flows.printing import display, latex, prose
from flows.vocabulary import gap, grad, norm, t, x, x_star

from .classes import Convex, FunctionClass, StronglyConvex, StronglyQuasiconvex
from .energy import Energy
from .recognition import Damping, Inertia, as_damped_flow, as_heavy_ball, as_nesterov

_MOVE = xs[k] - xs[k - 1]


@dataclass(frozen=True, repr=False)
class Theorem:
    """What a theorem says about one system on one class. `factor` and `rate` are None unless it applies."""

    name: str
    failed: tuple[str, ...]  # each hypothesis that does not hold, with its numbers
    energy: Energy
    factor: float | None
    rate: float | None

    @property
    def applies(self) -> bool:
        return not self.failed

    def __bool__(self) -> bool:
        return self.applies

    def _verdict(self) -> list[str]:
        if self.applies:
            return [f"{self.name} applies: factor {self.factor:.9g}, rate {self.rate:.6g}"]
        return [f"{self.name} does not apply:", *(f"  needs {hypothesis}" for hypothesis in self.failed)]

    def __repr__(self) -> str:
        return "\n".join(self._verdict())

    def _repr_latex_(self) -> str:
        assert self.energy.expression is not None
        return display(*map(prose, self._verdict()), f"E = {latex(self.energy.expression)}")


@dataclass(frozen=True)
class _Constants:
    """What a class gives the theorems. None stands for a constant that it does not give."""

    gamma: Any
    L: Any
    kappa: Any
    convex: bool

    @classmethod
    def of(cls, function_class: FunctionClass) -> "_Constants":
        L = function_class.constants.get("L")
        L = None if sympy.oo == L else L
        if isinstance(function_class, StronglyQuasiconvex):
            return cls(function_class.gamma, L, function_class.kappa or function_class.best_kappa, False)
        if isinstance(function_class, StronglyConvex):
            return cls(function_class.mu, L, sympy.S.One, True)
        return cls(None, L, None, isinstance(function_class, Convex))

    def missing(self, *names: str) -> list[str]:
        wanted = {
            "gamma": "a strongly quasiconvex class, but this one has no gamma",
            "L": "a finite L, but the class has none",
            "kappa": "assumption (23), but the class has neither kappa nor a finite L",
        }
        return [wanted[name] for name in names if getattr(self, name) is None]


def theorem(system: Flow | Method, function_class: FunctionClass, *, name: str | None = None, **free: Any) -> Theorem:
    """The theorem that speaks of this system: "Theorem 5", "Theorem 13", "Theorem 17" or "the r/t theorem".

    Theorem 17 chooses its free constants `eta` and `epsilon` for the best factor, unless they are given.
    """
    if not isinstance(function_class, FunctionClass):
        raise TypeError(f"function_class must be a FunctionClass, got {wrong_argument(function_class)}")
    if not hasattr(system, "name"):
        raise TypeError(f"system must be a Flow or a Method, got {wrong_argument(system)}")
    if name is not None and name not in _THEOREMS:
        raise ValueError(f"name must be one of {list(_THEOREMS)}, got {name!r}")
    for title in _THEOREMS if name is None else [name]:
        recognise, apply = _THEOREMS[title]
        if (numbers := recognise(system)) is not None:
            failed, energy, decay = apply(numbers, _Constants.of(function_class), **free)
            promise = (None, None) if failed else _round_safely(decay, per_step=isinstance(system, Method))
            return Theorem(title, tuple(failed), Energy(energy, name=f"the energy of {title}"), *promise)
    raise ValueError(
        f"{name or 'no theorem'} {'does not cover' if name else 'covers'} {system.name}; use certify or check"
    )


def _round_safely(decay: sympy.Rational, per_step: bool) -> tuple[float, float]:
    """(factor, rate) from an exact factor per step, or from an exact rate."""
    value = float(decay)
    if per_step:
        factor = value if rational(value) >= decay else math.nextafter(value, math.inf)
        return factor, -math.log(factor) * (1 - 1e-15)
    rate = value if rational(value) <= decay else math.nextafter(value, 0)
    return min(math.nextafter(math.exp(-rate), math.inf), 1.0), rate


def _unmet(*hypotheses: tuple[Any, str, Mapping[str, Any]]) -> list[str]:
    return [
        f"{statement}, but " + " and ".join(f"{name} = {float(value):.6g}" for name, value in numbers.items())
        for holds, statement, numbers in hypotheses
        if not holds
    ]


Outcome = tuple[list[str], sympy.Expr, Any]  # the failed hypotheses, the energy, and the exact factor or rate


def _theorem_5(flow: Damping, constants: _Constants) -> Outcome:
    alpha, _, beta = flow
    gamma, kappa = constants.gamma, constants.kappa or 0
    energy = gap(x) + norm(2 * alpha / (kappa + 2) * (x - x_star) + x.diff(t) + beta * grad(x)) ** 2 / 2
    failed = constants.missing("gamma") or constants.missing("kappa")
    failed += _unmet((alpha > 0, "alpha > 0", {"alpha": alpha}), (beta > 0, "beta > 0", {"beta": beta}))
    if gamma and kappa and alpha > 0:
        square, most = gamma * (kappa + 2) ** 2 / (8 * kappa), (kappa + 2) / (kappa * alpha)
        failed += _unmet(
            (
                alpha**2 <= square,
                "alpha <= sqrt(gamma(kappa+2)²/(8 kappa))",
                {"alpha": alpha, "the bound": square**0.5},
            ),
            (beta < most, "beta < (kappa+2)/(kappa·alpha)", {"beta": beta, "the bound": most}),
        )
    return failed, energy, alpha * kappa / (kappa + 2)


def vanishing_energy(flow: Damping) -> sympy.Expr:
    return t**2 * gap(x) + norm((flow.r - 1) * (x - x_star) + t * x.diff(t)) ** 2 / 2


def _theorem_r_over_t(flow: Damping, constants: _Constants) -> Outcome:
    failed = [] if constants.convex else ["a convex class, but this one is not"]
    failed += _unmet((flow.r >= 3, "r >= 3", {"r": flow.r}), (flow.beta == 0, "beta = 0", {"beta": flow.beta}))
    return failed, vanishing_energy(flow), sympy.S.Zero


def heavy_ball_energy(method: Inertia) -> sympy.Expr:
    b, a, theta = method
    if theta + b <= 0:
        return gap(xs[k])
    return gap(xs[k]) + (a**2 * norm(_MOVE) ** 2 + theta**2 * norm(grad(xs[k - 1])) ** 2) / (theta + b)


def _theorem_13(method: Inertia, constants: _Constants) -> Outcome:
    (b, a, theta), gamma, L = method, constants.gamma, constants.L
    s, energy = theta + b, heavy_ball_energy(method)
    failed = constants.missing("gamma", "L") + _unmet((b > 0, "step > 0", {"step": b}))
    if a == theta == 0:  # gradient descent, for which the general constants are 0/0
        failed += _unmet((b * L <= 1, "step <= 1/L", {"step": b, "1/L": 1 / L})) if L else []
        return failed, energy, None if failed else 1 - b * gamma**2 / (4 * L)
    failed += _unmet(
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
        failed += _unmet(
            (3 * (theta * L) ** 2 < a**2, "correction < momentum/(L√3)", {"correction": theta, "the bound": most}),
            (s < top, "step + correction < (1 − 2·momentum²)/L", {"step + correction": s, "the bound": top}),
        )
    if failed:
        return failed, energy, None
    p, q = s / 2 - theta**2 / s, (1 - 2 * a**2 - L * s) / (2 * s)
    Q = 3 * (a**2 + 2 * theta**2 * L**2) / (s * (a**2 - 3 * theta**2 * L**2))
    P = 2 * L / gamma**2 + 2 * theta**2 / s + Q * b**2
    return failed, energy, 1 - min(p / P, q / Q)


def _theorem_17(method: Inertia, constants: _Constants, eta: Any = None, epsilon: Any = None) -> Outcome:
    (b, a, theta), gamma, L = method, constants.gamma, constants.L
    tau = a + theta * (L or 0)
    failed = constants.missing("gamma", "L") + _unmet(
        (b > 0, "step > 0", {"step": b}),
        (a >= 0, "momentum >= 0", {"momentum": a}),
        (theta >= 0, "correction >= 0", {"correction": theta}),
        (tau < 1, "momentum + correction·L < 1", {"momentum + correction·L": tau}),
    )
    eta = None if eta is None else rational(number(eta, "eta", positive=True))
    if gamma and L:
        most = gamma / ((eta or 1) * L**2)
        failed += _unmet((b < most, "step < gamma/(eta·L²) with eta > 1", {"step": b, "the bound": most}))
    failed += _unmet((eta > 1, "eta > 1", {"eta": eta})) if eta else []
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
    failed = _unmet(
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


def _with_constant_friction(system: Any) -> Damping | None:
    flow = as_damped_flow(system)
    return flow if flow is not None and flow.r == 0 else None


def _with_vanishing_friction(system: Any) -> Damping | None:
    flow = as_damped_flow(system)
    return flow if flow is not None and flow.alpha == 0 else None


_THEOREMS: dict[str, tuple[Callable[[Any], Any], Callable[..., Outcome]]] = {
    "Theorem 5": (_with_constant_friction, _theorem_5),
    "the r/t theorem": (_with_vanishing_friction, _theorem_r_over_t),
    "Theorem 13": (as_heavy_ball, _theorem_13),
    "Theorem 17": (as_nesterov, _theorem_17),
}
