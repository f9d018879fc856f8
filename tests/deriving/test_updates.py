import numpy as np
import pytest
import scipy.optimize
import sympy
from closed_forms import bowl, inertial_loop, wavy, wavy_gradient
from hypothesis import given
from hypothesis import strategies as st

import discretize
import flows
import lyapunov
from discretize import Method, derive, h, k, run, schemes, xs
from flows import grad, t, x

alpha, beta, momentum, correction, lead = sympy.symbols("alpha beta momentum correction lead", real=True)
step = sympy.Symbol("step", positive=True)
FLOW = flows.hessian_damped(1.0, 0.25)
START = [3.0, -1.0]


def extrapolated(weight, theta):
    return xs[k] + weight * (xs[k] - xs[k - 1]) - theta * (grad(xs[k]) - grad(xs[k - 1]))


def same(update, formula):
    def normal(expression):
        return sympy.simplify(expression.replace(grad, lambda point: grad(sympy.expand(point))))

    return update.lhs == xs[k + 1] and normal(update.rhs - formula) == 0


def test_the_three_schemes_give_the_known_coefficients():
    y, damp = extrapolated(1 - alpha * h, beta * h), 1 + alpha * h
    assert same(derive(FLOW, schemes.semi_implicit, 0.1).update, y - h**2 * grad(xs[k]))
    assert same(derive(FLOW, schemes.look_ahead, 0.1).update, y - h**2 * grad(y))
    implicit = derive(FLOW, schemes.implicit_friction, 0.1).update
    assert same(implicit, extrapolated(1 / damp, beta * h / damp) - h**2 / damp * grad(xs[k]))
    assert not same(implicit, y - h**2 * grad(xs[k]))


def test_the_presets_are_the_textbook_formulas():
    y = extrapolated(momentum, correction)
    assert same(discretize.gradient_descent(0.1).update, xs[k] - step * grad(xs[k]))
    assert same(discretize.heavy_ball(0.1, 0.5).update, y - step * grad(xs[k]))
    assert same(discretize.nesterov(0.1, 0.5).update, y - step * grad(y))
    triple = discretize.triple_momentum(1, 4)
    assert same(triple.update, extrapolated(momentum, 0) - step * grad(extrapolated(lead, 0)))
    assert [str(value) for value in triple.params.values()] == ["3/8", "1/6", "1/9"]


def test_the_derivation_goes_from_the_flow_to_the_update():
    method = derive(FLOW, schemes.look_ahead, 0.1)
    steps = list(method.derivation)
    assert steps[0][1][0].lhs == FLOW.equation and steps[-1][1] == (method.update,)
    assert "x' = (x[k] - x[k - 1])/h" in repr(method.derivation)


@given(st.floats(0.001, 0.1), st.floats(0, 0.9), st.floats(0, 0.05), st.booleans())
def test_inertial_presets_match_a_loop(size, weight, theta, ahead):
    method = (discretize.nesterov if ahead else discretize.heavy_ball)(size, weight, theta)
    loop = inertial_loop(wavy_gradient, START, 30, size, weight, theta, ahead)
    np.testing.assert_allclose(run(method, wavy, START, 30).xs, loop, rtol=0, atol=1e-12)


def test_a_preset_knows_its_flow():
    method = discretize.heavy_ball(0.04, 0.8, 0.05)
    assert method.h == 0.2 and list(method.flow.params.values()) == [1, 0.25]
    assert method.with_params(step=0.01).h == 0.1
    np.testing.assert_allclose(
        run(method, wavy, START, 30).xs, run(derive(FLOW, schemes.semi_implicit, 0.2), wavy, START, 30).xs
    )


def test_vanishing_damping_gives_nesterovs_momentum():
    result = run(derive(flows.vanishing_damping(), schemes.look_ahead, 0.2), wavy, START, 30)
    loop = inertial_loop(wavy_gradient, START, 30, 0.04, lambda i: (i - 1) / (i + 2), ahead=True)
    np.testing.assert_allclose(result.xs, loop, rtol=0, atol=1e-12)
    np.testing.assert_allclose(result.ts, 0.2 * (np.arange(31) + 2))
    later = run(derive(flows.vanishing_damping(), schemes.look_ahead, 0.2, t0=1), wavy, START, 30)
    np.testing.assert_allclose(
        later.xs, inertial_loop(wavy_gradient, START, 30, 0.04, lambda i: 1 - 3 / (5 + i), ahead=True)
    )


