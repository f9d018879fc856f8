"""The one exact number that a float stands for."""

from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

# About one float in 20,000 is this close to such a fraction by accident, and then either reading will do.
_SIMPLE = 10**12


@lru_cache(maxsize=4096)
def fraction(value: float) -> Fraction:
    """The simple fraction that rounds to a float, such as 1/9, or else its shortest decimal.

    p/q is simple if p·q has at most 12 digits, and fewer than the decimal has.
    """
    decimal = Decimal(repr(value))
    limit = min(_SIMPLE, 10 ** (_digits(decimal) - 1))
    for p, q in _convergents(*abs(value).as_integer_ratio()):
        if p * q >= limit:
            break
        if p / q == abs(value):
            return Fraction(p if value > 0 else -p, q)
    return Fraction(decimal)


def is_long(value: float) -> bool:
    """Whether a float is neither a simple fraction nor a short decimal, so that its last digits may be rounding."""
    exact = fraction(value)
    return _digits(Decimal(repr(value))) > 12 and abs(exact.numerator) * exact.denominator >= _SIMPLE


def simple_fraction_near(value: Fraction, distance: Fraction) -> Fraction | None:
    """The simple fraction within this distance of a number, if there is one."""
    for p, q in _convergents(value.numerator, value.denominator):
        if abs(p) * q >= _SIMPLE:
            break
        if abs(Fraction(p, q) - value) <= distance:
            return Fraction(p, q)
    return None


def _digits(decimal: Decimal) -> int:
    return len(decimal.as_tuple().digits)


def _convergents(numerator: int, denominator: int) -> Iterator[tuple[int, int]]:
    """Those of the continued fraction. Every fraction that is very close for its size is among them."""
    p, q, last_p, last_q = 1, 0, 0, 1
    while denominator:
        whole, remainder = divmod(numerator, denominator)
        numerator, denominator = denominator, remainder
        p, q, last_p, last_q = whole * p + last_p, whole * q + last_q, p, q
        yield p, q
