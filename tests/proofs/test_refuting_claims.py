"""A refuted energy or bound really fails on a member of the class, and a true one is never refuted."""

import math
from dataclasses import replace
from fractions import Fraction

import jax
import numpy as np
import pytest
import sympy

import discretize
import flows
from discretize import k, xs
from flows import dot, gap, grad, norm, t, v0, x, x0, x_star
from lyapunov import (
    C,
    Convex,
    Energy,
    FunctionClass,
    Smooth,
    StronglyConvex,
    StronglyQuasiconvex,
    certify,
    check,
    p,
    total,
)
from lyapunov.proofs.refute import interpolation
from lyapunov.proofs.refute.failures import failure_after_search, failure_on_quadratics
from lyapunov.proofs.translation.questions import Question

F, ERROR, MOVE, SPEED = gap(xs[k]), xs[k] - x_star, xs[k] - xs[k - 1], x.diff(t)
R = norm(x0 - x_star) ** 2
DESCENT = discretize.gradient_descent(1)
AHEAD = xs[k] + (k - 1) / (k + 2) * MOVE
NESTEROV = discretize.Method(sympy.Eq(xs[k + 1], AHEAD - grad(AHEAD)))
PROXIMAL = discretize.Method(sympy.Eq(xs[k + 1], xs[k] - grad(xs[k + 1])))
SU_BOYD_CANDES = t**2 * gap(x) + norm(2 * (x - x_star) + t * SPEED) ** 2 / 2
SECANT = dot(grad(xs[k]), ERROR)


def failure(system, members, energy=None, **claim):
    """Without the search, whose proof of a true claim would hide a wrong refutation."""
    question = Question(system, members, energy=None if energy is None else Energy(energy), **claim)
    with np.errstate(all="ignore"):
        found = failure_on_quadratics(question) or failure_after_search(question)
    return found if found and found.witness else None


def oracle(f):
    compiled = jax.jit(jax.vmap(jax.value_and_grad(f)))

    def ask(points):
        with jax.enable_x64():
            return tuple(map(np.asarray, compiled(np.asarray(points, float))))

    return ask


def assert_member(f, mu, L, near):
    """By the inequality that defines the class, on pairs that are far apart and on pairs that are close."""
    random = np.random.default_rng(0)
    a = near[random.integers(len(near), size=600)] + random.normal(size=(600, near.shape[1])) * np.abs(near).max() / 2
    a[: len(near)], a[-1] = near, 0
    b = a + random.normal(size=a.shape) * np.geomspace(1e-3, 2, 600)[:, None]
    values, slopes = oracle(f)(np.vstack([a, b]))
    dx, dg = a - b, slopes[:600] - slopes[600:]
    bregman = values[:600] - values[600:] - (slopes[600:] * dx).sum(axis=1) - mu / 2 * (dx**2).sum(axis=1)
    assert np.all(bregman >= ((dg - mu * dx) ** 2).sum(axis=1) / (2 * (L - mu)) - 1e-11)
    assert abs(values[599]) + np.abs(slopes[599]).max() < 1e-14


def test_the_reported_form_of_theorem_13_is_refuted():
    a, theta, b = Fraction(1, 2), Fraction(1, 4), Fraction(1, 100)
    energy = F + (a**2 * norm(MOVE) ** 2 + theta**2 * norm(grad(xs[k - 1])) ** 2) / (theta + b)
    answer = certify(discretize.heavy_ball(b, a, theta), StronglyQuasiconvex(1, 1), energy=energy)
    example = answer.counterexample
    assert (answer.status, example.curvature, example.time) == ("refuted", 1, 0)
    now, before = example.x0[0], example.start["state"][xs[k - 1]][0]
    after = now + (0.5 - 0.25) * (now - before) - 0.01 * now

    def by_hand(now, before):
        return now**2 / 2 + (0.25 * (now - before) ** 2 + before**2 / 16) / 0.26

    assert by_hand(after, now) > 1.1 * by_hand(now, before)
    assert check(example.run(1), energy, x_star=example.x_star, factor=1).first_violation == 0