def test_rk4_matches_a_loop():
    def field(y):
        return np.array([y[1], -y[1] - wavy_gradient(y[0])])

    states = [np.array([START, [0, 0]])]
    for _ in range(30):
        y = states[-1]
        k2 = field(y + 0.05 * (k1 := field(y)))
        k4 = field(y + 0.1 * (k3 := field(y + 0.05 * k2)))
        states.append(y + 0.1 / 6 * (k1 + 2 * k2 + 2 * k3 + k4))
    result = run(derive(flows.heavy_ball(1), schemes.rk4, 0.1), wavy, START, 30)
    np.testing.assert_allclose(np.stack([result.xs, result.details["v[k]"]], axis=1), states, rtol=0, atol=1e-12)


def test_implicit_euler_is_the_proximal_point_method():
    points = [3.0]
    for _ in range(20):
        points.append(scipy.optimize.brentq(lambda p: p + 0.3 * wavy_gradient(p) - points[-1], -4, 4, xtol=1e-15))
    result = run(derive(flows.gradient_flow(), schemes.implicit_euler, 0.3), wavy, 3, 20)
    np.testing.assert_allclose(result.xs, points, rtol=0, atol=1e-12)


def test_implicit_steps_are_stable_on_a_large_stiff_problem():
    curvatures = np.resize([1, 50, 1e6], 600)
    result = run(derive(flows.gradient_flow(), schemes.implicit_euler, 2), bowl, np.ones(600), 3, args=curvatures)
    np.testing.assert_allclose(result.x, (1 + 2 * curvatures) ** -3.0, rtol=0, atol=1e-12)


def test_an_implicit_step_without_a_solution_is_reported():
    result = run(derive(flows.gradient_flow(), schemes.implicit_euler, 1), lambda p: -(p**3), 1.0, 3)
    assert result.status is flows.Status.IMPLICIT_FAILED and result.xs.tolist() == [1]


def test_a_users_scheme_on_a_users_equation():
    own_h, c = sympy.Symbol("h"), sympy.Symbol("c")
    central = schemes.Differences(velocity=(xs[k + 1] - xs[k - 1]) / (2 * own_h))
    method = derive(flows.Flow(2 * x.diff(t, 2) + c * x.diff(t) + grad(x), {c: 3}), central, 0.1)
    loop = inertial_loop(wavy_gradient, START, 30, 0.01 / 2.15, 1.85 / 2.15)
    np.testing.assert_allclose(run(method, wavy, START, 30).xs, loop, rtol=0, atol=1e-12)


y, own_k = sympy.IndexedBase("y"), sympy.Symbol("k")


@pytest.mark.parametrize(
    ("update", "ahead"),
    [
        (sympy.Eq(xs[own_k], 1.5 * xs[own_k - 1] - 0.5 * xs[own_k - 2] - 0.1 * grad(xs[own_k - 1])), False),
        ([sympy.Eq(y[k + 1], y[k] / 2 + grad(xs[k])), sympy.Eq(xs[k + 1], xs[k] - y[k + 1] / 10)], False),
        ([sympy.Eq(y[k], extrapolated(0.5, 0)), sympy.Eq(xs[k + 1], y[k] - 0.1 * grad(y[k]))], True),
        ([sympy.Eq(xs[k + 1], y[k] - 0.1 * grad(y[k])), sympy.Eq(y[k + 1], 1.5 * xs[k + 1] - 0.5 * xs[k])], True),
    ],
)
def test_typed_recurrences_start_at_rest_and_match_a_loop(update, ahead):
    loop = inertial_loop(wavy_gradient, START, 30, 0.1, 0.5, ahead=ahead)
    np.testing.assert_allclose(run(Method(update), wavy, START, 30).xs, loop, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Method(sympy.Eq(xs[k + 1], xs[k] - y[k])), "one equation each"),
        (lambda: Method(sympy.Eq(xs[2 * k], xs[k])), "k plus or minus"),
        (lambda: Method(sympy.Eq(xs[k + 1], xs[k - 100])), "looks back at most"),
        (lambda: Method(sympy.Eq(xs[k + 1], xs[k] - 1)), "added to a vector"),
        (lambda: Method(sympy.Eq(xs[k + 1], xs[k] - step * grad(xs[k])), {}), "step has no value"),
        (lambda: discretize.gradient_descent(-1 / (k + 1)), "step must be at least 0"),
        (lambda: discretize.gradient_descent(xs[k]), "scalar parameters alone"),
        (lambda: discretize.heavy_ball(1 / k, 0.5), "infinite at k = 0"),
        (lambda: Method(sympy.Eq(xs[k + 1], xs[k] - grad(x))), "cannot use x"),
        (lambda: derive(FLOW, schemes.semi_implicit, 0), "h must be positive"),
        (lambda: derive(flows.vanishing_damping(), schemes.look_ahead, 0.1, t0=0), "t0 must be positive"),
        (lambda: derive(FLOW, schemes.exact, 0.1), "linear flow"),
        (lambda: schemes.runge_kutta(([[0]], [2])), "sum to 1"),
        (lambda: schemes.runge_kutta(([[0]], [0.5, 0.5])), "as many rows"),
        (lambda: discretize.gradient_descent(-1), "step must be at least 0"),
        (lambda: discretize.triple_momentum(2, 1), "mu must not exceed L"),
    ],
)
def test_bad_methods_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_factory_in_place_of_its_result_is_named():
    with pytest.raises(TypeError, match="heavy_ball itself; call it"):
        derive(flows.heavy_ball, schemes.rk4, 0.1)
    with pytest.raises(TypeError, match="runge_kutta itself; call it"):
        derive(FLOW, schemes.runge_kutta, 0.1)


