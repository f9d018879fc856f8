"""The tests and update rules of the solvers with a search. Solvers run these, audits test them and notebooks show them.

An `Eq` defines the symbol on its left. A test is `found >= needed`.
"""

import sympy

from flows.language.vocabulary import Vector, dot, gap, grad, metric, norm

from ..sequences import k, xs


def _defined(symbol: sympy.Expr, formula: sympy.Expr) -> sympy.Eq:
    return sympy.Eq(symbol, formula, evaluate=False)


def _test(found: sympy.Expr, needed: sympy.Expr | int) -> sympy.Ge:
    return sympy.Ge(found, needed, evaluate=False)


# Any step s from x[k] to x[k + 1]

s = Vector("s")
gradient, new_gradient, B = grad(xs[k]), grad(xs[k + 1]), metric(xs[k])
slope, new_slope = dot(gradient, s), dot(new_gradient, s)
decrease = sympy.Symbol("Delta")

STEP = _defined(s, xs[k + 1] - xs[k])
DECREASE = _defined(decrease, gap(xs[k]) - gap(xs[k + 1]))

# Adaptive CEQN. The step s = −ηB⁻¹∇f and its size η are derived in `cubic_step`.

alpha, theta, cubic, least_cubic, eta, G, new_G = sympy.symbols("alpha theta cubic L_0 eta G G_new")
grow, shrink, least_alpha, retry_alpha, next_alpha = sympy.symbols("grow shrink alpha_min alpha_retry alpha_next")
step_length, curvature = sympy.symbols("ell kappa")

THETA = _defined(theta, 1 + alpha)
CUBIC = _defined(cubic, (1 + alpha) ** sympy.Rational(3, 2) * least_cubic)
STEP_LENGTH = _defined(step_length, eta * G)  # in the norm of B. Its powers stay in range where those of G do not.
NEW_G = _defined(new_G, norm(new_gradient, 1 / B))

VALUE_TEST = _test(decrease, G * step_length / 2 + cubic * step_length**3 / 6)
GRADIENT_TEST = _test(
    -new_slope,
    sympy.Min(new_G**2 / (4 * alpha), new_G ** sympy.Rational(3, 2) / sympy.sqrt(6 * cubic), evaluate=False),
)
NO_INCREASE = _test(decrease, 0)  # on a nonconvex f the gradient test alone would let f rise
CEQN_TESTS = {
    "value": {"promised decrease": VALUE_TEST},
    "gradient": {"gradient test": GRADIENT_TEST, "no increase": NO_INCREASE},
}

# θ must reach the curvature of f along the step, relative to B. Going straight there saves trials.
CURVATURE = _defined(curvature, -2 * (decrease + slope) / step_length**2)
_wanted_theta = sympy.Min(11 * curvature / 10, 10 * theta, evaluate=False)
ALPHA_AFTER_FAILURE = _defined(retry_alpha, sympy.Max(grow * alpha, _wanted_theta - 1, evaluate=False))
ALPHA_AFTER_SUCCESS = _defined(next_alpha, sympy.Max(shrink * alpha, least_alpha, evaluate=False))

# The robust direction. The metric learns from z in place of the change of gradient y.

d, y, z = Vector("d"), Vector("y"), Vector("z")
gamma, scale, m, M = sympy.symbols("gamma sigma m M")

DIRECTION = _defined(d, -gradient / B)
GRADIENT_CHANGE = _defined(y, new_gradient - gradient)
BLEND = _defined(z, gamma * scale * s + (1 - gamma) * y)
LOWER_CURVATURE = _test(dot(z, s), m * scale * dot(s, s))
UPPER_CURVATURE = _test(dot(z, s), dot(z, z) / (M * scale))

# The lower bound is linear in γ. The upper one is uγ² − vγ + w ≤ 0, divided by M to keep v² in range.
_p, _q, _u, _v, _w, _discriminant, _lower, _upper = sympy.symbols("p q u v w D gamma_m gamma_M")
LEAST_GAMMA = (
    _defined(_p, dot(s, y / scale) / dot(s, s)),
    _defined(_q, dot(y / scale, y / scale) / dot(s, s)),
    _defined(_u, (1 - 2 * _p + _q) / M),
    _defined(_v, 1 - _p - 2 * (_p - _q) / M),
    _defined(_w, _q / M - _p),
    _defined(_discriminant, sympy.Max(_v**2 - 4 * _u * _w, 0, evaluate=False)),
    _defined(_lower, sympy.Piecewise(((m - _p) / (1 - _p), m > _p), (0, True))),
    _defined(_upper, sympy.Piecewise((2 * _w / (_v + sympy.sqrt(_discriminant)), _w > 0), (0, True))),
    _defined(gamma, sympy.Max(_lower, _upper, evaluate=False)),
)

# The search along a path s(a), which `paths` derives. An arc's tangent can vanish, so its chord is tested too.

d_dot, tangent = Vector("d_dot"), Vector("sprime")
a = sympy.Symbol("a", positive=True)
c1, c2 = sympy.symbols("c1 c2")
first_slope, tangent_slope = dot(gradient, d), dot(new_gradient, tangent)

SUFFICIENT_DECREASE = _test(decrease, -c1 * a * first_slope)
TANGENT_SLOPE = _test(tangent_slope, c2 * first_slope)
CHORD_SLOPE = _test(new_slope, c2 * slope)
