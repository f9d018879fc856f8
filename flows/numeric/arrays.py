"""The names of the numeric side's values, for annotations."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import jax
import numpy as np

# Any nest of registered containers. Users register their own classes, so no static type describes it.
PyTree: TypeAlias = Any

Array: TypeAlias = jax.Array | np.ndarray  # NumPy in plain Python, and JAX under a transformation
Scalar: TypeAlias = float | jax.Array  # a number, which may be traced
Integer: TypeAlias = int | jax.Array
Flag: TypeAlias = bool | jax.Array
RealLike: TypeAlias = float | Fraction | np.number | Array  # one number as a user may give it

ObjectiveFunction: TypeAlias = Callable[..., jax.typing.ArrayLike]  # f(x, *args), which returns one real number
LinearMap: TypeAlias = Callable[[jax.Array], jax.Array]
