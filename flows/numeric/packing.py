"""Parameter values as data for compiled code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import sympy

from ..language import vocabulary as words
from ..language.coefficients import delicate_parts, exact_float, is_condition
from ..language.parameters import Params, is_traced, refuse_symbols
from ..language.quick_values import Number
from .arrays import Array, Scalar
from .layout import Layout


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Parts:
    expressions: tuple[sympy.Basic, ...]


class Packed(NamedTuple):
    scalars: Array  # the parameters, and then the values of `parts`
    vectors: tuple[jax.Array, ...]
    parts: _Parts


class ParamsWithParts(dict[sympy.Symbol, Any]):
    """Traced parameters that bring the values of their `delicate_parts` with them, as those of a sweep's members do."""

    def __init__(self, params: Params, parts: Mapping[sympy.Basic, jax.Array]) -> None:
        super().__init__(params)
        self.parts = parts


def pack(params: Params, layout: Layout, formulas: tuple[sympy.Basic, ...]) -> Packed:
    """The parameters, with exact values for those coefficients of the formulas that floats could get wrong.

    A coefficient that holds a traced parameter is left to the compiled code, unless the parameters bring it.
    """
    refuse_symbols(params)
    scalars = [v if is_traced(v) else float(v) for s, v in params.items() if not isinstance(s, words.Vector)]
    vectors = tuple(layout.flatten(v, s.name) for s, v in params.items() if isinstance(s, words.Vector))
    concrete = {s: v for s, v in params.items() if not (isinstance(s, words.Vector) or is_traced(v))}
    values: Sequence[Scalar]
    if isinstance(params, ParamsWithParts):
        parts, values = _Parts(tuple(params.parts)), list(params.parts.values())
    else:
        parts, values = _exact_parts(formulas, tuple(concrete), *concrete.values())
    library = np if len(concrete) == len(scalars) and not isinstance(params, ParamsWithParts) else jnp
    # They are JAX's arrays by the time that compiled code reads them.
    return Packed(library.asarray([*scalars, *values], layout.dtype), cast(tuple[jax.Array, ...], vectors), parts)


def unpack(symbols: tuple[sympy.Symbol, ...], packed: Packed) -> dict[sympy.Basic, Array | Scalar]:
    scalars, vectors = iter(packed.scalars), iter(packed.vectors)
    known = {symbol: next(vectors if isinstance(symbol, words.Vector) else scalars) for symbol in symbols}
    parts = zip(packed.parts.expressions, scalars, strict=True)
    return known | {part: value != 0 if is_condition(part) else value for part, value in parts}


@lru_cache(maxsize=1024, typed=True)  # a float equals the Fraction of its bits, but stands for another number
def _exact_parts(
    formulas: tuple[sympy.Basic, ...], symbols: tuple[sympy.Symbol, ...], *numbers: Number
) -> tuple[_Parts, list[float]]:
    params = dict(zip(symbols, numbers, strict=True))
    found = {
        part: value for part in delicate_parts(formulas, symbols) if (value := exact_float(part, params)) is not None
    }
    return _Parts(tuple(found)), list(found.values())
