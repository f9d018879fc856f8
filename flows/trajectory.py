"""The result of a simulation or a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from .numeric.objective import Objective
from .numeric.outcome import Outcome
from .status import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Origin(NamedTuple):
    """What produced a trajectory, and its states as flat vectors. `check` works from this."""

    system: Any  # the flow or the method
    objective: Objective
    states: Mapping[Any, Any]  # for a flow its state variables; for a method the newest entry of each sequence
    start: Mapping[Any, Any]  # x0 and v0 and, for a method, its whole state at k = 0
    accuracy: tuple[float, float] = (0.0, 0.0)  # rtol and atol of a simulation
    every: int = 1


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, repr=False, eq=False)
class Trajectory(Outcome):
    """Times `ts`, points `xs` (shaped like x0, with time as the first axis) and `values` of f.

    From plain Python the arrays are NumPy and hold only real points. Under `jit`, `vmap` or `grad` their length is
    fixed: `valid` marks the real points, and the rest repeat the last of them.
    """

    ts: Any
    xs: Any
    values: Any
    valid: Any
    code: Any  # `Status.code`
    steps: Any  # iterations, or steps of the ODE solver
    velocities: Any = None  # x', for a flow
    kept: Any = None  # the results of `run(..., keep=)`
    details: Mapping[str, Any] = field(default_factory=dict)  # what a method recorded about each step
    origin: Origin | None = None

    @property
    def x(self) -> Any:
        """The last point."""
        return jax.tree.map(lambda leaf: leaf[-1], self.xs)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays by name, ready for `numpy.savez`. A pytree's leaves become `xs['w']` and so on."""
        named = {name: getattr(self, name) for name in ("ts", "xs", "values", "velocities", "kept", "details")}
        arrays = {} if np.all(self.valid) else {"valid": np.array(self.valid)}
        for name, tree in named.items():
            for path, leaf in jax.tree.leaves_with_path(tree):
                arrays[name + jax.tree_util.keystr(path)] = np.array(leaf)
        return arrays

    def plot(self, ax: "Axes | None" = None, *, kind: str = "auto", **style: Any) -> "Axes":
        """Draw the `"coordinates"` against time, the `"path"` over the contours of f, or the `"convergence"` of f."""
        from .display.trajectory_plots import plot_trajectory

        return plot_trajectory(self, ax, kind, style)

    def __repr__(self) -> str:
        if not isinstance(self.status, Status):
            return f"Trajectory(traced or batched, ts of shape {self.ts.shape})"
        span = f"t from {self.ts[0]:g} to {self.ts[-1]:g}, f from {self.values[0]:.6g} to {self.values[-1]:.6g}"
        return f"Trajectory({np.sum(self.valid)} points, {span}, {self.status})"

    def tree_flatten(self) -> tuple[list[Any], None]:
        return [value for name, value in vars(self).items() if name != "origin"], None

    @classmethod
    def tree_unflatten(cls, _: None, fields: list[Any]) -> "Trajectory":
        return cls(*fields)
