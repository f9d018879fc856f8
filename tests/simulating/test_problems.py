import bz2
import gzip
import lzma

import jax
import numpy as np
import pytest
import scipy.optimize

from flows import problems

KNOWN = [
    problems.quadratic([1, 4, 9]),
    problems.quadratic([1, 4, 9], seed=1),
    problems.rosenbrock(4),
    problems.log_sum_exp(4, smoothing=0.3, mu=0.1),
    problems.sine_bowl(3),
    problems.no_global_kappa(),
]


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize("problem", KNOWN, ids=repr)
def test_the_minimiser_and_the_constants_are_true(problem):
    assert problem(problem.x_star) == pytest.approx(problem.f_star, abs=1e-14)
    np.testing.assert_allclose(jax.grad(problem)(problem.x_star), 0, atol=1e-14)
    points = np.random.default_rng(0).normal(size=(300, problem.x0.size)) * np.geomspace(1e-4, 8, 300)[:, None]
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(problem)))(points)
    curvatures = np.linalg.eigvalsh(jax.jit(jax.vmap(jax.hessian(problem)))(points))
    assert values.min() >= problem.f_star
    assert problem.L is None or np.abs(curvatures).max() <= problem.L + 1e-9
    assert problem.mu is None or curvatures.min() >= problem.mu - 1e-9
    assert problem.gamma is None or np.all(np.sum(gradients * points - problem.gamma / 2 * points**2, axis=1) >= 0)


def test_formulas_match_independent_ones():
    point = np.array([0.3, -1.1, 2.0])
    assert problems.rosenbrock(3)(point) == pytest.approx(scipy.optimize.rosen(point))
    for scaled in (point, 4e-4 * point):
        radius = np.linalg.norm(scaled)
        assert problems.sine_bowl(3)(scaled) == pytest.approx(radius**2 + 2 * np.sin(radius) ** 2, rel=1e-14)
    np.testing.assert_allclose(np.linalg.eigvalsh(jax.hessian(KNOWN[1])(point)), [1, 4, 9])


def test_no_kappa_serves_the_function_without_one():
    f = problems.no_global_kappa()
    ratios = [float(p[0] * jax.grad(f)(p)[0] / f(p)) for p in 2 * np.pi * np.array([[1.0], [10.0], [100.0]])]
    assert ratios[0] > 50 * ratios[1] > 2500 * ratios[2] > 0


def test_a_bad_spectrum_is_refused():
    with pytest.raises(ValueError, match="spectrum"):
        problems.quadratic([1, -1])


def test_a_rotated_quadratic_has_its_derivative_in_the_matrix():
    problem, point = problems.quadratic([1, 4], seed=0), np.array([1.0, -2.0])
    slope = jax.grad(lambda problem: problem(point))(problem)
    np.testing.assert_allclose(slope.data[0], np.outer(point, point) / 2)


@pytest.mark.parametrize(("suffix", "library"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_a_damaged_archive_is_named_with_the_cause(tmp_path, suffix, library):
    text = "".join(f"{(-1) ** i} 1:{i} 2:{i**2}\n" for i in range(200)).encode()
    path, whole = tmp_path / f"data{suffix}", library.compress(text)
    damaged = whole[:40] + bytes(20) + whole[60:]
    for content, cause in [(whole[: len(whole) // 2], "truncated"), (text, "damaged"), (damaged, "damaged")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"data\{suffix} is {cause}"):
            problems.logistic_regression(path)
    path.write_bytes(whole)
    assert problems.logistic_regression(path)(np.zeros(2)) == pytest.approx(np.log(2))
