"""The grid of a sweep, checked here since compiled code cannot."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import sympy

from ..flow import Flow
from ..language.kinds_of_values import VectorLike
from ..numeric.arrays import Array
from ..numeric.layout import Layout
from .systems import SweptMethod

Axis: TypeAlias = Sequence[VectorLike] | Array
Grid: TypeAlias = Mapping[str, Axis] | Mapping[str | sympy.Symbol, Axis]

MAX_MEMBERS = 10**8
STARTS = ("x0", "v0")


def read_grid(system: Flow | SweptMethod, grid: Grid, layout: Layout) -> dict[str, np.ndarray]:
    """The axes by name. An axis of starts has a flat vector in each row."""
    if not isinstance(grid, Mapping) or not grid:
        raise TypeError(f"grid must map names to lists of values, such as {{'alpha': [1, 2]}}; got {grid!r}")
    axes = {}
    for key, given in grid.items():
        name = str(getattr(key, "name", key))
        if not hasattr(given, "__len__") or isinstance(given, str | Mapping) or not len(given):
            raise ValueError(f"the axis {name} must be a list with at least one value, got {given!r}")
        axes[name] = _read_starts(name, given, layout) if name in STARTS else _read_numbers(name, given, system)
    if (total := math.prod(map(len, axes.values()))) > MAX_MEMBERS:
        raise ValueError(f"the grid has {total} members, and the limit is {MAX_MEMBERS}; sweep it in parts")
    return axes


def _read_starts(name: str, given: Axis, layout: Layout) -> np.ndarray:
    described = f"each entry of the axis {name}"
    if hasattr(given, "shape"):
        return layout.flatten(given, described, leading=1)
    return np.array([layout.flatten(point, described) for point in given])


def _read_numbers(name: str, given: Axis, system: Flow | SweptMethod) -> np.ndarray:
    values = np.asarray(given, float)
    if values.ndim != 1:
        raise ValueError(f"the axis {name} must be a list of numbers, got the shape {values.shape}")
    fractions, zeros = values[values % 1 != 0], values[values == 0]
    for telling in (values.min(), values.max(), *fractions[:1], *zeros[:1]):
        system.with_params(**{name: telling})  # refuses an unknown name or a value out of range
    return values
