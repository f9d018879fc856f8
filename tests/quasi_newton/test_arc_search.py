import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.optimize import rosen_der

import discretize
import flows
from discretize.quasi_newton import Arc, ArcSearch, ArcWolfe, Line, RobustDirection
from discretize.quasi_newton.direction import BlendedPair
from flows import problems
from flows.numeric.precision import double_precision

ROSENBROCK = problems.rosenbrock()


def test_the_simulated_arc_is_the_derived_one():
    x0, d, d_dot = np.array([[1.0, 2.0], [0.5, -1.0], [0.3, 0.2]])
    flow = flows.arc(d, d_dot)
    run = discretize.run(discretize.derive(flow, discretize.schemes.exact, h=0.25), ROSENBROCK, x0, 6)
    a = run.ts[:, None]
    np.testing.assert_allclose(run.xs, x0 + np.sin(a) * d - (1 - np.cos(a)) * d_dot, atol=1e-14)
    np.testing.assert_allclose(flows.simulate(flow, ROSENBROCK, x0, ts=run.ts, rtol=1e-12).xs, run.xs, atol=1e-10)


@pytest.mark.parametrize("estimate", ["difference", "newton"])
def test_steps_lie_on_clipped_arcs_and_end_superlinearly(estimate):
    run = discretize.run(discretize.arc_bfgs(estimate=estimate), ROSENBROCK, ROSENBROCK.x0, 60)
    errors = np.linalg.norm(run.xs - 1, axis=1)
    end = np.flatnonzero(errors < 1e-12)[0]
    a, d, d_dot, bent = (run.details[name][1 : end + 1] for name in ("a", "d", "d_dot", "bent"))
    arcs = np.sin(a)[:, None] * d - (1 - np.cos(a))[:, None] * d_dot
    np.testing.assert_allclose(np.diff(run.xs[: end + 1], axis=0), arcs, atol=1e-15)
    np.testing.assert_allclose(np.sum(np.array([rosen_der(x) for x in run.xs[:end]]) * d_dot, axis=1), 0, atol=1e-12)
    assert np.all(np.linalg.norm(d_dot, axis=1) <= 0.1000001 * np.linalg.norm(d, axis=1))
    assert bent.sum() > 10
    assert not bent[-3:].any()
    assert np.all(a[-3:] == np.pi / 2)
    ratios = errors[1 : end + 1] / errors[:end]
    assert np.prod(ratios[-3:]) < 1e-5 < np.prod(ratios[-8:-5])


def test_the_newton_estimate_is_the_flows_own_acceleration():
    """After the first step E is one BFGS update of a multiple of I."""
    hessian = np.array([1.0, 1.5, 30.0])
    method = discretize.arc_bfgs(estimate="newton", clip=1e6)
    run = discretize.run(method, problems.quadratic(hessian), [3, 3, 0.1], 2)
    s, g = run.xs[1] - run.xs[0], hessian * run.xs[1]
    y = hessian * s
    shear = np.eye(3) - np.outer(s, y) / (s @ y)
    inverse = (s @ y) / (y @ y) * shear @ shear.T + np.outer(s, s) / (s @ y)
    d = -inverse @ g
    whole = inverse @ (hessian * d)
    stretch = run.details["d"][2] @ d / (d @ d)
    np.testing.assert_allclose(run.details["d_dot"][2], stretch * (whole - (g @ whole) / (g @ d) * d), rtol=1e-10)
    assert run.details["bent"][2]


def test_the_safeguarded_rule_bends_only_after_gamma_was_needed():
    method = discretize.arc_bfgs(when="safeguarded", m=0.1, M=10)
    details = discretize.run(method, ROSENBROCK, ROSENBROCK.x0, 30).details
    assert details["bent"].any()
    assert not np.any(details["bent"][1:] & (details["gamma"][:-1] == 0))


def test_robust_bfgs_is_the_same_parts_with_a_line():
    method = ArcSearch(RobustDirection(), Line(), ArcWolfe())
    run = discretize.run(method, ROSENBROCK, ROSENBROCK.x0, 20)
    assert repr(method) == repr(discretize.robust_bfgs())
    np.testing.assert_allclose(np.diff(run.xs, axis=0), (run.details["a"][:, None] * run.details["d"])[1:], atol=1e-15)


