import numpy as np
import pytest
import sympy
from closed_forms import bowl, damped_oscillator, inertial_loop, wavy

import discretize
import flows
from discretize import compare, convergence_order, derive, h, k, modified_flow, schemes, xs
from flows import grad, hess, problems, t, x

FLOW = flows.hessian_damped(1, 0.25)
HEUN = schemes.runge_kutta(([[], [1]], ["1/2", "1/2"]), "heun")
MIDPOINT = schemes.runge_kutta(([[0.5]], [1]), "implicit_midpoint")
GAUSS = schemes.runge_kutta(([[0.25, 0.25 - 3**0.5 / 6], [0.25 + 3**0.5 / 6, 0.25]], [0.5, 0.5]), "gauss")
PROBLEM = problems.log_sum_exp(3, 6, smoothing=0.5, mu=2)


def test_compare_gives_the_distance_to_the_exact_flow():
    gap = compare(derive(FLOW, schemes.semi_implicit, 0.2), bowl, [1.0], 50, args=4.0)
    loop = inertial_loop(lambda p: 4 * p, [1.0], 50, 0.04, 0.8, 0.05)
    exact = damped_oscillator([4], 1, 0.25, 0.2 * np.arange(51))
    np.testing.assert_allclose(gap.errors, np.abs(loop - exact)[:, 0], atol=1e-9)
    assert gap.max_error == gap.errors.max() and gap.plot().get_yscale() == "log"
    assert gap.oscillations == tuple(np.sum(np.diff(np.sign(points[:, 0])) != 0) for points in (exact, loop)) == (5, 6)


def test_compare_does_not_take_a_failed_run_for_a_close_one():
    gap = compare(derive(FLOW, schemes.semi_implicit, 3), bowl, [1.0], 50, args=4.0)
    assert not gap.success and gap.max_error == np.inf and "diverged" in repr(gap)


def test_compare_needs_a_flow():
    with pytest.raises(ValueError, match="pass flow="):
        compare(discretize.Method(sympy.Eq(xs[k + 1], xs[k] - grad(xs[k]))), bowl, 1.0, 3)


@pytest.mark.parametrize(
    ("scheme", "order"),
    [
        (schemes.explicit_euler, 1),
        (schemes.implicit_euler, 1),
        (schemes.semi_implicit, 1),
        (schemes.implicit_friction, 1),
        (schemes.look_ahead, 1),
        (HEUN, 2),
        (MIDPOINT, 2),
        (schemes.rk4, 4),
        (GAUSS, 4),
    ],
    ids=repr,
)
def test_measured_and_computed_orders_match_theory(scheme, order):
    assert convergence_order(FLOW, scheme, PROBLEM, PROBLEM.x0) == pytest.approx(order, abs=0.1)
    assert derive(FLOW, scheme, 0.1).consistency_order == order


def test_stages_are_taken_at_their_own_times():
    assert convergence_order(flows.vanishing_damping(), schemes.rk4, wavy, 3.0, 2, t0=1) == pytest.approx(4, abs=0.2)
    assert derive(flows.vanishing_damping(), schemes.rk4, 0.1).consistency_order == 4
    late = schemes.runge_kutta(([[], [1]], ["1/2", "1/2"], [0, 0]))
    assert derive(flows.vanishing_damping(), late, 0.1).consistency_order == 1


def test_consistency_order_follows_the_numbers():
    assert discretize.heavy_ball(0.01, 1).consistency_order == 2  # leapfrog
    assert discretize.heavy_ball(0.01, 0.9).consistency_order == discretize.ceqn(1, 1).consistency_order == 1
    bdf2 = schemes.Differences(velocity=(3 * xs[k + 1] - 4 * xs[k] + xs[k - 1]) / (2 * h), position=xs[k + 1])
    assert derive(flows.gradient_flow(), bdf2, 0.1).consistency_order == 2


def test_no_order_is_made_up_from_rounding():
    with pytest.raises(ValueError, match="no slope"):
        convergence_order(FLOW, schemes.rk4, PROBLEM, PROBLEM.x_star + 0 * PROBLEM.x0, steps=[16])


def test_gradient_descent_follows_its_known_modified_flow():
    g = grad(x)
    first = x.diff(t) + g + h / 2 * hess(x) * g
    second = first + h**2 * (hess(x) ** 2 * g / 3 + flows.dgrad(x, g, g) / 12)
    for order, expected in enumerate([x.diff(t) + g, first, second]):
        assert sympy.expand(modified_flow(discretize.gradient_descent(0.1), order).equation - expected) == 0


def test_hessian_damping_is_what_separates_nesterov_from_heavy_ball():
    ball, nesterov = (modified_flow(preset(0.01, 0.9)) for preset in (discretize.heavy_ball, discretize.nesterov))
    assert not ball.equation.has(hess)
    assert sympy.expand(nesterov.equation - ball.equation) == h * hess(x) * x.diff(t)


@pytest.mark.parametrize(
    ("flow", "scheme", "order", "v0"),
    [
        (flows.gradient_flow(), schemes.explicit_euler, 3, None),
        (FLOW, schemes.look_ahead, 2, [1, 0, -2]),
        (FLOW, schemes.implicit_euler, 1, None),
        (discretize.triple_momentum(1, 4).flow, schemes.semi_implicit, 1, [1, 0, -2]),
    ],
)
def test_each_order_of_the_modified_flow_gains_one(flow, scheme, order, v0):
    measured = convergence_order(flow, scheme, PROBLEM, PROBLEM.x0, against=lambda m: modified_flow(m, order), v0=v0)
    assert measured == pytest.approx(order + 1, abs=0.15)


