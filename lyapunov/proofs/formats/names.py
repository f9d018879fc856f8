"""Names for the positions that a proof speaks of, and lines of text that use them. `notation` reads those back."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from flint import fmpq, fmpq_mpoly

from ..exact.decimals import written
from ..kernel.coefficients import TIME, Coefficient, Ratio, parts
from ..kernel.forms import STAR, Atom, Query, Scalar, Turn, Variable, Vector
from ..kernel.statement import System

Number = Callable[[Coefficient], str]


class Names:
    """Equal positions get one name: a variable's own, x[k+1], or else y1, y2, ..."""

    def __init__(self, system: System | None = None) -> None:
        self.positions: dict[Variable, Vector] = {}  # of the names that are no variables
        self._asked: dict[Query, Variable] = {}
        self._known: dict[object, Variable] = {}
        self._next: object = None
        if system is None:
            return
        after = None if system.is_flow or Variable("x", 1) in system.update else system.update[system.x]
        for query in system.queries:  # an implicit one needs its name before its position can be spelled
            self._asked[query] = self._new(query.position, query.position == after)
        self._known = {self._key(query.position): name for query, name in self._asked.items()}
        self._next = after and self._key(after)

    def of(self, position: Vector) -> Variable:
        if (key := self._key(position)) not in self._known:
            self._known[key] = self._new(position, key == self._next)
        return self._known[key]

    def where(self, query: Query) -> Variable:
        if query not in self._asked:
            self._asked[query] = self.of(query.position)
        return self._asked[query]

    def _key(self, position: Vector) -> object:
        return frozenset(
            ((a.oracle, self.where(a)) if isinstance(a, Query) else a, repr(c)) for a, c in position.items()
        )

    def _new(self, position: Vector, is_next: bool) -> Variable:
        if list(position.values()) == [1] and isinstance(name := next(iter(position)), Variable):
            return name
        name = Variable("x", 1) if is_next else Variable(f"y{1 + sum(n.offset is None for n in self.positions)}")
        self.positions[name] = position
        return name


def _leads_with_minus(c: Coefficient) -> bool:
    return bool(c < 0 if isinstance(c, fmpq) else c.top.leading_coefficient() < 0)


def signed_sum(
    terms: Iterable[tuple[Coefficient, str]],
    number: Number,
    times: str,
    space: str = " ",
    is_negative: Callable[[Coefficient], bool] = _leads_with_minus,
) -> str:
    """An empty word stands for 1."""
    line = ""
    for c, word in terms:
        sign, size = ("-", -c) if is_negative(c) else ("+", c)
        line += f"{space}{sign}{space}" if line else sign.strip("+")
        line += word if size == 1 and word else number(size) + times * bool(word) + word
    return line or "0"


def spell(name: Variable) -> str:
    return name.name if name.offset is None else f"{name.name}[k{name.offset:+}]".replace("k+0]", "k]")


def update_sign(is_flow: bool) -> str:
    return "' = " if is_flow else " <- "


def unknown_words(system: System, parameters: Sequence[str]) -> list[str]:
    """By the number of the unknown."""
    return [*parameters, *["t" if system.is_flow else "k"] * (TIME + 1 - len(parameters))]


def write_coefficient(c: Coefficient, words: Sequence[str]) -> str:
    def polynomial(terms: fmpq_mpoly) -> str:
        monomials = (
            (weight, "*".join(word + f"**{n}" * (n > 1) for word, n in zip(words, map(int, powers), strict=True) if n))
            for powers, weight in terms.terms()
        )
        return f"({signed_sum(monomials, lambda size: write_coefficient(size, words), '*', '')})"

    if not isinstance(c, Ratio):
        return written(c)
    if c.bottom.is_one():
        return polynomial(c.top)
    scale = math.lcm(*(int(weight.q) for weight in c.bottom.coeffs()))
    return "/".join(polynomial(part * scale) for part in parts(c))


class Lines:
    """Writes vectors and scalars. With `oracles`, a gradient says whose it is."""

    def __init__(self, number: Number, system: System | None = None, *, oracles: bool = True) -> None:
        self.number, self.names, self._oracles = number, Names(system), oracles

    def _call(self, word: str, query: Query) -> str:
        return f"{word}{f'_{query.oracle}' * self._oracles}({spell(self.names.where(query))})"

    def _atom(self, name: Atom) -> str:
        if isinstance(name, Variable):
            return spell(name)
        return self._call("turn", name.query) if isinstance(name, Turn) else self._call("grad", name)

    def vector(self, vector: Vector) -> str:
        def place(name: Atom) -> tuple[bool, bool, int]:
            """The newest iterate first, gradients last."""
            variable = self.names.where(name) if isinstance(name, Query) else name
            age = -(variable.offset or 0) if isinstance(variable, Variable) else 0
            return not isinstance(name, Variable), name == STAR, age

        return signed_sum(((vector[name], self._atom(name)) for name in sorted(vector, key=place)), self.number, "*")

    def scalar(self, scalar: Scalar) -> list[str]:
        lines = [f"{self.number(c)}*{self._call('gap', query)}" for c, query in scalar.gaps]
        for c, u, v in scalar.products:
            left, right = self.vector(u), self.vector(v)
            lines.append(f"{self.number(c)}*" + (f"norm({left})**2" if left == right else f"dot({left}, {right})"))
        return lines

    def definitions(self, vectors: Mapping[Variable, Vector], sign: str = " = ") -> list[str]:
        return [f"{spell(name)}{sign}{self.vector(vector)}" for name, vector in vectors.items()]

    def points(self) -> list[str]:
        """Those that have been named so far."""
        return self.definitions(self.names.positions)
