"""How far an iteration is from its flow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from flows.display.plotting import axes
from flows.flow import Flow, require_flow
from flows.integration.simulation import simulate
from flows.language.parameters import count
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
    """`errors[k]` is the distance from iterate k to the flow at the time `ts[k]`."""

    ts: np.ndarray
    errors: np.ndarray
    run: Trajectory
    path: Trajectory
    oscillations: Oscillations

    @property
    def success(self) -> bool:
        return bool(self.run.success and self.path.success)

    @property
    def max_error(self) -> float:
        """The largest error, or infinity if the run or the flow did not finish."""
        return float(self.errors.max()) if self.success else np.inf

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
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


def compare(
    method: Method | Solver,
    f: Callable[..., Any],
    x0: Any,
    steps: int,
    *,
    flow: Flow | None = None,
    args: Any = (),
    v0: Any = None,
    rtol: float = 1e-10,
) -> Comparison:
    """Run the method, and simulate `method.flow` (or `flow`) to the times t0 + k·h of its iterates."""
    require_method(method)
    steps = count(steps, "steps")
    if not is_eager():
        raise TypeError("compare works from plain Python; under jit, vmap or grad call run and simulate")
    if flow is None and hasattr(method, "compare"):
        return method.compare(f, x0, steps, args=args)
    flow = getattr(method, "flow", None) if flow is None else flow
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
    assert trajectory.origin is not None
    return next(iter(trajectory.origin.states.values()))


def oscillations(trajectory: Trajectory, resolution: float) -> int:
    """Moves shorter than `resolution`, and changes of f at rounding level, are noise and do not count."""
    change = np.diff(trajectory.values)
    moved = np.abs(np.diff(flat_points(trajectory), axis=0)).max(axis=1) > resolution
    rising = change[moved & (np.abs(change) > 16 * np.spacing(np.abs(trajectory.values[1:])))] > 0
    return int(np.sum(rising[1:] & ~rising[:-1]))
