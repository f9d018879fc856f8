"""Attacks on certificates: random members of the class, and a solver that lies."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from proofs.proof_members import Member, evaluate

import discretize
import flows
import lyapunov
from discretize import k, xs
from flows import gap, norm, t, x, x0, x_star
from lyapunov import C
from lyapunov.proofs.search import solver
from lyapunov.proofs.search.levels import attempt, program

R = norm(x0 - x_star) ** 2
CLASSES = ["convex", "PL", "quasiconvex", "quasar"]
CONVEX = lyapunov.StronglyConvex(0.1, 1)


def step_by_hand(look_ahead, member, now, before, step, momentum, correction):
    y = now + momentum * (now - before) - correction * (member.grad(now) - member.grad(before))
    return y - step * member.grad(y if look_ahead else now)


def worst_ratio(proof, member, look_ahead, params, random):
    now, before = random.normal(size=(2, 4000)) * random.choice([0.3, 1, 4], 4000)
    after = step_by_hand(look_ahead, member, now, before, *params)
    energy = proof.energy.expression
    first = evaluate(energy, {xs[k]: now, xs[k - 1]: before}, member)
    measure = member.gap(now) if isinstance(proof.function_class, lyapunov.PolyakLojasiewicz) else now**2
    assert np.all(first >= measure * (1 - 1e-6))
    return np.max(evaluate(energy, {xs[k]: after, xs[k - 1]: now}, member) / first)


@pytest.mark.parametrize("kind", CLASSES)
def test_certified_energies_contract_from_any_state_on_random_members(kind):
    random, statuses = np.random.default_rng(CLASSES.index(kind)), []
    for trial in range(16):
        member, look_ahead = Member(random, kind == "convex"), trial % 2
        params = random.uniform(0.1, 1.7), random.uniform(0, 0.7), random.choice([0, random.uniform(0, 0.4)])
        family = discretize.nesterov if look_ahead else discretize.heavy_ball
        proof = lyapunov.certify(family(*params), member.smallest_class(kind))
        statuses.append(proof.status)
        if proof:
            assert proof.lower_bound <= proof.factor < 1
            assert worst_ratio(proof, member, look_ahead, params, random) <= proof.factor * (1 + 1e-6)
            start = now = before = random.normal(size=200) * 3
            measure = member.gap if kind == "PL" else np.square
            for count in range(1, 30):
                now, before = step_by_hand(look_ahead, member, now, before, *params), now
                assert np.all(measure(now) <= proof.constant * proof.factor**count * measure(start))
    assert statuses.count("certified") >= 5


def test_the_attack_succeeds_just_outside_the_class():
    random = np.random.default_rng(0)
    member = Member(random, convex=True)
    proof = lyapunov.certify(discretize.heavy_ball(0.3, 0.1), lyapunov.StronglyConvex(1.1 * member.curvatures.min(), 1))
    assert worst_ratio(proof, member, False, (0.3, 0.1, 0), random) > proof.factor * 1.01


@pytest.mark.parametrize("kind", CLASSES)
def test_certified_energies_decay_along_flows_on_random_members(kind):
    random, certified = np.random.default_rng(10 + CLASSES.index(kind)), 0
    for _ in range(6):
        member, alpha, beta = Member(random, kind == "convex"), random.uniform(0.5, 2), random.choice([0, 0.4])
        proof = lyapunov.certify(flows.hessian_damped(alpha, beta), member.smallest_class(kind))
        if not proof:
            continue
        certified += 1
        position, speed = random.normal(size=(2, 2000)) * 2

        def energy(dt, member=member, position=position, speed=speed, alpha=alpha, beta=beta, proof=proof):
            moved = position + dt * speed
            push = dt * (alpha * speed + member.grad(position)) + beta * (member.grad(moved) - member.grad(position))
            return evaluate(proof.energy.expression, {x: moved, x.diff(t): speed - push}, member)

        assert np.all((energy(1e-5) - energy(-1e-5)) / 2e-5 <= (1e-3 - proof.rate) * energy(0))
    assert certified >= 3


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.fractions(0, Fraction(5, 2), max_denominator=50), st.fractions(Fraction(1, 50), 1, max_denominator=50))
def test_gradient_descent_gets_its_textbook_factor(step, mu):
    truth = max((1 - step * mu) ** 2, (1 - step) ** 2)
    proof = lyapunov.certify(discretize.gradient_descent(step), lyapunov.StronglyConvex(mu, 1))
    assert proof.status == ("certified" if truth < 1 else "refuted")
    assert Fraction(repr(proof.lower_bound)) <= truth < proof.lower_bound + 1e-9
    assert not proof or truth <= Fraction(repr(proof.factor)) < truth + Fraction(1, 10**6)


@pytest.mark.parametrize("junk", ["random", "zeros", "ones", "huge", "nan"])
def test_a_solver_that_answers_with_junk_gets_undecided(monkeypatch, junk):
    random = np.random.default_rng(0)

    def lie(cost, matrix, *_):
        fill = {"zeros": 0.0, "ones": 1.0, "huge": 1e300, "nan": np.nan}
        return tuple(random.normal(size=n) if junk == "random" else np.full(n, fill[junk]) for n in matrix.shape[::-1])

    monkeypatch.setattr(solver, "minimize", lie)
    assert lyapunov.certify(discretize.heavy_ball(1, 0.5), CONVEX).status == "undecided"
    assert lyapunov.certify(flows.heavy_ball(2), lyapunov.StronglyConvex(1)).status == "undecided"
    assert not lyapunov.certify(flows.vanishing_damping(2), lyapunov.Convex(), bound=gap(x) <= C * R / t**2)
    assert not lyapunov.certify(discretize.gradient_descent(1), lyapunov.Convex(1), bound=gap(xs[k]) <= R / (4 * k + 3))


def test_a_search_that_calls_everything_feasible_gets_past_nothing(monkeypatch):
    proposed, propose = [], attempt.Attempt.proofs
    monkeypatch.setattr(program.Probe, "feasible", True)
    monkeypatch.setattr(attempt.Attempt, "_floor", lambda *_: 1.0)
    monkeypatch.setattr(attempt.Attempt, "proofs", lambda *a: (proposed.append(p) or p for p in propose(*a)))
    assert lyapunov.certify(discretize.heavy_ball(1, 0.5), CONVEX, factor=0.6).status == "undecided"
    assert proposed
