"""Our constants for the theorems on heavy ball and on Nesterov's method, put to `certify`."""

import random

import pytest
import sympy
from sympy import Interval, Rational

import discretize
from lyapunov import StronglyQuasiconvex, certify, theorem
from lyapunov.published import symbols
from lyapunov.published.for_methods import THEOREM_13, THEOREM_13_WITHOUT_INERTIA, THEOREM_17

gamma, step, momentum, correction, eta = sympy.symbols("gamma step momentum correction eta", positive=True)


def random_members(name, seed):
    draw = random.Random(seed)
    while True:
        L = draw.choice([1, 2, 6])
        ratio, a, b, c = (Rational(draw.randint(1, most), 100) for most in (90, 70, 60, 20))
        if name == "Theorem 13":
            yield discretize.heavy_ball(b / L, a, c / L), StronglyQuasiconvex(ratio * L, L)
        else:
            yield discretize.nesterov(b * ratio / L, a / 10, c / (20 * L)), StronglyQuasiconvex(ratio * L, L)


@pytest.mark.parametrize("name", ["Theorem 13", "Theorem 17"])
@pytest.mark.parametrize("seed", range(10))
def test_the_factor_is_proved_at_a_random_point(name, seed):
    method, members = next(pair for pair in random_members(name, seed) if theorem(*pair, name=name))
    claim = theorem(method, members, name=name)
    assert certify(method, members, energy=claim.energy, factor=claim.factor)
    assert not certify(method, members, energy=claim.energy, factor=0.001)


def stated(formulation, **values):
    values = {getattr(symbols, name): value for name, value in {"L": 1, "gamma": gamma, "step": step, **values}.items()}
    return {part: formulation.evaluate(getattr(formulation, part), values) for part in ("energy", "factor")}


def test_without_inertia_the_factors_are_proved_for_all_parameters():
    members, unit = StronglyQuasiconvex(gamma, 1), {gamma: (0, 1)}
    claim = stated(THEOREM_13_WITHOUT_INERTIA)
    assert certify(discretize.gradient_descent(step), members, **claim, for_all=unit | {step: Interval.Lopen(0, 1)})

    claim = stated(THEOREM_17, momentum=0, correction=0, eta=eta, epsilon=0)
    ranges = unit | {eta: (1, sympy.oo), step: (0, gamma / eta)}
    proof = certify(discretize.nesterov(step, 0), members, **claim, for_all=ranges)
    assert proof.verify()


def test_the_energy_of_heavy_ball_never_rises():
    energy = stated(THEOREM_13, momentum=momentum, correction=correction)["energy"]
    method, members = discretize.heavy_ball(step, momentum, correction), StronglyQuasiconvex(1, 1)
    ranges = {momentum: (0, Rational(1, 2)), correction: (0, momentum * 4 / 7)}
    longest = 1 - 2 * momentum**2 - correction
    ours = ranges | {step: (correction * 5 / 12, longest)}  # 5/12 is just above sqrt(2) − 1
    assert certify(method, StronglyQuasiconvex(gamma, 1), energy=energy, factor=1, for_all={gamma: (0, 1)} | ours)
    assert certify(method, members, energy=energy, factor=1, for_all=ranges | {step: (0, longest)}).status == "refuted"
