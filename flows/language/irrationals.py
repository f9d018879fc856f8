"""Rounding the irrationals in an expression, to as many digits as its sums need."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import sympy
from sympy.core.evalf import PrecisionExhausted

_DIGITS = (20, 40, 80, 160, 320, 640, 1280)
_WORKING_DIGITS = 3000
_HUGE = sympy.Float("1e2000")  # far beyond floats; exp(−1e9) in full would not fit in memory
_LONGEST_EXACT_POWER, _POWER_DIGITS = 64, 160
_ACCURACY = sympy.Rational(1, 10**17)


def put_in(expression: sympy.Basic, values: Mapping[sympy.Basic, sympy.Expr]) -> sympy.Basic:
    """As `xreplace`, but a power such as 0.3**0.618034 is rounded, since SymPy's exact form has millions of digits."""
    known = dict(values)
    for power in _long_powers(expression):
        base, exponent = (part.xreplace(known) for part in power.args)
        if base.is_number and exponent.is_Rational and _is_long(exponent):
            known[power] = _decimal(sympy.Pow(base, exponent, evaluate=False), _POWER_DIGITS)
    return expression.xreplace(known)


@lru_cache(maxsize=4096)
def _long_powers(expression: sympy.Basic) -> list[sympy.Pow]:
    """The powers whose exponent is long or yet unknown, the inner ones first."""
    powers = (node for node in sympy.postorder_traversal(expression) if node.is_Pow)
    return [power for power in powers if not power.exp.is_Rational or _is_long(power.exp)]


def _is_long(exponent: sympy.Rational) -> bool:
    return max(abs(exponent.p), exponent.q) > _LONGEST_EXACT_POWER


def round_irrationals(expression: sympy.Basic, within: sympy.Basic | None = None) -> sympy.Basic:
    """The expression in rationals, with each sum of numbers right to 17 digits, however much of it cancels.

    Rounding sqrt(2) itself, not each coefficient that holds it, keeps identities such as (1 + m) − m = 1. Parts of
    one expression `within` are rounded alike, so identities between them hold too.
    """
    return _rounded(expression, _digits_needed(expression if within is None else within))


def _rounded(expression: sympy.Basic, digits: int) -> sympy.Basic:
    return expression.xreplace({number: _decimal(number, digits) for number in _irrationals(expression)})


def _irrationals(node: sympy.Basic) -> Iterator[sympy.Expr]:
    """The outermost numbers that are not made by arithmetic."""
    if is_arithmetic(node) or not node.is_number:
        for argument in node.args:
            yield from _irrationals(argument)
    elif not node.is_Rational:
        yield node


def is_arithmetic(node: sympy.Basic) -> bool:
    """Whether a node is a sum, a product or a whole power."""
    return bool(node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer))


@lru_cache(maxsize=4096)
def _decimal(number: sympy.Expr, digits: int) -> sympy.Rational:
    # The spare digits are for functions that SymPy evaluates without tracking their error.
    value = number.evalf(digits + 50, maxn=_WORKING_DIGITS)
    if not (value.is_Float or value.is_Rational):
        raise TypeError(f"a coefficient must be a finite real number, got {number}")
    if abs(value) > _HUGE:
        raise TypeError(f"a coefficient must be a finite real number, got {value.evalf(3)}")
    return sympy.S.Zero if abs(value) * _HUGE < 1 else sympy.Rational(str(value.evalf(digits)))


@lru_cache(maxsize=1024)
def _digits_needed(expression: sympy.Basic) -> int:
    sums = (sympy.Add(*(term for term in node.args if term.is_number)) for node in expression.atoms(sympy.Add))
    return max((_digits_for_sum(total) for total in sums if total.is_Add), default=_DIGITS[0])


def _digits_for_sum(total: sympy.Expr) -> int:
    try:
        value = total.evalf(30, maxn=_WORKING_DIGITS, strict=True)
    except PrecisionExhausted:  # the sum is 0 in disguise
        return _DIGITS[0]
    if not value.is_Float or abs(value) * _HUGE < 1:
        return _DIGITS[0]
    for digits in _DIGITS:
        if abs(_rounded(total, digits) - value) <= _ACCURACY * abs(value):
            return digits
    raise ValueError(f"more than {_DIGITS[-1]} digits cancel in a coefficient; write it in another form")
