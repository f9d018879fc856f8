"""`change` against identities worked by hand, and against differences of the energy in plain NumPy."""

import numpy as np
import pytest
import sympy

import discretize
import flows
from discretize import Method, k, schemes, xs
from flows import dot, gap, grad, hess, norm, t, x, x_star
from lyapunov import Energy, change

a, b, r, s, kappa = sympy.symbols("a b r s kappa", positive=True)
v, e, g = x.diff(t), x - x_star, grad(x)
y = sympy.IndexedBase("y")


def test_the_dissipation_of_the_hessian_damped_flow():
    energy = (1 + a * b) * gap(x) + norm(v + b * g) ** 2 / 2
    assert change(energy, flows.hessian_damped(a, b)) == -a * norm(v) ** 2 - b * norm(g) ** 2
    assert change(Energy(energy, {a: 2, b: 0.5}), flows.hessian_damped(2, 0.5)) == -2 * norm(v) ** 2 - norm(g) ** 2 / 2


def test_the_energy_of_vanishing_damping_falls_by_convexity():
    energy = t**2 * gap(x) + norm((r - 1) * e + t * v) ** 2 / 2
    assert change(energy, flows.vanishing_damping(r)) == 2 * t * gap(x) - t * (r - 1) * dot(e, g)


def test_the_energy_of_hessian_damping_needs_no_hessian():
    weight = 2 * a / (kappa + 2)
    found = change(gap(x) + norm(weight * e + v + b * g) ** 2 / 2, flows.hessian_damped(a, b))
    # The bracket has the derivative (weight − a)·x' − g.
    by_hand = (weight - a) * (weight * dot(e, v) + norm(v) ** 2 + b * dot(v, g)) - weight * dot(e, g) - b * norm(g) ** 2
    assert sympy.cancel(found - by_hand) == 0


def test_the_gradient_shrinks_at_a_fixed_rate_along_newtons_flow():
    assert change(sympy.exp(2 * t) * norm(g) ** 2, flows.newton_flow()) == 0


def test_nesterovs_energy_changes_only_through_the_gradient_at_y():
    last = xs[k] - xs[k - 1]
    energy = s * (k + 1) ** 2 * gap(xs[k]) + 2 * norm(xs[k] - x_star + (k - 1) / 2 * last) ** 2
    found = change(energy, discretize.nesterov(s, (k - 1) / (k + 2)))
    (ahead,) = found.atoms(grad)
    assert sympy.cancel(ahead.args[0] - xs[k] - (k - 1) / (k + 2) * last) == 0
    gaps = s * (k + 2) ** 2 * gap(xs[k + 1]) - s * (k + 1) ** 2 * gap(xs[k])
    products = -2 * s * (k + 2) * dot(xs[k] - x_star, ahead) - s * (k - 1) * (k + 2) * dot(last, ahead)
    assert found == gaps + products + s**2 * (k + 2) ** 2 * norm(ahead) ** 2 / 2


CENTRE = np.array([0.3, -0.2])
MIX = np.array([[1.0, 0.5], [-0.3, 0.8]])
WORDS = {
    gap: lambda p: np.sum(np.cosh(MIX @ (p - CENTRE)) - 1),
    grad: lambda p: MIX.T @ np.sinh(MIX @ (p - CENTRE)),
    hess: lambda p: MIX.T @ np.diag(np.cosh(MIX @ (p - CENTRE))) @ MIX,
    flows.dgrad: lambda p, u: WORDS[hess](p) @ u,
    dot: np.dot,
    norm: np.linalg.norm,
    sympy.exp: np.exp,
    sympy.log: np.log,
    sympy.Pow: pow,
}


def value(node, known):
    if node in known or node.is_number:
        return known[node] if node in known else float(node)
    parts = [value(part, known) for part in node.args]
    if node.is_Add:
        is_matrix = max(map(np.ndim, parts)) == 2
        return sum(part * np.eye(2) if is_matrix and np.ndim(part) == 0 else part for part in parts)
    if not node.is_Mul:
        return WORDS[node.func](*parts)
    product = 1.0
    for part in sorted(parts, key=np.ndim):
        product = np.dot(part, product)
    return product


@pytest.mark.parametrize(
    "energy",
    [
        sympy.exp(t / 2) * gap(x + t * v) + dot(grad(x - v), e) / t,
        norm(v + g) + sympy.log(1 + gap(x)) * norm(x) ** 2 + gap(x) ** 2,
    ],
)
def test_the_change_along_a_flow_is_the_slope_of_the_energy(energy):
    now, point, speed = 1.7, np.array([1.0, 0.4]), np.array([-0.5, 0.7])
    acceleration = -3 / now * speed - 0.5 * WORDS[hess](point) @ speed - WORDS[grad](point)

    def at(d):
        return {t: now + d, x: point + d * speed, v: speed + d * acceleration, x_star: CENTRE}

    slope = (value(energy, at(1e-5)) - value(energy, at(-1e-5))) / 2e-5
    assert value(change(energy, flows.vanishing_damping(3, 0.5)), at(0)) == pytest.approx(slope, rel=1e-7)


def test_the_change_in_a_step_is_the_difference_of_the_energies():
    ahead = xs[k] + k / (k + 3) * (xs[k] - xs[k - 1])
    method = Method([sympy.Eq(y[k], ahead), sympy.Eq(xs[k + 1], y[k] - grad(y[k]) / sympy.sqrt(k + 2))])
    energy = 2**k * gap(y[k]) + k * norm(y[k] - x_star) ** 2 + dot(grad(xs[k]), xs[k - 1]) + norm(xs[k] - xs[k - 1])
    points, aheads = {3: np.array([1.0, 0.4]), 4: np.array([0.6, 0.9])}, {}
    for j in (4, 5):
        aheads[j] = points[j] + j / (j + 3) * (points[j] - points[j - 1])
        points[j + 1] = aheads[j] - WORDS[grad](aheads[j]) / np.sqrt(j + 2)

    def at(j):
        entries = {xs[k + i - j]: point for i, point in points.items()} | {y[k + i - j]: p for i, p in aheads.items()}
        return entries | {k: j, x_star: CENTRE}

    difference = value(energy, at(5)) - value(energy, at(4))
    assert value(change(energy, method), at(4)) == pytest.approx(difference, rel=1e-12)


def test_an_implicit_step_keeps_its_new_gradient():
    new = grad(xs[k + 1])
    found = change(norm(xs[k] - x_star) ** 2, discretize.derive(flows.gradient_flow(), schemes.implicit_euler, s))
    assert found == s**2 * norm(new) ** 2 - 2 * s * dot(xs[k] - x_star, new)


@pytest.mark.parametrize(
    ("energy", "system", "error", "message"),
    [
        (gap(xs[k]), flows.gradient_flow(), ValueError, "energy of a flow"),
        (gap(x), discretize.gradient_descent(1), ValueError, "energy of a method"),
        (gap(y[k]), discretize.gradient_descent(1), ValueError, "sequence y"),
        (norm(g, hess(x)), flows.gradient_flow(), ValueError, "cannot differentiate hess"),
        (Energy(lambda state: 0), flows.gradient_flow(), TypeError, "not a function"),
        (gap(x), flows.gradient_flow, TypeError, "call it first"),
    ],
)
def test_an_energy_that_does_not_fit_its_system_is_refused(energy, system, error, message):
    with pytest.raises(error, match=message):
        change(energy, system)
