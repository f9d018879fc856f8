"""A candidate Lyapunov function."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import sympy

from discretize.sequences import scalar_symbols, unify
from flows.language.algebra import Kind, parse, require
from flows.language.parameters import bind, substitute
from flows.language.printing import display, latex, text
from flows.language.vocabulary import Vector, t, x0, x_star


class Energy:
    """A scalar that should shrink along a flow or a run.

    As an expression it uses `gap`, `grad`, `dot`, `norm` and `x_star`: over `x`, `x.diff(t)` and `t` for a flow,
    and over `xs[k]`, `xs[k - 1]`, the method's other sequences and `k` for a method. As a JAX function it takes
    one `lyapunov.State`.
    """

    def __init__(
        self,
        energy: sympy.Expr | Callable[[Any], Any],
        params: Mapping[Any, Any] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        self.expression: sympy.Expr | None = None  # with exact numbers in place of the parameters
        self.function: Callable[[Any], Any] | None = None
        if callable(energy) and not isinstance(energy, sympy.Basic):
            if params:
                raise ValueError("params belong to a symbolic energy; let the function hold its own numbers")
            self.function = energy
        else:
            expression = unify(parse(energy, "energy"))
            require(expression, Kind.SCALAR, "an energy")
            symbols = scalar_symbols(expression) - {t, x0, x_star}
            if params is None:
                params = {symbol: symbol for symbol in symbols if not isinstance(symbol, Vector)}
            self.expression = substitute(expression, bind(symbols, params))
        self.name = name

    @classmethod
    def from_exact(cls, expression: sympy.Expr) -> Self:
        """An expression that the library built itself, which needs no checks and has no limit on its size."""
        energy = cls(sympy.S.Zero)
        energy.expression = expression
        return energy

    def _rounded(self) -> sympy.Expr:
        assert self.expression is not None
        long = (number for number in self.expression.atoms(sympy.Rational) if max(abs(number.p), number.q) > 9999)
        return self.expression.xreplace({number: sympy.Float(number, 6) for number in long})

    def __repr__(self) -> str:
        formula = getattr(self.function, "__name__", "a function") if self.function else text(self._rounded())
        return formula if self.name is None else f"{self.name}: {formula}"

    def _repr_latex_(self) -> str | None:
        return None if self.function else display(f"V = {latex(self._rounded())}")


def as_energy(energy: Any) -> Energy:
    return energy if isinstance(energy, Energy) else Energy(energy)
