"""The words of recurrences: the iterates `xs[k]`, the counter `k` and the step `h`."""

from collections.abc import Iterable

import sympy

from flows.language.printing import text

k = sympy.Symbol("k", integer=True, nonnegative=True)
h = sympy.Symbol("h", positive=True)
t0 = sympy.Symbol("t0", real=True)
xs = sympy.IndexedBase("x")


def fresh_step(taken: Iterable[sympy.Symbol]) -> sympy.Symbol:
    """The symbol h, or another for the step if a parameter has that name."""
    names = {symbol.name for symbol in taken}
    return sympy.Symbol(next(name for name in ("h", "dt", "h_step") if name not in names), positive=True)


def offset(entry: sympy.Indexed) -> int:
    """j, for an entry y[k + j]."""
    distance = entry.indices[0] - k
    if len(entry.indices) != 1 or not distance.is_Integer:
        raise ValueError(f"the index of {text(entry)} must be k plus or minus a whole number")
    return int(distance)


def shift(expression: sympy.Basic, steps: int) -> sympy.Basic:
    """The same expression, `steps` iterations later."""
    return expression.xreplace({k: k + steps})


def unify(expression: sympy.Expr) -> sympy.Expr:
    """Read a user's own k and sequences as ours, whatever assumptions they were given."""
    counters = {symbol: k for symbol in expression.atoms(sympy.Symbol, sympy.Idx) if str(symbol) == "k"}
    return expression.xreplace(counters).replace(
        lambda node: isinstance(node, sympy.Indexed), lambda entry: sympy.IndexedBase(entry.base.name)[entry.indices]
    )


def scalar_symbols(expression: sympy.Basic) -> set[sympy.Symbol]:
    """The free symbols of an expression, without its sequences and k."""
    entries = expression.atoms(sympy.Indexed)
    return expression.free_symbols - {
        k,
        *entries,
        *(entry.base.label for entry in entries),
    }
