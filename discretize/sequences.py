"""The words of recurrences: the iterates `xs[k]`, the counter `k` and the step `h`."""

import sympy

from flows.language.printing import text

k = sympy.Symbol("k", integer=True, nonnegative=True)
h = sympy.Symbol("h", positive=True)
t0 = sympy.Symbol("t0", real=True)
xs = sympy.IndexedBase("x")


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
