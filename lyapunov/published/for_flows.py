"""Theorem 5 and the r/t theorem."""

import sympy

from flows.language.vocabulary import gap, grad, norm, t, x, x_star

from .hypotheses import Constants, Outcome, unmet
from .recognition import Damping


def theorem_5(flow: Damping, constants: Constants) -> Outcome:
    alpha, _, beta = flow
    gamma, kappa = constants.gamma, constants.kappa or 0
    energy = gap(x) + norm(2 * alpha / (kappa + 2) * (x - x_star) + x.diff(t) + beta * grad(x)) ** 2 / 2
    failed = constants.missing("gamma") or constants.missing("kappa")
    failed += unmet((alpha > 0, "alpha > 0", {"alpha": alpha}), (beta > 0, "beta > 0", {"beta": beta}))
    if gamma and kappa and alpha > 0:
        square, most = gamma * (kappa + 2) ** 2 / (8 * kappa), (kappa + 2) / (kappa * alpha)
        failed += unmet(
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


def theorem_r_over_t(flow: Damping, constants: Constants) -> Outcome:
    failed = [] if constants.convex else ["a convex class, but this one is not"]
    failed += unmet((flow.r >= 3, "r >= 3", {"r": flow.r}), (flow.beta == 0, "beta = 0", {"beta": flow.beta}))
    return failed, vanishing_energy(flow), sympy.S.Zero
