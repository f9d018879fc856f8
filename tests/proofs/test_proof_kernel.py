"""Attacks on the kernel: forged proofs, claims that fail in a corner, and poles."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sympy
from flint import fmpq
from hypothesis import given, settings
from hypothesis import strategies as st
from proofs.proof_references import REFERENCES

import discretize
import flows
import lyapunov
from lyapunov import InvalidProof
from lyapunov.proofs.kernel import verifier
from lyapunov.proofs.kernel.claims import Moment
from lyapunov.proofs.kernel.coefficients import ONE, TIME, ZERO, derivative, evaluated, unknown
from lyapunov.proofs.kernel.domain import Domain, Range
from lyapunov.proofs.kernel.forms import STAR, START, Query, Scalar, Turn, Variable, atom, is_semidefinite, weighted_sum
from lyapunov.proofs.kernel.statement import Proof, Squares, System, Use
from lyapunov.proofs.translation.from_sympy import read_system
from lyapunov.proofs.translation.members import read_inequalities

K, A = unknown(TIME), unknown(0)
X, FLOW_X = Variable("x", 0), Variable("x")
CONVEX = lyapunov.StronglyConvex(0.1, 1)


def distance(x, weight=ONE):
    error = {x: ONE, STAR: -ONE}
    return Scalar(((weight, error, error),))


def accepts(system, proof, members=None):
    try:
        verifier.verify(system, read_inequalities(members) if members else {}, proof)
    except InvalidProof:
        return False
    return True


def test_the_kernel_is_short_and_knows_no_floats():
    sources = [path.read_text(encoding="utf-8") for path in Path(verifier.__file__).parent.glob("*.py")]
    assert sum(len(source.splitlines()) for source in sources) < 800
    assert not [word for word in ("float(", "numpy", "scipy", "clarabel", "from ..") if word in "".join(sources)]


@settings(max_examples=150)
@given(st.lists(st.integers(-2, 2), min_size=12, max_size=12), st.integers(0, 1))
def test_semidefiniteness_agrees_with_eigenvalues(entries, dent):
    root = np.reshape(entries, (3, 4))
    matrix = root.T @ root - dent * np.diag([0, 1, 0, 0])  # singular without the dent
    assert is_semidefinite([[fmpq(int(c)) for c in row] for row in matrix]) == (np.linalg.eigvalsh(matrix)[0] > -1e-9)


def test_a_product_needs_a_square_under_it():
    assert not is_semidefinite([[ZERO, fmpq(1, 10**40)], [fmpq(1, 10**40), ONE]])


@settings(max_examples=60)
@given(st.lists(st.integers(-4, 4), min_size=7, max_size=7))
def test_coefficients_agree_with_sympy(n):
    def build(a, k):
        return (n[0] * a * k + n[1] * k**2 + n[2]) / (a**2 + n[3] ** 2 * k + 1) - n[4] * (k + n[5]) / (k + a + 7)

    a, k = sympy.symbols("a k")
    ours, theirs = derivative(evaluated(build(A, K), TIME, K / (1 + K) + n[6] ** 2)), build(a, k / (1 + k) + n[6] ** 2)
    value = evaluated(evaluated(ours, 0, fmpq(2, 3)), TIME, fmpq(5))
    assert sympy.Rational(str(value)) == theirs.diff(k).subs({a: sympy.Rational(2, 3), k: 5})


@settings(max_examples=150)
@given(st.lists(st.integers(-6, 6), min_size=4, max_size=4), st.booleans(), st.booleans())
def test_what_is_called_positive_is_positive(c, has_low, has_high):
    domain = Domain({0: Range("a", -ONE, fmpq(2), has_low, has_high)})
    grid = np.linspace(-1, 2, 3001)
    values = np.polyval(c, grid[1 - has_low : 3000 + has_high])
    if domain.is_positive(((c[0] * A + c[1]) * A + c[2]) * A + c[3]):
        assert values.min() > 1e-12
    else:
        assert values.min() < 0.5


def standing_still(weight, parameters=()):
    """x never moves, so weight·|x − x*|² falls just where its weight does. The square is the true remainder."""
    system = System(False, {X: atom(X)}, {X: atom(START)}, parameters=parameters)
    fall = weight - evaluated(weight, TIME, K + 1)
    return system, Proof(distance(X, weight), ONE, squares={"decrease": [Squares(fall, [{X: ONE, STAR: -ONE}])]})


def test_a_claim_that_fails_only_for_huge_k():
    assert accepts(*standing_still(1 / (K + 1)))
    assert not accepts(*standing_still(1 / (K + 1) + K / 10**60))


def test_a_claim_that_fails_only_between_0_and_1():
    def falling(slope):
        system = System(True, {FLOW_X: {}}, {FLOW_X: atom(START)})
        weight = slope(K)
        square = Squares(-derivative(weight), [{FLOW_X: ONE, STAR: -ONE}])
        return accepts(system, Proof(distance(FLOW_X, weight), ZERO, squares={"decrease": [square]}))

    assert falling(lambda t: -(t**3) / 3 + t**2 / 2 - t / 2)  # the slope is −(t − ½)² − ¼
    assert not falling(lambda t: -(t**3) / 3 + t**2 / 2 - t * (fmpq(1, 4) - fmpq(1, 10**30)))


@pytest.mark.parametrize(
    ("span", "sound"),
    [
        (Range("a", ZERO, ONE), True),
        (Range("a", ZERO, ONE, has_high=True), True),
        (Range("a", ZERO, ONE, has_low=True), False),
        (Range("a", -fmpq(1, 10**30), ONE), False),
        (Range("a", ONE, ZERO), False),
    ],
)
def test_a_pole_at_a_closed_end_or_inside_a_range(span, sound):
    assert accepts(*standing_still(1 / (A * (K + 1)), (span,))) == sound


def test_a_denominator_that_vanishes():
    """1/(k − ½) falls at every real k, and its weight 1/((k − ½)(k + ½)) is positive for k ≥ 1, yet V rises."""
    assert not accepts(*standing_still(1 / (K - fmpq(1, 2))))
    assert not accepts(*standing_still(1 / K))
    assert not accepts(*standing_still(1 / (K + 1) / A))  # a has no range


def test_the_shift_and_the_derivative_of_a_coefficient_are_not_forgotten():
    for is_flow, x, still in (False, X, atom(X)), (True, FLOW_X, {}):
        system = System(is_flow, {x: still}, None)
        assert accepts(system, Proof(distance(x), system.neutral))
        assert not accepts(system, Proof(distance(x, K + 1), system.neutral))
        drifting = {x: K + 1, STAR: -K - 1}
        assert not accepts(system, Proof(Scalar(((ONE, drifting, drifting),)), system.neutral))
        assert not accepts(system, Proof(Scalar(gaps=((ONE, Query("f", {x: K + 1, STAR: -K})),)), system.neutral))


def test_the_ceiling_is_taken_at_the_start_time():
    proof = REFERENCES["both dampings"]()
    assert proof.verify()
    with pytest.raises(InvalidProof):
        replace(proof, equations=replace(proof.equations, t0=fmpq(2)))


@pytest.fixture(scope="module")
def good():
    return lyapunov.certify(discretize.heavy_ball(1, 0.5), CONVEX)


def with_use(proof, use):
    return replace(proof, uses={**proof.uses, "decrease": (*proof.uses["decrease"], use)})


def with_squares(proof, *block):
    return replace(proof, squares={"decrease": [Squares(*block)]})


def endless():
    query = Query("f", {})
    query.position[query] = ONE
    return query


FORGERIES = {
    "decrease claim does not follow": lambda p: replace(p, level=p.level - fmpq(1, 10**6)),
    "above 1": lambda p: replace(p, level=fmpq(2)),
    "factor is negative": lambda p: replace(p, level=-ONE),
    "floor claim does not follow": lambda p: replace(p, floor=fmpq(2)),
    "ceiling claim does not follow": lambda p: replace(p, ceiling=p.ceiling * fmpq(9, 10)),
    "not claimed to bound": lambda p: replace(p, energy=Scalar(), floor=ZERO, uses={}),
    "a sum needs": lambda p: replace(p, summand=distance(X, fmpq(1, 10**30))),
    "may not vary": lambda p: replace(p, ceiling=p.ceiling + K),
    "is negative": lambda p: with_use(p, Use(fmpq(-1, 10**30), "descent", atom(X), atom(X))),
    "'wishful' is not defined": lambda p: with_use(p, Use(ONE, "wishful", atom(X), atom(X))),
    "needs a flow": lambda p: with_use(p, Use(ONE, "curvature", atom(X), None)),
    "not given by what comes before": lambda p: with_use(p, Use(ONE, "descent", atom(endless()), atom(X))),
    "x is not defined here": lambda p: replace(p, initial=distance(X)),
    "weight of squares": lambda p: with_squares(p, -ONE, [atom(X)]),
    "not symmetric and semidefinite": lambda p: with_squares(
        p, ONE, [atom(X), atom(STAR)], [[ONE, ZERO], [-9 * ONE, ONE]]
    ),
    "lag must lie": lambda p: replace(p, lag=ONE),
}


@pytest.mark.parametrize("reason", FORGERIES)
def test_a_forged_proof_makes_no_certificate(good, reason):
    assert good.verify()
    with pytest.raises(InvalidProof, match=reason):
        replace(good, first_proof=FORGERIES[reason](good.proof))


def test_a_proof_is_about_its_own_method_and_class(good):
    for change in (
        {"function_class": lyapunov.StronglyConvex(0.09, 1)},
        {"equations": read_system(discretize.heavy_ball(1, 0.51)).system},
    ):
        with pytest.raises(InvalidProof):
            replace(good, **change)


def test_a_trailing_measure_is_bounded_at_the_start_too():
    """With V = 0 and a method that jumps to x*, only the measure's own start keeps the constant from being 0."""
    system = System(False, {X: atom(STAR)}, {X: atom(START)})
    proof = Proof(Scalar(), ONE / 2, floor=ONE, measure=distance(X), initial=distance(START), lag=ONE / 4)
    assert accepts(system, replace(proof, ceiling=ONE)) and not accepts(system, replace(proof, ceiling=ONE / 2))


