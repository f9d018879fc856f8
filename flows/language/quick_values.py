"""Exact values of rational coefficients without SymPy's arithmetic, which would take longer than a short run."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache

import sympy

from .floats import fraction
from .irrationals import is_arithmetic
from .kinds_of_values import Number

_OPERATIONS: dict[type, Callable[..., Fraction | int]] = {
    sympy.Add: sum,
    sympy.Mul: math.prod,
    sympy.Min: min,
    sympy.Max: max,
}


@lru_cache(maxsize=4096)
def is_quick(node: sympy.Basic) -> bool:
    """Whether a node is made of symbols and rationals by arithmetic, `Min` and `Max`."""
    if is_arithmetic(node) or node.func in _OPERATIONS:
        return all(map(is_quick, node.args))
    return bool(node.is_Rational or node.is_Symbol)


def quick_value(node: sympy.Basic, numbers: Mapping[sympy.Symbol, Number]) -> Fraction | int:
    if node.is_Symbol:
        value = numbers[node]
        return fraction(value) if isinstance(value, float) else value
    if node.is_Rational:
        return node.p if node.q == 1 else Fraction(node.p, node.q)
    if node.is_Pow:
        return Fraction(quick_value(node.base, numbers)) ** node.exp.p
    return _OPERATIONS[node.func]([quick_value(part, numbers) for part in node.args])
