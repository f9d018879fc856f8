"""Powers of 1/t and 1/k, sums and integrals."""

import csv
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
from matplotlib.figure import Figure
from proofs.proof_references import FOR_ALL_TIME, MOVE, REFERENCES, SPEED, F, R, S, nesterov
from scipy.integrate import solve_ivp

import discretize
import flows
import lyapunov
from discretize import Method, k, xs
from flows import gap, grad, norm, t, x, x0, x_star
from lyapunov import C, Convex, Smooth, StronglyConvex, certify, total

DESCENT, NESTEROV = discretize.gradient_descent(1), nesterov((k - 1) / (k + 2))
CLASSIC = t**2 * gap(x) + norm(2 * (x - x_star) + t * SPEED) ** 2 / 2
BALLS = list(csv.DictReader(Path(__file__).with_name("heavy_ball_convex.csv").read_text().splitlines()))


@pytest.mark.parametrize("name", FOR_ALL_TIME)
def test_the_known_constants_are_met(name):
    proof = REFERENCES[name]()
    assert proof.verify() and (proof.factor, proof.rate) == (1, 0)
    assert proof.constant <= FOR_ALL_TIME[name][-1]


@pytest.mark.parametrize("case", BALLS, ids=lambda case: f"{case['step']}, {case['momentum']}")
def test_heavy_ball_on_convex_functions(case):
    proof = certify(discretize.heavy_ball(float(case["step"]), float(case["momentum"])), Convex(1))
    assert proof.exponent == 1 and 0.5 <= proof.constant <= float(case["constant"])


def test_the_classical_theorems_need_no_hint():
    proof = certify(flows.vanishing_damping(3), Convex())
    assert (proof.exponent, proof.constant) == (2, 2) and proof.bound == (gap(x) <= 2 * R / t**2)
    assert proof.energy.expression == CLASSIC
    accelerated = certify(NESTEROV, Convex(1))
    assert accelerated.exponent == 2 and accelerated.bound == (F <= 2 * R / (k + 1) ** 2)
    assert (
        certify(discretize.derive(flows.vanishing_damping(), discretize.schemes.look_ahead, h=0.5), Convex(4)).constant
        == 8
    )
    assert certify(flows.vanishing_damping(6), StronglyConvex(1), t0=1).exponent == 4


def test_the_right_side_is_the_least_that_the_class_allows():
    assert not certify(flows.gradient_flow(), Convex()).bound.has(gap(x0))
    assert certify(flows.heavy_ball(1), Convex()).bound.has(gap(x0))


def test_a_sharp_bound_is_proved_and_nothing_beyond_it():
    assert certify(DESCENT, Convex(1), bound=F <= R / (4 * k + 2))
    assert certify(DESCENT, Convex(1), bound=F <= R / (4 * k + 2 + Fraction(1, 10**6))).status == "refuted"
    assert not certify(DESCENT, Convex(1), bound=F <= R / ((4 + Fraction(1, 10**30)) * k + 2))
    assert certify(flows.vanishing_damping(3), Convex(), bound=t**2 * gap(x) <= 2 * R)


@pytest.mark.parametrize(
    ("system", "members", "options"),
    [
        (flows.vanishing_damping(2), Convex(), {"bound": gap(x) <= C * R / t**2}),
        (flows.vanishing_damping(2), Convex(), {"bound": gap(x) <= C * S / t**2, "t0": 1}),
        (flows.vanishing_damping(3), Convex(), {"bound": gap(x) <= C * R / t**3}),
        (flows.vanishing_damping(4), Convex(), {"bound": total(t**2 * norm(grad(x)) ** 2) <= C * S, "t0": 3}),
        (DESCENT, Convex(1), {"bound": F <= C * R / (k + 1) ** 2}),
        (NESTEROV, Convex(1), {"bound": F <= C * R / (k + 1) ** 3}),
        (NESTEROV, Convex(1.5), {}),
        (DESCENT, Smooth(1), {"bound": F <= C * R / (k + 1)}),
        (flows.vanishing_damping(Fraction(2999999, 10**6)), Convex(), {"energy": CLASSIC, "rate": 0}),
    ],
)
def test_false_claims_are_not_certified(system, members, options):
    assert not certify(system, members, **options)


