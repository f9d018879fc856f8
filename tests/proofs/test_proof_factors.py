"""Factors against known values, and their independence of scale and of notation."""

import csv
import math
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest
import sympy
from sympy import Eq

import discretize
import flows
from discretize import Method, k, schemes, xs
from flows import dot, gap, grad, hess, norm, t, x, x_star
from lyapunov import (
    FunctionClass,
    PolyakLojasiewicz,
    QuasarConvex,
    StronglyConvex,
    StronglyQuasiconvex,
    certify,
    p,
)

CASES = list(csv.DictReader(Path(__file__).with_name("factors.csv").read_text().splitlines()))
CONVEX, NONCONVEX = StronglyConvex(0.1, 1), StronglyQuasiconvex(0.5, 6)
ERROR = xs[k] - x_star


@pytest.mark.parametrize("scale", [1, 1e-6, 1e6])
@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(list(case.values())[:6])[:60])
def test_reference_factors_at_any_scale(case, scale):
    mu, L, step, momentum, correction = (float(case[key]) for key in ("mu", "L", "step", "momentum", "correction"))
    arguments = {"gradient_descent": (step / scale,), "triple_momentum": (mu * scale, L * scale)}
    method = getattr(discretize, case["method"])(
        *arguments.get(case["method"], (step / scale, momentum, correction / scale))
    )
    proof = certify(method, StronglyConvex(mu * scale, L * scale))
    assert proof.lower_bound == pytest.approx(float(case["quadratic_lower_bound"]), abs=1e-7)
    if not case["factor"]:
        assert proof.status == "refuted"
    elif case["momentum"].startswith("0.2698"):  # an energy with three gradients beats the reference, 0.740303
        assert proof.factor == pytest.approx(0.715557, abs=1e-6)
    else:
        assert proof.lower_bound <= proof.factor == pytest.approx(float(case["factor"]), abs=1e-6)


@pytest.mark.parametrize("s", [1, 1e-6, 1e6])
def test_reference_values_beyond_convex_methods_at_any_scale(s):
    nonconvex, convex, root = StronglyQuasiconvex(0.5 * s, 6 * s), StronglyConvex(s), math.sqrt(s)
    assert 0.97545 < certify(discretize.heavy_ball(1 / 24 / s, 0.8, 0.05 / s), nonconvex).factor <= 0.975453
    assert 0.972109 < certify(discretize.heavy_ball(0.05 / s, 0.2, 0.01 / s), nonconvex).factor <= 0.972110
    assert 0.8335 < certify(discretize.gradient_descent(1 / s), PolyakLojasiewicz(s / 10, s)).factor <= 0.857143
    assert 2 - 1e-6 < certify(flows.gradient_flow(), convex).rate / s <= 2
    assert 4 / 3 - 1e-6 < certify(flows.heavy_ball(2 * root), convex).rate / root < 4 / 3
    assert certify(flows.heavy_ball(3 * root / math.sqrt(2)), convex).rate / root == pytest.approx(2**0.5, abs=1e-6)
    damped = certify(flows.hessian_damped(0.8 * root, 0.2 / root), StronglyQuasiconvex(0.5 * s, kappa=0.5))
    assert damped.rate / root == pytest.approx(0.273443, abs=1e-6)


@pytest.mark.parametrize("condition", [4, 1e2, 1e4, 1e5, 1e6])
def test_triple_momentum_is_tight(condition):
    proof = certify(discretize.triple_momentum(1, condition), StronglyConvex(1, condition))
    assert 0 < proof.factor - (1 - condition**-0.5) ** 2 < 1e-6


