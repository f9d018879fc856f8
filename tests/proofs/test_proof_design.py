"""tune, region and stability."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import discretize
import flows
from discretize import schemes
from discretize.analysis import quadratics
from lyapunov import StronglyConvex, StronglyQuasiconvex, region, tune

CONVEX, NONCONVEX = StronglyConvex(1, 10), StronglyQuasiconvex(0.5, 6)


@pytest.mark.parametrize(
    ("members", "low", "high"), [(StronglyConvex(1e4, 1e6), 0.81, 0.8101), (NONCONVEX, 0.93, 0.9327)], ids=repr
)
def test_tune_reaches_the_best_known_factors(members, low, high):
    best = tune(discretize.heavy_ball, members)
    assert low < best.certificate.factor <= high
    assert best.method is best.certificate.system and list(best.params) == ["step", "momentum", "correction"]


@pytest.mark.parametrize(
    ("family", "options"),
    [
        (discretize.gradient_descent, {}),
        (discretize.gradient_descent, {"start": {"step": 0.01}}),
        (discretize.heavy_ball, {"momentum": 0, "correction": 0}),
        (partial(discretize.nesterov, momentum=0), {"correction": 0}),
        (discretize.gradient_descent(5), {}),
    ],
)
def test_tune_finds_the_textbook_step(family, options):
    best = tune(family, CONVEX, **options)
    assert best.params == pytest.approx({"step": 2 / 11}, rel=1e-4)


def test_tune_finds_the_published_damping():
    best = tune(flows.heavy_ball, StronglyConvex(1))
    assert (best.params["alpha"], best.certificate.rate) == pytest.approx((3 / math.sqrt(2), math.sqrt(2)), abs=1e-3)
    assert isinstance(best.flow, flows.Flow)


def test_tune_does_not_pretend():
    assert not tune(discretize.heavy_ball, CONVEX, momentum=1.5, correction=0, max_evaluations=30)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tune(discretize.heavy_ball, CONVEX, speed=1), "no parameter 'speed'"),
        (lambda: tune(discretize.gradient_descent, CONVEX, step=1), "nothing to tune"),
        (lambda: tune(discretize.heavy_ball, CONVEX, start={"step": 1}), "start must give"),
        (lambda: tune(discretize.heavy_ball, CONVEX, step=-1), "step must be at least 0"),
        (lambda: tune(discretize.ceqn, CONVEX), "check"),
        (lambda: tune("heavy_ball", CONVEX), "family must be"),
        (lambda: region(discretize.gradient_descent, CONVEX, step=1), "needs a sequence"),
        (lambda: region(discretize.gradient_descent, CONVEX, step=[]), "between 1 and"),
        (lambda: region(discretize.heavy_ball, CONVEX, step=range(1000), momentum=range(1000)), "between 1 and"),
        (lambda: region(discretize.gradient_descent, CONVEX, step=[0.1, math.nan]), "step must be finite"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_region_along_one_parameter():
    steps = np.array([0.25, 0.05, 0.1, 0.19])
    found = region(discretize.gradient_descent, CONVEX, step=steps)
    truth = np.maximum((1 - steps) ** 2, (1 - 10 * steps) ** 2)
    assert list(found.status) == ["refuted", "certified", "certified", "certified"]
    assert found.factors.tolist() == [None, *(pytest.approx(factor, abs=1e-6) for factor in truth[1:])]
    assert found.lower_bounds == pytest.approx(truth) and found.best.factor == found.factors.min()
    line = found.plot(Figure().subplots()).lines[0]
    assert list(line.get_xdata()) == sorted(steps) and line.get_ydata()[0] == found.factors[1]


def test_the_certified_region_holds_theorem_13_and_more():
    steps, momenta = np.array([0.02, 0.1, 0.25, 0.5]), np.array([0.1, 0.4, 0.75])
    found = region(discretize.heavy_ball, NONCONVEX, step=steps, momentum=momenta)
    published = 6 * steps[:, None] < 1 - 2 * momenta**2
    certified = found.status == "certified"
    assert (found.theorems()["Theorem 13"] == published).all()
    assert certified[published].all() and certified[~published].any() and "refuted" in found.status
    ax = found.plot(Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("step", "momentum")
    assert any(label.get_text().startswith("Theorem 13 of Hadjisavvas") for label in ax.get_legend().get_texts())
    assert len(ax.collections[-1].get_segments()) == 8  # round a block of 2 × 2 cells


def test_theorem_17_is_asked_about_every_cell():
    found = region(discretize.nesterov, NONCONVEX, step=0.005, momentum=[0, 0.01, 0.5])
    assert found.theorems()["Theorem 17"].tolist() == [True, True, False] and found.factors.count() == 3


def test_a_plot_shows_a_name_as_it_is():
    name = r"$\bad{"
    members = StronglyConvex(1, 10)
    members.name = name + "$"
    flow = flows.Flow(flows.x.diff(flows.t) + sympy.Symbol(name + "$") * flows.grad(flows.x), {name + "$": 1})
    ax = region(flow, members, **{name + "$": [1, 2]}).plot(Figure().subplots())
    ax.figure.draw_without_rendering()  # which raises if the names are read as mathematics
    assert ax.get_xlabel() == name + "$"


@settings(max_examples=25, derandomize=True, deadline=None)
@given(*(st.fractions(low, high, max_denominator=20) for low, high in [(Fraction(1, 10), 2), (0, 1), (0, 1), (0, 9)]))
def test_stability_agrees_with_the_polynomials_by_hand(step, momentum, correction, curvature):
    m, pull = momentum - correction * curvature, 1 - step * curvature
    for family, row in {
        discretize.heavy_ball: [1, -(m + pull), m],
        discretize.nesterov: [1, -pull * (1 + m), pull * m],
    }.items():
        stability = family(step, momentum, correction).stability
        radius = np.abs(np.roots(np.array(row, float))).max()
        assert stability.factor(curvature) == pytest.approx(radius**2, abs=1e-6)
        if abs(radius - 1) > 1e-6:
            inside = any(low < curvature < high for low, high in stability.intervals)
            assert (curvature in stability) == inside == (radius < 1)


def test_stability_of_known_methods():
    descent = discretize.gradient_descent(0.5).stability
    assert descent.polynomial == quadratics.z + quadratics.curvature / 2 - 1
    assert descent.intervals == ((0, 4),) and 4 not in descent and 4 - 1e-15 in descent
    assert "(0, 4)" in repr(descent)
    assert discretize.heavy_ball(1, 0.5).stability.intervals == ((0, 3),)
    assert discretize.heavy_ball(1, 1).stability.intervals == discretize.gradient_descent(0).stability.intervals == ()
    flow = flows.gradient_flow()
    assert discretize.derive(flow, schemes.implicit_euler, h=9).stability.intervals == ((0, math.inf),)
    assert discretize.derive(flow, schemes.rk4, h=1).stability.intervals[0][1] == pytest.approx(2.785293563)
    assert discretize.derive(flows.newton_flow(), schemes.explicit_euler, h=0.5).stability.factor(77) == 0.25
    with pytest.raises(ValueError, match="neither k nor the state"):
        _ = discretize.derive(flows.vanishing_damping(), schemes.semi_implicit, h=0.1).stability
