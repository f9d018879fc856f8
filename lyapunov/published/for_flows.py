"""The theorems on x'' + (alpha + r/t) x' + beta·hess(x) x' + grad(x) = 0."""

import sympy

from flows.language.vocabulary import gap, grad, norm, t, x, x_star

from .formulation import PAPER, Formulation
from .hypotheses import Hypothesis
from .recognition import Damping
from .symbols import alpha, beta, gamma, kappa, r

THEOREM_5 = Formulation(
    title=f"Theorem 5 of {PAPER} on Hessian damping",
    constants=(gamma, kappa),
    hypotheses=(
        Hypothesis(alpha > 0),
        Hypothesis(beta > 0),
        Hypothesis(alpha <= sympy.sqrt(gamma * (kappa + 2) ** 2 / (8 * kappa), evaluate=False)),
        Hypothesis(beta < (kappa + 2) / (kappa * alpha)),
    ),
    energy=gap(x) + norm(2 * alpha / (kappa + 2) * (x - x_star) + x.diff(t) + beta * grad(x)) ** 2 / 2,
    rate=alpha * kappa / (kappa + 2),
)

R_OVER_T_THEOREM = Formulation(
    title="the r/t theorem on vanishing damping",
    needs_convexity=True,
    hypotheses=(Hypothesis(r >= 3), Hypothesis(sympy.Eq(beta, 0))),
    energy=t**2 * gap(x) + norm((r - 1) * (x - x_star) + t * x.diff(t)) ** 2 / 2,
    rate=sympy.S.Zero,
)


def vanishing_energy(flow: Damping) -> sympy.Expr:
    return R_OVER_T_THEOREM.evaluate(R_OVER_T_THEOREM.energy, flow.values())
