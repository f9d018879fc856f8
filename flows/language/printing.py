"""Expressions as plain text and as LaTeX, the way they are written on paper."""

import itertools
import re
from collections.abc import Callable, Iterable

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from . import vocabulary as words

_VECTORS = (words.position, words.Vector, words.grad, words.dgrad, sympy.Indexed, sympy.Derivative)
_MATRICES = (words.hess, words.metric)
_LONGEST = 999_999
_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"} | {
    character: "\\" + character for character in "{}$&#%_"
}


def _rank(factor: sympy.Basic) -> int:
    """Scalars come before matrices, and matrices before vectors."""
    if isinstance(factor, _VECTORS):
        return 2
    if isinstance(factor, _MATRICES):
        return 1
    return max(map(_rank, factor.args)) if factor.is_Add or factor.is_Mul or factor.is_Pow else 0


def _is_measure(node: sympy.Basic) -> bool:
    """Whether a scalar is a polynomial in gaps, inner products and norms, and so follows its coefficient."""
    if node.is_Add or node.is_Mul:
        return any(map(_is_measure, node.args))
    if node.is_Pow:
        return bool(node.exp.is_Integer and node.exp > 0 and _is_measure(node.base))
    return isinstance(node, words.gap | words.dot | words.norm)


def _lateness(term: sympy.Expr) -> tuple[int | tuple, ...]:
    """High derivatives and recent iterates first, then other sequences and x_star, and gradients last."""
    entries = term.atoms(sympy.Indexed)
    order = max((derivative.derivative_count for derivative in term.atoms(sympy.Derivative)), default=0)
    newest = max((entry.indices[0].as_coeff_Add()[0] for entry in entries), default=0)
    is_bracket = any(factor.is_Add and _rank(factor) == 2 for factor in sympy.Mul.make_args(term))
    return (
        term.has(words.grad),
        -order,
        term.has(*_MATRICES),
        term.has(words.x_star),
        any(entry.base.name != "x" for entry in entries),
        -newest,
        is_bracket,
        term.could_extract_minus_sign(),
        sympy.default_sort_key(term),
    )


def _from_minimiser(total: sympy.Add) -> list[sympy.Expr]:
    """The terms of a sum, with c·x − c·x_star as c·(x − x_star), which SymPy multiplies out if c is a number."""
    terms = list(total.args)
    for term, other in itertools.permutations(total.args, 2):
        (size, point), (opposite, centre) = term.as_coeff_Mul(), other.as_coeff_Mul()
        is_point = point == words.x or isinstance(point, sympy.Indexed | words.Vector)
        if centre == words.x_star and is_point and size == -opposite and abs(size) != 1:
            return [sympy.Mul(size, point - centre, evaluate=False), *(u for u in terms if u not in (term, other))]
    return terms


def _grows(term: sympy.Expr) -> bool:
    """Whether a term is a multiple of a power of k or t."""
    return any(symbol.name in ("k", "t") and term.is_polynomial(symbol) for symbol in term.atoms(sympy.Symbol))


def _leading_terms(total: sympy.Add) -> list[sympy.Expr]:
    """The terms that come first on paper: those that grow, or else the number."""
    return list(filter(_grows, total.args)) or [total.as_coeff_Add()[0]]


def _are_negative(terms: Iterable[sympy.Expr]) -> bool:
    return all(term.as_coeff_Mul()[0] < 0 for term in terms)


def _signed(factors: list[sympy.Expr]) -> tuple[str, sympy.Expr]:
    """A product of scalars as its sign and the rest, with −(q − 1) as 1 − q and −a − b as −(a + b)."""
    numbers, others = sympy.sift(factors, lambda factor: bool(factor.is_Number), binary=True)
    size = sympy.Mul(*numbers)
    for i, factor in enumerate(others):
        if factor.is_Add and (_are_negative(factor.args) or (size < 0 and _are_negative(_leading_terms(factor)))):
            others[i], size = -factor, -size
    rest = sympy.Mul(*others)
    # Left to itself, SymPy would multiply a number into a bracket.
    scale = sympy.Mul(abs(size), rest, evaluate=False) if rest.is_Add and abs(size) != 1 else abs(size) * rest
    return "-" if size < 0 else "", scale


