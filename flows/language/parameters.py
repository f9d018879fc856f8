"""Named numbers: checked once, exact for proofs and floating point for runs."""

import math
import numbers
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, TypeGuard, cast

import sympy

from .algebra import reduce_coefficient
from .floats import fraction
from .irrationals import put_in, round_irrationals
from .kinds_of_values import GivenParams, Number, NumberOrFormula, ParamValue, Scalar
from .printing import is_long, latex, shortened, text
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


def is_open(symbol: sympy.Symbol, value: object) -> bool:
    """Whether a parameter stands for itself."""
    return isinstance(value, sympy.Symbol) and value.name == symbol.name


def refuse_symbols(params: Params) -> None:
    """Raise if a parameter has no number yet."""
    for symbol, value in params.items():
        if is_open(symbol, value):
            raise ValueError(f"{_no_value(symbol.name)}, or call with_params({symbol}=...)")
        if is_symbolic(value):
            missing = ", ".join(f"{name}=..." for name in sorted(map(str, value.free_symbols)))
            raise ValueError(
                f"the parameter {symbol} has no value, only the formula {value}; call with_params({missing})"
            )


def _no_value(name: str) -> str:
    return f"the parameter {name} has no value; pass params={{{name!r}: ...}}"


def require_values(names: Iterable[str], values: Mapping[str, ParamValue]) -> None:
    for name in names:
        if name not in values:
            raise ValueError(f"{_no_value(name)}, or params={{{name}: {name}}} to leave the symbol open")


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
    """What a scalar expression in the parameters stands for: a number, or a tracer or a formula if they are."""
    if expression in params:
        return params[expression]
    used = {symbol: params[symbol] for symbol in expression.free_symbols}
    if any(map(is_traced, used.values())):
        return sympy.lambdify(list(used), expression, "jax", dummify=True)(*used.values())
    if any(map(is_symbolic, used.values())):
        values = {symbol: exact_value(value) for symbol, value in used.items()}
        if is_symbolic(formula := reduce_coefficient(put_in(expression, values))):
            return formula
        expression, used = formula, {}
    exact = quick_value(expression, used) if is_quick(expression) else substitute(expression, used)
    return int(exact) if exact.denominator == 1 else float(exact)


def by_name(given: GivenParams | None) -> dict[str, ParamValue]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"params must map symbols or names to values, got {given!r}")
    return {getattr(key, "name", key): value for key, value in (given or {}).items()}


def bind(symbols: Iterable[sympy.Symbol], given: GivenParams | None, positive: Collection[sympy.Expr] = ()) -> Params:
    """Give each symbol its value from a mapping keyed by symbols or by their names. With no mapping, scalars stay open.

    SymPy has simplified the equation by what each symbol is declared to be, so its value must be that. Only a
    positive symbol may be 0 too, which switches a term off, unless it is among the expressions in `positive`.
    """
    symbols = list(symbols)
    names = [symbol.name for symbol in symbols]
    if len(set(names)) < len(names):
        raise ValueError(
            f"two different symbols are both named {max(names, key=names.count)!r}; create the symbol once"
        )
    values: dict[str, Any] = by_name(given)
    if given is None:
        if vectors := [symbol.name for symbol in symbols if isinstance(symbol, Vector)]:
            raise ValueError(_no_value(vectors[0]))
        values = dict(zip(names, symbols, strict=True))
    require_values(names, values)

    params: Params = {}
    for symbol in symbols:
        value = values.pop(symbol.name)
        params[symbol] = value if isinstance(symbol, Vector) else _as_declared(symbol, value, symbol in positive)
    if values:
        raise ValueError(f"there is no parameter {next(iter(values))!r}; the parameters are {names}")
    for expression in positive:
        if expression not in params:
            _require_positive(expression, params)
    return params


def _as_declared(symbol: sympy.Symbol, value: NumberOrFormula, positive: bool) -> Scalar | sympy.Expr:
    if is_symbolic(value):
        refuse_contradiction(symbol, value, positive)
        return value if is_open(symbol, value) else exact_value(value)
    value = number(value, symbol.name, minimum=0 if symbol.is_nonnegative else None, positive=positive)
    for fact in declarations(symbol):
        if not is_traced(value) and not getattr(rational(value), f"is_{fact}"):
            raise ValueError(_against_declaration(symbol, fact, value))
    return value


