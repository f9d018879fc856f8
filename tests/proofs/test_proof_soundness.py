"""Attacks on certificates: random members of the class, forged proofs and a solver that lies."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st
from proofs.proof_members import Member, evaluate

import discretize
import flows
import lyapunov
from discretize import k, xs
from flows import t, x
from lyapunov.proofs import forms, verifier
from lyapunov.proofs.forms import ONE, Formula, Scalar
from lyapunov.proofs.members import read_inequalities
from lyapunov.proofs.reading import read_system
from lyapunov.proofs.search import attempt, program, solver
from lyapunov.proofs.statement import Proof, Use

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


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.integers(-2, 2), min_size=12, max_size=12), st.integers(0, 1))
def test_squares_agrees_with_eigenvalues(entries, dent):
    root = np.reshape(entries, (3, 4))
    matrix = root.T @ root - dent * np.diag([0, 1, 0, 0])  # singular without the dent
    pairs = {
        (a, b): fmpq(int(matrix[i, j]) * (1 + (i < j)))
        for i, a in enumerate("abcd")
        for j, b in enumerate("abcd")
        if i <= j and matrix[i, j]
    }
    found = forms.squares(pairs)
    assert (found is not None) == (np.linalg.eigvalsh(matrix)[0] > -1e-9)
    assert found is None or Scalar(tuple((d, v, v) for d, v in found)).expand()[0] == pairs


def test_squares_needs_a_square_under_each_product():
    assert forms.squares({("a", "b"): fmpq(1, 10**40), ("b", "b"): ONE}) is None


@pytest.mark.parametrize("junk", ["random", "zeros", "ones", "huge", "nan"])
def test_a_solver_that_answers_with_junk_gets_undecided(monkeypatch, junk):
    random = np.random.default_rng(0)

    def lie(cost, matrix, *_):
        fill = {"zeros": 0.0, "ones": 1.0, "huge": 1e300, "nan": np.nan}
        return tuple(random.normal(size=n) if junk == "random" else np.full(n, fill[junk]) for n in matrix.shape[::-1])

    monkeypatch.setattr(solver, "minimize", lie)
    assert lyapunov.certify(discretize.heavy_ball(1, 0.5), CONVEX).status == "undecided"
    assert lyapunov.certify(flows.heavy_ball(2), lyapunov.StronglyConvex(1)).status == "undecided"


def test_a_search_that_calls_everything_feasible_gets_past_nothing(monkeypatch):
    proposed, propose = [], attempt.Attempt.proofs
    monkeypatch.setattr(program.Probe, "feasible", True)
    monkeypatch.setattr(attempt.Attempt, "_floor", lambda *_: 1.0)
    monkeypatch.setattr(attempt.Attempt, "proofs", lambda *a: (proposed.append(p) or p for p in propose(*a)))
    assert lyapunov.certify(discretize.heavy_ball(1, 0.5), CONVEX, factor=0.6).status == "undecided"
    assert proposed


@pytest.fixture(scope="module")
def good():
    return lyapunov.certify(discretize.heavy_ball(1, 0.5), CONVEX)


def with_use(proof, use):
    return replace(proof, uses={**proof.uses, "decrease": (*proof.uses["decrease"], use)})


FORGERIES = {
    "decrease claim does not follow": lambda p: replace(p, level=p.level - fmpq(1, 10**6)),
    "not below 1": lambda p: replace(p, level=ONE),
    "floor claim does not follow": lambda p: replace(p, floor=fmpq(2)),
    "ceiling claim does not follow": lambda p: replace(p, ceiling=p.ceiling * fmpq(9, 10)),
    "not claimed to bound": lambda p: replace(
        p, energy=Formula(Scalar()), floor=fmpq(), uses=dict.fromkeys(p.uses, ())
    ),
    "is negative": lambda p: with_use(p, Use(fmpq(-1, 10**30), "descent", "x[k]", "x[k]")),
    "not defined": lambda p: with_use(p, Use(ONE, "wishful", "x[k]", "x[k]")),
    "needs a flow": lambda p: with_use(p, Use(ONE, "curvature", "x[k]", None)),
    "not given by what comes before": lambda p: replace(p, points={**p.points, "y9": {"grad(y9)": ONE}}),
    "redefines a point": lambda p: replace(p, points={**p.points, "x[k]": {"x_star": ONE}}),
    "x_star is redefined": lambda p: replace(p, points={**p.points, "x_star": {"x[k]": ONE}}),
    "does not list": lambda p: replace(p, points={}),
}


@pytest.mark.parametrize("reason", FORGERIES)
def test_a_forged_proof_makes_no_certificate(good, reason):
    assert good.verify()
    with pytest.raises(lyapunov.InvalidProof, match=reason):
        replace(good, proof=FORGERIES[reason](good.proof))


def test_a_proof_is_about_its_own_method_and_class(good):
    for change in (
        {"function_class": lyapunov.StronglyConvex(0.09, 1)},
        {"equations": read_system(discretize.heavy_ball(1, 0.51))},
    ):
        with pytest.raises(lyapunov.InvalidProof):
            replace(good, **change)


def test_the_derivative_of_a_gradient_is_not_dropped():
    """V = |x − x*|² + |g|² has V' = −2<g, e> + 2<g, g'>. Without its last term it would pass at a small rate."""
    system, inequalities = read_system(flows.gradient_flow()), read_inequalities(lyapunov.StronglyQuasiconvex(1, 2))
    e, g = {"x": ONE, "x_star": -ONE}, {"grad(x)": ONE}
    uses = {"decrease": (Use(fmpq(2), "secant", "x", "x"),), "floor": ()}

    def proof(weight):
        energy = Formula(Scalar(((ONE, e, e), (weight, g, g))), {"x": {"x": ONE}})
        return Proof(energy, "distance", fmpq(-1, 10), ONE, None, {}, uses)

    assert verifier.verify(system, inequalities, proof(fmpq()))
    claim = verifier.advance(proof(ONE).energy, system, system.points, lambda _: "x").expand()[0]
    assert claim[("grad(x)", "grad(x)'")] == 2
    with pytest.raises(lyapunov.InvalidProof, match="decrease"):
        verifier.verify(system, inequalities, proof(ONE))


def test_the_limit_of_the_curvature_inequality_bounds_the_hessian():
    system, inequalities = read_system(flows.gradient_flow()), read_inequalities(lyapunov.StronglyConvex(1, 4))
    limit = verifier.instance(Use(ONE, "curvature", "x", None), inequalities, system, system.points, str)
    # <u − μv, Lv − u>/(2L), with the speed v = −g and u = g'
    g, u = "grad(x)", "grad(x)'"
    assert limit.expand() == ({(u, u): fmpq(-1, 8), (g, u): fmpq(-5, 8), (g, g): fmpq(-1, 2)}, {})
    with pytest.raises(lyapunov.InvalidProof, match="no limit"):
        verifier.instance(Use(ONE, "descent", "x", None), inequalities, system, system.points, str)
