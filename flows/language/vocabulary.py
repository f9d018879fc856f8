"""The words in which flows, recurrences, energies and inequalities are written.

To SymPy they are all commuting scalars. `algebra.kind` tells scalars, vectors and matrices apart.
"""

import sympy
from sympy.printing.printer import Printer

t = sympy.Symbol("t")


class Vector(sympy.Symbol):
    """A named vector. As a parameter it takes a value shaped like x0.

    Args:
        name: How it prints, and its key in `params`.

    Example:
        >>> from flows import Flow, Vector, grad, t, x
        >>> Flow(x.diff(t) + grad(x) + Vector("tilt"), {"tilt": [1.0, 0.0]}).order
        1
    """


class Word(sympy.Function):
    template: str  # LaTeX, with one field per argument

    def diff(self, *symbols: sympy.Symbol | int, **options: bool) -> sympy.Expr:
        # SymPy would answer 0 for a look-alike of t, and the term would vanish from the equation unnoticed.
        for symbol in sympy.Tuple(*symbols).free_symbols:
            refuse_foreign_time(symbol)
        return super().diff(*symbols, **options)

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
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

    def _sympystr(self, printer: Printer) -> str:
        return "x"


x = position(t)
x0 = Vector("x0")
v0 = Vector("v0")
x_star = Vector("x_star")


class grad(Word):
    """`grad(p)` is the vector ∇f(p), the gradient of the objective.

    Args:
        p: The point: any vector expression.

    Example:
        >>> from flows import grad, t, x
        >>> grad(x).diff(t)
        hess(x)*Derivative(x, t)
    """

    nargs = 1
    template = r"\nabla f({})"

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return hess(self.args[0])


class hess(Word):
    """`hess(p)` is the matrix ∇²f(p). Multiply a vector by it, or divide a vector by it.

    Args:
        p: The point: any vector expression.

    Example:
        >>> from flows import Flow, grad, hess, t, x
        >>> Flow(x.diff(t) + grad(x) / hess(x))
        Flow(): x' + inv(hess(x))*grad(x) = 0
    """

    nargs = 1
    template = r"\nabla^2 f({})"


class dgrad(Word):
    """`dgrad(p, u, v)` is the vector ∇³f(p)[u, v]: the derivative of the gradient along directions.

    Args:
        p: The point.
        *directions: One or more vectors. `dgrad(p, u)` equals `hess(p) * u`.

    Example:
        >>> from flows import Flow, dgrad, grad, t, x
        >>> Flow(x.diff(t) + grad(x) + dgrad(x, grad(x), grad(x)) / 12).order
        1
    """

    @property
    def template(self) -> str:  # type: ignore[override]
        """The LaTeX, with one field for each argument."""
        return rf"\nabla^{len(self.args)} f({{}})[" + ", ".join(["{}"] * (len(self.args) - 1)) + "]"


class metric(Word):
    """`metric(p)` is the positive definite matrix B at a point, which `metric=` of a flow or a method supplies.

    Args:
        p: The point.

    Example:
        >>> from flows import Flow, grad, metric, t, x
        >>> Flow(metric(x) * x.diff(t) + grad(x), metric="hessian")
        Flow(): metric(x)*x' + grad(x) = 0
    """

    nargs = 1
    template = "B({})"


class gap(Word):
    """`gap(p)` is the scalar f(p) − f*, for energies and function classes.

    Args:
        p: The point.

    Example:
        >>> import lyapunov
        >>> from flows import gap, t, x
        >>> lyapunov.Energy(t * gap(x))
        t*gap(x)
    """

    nargs = 1
    template = r"\left(f({}) - f_\star\right)"


class dot(Word):
    """`dot(u, v)` is the inner product ⟨u, v⟩.

    Args:
        u: A vector.
        v: A vector.

    Example:
        >>> import lyapunov
        >>> from flows import dot, grad, t, x
        >>> lyapunov.Energy(dot(grad(x), x.diff(t)))
        dot(grad(x), x')
    """

    nargs = 2
    template = r"\left\langle {}, {} \right\rangle"


class norm(Word):
    """`norm(v)` is the Euclidean length |v|, and `norm(v, M)` is sqrt(⟨v, M v⟩).

    Args:
        v: A vector.
        M: A matrix, such as `hess(x)` or `metric(x)`. The default is the identity.

    Example:
        >>> import lyapunov
        >>> from flows import norm, t, x
        >>> lyapunov.Energy(norm(x.diff(t)) ** 2 / 2)
        norm(x')**2/2
    """

    nargs = (1, 2)

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        vector, *weight = map(printer._print, self.args)
        return rf"\left\|{vector}\right\|" + "".join(f"_{{{w}}}" for w in weight) + (f"^{{{exp}}}" if exp else "")
