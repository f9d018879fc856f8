"""Solving a vector equation for one of its vectors."""

import sympy

from .algebra import Kind, combine, kind, linear_terms, reduce_coefficient, tidy
from .printing import text
from .vocabulary import norm


def isolate(residual: sympy.Expr, unknown: sympy.Expr) -> sympy.Expr:
    """Solve `residual = 0` for the linear occurrences of `unknown`. It stays where it is inside a gradient."""
    terms = linear_terms(residual)
    leading = reduce_coefficient(terms.pop(unknown, sympy.S.Zero))
    if leading == 0:
        raise ValueError(f"cannot solve {text(residual)} = 0 for {text(unknown)}: no term is a multiple of it")
    rest = combine(terms)
    lengths = [length for length in leading.atoms(norm) if length.args[0] == unknown]
    if len(lengths) == 1 and not rest.has(unknown):
        return _isolate_with_length(leading, lengths[0], rest, unknown)
    return tidy(-rest / leading)


def _isolate_with_length(leading: sympy.Expr, length: sympy.Expr, rest: sympy.Expr, unknown: sympy.Expr) -> sympy.Expr:
    """Solve c(|u|) M u + rest = 0. The direction of u is known, which leaves one scalar equation for c."""
    matrix_factors, scalar_factors = sympy.sift(
        sympy.Mul.make_args(leading), lambda factor: kind(factor) is Kind.MATRIX, binary=True
    )
    matrix, scale = sympy.Mul(*matrix_factors), sympy.Mul(*scalar_factors)
    direction = -rest / matrix
    weight = length.args[1:]
    size = norm(rest, 1 / matrix) if weight == (matrix,) else norm(direction, *weight)
    # Solving for c rather than 1/c gives a form without cancellation, and without 0/0 at a minimiser.
    c, known = sympy.Dummy("c", positive=True), sympy.Dummy("G", positive=True)
    scalar_equation = c - scale.xreplace({length: known / c})
    roots = []
    if not (scalar_equation.has(unknown) or matrix.has(unknown)):
        try:
            roots = sympy.solve(scalar_equation, c)
        except NotImplementedError:
            roots = []
    probe = dict.fromkeys(scalar_equation.free_symbols, 1)
    roots = [root for root in roots if root.xreplace(probe).evalf(chop=True).is_positive]
    if len(roots) != 1:
        raise ValueError(f"the term {text(leading * unknown)} does not determine {text(unknown)} in closed form")
    return direction / roots[0].xreplace({known: size})