@pytest.fixture(scope="module")
def least_gamma():
    objective = discretize.run(discretize.robust_bfgs(), ROSENBROCK, ROSENBROCK.x0, 20).origin.objective
    pair = jax.jit(RobustDirection.pair)
    return lambda s, y, m, M: pair(RobustDirection(m=m, M=M, scale=1), objective, s, y, BlendedPair(s, y, 0, 1)).gamma


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 2**16), st.integers(-3, 3), st.floats(1e-3, 0.9), st.floats(1.1, 1e3))
def test_gamma_is_the_least_that_meets_both_bounds(least_gamma, seed, power, m, M):
    def slack(gamma):
        z = gamma * s + (1 - gamma) * y
        return min(z @ s - m * s @ s, M * z @ s - z @ z) / (s @ s)

    s, y = np.random.default_rng(seed).normal(size=(2, 2)) * [[1], [10.0**power]]
    gamma = float(double_precision(least_gamma)(s, y, m, M))
    assert 0 <= gamma < 1
    assert slack(gamma) >= -1e-7
    assert gamma == 0 or slack(gamma * (1 - 1e-4)) < 0


def test_fixed_bounds_are_costly_on_a_badly_scaled_problem():
    def f(x):
        return 1e12 * jnp.sum(np.geomspace(1, 1000, 10) * x**2)

    # With fixed bounds one ulp in the start can double or halve the count, so the claim is about its mean.
    starts = 1 + 1e-6 * np.random.default_rng(0).normal(size=(60, 10))
    following, fixed = (
        [discretize.minimize(discretize.robust_bfgs(m=1e-5, M=1e5, scale=scale), f, x0, 1e3, 100) for x0 in starts]
        for scale in (None, 1)
    )
    assert all(result.success for result in following)
    assert sum(result.evaluations for result in fixed) > 2 * sum(result.evaluations for result in following)


@pytest.mark.parametrize("least", [2e-6, 2e-9, 2e-14])
@pytest.mark.parametrize("start", [1e-4, 0.0037])
def test_a_minimiser_at_the_foot_of_a_wall_is_found(start, least):
    """f is concave from twice the minimiser on, and undefined below 0."""
    result = discretize.minimize(
        discretize.arc_bfgs(), lambda s, least: jnp.log(s) + least / s, start, gtol=1e-12 / least, args=(least,)
    )
    assert result.success
    assert result.x == pytest.approx(least, rel=1e-6, abs=0)


def test_compare_follows_the_frozen_flow_from_each_iterate():
    """At the first step E = |∇f|·I, so on a quadratic the flow is known."""
    spectrum, x0 = np.array([1.0, 5.0]), np.array([2.0, 1.0])
    gap = discretize.compare(discretize.arc_bfgs(), problems.quadratic(spectrum), x0, 3)
    end = x0 * np.exp(-spectrum * gap.ts[1] / np.linalg.norm(spectrum * x0))
    assert gap.errors[1] == pytest.approx(np.linalg.norm(gap.run.xs[1] - end), rel=1e-6)
    np.testing.assert_allclose(gap.arcs[:, -1], gap.run.xs[1:], atol=1e-14)
    arcs, lines = (curve[:, 1] - curve[:, 0] for curve in (gap.arcs, gap.flow_lines))
    assert np.all(np.linalg.norm(arcs - lines, axis=1) < 0.1 * np.linalg.norm(arcs, axis=1))  # they leave together
    assert len(gap.plot(Figure().subplots()).get_legend().get_texts()) == 3
    assert gap.plot(Figure().subplots(), c="red").lines[1].get_color() == "red"


@pytest.mark.parametrize("make", [discretize.arc_bfgs, discretize.robust_bfgs, discretize.adaptive_ceqn])
def test_solvers_survive_pickling_and_flattening(make):
    name = "cubic" if make is discretize.adaptive_ceqn else "scale"
    method = make("lbfgs").with_params(**{name: 3})
    for copy in pickle.loads(pickle.dumps(method)), jax.tree.map(lambda leaf: leaf, method):
        assert repr(copy) == repr(method)
        assert copy.params[name] == 3
        assert repr(copy.with_params(**{name: None})) == repr(make("lbfgs"))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: discretize.arc_bfgs("hessian"), ValueError, "'bfgs' or 'lbfgs'"),
        (lambda: discretize.arc_bfgs(estimate="exact"), ValueError, "estimate must be one of"),
        (lambda: discretize.arc_bfgs(m=2), ValueError, "m must be"),
        (lambda: discretize.arc_bfgs(c1=0.2, c2=0.1), ValueError, "c2 must be above 0.2"),
        (lambda: discretize.robust_bfgs(clip=1), ValueError, "no parameter 'clip'"),
        (lambda: discretize.adaptive_ceqn(shrink=2), ValueError, "at most 1"),
        (lambda: discretize.adaptive_ceqn(test="both"), ValueError, "test must be one of"),
        (lambda: ArcSearch(RobustDirection(), Arc, ArcWolfe()), TypeError, "path must be an instance"),
    ],
)
def test_bad_settings_are_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()
