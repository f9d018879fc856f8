"""What is typed, printed and proved is one number."""

import math
from fractions import Fraction

import numpy as np
import pytest
import sympy

import discretize
import flows
import lyapunov
from discretize import Method, k, xs
from flows import dot, gap, grad, norm, t, x, x0, x_star
from lyapunov import QuasarConvex, StronglyConvex, certify

s = sympy.Symbol("s", positive=True)
m, z = sympy.IndexedBase("m"), sympy.IndexedBase("z")


def descent(step, params=None, **options):
    return Method(sympy.Eq(xs[k + 1], xs[k] - step * grad(xs[k])), params, **options)


def typed_nesterov(step, momentum):
    y = xs[k] + momentum * (xs[k] - xs[k - 1])
    return Method(sympy.Eq(xs[k + 1], y - step * grad(y)))


def typed_heavy_ball(step, momentum):
    return Method(sympy.Eq(xs[k + 1], xs[k] + momentum * (xs[k] - xs[k - 1]) - step * grad(xs[k])))


def tuned_momentum(L):
    return (L**0.5 - 1) / (L**0.5 + 1)


@pytest.mark.parametrize(
    ("step", "printed"),
    [
        (1 / 9, "1/9"),
        (1 / 24, "1/24"),
        (1 / 3e6, "1/3000000"),
        (0.1, "0.1"),
        (0.1111111111, "0.1111111111"),
        (0.111111111111111, "0.111111111111111"),
        (2**0.5 / 10, "0.1414213562373095"),
        (Fraction(1111111111111111, 10**16), "0.1111111111111111"),
    ],
)
def test_a_float_is_a_simple_fraction_or_else_its_decimal(step, printed):
    assert f"step={printed})" in repr(certify(discretize.gradient_descent(step), StronglyConvex(1, 2), factor=1e-3))


def test_a_class_prints_the_fraction_that_it_holds():
    assert repr(StronglyConvex(1 / 9, 1.5)) == "StronglyConvex(mu=1/9, L=1.5)"


def test_a_reported_factor_is_safe_when_it_is_read_back():
    # These fractions round to the same float as a decimal of 15 digits that lies above them.
    fractions = (Fraction(p, 997) for p in range(900, 997))
    traps = [(q, Fraction(repr(float(q)))) for q in fractions if len(repr(float(q))) <= 17]
    decimals = [decimal for q, decimal in traps if decimal > q]
    assert decimals
    for decimal in decimals[:3]:
        proof = certify(discretize.gradient_descent(0.1), StronglyConvex(1, 10), factor=decimal)
        assert float(decimal) < proof.factor < decimal * (1 + 1e-15)


def test_nesterov_typed_in_floats_has_the_factor_of_the_preset():
    method = typed_nesterov(0.1, 9 / 11)
    factor = certify(method, StronglyConvex(1, 10)).factor
    assert factor == certify(discretize.nesterov(0.1, 9 / 11), StronglyConvex(1, 10)).factor
    assert discretize.modified_flow(method).order == 2
    assert factor == pytest.approx(0.7532516, abs=2e-7)


def typed_pairs(rng):
    L = float(rng.uniform(2, 40))
    step, momentum, correction = float(rng.uniform(0.3, 1)) / L, float(rng.uniform(0.05, 0.6)), 0.1 / L
    yield L, descent(step), discretize.gradient_descent(step)
    yield L, typed_heavy_ball(step, momentum), discretize.heavy_ball(step, momentum)
    yield L, typed_nesterov(step, momentum), discretize.nesterov(step, momentum)
    y = xs[k] + momentum * (xs[k] - xs[k - 1]) - correction * (grad(xs[k]) - grad(xs[k - 1]))
    yield L, Method(sympy.Eq(xs[k + 1], y - step * grad(xs[k]))), discretize.heavy_ball(step, momentum, correction)
    yield L, Method(sympy.Eq(xs[k + 1], y - step * grad(y))), discretize.nesterov(step, momentum, correction)
    ahead = [
        sympy.Eq(xs[k + 1], z[k] - step * grad(z[k])),
        sympy.Eq(z[k + 1], xs[k + 1] + momentum * (xs[k + 1] - xs[k])),
    ]
    yield L, Method(ahead), discretize.nesterov(step, momentum)
    rho = 1 - L**-0.5
    beta, last = rho**2 / (2 - rho), xs[k] - xs[k - 1]
    triple = xs[k] + beta * last - (1 + rho) / L * grad(xs[k] + beta / (1 + rho) * last)
    yield L, Method(sympy.Eq(xs[k + 1], triple)), discretize.triple_momentum(1, L)


@pytest.mark.parametrize("seed", range(3))
def test_a_typed_method_is_certified_like_its_preset(seed):
    for L, typed, preset in typed_pairs(np.random.default_rng(seed)):
        factor = certify(preset, StronglyConvex(1, L)).factor
        assert certify(typed, StronglyConvex(1, L)).factor == pytest.approx(factor, abs=2e-6)


