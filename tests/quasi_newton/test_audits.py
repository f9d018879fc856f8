import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from matplotlib.figure import Figure
from scipy.optimize import rosen_der

import discretize
import flows
import lyapunov
from discretize import k, xs
from flows import problems
from lyapunov.audits import audit

ROSENBROCK, SOFT = problems.rosenbrock(), problems.log_sum_exp(4, 12)
QUADRATIC, METRIC = problems.quadratic([0.5, 3.0]), np.array([[1.0, 0.2], [0.2, 2.0]])


def audited(method, problem, steps, **options):
    return audit(discretize.run(method, problem, problem.x0, steps), problem.x_star, problem.f_star, **options)


def altered(run, points=None, method=None, **details):
    origin = run.origin._replace(
        states={xs[k]: run.xs if points is None else points}, system=method or run.origin.system
    )
    return dataclasses.replace(run, origin=origin, details=dict(run.details) | details)


@pytest.fixture(scope="module")
def arc_run():
    return discretize.run(discretize.arc_bfgs(m=0.1, M=10), ROSENBROCK, ROSENBROCK.x0, 100)


def test_an_arc_search_passes_and_its_factors_are_those_of_f(arc_run):
    report = lyapunov.check(arc_run, x_star=[1, 1])
    assert report.holds
    assert report.audit.bent.any()
    assert not report.audit.informative[-1]
    np.testing.assert_allclose(report.audit.factors[:20], arc_run.values[1:21] / arc_run.values[:20], rtol=1e-10)
    assert len(report.audit.plot(Figure().subplots()).lines) == 2
    assert report.audit.plot(Figure().subplots(), c="red", ls="-").lines[0].get_color() == "red"


@pytest.mark.parametrize(
    ("stricter", "failed"),
    [
        ({"c1": 0.29}, {"decrease"}),
        ({"c2": 0.01}, {"tangent slope", "chord slope"}),
        ({"m": 0.5}, {"lower curvature"}),
        ({"M": 2}, {"upper curvature"}),
        ({"clip": 0.01}, {"clip"}),
    ],
)
def test_each_arc_test_can_fail(arc_run, stricter, failed):
    found = audit(altered(arc_run, method=arc_run.origin.system.with_params(**stricter)), np.ones(2), 0.0)
    assert not found.holds
    assert set(found.violations) == failed


def test_an_iterate_off_its_arc_is_found(arc_run):
    points = arc_run.xs.copy()
    points[7] += 1e-4
    found = audit(altered(arc_run, points), np.ones(2), 0.0)
    assert found.first_violation == 6
    assert "path fails on 2, first at step 6" in repr(found)


def test_alphas_and_distances_are_those_of_the_matrices():
    low, high = scipy.linalg.eigvalsh(np.diag([0.5, 3.0]), METRIC)
    run = discretize.run(discretize.ceqn(high, 0.5, METRIC), QUADRATIC, QUADRATIC.x0, 12)
    found = audit(run, np.zeros(2), 0.0, self_concordance=0)
    np.testing.assert_allclose(found.alpha_minus, 1 - low)
    np.testing.assert_allclose(found.alpha_plus, high - 1)
    steps = np.diff(run.xs, axis=0)
    np.testing.assert_allclose(found.step_lengths, np.sqrt(np.sum(steps @ METRIC * steps, axis=1)))
    D, K = np.sqrt(METRIC.sum()), np.arange(12)
    np.testing.assert_allclose(found.D, D)
    np.testing.assert_allclose(found.bounds, (high - low) / 2 * 9 * D**2 / (K + 3) + 4.5 * D**3 / ((K + 1) * (K + 2)))
    assert found.holds
    assert found.bound_holds
    assert not found.fast_criterion[-1]
    assert len(found.plot(Figure().subplots()).lines) == 3


def test_a_theta_too_small_fails_the_test_though_f_falls():
    run = discretize.run(discretize.ceqn(1, 0.01, 0.6), problems.quadratic([1]), [1], 5)
    report = lyapunov.check(run, x_star=[0], self_concordance=0)
    assert np.all(np.diff(run.values) < 0)
    assert not report.holds
    assert report.audit.first_violation == 0
    assert not report.audit.assumption.any()
    assert report.audit.bound_holds is None


def test_the_bound_is_unverified_without_its_constant_and_exceeded_with_a_false_one():
    def f(x):
        return jnp.sum(jnp.sqrt(1 + x**2))  # Newton's method overshoots on it

    run = discretize.run(discretize.ceqn(1, 1e-4), f, [1.5], 1)
    assert audit(run, np.zeros(1), 1.0).bounds is None
    assert audit(run, np.zeros(1), 1.0, self_concordance=0).bound_holds is False
    assert audit(run, np.zeros(1), 1.0, self_concordance=100).bounds.size == 0


def test_the_hessian_meets_the_assumption_and_the_fast_criterion():
    method = discretize.derive(flows.cubic_quasi_newton(0.5, 1), discretize.schemes.explicit_euler, h=0.5)
    found = audited(method, SOFT, 15)
    assert found.holds
    assert (found.theta[0], found.cubic[0]) == (1, 4)
    assert found.assumption.all()
    assert found.fast_criterion.all()


@pytest.mark.parametrize("test", ["value", "gradient"])
def test_an_adaptive_run_passes_and_fails_once_a_step_is_stretched(test):
    run = discretize.run(discretize.adaptive_ceqn(test=test), ROSENBROCK, ROSENBROCK.x0, 120)
    found = audit(run, np.ones(2), 0.0)
    assert found.holds
    gradients = np.array([rosen_der(x) for x in run.xs])
    descents = -np.sum(gradients[:40] * np.diff(run.xs, axis=0)[:40], axis=1)  # ηG², for the metric that the run had
    np.testing.assert_allclose(found.step_lengths[:40] ** 2, run.details["eta"][1:41] * descents, rtol=1e-8)
    points = run.xs.copy()
    points[5] += 30 * (points[5] - points[4])
    assert audit(altered(run, points), np.ones(2), 0.0).first_violation == 4


@pytest.mark.parametrize("method", [discretize.arc_bfgs(), discretize.adaptive_ceqn()])
@pytest.mark.parametrize("steps", [0, 3])
def test_a_run_that_never_moves_is_no_evidence(method, steps):
    found = audit(discretize.run(method, ROSENBROCK, [1, 1], steps), np.ones(2), 0.0)
    assert not found.holds
    assert found.first_violation is None
    assert "no step is informative" in repr(found)


def test_other_methods_have_no_audit_and_unknown_options_are_refused(arc_run):
    assert audited(discretize.gradient_descent(0.1), QUADRATIC, 2) is None
    with pytest.raises(TypeError, match="self_concordance"):
        audit(arc_run, np.ones(2), 0.0, self_concordance=1)