class _PaperOrder:
    times: str
    brackets: str
    _print: Callable[[sympy.Basic], str]

    def _as_ordered_terms(self, expression: sympy.Expr, order: str | None = None) -> list[sympy.Expr]:
        return sorted(
            expression.as_ordered_terms(), key=lambda term: (term.could_extract_minus_sign(), not _grows(term))
        )

    def _sum(self, expression: sympy.Add, plain: Callable[[sympy.Add], str]) -> str:
        is_vector = _rank(expression) == 2
        if not (is_vector or _is_measure(expression)):
            return plain(expression)
        terms = sorted(_from_minimiser(expression), key=_lateness) if is_vector else expression.as_ordered_terms()
        shown = [self._factor(term) for term in terms]
        if not is_vector or len(shown) == 2:
            shown.sort(key=lambda term: term.startswith("-"))
        return shown[0] + "".join(f" - {term[1:].lstrip()}" if term[0] == "-" else f" + {term}" for term in shown[1:])

    def _product(self, expression: sympy.Mul, plain: Callable[[sympy.Mul], str]) -> str:
        factors = [part for factor in expression.args for part in sympy.Mul.make_args(factor)]
        operands = sorted(filter(_rank, factors), key=_rank) or list(filter(_is_measure, factors))
        if not operands:
            return plain(expression)
        sign, scale = _signed([factor for factor in factors if factor not in operands])
        top, bottom = sympy.fraction(scale, exact=True)
        if bottom != 1 and (top == 1 or self._divides_last(operands)):
            return sign + self._quotient(self._joined(top, operands), bottom)
        return sign + self._joined(scale, operands)

    def _joined(self, scale: sympy.Expr, operands: list[sympy.Expr]) -> str:
        return self.times.join(map(self._factor, operands if scale == 1 else [scale, *operands]))

    def _factor(self, factor: sympy.Expr) -> str:
        return self.brackets.format(self._print(factor)) if factor.is_Add else self._print(factor)

    def _divides_last(self, operands: list[sympy.Expr]) -> bool:
        """Whether to write 2*gap(x)/t, not 2/t*gap(x)."""
        return not any(_rank(operand) or operand.is_Add for operand in operands)

    def _quotient(self, top: str, bottom: sympy.Expr) -> str:
        shown = self._print(bottom)
        return f"{top}/({shown})" if bottom.is_Add or bottom.is_Mul else f"{top}/{shown}"


class _Text(_PaperOrder, StrPrinter):
    times, brackets = "*", "({})"

    def _print_Add(self, expression: sympy.Add, order: str | None = None) -> str:
        return self._sum(expression, super()._print_Add)

    def _print_Mul(self, expression: sympy.Mul) -> str:
        return self._product(expression, super()._print_Mul)

    def _print_Pow(self, expression: sympy.Pow, rational: bool = False) -> str:
        if _rank(expression) == 1 and expression.exp == -1:
            return f"inv({self._print(expression.base)})"
        return super()._print_Pow(expression, rational)

    def _print_Derivative(self, expression: sympy.Derivative) -> str:
        return "x" + "'" * expression.derivative_count if expression.expr == words.x else str(expression)

    def _print_Equality(self, equation: sympy.Equality) -> str:
        return f"{self._print(equation.lhs)} = {self._print(equation.rhs)}"


class _Latex(_PaperOrder, LatexPrinter):
    times, brackets = r"\, ", r"\left({}\right)"

    def _print_Add(self, expression: sympy.Add, order: str | None = None) -> str:
        return self._sum(expression, super()._print_Add)

    def _print_Mul(self, expression: sympy.Mul) -> str:
        return self._product(expression, super()._print_Mul)

    def _print_Pow(self, expression: sympy.Pow) -> str:
        if _rank(expression) == 1:
            return rf"\left[{self._print(expression.base)}\right]^{{{expression.exp}}}"
        return super()._print_Pow(expression)

    def _print_Derivative(self, expression: sympy.Derivative) -> str:
        if expression.expr != words.x:
            return super()._print_Derivative(expression)
        return {1: r"\dot x", 2: r"\ddot x"}.get(expression.derivative_count, f"x^{{({expression.derivative_count})}}")

    def _divides_last(self, operands: list[sympy.Expr]) -> bool:
        return False

    def _quotient(self, top: str, bottom: sympy.Expr) -> str:
        return rf"\frac{{1}}{{{self._print(bottom)}}}\, {top}"

    def _print_Symbol(self, symbol: sympy.Symbol, style: str = "plain") -> str:
        if symbol == words.x_star:
            return r"x_\star"
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", symbol.name):
            return rf"\mbox{{{escape(symbol.name)}}}"
        shown = super()._print_Symbol(symbol, style)
        return rf"\mathrm{{{shown}}}" if re.fullmatch(r"[A-Za-z]{2,}", shown) else shown


def text(expression: sympy.Basic) -> str:
    return _Text().doprint(expression)


def latex(expression: sympy.Basic) -> str:
    return _Latex().doprint(expression)


def is_long(number: sympy.Rational) -> bool:
    return bool(max(abs(number.p), number.q) > _LONGEST)


def shortened(expression: sympy.Expr) -> sympy.Expr:
    """An expression for display only, with six digits of each long fraction."""
    return expression.xreplace({n: sympy.Float(n, 6) for n in expression.atoms(sympy.Rational) if is_long(n)})


def escape(words_of_user: str) -> str:
    """Text that LaTeX typesets as it stands."""
    return "".join(_ESCAPES.get(character, character) for character in " ".join(words_of_user.split()))


def aligned(*lines: str) -> str:
    """Lines of LaTeX mathematics, one below the other, for use in math mode."""
    return r"\begin{aligned}" + r" \\ ".join(f"&{line}" for line in lines) + r"\end{aligned}"


def display(*lines: str) -> str:
    """Lines of LaTeX mathematics as one block for a notebook."""
    return f"$${aligned(*lines)}$$"


def prose(words_of_user: str) -> str:
    """Text for use among the lines of `display`."""
    return rf"\text{{{escape(words_of_user)}}}"
