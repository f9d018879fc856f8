"""An inequality that a theorem needs, decided exactly and worded from the same relation."""

import operator
from dataclasses import dataclass
from functools import cache, cached_property

import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from .symbols import Values

_COMPARISONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">=": operator.ge, ">": operator.gt}


@dataclass(frozen=True)
class Hypothesis:
    """A relation between a quantity, on the left, and its bound. For rational values it has one square root at most."""

    relation: sympy.Rel
    source: str = ""  # what the paper calls it
    also_shows: tuple[sympy.Symbol, ...] = ()  # the symbols whose values a reader could not guess

    def holds(self, values: Values) -> bool | None:
        """None if a symbol has no value, or a side divides by zero."""
        if not all(symbol in values and values[symbol].is_Rational for symbol in self.symbols):
            return None
        quantity, bound = (side.xreplace(values) for side in self.relation.args)
        # SymPy would compare a root in floating point. u·|u| keeps the order, and makes it rational.
        rational, root = (quantity - bound).as_coeff_Add()
        margin = _signed_square(rational) + _signed_square(root)
        return _COMPARISONS[self.relation.rel_op](margin.p, 0) if margin.is_Rational else None

    @cached_property
    def symbols(self) -> set[sympy.Symbol]:
        return self.relation.free_symbols | set(self.also_shows)

    def failure(self, values: Values) -> str:
        """The relation, with the numbers that break it."""
        quantity, bound = self.relation.args
        shown = {in_words(quantity) if len(quantity.free_symbols) <= 3 else "the left side": quantity}
        if not bound.is_Rational:
            shown["the bound"] = bound
        shown |= {symbol.name: symbol for symbol in self.also_shows}
        numbers = ", ".join(f"{name} = {float(formula.xreplace(values)):.6g}" for name, formula in shown.items())
        source = f", which is {self.source}" if self.source else ""
        return f"{in_words(self.relation)}{source}, but {numbers}"


def _signed_square(term: sympy.Expr) -> sympy.Expr:
    """u·|u|, for a rational multiple of a square root."""
    coefficient, root = term.as_coeff_Mul()
    return coefficient * abs(coefficient) * root**2


class _Words(StrPrinter):
    def _as_ordered_terms(self, expression: sympy.Expr, order: str | None = None) -> list[sympy.Expr]:
        return sorted(expression.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())

    def _print_Pow(self, expression: sympy.Pow, rational: bool = False) -> str:
        base = self.parenthesize(expression.base, PRECEDENCE["Pow"])
        return {sympy.S.Half: f"√{base}", 2: f"{base}²"}.get(expression.exp) or super()._print_Pow(expression)

    def _print_Relational(self, relation: sympy.Rel) -> str:
        sign = "=" if relation.is_Equality else relation.rel_op
        return f"{self._print(relation.lhs)} {sign} {self._print(relation.rhs)}"


@cache
def in_words(formula: sympy.Basic) -> str:
    """A formula in scalars as a message shows it, such as `momentum < √2/2`."""
    return _Words().doprint(formula).replace("*", "·").replace("-", "−")
