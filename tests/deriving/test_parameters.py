"""A parameter has one value, however it was given."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import sympy

import discretize
import flows
import lyapunov
from discretize import Method, derive, k, schemes, xs
from flows import Flow, grad, hess, t, x

s, h, mu = sympy.symbols("s h mu", positive=True)
v = x.diff(t)
HALF = (sympy.exp(-s) - 1 + s) / s**2  # for a small s


def q(z):
    return jnp.sum(z**2) / 2


def descent(step, params):
    return Method(sympy.Eq(xs[k + 1], xs[k] - step * grad(xs[k])), params)


def first_step(method):
    return 1 - float(discretize.run(method, q, 1.0, 1).xs[-1])


@pytest.mark.parametrize(
    ("step", "value", "expected"),
    [
        ((1 - s) * 10**12, 0.999999999999, 1),
        ((1 - 3 * s) * 10**20 + sympy.S.Half, 1 / 3, 0.5),
        (-HALF, 1e-9, -0.5),
        (HALF + 1 / (k + 4), 1e-9, 0.75),
        (sympy.Piecewise((1, k > 5), (HALF, k < 1), (2, True)), 1e-9, 0.5),
        (sympy.Piecewise((1, k > 5), (s, s * s <= 0.01), (2, True)), 0.1, 0.1),
        (sympy.Piecewise((s, (s * s <= 0.01) & (k < 5)), (2, True)), 0.1, 0.1),
        (sympy.S.Half - sympy.exp(-s), 1e9, 0.5),
        (sympy.S.Half + sympy.Rational(9, 10) ** s, 1e9, 0.5),
        (1 - sympy.Rational(1, 12) ** s, 0.6180339887, 1 - 12**-0.6180339887),
        (1 - s**0.6180339887, 1 / 12, 1 - 12**-0.6180339887),
        (sympy.floor(100 * s) / 100, 0.29, 0.29),
        (sympy.Min(1 / (k + 1), HALF), 1e-9, 0.5),
    ],
)
def test_a_run_has_the_exact_coefficient(step, value, expected):
    assert first_step(descent(step, {s: value})) == pytest.approx(expected, rel=1e-8)


def test_a_simulation_has_the_exact_coefficient():
    path = flows.simulate(Flow(v + (HALF + t) * grad(x), {s: 1e-9}), q, 1.0, t1=1)
    assert path.xs[-1] == pytest.approx(math.exp(-1), rel=1e-5)


def test_exact_coefficients_are_data(compilations):
    method = descent(sympy.Piecewise((HALF, s * s <= 0.01), (1 - s, True)), {s: 1e-9})
    first_step(method)
    with compilations() as seen:
        steps = [first_step(method.with_params(s=value)) for value in (0.1, 0.3)]
    assert steps == pytest.approx([(math.exp(-0.1) - 0.9) / 0.01, 0.7]) and not seen


def test_a_traced_parameter_leaves_the_others_exact():
    method = descent(HALF * (1 - mu), {s: 1e-9, mu: 0.5})
    assert jax.grad(lambda value: discretize.run(method.with_params(mu=value), q, 1.0, 1).xs[-1])(
        0.25
    ) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ("negative", -2, 2),
        ("negative", -2, 0),
        ("nonpositive", 0, 1),
        ("integer", 2.0, 1.5),
        ("nonzero", -1, 0),
        ("even", 2, 3),
    ],
)
def test_a_value_must_be_what_its_symbol_is_declared_to_be(declared, good, bad):
    a = sympy.Symbol("a", **{declared: True})
    for build in (lambda value: Flow(v + abs(a) * grad(x), {a: value}), lambda value: descent(abs(a), {a: value})):
        for attempt in (build, lambda value, build=build: build(good).with_params(a=value)):
            attempt(good)
            with pytest.raises(ValueError, match=f"a is declared with {declared}=True"):
                attempt(bad)


@pytest.mark.parametrize(("declared", "axis"), [("integer", [1, 1.5, 2]), ("nonzero", [-1, 0, 1])])
def test_a_sweep_keeps_to_the_declaration(declared, axis):
    a = sympy.Symbol("a", **{declared: True})
    with pytest.raises(ValueError, match=f"a is declared with {declared}=True"):
        flows.sweep(descent(a, {a: 1}), q, 1.0, {"a": axis}, steps=1)


def test_a_positive_symbol_may_be_zero_only_to_switch_a_term_off():
    assert Flow(x.diff(t, 2) + s * v + grad(x), {s: 0}).params[s] == 0
    for build in (lambda: Flow(s * x.diff(t, 2) + v + grad(x), {s: 0}), lambda: descent(HALF, {s: 0})):
        with pytest.raises(ValueError, match="s must be positive"):
            build()


def vanishing(r=3, h=0.1, **options):
    return derive(flows.vanishing_damping(r), schemes.look_ahead, h=h, **options)


def test_the_counter_follows_the_friction():
    def by_hand(r):
        now = before = 1.0
        for j in range(30):
            ahead = now + (j + max(r - 1, 1) - r) / (j + max(r - 1, 1)) * (now - before)
            now, before = 0.99 * ahead, now
        return now

    assert discretize.run(vanishing().with_params(r=20), q, 1.0, 30).xs[-1] == pytest.approx(by_hand(20), rel=1e-12)
    assert vanishing().with_params(r=20).t0 == pytest.approx(1.9)
    swept = flows.sweep(vanishing(), q, 1.0, {"r": [1.5, 3, 20]}, steps=30, summary=lambda run: run.xs[-1])
    np.testing.assert_allclose(swept.values, [by_hand(r) for r in (1.5, 3, 20)], rtol=1e-10)


BUILDERS = [
    (discretize.gradient_descent, ["step"]),
    (discretize.heavy_ball, ["step", "momentum", "correction"]),
    (discretize.nesterov, ["step", "momentum", "correction"]),
    (discretize.ceqn, ["theta", "cubic"]),
    (vanishing, ["r", "h"]),
    (vanishing, ["r", "h", "t0"]),
    (lambda r, beta, h: derive(flows.vanishing_damping(r, beta), schemes.explicit_euler, h), ["r", "beta", "h"]),
    (
        lambda alpha, beta, h: derive(flows.hessian_damped(alpha, beta), schemes.semi_implicit, h),
        ["alpha", "beta", "h"],
    ),
    (flows.heavy_ball, ["alpha"]),
    (flows.vanishing_damping, ["r", "beta"]),
    (flows.cubic_quasi_newton, ["theta", "cubic"]),
]


def outcome(build, numbers):
    try:
        system = build(**numbers)
    except ValueError:
        return "refused"
    if isinstance(system, Flow):
        return repr(system)
    return repr(system), repr(system.flow), system.h, system.t0, discretize.run(system, q, 1.0, 4).xs.tobytes()


@pytest.mark.parametrize(("build", "names"), BUILDERS)
def test_with_params_gives_what_building_anew_gives(build, names):
    rng, first = np.random.default_rng(0), dict.fromkeys(names, 0.5)
    changes = [dict(zip(names, map(float, rng.uniform(0.01, 4, len(names))), strict=True)) for _ in range(5)]
    for changed in changes + [{name: edge} for name in names for edge in (0, -1)]:
        assert outcome(build(**first).with_params, changed) == outcome(build, first | changed)


def accelerated(step, root):
    y = xs[k] + (1 - sympy.sqrt(mu) * root) / (1 + sympy.sqrt(mu) * root) * (xs[k] - xs[k - 1])
    return sympy.Eq(xs[k + 1], y - step * grad(y))


def damped(step, root):
    return sympy.Eq(xs[k + 1], xs[k] + (1 - mu * root) * (xs[k] - xs[k - 1]) - step * grad(xs[k]))


@pytest.mark.parametrize("update", [accelerated, damped])
@pytest.mark.parametrize("name", [s, sympy.Symbol("s")])
def test_a_recurrence_in_the_square_of_its_step(update, name):
    in_s = Method(update(name, sympy.sqrt(name)), {name: 0.01, mu: 2}, h=sympy.sqrt(name))
    in_h = Method(update(h**2, h), {h: 0.1, mu: 2}, h=h)
    flow, expected = discretize.modified_flow(in_s), discretize.modified_flow(in_h)
    assert (flow.equation, flow.params, flow.order) == (expected.equation, expected.params, 2)
    assert in_s.consistency_order == in_h.consistency_order == 1


def test_a_fixed_momentum_in_the_square_of_the_step():
    y, ahead = sympy.IndexedBase("y"), xs[k] + 0.9 * (xs[k] - xs[k - 1])
    whole = sympy.Eq(xs[k + 1], ahead - s * grad(ahead))
    for update in (whole, [sympy.Eq(y[k], ahead), sympy.Eq(xs[k + 1], y[k] - s * grad(y[k]))]):
        flow = discretize.modified_flow(Method(update, {s: 0.01}, h=sympy.sqrt(s)), 0)
        assert float(sympy.expand(flow.equation).coeff(v).subs(s, 0.01)) == pytest.approx(1)


def test_the_step_may_be_a_formula():
    flow = Flow(x.diff(t, 2) + 2 * v + sympy.sqrt(s) * hess(x) * v + grad(x), {s: 0.04})
    method = derive(flow, schemes.semi_implicit, h=sympy.sqrt(s)).with_params(s=0.01)
    plain = derive(flow.with_params(s=0.01), schemes.semi_implicit, h=0.1)
    assert method.h == 0.1 and list(method.params) == [s]
    np.testing.assert_allclose(*(discretize.run(each, q, 1.0, 10).xs for each in (method, plain)), rtol=1e-13)
    assert repr(discretize.modified_flow(method)) == repr(discretize.modified_flow(plain))
    with pytest.raises(ValueError, match="must be positive"):
        method.with_params(s=0)


def test_a_formula_for_the_step_may_bring_its_own_parameter():
    method = vanishing(h=sympy.sqrt(s), params={s: 0.01})
    np.testing.assert_allclose(*(discretize.run(each, q, 1.0, 10).xs for each in (method, vanishing())), rtol=1e-13)
    assert method.consistency_order == vanishing().consistency_order
    with pytest.raises(ValueError, match="s has no value; pass params="):
        vanishing(h=sympy.sqrt(s), params={})
    with pytest.raises(ValueError, match="scalar parameters alone"):
        vanishing(h=1 / (k + 1))


def test_a_parameter_may_be_a_symbol_but_cannot_be_run():
    q = sympy.Symbol("q", positive=True)
    method = discretize.triple_momentum(q**2, 1)
    assert {symbol.name: value for symbol, value in method.params.items()}["step"] == 2 - q
    with pytest.raises(ValueError, match="step has no value, only the formula 2 - q"):
        discretize.run(method, lambda z: z**2, 1.0, 1)


def test_without_params_the_symbols_stay_open():
    flow = Flow(x.diff(t, 2) + mu * v + grad(x))
    assert flow.params == {mu: mu} and descent(s, None).params == {s: s}
    assert lyapunov.Energy(mu * flows.gap(x)).expression == mu * flows.gap(x)
    method = derive(flow, schemes.semi_implicit, h=sympy.sqrt(s))
    assert (method.h, method.flow.params, method.consistency_order) == (sympy.sqrt(s), {mu: mu}, 1)
    assert first_step(method.with_params(mu=1, s=0.25)) == 0.25


def test_the_clock_and_the_flow_of_a_method_may_be_formulas():
    method = derive(flows.vanishing_damping(mu + 3), schemes.look_ahead, h=s)
    assert (method.h, method.t0) == (s, s * (mu + 2))
    preset = discretize.nesterov(2 * s, 1 - mu)
    assert preset.h == sympy.sqrt(2 * s) and list(preset.flow.params.values()) == [mu / sympy.sqrt(2 * s), 0]
    assert discretize.heavy_ball(h**2, 1 - h).consistency_order == 1


def test_with_params_gives_values_to_the_symbols_in_formulas():
    family = discretize.triple_momentum(mu**2, 1)
    assert family.with_params(mu=0.5).params == discretize.triple_momentum(0.25, 1).params
    assert first_step(discretize.gradient_descent(s * mu).with_params(s=0.5).with_params(mu=0.5)) == 0.25
    slope = jax.grad(lambda value: discretize.run(discretize.gradient_descent(s**2).with_params(s=value), q, 1.0, 1).x)
    assert slope(0.25) == pytest.approx(-0.5)
    with pytest.raises(ValueError, match="mu must be at least 0"):
        family.with_params(mu=-1)


@pytest.mark.parametrize(
    "use",
    [
        lambda method: discretize.run(method, q, 1.0, 1),
        lambda method: discretize.minimize(method, q, 1.0),
        lambda method: discretize.compare(method, q, 1.0, 1),
        lambda method: flows.simulate(method.flow, q, 1.0, 1),
        lambda method: flows.sweep(method, q, 1.0, {"h": [0.1, 0.2]}, steps=1),
        lambda method: scipy.optimize.minimize(q, np.ones(1), method=discretize.as_scipy(method)),
        lambda method: discretize.as_optax(method).init(jnp.ones(1)),
        lambda method: method.stability,
    ],
)
def test_what_needs_numbers_names_the_open_symbol(use):
    with pytest.raises(ValueError, match="mu has no value; pass params="):
        use(derive(Flow(x.diff(t, 2) + mu * v + grad(x)), schemes.semi_implicit, h=0.1))


@pytest.mark.parametrize("relation", [sympy.Le, sympy.Lt, sympy.Ge, sympy.Gt, sympy.Eq, sympy.Ne])
def test_a_condition_on_the_counter_is_decided_exactly(relation):
    a, b = sympy.symbols("a b", real=True)
    method = descent(sympy.Piecewise((0.5, relation(a * k, b)), (0, True)), None)
    for slope, bound in [(1, 3), (-1, -3), (2, 5), (0, 3), (0, 0), (7, 21)]:
        halvings = sum(bool(relation(slope * j, bound)) for j in range(8))
        assert discretize.run(method.with_params(a=slope / 10, b=bound / 10), q, 1.0, 8).x == 0.5**halvings


def test_a_switch_in_time_takes_the_step_that_lands_on_it():
    flow = Flow(v + sympy.Piecewise((1, t <= 0.3), (0, True)) * grad(x))
    assert discretize.run(derive(flow, schemes.explicit_euler, 0.1), q, 1.0, 8).x == pytest.approx(0.9**4)


def test_coefficients_in_time_do_not_cancel():
    slow = Flow(v + (1 - sympy.exp(-s * t)) / s * grad(x), {s: 1e-17})
    assert flows.simulate(slow, q, 1.0, t1=1).x == pytest.approx(math.exp(-1 / 2), rel=1e-5)
    pulse = Flow(v + 10 / (1 + ((t - 37.3) / 0.1) ** 8) * grad(x))
    area = math.pi / 4 / math.sin(math.pi / 8)
    assert flows.simulate(pulse, q, 1.0, t1=1000).x == pytest.approx(math.exp(-area), rel=1e-4)


@pytest.mark.parametrize(
    "jump",
    [
        sympy.floor(k * s / mu),
        sympy.ceiling(k * s / mu),
        sympy.frac(k * s / mu),
        sympy.floor(k / 49),
        sympy.Heaviside(k * s - mu) + sympy.sign(k**2 * s**2 - mu**2),
        sympy.Piecewise((1, sympy.Mod(k * s, mu) < s), (0, True)),
        sympy.Piecewise((1, mu / (k + 1) < s), (0, True)),
    ],
    ids=str,
)
def test_a_jump_in_k_comes_where_exact_numbers_put_it(jump):
    method = descent(jump + s * mu, {s: 0.1, mu: 0.3})
    moves = np.diff(discretize.run(method, jnp.negative, 0.0, 60).xs) - 0.03
    exact = jump.subs({s: sympy.Rational(1, 10), mu: sympy.Rational(3, 10)})
    np.testing.assert_allclose(moves, [float(exact.subs(k, j)) for j in range(60)], atol=1e-12)


@pytest.mark.parametrize(
    "gain",
    [
        (sympy.exp(-s * k) - sympy.exp(-2 * s * k)) / s,
        sympy.log(1 + s * k) / s,
        (1 - (1 + s) ** -k) / s,
        (sympy.sqrt(1 + s * k) - 1) / s,
        (sympy.cosh(s * k) - 1) * (1 - sympy.cos(s * k)) / s**4,
    ],
    ids=str,
)
def test_differences_in_k_keep_their_digits(gain):
    for size in (1e-17, 0.25, 9):
        exact = [float(gain.evalf(80, subs={s: sympy.Rational(str(size)), k: j})) for j in range(1, 4)]
        moves = np.diff(discretize.run(descent(gain, {s: size}), jnp.negative, 0.0, 4).xs)
        np.testing.assert_allclose(np.cumsum(moves)[1:], np.cumsum(exact), rtol=1e-12)
