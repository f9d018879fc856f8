"""Named numbers: checked once, exact for proofs and floating point for runs."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, TypeGuard, cast

import sympy

from .floats import fraction
from .irrationals import put_in, round_irrationals
from .kinds_of_values import GivenParams, Number, NumberOrFormula, ParamValue, Scalar
from .quick_values import is_quick, quick_value
from .vocabulary import Vector

Params = dict[sympy.Symbol, Any]  # the key decides the type: a pytree for a Vector, else a Scalar or a formula

# What a symbol can be declared to be, besides a sign that allows or bounds it from below.
_DECLARATIONS = (
    "negative",
    "nonpositive",
    "nonzero",
    "zero",
    "integer",
    "noninteger",
    "even",
    "odd",
    "prime",
    "imaginary",
)


def is_traced(value: object) -> bool:
    """Whether a value is a JAX tracer, told without importing JAX."""
    kind: type = type(value)
    return _is_tracer_type(kind)


@cache
def _is_tracer_type(kind: type) -> bool:
    return any(base.__name__ == "Tracer" for base in kind.__mro__)


def is_symbolic(value: object) -> TypeGuard[sympy.Expr]:
    """Whether a value is a formula in symbols, for a proof that covers all their values."""
    return isinstance(value, sympy.Expr) and bool(value.free_symbols)


def refuse_symbols(params: Params) -> None:
    for symbol, value in params.items():
        if is_symbolic(value):
            raise ValueError(f"the parameter {symbol} has no value, only the formula {value}; give it a number")


def number(value: NumberOrFormula, name: str, *, minimum: float | None = None, positive: bool = False) -> Scalar:
    """A finite real as an int, a Fraction or a float. An irrational is rounded here, once. Tracers pass."""
    if is_traced(value):
        return cast(Scalar, value)
    plain = value if type(value) is float or type(value) is int else _plain(value, name)
    if isinstance(plain, float) and not math.isfinite(plain):
        raise ValueError(f"{name} must be finite, got {plain}")
    if positive and plain <= 0:
        raise ValueError(f"{name} must be positive, got {plain}")
    if minimum is not None and plain < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {plain}")
    return plain


def _plain(value: object, name: str) -> Number:
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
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


def count(value: object, name: str, *, minimum: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def rational(value: NumberOrFormula) -> sympy.Rational:
    """The exact value of a number. That of a float is given by `floats.fraction`."""
    if is_traced(value):
        raise TypeError("exact arithmetic needs concrete parameters; call this outside jit, vmap and grad")
    value = number(value, "a coefficient")
    return sympy.Rational(fraction(value) if isinstance(value, float) else value)


def exact_value(value: NumberOrFormula) -> sympy.Expr:
    """A rational, or a formula in symbols with rationals for its floats."""
    if is_symbolic(value):
        if any(isinstance(symbol, Vector) or symbol.name in ("k", "t") for symbol in value.free_symbols):
            raise ValueError(f"a parameter is a number or a formula in constant symbols, got {value}")
        return value.xreplace({number: rational(float(number)) for number in value.atoms(sympy.Float)})
    return rational(value)


def substitute(expression: sympy.Expr, params: Params, within: sympy.Basic | None = None) -> sympy.Expr:
    """An expression with exact values for its scalar parameters, and close rationals for its irrationals.

    Give the whole system as `within` when its coefficients are read one by one, so that all are rounded alike.
    """
    values = {symbol: exact_value(value) for symbol, value in params.items() if not isinstance(symbol, Vector)}
    return round_irrationals(put_in(expression, values), None if within is None else put_in(within, values))


def value_of(expression: sympy.Expr, params: Params) -> Any:
    """The number that a scalar expression in the parameters stands for. It is traced if they are."""
    if expression in params:
        return params[expression]
    used = {symbol: params[symbol] for symbol in expression.free_symbols}
    if any(map(is_traced, used.values())):
        return sympy.lambdify(list(used), expression, "jax", dummify=True)(*used.values())
    if any(map(is_symbolic, used.values())):
        return substitute(expression, used)
    exact = quick_value(expression, used) if is_quick(expression) else substitute(expression, used)
    return int(exact) if exact.denominator == 1 else float(exact)


def by_name(given: GivenParams | None) -> dict[str, ParamValue]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"params must map symbols or names to values, got {given!r}")
    return {getattr(key, "name", key): value for key, value in (given or {}).items()}


def bind(symbols: Iterable[sympy.Symbol], given: GivenParams | None, positive: Collection[sympy.Expr] = ()) -> Params:
    """Give each symbol its value from a mapping keyed by symbols or by their names.

    SymPy has simplified the equation by what each symbol is declared to be, so its value must be that. Only a
    positive symbol may be 0 too, which switches a term off, unless it is among the expressions in `positive`.
    """
    values: dict[str, Any] = by_name(given)
    params: Params = {}
    symbols = list(symbols)
    names = [symbol.name for symbol in symbols]
    for symbol, name in zip(symbols, names, strict=True):
        if names.count(name) > 1:
            raise ValueError(f"two different symbols are both named {name!r}; create the symbol once")
        if name not in values:
            raise ValueError(f"the parameter {name} has no value; pass params={{{name!r}: ...}}")
        value = values.pop(name)
        params[symbol] = value if isinstance(symbol, Vector) else _as_declared(symbol, value, symbol in positive)
    if values:
        raise ValueError(f"there is no parameter {next(iter(values))!r}; the parameters are {names}")
    for expression in positive:
        if expression not in params:
            _require_positive(expression, params)
    return params


def _as_declared(symbol: sympy.Symbol, value: NumberOrFormula, positive: bool) -> Scalar | sympy.Expr:
    if is_symbolic(value):
        return exact_value(value)
    value = number(value, symbol.name, minimum=0 if symbol.is_nonnegative else None, positive=positive)
    for fact in _declarations(symbol):
        if not is_traced(value) and not getattr(rational(value), f"is_{fact}"):
            raise ValueError(
                f"{symbol.name} is declared with {fact}=True, but got {value}; change the value or the declaration"
            )
    return value


@lru_cache(maxsize=4096)
def _declarations(symbol: sympy.Symbol) -> tuple[str, ...]:
    facts = (fact for fact in _DECLARATIONS if getattr(symbol, f"is_{fact}"))
    return tuple(fact for fact in facts if not (fact == "nonzero" and symbol.is_positive))


def _require_positive(expression: sympy.Expr, params: Params) -> None:
    used = {symbol: params[symbol] for symbol in expression.free_symbols}
    if any(is_traced(value) or is_symbolic(value) for value in used.values()):
        return
    if not put_in(expression, {symbol: rational(value) for symbol, value in used.items()}).is_positive:
        raise ValueError(f"{expression} must be positive, but is not for {describe(used)}")


def divisors(formulas: sympy.Basic, symbols: Iterable[sympy.Symbol]) -> frozenset[sympy.Expr]:
    """The positive symbols at whose 0 a formula is not defined, such as the mass in front of x''."""

    def divides(symbol: sympy.Symbol) -> bool:
        try:
            return bool(formulas.xreplace({symbol: sympy.S.Zero}).has(sympy.zoo, sympy.nan))
        except (TypeError, ValueError):  # SymPy refuses to compare with 1/0
            return True

    return frozenset(symbol for symbol in symbols if symbol.is_positive and divides(symbol))


def rebind(params: Params, changes: Mapping[str, ParamValue], positive: Collection[sympy.Expr]) -> Params:
    return bind(params, by_name(params) | dict(changes), positive)


def describe(params: Params) -> str:
    def show(value: ParamValue) -> str:
        if isinstance(value, float):
            return f"{value:.6g}"
        return str(value) if isinstance(value, int | Fraction) or is_symbolic(value) else "…"

    return ", ".join(f"{symbol}={show(value)}" for symbol, value in params.items())