def forms_of_nesterov(b, a):
    y, v, z = map(sympy.IndexedBase, "yvz")
    ahead = xs[k] + a * (xs[k] - xs[k - 1])
    yield discretize.nesterov(b, a)
    yield discretize.heavy_ball(b, a, a * b)  # in the variable y
    yield Method([Eq(y[k], ahead), Eq(xs[k + 1], y[k] - b * grad(y[k]))])
    yield Method([Eq(xs[k + 1], y[k] - b * grad(y[k])), Eq(y[k + 1], xs[k + 1] + a * (xs[k + 1] - xs[k]))])
    yield Method(
        [Eq(v[k + 1], a * v[k] - 1000 * b * grad(xs[k] + a * v[k] / 1000)), Eq(xs[k + 1], xs[k] + v[k + 1] / 1000)]
    )
    yield Method(
        [Eq(xs[k + 1], ahead - b * grad(ahead)), Eq(z[k + 1], 0.999 * z[k] + 0.001 * xs[k])]
    )  # z is never read


def forms_of_heavy_ball(b, a):
    v = sympy.IndexedBase("v")
    yield discretize.heavy_ball(b, a)
    yield Method([Eq(v[k + 1], a * v[k] + grad(xs[k])), Eq(xs[k + 1], xs[k] - b * v[k + 1])])
    yield discretize.derive(flows.heavy_ball((1 - a) / math.sqrt(b)), schemes.semi_implicit, h=math.sqrt(b))


def forms_of_descent(b, _):
    yield from (discretize.gradient_descent(b), discretize.heavy_ball(b, 0), discretize.nesterov(b, 0))


@pytest.mark.parametrize(
    ("forms", "step", "momentum", "members"),
    [
        (forms_of_nesterov, 1, 0.5, CONVEX),
        (forms_of_nesterov, 0.1, 0.25, NONCONVEX),
        (forms_of_heavy_ball, 2.3, 0.27, CONVEX),
        (forms_of_heavy_ball, 0.5, 0.3, PolyakLojasiewicz(0.1, 1)),
        (forms_of_descent, 0.1, 0, NONCONVEX),
        (forms_of_descent, 0.1, 0, QuasarConvex(0.5, 1, 10)),
    ],
)
def test_equivalent_forms_get_one_answer(forms, step, momentum, members):
    proofs = [certify(method, members) for method in forms(step, momentum)]
    assert [proof.factor for proof in proofs] == pytest.approx([proofs[0].factor] * len(proofs), abs=1e-6)
    assert [proof.lower_bound for proof in proofs] == pytest.approx([proofs[0].lower_bound] * len(proofs), abs=1e-9)


def test_a_flow_as_typed_is_the_catalogue_flow():
    typed = flows.Flow(3 * x.diff(t, 2) + 6 * x.diff(t) + hess(x) * x.diff(t) + 3 * grad(x))
    assert certify(typed, NONCONVEX).rate == certify(flows.hessian_damped(2, Fraction(1, 3)), NONCONVEX).rate > 0


@pytest.mark.parametrize(
    ("scheme", "L", "growth"),
    [
        (schemes.implicit_euler, math.inf, 1 / 1.1),
        (schemes.runge_kutta(([["1/2"]], [1])), 10, 0.95 / 1.05),
        (schemes.runge_kutta(([[], ["1/2", "1/2"]], ["1/2", "1/2"])), 10, 0.95 / 1.05),
        (schemes.rk4, 10, 1 - 0.1 + 0.01 / 2 - 0.001 / 6 + 0.0001 / 24),
    ],
)
def test_implicit_and_multistage_methods_meet_their_stability_function(scheme, L, growth):
    proof = certify(discretize.derive(flows.gradient_flow(), scheme, h=0.1), StronglyConvex(1, L))
    assert 0 < proof.factor - growth**2 < 1e-6


def test_the_lower_bound_itself_is_proved_but_nothing_under_it():
    method, members, best = discretize.gradient_descent(Fraction(2, 11)), StronglyConvex(1, 10), Fraction(81, 121)
    assert certify(method, members, factor=best)
    for hair in (Fraction(1, 10**6), Fraction(1, 10**15), Fraction(1, 10**40)):
        assert certify(method, members, factor=best - hair).status == "refuted"
    assert certify(discretize.heavy_ball(1, 0), CONVEX, factor=0.81).factor == 0.81
    assert certify(flows.gradient_flow(), StronglyConvex(1), rate=2).rate == 2
    assert certify(flows.gradient_flow(), StronglyConvex(1), rate=2 + 1e-12).status == "refuted"


