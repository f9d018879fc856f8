"""Theorems in symbols, sharp factors, and proofs that are short enough to read."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import sympy
from flint import fmpq
from proofs.proof_references import (
    FAMILY,
    FOR_ALL_PARAMETERS,
    REFERENCES,
    ROOT,
    SHARP,
    TEXTBOOK_ENERGY,
    UNIT,
    F,
    L,
    R,
    mu,
    q,
    r,
    step,
)
from sympy import Interval, Rational, oo, sqrt

import discretize
import flows
import lyapunov
from discretize import k
from flows import dot, gap, grad, norm, t, x, x_star
from lyapunov import C, Convex, InvalidProof, StronglyConvex, certify
from lyapunov.proofs.deciding import decide
from lyapunov.proofs.exact.sampling import at

DESCENT, TINY = discretize.gradient_descent(step), Rational(1, 10**12)


@pytest.mark.parametrize("name", [*FOR_ALL_PARAMETERS, *SHARP])
def test_the_known_claims_are_proved(name):
    assert REFERENCES[name]().verify()


@pytest.mark.parametrize("name", [name for name in FOR_ALL_PARAMETERS if "tight" not in name])
def test_a_family_agrees_with_single_members(name):
    proof, random = REFERENCES[name](), np.random.default_rng(0)
    for _ in range(2):
        values = {}
        for index, span in enumerate(proof.parameters.ranges):
            values[index] = at(span.inside(fmpq(int(random.integers(1, 9)), int(random.integers(1, 9)))), values)
        assert decide(proof.question.at(values)).status == "certified"


@pytest.mark.parametrize("name", REFERENCES)
def test_no_weight_could_be_dropped(name):
    proof = REFERENCES[name]()
    for claim, uses in proof.proof.uses.items():
        for j in range(len(uses)):
            fewer = {**proof.proof.uses, claim: [*uses[:j], *uses[j + 1 :]]}
            with pytest.raises(InvalidProof):
                replace(proof, first_proof=replace(proof.proof, uses=fewer))


def weights(proof):
    write = proof.parameters.formula
    return sorted((use.inequality, str(write(use.weight))) for use in proof.proof.uses["decrease"])


def test_the_textbook_proofs_come_back():
    assert len(weights(REFERENCES["descent, any step"]())) <= 2
    assert len(weights(certify(discretize.gradient_descent(0.1), StronglyConvex(1, 10)))) <= 2
    three = [("convexity", "1 - q"), ("convexity", "q"), ("descent lemma", "1")]
    assert weights(REFERENCES["Nesterov, textbook energy"]()) == three
    searched = REFERENCES["Nesterov, any q"]()
    assert weights(searched) == three and searched.energy.expression == TEXTBOOK_ENERGY


def test_results_are_formulas_in_the_users_symbols():
    proof = REFERENCES["Nesterov, as on paper"]()
    assert sympy.simplify(proof.factor - (1 - ROOT)) == 0 and proof.constant == 2 * L / mu
    assert proof.energy.expression.free_symbols >= {mu, L}


@pytest.mark.parametrize(
    ("system", "members", "ranges", "attribute", "formula"),
    [
        (
            discretize.gradient_descent(1 / L),
            StronglyConvex(mu, L),
            {mu: (0, oo), L: (mu, oo)},
            "factor",
            (1 - mu / L) ** 2,
        ),
        (FAMILY, StronglyConvex(q**2, 1), UNIT, "factor", 1 - q),
        (flows.heavy_ball(2 * sqrt(mu)), StronglyConvex(mu), {mu: (0, oo)}, "rate", 4 * sqrt(mu) / 3),
        (flows.vanishing_damping(r), Convex(), {r: Interval(3, oo)}, "constant", r - 1),
        (DESCENT, Convex(L), {L: (0, oo), step: Interval.Lopen(0, 1 / L)}, "constant", 1 / (2 * step)),
    ],
)
def test_a_formula_is_proposed_and_proved(system, members, ranges, attribute, formula):
    assert sympy.simplify(getattr(certify(system, members, for_all=ranges), attribute) - formula) == 0


def test_a_derived_method_for_every_friction():
    method = discretize.derive(flows.vanishing_damping(r), discretize.schemes.look_ahead, h=1)
    assert certify(method, Convex(1), bound=F <= r * R / (k + 1) ** 2, for_all={r: Interval(3, oo)})


def test_a_false_claim_is_refuted_at_named_values():
    answer = certify(FAMILY, StronglyConvex(q**2, 1), factor=(1 - q) ** 3, for_all=UNIT)
    example = answer.counterexample
    assert answer.status == "refuted" and f"q = {example.params[q]}" in answer.reason
    path = example.run(80).xs[:, 0]
    assert (path[-1] / path[-2]) ** 2 > (1 - example.params[q]) ** 3


@pytest.mark.parametrize(
    ("system", "members", "options", "true_range", "false_range"),
    [
        (
            DESCENT,
            StronglyConvex(0.5, 1),
            {"factor": (1 - step / 2) ** 2},
            Interval.Lopen(0, Rational(4, 3)),
            (0, Rational(4, 3) + TINY),
        ),
        (DESCENT, Convex(1), {"factor": 1, "energy": F}, Interval(0, 2), (0, 2 + TINY)),
        (DESCENT, Convex(1), {"bound": F <= C * R / (k + 1)}, Interval.Lopen(0, 1), Interval(0, 1)),
        (flows.vanishing_damping(step), Convex(), {"bound": gap(x) <= C * R / t**2}, Interval(3, 9), (3 - TINY, 9)),
    ],
)
def test_a_claim_that_fails_in_a_sliver_or_at_a_closed_end(system, members, options, true_range, false_range):
    assert certify(system, members, for_all={step: true_range}, **options)
    assert not certify(system, members, for_all={step: false_range}, **options)


def test_a_claim_that_fails_in_a_sliver_inside_its_range():
    def claim(dent):
        factor = Rational(1, 4) + (q - Rational(3, 7)) ** 2 - dent
        return certify(discretize.gradient_descent(1), StronglyConvex(0.5, 1), factor=factor, for_all=UNIT)

    assert claim(Rational(-1, 50)) and not claim(TINY)


def test_a_class_of_ones_own_with_a_symbol():
    e, g = lyapunov.p - x_star, grad(lyapunov.p)
    members = lyapunov.FunctionClass([dot(g, e) >= q * norm(e) ** 2, norm(g) ** 2 <= norm(e) ** 2])
    assert certify(discretize.gradient_descent(q), members, factor=1 - q**2, for_all=UNIT)
    with pytest.raises(ValueError, match="empty class"):
        certify(discretize.gradient_descent(q), members, for_all={q: (0, 2)})


def test_a_given_factor_gets_the_least_constant():
    method, members = discretize.heavy_ball(1, 0.5), StronglyConvex(0.1, 1)
    assert 1 <= certify(method, members, factor=0.9).constant < 2 < 5 < certify(method, members).constant


def test_a_sharp_factor_holds_along_runs():
    proof = REFERENCES["triple momentum, L = 25"]()
    run = discretize.run(proof.system, lambda z: (z[0] ** 2 + 25 * z[1] ** 2) / 2, [1.0, 1.0], 30)
    assert np.all((run.xs**2).sum(axis=1) <= 2 * proof.constant * 0.64 ** np.arange(31))
    assert lyapunov.check(run, proof.energy, x_star=[0.0, 0.0], factor=proof.factor)
    assert certify(proof.system, proof.function_class, factor=Fraction(16, 25) - TINY).status == "refuted"


def test_a_closed_end_is_not_simplified_away():
    a = sympy.Symbol("a", nonnegative=True)
    method, bound = discretize.gradient_descent(sympy.Piecewise((1, a > 0), (3, True))), F <= R / (k + 1)
    assert certify(method, Convex(1), bound=bound, for_all={a: (0, 1)})
    with pytest.raises(ValueError, match="no quotient of polynomials"):
        certify(method, Convex(1), bound=bound, for_all={a: Interval(0, 1)})


def test_a_formula_must_be_what_its_symbol_is_declared_to_be():
    s = sympy.Symbol("s", real=True)
    flow = flows.Flow(x.diff(t) + (2 - abs(r)) * grad(x), {r: s})  # SymPy drops the abs
    assert certify(flow, StronglyConvex(1), rate=2, for_all={s: (0, 1)})
    with pytest.raises(ValueError, match="r is declared as positive, but s may not be"):
        certify(flow, StronglyConvex(1), rate=2, for_all={s: (-10, 1)})


def test_no_counterexample_lies_outside_the_ranges():
    answer = certify(DESCENT, StronglyConvex(1, 2), for_all={r: Interval(0, Rational(1, 2)), step: (0, r)})
    assert answer.status != "refuted"


def test_a_root_that_cancels_is_not_named():
    momentum = (sqrt(L) - sqrt(mu)) / (sqrt(L) + sqrt(mu))
    ranges = {L: (0, oo), mu: (0, L)}
    proof = certify(discretize.nesterov(1 / L, momentum), StronglyConvex(mu, L), factor=1 - ROOT, for_all=ranges)
    assert proof.parameters.meanings == (L, ROOT) and "for all L > 0, 0 < mu < L," in repr(proof)


SIX = sympy.symbols("a:f")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "holds the symbol q; give it a value, or a range"),
        ({"for_all": {q: (1, 0)}}, "range of q is empty"),
        ({"for_all": {q: (-1, 1)}}, "declared as positive"),
        ({"for_all": {q: (0, 2)}}, "needs L >="),
        ({"for_all": {q: (0, L), L: (0, 1)}}, "must come before"),
        ({"for_all": {q: (0, sqrt(2) / 2)}}, "rational ends"),
        ({"for_all": {q: (-oo, 1)}}, "finite lower end"),
        ({"for_all": {q: 3}}, "must be a pair"),
        ({"for_all": {"q": (0, 1)}}, "SymPy symbol"),
        ({"for_all": [q]}, "must map symbols"),
        ({"for_all": dict.fromkeys(SIX, (0, 1))}, "limit is 5"),
        ({"for_all": UNIT, "factor": 1 - q**1000}, "degree above 24"),
        ({"for_all": UNIT, "factor": sympy.cos(q)}, "no quotient of polynomials"),
        ({"for_all": UNIT, "factor": 1 + q}, "between 0 and 1"),
        ({"for_all": UNIT | {step: (0, 1)}}, "holds no such symbol"),
        ({"for_all": {q: Interval(0, 1)}, "bound": F <= R / q}, "leave the end open"),
    ],
)
def test_bad_ranges_are_refused_by_name(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        certify(FAMILY, StronglyConvex(q**2, 1), **options)
