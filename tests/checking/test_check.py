import jax.numpy as jnp
import numpy as np
import pytest
import sympy
from closed_forms import bowl, inertial_loop, wavy, wavy_gradient

import discretize
import flows
import lyapunov
from discretize import gradient_descent, heavy_ball, k, run, xs
from flows import gap, norm, problems, simulate, t, x, x_star
from lyapunov import Energy, assert_contracts, check

BALL = heavy_ball(0.3, 0.2)


def test_factors_of_gradient_descent_are_known_and_a_tighter_bound_fails():
    result = run(gradient_descent(0.1), bowl, 1.0, 30)
    report = check(result, x_star=0, factor=0.81)
    assert report.holds and report.first_violation is None and not report.x_star_found
    np.testing.assert_allclose(report.factors, np.full(30, 0.81))
    tighter = check(result, x_star=0, factor=0.81 - 1e-10)
    assert not tighter and tighter.first_violation == 0 and len(tighter.violations) == 30
    assert check(result, rate=0.21) and not check(result, rate=0.211)


def test_energies_as_expressions_and_functions_match_a_loop():
    points = inertial_loop(wavy_gradient, [3.0], 40, 0.05, 0.9)[:, 0]
    values = points**2 + 2 * np.sin(points) ** 2 + 0.5 * np.diff(points, prepend=3.0) ** 2
    result, c = run(heavy_ball(0.05, 0.9), wavy, [3.0], 40), sympy.Symbol("c")
    written = Energy(gap(xs[k]) + c * norm(xs[k] - xs[k - 1]) ** 2, {c: 0.5})
    for energy in (
        written,
        lambda s: s.gap + 0.5 * jnp.sum((s.x - s.previous) ** 2),
        gap(x) + norm(x.diff(t)) ** 2 / 40,
    ):
        report = check(result, energy, x_star=[0])
        np.testing.assert_allclose(report.energies, values, rtol=1e-10)
        ratios = values[1:] / values[:-1]
        assert not report.holds and report.first_violation == np.argmax(ratios > 1)
        assert (report.worst_step, report.worst) == (ratios.argmax(), pytest.approx(ratios.max()))


def test_an_energy_can_use_a_methods_other_sequences_and_later_iterates():
    result = run(discretize.derive(flows.heavy_ball(1), discretize.schemes.rk4, 0.1), bowl, 1.0, 20)
    report = check(result, gap(xs[k]) + norm(sympy.IndexedBase("v")[k]) ** 2 / 2)
    np.testing.assert_allclose(report.energies, (result.xs**2 + result.details["v[k]"] ** 2) / 2)
    np.testing.assert_allclose(check(result, gap(xs[k + 1])).energies, result.values[1:])
    with pytest.raises(ValueError, match=r"uses z\[k\]"):
        check(result, norm(sympy.IndexedBase("z")[k]))


def test_the_rate_along_a_flow_comes_from_differentiating():
    path = simulate(flows.hessian_damped(1, 0.25), wavy, [3.0], ts=[0, 1, 2, 5])  # far too coarse to difference
    report = check(path)
    gradient, speed = wavy_gradient(path.xs[:, 0]), path.velocities[:, 0]
    mechanical = 1.25 * path.values + (speed + 0.25 * gradient) ** 2 / 2
    np.testing.assert_allclose(report.rates, (speed**2 + 0.25 * gradient**2) / mechanical, rtol=1e-8)
    assert report.holds and report.energy.name == "the mechanical energy"
    assert not check(path, rate=1.01 * report.rates.min())
    as_function = check(path, lambda s: 1.25 * s.gap + jnp.sum((s.velocity + 0.25 * s.gradient) ** 2) / 2)
    np.testing.assert_allclose(as_function.rates, report.rates)


@pytest.mark.parametrize(
    ("scale", "centre", "offset"), [(1, 3, 7), (1, 3, -2), (1e8, 3, 0), (1e-8, 3, 0), (1e-8, 0, 0)]
)
@pytest.mark.parametrize(("step", "holds"), [(0.3, True), (2.7, False)])
def test_shifting_and_scaling_f_changes_no_verdict(scale, centre, offset, step, holds):
    def report(scale, centre, offset):
        args = (float(scale), float(centre), float(offset))
        return check(run(heavy_ball(step / scale, 0.2), bowl, centre - 2.0, 12, args=args))

    plain, changed = report(1, 0, 0), report(scale, centre, offset)
    assert plain.holds == changed.holds == holds
    np.testing.assert_allclose(changed.energies / scale, plain.energies, rtol=1e-6)
    assert changed.x_star == pytest.approx(centre, abs=1e-12) and "No x_star was given" in repr(changed)


@pytest.mark.parametrize(
    "f",
    [
        lambda p: jnp.sum((p - 3) ** 2) / 2 + 7,
        lambda p: jnp.sum(p * p - 6 * p + 9) / 2,
        lambda p: jnp.sum(1 - jnp.cos(p)),
        problems.log_sum_exp(2, mu=0.5),
    ],
)
def test_steps_at_rounding_level_are_neither_violations_nor_evidence(f):
    result = run(BALL, f, [1.0, 0.5], 400)
    for energy in (None, norm(xs[k] - x_star) ** 2):
        report = check(result, energy, factor=0.95)
        assert report.holds and 5 < len(report.steps) < 200 and np.isfinite(report.factors).all()


