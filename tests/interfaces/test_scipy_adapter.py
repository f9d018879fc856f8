import numpy as np
import pytest
from scipy.optimize import OptimizeWarning, basinhopping, minimize, rosen, rosen_der, rosen_hess_prod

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