def test_factor_and_rate_convert_towards_the_safe_side():
    method = certify(discretize.gradient_descent(1), CONVEX, rate=0.2)
    assert method.rate == pytest.approx(0.2) and sympy.exp(-sympy.Rational(repr(method.rate))) >= sympy.Rational(
        method.proof.level.p, method.proof.level.q
    )
    flow = certify(flows.gradient_flow(), CONVEX, factor=0.9)
    assert flow.factor == pytest.approx(0.9) and sympy.exp(sympy.Rational(str(flow.proof.level))) <= sympy.Rational(
        repr(flow.factor)
    )
    assert certify(discretize.gradient_descent(1), CONVEX, rate=0.22).status == "refuted"


def test_between_the_lower_bound_and_the_best_proof_is_undecided():
    answer = certify(discretize.heavy_ball(1, 0.5), CONVEX, factor=0.6)
    assert (answer.status, bool(answer), answer.verify()) == ("undecided", False, False)
    assert answer.factor is answer.energy is answer.counterexample is None
    assert answer.lower_bound == 0.5 and "0.667326" in repr(answer)


def test_a_class_with_one_curvature():
    assert certify(discretize.gradient_descent(0.5), StronglyConvex(2, 2)).factor < 1e-6
    assert certify(discretize.heavy_ball(0.5, 0.25), StronglyConvex(2, 2)).factor == pytest.approx(0.25, abs=1e-6)


@pytest.mark.parametrize(
    ("energy", "constant"), [(norm(ERROR) ** 2, 1), (gap(xs[k]), 10), (norm(grad(xs[k])) ** 2, 100)]
)
def test_a_given_energy_keeps_its_form_and_gets_its_textbook_constant(energy, constant):
    proof = certify(discretize.gradient_descent(1), CONVEX, energy=energy)
    assert proof.factor == pytest.approx(0.81, abs=1e-6) and proof.energy.expression == energy
    assert constant <= proof.constant <= 1.03 * constant
    shown = "" if proof.constant == 1 else f"{proof.constant:g} * "
    assert f"<= {shown}{proof.factor}^k * |x0 - x*|^2" in repr(proof)


def test_the_published_energies_get_at_least_their_published_factors():
    discrete = gap(xs[k]) + 2 * norm(xs[k] - xs[k - 1]) ** 2 / 3 + norm(grad(xs[k - 1])) ** 2 / 600
    assert 0.97211 < certify(discretize.heavy_ball(0.05, 0.2, 0.01), NONCONVEX, energy=discrete).factor < 0.999412
    continuous = gap(x) + norm(0.64 * (x - x_star) + x.diff(t) + 0.2 * grad(x)) ** 2 / 2
    members = StronglyQuasiconvex(0.5, kappa=0.5)
    assert 0.16 < certify(flows.hessian_damped(0.8, 0.2), members, energy=continuous).rate < 0.2735


@pytest.mark.parametrize(
    ("energy", "status"),
    [
        (sympy.S.Zero, "undecided"),
        (-(norm(ERROR) ** 2), "undecided"),
        (norm(ERROR) ** 2, "refuted"),
        (norm(xs[k]) ** 2, "refuted"),
    ],
)
def test_an_energy_that_proves_nothing_is_not_certified(energy, status):
    assert certify(discretize.heavy_ball(1, 0.5), CONVEX, energy=energy).status == status


def test_smoothness_is_stated():
    flow = flows.gradient_flow()
    assert certify(flow, CONVEX).smoothness == "continuously differentiable"
    assert "locally Lipschitz" in repr(certify(flow, CONVEX, energy=norm(grad(x)) ** 2))


