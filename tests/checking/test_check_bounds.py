"""Bounds along one trajectory, against closed forms, and every kind of proof passed to `check`."""

import jax.numpy as jnp
import numpy as np
import pytest
import sympy

import discretize
import flows
from discretize import k, xs
from flows import gap, grad, norm, t, x, x0, x_star
from lyapunov import C, Convex, Smooth, StronglyConvex, assert_contracts, certify, check, total

F, R, SLOPE = gap(xs[k]), norm(x0 - x_star) ** 2, norm(grad(x)) ** 2
AHEAD = xs[k] + (k - 1) / (k + 2) * (xs[k] - xs[k - 1])
NESTEROV = discretize.Method(sympy.Eq(xs[k + 1], AHEAD - grad(AHEAD)))


def bowl(x):
    return jnp.sum(x**2) / 2


def huber(x):
    near = jnp.clip(x, -1 / 7, 1 / 7)
    return jnp.sum(near * (x - near / 2))


@pytest.fixture(scope="module")
def halving():
    return discretize.run(discretize.gradient_descent(0.5), bowl, [2.0], 80)


@pytest.fixture(scope="module")
def sliding():
    return flows.simulate(flows.gradient_flow(), bowl, [2.0], 20)


def test_a_sharp_bound_holds_and_a_smaller_one_fails_where_it_is_attained():
    run = discretize.run(discretize.gradient_descent(1), huber, [1.0], 30)
    assert check(run, bound=gap(xs[k]) <= R / (4 * k + 2), x_star=[0.0]).holds
    report = check(run, bound=gap(xs[k]) <= (1 - 1e-9) * R / (4 * k + 2), x_star=[0.0])
    assert (report.holds, report.first_violation, report.bound.violated.sum(), report.energy) == (False, 3, 1, None)
    assert "first at k = 3" in repr(report) and "leq" in report._repr_latex_()


def test_the_least_constant(halving, sliding):
    assert check(halving, bound=gap(xs[k]) <= C * R / k**2).constant == pytest.approx(1 / 8)
    assert check(halving, bound=norm(xs[k] - x_star) ** 2 <= C * R / 4**k).constant == pytest.approx(1)
    assert check(halving, bound=total(norm(grad(xs[k])) ** 2) <= C * gap(x0)).constant == pytest.approx(8 / 3)
    assert check(sliding, bound=norm(x.diff(t)) ** 2 <= C * R / t**2).constant == pytest.approx(np.exp(-2))
    report = check(sliding, bound=total(t**2 * SLOPE) <= C * R)
    assert report.holds and report.constant == pytest.approx(1 / 4, rel=1e-6)
    assert "least constant" in repr(report)


def test_a_total_is_the_sum_of_the_terms_before(halving):
    report = check(halving, bound=F + total(3 * F / 4) <= gap(x0))
    assert report.holds and report.bound.left == pytest.approx(2)
    assert check(halving, bound=total(F) <= 1.3 * gap(x0)).first_violation == 3


def test_an_integral_is_judged_within_the_error_of_quadrature(sliding):
    report = check(sliding, bound=total(SLOPE) <= gap(x0))
    assert report.holds and report.bound.left == pytest.approx(2 * (1 - np.exp(-2 * sliding.ts)), abs=1e-6)
    assert check(sliding, bound=total(SLOPE) <= 0.999 * gap(x0)).bound.violated.any()


@pytest.mark.parametrize("count", [2, 3, 6, 12])
@pytest.mark.parametrize("share", [0.9, 1])
def test_too_few_saved_times_give_neither_a_violation_of_a_true_bound_nor_a_pass(count, share):
    path = flows.simulate(flows.gradient_flow(), bowl, [2.0], ts=np.linspace(0, 20, count))
    report = check(path, bound=total(SLOPE) <= share * gap(x0), x_star=[0.0])
    assert not report.holds and (share < 1 or "save more times" in repr(report))


def test_a_loose_tolerance_does_not_let_a_false_bound_pass():
    path = flows.simulate(flows.gradient_flow(), bowl, [2.0], 20, rtol=1e-3)
    assert not check(path, bound=gap(x) <= 0.06 * R / t**2)  # the least constant is exp(−2)/2
    assert check(path, bound=gap(x) <= C * R / t**2).constant == pytest.approx(np.exp(-2) / 2, rel=1e-2)


