"""A method's `stability` comes from its SymPy recurrence, and a proof's lower bound from the kernel's exact system."""

import numpy as np
import pytest
import sympy

import discretize
import flows
from discretize import Method, k, schemes, xs
from flows import grad
from lyapunov import StronglyConvex
from lyapunov.proofs.refute.modes import slowest_mode
from lyapunov.proofs.translation.from_sympy import read_system
from lyapunov.proofs.translation.members import class_facts

a, b, c, d = sympy.symbols("a b c d")
MOVE = xs[k] - xs[k - 1]
UPDATES = [
    xs[k] + a * MOVE - b * grad(xs[k] + c * MOVE) + d * grad(xs[k - 1]),
    xs[k] + a * MOVE + c * (xs[k - 1] - xs[k - 2]) - b * grad(xs[k]) - d * grad(xs[k - 2]),
    xs[k] + a * MOVE - b * grad(xs[k + 1]) - c * grad(xs[k] - d * grad(xs[k])),
]


def assert_agree(method, curvature):
    system, facts = read_system(method).system, class_facts(StronglyConvex(curvature, curvature))
    mode = slowest_mode(system, facts.intervals)
    assert mode.estimate == pytest.approx(method.stability.factor(curvature), rel=1e-10)
    assert mode.reaches(system.neutral) == (curvature not in method.stability)


@pytest.mark.parametrize("update", UPDATES)
def test_on_random_methods(update):
    random = np.random.default_rng(0)
    for _ in range(12):
        params = dict(zip((a, b, c, d), random.uniform(0.01, 1, 4).round(3), strict=True))
        assert_agree(Method(sympy.Eq(xs[k + 1], update), params), round(random.lognormal(), 3))


@pytest.mark.parametrize("scheme", [schemes.explicit_euler, schemes.look_ahead, schemes.rk4])
def test_on_derived_methods(scheme):
    for friction, h, curvature in np.random.default_rng(1).uniform(0.1, 2, (6, 3)).round(2):
        assert_agree(discretize.derive(flows.heavy_ball(friction), scheme, h), curvature)
