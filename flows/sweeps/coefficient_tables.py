"""The coefficients that `run` and `simulate` compute exactly, for every member of a grid.

Exact arithmetic takes longer than a member does. So all are computed in floats, with a bound on their error, and
only those that the bound leaves in doubt are computed again.
"""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import scipy.special
import sympy

from ..language.coefficients import exact_float
from ..language.parameters import Params, is_symbolic
from ..numeric.evaluation import SAME_NAME, SPELT_OUT

_ROUNDING = 2 * np.finfo(float).eps
_ENOUGH = 1e-12  # as a relative error

_IN_PAIRS: dict[type[sympy.Basic], Callable[..., np.ndarray]] = {
    sympy.Add: np.add,
    sympy.Mul: np.multiply,
    sympy.Min: np.minimum,
    sympy.Max: np.maximum,
    sympy.And: np.minimum,
    sympy.Or: np.maximum,
}
_FUNCTIONS: dict[type[sympy.Basic], Callable[..., np.ndarray]] = {
    getattr(sympy, name): getattr(np, name) for name in SAME_NAME.split()
} | {
    sympy.Pow: np.power,
    sympy.Abs: np.abs,
    sympy.ceiling: np.ceil,
    sympy.Mod: np.mod,
    sympy.Heaviside: np.heaviside,
    sympy.erf: scipy.special.erf,
    sympy.erfc: scipy.special.erfc,
    sympy.gamma: scipy.special.gamma,
    sympy.loggamma: scipy.special.gammaln,
    sympy.sinc: lambda u: np.sinc(u / np.pi),
    sympy.Not: lambda holds: 1 - holds,
}
_RELATIONS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


class _Estimate(NamedTuple):
    value: np.ndarray  # 0 or 1 for a condition
    error: np.ndarray  # infinite where nothing is known


def table_of(part: sympy.Basic, params: Params, axes: Mapping[str, np.ndarray]) -> np.ndarray:
    """A part's values, with a dimension for each axis. That has length 1 if the part does not depend on the axis."""
    part = part.xreplace({s: value for s, value in params.items() if is_symbolic(value) and s.name not in axes})
    columns = {}
    for symbol in part.free_symbols:
        values = axes[symbol.name] if symbol.name in axes else np.array(float(params[symbol]))
        columns[symbol] = values.reshape([-1 if name == symbol.name else 1 for name in axes])
    shape = np.broadcast_shapes((1,) * len(axes), *(column.shape for column in columns.values()))

    with np.errstate(all="ignore"):
        value, error = _estimate(part, columns)
        doubtful = np.isinf(error) | (error > _ENOUGH * np.abs(value))
    table = np.broadcast_to(value, shape).astype(float)

    places = {name: i for i, name in enumerate(axes)}
    for place in np.argwhere(np.broadcast_to(doubtful, shape)):
        numbers = {s: float(axes[s.name][place[places[s.name]]]) if s.name in axes else params[s] for s in columns}
        if (exact := exact_float(part, numbers)) is not None:
            table[tuple(place)] = exact
    return table


def _estimate(node: sympy.Basic, columns: Mapping[sympy.Symbol, np.ndarray]) -> _Estimate:
    def of(part: sympy.Basic) -> _Estimate:
        return _estimate(part, columns)

    if node.is_Integer or isinstance(node, sympy.logic.boolalg.BooleanAtom):
        return _Estimate(np.array(float(node) if node.is_Integer else float(bool(node))), np.array(0.0))
    if node.is_Atom:
        value = columns[node] if node.is_Symbol else np.array(float(node))
        return _Estimate(value, _ROUNDING * np.abs(value))
    if isinstance(node, sympy.Rel):
        gap, error = _through(np.subtract, of(node.lhs), of(node.rhs))
        holds = _RELATIONS[node.rel_op](gap, 0).astype(float)
        return _Estimate(holds, np.where(np.abs(gap) > error, 0, np.inf))
    if isinstance(node, sympy.Piecewise):
        value, error = np.array(np.nan), np.array(0.0)
        for branch, condition in reversed(node.args):
            chosen, (holds, doubt) = of(branch), of(condition)
            value = np.where(holds, chosen.value, value)
            error = np.where(np.isinf(doubt), np.inf, np.where(holds, chosen.error, error))
        return _Estimate(value, error)
    if node.func in SPELT_OUT:
        return of(SPELT_OUT[node.func](*node.args))
    if node.func in _IN_PAIRS:
        return functools.reduce(functools.partial(_through, _IN_PAIRS[node.func]), map(of, node.args))
    if node.func in _FUNCTIONS:
        return _through(_FUNCTIONS[node.func], *map(of, node.args))
    return _Estimate(np.array(np.nan), np.array(np.inf))


def _through(function: Callable[..., np.ndarray], *operands: _Estimate) -> _Estimate:
    """The error is the function's own rounding, and how far it moves as each operand moves within its error."""
    values = [operand.value for operand in operands]
    value = function(*values)
    error = np.fmax(_ROUNDING * np.abs(value), 0)
    for i, (centre, radius) in enumerate(operands):
        for end in (centre - radius, centre + radius):
            moved = function(*values[:i], end, *values[i + 1 :])
            undefined = np.isnan(moved) & np.isnan(value) & np.isfinite(radius)  # well outside the domain
            error = error + np.where(undefined, 0, np.abs(moved - value)) + np.where(np.isinf(radius), np.inf, 0)
    return _Estimate(value, np.where(np.isnan(error), np.inf, error))