@pytest.mark.parametrize("centre", [0.0, 10.0])
def test_a_start_at_the_minimiser_is_no_evidence(centre):
    for trajectory in (
        run(BALL, bowl, centre, 5, args=(2.0, centre)),
        simulate(BALL.flow, bowl, centre, 1, args=(2.0, centre)),
    ):
        report = check(trajectory)
        assert not report.holds and report.first_violation is None and report.worst is None
        assert report.factors.size == 0 and "No step is informative" in repr(report)


def test_nothing_passes_by_accident():
    result = run(BALL, bowl, 1.0, 10)
    assert check(result)
    assert not check(result, sympy.Integer(0))
    assert not check(result, -gap(xs[k]))
    assert not check(result, gap(xs[k]) - 1)
    assert not check(result, lambda s: jnp.where(s.k == 4, jnp.nan, s.gap))
    assert not check(run(BALL, bowl, 1.0, 0))
    assert not check(run(gradient_descent(0), bowl, 1.0, 10))
    assert not check(simulate(flows.heavy_ball(0), bowl, 1.0, 10))
    assert not check(run(gradient_descent(3), bowl, 1.0, 100))
    assert "ended early" in repr(check(simulate(flows.heavy_ball(1), bowl, 1.0, 10, max_steps=5)))


def test_no_minimiser_is_made_up():
    with pytest.raises(ValueError, match="found no minimiser"):
        check(run(BALL, lambda p: p, 1.0, 10))
    with pytest.raises(ValueError, match="curvature -1, so that is no minimiser"):
        check(run(BALL, bowl, [1.0, 0.0], 10, args=np.array([1.0, -1.0])))


def test_data_that_changed_since_the_run_is_noticed():
    curvatures = np.array([1.0, 2.0])
    result = run(BALL, bowl, [1.0, 1.0], 10, args=curvatures)
    curvatures[0] = 3
    with pytest.raises(ValueError, match="has changed since"):
        check(result)


def test_the_minimiser_is_found_from_a_short_run():
    problem = problems.rosenbrock()
    np.testing.assert_allclose(check(run(gradient_descent(1e-3), problem, problem.x0, 5)).x_star, 1, atol=1e-12)


def test_observed_constants_are_those_of_the_quadratic():
    result = run(BALL, bowl, 1.0, 100, args=2.0)
    observed = check(result, function_class=lyapunov.StronglyConvex(2, 2)).observed
    assert observed.holds
    assert (observed.gamma, observed.L, observed.kappa) == pytest.approx((4, 2, 2))


@pytest.mark.parametrize(
    ("problem", "function_class", "broken"),
    [
        (problems.sine_bowl(), lyapunov.StronglyQuasiconvex(0.5, 6), None),
        (problems.sine_bowl(), lyapunov.StronglyQuasiconvex(0.5, 5), "curvature"),
        (problems.sine_bowl(), lyapunov.Convex(), "curvature"),
        (problems.sine_bowl(), lyapunov.StronglyQuasiconvex(3), "secant"),
        (problems.no_global_kappa(), lyapunov.StronglyQuasiconvex(2), None),
        (problems.no_global_kappa(), lyapunov.StronglyQuasiconvex(2, kappa=0.5), "assumption (23)"),
    ],
)
def test_the_class_is_tested_on_the_visited_points(problem, function_class, broken):
    report = check(run(gradient_descent(0.002), problem, problem.x0, 2000), function_class=function_class)
    assert report.holds == report.observed.holds == (broken is None)
    assert broken is None or any(line.startswith(broken) for line in report.observed.failed)


def test_a_failed_assertion_is_enough_to_debug_from():
    with pytest.raises(AssertionError) as failure:
        assert_contracts(run(gradient_descent(0.1), bowl, 2.0, 5), x_star=0, factor=0.8)
    for part in ("gradient_descent(step=0.1)", "step 0", "x = [2.]", "from 2 to 1.62", "0.81", "at most 0.8", "f − f*"):
        assert part in str(failure.value)


def test_assert_contracts_takes_a_class_too():
    method, convex = gradient_descent(0.1), lyapunov.StronglyConvex(1, 10)
    assert assert_contracts(method, convex, factor=0.82).status == "certified"
    with pytest.raises(AssertionError, match="refuted"):
        assert_contracts(method, convex, factor=0.8)
    with pytest.raises(AssertionError, match="undecided"):
        assert_contracts(heavy_ball(0.1, 0.5), convex, factor=0.55)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"factor": 0.5, "rate": 1}, ValueError, "not both"),
        ({"factor": 1.5}, ValueError, "at most 1"),
        ({"x_star": [0, 0]}, ValueError, "x_star must have the shape"),
        ({"energy": xs[k]}, ValueError, "must be a scalar"),
        ({"function_class": lyapunov.Convex}, TypeError, "call it first"),
        ({"fator": 0.5}, TypeError, "fator"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        check(run(BALL, bowl, 1.0, 5), **options)


def test_a_thinned_run_is_refused():
    with pytest.raises(ValueError, match="every iterate"):
        check(run(BALL, bowl, 1.0, 10, every=2))
