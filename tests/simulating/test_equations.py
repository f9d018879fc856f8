import subprocess
import sys
from fractions import Fraction

import pytest
import sympy

import discretize
import flows
from flows import grad, hess, t, x
from flows.language.printing import latex, text

a, b = sympy.symbols("a b", positive=True)
v, acceleration = x.diff(t), x.diff(t, 2)


def test_hessian_damping_has_a_hessian_free_form():
    form = flows.Flow(acceleration + a * v + b * hess(x) * v + grad(x), {a: 1, b: 2}).form
    point, w = form.state
    assert sympy.expand(form.field[0] - (w - b * grad(point))) == 0
    assert sympy.expand(form.field[1] - (-a * w - (1 - a * b) * grad(point))) == 0


def test_the_derivative_of_the_gradient_is_the_same_flow():
    spelt = flows.Flow(sympy.Eq((v + b * grad(x)).diff(t), -a * v - grad(x)), {"a": 1, "b": 2})
    assert spelt.form.field == flows.Flow(acceleration + a * v + b * hess(x) * v + grad(x), {a: 1, b: 2}).form.field


def test_a_jumping_hessian_coefficient_keeps_its_hessian():
    jump = sympy.Piecewise((1, t < 1), (0, True))
    assert flows.Flow(acceleration + v + jump * hess(x) * v + grad(x)).form.field[1].has(hess)


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        (acceleration**2 + grad(x), r"x''\*\*2 is nonlinear"),
        (acceleration + grad(x + acceleration), "nonlinear in x''"),
        (sympy.sin(v) + grad(x), r"sin\(x'\) is nonlinear"),
        (v + grad(x) + t, "the scalar t is added to a vector"),
        (v + hess(x), "the matrix hess"),
        (v + x * grad(x), "nonlinear"),
        (v + grad(t), "t is a scalar, not a vector"),
        (v + hess(x) * hess(2 * x) * grad(x), "ambiguous"),
        (grad(x), "order 0"),
        (x.diff(t, 3) + grad(x), "order 3"),
        (v + sympy.Function("c")(t) * grad(x), "undefined function"),
        (v + sympy.Symbol("t", positive=True) * grad(x), r"own Symbol\('t'\)"),
        (v + sympy.oo * grad(x), "not real and finite"),
    ],
)
def test_a_bad_equation_is_refused_with_its_term(equation, message):
    with pytest.raises(ValueError, match=message):
        flows.Flow(equation)


def test_the_users_own_t_is_ours_or_is_refused():
    own = sympy.Symbol("t")
    assert flows.Flow(sympy.Function("x")(own).diff(own) + grad(x)).equation == flows.gradient_flow().equation
    for differentiate in (lambda s: x.diff(s, 2), lambda s: sympy.diff(grad(x), s)):
        with pytest.raises(ValueError, match="from flows import t"):
            differentiate(sympy.Symbol("t", real=True))


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({a: 1, "c": 2}, ValueError, "no parameter 'c'"),
        ({}, ValueError, "a has no value.*params={a: a}"),
        ({a: -b}, ValueError, "a must be at least 0"),
        ({a: float("nan")}, ValueError, "a must be finite"),
        ({a: -1}, ValueError, "a must be at least 0"),
        ({a: "1"}, TypeError, "a must be a real number"),
        ({a: sympy.I}, TypeError, "a must be a real number"),
    ],
)
def test_bad_parameters_are_named(params, error, message):
    with pytest.raises(error, match=message):
        flows.Flow(v + a * grad(x), params)


def test_text_is_never_evaluated_as_an_equation():
    with pytest.raises(TypeError, match="SymPy expression"):
        flows.Flow("x.diff(t) + grad(x)")


def test_an_equation_past_the_nesting_limit_is_refused():
    point = x
    for _ in range(30):
        point = x + grad(point)
    with pytest.raises(ValueError, match="too large"):
        flows.Flow(v + grad(point))


def test_exact_parameters_stay_exact():
    assert list(flows.hessian_damped(sympy.Rational(1, 3), 2).params.values()) == [Fraction(1, 3), 2]


def test_equations_print_as_on_paper():
    equation = flows.hessian_damped(1, 2).equation
    assert text(equation) == "x'' + alpha*x' + beta*hess(x)*x' + grad(x)"
    assert latex(equation) == r"\ddot x + \alpha\, \dot x + \beta\, \nabla^2 f(x)\, \dot x + \nabla f(x)"


def test_a_users_name_stays_text_in_latex():
    name = sympy.Symbol(r"\input{secret}$")
    shown = flows.Flow(v + name * grad(x), {name: 1})._repr_latex_()
    assert r"\input" not in shown
    assert r"\textbackslash{}input\{secret\}\$" in shown


def test_new_numbers_derive_nothing():
    methods = [discretize.derive(flows.hessian_damped(i, 1 / i), discretize.schemes.rk4, 0.1 * i) for i in range(1, 11)]
    assert len({id(method.blueprint) for method in methods}) == 1


def test_a_fresh_process_keeps_float32_and_still_simulates_in_float64():
    program = """
import sys, flows, discretize, lyapunov
method = discretize.derive(flows.hessian_damped(1, 0.2), discretize.schemes.look_ahead, 0.1)
lyapunov.theorem(method, lyapunov.StronglyConvex(1, 2)), method.stability, discretize.modified_flow(method)
lyapunov.change(flows.norm(discretize.xs[discretize.k]) ** 2, method), method.latex()
assert not {"jax", "matplotlib"} & set(sys.modules)
import math, jax.numpy as jnp
path = flows.simulate(flows.gradient_flow(), lambda x: x**2 / 2, 1, t1=1, rtol=1e-10)
assert abs(path.x - math.exp(-1)) < 1e-10
assert jnp.ones(1).dtype == jnp.float32
"""
    subprocess.run([sys.executable, "-c", program], check=True)
