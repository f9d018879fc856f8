"""The words in which flows, recurrences, energies and inequalities are written.

To SymPy they are all commuting scalars. `flows.algebra` tells scalars, vectors and matrices apart.
"""

from typing import Any

import sympy

t = sympy.Symbol("t")


class Vector(sympy.Symbol):
    """A named vector. As a parameter it takes a value shaped like x0."""


class Word(sympy.Function):
    template: str  # LaTeX, with one field per argument

    def diff(self, *symbols: Any, **options: Any) -> sympy.Expr:
        # SymPy would answer 0 for a look-alike of t, and the term would vanish from the equation unnoticed.
        for symbol in sympy.Tuple(*symbols).free_symbols:
            refuse_foreign_time(symbol)
        return super().diff(*symbols, **options)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        body = self.template.format(*map(printer._print, self.args))
        return body if exp is None else rf"\left({body}\right)^{{{exp}}}"


def refuse_foreign_time(symbol: sympy.Basic) -> None:
    if str(symbol) == "t" and symbol != t:
        raise ValueError(
            "your own Symbol('t') has assumptions, so it is not the flow's time; use `from flows import t`"
        )


class position(Word):
    nargs = 1
    template = "x"

    def _sympystr(self, printer: Any) -> str:
        return "x"


x = position(t)
x0 = Vector("x0")
v0 = Vector("v0")
x_star = Vector("x_star")


class grad(Word):
    """The gradient of the objective at a point."""

    nargs = 1
    template = r"\nabla f({})"

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return hess(self.args[0])


class hess(Word):
    """The Hessian of the objective at a point. Multiply it by a vector, or divide a vector by it."""

    nargs = 1
    template = r"\nabla^2 f({})"


class dgrad(Word):
    """The derivative of the gradient at a point along one or more directions: `dgrad(p, u, v)` is ∇³f(p)[u, v]."""

    @property
    def template(self) -> str:  # type: ignore[override]
        return rf"\nabla^{len(self.args)} f({{}})[" + ", ".join(["{}"] * (len(self.args) - 1)) + "]"


class metric(Word):
    """The positive definite matrix B at a point, supplied by `Flow(..., metric=)`."""

    nargs = 1
    template = "B({})"


class gap(Word):
    """f(p) − f*, for energies and function classes."""

    nargs = 1
    template = r"\left(f({}) - f_\star\right)"


class dot(Word):
    """The inner product of two vectors."""

    nargs = 2
    template = r"\left\langle {}, {} \right\rangle"


class norm(Word):
    """`norm(v)` is the Euclidean length, and `norm(v, M)` is sqrt(<v, M v>)."""

    nargs = (1, 2)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        vector, *weight = map(printer._print, self.args)
        return rf"\left\|{vector}\right\|" + "".join(f"_{{{w}}}" for w in weight) + (f"^{{{exp}}}" if exp else "")
