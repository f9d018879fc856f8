"""Expressions as plain text and as LaTeX, the way they are written on paper."""

import re
from collections.abc import Callable

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from . import vocabulary as words

_VECTORS = (words.position, words.Vector, words.grad, words.dgrad, sympy.Indexed, sympy.Derivative)
_MATRICES = (words.hess, words.metric)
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


def _lateness(term: sympy.Expr) -> tuple[bool, int, bool, int, tuple]:
    """High derivatives and recent iterates first, gradients last."""
    order = max((derivative.derivative_count for derivative in term.atoms(sympy.Derivative)), default=0)
    newest = max((entry.indices[0].as_coeff_Add()[0] for entry in term.atoms(sympy.Indexed)), default=0)
    return term.has(words.grad), -order, term.has(*_MATRICES), -newest, sympy.default_sort_key(term)


class _PaperOrder:
    times: str
    brackets: str
    _print: Callable[[sympy.Basic], str]

    def _as_ordered_terms(self, expression: sympy.Expr, order: str | None = None) -> list[sympy.Expr]:
        if _rank(expression) == 2:
            return sorted(expression.args, key=_lateness)
        return sorted(expression.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())

    def _product(self, expression: sympy.Mul, plain: Callable[[sympy.Mul], str]) -> str:
        operands = sorted((factor for factor in expression.args if _rank(factor)), key=_rank)
        if not operands:
            return plain(expression)
        scale = sympy.Mul(*(factor for factor in expression.args if not _rank(factor)))
        negative = all(term.as_coeff_Mul()[0] < 0 for term in sympy.Add.make_args(scale))
        sign = "-" if negative else ""
        scale = -scale if sign else scale
        top, bottom = sympy.fraction(scale)
        if top == 1 and bottom != 1:
            return sign + self._quotient(self.times.join(map(self._factor, operands)), bottom)
        return sign + self.times.join(map(self._factor, operands if scale == 1 else [scale, *operands]))

    def _factor(self, factor: sympy.Expr) -> str:
        return self.brackets.format(self._print(factor)) if factor.is_Add else self._print(factor)

    def _quotient(self, top: str, bottom: sympy.Expr) -> str:
        shown = self._print(bottom)
        return f"{top}/({shown})" if bottom.is_Add or bottom.is_Mul else f"{top}/{shown}"


class _Text(_PaperOrder, StrPrinter):
    times, brackets = "*", "({})"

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


def escape(words_of_user: str) -> str:
    """Text that LaTeX typesets as it stands."""
    return "".join(_ESCAPES.get(character, character) for character in " ".join(words_of_user.split()))


def display(*lines: str) -> str:
    """Lines of LaTeX mathematics as one block for a notebook."""
    return "$$\\begin{aligned}" + r" \\ ".join(f"&{line}" for line in lines) + "\\end{aligned}$$"


def prose(words_of_user: str) -> str:
    """Text for use among the lines of `display`."""
    return rf"\text{{{escape(words_of_user)}}}"
