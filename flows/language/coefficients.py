"""The parts of formulas that depend on parameters alone, computed exactly so that a run has the numbers of a proof."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import lru_cache

import sympy

from .accurate_forms import accurate_form, changes, whole, with_pairs_joined
from .algebra import Kind, kind
from .kinds_of_values import Number
from .parameters import substitute
from .quick_values import is_quick, quick_value

_LARGEST_WHOLE = 2**53  # that floats hold along with all below it


@lru_cache(maxsize=1024)
def delicate_parts(formulas: tuple[sympy.Basic, ...], symbols: tuple[sympy.Symbol, ...]) -> tuple[sympy.Basic, ...]:
    """The largest parts in the scalar parameters alone in which floats could cancel, or take another branch."""
    scalars = {symbol for symbol in symbols if not changes(symbol)}

    def parts(node: sympy.Basic) -> Iterator[sympy.Basic]:
        is_fixed = isinstance(node, sympy.Expr | sympy.logic.boolalg.Boolean) and node.free_symbols <= scalars
        if is_fixed and (isinstance(node, whole) or not node.has(whole)):  # SymPy cannot compute with a `whole`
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
def gathered_terms(total: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """The terms of a sum, with those that change alike put together: a·k − b·k + a − 1 has (a − b)·k and a − 1."""
    if kind(total) is not Kind.SCALAR:
        return total.args
    groups: dict[sympy.Expr, list[sympy.Expr]] = {}
    for term in total.args:
        changing, fixed = sympy.sift(sympy.Mul.make_args(term), changes, binary=True)
        groups.setdefault(sympy.Mul(*changing), []).append(sympy.Mul(*fixed))
    gathered = tuple(changing * sympy.Add(*fixed) for changing, fixed in groups.items())
    return with_pairs_joined(total.args if total in gathered else gathered)


def _is_monomial(node: sympy.Basic) -> bool:
    """Whether a node is a product of powers, which floats get right to their last digits."""
    if node.is_Mul or (node.is_Pow and node.exp.is_Rational):
        return all(map(_is_monomial, node.args))
    return bool(node.is_Atom)


def exact_float(part: sympy.Basic, numbers: Mapping[sympy.Symbol, Number]) -> float | None:
    """The float nearest to a part's exact value, or 0 or 1 for a condition. None if it has no finite value."""
    try:
        if is_condition(part):
            return float(bool(substitute(part, dict(numbers))))
        if not isinstance(part, whole):
            return float(_exact(part, numbers))
        value, *weights = (_exact(weight, numbers) for weight in part.args)
        scale = math.lcm(*(weight.denominator for weight in weights))
        return float(value * scale if all(abs(int(scale * w)) <= _LARGEST_WHOLE for w in weights) else value)
    except (ArithmeticError, TypeError, ValueError):
        return None


def _exact(part: sympy.Expr, numbers: Mapping[sympy.Symbol, Number]) -> Fraction | int:
    if is_quick(part):
        return quick_value(part, numbers)
    value = sympy.Rational(substitute(part, dict(numbers)))
    return Fraction(value.p, value.q)


def is_condition(part: sympy.Basic) -> bool:
    return not isinstance(part, sympy.Expr)
