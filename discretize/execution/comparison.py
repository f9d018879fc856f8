"""How far an iteration is from its flow."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from flows.display.plotting import axes
from flows.flow import Flow, require_flow
from flows.integration.simulation import simulate
from flows.language.parameters import count
from flows.numeric.arrays import ObjectiveFunction, PyTree
from flows.numeric.precision import is_eager
from flows.trajectory import Trajectory

from ..method import Method
from .interface import Solver
from .recurrence_stepper import require_method
from .running import run

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Oscillations(NamedTuple):
    """How often f turns from falling to rising, at the times of the iterates."""

    flow: int
    method: int


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """A run beside the flow that it discretises, as `compare` gives it.

    Attributes:
        ts: The times of the iterates, as far as both the run and the flow got.
        errors: `errors[k]` is the distance from iterate k to the flow at the time `ts[k]`.
        run: The `Trajectory` of the method.
        path: The `Trajectory` of the flow.
        oscillations: How often f turns from falling to rising, as `.flow` and `.method`.

    Example:
        >>> import discretize
        >>> comparison = discretize.compare(discretize.gradient_descent(0.5), lambda x: x**2 / 2, 1.0, steps=2)
        >>> comparison.ts.tolist(), comparison.errors.round(3).tolist()
        ([0.0, 0.5, 1.0], [0.0, 0.107, 0.118])
    """

    ts: np.ndarray
    errors: np.ndarray
    run: Trajectory
    path: Trajectory
    oscillations: Oscillations

    @property
    def success(self) -> bool:
        """Whether both the run and the flow finished."""
        return bool(self.run.success and self.path.success)

    @property
    def max_error(self) -> float:
        """The largest error, or infinity if the run or the flow did not finish."""
        return float(self.errors.max()) if self.success else np.inf

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw the errors against time.

        Args:
            ax: The matplotlib axes to draw on. The default is a new figure.
            **style: Options for `Axes.plot`.

        Returns:
            The axes.
        """
        ax = axes(ax)
        style.setdefault("marker", ".")
        ax.plot(self.ts, np.where(self.errors > 0, self.errors, np.nan), **style)
        scale = "log" if np.any(self.errors > 0) else "linear"
        ax.set(xlabel="t", ylabel="distance from iterate to flow", yscale=scale)
        return ax

    def __repr__(self) -> str:
        if not self.success:
            causes = f"run: {self.run.status}; flow: {self.path.status}"
            return f"Comparison(incomplete after {len(self.ts) - 1} steps; {causes})"
        worst, (flow, method) = int(self.errors.argmax()), self.oscillations
        return f"Comparison(max_error={self.max_error:.3g} at step {worst}; oscillations: flow {flow}, method {method})"


@runtime_checkable
class ComparesItself(Protocol):
    """A solver that follows a new flow at each step, so that no single flow stands for it."""

    def compare(self, f: ObjectiveFunction, x0: PyTree, steps: int, *, args: PyTree = ()) -> Comparison: ...


def compare(
    method: Method | Solver,
    f: ObjectiveFunction,
    x0: PyTree,
    steps: int,
    *,
    flow: Flow | None = None,
    args: PyTree = (),
    v0: PyTree | None = None,
    rtol: float = 1e-10,
) -> Comparison:
    """Run a method, simulate its flow to the times t0 + k·h of the iterates, and measure the distances between them.

    Args:
        method: A `Method`, or a solver such as `arc_bfgs()`.
        f: The objective `f(x, *args)`, written with `jax.numpy`, which returns one real number.
        x0: The start of both: a number, an array or a pytree of arrays.
        steps: How many steps to take.
        flow: The flow to compare with. The default is `method.flow`, or for an arc search the flow of each step.
        args: Further arguments of f. Anything but a tuple is one argument.
        v0: The starting velocity of both, shaped like x0. The default is rest.
        rtol: The relative tolerance of the simulation.

    Returns:
        A `Comparison`. If the run or the flow fails, it covers the part that both got through.

    Raises:
        TypeError: Under `jit`, `vmap` or `grad`, and as `run` and `simulate` do.
        ValueError: If the method has no flow and none is given, and as `run` and `simulate` do.

    Example:
        >>> import discretize
        >>> discretize.compare(discretize.gradient_descent(0.5), lambda x: x**2 / 2, 1.0, steps=2)
        Comparison(max_error=0.118 at step 2; oscillations: flow 0, method 0)
    """
    require_method(method)
    steps = count(steps, "steps")
    if not is_eager():
        raise TypeError("compare works from plain Python; under jit, vmap or grad call run and simulate")
    if flow is None and isinstance(method, ComparesItself):
        return method.compare(f, x0, steps, args=args)
    flow = method.flow if flow is None else flow
    if flow is None:
        raise ValueError(f"{method.name} has no flow of its own; pass flow=")
    require_flow(flow)

    iterates = run(method, f, x0, steps, args=args, v0=v0)
    path = simulate(flow, f, x0, ts=iterates.ts, t0=iterates.ts[0], v0=v0, args=args, rtol=rtol)

    on_run, on_path = flat_points(iterates), flat_points(path)
    shared = int(np.sum(path.ts == iterates.ts[: len(path.ts)]))
    errors = np.linalg.norm(on_run[:shared] - on_path[:shared], axis=1)
    resolution = 100 * rtol * np.abs(on_path).max()
    turns = Oscillations(oscillations(path, resolution), oscillations(iterates, resolution))
    return Comparison(iterates.ts[:shared], errors, iterates, path, turns)


def flat_points(trajectory: Trajectory) -> np.ndarray:
    """The points of a trajectory from plain Python, as the rows of a matrix."""
    assert trajectory.origin is not None
    return next(iter(trajectory.origin.states.values()))


def oscillations(trajectory: Trajectory, resolution: float) -> int:
    """Moves shorter than `resolution`, and changes of f at rounding level, are noise and do not count."""
    change = np.diff(trajectory.values)
    moved = np.abs(np.diff(flat_points(trajectory), axis=0)).max(axis=1) > resolution
    rising = change[moved & (np.abs(change) > 16 * np.spacing(np.abs(trajectory.values[1:])))] > 0
    return int(np.sum(rising[1:] & ~rising[:-1]))