def test_a_typed_method_runs_like_its_preset():
    f = flows.problems.sine_bowl()
    for _, typed, preset in typed_pairs(np.random.default_rng(3)):
        np.testing.assert_allclose(*(discretize.run(each, f, f.x0, 20).xs for each in (typed, preset)), atol=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_other_forms_rest_at_minimisers_too(seed):
    a, b = map(float, np.random.default_rng(seed).uniform(0.1, 0.5, 2))
    y = z[k] + a * (xs[k] - z[k])
    forms = [
        Method([sympy.Eq(xs[k + 1], y - 0.1 * grad(y)), sympy.Eq(z[k + 1], z[k] + b * (y - z[k]) - 0.2 * grad(y))]),
        Method((xs[k + 1] - 2 * xs[k] + xs[k - 1]) / b**2 + (2 + a) * (xs[k + 1] - xs[k]) / b + grad(xs[k])),
        Method(
            sympy.Eq(xs[k + 1], xs[k] + s * (a * (xs[k] - xs[k - 1]) + b * (xs[k] - xs[k - 2]) - grad(xs[k]))), {s: 0.1}
        ),
        # z rests at x/(1 - a).
        Method(
            [
                sympy.Eq(z[k + 1], a * z[k] + xs[k]),
                sympy.Eq(xs[k + 1], b * xs[k] + (1 - b) * (1 - a) * z[k] - 0.1 * grad(xs[k])),
            ]
        ),
        flows.Flow(x.diff(t) + grad(x + a * x - a * x + (1 - b) * x + b * x - x)),
    ]
    for form in forms:
        assert certify(form, StronglyConvex(1, 2))


@pytest.mark.parametrize("decay", [sympy.Rational(1, 10**12), sympy.Rational(1, 10**20), 1e-12, 1e-12 / 7])
def test_weight_decay_is_not_taken_for_rounding(decay):
    method = Method(sympy.Eq(xs[k + 1], (1 - decay) * xs[k] - 2**0.5 / 10 * grad(xs[k])))
    with pytest.raises(ValueError, match="does not stay at a minimiser"):
        certify(method, StronglyConvex(1, 5))


@pytest.mark.parametrize("L", [5, 7, 11, 13, 23, 37])
def test_nesterovs_textbook_energy_in_floats(L):
    q = L**-0.5
    energy = gap(xs[k]) + norm(xs[k] - x_star + (1 / q - 1) * (xs[k] - xs[k - 1])) ** 2 / 2
    proof = certify(discretize.nesterov(1 / L, tuned_momentum(L)), StronglyConvex(1, L), energy=energy)
    assert proof and proof.factor <= 1 - q + 1e-6


def test_a_class_typed_in_floats_ignores_the_origin():
    p, q, weight = lyapunov.p, lyapunov.q, 9**0.5 / 7**0.5
    further = p + weight * (p - q)
    members = [dot(grad(p), p - x_star) >= norm(p - x_star) ** 2, norm(grad(p)) ** 2 <= 4 * norm(p - x_star) ** 2]
    members.append(norm(further - x_star) ** 2 >= 0)
    assert certify(discretize.gradient_descent(0.25), lyapunov.FunctionClass(members)).factor < 0.750001


@pytest.mark.parametrize("L", [3, 6, 7, 9, 11, 13, 19, 2.5, math.pi, 50**0.5])
def test_a_tight_factor_in_floats_is_certified(L):
    method, members = discretize.gradient_descent(1 / L), StronglyConvex(1, L)
    assert certify(method, members, factor=(1 - 1 / L) ** 2).factor == pytest.approx((1 - 1 / L) ** 2, abs=4e-15)
    assert certify(method, members, rate=-2 * math.log(1 - 1 / L))
    assert certify(flows.gradient_flow(), StronglyConvex(1 / L, 1), factor=math.exp(-2 / L))
    assert certify(method, members, factor=(1 - 1 / L) ** 2 * (1 - 1e-13)).status == "refuted"


@pytest.mark.parametrize("L", [3, 5, 10, 17, 30])
def test_a_claim_that_misses_by_rounding_is_not_refuted(L):
    members, q = StronglyConvex(1, L), L**-0.5
    assert certify(discretize.triple_momentum(1, L), members, factor=(1 - q) ** 2).status != "refuted"
    # These have a double root at the curvature 1.
    nesterov, alone = discretize.nesterov(1 / L, tuned_momentum(L)), StronglyConvex(1, 1)
    assert certify(nesterov, alone, factor=(1 - q) ** 2).status != "refuted"
    assert certify(nesterov, alone, factor=(1 - q) ** 2 * (1 - 1e-5)).status == "refuted"
    assert certify(flows.heavy_ball(2 * L**0.5), StronglyConvex(L, L), rate=2 * L**0.5).status != "refuted"


def test_an_exact_claim_stays_exact():
    method, members = discretize.gradient_descent(Fraction(1, 9)), StronglyConvex(1, 9)
    assert certify(method, members, factor=Fraction(64, 81))
    assert certify(method, members, factor=Fraction(64, 81) - Fraction(1, 10**30)).status == "refuted"


@pytest.mark.parametrize("value", [1.7e-8, 1e-30, 1e-90])
@pytest.mark.parametrize(
    "step", [(sympy.exp(-s) - 1 + s) / s**2, (1 - sympy.cos(s)) / s**2, (sympy.sqrt(1 + s) - 1) / s]
)
def test_digits_that_cancel_do_not_change_the_step(step, value):
    answer = certify(descent(step, {s: value}), StronglyConvex(1, 5))
    assert answer.status == "refuted" and answer.lower_bound == pytest.approx(1.5**2)
    assert answer.counterexample.run(3).xs[-1] == pytest.approx(-(1.5**3))


def test_irrational_weights_still_sum_to_one():
    weight = (1 - sympy.exp(-s)) / s / 2
    update = (1 + weight) * xs[k] - weight * xs[k - 1] - (1 - sympy.exp(-s)) * 10**24 * grad(xs[k])
    factor = certify(discretize.heavy_ball(0.1, 0.5), StronglyConvex(1, 5)).factor
    assert certify(Method(sympy.Eq(xs[k + 1], update), {s: 1e-25}), StronglyConvex(1, 5)).factor == pytest.approx(
        factor
    )


@pytest.mark.parametrize(("condition", "step"), [(s * s <= 0.01, 0.1), (s * s > 0.01, 1), (s * (s + 3) > 0.31, 1)])
def test_a_run_and_a_proof_take_one_branch(condition, step):
    method = descent(sympy.Piecewise((s, condition), (1, True)), {s: 0.1})
    assert certify(method, StronglyConvex(1, 5)).status == ("certified" if step < 0.4 else "refuted")
    assert discretize.run(method, lambda y: 5 * y**2 / 2, 1.0, 1).xs[-1] == pytest.approx(1 - 5 * step)


@pytest.mark.parametrize("asked", [{}, {"factor": 0.9}])
def test_a_state_that_no_run_reaches_refutes_nothing(asked):
    tracked = [sympy.Eq(xs[k + 1], xs[k] - 0.1 * m[k]), sympy.Eq(m[k + 1], m[k] + grad(xs[k + 1]) - grad(xs[k]))]
    copied = [sympy.Eq(xs[k + 1], z[k] - 0.1 * grad(xs[k])), sympy.Eq(z[k + 1], z[k] + xs[k + 1] - xs[k])]
    for method in (Method(tracked, start={m[k]: grad(x0)}), Method(copied)):
        assert certify(method, StronglyConvex(1, 10), **asked).status != "refuted"
    assert certify(Method(tracked, start={m[k]: grad(x0)}), StronglyConvex(1, 30), **asked).status == "refuted"
    assert certify(Method(tracked, start={m[k]: 2 * grad(x0)}), StronglyConvex(1, 10), **asked).status == "refuted"


def test_a_bound_names_a_custom_start(tmp_path):
    flow = flows.Flow(x.diff(t, 2) + 2 * x.diff(t) + grad(x), initial=(x0, -20 * grad(x0)))
    proof = certify(flow, StronglyConvex(1, 2), rate=0.5)
    proof.save(tmp_path / "proof.json")
    for shown in (proof, lyapunov.load(tmp_path / "proof.json")):
        assert "from the start x = x0, v = -20*grad(x0)" in repr(shown)
        assert "from rest" not in repr(shown) + shown.latex() + shown._repr_latex_()
        assert r"\dot x(0) = -20\,\nabla f(x_0)" in shown.latex()


def test_the_given_point_and_the_first_iterate_have_different_names():
    source = certify(descent(0.1, start={xs[k]: x0 - 0.1 * grad(x0)}), StronglyConvex(1, 10)).latex()
    assert r"x_{0} = x_{\mathrm{in}} - 0.1\,\nabla f(x_{\mathrm{in}})" in source
    assert r"\|x_{\mathrm{in}} - x_\star\|^2" in source and "from rest" not in source


@pytest.mark.parametrize("system", [discretize.nesterov(0.1, 0.5, 0.01), flows.hessian_damped(2, 0.1)])
def test_a_usual_start_is_called_rest(system):
    assert repr(certify(system, StronglyConvex(1, 5))).endswith("from rest")


def test_a_class_without_quadratics_is_not_called_empty():
    with pytest.raises(ValueError, match="holds no quadratic") as refusal:
        QuasarConvex(4, 0)
    assert "empty" not in str(refusal.value)