def refuse_contradiction(symbol: sympy.Symbol, formula: sympy.Expr, positive: bool) -> None:
    """Raise if no value of a formula is what the symbol is declared to be, as far as SymPy can tell."""
    if positive and formula.is_positive is False:
        raise ValueError(f"{symbol} must be positive, got {formula}")
    if symbol.is_nonnegative and formula.is_nonnegative is False:
        raise ValueError(f"{symbol} must be at least 0, got {formula}")
    for fact in declarations(symbol):
        if getattr(formula, f"is_{fact}") is False:
            raise ValueError(_against_declaration(symbol, fact, formula))


def _against_declaration(symbol: sympy.Symbol, fact: str, value: NumberOrFormula) -> str:
    return f"{symbol.name} is declared with {fact}=True, but got {value}; change the value or the declaration"


@lru_cache(maxsize=4096)
def declarations(symbol: sympy.Symbol) -> tuple[str, ...]:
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
    return frozenset(s for s in symbols if s.is_positive and is_undefined(formulas, {s: sympy.S.Zero}))


def is_undefined(formulas: sympy.Basic, values: Mapping[sympy.Symbol, sympy.Expr]) -> bool:
    try:
        return bool(formulas.xreplace(values).has(sympy.zoo, sympy.nan))
    except (TypeError, ValueError, ZeroDivisionError):  # SymPy refuses to compare with 1/0, and Mod(u, 0)
        return True


def rebind(params: Params, changes: Mapping[str, ParamValue], positive: Collection[sympy.Expr]) -> Params:
    return bind(params, changed_values(params, changes), positive)


def changed_values(params: Params, changes: Mapping[str, ParamValue]) -> dict[str, ParamValue]:
    """The values by name after some changes. A change may also name a symbol in the formulas that are values."""
    values = by_name(params)
    formulas = {name: value for name, value in values.items() if is_symbolic(value)}
    if not formulas:
        return values | dict(changes)
    # A parameter that has a value hides a symbol of the same name.
    hidden = {symbol.name for symbol, value in params.items() if not is_open(symbol, value)}
    inner = {s for formula in formulas.values() for s in formula.free_symbols if s.name in changes.keys() - hidden}
    filled = {name: _filled_in(formula, inner, changes) for name, formula in formulas.items() if name not in changes}
    consumed = {symbol.name for symbol in inner} - values.keys()
    return values | filled | {name: value for name, value in changes.items() if name not in consumed}


def _filled_in(formula: sympy.Expr, changed: set[sympy.Symbol], changes: Mapping[str, ParamValue]) -> ParamValue:
    used = bind(formula.free_symbols, {s.name: changes[s.name] if s in changed else s for s in formula.free_symbols})
    if any(map(is_traced, used.values())):
        refuse_symbols(used)
        return value_of(formula, used)
    return put_in(formula, {symbol: exact_value(value) for symbol, value in used.items()})


def switched_off(params: Params, formulas: sympy.Basic) -> dict[sympy.Symbol, sympy.Expr]:
    """{symbol: 0} for the scalars whose value is 0, unless the formulas are not defined there."""
    scalars = {symbol: value for symbol, value in params.items() if not isinstance(symbol, Vector)}
    zeros = {symbol: sympy.S.Zero for symbol, value in scalars.items() if isinstance(value, Number) and value == 0}
    return {} if is_undefined(formulas, zeros) else zeros


def describe(params: Params) -> str:
    """The parameters as `a=1, b=0.5`, with six digits of long numbers."""

    def show(value: ParamValue) -> str:
        if isinstance(value, float):
            return f"{value:.6g}"
        if isinstance(value, int | Fraction):
            return f"{float(value):.6g}" if is_long(sympy.Rational(value)) and value.denominator > 1 else str(value)
        return text(shortened(value)) if is_symbolic(value) else "…"

    return ", ".join(f"{s}" if is_open(s, value) else f"{s}={show(value)}" for s, value in params.items())


def describe_in_latex(params: Params) -> list[str]:
    """One line of LaTeX with the values of the scalars, or none if no scalar has one."""
    shown = []
    for symbol, value in params.items():
        if isinstance(symbol, Vector) or is_traced(value) or is_open(symbol, value):
            continue
        short = sympy.Float(value, 6) if isinstance(value, float) else shortened(exact_value(value))
        shown.append(f"{latex(symbol)} = {latex(short)}")
    return [r",\quad ".join(shown)] if shown else []
