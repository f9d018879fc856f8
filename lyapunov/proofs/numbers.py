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
