"""An objective together with what is known about it."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from .._xla.alignment import aligned
from ..numeric.arrays import ObjectiveFunction, PyTree
from ..numeric.precision import double_precision, is_eager


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, repr=False, eq=False)
class Problem:
    """An objective f(x) = function(x, *data), with a start and what is known about it. Pass it wherever f goes.

    A constant that is unknown, or does not exist, is None.

    Attributes:
        function: A JAX function of x and the data.
        data: Its further arguments.
        name: What to call it in print.
        x0: The customary start.
        x_star: The minimiser.
        f_star: The least value.
        mu: The constant of strong convexity.
        L: A Lipschitz constant of the gradient.
        gamma: The constant of strong quasiconvexity.

    Example:
        >>> problem = Problem(lambda x, centre: (x - centre) ** 2, (3.0,), x0=0.0)
        >>> print(problem(problem.x0))
        9.0
    """

    function: ObjectiveFunction
    data: tuple[PyTree, ...]
    name: str = "problem"
    x0: PyTree = None
    x_star: PyTree = None
    f_star: float | None = None
    mu: float | None = None
    L: float | None = None
    gamma: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", jax.tree.map(aligned, self.data))

    @double_precision
    def __call__(self, x: ArrayLike | Sequence[float]) -> ArrayLike:
        """f at `x`, in float64 unless the call is under a JAX transformation."""
        if is_eager():
            return np.float64(np.asarray(self.function(jnp.asarray(x, float), *self.data)))
        return self.function(jnp.asarray(x), *self.data)

    def __repr__(self) -> str:
        known = {name: getattr(self, name) for name in ("mu", "L", "gamma", "f_star")}
        facts = "".join(f", {name}={value:g}" for name, value in known.items() if value is not None)
        return f"{self.name}(n={np.size(self.x0)}{facts})"

    def tree_flatten(self) -> tuple[tuple[PyTree, ...], ObjectiveFunction]:
        return self.data, self.function  # so problems of one kind and size share their compiled code

    @classmethod
    def tree_unflatten(cls, function: ObjectiveFunction, data: tuple[PyTree, ...]) -> "Problem":
        return cls(function, tuple(data))