def test_random_refuted_energies_rise_in_a_plain_loop():
    random, kinds = np.random.default_rng(1), set()
    for _ in range(14):
        step, momentum, a, b, c = (round(value, 2) for value in random.uniform(0.1, [1.2, 0.5, 1, 1, 2]))
        method, members = discretize.heavy_ball(step, momentum), StronglyConvex(0.1, 1)
        energy = F + a * norm(MOVE) ** 2 + b * norm(ERROR + MOVE) ** 2 / 10 + c * SECANT
        # Just below the best factor, where quadratics are seldom enough.
        best = certify(method, members, energy=energy).factor
        factor = 1 if best is None else round(best - 0.002, 4)
        assert best is None or failure(method, members, energy, factor=best) is None
        example = certify(method, members, energy=energy, factor=factor).counterexample
        if example is None:
            assert best is None
            continue
        kinds.add(type(example.f).__name__)
        ask, now = oracle(example.f), example.x0
        before = example.start.get("state", {}).get(xs[k - 1], now)
        after = now + momentum * (now - before) - step * ask([now])[1][0]
        energies = []
        for here, last in (now, before), (after, now):
            (value,), (slope,) = ask([here])
            move = here - last
            energies.append(value + a * move @ move + b * (here + move) @ (here + move) / 10 + c * slope @ here)
        assert energies[1] > factor * energies[0] * (1 + 1e-9)
        assert_member(example.f, 0.1, 1, np.array([before, now, after]))
    assert kinds >= {"Quadratic", "Interpolant"}


Y = sympy.IndexedBase("y")
TWO_SEQUENCES = discretize.Method(
    [sympy.Eq(xs[k + 1], Y[k] - grad(Y[k])), sympy.Eq(Y[k + 1], xs[k + 1] + (xs[k + 1] - xs[k]) / 2)]
)
WHERE_STEEP = gap(x) + norm(grad(x) - 2 * (x - x_star)) ** 2
WHERE_FLAT = norm(grad(x)) ** 2 + norm(x - x_star) ** 2 - 2 * gap(x)
SECTOR = FunctionClass([dot(grad(p) - (p - x_star), 2 * (p - x_star) - grad(p))])


@pytest.mark.parametrize(
    ("system", "members", "claim", "witness"),
    [
        (discretize.gradient_descent(0.1), StronglyConvex(1, 10), {"energy": SECANT, "factor": 0.82}, "2 variables"),
        (discretize.gradient_descent(0.25), SECTOR, {"energy": norm(ERROR) ** 2, "factor": 0.5}, "quadratic"),
        (discretize.gradient_descent(2.1), StronglyConvex(0.1, 1), {"energy": F}, "rises in step 0"),
        (DESCENT, Convex(1), {"energy": k**2 * F + 10 * norm(ERROR) ** 2, "factor": 1}, "rises in step 10"),
        (PROXIMAL, StronglyConvex(1, 10), {"energy": F, "factor": 0.2}, "quadratic"),
        (NESTEROV, Convex(1), {"energy": F}, "does not start from rest"),
        (TWO_SEQUENCES, StronglyConvex(0.1, 1), {"energy": F}, "rises in step 1"),
        (flows.vanishing_damping(2), Convex(), {"energy": SU_BOYD_CANDES, "rate": 0}, "rises at t = 1"),
        (flows.gradient_flow(), Convex(), {"energy": 3 * t * gap(x) + norm(x - x_star) ** 2, "rate": 0}, "Huber"),
        (flows.hessian_damped(1, 0.5), StronglyConvex(1, 4), {"energy": gap(x) + norm(SPEED) ** 2}, "rises at t = 0"),
        (flows.gradient_flow(), StronglyConvex(1, 3), {"energy": WHERE_STEEP}, "a function of one"),
        (flows.gradient_flow(), StronglyConvex(1, 3), {"energy": WHERE_FLAT, "rate": 1.5}, "a function of one"),
        (DESCENT, Convex(1), {"bound": gap(xs[k]) <= R / (5 * k + 2)}, "k = 1 on the Huber"),
        (DESCENT, Convex(1), {"bound": gap(xs[k]) <= 4 * R / (k + 1) ** 2}, "the bound fails"),
        (DESCENT, Smooth(1), {"bound": total(norm(grad(xs[k])) ** 2) <= 1.9 * gap(x0)}, "quadratic"),
    ],
)
def test_check_confirms_the_counterexample(system, members, claim, witness):
    answer = certify(system, members, **claim)
    assert answer.status == "refuted" and witness in answer.reason
    example = answer.counterexample
    run = example.run(1 if isinstance(system, flows.Flow) else example.time + 1)
    report = check(run, x_star=example.x_star, function_class=members, **claim)
    assert report.observed.holds and not report.holds
    assert report.first_violation <= (0 if isinstance(system, flows.Flow) else example.time)


