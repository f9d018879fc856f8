"""Reading lines of text as exact statements. It matches patterns; it never evaluates anything."""

import copy
import re
from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction

from flint import fmpq, fmpq_mpoly

from ..kernel.coefficients import POLYNOMIALS, TIME, Coefficient, quotient
from ..kernel.forms import STAR, Query, Scalar, Turn, Variable, Vector, atom, combination
from ..kernel.statement import InvalidProof
from ..translation.from_sympy import MAX_TERMS, ORACLE
from .limits import MAX_DEGREE, MAX_DIGITS, MAX_MONOMIALS, MAX_SUMMANDS
from .names import spell

_DIGITS = f"[0-9]{{1,{MAX_DIGITS}}}"
_NUMBER = rf"{_DIGITS}(?:/{_DIGITS}|(?:\.{_DIGITS})?(?:e-?[0-9]{{1,3}})?)"
WORD = r"[^\W\d]\w{0,29}"
_NAME = rf"{WORD}(?:\[k(?:[+-][1-9][0-9]?)?\])?"
_POWER = rf"{WORD}(?:\*\*[0-9]{{1,3}})?"
_MONOMIAL = re.compile(rf"({_NUMBER}|{_POWER})((?:\*{_POWER}){{0,{TIME + 1}}})")
_QUOTIENT = r"\(([^() ]+)\)(?:/\(([^() ]+)\))?"
_COEFFICIENT = rf"(?:{_NUMBER}|\([^() ]+\)(?:/\([^() ]+\))?)"
_TERM = re.compile(rf"(?:({_COEFFICIENT})\*)?(?:({_NAME})|(grad|turn)(\w*)\(({_NAME})\))")
_SCALAR = re.compile(rf"(-?{_COEFFICIENT})\*(?:gap(\w*)\(({_NAME})\)|dot\(([^,]*), ([^,]*)\)|norm\(([^,]*)\)\*\*2)")


def fields(entry: object, what: str, *keys: str) -> dict[str, object]:
    if not isinstance(entry, dict) or entry.keys() != set(keys):
        raise InvalidProof(f"{what} must have exactly the fields {', '.join(keys) or 'none'}")
    return entry


def entries(entry: object, most: int, what: str) -> list[object]:
    if not isinstance(entry, list) or len(entry) > most:
        raise InvalidProof(f"{what} must be a list of at most {most} entries")
    return entry


def match(pattern: re.Pattern[str] | str, text: object, what: str) -> re.Match[str]:
    if not isinstance(text, str) or not (found := re.fullmatch(pattern, text)):
        raise InvalidProof(f"{repr(text)[:80]} is not {what}")
    return found


def read_number(text: object) -> fmpq:
    spelled = match(f"-?{_NUMBER}", text, f"a decimal or a fraction in quotes, of at most {MAX_DIGITS} digits")[0]
    try:
        value = Fraction(spelled)
    except ZeroDivisionError:
        raise InvalidProof(f"{spelled[:80]} divides by zero") from None
    return fmpq(value.numerator, value.denominator)


def read_coefficient(text: object, unknowns: Mapping[str, int]) -> Coefficient:
    if not isinstance(text, str) or not text.startswith(("(", "-(")):
        return read_number(text)
    top, bottom = match(f"-?{_QUOTIENT}", text, "a polynomial in brackets, or a quotient of two").groups("1")
    try:
        value = quotient(_polynomial(top, unknowns), _polynomial(bottom, unknowns))
    except ZeroDivisionError:
        raise InvalidProof(f"{text[:80]} divides by zero") from None
    return -value if text.startswith("-") else value


def _polynomial(text: str, unknowns: Mapping[str, int]) -> fmpq_mpoly:
    total, at = POLYNOMIALS.constant(0), 0
    for _ in range(MAX_MONOMIALS):
        sign = text[at] if text[at] in ("+-" if at else "-") else ""
        if (at and not sign) or not (found := _MONOMIAL.match(text, at + len(sign))):
            raise InvalidProof(f"{text[:80]!r} is not a polynomial such as 2*k**2-1/3*k+1")
        first, others = found.groups()
        size, word = (first, others[1:]) if first[0].isdigit() else ("1", found[0])
        powers = [0] * (TIME + 1)
        for name, power in re.findall(rf"({WORD})(?:\*\*([0-9]+))?", word):
            if name not in unknowns:
                raise InvalidProof(f"the unknown {name} is not defined here")
            powers[unknowns[name]] += int(power or 1)
        if max(powers) > MAX_DEGREE:
            raise InvalidProof(f"a polynomial has a degree above {MAX_DEGREE}")
        total += POLYNOMIALS.from_dict({tuple(powers): read_number(sign.strip("+") + size)})
        if (at := found.end()) == len(text):
            return total
    raise InvalidProof(f"a polynomial has more than {MAX_MONOMIALS} terms")


