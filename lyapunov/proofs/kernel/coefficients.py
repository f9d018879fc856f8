"""Exact coefficients: rational functions of the parameters and of time. A rational number is the simplest case."""

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx

MAX_PARAMETERS = 5
TIME = MAX_PARAMETERS  # unknowns are numbered: first the parameters, then k or t
POLYNOMIALS = fmpq_mpoly_ctx.get(("u", MAX_PARAMETERS + 1))

ZERO, ONE = fmpq(0), fmpq(1)
_UNIT = POLYNOMIALS.constant(1)


class Ratio:
    """A quotient of polynomials, in lowest terms, that is not constant. `quotient` makes one."""

    __slots__ = ("bottom", "top")

    def __init__(self, top: fmpq_mpoly, bottom: fmpq_mpoly) -> None:
        self.top, self.bottom = top, bottom

    def __add__(self, other: "Coefficient | int") -> "Coefficient":
        top, bottom = parts(other)
        if bottom == self.bottom:
            return quotient(self.top + top, bottom)
        return quotient(self.top * bottom + top * self.bottom, self.bottom * bottom)

    def __mul__(self, other: "Coefficient | int") -> "Coefficient":
        if isinstance(other, Ratio):
            return quotient(self.top * other.top, self.bottom * other.bottom)
        return Ratio(self.top * other, self.bottom) if other else ZERO

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Ratio":
        return Ratio(-self.top, self.bottom)

    def __sub__(self, other: "Coefficient | int") -> "Coefficient":
        return self + -other

    def __rsub__(self, other: "Coefficient | int") -> "Coefficient":
        return -self + other

    def __truediv__(self, other: "Coefficient | int") -> "Coefficient":
        top, bottom = parts(other)
        return quotient(self.top * bottom, self.bottom * top)

    def __rtruediv__(self, other: "Coefficient | int") -> "Coefficient":
        return quotient(self.bottom, self.top) * other

    def __pow__(self, power: int) -> "Coefficient":
        top, bottom = (self.top, self.bottom) if power >= 0 else (self.bottom, self.top)
        return quotient(top ** abs(power), bottom ** abs(power))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ratio) and self.top == other.top and self.bottom == other.bottom

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"({self.top})/({self.bottom})"


Coefficient = fmpq | Ratio


def quotient(top: fmpq_mpoly, bottom: fmpq_mpoly = _UNIT) -> Coefficient:
    """Equal functions get equal representations. Dividing by zero raises `ZeroDivisionError`."""
    if bottom.is_zero():
        raise ZeroDivisionError("a coefficient divides by zero")
    if not bottom.is_one():
        common = top.gcd(bottom) * bottom.leading_coefficient()
        top, bottom = top / common, bottom / common
    if top.is_constant() and bottom.is_one():
        return top.leading_coefficient()
    return Ratio(top, bottom)


def parts(c: Coefficient | int) -> tuple[fmpq_mpoly, fmpq_mpoly]:
    """The numerator and the denominator."""
    return (c.top, c.bottom) if isinstance(c, Ratio) else (POLYNOMIALS.constant(c), _UNIT)


def unknown(index: int) -> Ratio:
    return Ratio(POLYNOMIALS.gen(index), _UNIT)


def depends_on(c: Coefficient, index: int) -> bool:
    return isinstance(c, Ratio) and max(c.top.degrees()[index], c.bottom.degrees()[index]) > 0


def derivative(c: Coefficient) -> Coefficient:
    """With respect to time."""
    if not isinstance(c, Ratio):
        return ZERO
    return quotient(c.top.derivative(TIME) * c.bottom - c.top * c.bottom.derivative(TIME), c.bottom**2)


def evaluated(c: Coefficient, index: int, value: Coefficient) -> Coefficient:
    """The coefficient with `value` in place of one unknown."""
    if not depends_on(c, index):
        return c
    numerator, denominator = parts(value)
    degree = max(part.degrees()[index] for part in parts(c))

    def cleared(polynomial: fmpq_mpoly) -> fmpq_mpoly:
        total = POLYNOMIALS.constant(0)
        for power in range(degree + 1):
            lowest = polynomial.subs({index: 0})
            total += lowest * numerator**power * denominator ** (degree - power)
            polynomial = (polynomial - lowest) / POLYNOMIALS.gen(index)
        return total

    return quotient(*map(cleared, parts(c)))
