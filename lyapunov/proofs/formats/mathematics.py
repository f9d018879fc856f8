"""Exact numbers, vectors and scalars in LaTeX. Vectors are collected in x − x*, the velocity and gradients."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

from flint import fmpq, fmpq_mpoly

from flows.language.printing import escape

from ..exact.decimals import written
from ..exact.resting import rest_weights
from ..exact.sampling import at, constant, typical_values
from ..kernel.coefficients import ONE, TIME, ZERO, Coefficient, Ratio, parts, quotient
from ..kernel.forms import STAR, START, Atom, P, Q, Scalar, Turn, Variable, Vector, atom, combination
from ..kernel.statement import System
from .names import Names, signed_sum, unknown_words

_LONG = 70  # characters, past which a fraction is written inline so that it can break
_GREEK = (
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|iota|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|phi|chi|psi|omega|"
    "Gamma|Delta|Theta|Lambda|Xi|Pi|Sigma|Phi|Psi|Omega"
)


def plain_text(words: str) -> str:
    """A user's words. pdflatex stops at most letters beyond ASCII, so those are spelled by name."""
    return escape("".join(filter(str.isprintable, " ".join(words.split()))).encode("ascii", "namereplace").decode())


def letter(name: str) -> str:
    """A user's name for a symbol or a sequence, to which an index or a power can be attached."""
    if len(name) == 1 and (spelled := unicodedata.name(name, "")).startswith("GREEK SMALL LETTER "):
        name = spelled.split()[-1].lower().replace("lamda", "lambda")
    if not (found := re.fullmatch(rf"(?:({_GREEK})|([A-Za-z]))_?([0-9]*)", name)):
        return rf"\textit{{{plain_text(name)}}}"
    base = found[2] or rf"{{\{found[1]}}}"
    return f"{{{base}_{{{found[3]}}}}}" if found[3] else base


def exact_number(value: fmpq) -> str:
    if value < 0:
        return "-" + exact_number(-value)
    spelled = str(value) if value.q < 10 or len(str(value)) + 2 < len(written(value)) else written(value)
    spelled = re.sub(r"e(-?\d+)", r"\\cdot 10^{\1}", spelled)
    if len(spelled) > 40:
        return "(" + re.sub(r"(\d{10})", r"\1\\allowbreak ", spelled) + ")"
    return re.sub(r"(\d+)/(\d+)", r"\\frac{\1}{\2}", spelled)


