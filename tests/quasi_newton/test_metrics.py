import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import discretize
import flows
from flows import Status, metrics, problems
from flows.numeric.objective import read_problem
from flows.numeric.operators import DENSE_LIMIT, matrix_of

N = 5


@jax.jit
def learned(metric, s, y):
    """B and its inverse after these pairs."""
    memory = jax.lax.scan(lambda m, pair: (metric.update(m, *pair), None), metric.empty(s[0], jnp.ones(())), (s, y))[0]
    return [matrix_of(part, s[0]) for part in metric.operator(memory)[:2]]


def bfgs_update(inverse, s, y):
    shear = np.eye(len(s)) - np.outer(s, y) / (s @ y)
    return shear @ inverse @ shear.T + np.outer(s, s) / (s @ y)


def convex_pairs(seed):
    random = np.random.default_rng(seed)
    root, s = random.normal(size=(N, N)), random.normal(size=(7, N))
    return s, s @ (root @ root.T + np.eye(N))


def test_lbfgs_is_the_textbook_update_with_its_last_pairs():
    s, y = convex_pairs(0)
    expected = np.eye(N) * (s[-1] @ y[-1]) / (y[-1] @ y[-1])
    for pair in zip(s[-3:], y[-3:], strict=True):
        expected = bfgs_update(expected, *pair)
    with jax.enable_x64(True):
        np.testing.assert_allclose(learned(metrics.LBFGS(3), s, y)[1], expected, atol=1e-13)


def test_bfgs_is_the_textbook_update_after_scaling():
    s, y = convex_pairs(1)
    expected = np.eye(N) * (s[0] @ y[0]) / (y[0] @ y[0])
    for step, change in zip(s, y, strict=True):
        expected = bfgs_update(expected * max(1, step @ change / (change @ expected @ change)), step, change)
    with jax.enable_x64(True):
        np.testing.assert_allclose(learned(metrics.BFGS(), s, y)[1], expected, atol=1e-13)


@pytest.mark.parametrize("metric", [metrics.BFGS(), metrics.LBFGS(3), metrics.LSR1(3)], ids=repr)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**16), power=st.integers(-8, 8))
def test_any_pairs_leave_a_positive_definite_matrix_and_its_inverse(metric, seed, power):
    s, y = np.random.default_rng(seed).normal(size=(2, 7, N))  # half have negative curvature
    s[2] = y[4] = 0
    with jax.enable_x64(True):
        matrix, inverse = map(np.asarray, learned(metric, s, y * 10.0**power))
    assert np.linalg.eigvalsh(inverse).min() > 0
    np.testing.assert_allclose(matrix @ inverse, np.eye(N), atol=1e-12 * np.linalg.cond(inverse))


@jax.jit
def sampled_inverse(metric, objective, x):
    return matrix_of(metric.at(metric.start(objective, x, None), objective, x).solve, x)


@pytest.mark.parametrize("pairs", [3, 6])
def test_sampled_sr1_stays_below_the_inverse_hessian_and_ends_at_it(pairs):
    spectrum = np.geomspace(0.01, 10, 6)
    problem, root = problems.quadratic(spectrum), np.diag(np.sqrt(spectrum))
    for seed in range(30):
        with jax.enable_x64(True):
            metric = metrics.Sampled("lsr1", pairs, seed=seed)
            inverse = np.asarray(sampled_inverse(metric, *read_problem(problem, problem.x0)))
        relative = np.linalg.eigvalsh(root @ inverse @ root.T)
        assert relative.min() > 0
        assert relative.max() <= 1 + 1e-6
        assert np.sum(relative > 1 - 1e-6) == pairs


def test_a_sampled_metric_makes_an_ode_that_scipy_solves_alike():
    problem, metric = problems.log_sum_exp(4, 12), metrics.Sampled("lsr1", 2)

    def field(_, x):
        with jax.enable_x64(True):
            gradient = np.asarray(slope(x))
            direction = np.asarray(sampled_inverse(metric, objective, x)) @ gradient
        return -2 / (1 + np.sqrt(1 + 4 * 0.5 * np.sqrt(gradient @ direction))) * direction

    with jax.enable_x64(True):
        objective, slope = read_problem(problem, problem.x0)[0], jax.jit(jax.grad(problem))
    path = flows.simulate(flows.cubic_quasi_newton(1, 0.5, metric), problem, problem.x0, t1=3)
    np.testing.assert_allclose(path.x, solve_ivp(field, (0, 3), problem.x0, rtol=1e-10, atol=1e-12).y[:, -1], atol=1e-7)