@pytest.mark.parametrize("largest", [True, False])
def test_an_interpolant_is_a_member_that_passes_through_its_samples(largest):
    breach = failure(TWO_SEQUENCES, StronglyConvex(0.1, 1), F).witness
    member = replace(breach.member, largest=largest)
    points, slopes, gaps = (np.array(column, float) for column in zip(*member.samples, strict=True))
    values, gradients = oracle(member)(points)
    assert values == pytest.approx(gaps, abs=1e-14) and gradients == pytest.approx(slopes, abs=1e-14)
    assert_member(member, 0.1, 1, points)
    with jax.enable_x64():
        assert np.asarray(jax.hessian(member)(points[1])) == pytest.approx(np.eye(2) * (1 if largest else 0.1))
    assert not replace(member, L=member.L / 2).is_member()


def test_a_huber_function_breaks_a_bound_in_a_plain_loop():
    example = certify(DESCENT, Convex(1), bound=gap(xs[k]) <= R / (Fraction(41, 10) * k + 2)).counterexample
    ask, point = oracle(example.f), example.x0
    for _ in range(example.time):
        point = point - ask([point])[1][0]
    assert ask([point])[0][0] > example.x0 @ example.x0 / (4.1 * example.time + 2)
    assert_member(example.f, 0, 1, np.array([example.x0, point]))


ROOT = math.sqrt(0.3)
TEXTBOOK = F + norm(ROOT * ERROR + (1 - ROOT) * MOVE) ** 2 / 2


@pytest.mark.parametrize(
    ("system", "members", "claim"),
    [
        (DESCENT, StronglyConvex(0.1, 1), {"energy": F, "factor": Fraction(81, 100)}),
        (DESCENT, StronglyConvex(0.3, 1), {"energy": norm(ERROR) ** 2, "factor": (1 - 0.3) ** 2}),
        (DESCENT, StronglyConvex(0.1, 1), {"energy": norm(grad(xs[k])) ** 2, "rate": -2 * math.log(0.9)}),
        (DESCENT, Convex(1), {"energy": k * F + norm(ERROR) ** 2 / 2, "factor": 1}),
        (DESCENT, Convex(1), {"energy": F}),
        (discretize.gradient_descent(2), Convex(1), {"energy": norm(ERROR) ** 2}),
        (
            discretize.nesterov(1, (1 - ROOT) / (1 + ROOT)),
            StronglyConvex(0.3, 1),
            {"energy": TEXTBOOK, "factor": 1 - ROOT},
        ),
        (PROXIMAL, StronglyConvex(1), {"energy": norm(ERROR) ** 2, "factor": Fraction(1, 4)}),
        (flows.gradient_flow(), StronglyConvex(1), {"energy": norm(grad(x)) ** 2, "rate": 2}),
        (flows.heavy_ball(2), StronglyConvex(1), {"energy": gap(x) + norm(SPEED + x - x_star) ** 2 / 2, "rate": 1}),
        (flows.heavy_ball(0), Convex(), {"energy": gap(x) + norm(SPEED) ** 2 / 2, "rate": 0}),
        (flows.vanishing_damping(3), Convex(), {"energy": SU_BOYD_CANDES, "rate": 0}),
        (DESCENT, Convex(1), {"bound": gap(xs[k]) <= R / (4 * k + 2)}),
        (DESCENT, Convex(1), {"bound": gap(xs[k]) <= C * R / (k + 1)}),
        (DESCENT, StronglyConvex(0.3, 1), {"bound": norm(ERROR) ** 2 <= ((1 - 0.3) ** 2) ** k * R}),
        (DESCENT, Smooth(1), {"bound": total(norm(grad(xs[k])) ** 2) <= 2 * gap(x0)}),
        (NESTEROV, Convex(1), {"bound": gap(xs[k]) <= 2 * R / (k + 1) ** 2}),
        # The total is negative, though its first term is above the bound.
        (DESCENT, StronglyConvex(1, 1), {"bound": total(F - norm(xs[k] - x0) ** 2) <= gap(x0) / 2}),
        # The method does not converge, but this energy does not see x.
        (discretize.heavy_ball(0, 0.5), StronglyConvex(0.1, 1), {"energy": norm(MOVE) ** 2, "factor": 0.25}),
    ],
)
def test_a_true_claim_is_never_refuted(system, members, claim):
    assert failure(system, members, **claim) is None


