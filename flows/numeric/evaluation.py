"""Computing symbolic expressions with JAX. Every compiled field, step and energy is generated here."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import sympy

from ..language import accurate_forms as forms
from ..language import vocabulary as words
from ..language.algebra import Kind, kind
from ..language.coefficients import delicate_parts, gathered_terms
from ..language.printing import text
from .arrays import Array, Flag, LinearMap, Scalar
from .objective import Objective
from .operators import Operator


def _exp_difference(u: jax.Array, w: jax.Array, gap: jax.Array) -> jax.Array:
    near = jnp.abs(gap) < 1
    return jnp.where(near, jnp.exp(w) * jnp.expm1(jnp.where(near, gap, 0)), jnp.exp(u) - jnp.exp(w))


def _power_minus_one(base: jax.Array, exponent: jax.Array, excess: jax.Array) -> jax.Array:
    near = jnp.abs(excess) < 0.5
    close = jnp.expm1(exponent * jnp.log1p(jnp.where(near, excess, 0)))
    return jnp.where(near, close, jnp.where(near, 1, base) ** exponent - 1)


SAME_NAME = "exp log sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh sign floor"
FUNCTIONS: dict[type[sympy.Basic], Callable[..., Any]] = {
    getattr(sympy, name): getattr(jnp, name) for name in SAME_NAME.split()
}
FUNCTIONS |= {
    sympy.Abs: jnp.abs,
    sympy.ceiling: jnp.ceil,
    sympy.Mod: jnp.mod,
    sympy.Heaviside: jnp.heaviside,
    sympy.erf: jax.scipy.special.erf,
    sympy.erfc: jax.scipy.special.erfc,
    sympy.gamma: jax.scipy.special.gamma,
    sympy.loggamma: jax.scipy.special.gammaln,
    sympy.sinc: lambda u: jnp.sinc(u / jnp.pi),
    sympy.Lt: operator.lt,
    sympy.Le: operator.le,
    sympy.Gt: operator.gt,
    sympy.Ge: operator.ge,
    sympy.Eq: operator.eq,
    sympy.Ne: operator.ne,
    sympy.Not: jnp.logical_not,
    sympy.ITE: jnp.where,
    sympy.And: lambda *parts: functools.reduce(jnp.logical_and, parts),
    sympy.Or: lambda *parts: functools.reduce(jnp.logical_or, parts),
    sympy.Xor: lambda *parts: functools.reduce(jnp.logical_xor, parts),
    words.dot: lambda u, v: jnp.sum(u * v),
    forms.whole: lambda weight, *others: weight,  # its parameters are traced, or else its value would be known
    forms.floor_quotient: jnp.floor_divide,
    forms.log1p: jnp.log1p,
    forms.expm1: jnp.expm1,
    forms.exp_difference: _exp_difference,
    forms.power_minus_one: _power_minus_one,
}
SPELT_OUT: dict[type[sympy.Basic], Callable[[sympy.Expr], sympy.Expr]] = {
    sympy.cot: lambda u: sympy.cos(u) / sympy.sin(u),
    sympy.sec: lambda u: 1 / sympy.cos(u),
    sympy.csc: lambda u: 1 / sympy.sin(u),
    sympy.coth: lambda u: 1 / sympy.tanh(u),
    sympy.sech: lambda u: 1 / sympy.cosh(u),
    sympy.csch: lambda u: 1 / sympy.sinh(u),
    sympy.acot: lambda u: sympy.atan(1 / u),
    sympy.asec: lambda u: sympy.acos(1 / u),
    sympy.acsc: lambda u: sympy.asin(1 / u),
    sympy.acoth: lambda u: sympy.atanh(1 / u),
    sympy.asech: lambda u: sympy.acosh(1 / u),
    sympy.acsch: lambda u: sympy.asinh(1 / u),
    sympy.frac: lambda u: u - sympy.floor(u),
}


def _along(function: LinearMap, direction: jax.Array) -> LinearMap:
    return lambda point: jax.jvp(function, (point,), (direction,))[1]


class Evaluator:
    """Computes expressions from `known` values and adds each result to them, so that nothing is computed twice.

    Computing grad(p) also makes gap(p) known. gap(p) is f(p) − `f_star`.
    """

    def __init__(
        self,
        objective: Objective,
        known: Mapping[sympy.Basic, Array | Scalar | Operator],
        metric_at: Callable[[jax.Array], Operator] | None = None,
        f_star: Scalar = 0.0,
    ) -> None:
        self.objective, self.metric_at, self.f_star = objective, metric_at, f_star
        self.known: dict[sympy.Basic, Any] = dict(known)  # the kind of an expression decides the type of its value
        self.gradients = 0  # how many were computed
        self.metric_is_positive: Flag = True

    def __call__(self, expression: sympy.Basic) -> Any:
        if expression not in self.known:
            self.known[expression] = self._compute(expression)
        return self.known[expression]

    def vector(self, expression: sympy.Expr) -> jax.Array:
        """As a call, but a plain 0 becomes the zero vector."""
        layout = self.objective.layout
        return jnp.zeros(layout.size, layout.dtype) if expression == 0 else self(expression)

    def _compute(self, expression: sympy.Basic) -> Any:
        parts = expression.args
        if isinstance(expression, sympy.logic.boolalg.BooleanAtom):
            return bool(expression)
        if expression.is_Number or expression.is_NumberSymbol:
            return float(expression)
        if kind(expression) is Kind.MATRIX:
            return self._matrix(expression)
        if isinstance(expression, words.grad | words.gap | words.dgrad):
            return self._query(expression)
        if isinstance(expression, words.norm):
            square = self._square(expression)
            return jnp.where(square == 0, 0, jnp.sqrt(jnp.where(square == 0, 1, square)))  # finite slope at 0
        if (accurate := forms.accurate_form(expression)) != expression:
            return self(accurate)
        if expression.is_Add:
            return functools.reduce(operator.add, map(self, gathered_terms(expression)))
        if expression.is_Mul:
            return self._product(expression)
        if expression.is_Pow:
            return self._power(*parts)
        if isinstance(expression, sympy.Min | sympy.Max):
            first, others = parts[0], expression.func(*parts[1:])
            wins = operator.le if isinstance(expression, sympy.Min) else operator.ge
            return self._choose(wins(self(first), self(others)), first, others)
        if isinstance(expression, sympy.Piecewise):
            (first, condition), others = parts[0], parts[1:]
            return self._choose(self(condition), first, sympy.Piecewise(*others) if others else sympy.nan)
        if expression.func in SPELT_OUT:
            return self(SPELT_OUT[expression.func](*parts))
        if expression.func in FUNCTIONS:
            return FUNCTIONS[expression.func](*map(self, parts))
        raise ValueError(f"cannot compute {text(expression)} here: it is no known value or supported function")

    def _query(self, expression: sympy.Expr) -> jax.Array:
        """The value of f or one of its derivatives."""
        point, *directions = map(self.vector, expression.args)
        if isinstance(expression, words.gap):
            return self.objective.value(point) - self.f_star
        if isinstance(expression, words.dgrad):
            gradient_at: LinearMap = self.objective.grad
            return functools.reduce(_along, directions, gradient_at)(point)
        value, gradient = self.objective.value_and_grad(point)
        self.known.setdefault(words.gap(expression.args[0]), value - self.f_star)
        self.gradients += 1
        return gradient

    def _square(self, length: sympy.Expr) -> jax.Array:
        return jnp.sum(self.vector(length.args[0]) * self.vector(sympy.Mul(*length.args)))

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> jax.Array:
        if isinstance(base, words.norm) and exponent == 2:
            return self._square(base)
        value = jnp.asarray(self(base), self.objective.layout.dtype)
        if exponent == sympy.S.Half:
            return jnp.sqrt(value)
        return value ** (int(exponent) if exponent.is_Integer else self(exponent))

    def _product(self, expression: sympy.Mul) -> Scalar:
        factors = sympy.sift(expression.args, kind)
        if factors[Kind.VECTOR] and factors[Kind.SCALAR]:
            return self(sympy.Mul(*factors[Kind.SCALAR])) * self(
                sympy.Mul(*factors[Kind.MATRIX], *factors[Kind.VECTOR])
            )
        if factors[Kind.VECTOR]:
            return self(sympy.Mul(*factors[Kind.MATRIX])).apply(self(factors[Kind.VECTOR][0]))
        return functools.reduce(operator.mul, map(self, expression.args))

    def _matrix(self, expression: sympy.Expr) -> Operator:
        if isinstance(expression, words.hess):
            return Operator.symmetric(functools.partial(self.objective.hvp, self.vector(expression.args[0])))
        if isinstance(expression, words.metric):
            if self.metric_at is None:
                raise ValueError(f"cannot compute {text(expression)} here, since no metric is given")
            metric = self.metric_at(self.vector(expression.args[0]))
            self.metric_is_positive &= metric.positive
            return metric
        if expression.is_Add:
            terms = [self._as_operator(term) for term in expression.args]
            return Operator.symmetric(lambda v: functools.reduce(operator.add, (term.apply(v) for term in terms)))
        if expression.is_Pow:
            base = self(expression.base)
            chain = [base if expression.exp > 0 else Operator(base.solve, base.apply)] * abs(int(expression.exp))
        else:
            chain = [self._as_operator(factor) for factor in expression.args]
        return Operator(
            lambda v: functools.reduce(lambda u, factor: factor.apply(u), chain, v),
            lambda v: functools.reduce(lambda u, factor: factor.solve(u), chain, v),
        )

    def _as_operator(self, expression: sympy.Expr) -> Operator:
        value = self(expression)
        return value if isinstance(value, Operator) else Operator(lambda v: value * v, lambda v: v / value)

    def _choose(self, condition: Flag, chosen: sympy.Expr, otherwise: sympy.Expr) -> jax.Array:
        def branch(expression: sympy.Expr, taken: Flag) -> Scalar:
            # An infinite slope in the branch not taken, such as r/t at 0, must not reach the inputs as NaN.
            exact = self.known.keys() & delicate_parts((expression,), tuple(expression.free_symbols))
            squares = {length**2 for length in expression.atoms(words.norm)}
            inputs = {
                name: jnp.where(taken, self.known[name], jax.lax.stop_gradient(self.known[name]))
                for name in expression.atoms(sympy.Symbol, words.norm, words.dot, words.gap) | squares | exact
                if name in self.known or (not name.is_Symbol and self(name) is not None)
            }
            return Evaluator(self.objective, inputs)(expression)

        return jnp.where(condition, branch(chosen, condition), branch(otherwise, jnp.logical_not(condition)))