@pytest.mark.parametrize(
    ("system", "members", "bound", "constant"),
    [
        (DESCENT, Convex(1), norm(xs[k] - x_star) ** 2 <= C * R, 1),
        (DESCENT, Convex(1), norm(grad(xs[k])) ** 2 <= C * R / (k + 1) ** 2, 1),
        (DESCENT, Convex(1), total(F) <= C * R, 1),
        (DESCENT, Smooth(1), total(norm(grad(xs[k])) ** 2) <= C * gap(x0), 2),
        (DESCENT, StronglyConvex(0.5, 1), F <= C * R / 4**k, 0.5),
        (flows.gradient_flow(), Convex(), total(norm(SPEED) ** 2) <= C * gap(x0), 1),
        (flows.gradient_flow(), StronglyConvex(1), gap(x) <= C * sympy.exp(-2 * t) * gap(x0), 1),
        (flows.heavy_ball(2), Convex(), total(norm(SPEED) ** 2) <= C * gap(x0), 0.5),
        (discretize.heavy_ball(0.5, 0.5), Convex(1), norm(MOVE) ** 2 <= C * R / (k + 1), 1),
    ],
)
def test_other_left_sides(system, members, bound, constant):
    proof = certify(system, members, bound=bound)
    assert 0 < proof.constant <= constant
    assert certify(system, members, bound=proof.bound).bound == proof.bound


def test_without_convexity_the_gradients_are_summable():
    assert certify(DESCENT, Smooth(1)).bound == (total(norm(grad(xs[k])) ** 2) <= 2 * gap(x0))


def test_an_energy_of_ones_own():
    flow = flows.vanishing_damping(3)
    assert certify(flow, Convex(), energy=CLASSIC, rate=0).bound == (gap(x) <= 2 * R / t**2)
    assert certify(flow, Convex(), energy=10 * CLASSIC, bound=gap(x) <= C * R / t**2).constant == 2
    descends = certify(DESCENT, Convex(1), energy=F, factor=1)
    assert descends.factor == 1 and descends.energy.expression == F
    assert certify(DESCENT, Convex(1), energy=k * F + norm(xs[k] - x_star) ** 2 / 2).exponent == 1
    assert certify(DESCENT, Convex(1), energy=norm(xs[k + 1] - xs[k]) ** 2, factor=1)


def test_a_step_that_changes_with_k_can_have_a_factor():
    rising = Method(sympy.Eq(xs[k + 1], xs[k] - (k + 1) / (k + 2) * grad(xs[k])))
    assert 0.81 < certify(rising, StronglyConvex(0.1, 1)).factor < 0.83


def test_an_anchor_at_the_start():
    halpern = Method(sympy.Eq(xs[k + 1], x0 / (k + 2) + (k + 1) / (k + 2) * (xs[k] - 2 * grad(xs[k]))))
    assert certify(halpern, Convex(1), bound=norm(grad(xs[k])) ** 2 <= C * R / (k + 1) ** 2).constant == 1


def hubers(random, count=300):
    """Values and gradients of 1-smooth convex functions, each with a width and a curvature of its own."""
    width, curvature = 10 ** random.uniform(-3, 0.5, count), random.choice([1, 1, 0.3, 0.02], count)

    def value(z):
        return curvature * np.where(np.abs(z) < width, z**2 / 2, width * (np.abs(z) - width / 2))

    return value, lambda z: curvature * np.clip(z, -width, width)


@pytest.mark.parametrize("seed", range(8))
def test_random_certified_bounds_hold_on_huber_functions(seed):
    random = np.random.default_rng(seed)
    step, lag, ahead = Fraction(int(random.integers(2, 11)), 10), int(random.integers(3, 7)), seed % 2
    momentum = k / (k + lag) if seed % 4 == 1 else sympy.Rational(int(random.integers(0, 7)), 10)
    y = xs[k] + momentum * MOVE
    proof = certify(Method(sympy.Eq(xs[k + 1], y - step * grad(y if ahead else xs[k]))), Convex(1))
    assert proof.exponent == (2 if seed % 4 == 1 else 1)
    (value, slope), now, before, needed = hubers(random), np.ones(300), np.ones(300), 0
    for count in range(400):
        needed = max(needed, value(now).max() * (count + 1) ** proof.exponent)
        point = now + float(momentum.subs(k, count)) * (now - before)
        now, before = point - float(step) * slope(point if ahead else now), now
    assert proof.constant / 4 < needed <= proof.constant * (1 + 1e-12)