def test_a_coefficient_that_is_infinite_at_the_first_step_is_named_unless_it_is_capped():
    with pytest.raises(ValueError, match="infinite at k = 0"):
        run(Method(sympy.Eq(xs[k + 1], xs[k] - grad(xs[k]) / k)), wavy, START, 3)
    capped = flows.Flow(x.diff(t, 2) + sympy.Min(2, 3 / t) * x.diff(t) + grad(x))
    loop = inertial_loop(wavy_gradient, START, 30, 0.04, lambda i: 1 - 3 / max(i, 7.5), ahead=True)
    np.testing.assert_allclose(run(derive(capped, schemes.look_ahead, 0.2), wavy, START, 30).xs, loop, atol=1e-12)


def test_implicit_euler_with_a_shifted_gradient_runs_and_is_proved():
    method = derive(flows.Flow(x.diff(t, 2) + x.diff(t) + grad(x + x.diff(t) / 2)), schemes.implicit_euler, 0.5)
    inverse = np.linalg.inv(np.eye(2) - 0.5 * np.array([[0, 1], [-3, -2.5]]))
    result = run(method, bowl, 1.0, 10, args=3.0)
    assert result.x == pytest.approx(np.linalg.matrix_power(inverse, 10)[0, 0], abs=1e-12)
    proof = lyapunov.assert_contracts(method, lyapunov.StronglyConvex(1, 10))
    assert lyapunov.check(result, proof.energy, factor=proof.factor)


def test_a_preset_takes_a_formula_in_k():
    preset = discretize.nesterov(0.04, (own_k - 1) / (own_k + 2))
    ahead = extrapolated((k - 1) / (k + 2), correction)
    assert preset.update == Method(sympy.Eq(xs[k + 1], ahead - step * grad(ahead))).update
    assert preset.params == {step: 0.04, correction: 0} and preset.flow is None and preset.h == 0.2
    assert discretize.nesterov(0.04, 0.5).with_params(momentum=(k - 1) / (k + 2)).update == preset.update
    loop = inertial_loop(wavy_gradient, START, 30, 0.04, lambda i: (i - 1) / (i + 2), ahead=True)
    np.testing.assert_allclose(run(preset, wavy, START, 30).xs, loop, rtol=0, atol=1e-12)


def test_a_formula_in_k_may_bring_a_parameter():
    falling = discretize.heavy_ball(alpha / (k + 1), 0.5)
    with pytest.raises(ValueError, match="alpha has no value"):
        run(falling, bowl, 1.0, 5)
    before = now = 1.0
    for i in range(5):
        before, now = now, now + 0.5 * (now - before) - 0.3 / (i + 1) * now
    result = run(falling.with_params(alpha=0.3), bowl, 1.0, 5)
    assert result.x == pytest.approx(now, rel=1e-12) and result.ts.tolist() == [0, 1, 2, 3, 4, 5]
