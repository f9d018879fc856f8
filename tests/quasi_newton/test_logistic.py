import bz2

import jax
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import discretize
from flows.problems import logistic_regression
from flows.problems.sparse_rows import pack_rows

ROWS = np.array([[1.0, 0, 0.5], [0, 0, 0], [0, -2, 1], [3, 0, 0]])
SIGNS = np.array([1.0, -1, -1, 1])
LINES = "{1} 1:1 3:0.5\n{0}\n{0} 2:-2 3:1\n{1} 1:3\n"
POINT = np.array([0.3, -0.7, 1.1])


def by_hand(rows, signs, x, l2=1e-4):
    return np.mean(np.logaddexp(0, -signs * (rows @ x))) + l2 / 2 * x @ x


def one_hot(random, rows, groups, levels):
    return np.hstack([np.eye(levels)[random.integers(levels, size=rows)] for _ in range(groups)])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.integers(0, 2**16), st.integers(1, 200), st.integers(1, 40), st.sampled_from([0, 0.05, 0.5, 1]), st.booleans()
)
def test_packed_rows_multiply_as_the_matrix_does(seed, rows, columns, density, repeated):
    random = np.random.default_rng(seed)
    values = random.choice([1.0, -2.0], columns) if repeated else random.normal(size=(rows, columns))
    dense = values * (random.random((rows, columns)) < density)
    x = random.normal(size=columns)
    with jax.enable_x64(True):
        product = jax.jit(lambda packed, x: packed @ x)(pack_rows(scipy.sparse.csr_array(dense)), x)
    np.testing.assert_allclose(product, dense @ x, atol=1e-12)


def test_one_hot_rows_share_their_partial_sums():
    matrix = scipy.sparse.csr_array(one_hot(np.random.default_rng(0), 2000, 16, 2))
    assert sum(stage.sources.size for stage in pack_rows(matrix).stages) < matrix.nnz / 4


@pytest.mark.parametrize("form", [np.array, scipy.sparse.coo_matrix])
def test_value_and_derivatives_match_the_formulas(form):
    random = np.random.default_rng(1)
    rows, signs, x = one_hot(random, 203, 5, 3), random.choice([-1.0, 1.0], 203), random.normal(size=15)
    rows[0] = 0  # a margin of exactly 0, where |m| has a kink
    problem, wrong = logistic_regression(form(rows), signs, l2=0.01), expit(-signs * (rows @ x))
    with jax.enable_x64(True):
        gradient, hessian = jax.jit(jax.grad(problem))(x), jax.jit(jax.hessian(problem))(x)
    assert problem(x) == pytest.approx(by_hand(rows, signs, x, 0.01), rel=1e-14)
    assert problem(1e4 * x) == pytest.approx(by_hand(rows, signs, 1e4 * x, 0.01), rel=1e-14)
    np.testing.assert_allclose(gradient, -rows.T @ (signs * wrong) / 203 + 0.01 * x, atol=1e-15)
    np.testing.assert_allclose(hessian, rows.T * (wrong * (1 - wrong)) @ rows / 203 + 0.01 * np.eye(15), atol=1e-15)
    assert pytest.approx(np.linalg.norm(rows, 2) ** 2 / (4 * 203) + 0.01) == problem.L


def test_a_tiny_loss_keeps_its_digits():
    problem = logistic_regression(np.tile([[1.0], [-1.0]], (20, 1)), [1, 0] * 20, l2=0)
    assert problem([50.0]) == pytest.approx(np.exp(-50), rel=1e-13, abs=0)


def test_adaptive_ceqn_finds_the_coefficients_of_scikit_learn():
    random = np.random.default_rng(2)
    rows = scipy.sparse.random_array((300, 20), density=0.3, rng=random).tocsr()
    labels = rows @ random.normal(size=20) + random.normal(size=300) > 0
    fitted = LogisticRegression(C=1 / (1e-4 * 300), fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    result = discretize.minimize(discretize.adaptive_ceqn(), logistic_regression(rows, labels), np.full(20, 10), 1e-11)
    assert result.success
    np.testing.assert_allclose(result.x, fitted.fit(rows, labels).coef_[0], atol=1e-7)


@pytest.mark.parametrize(
    "text",
    [
        LINES.format("-1", "+1"),
        LINES.format(0, 1),
        LINES.format(1, 2),
        LINES.format(0, 1).replace("\n", "\r\n"),
        LINES.format(0, 1).replace("\n", "\r"),
        LINES.format(0, 1).replace(" ", "\t").rstrip(),
        "\ufeff# a comment\n\n" + LINES.format(0, 1),
    ],
)
def test_a_libsvm_file_gives_one_objective_however_it_was_saved(tmp_path, text):
    (tmp_path / "data").write_bytes(text.encode())
    assert logistic_regression(tmp_path / "data")(POINT) == pytest.approx(by_hand(ROWS, SIGNS, POINT), rel=1e-14)


def test_a_compressed_file_is_read(tmp_path):
    (tmp_path / "data.bz2").write_bytes(bz2.compress(LINES.format(0, 1).encode()))
    assert logistic_regression(str(tmp_path / "data.bz2"))(POINT) == pytest.approx(by_hand(ROWS, SIGNS, POINT))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 1:1\n2 1:2\n3 1:3\n", "exactly two values, got 3"),
        (b"1 1:1\n1 1:2\n", "exactly two values, got 1"),
        (b"1 1:1\n0 1:2\n1 2:0,5\n0 1:1\n", "line 3: cannot read '1 2:0,5'"),
        (b"label features\n1 1:1\n", "line 1"),
        (b"1 1:1\n0 2:1 1:1\n", "line 2.*rising order"),
        (b"1 1:1\n0 1000000000000:1\n", "line 2.*too large"),
        (b"1 1:1\n0 2000000000:1\n", "limit is 1e8"),
        (b"1 1:1\n0 1:nan\n", "example 2"),
        (b"\n", "no rows"),
        ("1 1:1\n0 1:2\n".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        logistic_regression(tmp_path / "data")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: logistic_regression(ROWS), "labels is missing"),
        (lambda: logistic_regression(ROWS, SIGNS[:3]), "each of the 4 rows"),
        (lambda: logistic_regression(ROWS, [1, 1, 1, np.nan]), "exactly two"),
        (lambda: logistic_regression(ROWS[0], SIGNS), "must be a matrix"),
        (lambda: logistic_regression(ROWS, SIGNS, l2=-1), "l2"),
        (lambda: logistic_regression(scipy.sparse.csr_array(ROWS), SIGNS)(np.ones(2)), "each of the 3 features"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
