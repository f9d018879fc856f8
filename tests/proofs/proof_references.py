"""Known theorems as questions to `certify`. Each answer is computed once."""

from fractions import Fraction
from functools import cache

import sympy
from sympy import Interval, oo, sqrt

import discretize
import flows
from discretize import Method, k, xs
from flows import gap, grad, norm, t, x, x0, x_star
from lyapunov import C, Convex, PolyakLojasiewicz, StronglyConvex, StronglyQuasiconvex, certify, total

R = norm(x0 - x_star) ** 2
S = R + gap(x0) + norm(grad(x0)) ** 2
F, SPEED, MOVE, ERROR = gap(xs[k]), x.diff(t), xs[k] - xs[k - 1], xs[k] - x_star
q, mu, L, step, r, alpha, beta, gamma, kappa = sympy.symbols("q mu L step r alpha beta gamma kappa", positive=True)


def from_point(y):
    return Method(sympy.Eq(xs[k + 1], y - grad(y)))


def nesterov(momentum):
    return from_point(xs[k] + momentum * MOVE)


SLOWING_BALL = Method(sympy.Eq(xs[k + 1], xs[k] + k / (k + 2) * MOVE - grad(xs[k]) / (k + 2)))
DAMPED_NESTEROV = from_point(
    xs[k] + k * MOVE / (k + 4) - (grad(xs[k]) - grad(xs[k - 1])) / 2 - grad(xs[k - 1]) / (2 * k + 8)
)
RISING_GAIN = flows.Flow(x.diff(t, 2) + 4 / t * SPEED + t * grad(x))

# The system, the class, t0, the bound, and the least constant that was known for it.
FOR_ALL_TIME = {
    "friction 3/t": (flows.vanishing_damping(3), Convex(), None, gap(x) <= C * R / t**2, 2),
    "friction 5/t": (flows.vanishing_damping(5), Convex(), None, gap(x) <= C * R / t**2, 4),
    "rising gain": (RISING_GAIN, Convex(), None, gap(x) <= C * R / t**3, 4.5),
    "Hessian damping": (flows.hessian_damped(1, 0.25), Convex(), None, gap(x) <= C * S / t, 0.616),
    "friction 1.5/t": (flows.vanishing_damping(1.5), Convex(), 1, gap(x) <= C * S / t, 0.769),
    "both dampings": (flows.vanishing_damping(4, 1), Convex(), 1, gap(x) <= C * S / t**2, 4.44),
    "integral": (flows.vanishing_damping(4, 1), Convex(), 3, total(t**2 * norm(grad(x)) ** 2) <= C * S, 10.2),
    "strongly convex": (flows.vanishing_damping(6), StronglyConvex(1), 1, gap(x) <= C * S / t**4, 8.57),
    "descent": (discretize.gradient_descent(1), Convex(1), None, F <= C * R / (4 * k + 2), 1),
    "Nesterov": (nesterov((k - 1) / (k + 2)), Convex(1), None, F <= C * R / (k + 1) ** 2, 2),
    "Nesterov, shifted": (nesterov(k / (k + 3)), Convex(1), None, F <= C * R / (k + 2) ** 2, 2),
    "slowing ball": (SLOWING_BALL, Convex(1), None, F <= C * R / (k + 1), 0.501),
    "corrected ball": (discretize.heavy_ball(0.25, 0.8, 0.3), Convex(1), None, F <= C * R / (k + 1), 1.424),
    "damped Nesterov": (DAMPED_NESTEROV, Convex(1), None, F <= C * R / (k + 2) ** 2, 3.58),
}

UNIT, FAMILY = {q: (0, 1)}, discretize.nesterov(1, (1 - q) / (1 + q))
TEXTBOOK_ENERGY = F + norm(q * ERROR + (1 - q) * MOVE) ** 2 / 2
ROOT = sqrt(mu / L)

