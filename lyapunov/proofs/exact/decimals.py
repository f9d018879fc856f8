"""Between floats and exact decimals, rounding to a chosen side."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal, Inexact

from flint import fmpq

from flows.language.floats import fraction

UP, DOWN, NEAREST = ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN


def _decimal(value: fmpq | float, digits: int, side: str) -> Decimal:
    numerator, denominator = (int(value.p), int(value.q)) if isinstance(value, fmpq) else value.as_integer_ratio()
    return Context(prec=digits, rounding=side).divide(numerator, denominator)


def rounded(value: fmpq | float, digits: int, side: str = NEAREST) -> fmpq:
    """A number of so many significant digits."""
    return fmpq(*_decimal(value, digits, side).as_integer_ratio())


def as_float(value: fmpq, side: str) -> float:
    """A float that is this number, or else lies on the given side of it, both as it prints and as it is read."""
    nearby, outwards = float(_decimal(value, 15, side)), 1 if side == UP else -1
    if math.isfinite(nearby) and outwards * (fmpq(*fraction(nearby).as_integer_ratio()) - value) < 0:
        return math.nextafter(nearby, outwards * math.inf)
    return nearby


def safely(function: Callable[[Context, Decimal], Decimal], value: fmpq, side: str) -> fmpq:
    """`Context.exp` or `Context.ln`, on the given side of its true value and within the range of a float."""
    context = Context(prec=60, Emin=-240, Emax=300, traps=[], flags=[])
    result = function(context, _decimal(value, context.prec, side))
    if context.flags[Inexact]:
        result = context.next_plus(result) if side == UP else context.next_minus(result)
    return fmpq(*result.as_integer_ratio())


def shown(value: fmpq | float, digits: int, side: str = NEAREST) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    number = _decimal(
        fmpq(*Decimal(repr(value)).as_integer_ratio()) if isinstance(value, float) else value, digits, side
    )
    return _plain(number)


def written(value: fmpq) -> str:
    """The exact value: as a decimal if it is one, otherwise as a fraction."""
    digits = int(value.p.bit_length() + 4 * value.q.bit_length())
    if rounded(value, digits) != value:
        return str(value)
    return _plain(_decimal(value, digits, NEAREST))


def _plain(number: Decimal) -> str:
    number = number.normalize(Context(prec=len(number.as_tuple().digits)))
    return format(number, "f" if -5 < number.adjusted() < 9 else "e").replace("e+", "e")


def simplest_near(value: float, distance: float) -> fmpq:
    """The fraction with the smallest denominator within this distance."""
    low, high = abs(value) - distance, abs(value) + distance
    if low <= 0:
        return fmpq()
    p, q, last_p, last_q = 1, 0, 0, 1
    while (whole := math.floor(low)) < low and whole + 1 > high:
        p, q, last_p, last_q = whole * p + last_p, whole * q + last_q, p, q
        low, high = 1 / (high - whole), 1 / (low - whole)
    whole = min(max(math.ceil(low), round((low + high) / 2) if not q else 0), math.floor(high))
    return fmpq(whole * p + last_p, whole * q + last_q) * (1 if value > 0 else -1)


def shortest_between(low: float, high: float) -> fmpq:
    """A number in the interval that is quick to read: 0, an integer, a small fraction, or a decimal of few digits."""
    middle = (low + high) / 2
    simple = simplest_near(middle, (high - low) / 2)
    if simple.q <= 6 and abs(simple) < 10:
        return simple
    return next(
        (c for digits in range(1, 17) if low <= float(c := rounded(middle, digits)) <= high), rounded(middle, 17)
    )
