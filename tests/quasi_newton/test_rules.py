"""Solvers and audits share their rules, so here each rule is typed again, on cosh and on Rosenbrock's function."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq, rosen, rosen_der

import discretize
from flows import problems
from lyapunov.audits import audit

ROSENBROCK = problems.rosenbrock()
STEPS = 25
C1, C2, LEAST, MOST = 0.01, 0.6, 0.5, 2


@pytest.fixture(scope="module")
def arc_run():
    return discretize.run(discretize.arc_bfgs(c1=C1, c2=C2, m=LEAST, M=MOST), ROSENBROCK, ROSENBROCK.x0, STEPS)


def arc_steps(run):
    for k in range(STEPS):
        said = (run.details[name][k + 1] for name in ("a", "d", "d_dot", "gamma", "scale"))
        yield run.xs[k], run.xs[k + 1], *said


def test_the_arc_audit_has_both_sides_of_each_condition_right(arc_run):
    tests = audit(arc_run, np.ones(2), 0.0).tests
    for k, (x, new, a, d, d_dot, gamma, scale) in enumerate(arc_steps(arc_run)):
        g, new_g, s = rosen_der(x), rosen_der(new), new - x
        z = gamma * scale * s + (1 - gamma) * (new_g - g)
        expected = {
            "decrease": (rosen(x) - rosen(new), -C1 * a * g @ d),
            "tangent slope": (new_g @ (np.cos(a) * d - np.sin(a) * d_dot), C2 * g @ d),
            "chord slope": (new_g @ s, C2 * g @ s),
            "lower curvature": (z @ s, LEAST * scale * s @ s),
            "upper curvature": (z @ s, z @ z / (MOST * scale)),
        }
        for name, (found, needed) in expected.items():
            assert (tests[name].found[k], tests[name].needed[k]) == pytest.approx((found, needed), rel=1e-8), name
            assert found >= needed - 1e-9 * abs(needed), name


def test_gamma_is_the_root_that_scipy_finds_for_the_bound_that_binds(arc_run):
    def slacks(gamma, s, y, scale):
        z = gamma * scale * s + (1 - gamma) * y
        return z @ s - LEAST * scale * s @ s, MOST * scale * z @ s - z @ z

    binding = set()
    for x, new, *_, gamma, scale in arc_steps(arc_run):
        pair = new - x, rosen_der(new) - rosen_der(x), scale
        if min(slacks(0, *pair)) >= 0:
            assert gamma == 0
        else:
            assert gamma == pytest.approx(brentq(lambda *at: min(slacks(*at)), 0, 1, pair), rel=1e-8)
            binding.add(int(np.argmin(slacks(gamma, *pair))))
    assert binding == {0, 1}


@pytest.mark.parametrize("test", ["value", "gradient"])
def test_alpha_and_the_audited_tests_match_a_loop_written_by_hand(test):
    """B = 0.1 is far below the Hessian and `grow` is slow, so the curvature met decides α."""
    method = discretize.adaptive_ceqn(0.1, test=test, alpha=0.01, cubic=0.002, grow=1.5, shrink=0.03)
    run = discretize.run(method, jnp.cosh, 2.0, 4)
    audited = audit(run, np.zeros(1), 1.0).tests["promised decrease" if test == "value" else "gradient test"]
    x, alpha = 2.0, 0.01
    for k in range(4):
        while True:
            theta, cubic, G = 1 + alpha, 0.002 * (1 + alpha) ** 1.5, abs(np.sinh(x)) / np.sqrt(0.1)
            eta = 2 / (theta + np.sqrt(theta**2 + 4 * cubic * G))
            s = -eta * np.sinh(x) / 0.1
            fall, new_G = np.cosh(x) - np.cosh(x + s), abs(np.sinh(x + s)) / np.sqrt(0.1)
            if test == "value":
                found, needed = fall, eta * G**2 / 2 + cubic / 6 * (eta * G) ** 3
            else:
                found, needed = -np.sinh(x + s) * s, min(new_G**2 / (4 * alpha), new_G**1.5 / np.sqrt(6 * cubic))
            if found >= needed and fall >= 0:
                break
            curvature = 2 * (-fall - np.sinh(x) * s) / (0.1 * s**2)
            alpha = max(1.5 * alpha, min(1.1 * curvature, 10 * theta) - 1)
        assert run.details["alpha"][k + 1] == pytest.approx(alpha, rel=1e-7)
        assert (audited.found[k], audited.needed[k]) == pytest.approx((found, needed), rel=1e-6)
        x, alpha = x + s, 0.03 * alpha
    assert run.details["trials"].max() > 2


def test_a_solver_shows_the_rules_that_it_runs():
    value, gradient = (discretize.adaptive_ceqn(test=test)._repr_latex_() for test in ("value", "gradient"))
    assert r"\theta = \alpha + 1" in value
    assert r"\Delta \geq 0" in gradient
    assert r"\Delta \geq 0" not in value
    arc, straight = discretize.arc_bfgs()._repr_latex_(), discretize.robust_bfgs()._repr_latex_()
    assert r"\dot d" in arc
    assert r"\dot d" not in straight
    assert r"\Delta \geq -a c_{1}" in straight
