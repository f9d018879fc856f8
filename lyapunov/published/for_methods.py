"""The theorems on heavy ball and on Nesterov's method, each with a gradient correction."""

import sympy

from discretize.sequences import k, xs
from flows.language.vocabulary import gap, grad, norm, x_star

from .formulation import PAPER, Formulation
from .hypotheses import Hypothesis
from .recognition import Inertia
from .symbols import L, Values, correction, epsilon, eta, gamma, momentum, step

s, p, q, P, Q, tau, mu1, mu2 = sympy.symbols("s p q P Q tau mu1 mu2", real=True)
_MOVE = xs[k] - xs[k - 1]

THEOREM_13 = Formulation(
    title=f"Theorem 13 of {PAPER} on heavy ball",
    constants=(gamma, L),
    definitions={
        s: step + correction,
        p: s / 2 - correction**2 / s,
        q: (1 - 2 * momentum**2 - L * s) / (2 * s),
        Q: 3 * (momentum**2 + 2 * correction**2 * L**2) / (s * (momentum**2 - 3 * correction**2 * L**2)),
        P: 2 * L / gamma**2 + 2 * correction**2 / s + Q * step**2,
    },
    hypotheses=(
        Hypothesis(step > 0),
        Hypothesis(momentum > 0),
        Hypothesis(momentum < sympy.sqrt(2) / 2),
        Hypothesis(correction >= 0),
        Hypothesis(step > (sympy.sqrt(2) - 1) * correction),
        Hypothesis(correction < momentum / (L * sympy.sqrt(3))),
        Hypothesis(step + correction < (1 - 2 * momentum**2) / L),
    ),
    energy=gap(xs[k]) + (momentum**2 * norm(_MOVE) ** 2 + correction**2 * norm(grad(xs[k - 1])) ** 2) / s,
    factor=1 - sympy.Min(p / P, q / Q, evaluate=False),
)

# For gradient descent, Q above is 0/0.
THEOREM_13_WITHOUT_INERTIA = Formulation(
    title=THEOREM_13.title,
    constants=(gamma, L),
    hypotheses=(Hypothesis(step > 0), Hypothesis(step <= 1 / L)),
    energy=gap(xs[k]),
    factor=1 - step * gamma**2 / (4 * L),
)

THEOREM_17 = Formulation(
    title=f"Theorem 17 of {PAPER} on Nesterov's method",
    constants=(gamma, L),
    definitions={
        tau: momentum + correction * L,
        mu1: 1 / (1 + step * gamma - eta * step**2 * L**2),
        mu2: (1 - 1 / eta) * mu1,
    },
    hypotheses=(
        Hypothesis(step > 0),
        Hypothesis(momentum >= 0),
        Hypothesis(correction >= 0),
        Hypothesis(momentum + correction * L < 1),
        Hypothesis(step < gamma / L**2),  # or else no eta meets the next two
        Hypothesis(eta > 1),
        Hypothesis(step < gamma / (eta * L**2)),
        Hypothesis(epsilon > 0),
        Hypothesis(epsilon < 1 / mu1 - 1, also_shows=(eta,)),
        Hypothesis(
            mu1 * (1 + 1 / epsilon) * tau**2 + mu2 * tau * (1 - tau) <= mu1 * (1 + epsilon) * mu2 * (1 - tau),
            source="that paper's bound (59) on the inertia",
            also_shows=(tau, eta, epsilon),
        ),
    ),
    energy=norm(xs[k] - x_star) ** 2 + mu2 * (1 - tau) * norm(_MOVE) ** 2,
    factor=mu1 * (1 + epsilon),
)


def heavy_ball_energy(method: Inertia) -> sympy.Expr:
    """That of THEOREM_13, or f − f* where its weights would not be positive."""
    if method.step + method.correction <= 0:
        return gap(xs[k])
    return THEOREM_13.evaluate(THEOREM_13.energy, method.values())


def nesterov_stand_in_energy(values: Values) -> sympy.Expr:
    """For where the weights of THEOREM_17 may not exist: those for eta = 2 and mu1 = 1, and for a tau below 1."""
    inertia = THEOREM_17.evaluate(tau, {L: sympy.S.Zero, **values})
    return THEOREM_17.energy.xreplace({mu2: sympy.S.Half, tau: inertia if 0 <= inertia < 1 else sympy.S.Zero})