def test_an_exact_factor_is_refuted_however_narrowly_it_misses():
    factor = Fraction(81, 100) - Fraction(1, 10**20)
    assert certify(DESCENT, StronglyConvex(0.1, 1), energy=F, factor=factor).status == "refuted"


def test_an_energy_that_stands_still_does_not_contract():
    flow, energy = flows.heavy_ball(2), gap(x) + norm(SPEED) ** 2 / 2
    answer = certify(flow, StronglyConvex(1), energy=energy)
    example = answer.counterexample
    assert "does not fall" in answer.reason and example.start == {}
    assert check(example.run(1), energy, x_star=example.x_star, rate=1e-6).first_violation == 0
    assert certify(flow, StronglyConvex(1), energy=energy, rate=0).status == "certified"


def test_a_state_that_the_start_rules_out_refutes_no_energy():
    equation, members = x.diff(t, 2) + 3 * SPEED + 2 * grad(x), StronglyConvex(1, 1)
    assert failure(flows.Flow(equation, initial=(x0, v0)), members, gap(x), rate=1)
    assert failure(flows.Flow(equation, initial=(x0, -grad(x0))), members, gap(x), rate=1) is None
    update = [sympy.Eq(xs[k + 1], xs[k] - grad(Y[k])), sympy.Eq(Y[k + 1], Y[k] - grad(Y[k]))]
    copy = discretize.Method(update, start={Y[k]: x0})
    assert failure(copy, StronglyConvex(0.1, 1), F, factor=0.81) is None


def test_a_later_state_that_no_run_reaches_refutes_no_energy():
    # Step 0 leaves x[1] = x[0], so x[k] − x[k−1] is 0 from then on, whatever the momentum.
    method = discretize.Method(sympy.Eq(xs[k + 1], xs[k] + k * MOVE))
    assert failure(method, Convex(1), norm(MOVE) ** 2, factor=1) is None


def test_a_solver_that_answers_with_junk_refutes_nothing(monkeypatch):
    random = np.random.default_rng(0)
    monkeypatch.setattr(interpolation.solver, "minimize", lambda cost, *_: (random.uniform(size=len(cost)), None))
    assert failure(DESCENT, Convex(1), k * F + norm(ERROR) ** 2 / 2, factor=1) is None


def test_a_false_energy_is_refuted_at_named_values():
    step = sympy.Symbol("step", positive=True)
    answer = certify(discretize.gradient_descent(step), Convex(1), energy=F, factor=1, for_all={step: (0, 3)})
    example = answer.counterexample
    assert example.params[step] > 2
    assert not check(example.run(1), F, x_star=example.x_star, factor=1)
