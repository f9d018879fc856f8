"""Reading the floats of an equation or an energy so that it ignores where the origin is.

SymPy turns x[k] + m·(x[k] − x[k−1]) into (1 + m)·x[k] − m·x[k−1] and rounds 1 + m, before we see it. The weights then
miss 1 by 1e-16, and the method would drift from a minimiser. Such a float is read as the number that closes the gap.
"""

import itertools
from collections.abc import Iterator

import sympy

from . import vocabulary as words
from .floats import fraction, is_long
from .irrationals import is_arithmetic

Values = dict[sympy.Dummy, sympy.Expr]

_ROUNDING = sympy.Rational(1, 2**50)  # of a sum, relative to the sizes of its terms
_LARGEST_CHANGE = sympy.Rational(1, 10**6)  # of one float, which may be the small difference of two others
_MOST_GUESSED, _MOST_ELIMINATED = 6, 3  # sequences in a sum; the work grows exponentially with both


def read_floats(expressions: sympy.Tuple) -> sympy.Tuple:
    """The expressions with an exact number for each float. Floats of equal size get equal numbers."""
    floats = expressions.atoms(sympy.Float)
    exact = {size: sympy.Rational(fraction(size)) for size in sorted({abs(float(number)) for number in floats})}
    unknowns = {size: sympy.Dummy() for size in exact if is_long(size)}

    def written_with(values: dict[float, sympy.Expr]) -> sympy.Tuple:
        signed = {n: values[abs(float(n))] if n > 0 else -values[abs(float(n))] for n in floats}
        return expressions.xreplace(signed)

    if unknowns:
        typed = {unknown: exact[size] for size, unknown in unknowns.items()}
        values = _balanced(_AtRest(typed).sums(written_with(exact | unknowns)), typed)
        exact |= {size: values[unknown] for size, unknown in unknowns.items()}
    return written_with(exact)


class _AtRest:
    """Vectors as multiples of x, while x rests at a minimiser."""

    def __init__(self, floats: Values) -> None:
        self.floats = floats
        self.weights: dict[str, sympy.Dummy] = {}  # of the other sequences and vectors, by name
        self._opaque: dict[sympy.Basic, sympy.Dummy] = {}

    def weight(self, node: sympy.Basic) -> sympy.Expr:
        if is_arithmetic(node):
            return node.func(*map(self.weight, node.args))
        if isinstance(node, words.grad | words.dgrad | sympy.Derivative) or node == words.v0:
            return sympy.S.Zero
        if isinstance(node, words.position | words.Vector | sympy.Indexed):
            name = node.base.name if node.is_Indexed else str(node)
            return sympy.S.One if name in ("x", "x0", "x_star") else self.weights.setdefault(name, sympy.Dummy())
        return node if node.is_Atom else self._opaque.setdefault(node, sympy.Dummy())

    def sums(self, expressions: sympy.Tuple) -> Iterator[sympy.Expr]:
        """Polynomials in the floats that may be meant to vanish."""
        points, differences = [], []
        for call in sympy.ordered(expressions.atoms(sympy.Function)):
            if isinstance(call, words.grad | words.hess | words.metric | words.gap | words.dgrad):
                points.append(call.args[0])
            elif isinstance(call, words.norm | words.dot):
                differences += call.args[: 2 if isinstance(call, words.dot) else 1]
        vectors = [part for part in expressions if part.has(words.position, words.Vector, sympy.Indexed)]
        required = self._split(vectors + differences, 0) + self._split(points, 1)
        # A sequence is most often a point or a velocity. A whole expression may be a point too, as a start is.
        for total in required + self._split(vectors, 1):
            held = [weight for weight in self.weights.values() if total.has(weight)]
            guesses = itertools.product((sympy.S.One, sympy.S.Zero), repeat=len(held))
            for guess in itertools.islice(guesses, 2**_MOST_GUESSED):
                yield total.xreplace(dict(zip(held, guess, strict=True)))
        if 0 < len(self.weights) <= _MOST_ELIMINATED:
            yield from self._without_weights(required)

    def _split(self, vectors: list[sympy.Expr], target: int) -> list[sympy.Expr]:
        """What must vanish for each vector to have this weight, whatever k, t and the parameters are."""
        found: list[sympy.Expr] = []
        for vector in vectors:
            miss = self.weight(vector) - target
            groups: dict[sympy.Expr, sympy.Expr] = {}
            for term in sympy.Add.make_args(sympy.expand(miss.as_numer_denom()[0])):
                number, rest = term.as_coeff_Mul()
                others, ours = rest.as_independent(*self.floats, *self.weights.values(), as_Add=False)
                groups[others] = groups.get(others, sympy.S.Zero) + number * ours
            found += groups.values()
        return [total for total in found if not total.has(sympy.nan, sympy.zoo)]

    def _without_weights(self, sums: list[sympy.Expr]) -> list[sympy.Expr]:
        """The conditions under which some weights make all the sums vanish."""
        for weight in self.weights.values():
            pivot = next((total for total in sums if not _is_rounding(total.diff(weight), self.floats)), None)
            if pivot is not None:
                sums = [
                    sympy.expand(total * pivot.diff(weight) - pivot * total.diff(weight))
                    if total.has(weight)
                    else total
                    for total in sums
                ]
        return sums


def _is_rounding(total: sympy.Expr, floats: Values) -> bool:
    terms = [term.xreplace(floats) for term in sympy.Add.make_args(total)]
    return all(term.is_Rational for term in terms) and bool(abs(sum(terms)) <= _ROUNDING * sum(map(abs, terms)))


def _balanced(sums: Iterator[sympy.Expr], typed: Values) -> Values:
    """Values of the floats at which the sums vanish that nearly do. Each moves the float that has to move least."""
    solved: Values = {}
    for total in sums:
        if not _is_rounding(total, typed):
            continue
        total = sympy.expand(total.xreplace(solved).as_numer_denom()[0])
        linear = [unknown for unknown in typed if total.has(unknown) and not total.diff(unknown).has(unknown)]
        pulls = {unknown: abs((unknown * total.diff(unknown)).xreplace(typed)) for unknown in linear}
        moved = max(pulls, key=pulls.__getitem__, default=None)
        if moved is not None and abs(total.xreplace(typed)) < _LARGEST_CHANGE * pulls[moved]:
            value = -total.xreplace({moved: sympy.S.Zero}) / total.diff(moved)
            solved = {unknown: old.xreplace({moved: value}) for unknown, old in solved.items()} | {moved: value}
    return typed | {unknown: value.xreplace(typed) for unknown, value in solved.items()}
