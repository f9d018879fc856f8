"""Exact statements as lines of text, and back. Reading matches patterns; it never evaluates anything."""

import re
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction

from flint import fmpq

from .forms import Scalar, Vector, atom, combination
from .numbers import written
from .statement import System
from .verifier import InvalidProof

MAX_DIGITS = 600

_DIGITS = f"[0-9]{{1,{MAX_DIGITS}}}"
_NUMBER = rf"{_DIGITS}(?:/{_DIGITS}|(?:\.{_DIGITS})?(?:e-?[0-9]{{1,3}})?)"
NAME = r"[^\W\d]\w{0,29}(?:\[k(?:[+-][1-9][0-9]?)?\])?"
_TERM = re.compile(rf"(?:({_NUMBER})\*)?({NAME}|grad\({NAME}\))")
_SCALAR = re.compile(rf"(-?{_NUMBER})\*(?:gap\(({NAME})\)|dot\(([^,]*), ([^,]*)\)|norm\(([^,]*)\)\*\*2)")


def signed_sum(terms: Iterable[tuple[fmpq, str]], number: Callable[[fmpq], str], times: str) -> str:
    parts = [f"{'-' if c < 0 else '+'} {'' if abs(c) == 1 else number(abs(c)) + times}{word}" for c, word in terms]
    line = " ".join(parts) or "+ 0"
    return line[2:] if line[0] == "+" else "-" + line[2:]


def in_order(vector: Vector) -> list[tuple[fmpq, str]]:
    """The newest iterate first, gradients last."""

    def place(name: str) -> tuple[bool, bool, list[int], str]:
        return "(" in name, name == "x_star", [-int(j or 0) for j in re.findall(r"\[k([+-]\d+)?\]", name)], name

    return [(vector[name], name) for name in sorted(vector, key=place)]


def write_vector(vector: Vector) -> str:
    return signed_sum(in_order(vector), written, "*")


def write_scalar(scalar: Scalar) -> list[str]:
    lines = [f"{written(c)}*gap({point})" for c, point in scalar.gaps]
    for c, u, v in scalar.products:
        product = f"norm({write_vector(u)})**2" if u == v else f"dot({write_vector(u)}, {write_vector(v)})"
        lines.append(f"{written(c)}*{product}")
    return lines


def write_definitions(vectors: Mapping[str, Vector], sign: str = " = ") -> list[str]:
    return [f"{name}{sign}{write_vector(vector)}" for name, vector in vectors.items()]


def worth_naming(points: Mapping[str, Vector]) -> dict[str, Vector]:
    """The points that are not simply variables."""
    return {point: position for point, position in points.items() if position != atom(point)}


def update_sign(is_flow: bool) -> str:
    return "' = " if is_flow else " <- "


def equations(system: System) -> list[str]:
    lines = write_definitions(system.update, update_sign(system.is_flow))
    lines += write_definitions(worth_naming(system.points))
    return [*lines, f"at rest: {', '.join(write_definitions(system.rest))}"] if system.rest else lines


def _match(pattern: re.Pattern[str] | str, text: object, what: str) -> re.Match[str]:
    if not isinstance(text, str) or not (found := re.fullmatch(pattern, text)):
        raise InvalidProof(f"{repr(text)[:80]} is not {what}")
    return found


def read_number(text: object) -> fmpq:
    spelled = _match(f"-?{_NUMBER}", text, f"a decimal or a fraction in quotes, of at most {MAX_DIGITS} digits")[0]
    try:
        value = Fraction(spelled)
    except ZeroDivisionError:
        raise InvalidProof(f"{spelled[:80]} divides by zero") from None
    return fmpq(value.numerator, value.denominator)


def read_name(text: object) -> str:
    return _match(NAME, text, "the name of a point")[0]


def read_vector(text: str) -> Vector:
    if text == "0":
        return {}
    pieces = re.split(" ([+-]) ", text.removeprefix("-"))
    terms = []
    for sign, piece in zip(["-" if text.startswith("-") else "+", *pieces[1::2]], pieces[::2], strict=True):
        size, name = _match(_TERM, piece, "a number times a variable or a gradient").groups()
        terms.append((read_number(size or "1") * int(sign + "1"), atom(name)))
    return combination(terms)


def read_scalar(lines: Iterable[object]) -> Scalar:
    products, gaps = [], []
    for line in lines:
        size, point, left, right, both = _match(_SCALAR, line, "a number times a gap, a dot or a norm**2").groups()
        if point:
            gaps.append((read_number(size), point))
        else:
            u, v = (left, right) if both is None else (both, both)
            products.append((read_number(size), read_vector(u), read_vector(v)))
    return Scalar(tuple(products), tuple(gaps))


def read_definitions(lines: Iterable[object], sign: str = " = ") -> dict[str, Vector]:
    found: dict[str, Vector] = {}
    for line in lines:
        name, vector = _match(f"({NAME}){sign}(.*)", line, f"a line such as x{sign}...").groups()
        if name in found:
            raise InvalidProof(f"{name} is defined twice")
        found[name] = read_vector(vector)
    return found