def split_definitions(lines: Iterable[object], sign: str = " = ") -> dict[Variable, str]:
    found: dict[Variable, str] = {}
    for line in lines:
        text, vector = match(f"({_NAME}){sign}(.*)", line, f"a line such as x{sign}...").groups()
        word, bracket, offset = text.removesuffix("]").partition("[k")
        if (name := Variable(word, int(offset or 0) if bracket else None)) in found:
            raise InvalidProof(f"{text} is defined twice")
        found[name] = vector
    return found


class Scope:
    """What names mean in one part of a file. `suffix` is what follows grad, gap and turn there."""

    def __init__(self, variables: Iterable[Variable], unknowns: Mapping[str, int], suffix: str) -> None:
        self._variables = {spell(name): name for name in (*variables, STAR)}
        self._points = {text: Query(ORACLE, atom(name)) for text, name in self._variables.items()}
        self._unknowns, self._suffix = unknowns, suffix
        self.listed: dict[str, Query] = {}

    def with_points(self, definitions: Mapping[Variable, str]) -> "Scope":
        """Queries are made first and placed after, as some are implicit."""
        wider, added = copy.copy(self), {spell(name): Query(ORACLE, {}) for name in definitions}
        if clash := added.keys() & self._points.keys():
            raise InvalidProof(f"{min(clash)} has a meaning already, and cannot be defined as a point")
        wider._points, wider.listed = self._points | added, self.listed | added
        for query, text in zip(added.values(), definitions.values(), strict=True):
            query.position.update(wider.vector(text))
        return wider

    def require_explicit(self, stepped: Collection[Query] = ()) -> None:
        """The points of a method's step exist along any run. Any other must be explicit, or it might not exist."""
        waiting = {query for query in self.listed.values() if query not in stepped}
        for name, query in self.listed.items():
            if query in waiting and not waiting.isdisjoint(query.position):
                raise InvalidProof(f"the point {name} is not given by what comes before it")
            waiting.discard(query)

    def coefficient(self, text: object) -> Coefficient:
        return read_coefficient(text, self._unknowns)

    def position(self, text: object) -> Vector:
        return self._query(match(_NAME, text, "the name of a point")[0], self._suffix).position

    def _query(self, name: str, suffix: str) -> Query:
        if suffix != self._suffix:
            raise InvalidProof(f"the oracle in {suffix[:30]}({name}) is not defined; write grad{self._suffix}({name})")
        if name not in self._points:
            raise InvalidProof(f"the point {name} is not defined")
        return self._points[name]

    def vector(self, text: object, *, turns: bool = False) -> Vector:
        if (text := match(".*", text, "a vector in quotes")[0]) == "0":
            return {}
        pieces = re.split(" ([+-]) ", text.removeprefix("-"))
        if len(pieces) > 2 * MAX_SUMMANDS:
            raise InvalidProof(f"a vector has more than {MAX_SUMMANDS} terms")
        terms = []
        for sign, piece in zip(["-" if text.startswith("-") else "+", *pieces[1::2]], pieces[::2], strict=True):
            size, name, call, suffix, point = match(_TERM, piece, "a number times a variable or a gradient").groups()
            if (name and name not in self._variables) or point == STAR.name or (call == "turn" and not turns):
                raise InvalidProof(f"{name or f'{call}{suffix[:30]}({point})'} is not defined here")
            word = self._variables[name] if name else self._query(point, suffix)
            own = Turn(word) if isinstance(word, Query) and call == "turn" else word
            terms.append((self.coefficient(size or "1") * int(sign + "1"), atom(own)))
        if len({name for _, vector in terms for name in vector}) < len(terms):
            raise InvalidProof(f"the vector {text[:80]!r} has two terms for one variable or gradient")
        return combination(terms)

    def scalar(self, lines: object, what: str) -> Scalar:
        products, gaps = [], []
        for line in entries(lines, MAX_TERMS, f"the terms of {what}"):
            found = match(_SCALAR, line, "a number times a gap, a dot or a norm**2")
            size, suffix, point, left, right, both = found.groups()
            c = self.coefficient(size)
            if point is None:
                u = self.vector(left if both is None else both)
                products.append((c, u, self.vector(right) if both is None else u))
            elif (query := self._query(point, suffix)).position != atom(STAR):
                gaps.append((c, query))
        return Scalar(tuple(products), tuple(gaps))