@pytest.mark.parametrize("metric", ["lbfgs", metrics.Sampled(resample=True)])
def test_a_flow_refuses_a_metric_with_history(metric):
    with pytest.raises(ValueError, match="past steps"):
        flows.simulate(flows.cubic_quasi_newton(1, 1, metric), problems.quadratic([1, 2]), [1, 1], t1=1)


def test_resampling_changes_the_run_after_its_first_step():
    problem = problems.quadratic([1, 3, 9, 27])
    fixed, fresh = (
        discretize.run(discretize.ceqn(1, 1, metrics.Sampled("lsr1", 1, resample=flag)), problem, problem.x0, 2).xs
        for flag in (False, True)
    )
    np.testing.assert_allclose(fixed[1], fresh[1], atol=1e-14)
    assert np.abs(fixed[2] - fresh[2]).max() > 1e-3


@pytest.mark.parametrize("metric", [np.diag([1.0, 4.0]), [1, 4], lambda x: jnp.array([1.0, 4.0]) + 0 * x, "hessian"])
def test_each_way_to_give_a_metric_gives_the_same_step(metric):
    eta = 2 / (1 + np.sqrt(1 + 4 * np.sqrt(5)))
    run = discretize.run(discretize.ceqn(1, 1, metric), problems.quadratic([1, 4]), [1, 1], 1)
    np.testing.assert_allclose(run.x, 1 - eta, rtol=1e-14)


def test_a_large_hessian_is_solved_without_forming_it_and_reported_if_indefinite():
    def f(x, spectrum):
        return jnp.sum(spectrum * x**2) / 2

    spectrum, method = np.linspace(1, 50, DENSE_LIMIT + 1), discretize.ceqn(1, 1)
    run = discretize.run(method, f, np.ones_like(spectrum), 1, args=(spectrum,))
    np.testing.assert_allclose(run.x, 1 - 2 / (1 + np.sqrt(1 + 4 * np.sqrt(spectrum.sum()))), rtol=1e-7)
    saddle = discretize.run(method, f, np.ones_like(spectrum), 1, args=(spectrum - 10,))
    assert saddle.status is Status.NOT_POSITIVE_DEFINITE


@pytest.mark.parametrize(
    "method",
    [
        discretize.ceqn(1, 1),
        discretize.adaptive_ceqn("hessian"),
        discretize.ceqn(1, 1, lambda x: jnp.tril(x + jnp.eye(2))),
    ],
)
def test_a_metric_that_is_not_positive_definite_is_reported(method):
    result = discretize.minimize(method, lambda x: jnp.sum(jnp.cos(x)), [0.5, 3.0])
    assert result.status is Status.NOT_POSITIVE_DEFINITE
    assert result.steps == 0


@pytest.mark.parametrize(
    ("metric", "error", "message"),
    [
        ("newton", ValueError, "the names are"),
        ([[1, 2], [2, 1]], ValueError, "positive definite"),
        ([[1, 1], [0, 1]], ValueError, "symmetric"),
        ([1, 0], ValueError, "positive definite"),
        ([1, np.nan], ValueError, "finite"),
        (np.ones((2, 3)), ValueError, "square"),
        (np.eye(3), ValueError, "x has 2 entries"),
        (metrics.LBFGS, TypeError, "call it first"),
        (metrics.LBFGS(10**6), ValueError, "fewer pairs"),
    ],
)
def test_a_bad_metric_is_refused(metric, error, message):
    with pytest.raises(error, match=message):
        discretize.run(discretize.ceqn(1, 1, metric), problems.quadratic([1, 2]), [1, 1], 1)


def test_a_million_variables_need_a_limited_memory():
    problem = problems.quadratic(np.resize([1.0, 2.0], 10**6))
    with pytest.raises(ValueError, match="use metric='lbfgs'"):
        discretize.minimize(discretize.arc_bfgs(), problem, problem.x0)
    result = discretize.minimize(discretize.arc_bfgs(metrics.LBFGS(3)), problem, problem.x0)
    assert result.success
    assert np.abs(result.x).max() < 1e-8
