"""Bounds on a smooth coefficient over an interval of time, by interval arithmetic."""

import functools

import jax
import jax.numpy as jnp
import sympy

from ...language.vocabulary import t
from ...numeric.evaluation import FUNCTIONS, SPELT_OUT, Evaluator

Bounds = tuple[jax.Array, jax.Array]

_MONOTONE_NAMES = "exp log sinh tanh erf erfc asin acos atan asinh acosh atanh"
_MONOTONE = tuple(getattr(sympy, name) for name in _MONOTONE_NAMES.split())


def bounds(expression: sympy.Expr, times: Bounds, evaluate: Evaluator) -> Bounds:
    """The least and the greatest value that `expression` can take during `times`. NaN says that nothing is known."""

    @functools.cache
    def of(node: sympy.Expr) -> Bounds:
        if node == t:
            return times
        if not node.has(t):
            value = jnp.asarray(evaluate(node), times[0].dtype)
            return value, value
        if node.func in SPELT_OUT:
            return of(SPELT_OUT[node.func](*node.args))
        if isinstance(node, sympy.Piecewise):  # its conditions are in modes, not in t
            low = high = jnp.full_like(times[0], jnp.nan)
            for value, condition in reversed(node.args):
                low, high = (jnp.where(evaluate(condition), *pair) for pair in zip(of(value), (low, high), strict=True))
            return low, high
        if node.is_Add:
            return functools.reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), map(of, node.args))
        if node.is_Mul:
            return functools.reduce(_product, map(of, node.args))
        if node.is_Pow and node.exp.has(t):
            return of(sympy.exp(node.exp * sympy.log(node.base), evaluate=False))
        if node.is_Pow:
            return _power(of(node.base), int(node.exp) if node.exp.is_Integer else of(node.exp)[0])
        if isinstance(node, _MONOTONE):
            return _hull(*map(FUNCTIONS[node.func], of(node.args[0])))
        if isinstance(node, sympy.cosh):
            low, high = of(node.args[0])
            return _hull(*map(jnp.cosh, (low, high, jnp.clip(0, low, high))))
        if isinstance(node, sympy.sin | sympy.cos):
            low, high = of(node.args[0])
            shift = jnp.pi / 2 if isinstance(node, sympy.sin) else 0
            least, most = _hull(*map(FUNCTIONS[node.func], (low, high)))
            trough, crest = (_holds_multiple(low - at, high - at, 2 * jnp.pi) for at in (shift + jnp.pi, shift))
            return jnp.where(trough, -1, least), jnp.where(crest, 1, most)
        if isinstance(node, sympy.tan):
            return of(sympy.sin(node.args[0]) / sympy.cos(node.args[0]))
        return jnp.full_like(times[0], jnp.nan), jnp.full_like(times[0], jnp.nan)

    return of(expression)


def _hull(*values: jax.Array) -> Bounds:
    return functools.reduce(jnp.minimum, values), functools.reduce(jnp.maximum, values)


def _product(first: Bounds, second: Bounds) -> Bounds:
    return _hull(*(a * b for a in first for b in second))


def _power(base: Bounds, exponent: int | jax.Array) -> Bounds:
    low, high = base
    least, most = _hull(low**exponent, high**exponent, jnp.clip(0, low, high) ** exponent)
    return jnp.where((exponent < 0) & (low < 0) & (high >= 0), -jnp.inf, least), most


def _holds_multiple(low: jax.Array, high: jax.Array, period: float) -> jax.Array:
    return jnp.floor(high / period) * period >= low
