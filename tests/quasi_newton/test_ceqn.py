import jax.numpy as jnp
import numpy as np
import pytest

import discretize
import flows
from flows import problems

PROBLEM = problems.log_sum_exp(4, 12)
CHANGE = np.random.default_rng(0).normal(size=(4, 4)) * [1, 10, 0.1, 3]
SHIFT = np.array([1.0, -2.0, 0.5, 3.0])


def transformed(y):
    return PROBLEM(CHANGE @ y + SHIFT)


def test_the_step_minimises_the_cubic_model():
    run = discretize.run(discretize.ceqn(1, 1), lambda x: x**2 / 2, 1.0, 1)
    assert 1 - run.x == pytest.approx((np.sqrt(5) - 1) / 2, rel=1e-14)


@pytest.mark.parametrize("method", [discretize.ceqn(1.2, 2), discretize.adaptive_ceqn("hessian")])
def test_with_the_hessian_the_method_is_affine_invariant(method):
    plain = discretize.run(method, PROBLEM, PROBLEM.x0, 4)
    other = discretize.run(method, transformed, np.linalg.solve(CHANGE, PROBLEM.x0 - SHIFT), 4)
    np.testing.assert_allclose(other.xs @ CHANGE.T + SHIFT, plain.xs, atol=1e-9, rtol=0)


def test_newtons_flow_shrinks_the_gradient_exponentially():
    path = flows.simulate(flows.newton_flow(), lambda x: jnp.sum(jnp.cosh(x)), [1.0, -2.0], t1=2)
    np.testing.assert_allclose(np.sinh(path.xs), np.exp(-path.ts)[:, None] * np.sinh([1, -2]), rtol=1e-7)


@pytest.mark.parametrize(("scheme", "order"), [("explicit_euler", 1), ("implicit_euler", 1), ("rk4", 4)])
def test_other_schemes_follow_the_cubic_flow_at_their_order(scheme, order):
    flow, problem = flows.cubic_quasi_newton(1, 1, [1, 2]), problems.quadratic([1, 3])
    methods = [discretize.derive(flow, getattr(discretize.schemes, scheme), h=1 / n) for n in (10, 20)]
    coarse, fine = (discretize.compare(m, problem, problem.x0, round(1 / m.h), rtol=1e-13).max_error for m in methods)
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize("test", ["value", "gradient"])
def test_adaptive_steps_match_a_loop_written_by_hand(test):
    """On cosh with B = 1/2, far below the Hessian, so that trials are rejected."""
    method = discretize.adaptive_ceqn(0.5, test=test, alpha=0.01, cubic=0.2, grow=1000, shrink=0.03)
    run = discretize.run(method, jnp.cosh, 2.0, 8)
    x, alpha = 2.0, 0.01
    for found in run.xs[1:]:
        while True:
            cubic, G = 0.2 * (1 + alpha) ** 1.5, abs(np.sinh(x)) * np.sqrt(2)
            eta = 2 / (1 + alpha + np.sqrt((1 + alpha) ** 2 + 4 * cubic * G))
            new = x - eta * 2 * np.sinh(x)
            G_new = abs(np.sinh(new)) * np.sqrt(2)
            fell = np.cosh(new) <= np.cosh(x) - eta * G**2 / 2 - cubic / 6 * (eta * G) ** 3
            points_back = np.sinh(new) * (x - new) >= min(G_new**2 / (4 * alpha), G_new**1.5 / np.sqrt(6 * cubic))
            if fell if test == "value" else points_back:
                break
            alpha *= 1000
        x, alpha = new, alpha * 0.03
        assert found == pytest.approx(x, rel=1e-12)
    assert run.details["trials"].max() > 1


def test_alpha_never_falls_in_the_increase_only_form_and_does_in_the_practical_one():
    kept, shrunk = (
        np.diff(discretize.run(discretize.adaptive_ceqn(shrink=shrink), PROBLEM, PROBLEM.x0, 8).details["alpha"][1:])
        for shrink in (1, None)
    )
    assert kept.min() == 0 < kept.max()
    assert shrunk.min() < 0


@pytest.mark.parametrize("test", ["value", "gradient"])
def test_an_alpha_left_over_from_a_concave_stretch_does_not_stop_the_run(test):
    """B shrinks and α soars until the run meets the wall, where B leaps."""
    method = discretize.adaptive_ceqn(test=test)
    for start in 0.002, 0.015, 0.12:
        result = discretize.minimize(method, lambda s: jnp.log(s) + 1e-8 / s, start, gtol=0.1)
        assert result.success
        assert result.x == pytest.approx(1e-8, rel=1e-8, abs=0)


@pytest.mark.parametrize("metric", ["bfgs", "lsr1", "sampled_bfgs", "sampled_lbfgs", "sampled_lsr1"])
def test_adaptive_ceqn_needs_no_tuning_for_any_metric(metric):
    result = discretize.minimize(discretize.adaptive_ceqn(metric), PROBLEM, 30 * PROBLEM.x0, max_steps=300)
    assert result.success
    np.testing.assert_allclose(result.x, PROBLEM.x_star, atol=1e-6)
