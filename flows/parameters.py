"""Named numbers: checked once, exact for proofs and floating point for runs."""

import math
import numbers
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any

import sympy

from .vocabulary import Vector

Params = dict[sympy.Symbol, Any]


def is_traced(value: Any) -> bool:
    """Whether a value is a JAX tracer, told without importing JAX."""
    kind: Any = type(value)
    return _is_tracer_type(kind)


@cache
def _is_tracer_type(kind: type) -> bool:
    return any(base.__name__ == "Tracer" for base in kind.__mro__)


def number(value: Any, name: str, *, minimum: float | None = None, positive: bool = False) -> Any:
    """A finite real as an int, a Fraction or a float. An irrational is rounded here, once. Tracers pass."""
    if type(value) not in (float, int):
        if is_traced(value):
            return value
        value = _plain(value, name)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    if positive and value <= 0:
        raise ValueError(f"{name} must be positive, got {value}")
    if minimum is not None and value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return value


def _plain(value: Any, name: str) -> int | float | Fraction:
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, numbers.Rational) and not isinstance(value, bool):
        return Fraction(int(value.numerator), int(value.denominator))
    if isinstance(value, Decimal):
        return Fraction(value) if value.is_finite() else float(value)
    if isinstance(value, float) or (isinstance(value, sympy.Expr) and value.is_number and value.is_extended_real):
        return float(value)
    raise TypeError(f"{name} must be a real number, got {value!r}")


def count(value: Any, name: str, *, minimum: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def rational(value: Any) -> sympy.Rational:
    """The exact value of a number. A float stands for the shortest decimal that prints as it."""
    if is_traced(value):
        raise TypeError("exact arithmetic needs concrete parameters; call this outside jit, vmap and grad")
    value = number(value, "a coefficient")
    return sympy.Rational(Fraction(repr(value)) if isinstance(value, float) else value)


def substitute(expression: sympy.Expr, params: Params) -> sympy.Expr:
    """An expression with exact values for its scalar parameters. Each irrational that remains is rounded once."""
    values = {symbol: rational(value) for symbol, value in params.items() if not isinstance(symbol, Vector)}
    # Rounding sqrt(2) itself, not each coefficient that holds it, keeps identities such as (1 + m) − m = 1.
    return expression.xreplace(values).replace(
        lambda node: bool(node.is_number) and not (node.is_Rational or node.is_Add or node.is_Mul), rational
    )


def value_of(expression: sympy.Expr, params: Params) -> Any:
    """The number that a scalar expression in the parameters stands for. It is traced if they are."""
    if expression in params:
        return params[expression]
    used = {symbol: params[symbol] for symbol in expression.free_symbols}
    if any(map(is_traced, used.values())):
        return sympy.lambdify(list(used), expression, "jax", dummify=True)(*used.values())
    exact = substitute(expression, used)
    return int(exact) if exact.is_Integer else float(exact)


def bind(symbols: Iterable[sympy.Symbol], given: Mapping[Any, Any] | None) -> Params:
    """Give each symbol its value from a mapping keyed by symbols or by their names."""
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"params must map symbols or names to values, got {given!r}")
    values = {getattr(key, "name", key): value for key, value in (given or {}).items()}
    params: Params = {}
    symbols = list(symbols)
    names = [symbol.name for symbol in symbols]
    for symbol, name in zip(symbols, names, strict=True):
        if names.count(name) > 1:
            raise ValueError(f"two different symbols are both named {name!r}; create the symbol once")
        if name not in values:
            raise ValueError(f"the parameter {name} has no value; pass params={{{name!r}: ...}}")
        value = values.pop(name)
        lowest = 0 if symbol.is_nonnegative else None
        params[symbol] = value if isinstance(symbol, Vector) else number(value, name, minimum=lowest)
    if values:
        raise ValueError(f"there is no parameter {next(iter(values))!r}; the parameters are {names}")
    return params


def rebind(params: Params, changes: Mapping[str, Any]) -> Params:
    return bind(params, {symbol.name: value for symbol, value in params.items()} | dict(changes))


def describe(params: Params) -> str:
    def show(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.6g}"
        return str(value) if isinstance(value, int | Fraction) else "…"

    return ", ".join(f"{symbol}={show(value)}" for symbol, value in params.items())
