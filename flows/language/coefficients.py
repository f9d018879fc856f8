"""The parts of formulas that depend on parameters alone, computed exactly so that a run has the numbers of a proof."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import sympy

from .algebra import Kind, kind
from .kinds_of_values import Number
from .parameters import substitute
from .quick_values import is_quick, quick_value
from .vocabulary import t


@lru_cache(maxsize=1024)
def delicate_parts(formulas: tuple[sympy.Basic, ...], symbols: tuple[sympy.Symbol, ...]) -> tuple[sympy.Basic, ...]:
    """The largest parts in the scalar parameters alone in which floats could cancel, or take another branch."""
    scalars = {symbol for symbol in symbols if not _changes(symbol)}

    def parts(node: sympy.Basic) -> Iterator[sympy.Basic]:
        if isinstance(node, sympy.Expr | sympy.logic.boolalg.Boolean) and node.free_symbols <= scalars:
            if not _is_monomial(node):
                yield node
        else:
            for operand in _operands(node):
                yield from parts(operand)

    return tuple(dict.fromkeys(parts(sympy.Tuple(*formulas))))


def _operands(node: sympy.Basic) -> tuple[sympy.Basic, ...]:
    """What `evaluation` computes a node from, which is where it looks for a known value."""
    if (accurate := accurate_form(node)) != node:
        return (accurate,)
    if node.is_Add:
        return gathered_terms(node)
    if node.is_Mul and kind(node) is Kind.VECTOR:
        scale, others = sympy.sift(node.args, lambda factor: kind(factor) is Kind.SCALAR, binary=True)
        return sympy.Mul(*scale), *others
    if isinstance(node, sympy.Piecewise | sympy.Min | sympy.Max) and len(node.args) > 1:
        return node.args[0], node.func(*node.args[1:])
    return () if isinstance(node, sympy.Indexed) else node.args


@lru_cache(maxsize=4096)
def accurate_form(node: sympy.Basic) -> sympy.Basic:
    """An equal node that floats compute better, or the node itself."""
    if isinstance(node, sympy.Rel):
        return _solved_for_counter(node)
    if node.is_Add and len(node.args) == 2:
        constant, rest = node.as_coeff_Add()
        size, power = rest.as_coeff_Mul()
        if isinstance(power, sympy.exp) and constant == -size:  # exp(u) − 1 cancels for a small u
            return size * sympy.tanh(power.exp / 2) * (power + 1)
    return node


def _solved_for_counter(condition: sympy.Rel) -> sympy.Basic:
    """a·k + b ≤ 0 as a comparison of whole numbers, since 3·0.1 exceeds 0.3 in floats."""
    counters = [symbol for symbol in condition.free_symbols if _is_counter(symbol)]
    if not counters or isinstance(condition.rhs, sympy.floor | sympy.ceiling) or condition.has(sympy.Indexed):
        return condition
    k, difference = counters[0], condition.lhs - condition.rhs
    if not difference.is_polynomial(k):
        return condition
    a, b = difference.diff(k), difference.xreplace({k: sympy.S.Zero})
    if _changes(a) or _changes(b) or b == 0 or (a.is_Integer and b.is_Integer):
        return condition

    def is_negative(slope: sympy.Expr, constant: sympy.Expr) -> sympy.Basic:
        bound = sympy.ceiling(-constant / abs(slope), evaluate=False)
        return sympy.Lt(sympy.sign(slope) * k, bound, evaluate=False)

    # Only strict comparisons are used, since they are rightly false where a = b = 0 makes the bound 0/0.
    below, above = is_negative(a, b), is_negative(-a, -b)
    strict = {"<": below, ">": above, "!=": sympy.Or(below, above, evaluate=False)}
    if condition.rel_op in strict:
        return strict[condition.rel_op]
    return sympy.Not(strict[condition.negated.rel_op], evaluate=False)


@lru_cache(maxsize=4096)
def gathered_terms(total: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """The terms of a sum, with those that change alike put together: a·k − b·k + a − 1 has (a − b)·k and a − 1."""
    if kind(total) is not Kind.SCALAR:
        return total.args
    groups: dict[sympy.Expr, list[sympy.Expr]] = {}
    for term in total.args:
        changing, fixed = sympy.sift(sympy.Mul.make_args(term), _changes, binary=True)
        groups.setdefault(sympy.Mul(*changing), []).append(sympy.Mul(*fixed))
    gathered = tuple(changing * sympy.Add(*fixed) for changing, fixed in groups.items())
    return total.args if total in gathered else gathered


def _changes(factor: sympy.Expr) -> bool:
    """Whether a factor holds the time, the counter k or a vector."""
    return any(symbol == t or kind(symbol) is Kind.VECTOR or _is_counter(symbol) for symbol in factor.free_symbols)


def _is_counter(symbol: sympy.Symbol) -> bool:
    return bool(symbol.name == "k" and symbol.is_integer)


def _is_monomial(node: sympy.Basic) -> bool:
    """Whether a node is a product of powers, which floats get right to their last digits."""
    if node.is_Mul or (node.is_Pow and node.exp.is_Rational):
        return all(map(_is_monomial, node.args))
    return bool(node.is_Atom)


def exact_float(part: sympy.Basic, numbers: Mapping[sympy.Symbol, Number]) -> float | None:
    """The float nearest to a part's exact value, or 0 or 1 for a condition. None if it has no finite value."""
    try:
        if is_quick(part):
            return float(quick_value(part, numbers))
        value = substitute(part, dict(numbers))
        return float(bool(value) if is_condition(part) else value)
    except (ArithmeticError, TypeError, ValueError):
        return None


def is_condition(part: sympy.Basic) -> bool:
    return not isinstance(part, sympy.Expr)
