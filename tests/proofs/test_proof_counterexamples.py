"""A refutation is a function of the class on which a run really fails."""

from dataclasses import replace
from fractions import Fraction

import jax
import numpy as np
import pytest
import sympy
from flint import fmpq

import discretize
import flows
import lyapunov
from discretize import k, xs
from flows import dot, grad, norm, t, v0, x, x0, x_star
from lyapunov import Convex, PolyakLojasiewicz, QuasarConvex, StronglyConvex, StronglyQuasiconvex, certify

POLYAK = discretize.heavy_ball(Fraction(1, 9), Fraction(4, 9))


@pytest.mark.parametrize("L", [1e-6, 1, 1e6])
def test_gradient_descent_past_its_limit_diverges(L):
    method = discretize.gradient_descent(2.1 / L)
    answer = certify(method, StronglyConvex(L / 10, L))
    assert (answer.status, bool(answer), answer.factor) == ("refuted", False, None)
    assert answer.lower_bound == pytest.approx(1.21)
    example = answer.counterexample
    assert example.curvature == L
    assert discretize.run(method, example.f, example.x0, steps=50).xs[-1] == pytest.approx(1.1**50)


@pytest.mark.parametrize(
    "system", [discretize.gradient_descent(0), discretize.gradient_descent(2), flows.heavy_ball(0)]
)
def test_standing_still_and_oscillating_are_no_contraction(system):
    answer = certify(system, StronglyConvex(0.5, 1))
    assert (answer.status, answer.lower_bound) == ("refuted", 1)
    path = answer.counterexample.run(100).xs
    assert np.abs(path[len(path) // 2 :]).max() > 0.9


def test_an_explicit_step_fails_without_a_finite_L():
    example = certify(discretize.gradient_descent(1e-3), StronglyConvex(1)).counterexample
    assert 2000 < example.curvature < 10000


def test_a_factor_is_refuted_by_a_slower_run():
    answer = certify(discretize.heavy_ball(1, 0.3), StronglyConvex(0.1, 1), factor=0.7)
    path = answer.counterexample.run(60).xs[:, 0]
    assert (path[-1] / path[-2]) ** 2 == pytest.approx(answer.lower_bound) and answer.lower_bound > 0.7


def test_a_mode_that_rest_does_not_excite_comes_with_its_state():
    z = sympy.IndexedBase("z")
    update = [sympy.Eq(xs[k + 1], xs[k] - grad(xs[k]) + z[k]), sympy.Eq(z[k + 1], -1.1 * z[k])]
    method = discretize.Method(update, start={xs[k]: x0, z[k]: 0})
    answer = certify(method, StronglyConvex(0.5, 1))
    example = answer.counterexample
    assert "does not start from rest" in answer.reason
    assert abs(example.run(80).xs[-1]) > 100
    assert abs(discretize.run(method, example.f, example.x0, steps=80).xs[-1]) < 1e-9


@pytest.mark.parametrize(
    ("system", "asked"),
    [
        (discretize.Method(sympy.Eq(xs[k + 1], xs[k] - 3 * grad(xs[k])), start={xs[k]: x0 - grad(x0)}), {}),
        (flows.Flow(x.diff(t) - grad(x), initial=(x0 - grad(x0),)), {}),
        (flows.Flow(x.diff(t, 2) - grad(x), initial=(x0, v0 - grad(x0))), {}),
        (flows.Flow(x.diff(t, 2) + 3 * x.diff(t) + 2 * grad(x), initial=(x0, -2 * grad(x0))), {"rate": 3}),
    ],
)
def test_a_state_that_the_start_rules_out_refutes_nothing(system, asked):
    answer = certify(system, StronglyConvex(1, 1), **asked)
    assert (answer.status, answer.counterexample) == ("undecided", None)
    assert "its own start" in answer.reason


def test_a_custom_start_is_refuted_by_a_run_from_it():
    method = discretize.Method(sympy.Eq(xs[k + 1], xs[k] - 3 * grad(xs[k])), start={xs[k]: x0 - grad(x0) / 2})
    example = certify(method, StronglyConvex(1, 2)).counterexample
    assert (example.curvature, example.start) == (1, {})
    assert example.run(10).xs[-1] == pytest.approx(2**9)


def test_a_cycle_that_the_start_rules_out_refutes_nothing():
    update = sympy.Eq(xs[k + 1], xs[k] + 4 * (xs[k] - xs[k - 1]) / 9 - grad(xs[k]) / 9)
    assert (
        certify(discretize.Method(update, start={xs[k]: 0, xs[k - 1]: 0}), StronglyConvex(1, 25)).counterexample is None
    )


def test_a_curvature_between_two_close_roots_is_no_member():
    g, e = grad(lyapunov.p), lyapunov.p - x_star
    close = [norm(g) ** 2 >= 2 * norm(e) ** 2, dot(g, e) >= 1.41421356237309 * norm(e) ** 2]
    members = lyapunov.FunctionClass([*close, norm(g) ** 2 <= 4 * norm(e) ** 2])
    assert certify(discretize.gradient_descent(0.1), members, factor=0.5).failure.witness.curvature ** 2 >= 2


@pytest.mark.parametrize(
    ("method", "mu", "L"),
    [
        (POLYAK, 1, 25),
        (discretize.heavy_ball(3.758531, 0.881144), 0.001, 1),
        (discretize.heavy_ball(1.2, 0.95, 0.1), 0.01, 1),
    ],
)
def test_a_cycle_on_a_strongly_convex_function(method, mu, L):
    answer = certify(method, StronglyConvex(mu, L))
    example = answer.counterexample
    assert answer.status == "refuted" and answer.lower_bound < 1
    tail = example.run(2000).xs[-len(example.cycle) :]
    assert np.linalg.norm(tail[:, None] - example.cycle, axis=-1).min(axis=0).max() < 1e-6 < np.abs(tail).max() / 1e5

    with jax.enable_x64():
        a, b = np.random.default_rng(0).normal(size=(2, 3000, 2))
        (fa, ga), (fb, gb) = (map(np.asarray, jax.vmap(jax.value_and_grad(example.f))(points)) for points in (a, b))
        assert example.f(np.zeros(2)) == 0
    dx, dg = a - b, ga - gb
    bregman = fa - fb - (gb * dx).sum(axis=1) - mu / 2 * (dx**2).sum(axis=1)
    assert np.all(bregman >= ((dg - mu * dx) ** 2).sum(axis=1) / (2 * (L - mu)) - 1e-9) and fa.min() > 0


def test_polyaks_cycle_is_reached_from_rest():
    example = certify(POLYAK, StronglyConvex(1, 25)).counterexample
    assert np.linalg.norm(discretize.run(POLYAK, example.f, example.x0, steps=3000).xs[-1]) == pytest.approx(1)


def test_a_cycle_refutes_only_classes_that_hold_its_function():
    for members in (PolyakLojasiewicz(1, 25), StronglyQuasiconvex(1, 25), QuasarConvex(1, 1, 25)):
        assert certify(POLYAK, members).status == "refuted"
    assert certify(POLYAK, StronglyQuasiconvex(1, 25, kappa=1.5)).status == "undecided"


def test_a_wrong_cycle_is_not_accepted():
    answer = certify(POLYAK, StronglyConvex(1, 25))
    cycle, system = answer.failure.witness, answer.equations
    assert cycle.is_run_of(system)
    assert not replace(cycle, L=fmpq(15)).is_run_of(system)
    assert not replace(cycle, values=cycle.values[::-1]).is_run_of(system)
    assert not replace(cycle, values=[dict.fromkeys(cycle.values[0], (fmpq(), fmpq()))]).is_run_of(system)


def test_merely_convex_functions_have_no_common_factor():
    method = discretize.gradient_descent(1)
    answer = certify(method, Convex(1))
    assert (answer.factor, answer.lower_bound, answer.exponent) == (1, 1, 1)
    assert certify(method, Convex(1), factor=0.999999).status == "refuted"


@pytest.mark.parametrize("system", [discretize.heavy_ball(1 / 24, 0.8, 0.05), flows.hessian_damped(0.8, 0.2)])
def test_the_energy_goes_straight_into_check(system):
    def f(x):
        return jax.numpy.sum(x**2 + 2 * jax.numpy.sin(x) ** 2)

    proof = certify(system, StronglyQuasiconvex(0.5, 6))
    run = (
        flows.simulate(system, f, [3.0], t1=10)
        if isinstance(system, flows.Flow)
        else discretize.run(system, f, [3.0], 60)
    )
    assert lyapunov.check(run, proof.energy, x_star=[0.0], factor=proof.factor).holds
    assert not lyapunov.check(run, proof.energy, x_star=[0.0], factor=0.01).holds