def test_a_class_of_ones_own():
    """The restricted secant inequality and an error bound: the step μ/L² has the factor 1 − μ²/L²."""
    e = p - x_star
    members = FunctionClass([dot(grad(p), e) >= norm(e) ** 2, norm(grad(p)) ** 2 <= 100 * norm(e) ** 2])
    proof = certify(discretize.gradient_descent(0.01), members)
    assert proof.factor == pytest.approx(0.99, abs=1e-6) and proof.lower_bound == 0.9801
    assert certify(discretize.gradient_descent(0.21), members).counterexample.curvature == 10
    for built_in in (CONVEX, PolyakLojasiewicz(0.1, 1)):
        mine, theirs = (
            certify(discretize.heavy_ball(0.5, 0.3), c) for c in (FunctionClass(built_in.inequalities), built_in)
        )
        assert (mine.factor, mine.lower_bound) == pytest.approx((theirs.factor, theirs.lower_bound), abs=1e-6)


@pytest.mark.parametrize(
    "system",
    [
        flows.Flow(x.diff(t) + sympy.exp(t) * grad(x)),
        flows.newton_flow(),
        flows.arc([1.0], [0.0]),
        discretize.ceqn(1, 1),
        Method(Eq(xs[k + 1], xs[k] - grad(xs[k]) / sympy.sqrt(k + 1))),
        Method(Eq(xs[k + 1], xs[k] - grad(xs[k]) / (2 * k - 1))),
        Method(Eq(xs[k + 1], 0.9 * xs[k] - grad(xs[k]))),
        Method(Eq(xs[k + 1], xs[k] - grad(xs[k - 20]) / 100)),
    ],
    ids=lambda system: system.name,
)
def test_a_system_out_of_scope_is_pointed_to_check(system):
    with pytest.raises(ValueError, match=r"lyapunov\.check"):
        certify(system, CONVEX)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: certify(discretize.heavy_ball, CONVEX), "call it first"),
        (lambda m: certify(m, StronglyConvex), "call it first"),
        (lambda m: certify(m, CONVEX, factor=1.5), "at most 1"),
        (lambda m: certify(m, CONVEX, factor=math.nan), "factor must be finite"),
        (lambda m: certify(m, CONVEX, rate=-1), "rate must be at least 0"),
        (lambda m: certify(m, CONVEX, rate=1, factor=0.5), "not both"),
        (lambda m: certify(m, CONVEX, energy=lambda state: 0), "Python function"),
        (lambda m: certify(m, CONVEX, energy=norm(ERROR)), "without its square"),
        (lambda m: certify(m, CONVEX, energy=t * gap(xs[k])), "the counter of a method is k"),
        (lambda m: certify(m, CONVEX, energy=gap(xs[k - 1])), r"uses x\[k - 1\]"),
        (lambda m: certify(m, FunctionClass([-(norm(p - x_star) ** 2)])), "empty class"),
        (lambda m: certify(m, FunctionClass([dot(grad(p), p)])), "depends on the origin"),
        (lambda m: certify(m, StronglyConvex(1, 10**400)), "rescale"),
        (lambda m: StronglyConvex(2, 1), "empty class"),
        (lambda m: StronglyQuasiconvex(7, 6), "empty class"),
        (lambda m: QuasarConvex(3, 1), "empty class"),
        (lambda m: StronglyConvex(-1), "empty"),
        (lambda m: PolyakLojasiewicz(math.nan, 1), "empty"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(discretize.gradient_descent(1))


def test_proving_imports_neither_jax_nor_matplotlib(tmp_path):
    code = """if True:
        import sys, discretize, lyapunov
        members = lyapunov.StronglyConvex(1, 25)
        proof = lyapunov.certify(discretize.heavy_ball(0.04, 0.3), members)
        proof.save("proof.json"), proof.latex(), lyapunov.load("proof.json").energy, proof.system.stability.intervals
        assert lyapunov.certify(discretize.heavy_ball(1 / 9, 4 / 9), members).counterexample.x0.shape == (2,)
        assert lyapunov.region(discretize.gradient_descent, members, step=[0.01]).best
        assert not {"jax", "matplotlib"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