def test_the_derivative_of_a_gradient_is_not_dropped():
    """V = |x − x*|² + |g|² has V' = −2<g, e> + 2<g, g'>. Without its last term it would pass at a small rate."""
    system, members = read_system(flows.gradient_flow()).system, lyapunov.StronglyQuasiconvex(1, 2)
    (query,) = system.queries
    steepness = Scalar(((ONE, atom(query), atom(query)),))
    uses = {"decrease": [Use(fmpq(2), "secant", atom(FLOW_X), atom(FLOW_X))]}
    assert accepts(system, Proof(distance(FLOW_X), fmpq(-1, 10), uses=uses), members)
    assert Moment(system).advance(steepness).expand()[0] == {frozenset((query, Turn(query))): 2}
    energy = weighted_sum([(1, distance(FLOW_X)), (1, steepness)])
    assert not accepts(system, Proof(energy, fmpq(-1, 10), uses=uses), members)


def test_the_limit_of_the_curvature_inequality_bounds_the_hessian():
    system, inequalities = read_system(flows.gradient_flow()).system, read_inequalities(lyapunov.StronglyConvex(1, 4))
    limit = Moment(system).instance(Use(ONE, "curvature", atom(FLOW_X), None), inequalities)
    # <u − μv, Lv − u>/(2L), with the speed v = −g and u = g'
    g, u = system.queries[0], Turn(system.queries[0])
    wanted = {frozenset([u]): fmpq(-1, 8), frozenset([g, u]): fmpq(-5, 8), frozenset([g]): fmpq(-1, 2)}
    assert limit.expand() == (wanted, {})
    with pytest.raises(InvalidProof, match="no limit"):
        Moment(system).instance(Use(ONE, "descent", atom(FLOW_X), None), inequalities)