def test_a_typed_method_has_the_modified_flow_of_its_preset():
    typed = discretize.Method(sympy.Eq(xs[k + 1], 1.9 * xs[k] - 0.9 * xs[k - 1] - 0.01 * grad(xs[k])))
    errors = [
        compare(m, wavy, 3.0, 60, flow=modified_flow(m)).errors for m in (typed, discretize.heavy_ball(0.01, 0.9))
    ]
    np.testing.assert_allclose(*errors, atol=1e-8)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (discretize.gradient_descent(sympy.Min(1, 3 / (k + 1))), "not smooth in time"),
        (discretize.gradient_descent(2 + (-1) ** k), "not smooth in time"),
        (discretize.Method(sympy.Eq(xs[k + 1], xs[k] - h * sympy.sin(k) * grad(xs[k])), {h: 1}, h=h), "no Taylor"),
        (discretize.ceqn(1, 1), "depends on the iterates"),
        (discretize.gradient_descent(0), "step 0"),
        (discretize.Method(sympy.Eq(xs[k + 1], xs[k] / 2 - grad(xs[k]))), "no differential equation"),
    ],
)
def test_methods_without_a_modified_flow_are_refused(method, message):
    with pytest.raises(ValueError, match=message):
        modified_flow(method)


def typed_nesterov(step, params, **clock):
    ahead = xs[k] + (k - 1) / (k + 2) * (xs[k] - xs[k - 1])
    return discretize.Method(sympy.Eq(xs[k + 1], ahead - step * grad(ahead)), params, **clock)


def nesterov_in_two_sequences(length):
    y = sympy.IndexedBase("y")
    update = [
        sympy.Eq(xs[k + 1], y[k] - h**2 * grad(y[k])),
        sympy.Eq(y[k + 1], xs[k + 1] + k / (k + 3) * (xs[k + 1] - xs[k])),
    ]
    return discretize.Method(update, {h: length}, h=h)


@pytest.mark.parametrize(
    ("method", "time"),
    [
        (derive(flows.vanishing_damping(), schemes.look_ahead, 0.1), t),
        (typed_nesterov(h**2, {h: 0.1}, h=h, t0=2 * h), t),
        (typed_nesterov(h**2, {h: 0.1}, h=h), t + 2 * h),
        (nesterov_in_two_sequences(0.1), t + 2 * h),
        (discretize.nesterov(0.01, (k - 1) / (k + 2)), t + 2 * h),
    ],
    ids=["derived", "typed with t0", "typed", "two sequences", "preset"],
)
def test_nesterovs_method_has_its_high_resolution_flow(method, time):
    # By hand: (1 − 3h/2t) x'' + (3/t) x' + ∇f + h ∇²f x' = O(h²), divided by its first factor.
    v, gain = x.diff(t), 1 + 3 * h / (2 * time)
    limit = x.diff(t, 2) + 3 / time * v + grad(x)
    sharper = x.diff(t, 2) + gain * (3 / time * v + grad(x)) + h * hess(x) * v
    for order, expected in enumerate([limit, sharper]):
        flow = modified_flow(method, order)
        values = {symbol: value for symbol, value in flow.params.items() if symbol != h}
        assert sympy.cancel(flow.equation.xreplace(values) - expected) == 0
    assert method.consistency_order == 1


@pytest.mark.parametrize(("scheme", "order"), [(schemes.look_ahead, 2), (schemes.explicit_euler, 1)])
def test_under_vanishing_damping_each_order_gains_one_from_a_fixed_start(scheme, order):
    options = {"t0": 1, "v0": [1, 0, -2], "against": lambda method: modified_flow(method, order)}
    measured = convergence_order(flows.vanishing_damping(), scheme, PROBLEM, PROBLEM.x0, 2, **options)
    assert measured == pytest.approx(order + 1, abs=0.15)


S = sympy.Symbol("s", positive=True)


@pytest.mark.parametrize(
    "build",
    [
        lambda length: derive(flows.vanishing_damping(), schemes.look_ahead, length),
        lambda length: typed_nesterov(S, {S: length**2}),
    ],
    ids=["derived", "typed with no h"],
)
def test_from_rest_nesterov_follows_its_flow_to_nearly_second_order(build):
    """The error is h² log(1/h), since the first steps are as long as the time that has passed."""
    errors = []
    for n in (32, 256):
        method = build(1 / n)
        errors.append(compare(method, PROBLEM, PROBLEM.x0, 2 * n, flow=modified_flow(method)).max_error)
    assert 1.65 < np.log(errors[0] / errors[1]) / np.log(8) < 2


def test_a_falling_step_has_a_modified_flow():
    # On x²/2 the iterates are Π(1 − c/(k + 1)), and the flow x' = −c x/(t + 1) has the solution (t + 1)^−c.
    method = discretize.gradient_descent(0.1 / (k + 1))
    gaps = [compare(method, bowl, 1.0, 20, flow=modified_flow(method, order)) for order in (0, 1)]
    np.testing.assert_allclose(gaps[0].path.xs, (np.arange(21) + 1.0) ** -0.1, rtol=1e-8)
    assert gaps[1].max_error < gaps[0].max_error / 3