# The system, the class, and the further arguments of certify.
FOR_ALL_PARAMETERS = {
    "descent, any step": (
        discretize.gradient_descent(step),
        StronglyConvex(mu, 1),
        {"factor": (1 - step * mu) ** 2, "for_all": {mu: (0, 1), step: (0, 2 / (1 + mu))}},
    ),
    "Nesterov, any q": (FAMILY, StronglyConvex(q**2, 1), {"factor": 1 - q, "for_all": UNIT}),
    "Nesterov, better": (FAMILY, StronglyConvex(q**2, 1), {"factor": (1 - q) * (1 - q / 4), "for_all": UNIT}),
    "Nesterov, textbook energy": (
        FAMILY,
        StronglyConvex(q**2, L),
        {"factor": 1 - q, "energy": TEXTBOOK_ENERGY, "for_all": UNIT | {L: (q**2, 1)}},
    ),
    "Nesterov, as on paper": (
        discretize.nesterov(1 / L, (1 - ROOT) / (1 + ROOT)),
        StronglyConvex(mu, L),
        {"factor": 1 - ROOT, "for_all": {L: (0, oo), mu: (0, L)}},
    ),
    "triple momentum, loose": (
        discretize.triple_momentum(q**2, 1),
        StronglyConvex(q**2, 1),
        {"factor": (1 - q) ** 2 * (1 + q / 10), "for_all": UNIT},
    ),
    "triple momentum, tight": (
        discretize.triple_momentum(q**2, 1),
        StronglyConvex(q**2, 1),
        {"factor": (1 - q) ** 2, "for_all": UNIT},
    ),
    "Hessian damping, all four": (
        flows.hessian_damped(alpha, beta),
        StronglyQuasiconvex(gamma, kappa=kappa),
        {
            "rate": alpha * kappa / (kappa + 2),
            "energy": gap(x) + norm(2 * alpha / (kappa + 2) * (x - x_star) + SPEED + beta * grad(x)) ** 2 / 2,
            "for_all": {
                kappa: (0, 2),
                gamma: (0, oo),
                alpha: Interval.Lopen(0, sqrt(gamma * (kappa + 2) ** 2 / (8 * kappa))),
                beta: (0, (kappa + 2) / (kappa * alpha)),
            },
        },
    ),
    "friction r/t": (
        flows.vanishing_damping(r),
        Convex(),
        {"bound": gap(x) <= (r - 1) * R / t**2, "for_all": {r: Interval(3, oo)}},
    ),
}

_TUNED = 0.1**0.5
SHARP = {
    "critical damping, its energy": (
        flows.heavy_ball(2),
        StronglyConvex(1),
        {"rate": 1, "energy": gap(x) + norm(SPEED + x - x_star) ** 2 / 2},
    ),
    "critical damping": (flows.heavy_ball(2), StronglyConvex(1), {"rate": Fraction(4, 3)}),
    "gradient flow": (flows.gradient_flow(), StronglyConvex(1), {"rate": 2, "energy": gap(x)}),
    **{
        f"triple momentum, L = {root**2}": (
            discretize.triple_momentum(1, root**2),
            StronglyConvex(1, root**2),
            {"factor": (1 - Fraction(1, root)) ** 2},
        )
        for root in (2, 5, 10)
    },
    "descent, PL": (discretize.gradient_descent(1), PolyakLojasiewicz(0.1, 1), {"factor": Fraction(6, 7)}),
    "descent, PL, best": (discretize.gradient_descent(1), PolyakLojasiewicz(0.1, 1), {"factor": 0.8336}),
    "Polyak's heavy ball": (
        discretize.heavy_ball(4 / (1 + _TUNED) ** 2, ((1 - _TUNED) / (1 + _TUNED)) ** 2),
        StronglyConvex(0.1, 1),
        {"factor": 0.7156},
    ),
    "bold heavy ball": (discretize.heavy_ball(0.25833, 0.475), StronglyConvex(1, 10), {"factor": 0.9505}),
}

QUESTIONS = {
    **{
        name: (system, members, {"t0": t0, "bound": bound})
        for name, (system, members, t0, bound, _) in FOR_ALL_TIME.items()
    },
    **FOR_ALL_PARAMETERS,
    **SHARP,
}


def ask(name):
    system, members, options = QUESTIONS[name]
    return certify(system, members, **options)


REFERENCES = {name: cache(lambda name=name: ask(name)) for name in QUESTIONS}
