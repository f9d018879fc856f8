"""The result of a simulation or a run."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
import sympy

from .display.trajectory_plots import Curve, plot_curve
from .flow import Flow
from .numeric.arrays import Array, PyTree, Scalar
from .numeric.objective import Objective
from .numeric.outcome import Outcome
from .status import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Origin(NamedTuple):
    """What produced a trajectory, and its states as flat vectors. `check` works from this."""

    system: Any  # the flow, or a method of `discretize`, which this package cannot name
    objective: Objective
    states: Mapping[sympy.Basic, np.ndarray]  # a flow's state variables, or the newest entry of each sequence
    start: Mapping[sympy.Basic, np.ndarray]  # x0 and v0 and, for a method, its whole state at k = 0
    accuracy: tuple[Scalar, Scalar] = (0.0, 0.0)  # rtol and atol of a simulation
    every: int = 1
    # For a simulation: batches of times and states that fill the gaps between the saved ones.
    between: Callable[[], Iterator[tuple[np.ndarray, tuple[np.ndarray, ...]]]] | None = None


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, repr=False, eq=False)
class Trajectory(Outcome):
    """The points that `simulate` or `run` visited, and why it ended.

    From plain Python the arrays are NumPy and hold only real points. Under `jit`, `vmap` or `grad` their length is
    fixed: `valid` marks the real points, and the rest repeat the last of them.

    Attributes:
        ts: The times.
        xs: The points, shaped like x0 with time as a new first axis. `x` is the last.
        values: f at each time.
        valid: Which rows are real.
        code: The `Status.code`. Read it through `status` and `success`.
        steps: The iterations, or the steps of the ODE solver.
        velocities: x' at each time, for a flow.
        kept: The results of `run(..., keep=)`.
        details: What a method recorded about each step, by name.
        origin: What produced it, for `lyapunov.check`. It does not pass through a JAX transformation.

    Example:
        >>> import flows
        >>> path = flows.simulate(flows.gradient_flow(), lambda x: x**2 / 2, 1.0, ts=[0, 1, 2])
        >>> path.xs.round(3), path.success
        (array([1.   , 0.368, 0.135]), True)
    """

    ts: np.ndarray
    xs: PyTree
    values: np.ndarray
    valid: np.ndarray
    code: int | Array
    steps: int | Array
    velocities: PyTree | None = None
    kept: PyTree | None = None
    details: Mapping[str, np.ndarray] = field(default_factory=dict)
    origin: Origin | None = None

    @property
    def x(self) -> PyTree:
        """The last point."""
        return jax.tree.map(lambda leaf: leaf[-1], self.xs)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Plain arrays by name, ready for `numpy.savez`. A pytree's leaves become `xs['w']` and so on.

        Example:
            >>> import flows
            >>> list(flows.simulate(flows.gradient_flow(), lambda x: x**2 / 2, 1.0, t1=1).to_arrays())
            ['ts', 'xs', 'values', 'velocities']
        """
        named = {name: getattr(self, name) for name in ("ts", "xs", "values", "velocities", "kept", "details")}
        arrays = {} if np.all(self.valid) else {"valid": np.array(self.valid)}
        for name, tree in named.items():
            for path, leaf in jax.tree.leaves_with_path(tree):
                arrays[name + jax.tree_util.keystr(path)] = np.array(leaf)
        return arrays

    def plot(self, ax: "Axes | None" = None, *, kind: str = "auto", **style: object) -> "Axes":
        """Draw the trajectory.

        Args:
            ax: The matplotlib axes to draw on. By default they are those of a new figure.
            kind: "coordinates" draws the first eight against time, "path" the points over the contours of f, and
                "convergence" the values of f. "auto" picks these for one, two and more variables.
            **style: They go to matplotlib's `plot`. For "convergence", `f_star=` is subtracted from f.

        Returns:
            The axes.

        Raises:
            ValueError: `kind` is unknown, or does not suit the points that were saved.

        Example:
            >>> import flows
            >>> flows.simulate(flows.gradient_flow(), lambda x: x**2 / 2, 1.0, t1=1).plot().get_xlabel()
            't'
        """
        points = np.concatenate([np.reshape(leaf, (len(leaf), -1)) for leaf in jax.tree.leaves(self.xs)], axis=1)
        curve = Curve(self.ts, points, self.values)
        if self.origin is not None:
            system, objective = self.origin.system, self.origin.objective
            curve = curve._replace(label=system.name, discrete=not isinstance(system, Flow), objective=objective)
        return plot_curve(curve, ax, kind, style)

    def __repr__(self) -> str:
        if not isinstance(self.status, Status):
            return f"Trajectory(traced or batched, ts of shape {self.ts.shape})"
        span = f"t from {self.ts[0]:g} to {self.ts[-1]:g}, f from {self.values[0]:.6g} to {self.values[-1]:.6g}"
        return f"Trajectory({np.sum(self.valid)} points, {span}, {self.status})"

    def tree_flatten(self) -> tuple[list[PyTree], None]:
        return [value for name, value in vars(self).items() if name != "origin"], None

    @classmethod
    def tree_unflatten(cls, _: None, fields: list[PyTree]) -> "Trajectory":
        return cls(*fields)
