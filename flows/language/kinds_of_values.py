"""Names for the types of the values that equations take. JAX and NumPy are named here only for type checkers."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Protocol, TypeAlias, Union

import sympy

if TYPE_CHECKING:
    import jax
    import numpy as np

Number: TypeAlias = int | float | Fraction
"""A finite real in plain Python."""

Scalar: TypeAlias = Union[Number, "jax.Array"]
"""A checked number, or the tracer that stands for one under `jit`, `vmap` or `grad`."""

NumberLike: TypeAlias = Union[Scalar, Decimal, sympy.Number, "np.number", "np.ndarray"]
"""A real number as a user may give it. An array has no axes."""

NumberOrFormula: TypeAlias = NumberLike | sympy.Expr
"""A number, or a symbol or a formula in symbols that stands for many numbers."""

Equation: TypeAlias = sympy.Expr | sympy.Equality
"""An `Eq`, or an expression that equals zero."""

VectorLike: TypeAlias = NumberLike | list | tuple | dict | None
"""The value of a `Vector`: an array, or a pytree in JAX's sense, shaped like x0."""

ParamValue: TypeAlias = NumberOrFormula | VectorLike
"""The value of a scalar or of a `Vector`, as a user may give it."""

GivenParams: TypeAlias = Mapping[sympy.Symbol, ParamValue] | Mapping[str, ParamValue]
"""A `params=` argument: values by symbol or by name."""


class MetricObject(Protocol):
    """A `flows.metrics.Metric`, which the symbolic side only carries."""

    @property
    def has_history(self) -> bool: ...


MetricLike: TypeAlias = str | MetricObject | NumberLike | list | Callable[["jax.Array"], "jax.typing.ArrayLike"]
"""A `metric=` argument: a name such as "hessian", a `Metric`, a matrix, or a function of x that returns a matrix."""
