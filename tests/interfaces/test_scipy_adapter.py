import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import OptimizeWarning, basinhopping, minimize, rosen, rosen_der, rosen_hess_prod
from scipy.sparse import diags_array

import discretize

BFGS = discretize.as_scipy(discretize.arc_bfgs())
DESCENT = discretize.as_scipy(discretize.gradient_descent(0.25))


def square(point, centre=0.0):
    return np.sum((point - centre) ** 2)


@pytest.mark.parametrize(
    ("fun", "jac"), [(rosen, rosen_der), (lambda p: (rosen(p), rosen_der(p)), True), (rosen, None), (rosen, "3-point")]
)
def test_the_gradient_may_be_a_function_part_of_fun_or_absent(fun, jac):
    result = minimize(fun, [-1.2, 1], jac=jac, method=BFGS)
    assert result.success and result.status == 0 and result.nfev >= result.nit > 10
    np.testing.assert_allclose(result.x, 1, atol=1e-4)
    assert result.fun == rosen(result.x)


FEATURES = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 1], [1, 0, 0], [1, 0, 0]])


def entropy_dual(point):
    return np.log(np.exp(FEATURES @ point).sum()) - np.dot([1, 0.3, 0.5], point)


@pytest.mark.parametrize(
    ("fun", "x0"),
    [
        (entropy_dual, [0, 0, 0]),
        (rosen, [1.3, 0.7, 0.8, 1.9, 1.2]),
        (lambda p: 1e-8 * p[0] ** 2 + (p[1] - 1e3) ** 2, [1, 0]),
        (lambda p: (p[0] - 2) ** 2 + 1 / p[0] if p[0] > 0 else np.inf, [10]),
        (lambda p: np.array([-np.exp(-p @ p)]), [1.0]),
    ],
)
def test_problems_of_the_kinds_that_scipy_tests_its_bfgs_on(fun, x0):
    ours, theirs = minimize(fun, x0, method=BFGS), minimize(fun, x0, method="BFGS")
    assert ours.success and ours.fun <= theirs.fun + 1e-7


@pytest.mark.parametrize(
    ("fun", "jac"),
    [(lambda p: np.nan, None), (lambda p: -np.exp(p[0]), lambda p: -np.exp(p)), (lambda p: 1e18 + square(p), None)],
)
def test_nan_unbounded_and_unresolved_functions_are_no_success(fun, jac):
    with np.errstate(all="ignore"):
        result = minimize(fun, [1.0], jac=jac, method=BFGS)
    assert not result.success and result.status in (2, 3)


def test_args_tolerances_and_maxiter_are_honoured():
    def steps(**options):
        return minimize(square, [4.0], args=(3.0,), jac=lambda p, centre: 2 * (p - centre), method=DESCENT, **options)

    assert steps(tol=2.0**-9).nit == 10  # the gradient is 2·2⁻ᵏ
    assert steps(tol=1e-30, options={"gtol": 2.0**-4}).nit == 5
    capped = steps(options={"maxiter": 3})
    assert (capped.status, capped.success, capped.x[0], capped.njev) == (1, False, 3.125, 4)
    with pytest.warns(OptimizeWarning, match="xtol"):
        steps(options={"xtol": 1})


def test_both_callback_signatures_and_stop_iteration():
    points, values = [], []

    def modern(intermediate_result):
        values.append(intermediate_result.fun)
        if len(values) == 2:
            raise StopIteration

    minimize(square, [1.0], jac=lambda p: 2 * p, method=DESCENT, callback=lambda xk: points.append(xk[0]), tol=0.3)
    stopped = minimize(square, [1.0], jac=lambda p: 2 * p, method=DESCENT, callback=modern)
    assert points == [0.5, 0.25, 0.125] and values == [0.25, 0.0625]
    assert (stopped.status, stopped.success, stopped.x[0]) == (99, False, 0.25)


@pytest.mark.parametrize("hessp", [rosen_hess_prod, None])
def test_hessian_products_are_taken_or_differenced(hessp):
    result = minimize(
        rosen, [1.1, 1.1], jac=rosen_der, hessp=hessp, method=discretize.as_scipy(discretize.ceqn(1, 0.1))
    )
    assert result.success and result.nit < 15 and (result.nhev > 0) == (hessp is not None)


def test_inside_basinhopping(compilations):
    def bumpy(point):
        return np.cos(14.5 * point[0] - 0.3) + (point[0] + 0.2) * point[0]

    minimize(square, [1.0], method=BFGS)
    with compilations() as seen:
        result = basinhopping(bumpy, [1.0], minimizer_kwargs={"method": BFGS}, niter=40, rng=1)
    assert result.x[0] == pytest.approx(-0.195, abs=1e-3) and not seen


@pytest.mark.parametrize("limit", [{"bounds": [(0, 1)]}, {"constraints": {"type": "eq", "fun": square}}])
def test_bounds_and_constraints_are_refused(limit):
    with pytest.raises(ValueError, match=f"would ignore the {next(iter(limit))}"):
        minimize(square, [1.0], method=DESCENT, **limit)