class Notation:
    """Writes the formulas of one system or, with `points` for p and q, those of its class."""

    def __init__(self, system: System, points: Sequence[str] = ()) -> None:
        self.system, self.names = system, Names(None if points else system)
        self.unknowns = unknown_words(system, [letter(span.name) for span in system.parameters])
        self.labels: dict[Variable, str] = {STAR: r"x_\star"} | dict(zip((P, Q), points, strict=False))
        # A custom start may move the first iterate away from the x0 that is given, which then needs its own name.
        moved = system.start is not None and system.start[system.x] != atom(START)
        self.labels[START] = r"x_{\mathrm{in}}" if moved else "x_0"
        self._weights = {START: ONE, **(rest_weights(system) or {}), P: ONE, Q: ONE, STAR: ONE}
        values = typical_values(system.parameters)
        self._typical = values | {TIME: constant(at(system.t0, values)) + fmpq(1009, 10)}
        self._point = r"\eta" if points else "z"

    def number(self, c: Coefficient) -> str:
        return exact_number(c) if not isinstance(c, Ratio) else self._ratio(c, bare=True)

    def factor(self, c: Coefficient) -> str:
        """It can stand in a product."""
        return exact_number(c) if not isinstance(c, Ratio) else self._ratio(c, bare=False)

    def _ratio(self, c: Ratio, *, bare: bool) -> str:
        (above, tops), (below, bottoms) = map(self._factors, parts(c))
        size, sign = abs(above / below), "-" * bool(above / below < 0)
        if not bottoms and size.q >= 1000:
            return sign + _product(size, tops, bare=False)
        if not bottoms and size.q == 1:
            return sign + _product(size, tops, bare=bare and not sign)
        top, bottom = _product(fmpq(size.p), tops, bare=True), _product(fmpq(size.q), bottoms, bare=True)
        width = max(len(re.sub(r"(?<=\\)[a-zA-Z]+|[ ^{}]", "", part)) for part in (top, bottom))
        return sign + (f"(({top})/({bottom}))" if width > _LONG else rf"\frac{{{top}}}{{{bottom}}}")

    def _factors(self, polynomial: fmpq_mpoly) -> tuple[fmpq, list[tuple[str, int]]]:
        size, found = polynomial.factor()
        factors = []
        for factor, power in sorted(found, key=lambda pair: len(pair[0])):
            terms = list(factor.terms())
            if not factor.degrees()[TIME]:  # 1 − q reads better than q − 1, and r − 3 than 3 − r
                terms.reverse()
            scale = fmpq(math.lcm(*(int(c.q) for _, c in terms)) * (-1 if self.is_negative(quotient(factor)) else 1))
            lead = next((i for i, (_, c) in enumerate(terms) if c * scale > 0), 0)
            terms.insert(0, terms.pop(lead))
            words = (
                "".join(_raised(word, int(n)) for word, n in zip(self.unknowns, powers, strict=True) if n)
                for powers, _ in terms
            )
            line = signed_sum(zip((c * scale for _, c in terms), words, strict=True), self.factor, "")
            factors.append((line if len(terms) == 1 else f"({line})", int(power)))
            size /= scale**power
        return size, factors

    def is_negative(self, c: Coefficient) -> bool:
        """At one typical point, which settles only how it is written."""
        top, bottom = (constant(at(quotient(part), self._typical)) for part in parts(c))
        return bool(top * bottom < 0)

    def sum(self, terms: Iterable[tuple[Coefficient, str]]) -> str:
        return signed_sum(terms, self.factor, r"\,", is_negative=self.is_negative)

    def variable(self, name: Variable, index: str = "k") -> str:
        if name in self.labels:
            return self.labels[name]
        if name.offset is not None:
            place = f"k{name.offset:+}".replace("+0", "") if index == "k" else str(name.offset)
            return f"{letter(name.name)}_{{{place}}}"
        return f"{self._point}^{{({name.name[1:]})}}" if name in self.names.positions else name.name

    def point(self, position: Vector) -> str:
        return self.variable(self.names.of(position))

    def word(self, name: Atom) -> str:
        if isinstance(name, Variable):
            return self.variable(name)
        if isinstance(name, Turn):
            return r"\frac{d}{dt}" + self.word(name.query)
        return rf"\nabla f({self.variable(self.names.where(name))})"

    def collected(self, vector: Vector) -> dict[str, Coefficient]:
        """The multiples of x, of each other variable's offset from it, of the velocity and of gradients."""
        system = self.system
        speed = next((name for name in list(system.update)[1:] if system.is_flow and name in vector), None)
        if speed is not None:  # x' is this variable less a multiple of grad(x)
            vector = combination([(1, vector), (-vector[speed], system.update[system.x])]) | {speed: vector[speed]}
        variables = sorted((a for a in vector if isinstance(a, Variable)), key=lambda a: (a != STAR, -(a.offset or 0)))
        points = [name for name in variables if name != STAR and self._weights.get(name) == 1]
        origin = next((name for name in (system.x, P) if name in vector), points[0] if points else system.x)
        here = self.variable(origin)
        terms: list[tuple[Coefficient, str]] = [(ZERO, here)]
        for name in variables:
            c, weight = vector[name], self._weights.get(name, ZERO)
            if name == origin:
                terms.append((c, here))
            elif weight == 1 and name != speed and points:
                terms += [(c, here), (-c, f"({here} - {self.variable(name)})")]
            else:
                terms.append((c, r"\dot x" if name == speed else self.variable(name)))
        others = [(c, self.word(name)) for name, c in vector.items() if not isinstance(name, Variable)]
        found: dict[str, Coefficient] = {}
        for c, word in (*terms, *sorted(others, key=lambda term: term[1])):
            found[word] = found.get(word, ZERO) + c
        return {word: c for word, c in found.items() if c}

    def vector(self, vector: Vector) -> str:
        terms = [(c, word) for word, c in self.collected(vector).items()]
        if terms and terms[0][0] == 1 and terms[0][1].startswith("("):
            terms[0] = ONE, terms[0][1][1:-1]
        return self.sum(terms)

    def terms(self, scalar: Scalar) -> list[tuple[Coefficient, str]]:
        terms = [(c, f"F({self.variable(self.names.where(query))})") for c, query in scalar.gaps]
        terms.sort(key=lambda term: self.is_negative(term[0]))
        for c, u, v in scalar.products:
            if u and v and u == v:
                first = next(iter(self.collected(u).values()), ONE)
                terms.append((c, rf"\|{self.vector(combination([(-1 if self.is_negative(first) else 1, u)]))}\|^2"))
            elif u and v:
                terms.append((c, rf"\langle {self.vector(u)}, {self.vector(v)}\rangle"))
        return terms

    def expanded(self, scalar: Scalar) -> list[tuple[Coefficient, str]]:
        """The inner products, multiplied out."""
        total: dict[tuple[str, ...], Coefficient] = {}
        for c, u, v in scalar.products:
            right = self.collected(v)
            for a, first in self.collected(u).items():
                for b, second in right.items():
                    pair = tuple(sorted({word[1:-1] if word.startswith("(") else word for word in (a, b)}))
                    total[pair] = total.get(pair, ZERO) + c * first * second
        return [
            (c, rf"\|{pair[0]}\|^2" if len(pair) == 1 else rf"\langle {', '.join(pair)}\rangle")
            for pair, c in total.items()
            if c
        ]

    def scalar(self, scalar: Scalar) -> str:
        return self.sum(self.terms(scalar))

    def definitions(self, names: Iterable[Variable]) -> list[str]:
        return [f"{self.variable(name)} = {self.vector(self.names.positions[name])}" for name in names]


def _raised(word: str, power: int) -> str:
    return word if power == 1 else f"{word}^{{{power}}}"


def _product(size: fmpq, factors: Sequence[tuple[str, int]], *, bare: bool) -> str:
    if bare and size == 1 and len(factors) == 1 and factors[0][1] == 1 and factors[0][0].startswith("("):
        return factors[0][0][1:-1]
    return exact_number(size) * (size != 1 or not factors) + "".join(_raised(*factor) for factor in factors)