@pytest.mark.parametrize(("r", "beta"), [(3, 0), (4.5, 0), (3.5, 0.5), (1.5, 0)])
def test_certified_bounds_hold_along_flows_on_huber_functions(r, beta):
    proof = certify(flows.vanishing_damping(r, beta), Convex(), t0=2, bound=gap(x) <= C * S / t ** (2 if r >= 3 else 1))
    value, slope = hubers(np.random.default_rng(0), 60)

    def field(time, state):
        position, w = state.reshape(2, -1)
        return np.concatenate([w - beta * slope(position), -r / time * (w - beta * slope(position)) - slope(position)])

    start = np.ones(60)
    path = solve_ivp(field, (2, 60), np.concatenate([start, beta * slope(start)]), rtol=1e-8, atol=1e-11)
    ratios = value(path.y[:60].T) * path.t[:, None] ** proof.exponent / (1 + value(start) + slope(start) ** 2)
    assert proof.constant / 8 < ratios.max() <= proof.constant


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bound": gap(x) < R / t}, "<= or >="),
        ({"bound": gap(x) <= R / t + gap(x0) / t**2}, "right side of a bound"),
        ({"bound": gap(x) <= 1 / t}, "right side of a bound"),
        ({"bound": gap(x) <= C**2 * R}, "right side of a bound"),
        ({"bound": gap(x) <= R / (t - 1)}, "may vanish"),
        ({"bound": gap(x) <= R / sympy.sqrt(t)}, "no quotient of polynomials"),
        ({"bound": total(gap(x)) <= R / t}, "whole run"),
        ({"bound": t * total(gap(x)) <= R}, "only be multiplied by a constant"),
        ({"bound": F <= R}, r"uses x\[k\]"),
        ({"bound": gap(x) <= R, "rate": 1}, "not both"),
        ({"t0": -1}, "may be infinite after t0"),
        ({"bound": gap(x) <= R * sympy.exp(-t + sympy.Piecewise((0, t < 1), (-100, True)))}, "write the decay"),
        ({"bound": gap(x) <= R / k}, "the time of a flow is t"),
        ({"bound": sympy.Integral(gap(x), (t, 0, sympy.oo)) <= R}, "lyapunov.total"),
        ({"energy": gap(x) / t}, "may be infinite at the start"),
    ],
)
def test_a_bound_that_cannot_be_read_is_refused_by_name(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        certify(flows.vanishing_damping(3), Convex(), **options)


def test_a_flow_without_paths_or_with_an_open_k_is_refused():
    with pytest.raises(ValueError, match="singular at t0"):
        certify(flows.Flow(SPEED + grad(x) / t), StronglyConvex(1))
    with pytest.raises(ValueError, match="k is a parameter here"):
        certify(flows.Flow(SPEED + k * grad(x)), Convex(), bound=gap(x) <= R / t**2)


def test_the_constant_is_the_least_c():
    for bound, least in (gap(x) <= C * R / (2 * t**2), 4), (gap(x) / 2 <= C * R / t**2, 1):
        assert certify(flows.vanishing_damping(3), Convex(), bound=bound).constant == least


def test_a_bound_that_reads_0_at_first_is_not_refuted_there():
    assert certify(DESCENT, Convex(1), bound=k * F <= k * R / 5).status != "refuted"


def test_a_growing_gain_raises_the_exponent():
    scaled = flows.Flow(x.diff(t, 2) + 5 / t * SPEED + t**2 * grad(x))
    proof = certify(scaled, Convex())
    assert (proof.exponent, proof.constant) == (4, 8) and "v' = -5/t*v" in repr(proof)


def test_the_optimized_gradient_method_is_bounded_where_it_takes_no_gradient():
    y, now = sympy.IndexedBase("y"), discretize.xs[k]
    momenta = k / (k + 3) * (y[k + 1] - y[k]) + (k + 2) / (k + 3) * (y[k + 1] - now)
    method = discretize.Method(
        [sympy.Eq(y[k + 1], now - grad(now)), sympy.Eq(discretize.xs[k + 1], y[k + 1] + momenta)]
    )
    assert certify(method, Convex(1), bound=gap(y[k]) <= C * R / (k + 1) ** 2).constant < 1.001


def test_a_singular_start_needs_rest():
    thrown = flows.Flow(x.diff(t, 2) + 3 / t * SPEED + grad(x), initial=(x0, -grad(x0)))
    with pytest.raises(ValueError, match="must start at rest"):
        certify(thrown, Convex())
    assert certify(thrown, Convex(), t0=1).exponent == 2
    with pytest.raises(ValueError, match="t0 is for flows"):
        certify(DESCENT, Convex(1), t0=1)


def test_a_region_of_bounds():
    found = lyapunov.region(flows.vanishing_damping, Convex(), r=[1.5, 3, 5], beta=0)
    assert found.exponents.tolist() == [1, 2, 2] and found.constants.tolist()[1:] == [2, 4]
    assert found.best is found.certificates[1]
    ax = found.plot(Figure().subplots())
    assert "1/t^2" in ax.get_ylabel() and "weaker bound" in [label.get_text() for label in ax.get_legend().get_texts()]
    asked = lyapunov.region(discretize.gradient_descent, Convex(1), step=[0.5, 1], bound=F <= R / (4 * k + 2))
    assert asked.status.tolist() == ["refuted", "certified"]


def test_tuning_a_constant():
    best = lyapunov.tune(flows.vanishing_damping, Convex(), beta=0)
    assert best.params["r"] == pytest.approx(3, abs=0.01) and best.certificate.constant == pytest.approx(2, abs=0.01)
    # The worst cases are a linear function for short steps and a quadratic for long ones.
    longer = lyapunov.tune(discretize.gradient_descent, Convex(1), bound=total(norm(grad(xs[k])) ** 2) <= C * R)
    assert longer.params["step"] == pytest.approx(1, abs=0.05) and longer.certificate.constant < 1.01
