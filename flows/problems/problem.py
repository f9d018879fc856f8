"""An objective together with what is known about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._xla.alignment import aligned
from ..numeric.precision import double_precision, is_eager


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, repr=False, eq=False)
class Problem:
    """`function(x, *data)` with a start. A constant that is unknown, or does not exist, is None."""

    function: Callable[..., Any]
    data: tuple[Any, ...]
    name: str = "problem"
    x0: Any = None
    x_star: Any = None
    f_star: float | None = None
    mu: float | None = None  # strong convexity
    L: float | None = None  # Lipschitz constant of the gradient
    gamma: float | None = None  # strong quasiconvexity

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", jax.tree.map(aligned, self.data))

    @double_precision
    def __call__(self, x: Any) -> Any:
        if is_eager():
            return np.float64(self.function(jnp.asarray(x, float), *self.data))
        return self.function(jnp.asarray(x), *self.data)

    def __repr__(self) -> str:
        known = {name: getattr(self, name) for name in ("mu", "L", "gamma", "f_star")}
        facts = "".join(f", {name}={value:g}" for name, value in known.items() if value is not None)
        return f"{self.name}(n={np.size(self.x0)}{facts})"

    def tree_flatten(self) -> tuple[tuple[Any, ...], Callable[..., Any]]:
        return self.data, self.function  # so problems of one kind and size share their compiled code

    @classmethod
    def tree_unflatten(cls, function: Callable[..., Any], data: tuple[Any, ...]) -> "Problem":
        return cls(function, tuple(data))