def test_a_bound_cannot_hold_for_want_of_evidence(halving):
    resting = discretize.run(discretize.gradient_descent(0.5), bowl, [0.0], 80)
    assert "informative" in check(resting, bound=gap(xs[k]) <= C * R / k**2).objections[0]
    assert not check(discretize.run(discretize.gradient_descent(0.5), bowl, [2.0], 0), bound=F <= R)
    assert not check(discretize.run(discretize.gradient_descent(1e3), bowl, [2.0], 500), bound=F <= C * R, x_star=[0])
    assert check(halving, bound=gap(xs[k]) <= C * R * (5 - k)).first_violation == 5


def test_rounding_near_the_minimiser_is_no_violation():
    run = discretize.run(discretize.gradient_descent(0.5), lambda x: bowl(x - 0.1) + 3, [2.0], 200)
    assert check(run, bound=gap(xs[k]) <= gap(x0) / 4**k).holds
    assert check(run, bound=gap(xs[k]) <= C * gap(x0) / 4**k).constant == pytest.approx(1, rel=1e-3)


def test_an_energy_and_a_bound_must_both_hold(halving):
    assert check(halving, F, factor=0.25, bound=gap(xs[k]) <= R / k**2).holds
    assert not check(halving, F, factor=0.2, bound=gap(xs[k]) <= R / k**2).holds
    assert not check(halving, factor=0.2, bound=gap(xs[k]) <= R / k**2).holds
    with pytest.raises(AssertionError, match="first at k = 1"):
        assert_contracts(halving, F, bound=gap(xs[k]) <= R / (9 * k**2))


def test_the_plot_is_log_log(halving):
    report = check(halving, F, bound=gap(xs[k]) <= R / (9 * k**2))
    ax = report.plot()
    left, right, marks = ax.lines
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert (left.get_ydata()[2], right.get_ydata()[2]) == pytest.approx((1 / 8, 1 / 9))
    assert list(marks.get_xdata()) == [1, 2]
    assert report.plot(kind="energy").get_xscale() == "linear"
    with pytest.raises(ValueError, match="what was tested"):
        check(halving, F).plot(kind="bound")


@pytest.mark.parametrize(
    ("system", "members", "claim"),
    [
        (NESTEROV, Convex(1), {}),
        (discretize.gradient_descent(1), Convex(1), {"bound": gap(xs[k]) <= R / (4 * k + 2)}),
        (discretize.gradient_descent(1), Smooth(1), {}),
        (discretize.heavy_ball(0.5, 0.3), Convex(1), {}),
        (flows.vanishing_damping(3), Convex(), {}),
        (
            flows.vanishing_damping(4, 1),
            Convex(),
            {"t0": 3, "bound": total(t**2 * SLOPE) <= C * (R + gap(x0) + norm(grad(x0)) ** 2)},
        ),
    ],
)
def test_the_energy_and_the_bound_of_a_proof_go_straight_into_check(system, members, claim):
    proof = assert_contracts(system, members, **claim)
    if isinstance(system, flows.Flow):
        run = flows.simulate(system, huber, [1.0, -2.0], 20, t0=claim.get("t0", 0))
    else:
        run = discretize.run(system, huber, [1.0, -2.0], 60)
    assert_contracts(run, proof.energy, factor=proof.factor, bound=proof.bound, x_star=[0.0, 0.0])


def test_a_factor_gives_a_bound_too(halving, sliding):
    for run in halving, sliding:
        assert check(run, bound=certify(run.origin.system, StronglyConvex(1, 2)).bound).holds


def test_an_energy_may_use_x0_and_a_point_within_the_step():
    y = sympy.IndexedBase("y")
    method = discretize.Method([sympy.Eq(y[k], xs[k] - grad(xs[k]) / 2), sympy.Eq(xs[k + 1], y[k] - grad(y[k]) / 2)])
    report = check(discretize.run(method, bowl, [2.0], 3), gap(y[k]) + R / 4**k)
    assert report.energies == pytest.approx([0.5 / 16**j + 4 / 4**j for j in range(4)])


def test_symbols_are_refused(halving):
    mu = sympy.Symbol("mu", positive=True)
    proof = assert_contracts(discretize.gradient_descent(1), StronglyConvex(mu, 1), factor=1 - mu, for_all={mu: (0, 1)})
    for options in (
        {"energy": mu * F},
        {"factor": proof.factor},
        {"bound": proof.bound},
        {"function_class": proof.function_class},
    ):
        with pytest.raises(ValueError, match="holds mu, but check needs numbers"):
            check(halving, **options)


@pytest.mark.parametrize(
    ("bound", "error", "message"),
    [(F, TypeError, "an inequality"), (gap(xs[k]) <= C * R + gap(x0), ValueError, "whole right side")],
)
def test_a_malformed_bound_is_named(halving, bound, error, message):
    with pytest.raises(error, match=message):
        check(halving, bound=bound)
