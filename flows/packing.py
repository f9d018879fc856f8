"""Parameter values as data for compiled code."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import sympy

from . import vocabulary as words
from .layout import Layout
from .parameters import Params, is_traced


def pack(params: Params, layout: Layout) -> tuple[Any, tuple[Any, ...]]:
    """Parameter values as data for compiled code: one array of the scalars, and the vectors."""
    scalars = [v if is_traced(v) else float(v) for s, v in params.items() if not isinstance(s, words.Vector)]
    vectors = tuple(layout.flatten(v, s.name) for s, v in params.items() if isinstance(s, words.Vector))
    library: Any = jnp if any(type(value) is not float for value in scalars) else np
    return library.asarray(scalars, layout.dtype), vectors


def unpack(symbols: tuple[sympy.Symbol, ...], packed: tuple[Any, tuple[Any, ...]]) -> dict[sympy.Basic, Any]:
    scalars, vectors = iter(packed[0]), iter(packed[1])
    return {symbol: next(vectors if isinstance(symbol, words.Vector) else scalars) for symbol in symbols}