def test_the_users_exception_arrives_unchanged():
    error = KeyError("mine")

    def fails_later(point):
        if point[0] < 0.3:
            raise error
        return square(point)

    with pytest.raises(KeyError) as caught:
        minimize(fails_later, [1.0], method=DESCENT)
    assert caught.value is error
    with pytest.raises(ValueError, match="one scalar"):
        minimize(lambda p: p, [1.0, 2.0], method=DESCENT)


def jitter(point):
    """Noise of size 1 that is a function of the point."""
    return np.random.default_rng(point.view(np.uint64)).uniform(-1, 1)


ROUGH = {
    "float32": lambda p: np.float32(1000 + square(p, 3)),
    "float32 in a float": lambda p: float(np.float32(1000 + square(p, 3))),
    "six digits": lambda p: float(f"{1000 + square(p, 3):.6g}"),
    "six decimals": lambda p: round(square(p, 3), 6),
    "two decimals": lambda p: round(square(p, 3), 2),
    "a rounded argument": lambda p: square(np.round(p, 3), 3),
    "cancellation": lambda p: (1e10 + square(p, 3)) - 1e10,
    "noise": lambda p: square(p, 3) + 1e-5 * jitter(p),
}


@pytest.mark.parametrize("method", [BFGS, DESCENT], ids=["bfgs", "descent"])
@pytest.mark.parametrize("name", ROUGH)
def test_rough_values_give_no_false_success(name, method):
    result = minimize(ROUGH[name], [0.0], method=method, options={"maxiter": 60})
    assert not result.success or abs(2 * (result.x[0] - 3)) <= 1e-5
    if method is BFGS:
        assert result.x[0] == pytest.approx(3, abs=0.01)
        assert minimize(ROUGH[name], [0.0], method=method, tol=0.5).success


@pytest.mark.parametrize(
    "fun",
    [
        lambda p: float(f"{1e9 + square(p, 3):.6g}"),
        lambda p: round(square(p, 3), 1) + 1e-3 * square(p),
        lambda p: abs(p[0] - 0.3),
    ],
    ids=["flat far and wide", "stairs under a smooth term", "kink"],
)
def test_a_gradient_that_only_looks_zero_is_no_success(fun):
    assert minimize(fun, [0.0], method=BFGS).status == 2


@pytest.mark.parametrize("method", [BFGS, DESCENT])
@pytest.mark.parametrize(
    ("fun", "x0", "minimiser"),
    [
        (lambda p: (p[0] - 1) ** 2 + round((p[1] - 3) ** 2 / 100, 2), [0, 0], [1, 3]),
        (lambda p: (int(p[0]) - 30) ** 2 + (p[1] - 1) ** 2, [0.5, 0], [30, 1]),
    ],
)
def test_rounding_in_one_variable_alone_gives_no_false_success(fun, x0, minimiser, method):
    result = minimize(fun, x0, method=method)
    assert not result.success or result.fun == pytest.approx(fun(minimiser), abs=1e-8)


@pytest.mark.parametrize("other", [lambda y: 0, lambda y: max(0, abs(y) - 1) ** 2, lambda y: max(0, abs(y) - 1)])
def test_a_variable_along_which_fun_is_flat_is_no_obstacle(other):
    result = minimize(lambda p: (p[0] - 1) ** 2 + other(p[1]), [0, 0.3], method=BFGS)
    assert result.success
    np.testing.assert_allclose(result.x, [1, 0.3], atol=1e-5)


def test_a_success_survives_the_true_gradient_at_any_scale_and_precision():
    rng, successes = np.random.default_rng(0), 0
    for _ in range(40):
        length, offset, digits = 10 ** rng.uniform(-6, 3), 10 ** rng.uniform(-3, 6), rng.integers(4, 18)
        centre = rng.uniform(1, 2, 2) * length

        def fun(point, length=length, offset=offset, digits=digits, centre=centre):
            return float(f"{offset + np.sum(np.hypot(length, point - centre)):.{digits}g}")

        result = minimize(fun, centre * rng.uniform(0, 3, 2), method=BFGS)
        slopes = (result.x - centre) / np.hypot(length, result.x - centre)
        assert not result.success or np.abs(slopes).max() <= 1e-5
        successes += result.success
    assert successes >= 10


