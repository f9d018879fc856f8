"""The words in which a bound is written: `C` for a constant to be minimised, and `total` for a sum or an integral."""

from typing import NamedTuple

import sympy

from discretize.sequences import unify
from flows.language.algebra import Kind, parse, require
from flows.language.vocabulary import Word

C = sympy.Symbol("C", positive=True)


class total(Word):
    """On the left of a bound: the sum of a scalar over all k ≥ 0, or its integral over all t ≥ t0.

    >>> import discretize, lyapunov
    >>> from flows import gap, grad, norm, x0
    >>> claim = lyapunov.total(norm(grad(discretize.xs[discretize.k])) ** 2) <= lyapunov.C * gap(x0)
    >>> lyapunov.certify(discretize.gradient_descent(1), lyapunov.Smooth(1), bound=claim).constant < 2.001
    True
    """

    nargs = 1
    template = r"\operatorname{{total}}\left({}\right)"


class Sides(NamedTuple):
    """A bound says: now + total(summand) <= right."""

    now: sympy.Expr
    summand: sympy.Expr
    right: sympy.Expr


def read_sides(bound: sympy.Rel) -> Sides:
    if not isinstance(bound, sympy.LessThan | sympy.GreaterThan):
        raise TypeError(f"bound must be an inequality with <= or >=, such as gap(x) <= C * R / t**2; got {bound!r}")
    if bound.has(sympy.Integral, sympy.Sum):
        raise ValueError("in a bound, write a sum over all k or an integral from t0 as lyapunov.total(...)")
    left, right = (unify(parse(side, "bound")) for side in (bound.lts, bound.gts))
    left, right = (side.xreplace({s: C for s in side.free_symbols if str(s) == "C"}) for side in (left, right))
    for side in (left, right):
        require(side, Kind.SCALAR, "each side of a bound")
    if left.has(C) or right.has(total):
        raise ValueError("in a bound, total(...) belongs on the smaller side and C on the larger")
    now, summand = sympy.S.Zero, sympy.S.Zero
    for term in sympy.Add.make_args(left):
        scale, rest = term.as_independent(total, as_Add=False)
        if not term.has(total):
            now += term
        elif isinstance(rest, total) and not rest.args[0].has(total) and not _varies(scale):
            summand += scale * rest.args[0]
        else:
            raise ValueError("total(...) may only be multiplied by a constant; put any other factor inside it")
    return Sides(now, summand, right)


def _varies(scale: sympy.Expr) -> bool:
    return any(type(symbol) is not sympy.Symbol or symbol.name in ("k", "t") for symbol in scale.free_symbols)