@pytest.mark.parametrize(
    ("fun", "x0", "expected"),
    [
        (lambda p: np.log(p[0]) + 2e-6 / p[0] if p[0] > 0 else np.nan, [5e-6], [2e-6]),
        (lambda p: np.log(p[0]) + 2e-6 / p[0] + (p[1] - 30) ** 2 if p[0] > 0 else np.inf, [5e-6, 0], [2e-6, 30]),
        (lambda p: -1e-8 * math.exp(-((1e8 * p[0] - 2) ** 2)), [1e-8], [2e-8]),
        (lambda p: -math.exp(-((100 * (p[0] - 1000)) ** 2)), [1000.005], [1000]),
        (lambda p: square(p, 3) - 9, [1e-20], [3]),
        (lambda p: square(p, 0.01) if 0 < p[0] < 0.02 else 1e10, [0.005], [0.01]),
        (lambda p: (p[0] - 3) ** 2, [0, 7], [3, 7]),
    ],
    ids=["small", "small and large", "narrow", "narrow and far", "nearly zero", "walls", "unused"],
)
def test_differences_follow_the_scale_of_the_problem(fun, x0, expected):
    result = minimize(fun, x0, method=BFGS)
    assert result.success
    np.testing.assert_allclose(result.x, expected, rtol=1e-5)


def test_differences_may_reach_past_the_domain_of_a_function_that_raises():
    result = minimize(
        lambda p: 1e-6 * (1e6 * p[0] - 2 * math.log(p[0])),
        [3e-6],
        method=discretize.as_scipy(discretize.gradient_descent(1e-6)),
    )
    assert result.success and result.x[0] == pytest.approx(2e-6, rel=2e-5)


def test_eps_is_the_step_of_the_differences():
    def cubic(point):
        return np.sum(point**3)

    for eps in (0.5, [0.5, 0.25]):
        result = minimize(cubic, [1.0, 1.0], method=DESCENT, options={"eps": eps, "maxiter": 0})
        np.testing.assert_allclose(result.jac, 3 + np.square(eps), rtol=1e-14)
    # With this step the differences of x³ − 3x vanish at sqrt(11/12), where the gradient does not.
    misled = minimize(lambda p: cubic(p) - 3 * p[0], [0.9], method=DESCENT, options={"eps": 0.5})
    assert misled.x[0] == pytest.approx((11 / 12) ** 0.5, abs=1e-4) and not misled.success
    assert minimize(rosen, [-1.2, 1], method=BFGS, options={"eps": 1e-7}).success
    for eps in (0, [1e-3] * 3):
        with pytest.raises(ValueError, match="eps must be"):
            minimize(cubic, [1.0, 1.0], method=DESCENT, options={"eps": eps})


def test_a_function_in_jax_numpy_is_computed_in_float64():
    weights, dtypes = np.arange(1.0, 31.0), []

    def fun(point):
        value = 1000 + jnp.sum(weights * (jnp.asarray(point) - 3) ** 2)
        dtypes.append(str(value.dtype))
        return value

    result = minimize(fun, np.zeros(30), method=BFGS)
    assert result.success and np.abs(2 * weights * (result.x - 3)).max() <= 1e-5
    assert set(dtypes[:-1]) == {"float64"} and result.nfev == len(dtypes)  # the last call is as the caller's would be


def test_a_function_that_draws_other_numbers_in_float64_is_no_success():
    def fun(point, dtype):
        return float(jnp.sum((point - jax.random.normal(jax.random.key(0), (2,), dtype)) ** 2))

    result = minimize(fun, [0.0, 0.0], args=(float,), method=BFGS)
    assert not result.success and "jax.random" in result.message
    result = minimize(fun, [0.0, 0.0], args=("float32",), method=BFGS)
    assert result.success and fun(result.x, "float32") < 1e-10


@pytest.mark.parametrize("form", [np.diag, diags_array])
def test_hess_is_called_once_a_step(form):
    result = minimize(
        lambda p: np.cosh(p).sum(),
        np.linspace(0, 1, 100),
        jac=np.sinh,
        hess=lambda p: form(np.cosh(p)),
        method=discretize.as_scipy(discretize.ceqn(1, 0.01)),
    )
    assert result.success and result.nhev == result.nit


@pytest.mark.parametrize(
    "method",
    [discretize.arc_bfgs(), discretize.adaptive_ceqn(), discretize.ceqn(1, 0.1, "bfgs")],
    ids=lambda method: method.name,
)
def test_hess_inv_meets_the_secant_equation_and_everything_pickles(method):
    curvatures, points = np.array([1.0, 4.0]), []
    result = minimize(
        lambda p: p @ (curvatures * p) / 2,
        [1.0, 2.0],
        jac=lambda p: curvatures * p,
        method=pickle.loads(pickle.dumps(discretize.as_scipy(method))),
        callback=points.append,
    )
    inverse, step = pickle.loads(pickle.dumps(result)).hess_inv, points[-1] - points[-2]
    assert result.success
    np.testing.assert_allclose(inverse @ (curvatures * step), step, rtol=1e-6)
    dense = inverse if isinstance(inverse, np.ndarray) else inverse.todense()
    np.testing.assert_allclose(dense, np.diag(1 / curvatures), atol=0.1)


def test_hess_inv_survives_the_check_of_a_differenced_gradient():
    result = minimize(rosen, [-1.2, 1], method=BFGS)
    np.testing.assert_allclose(result.hess_inv, np.linalg.inv([[802, -400], [-400, 200]]), rtol=0.1)
    assert "hess_inv" not in minimize(square, [1.0], method=DESCENT)
