"""A member of the class, and a start from which the system fails on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

import discretize
import flows
from flows.flow import Flow

from ..starts import starts_anywhere
from .cycles import Cycle
from .forms import grad_name
from .modes import Mode
from .statement import START, System
from .steps import Steps
from .writing import word_for

if TYPE_CHECKING:
    from flows.trajectory import Trajectory

_SETTLING_STEPS = 600


@dataclass(frozen=True, repr=False, eq=False)
class Counterexample:
    """The minimiser of `f` is 0. A run from rest at `x0` shows the failure, unless `start` holds more keywords."""

    system: Any
    description: str
    f: Callable[[Any], Any]
    x0: np.ndarray
    start: dict[str, Any] = field(default_factory=dict)  # `state` for discretize.run, or `v0` for flows.simulate
    curvature: float | None = None  # of a quadratic
    cycle: np.ndarray | None = None  # the iterates of one period

    @property
    def x_star(self) -> np.ndarray:
        return np.zeros_like(self.x0)

    def run(self, length: Any = 200, **options: Any) -> "Trajectory":
        """Run the method for so many steps, or simulate the flow for so long."""
        if isinstance(self.system, Flow):
            return flows.simulate(self.system, self.f, self.x0, **{"t1": length, **self.start, **options})
        return discretize.run(self.system, self.f, self.x0, **{"steps": length, **self.start, **options})

    def __repr__(self) -> str:
        begin = f"with {', '.join(self.start)} as in .start" if self.start else "at rest"
        if not (self.start or starts_anywhere(self.system)):
            begin = "with its own start"
        return f"Counterexample: {self.description}, from x0 = {np.array2string(self.x0, precision=6)} {begin}"


def describe(witness: Mode | Cycle) -> str:
    if isinstance(witness, Mode):
        return f"the quadratic with curvature {float(witness.curvature):g}"
    return f"a strongly convex function in the plane, with a cycle of period {len(witness.values)}"


def from_mode(owner: Any, system: System, mode: Mode) -> Counterexample:
    curvature = float(mode.curvature)

    def f(x: Any) -> Any:
        return curvature * (x * x).sum() / 2

    state = _besides_x(system, {name: [value] for name, value in zip(system.update, mode.state, strict=True)})
    if mode.from_rest:
        return Counterexample(owner, describe(mode), f, np.ones(1), {}, curvature)
    speed = sum(mode.matrix[0, j] * value for j, value in enumerate(mode.state))
    start: dict[str, Any] = {"v0": np.array([float(speed)])} if system.is_flow else {"state": state}
    return Counterexample(owner, describe(mode), f, np.ones(1), start, curvature)


def from_cycle(owner: Any, system: System, cycle: Cycle) -> Counterexample:
    mu, L = float(cycle.mu), float(cycle.L)
    corners = np.array([corner for corner, _ in cycle.corners(system)], float)
    corners = corners[np.argsort(np.arctan2(corners[:, 1], corners[:, 0]))]

    def f(x: Any) -> Any:
        import jax.numpy as jnp

        return (L * jnp.sum(x**2) - (L - mu) * jnp.sum((x - _project(jnp, corners, x)) ** 2)) / 2

    orbit = np.array([values[system.x] for values in cycle.values], float)
    x0 = _start_at_rest(system, orbit, lambda x: mu * x + (L - mu) * _project(np, corners, x))
    if x0 is not None:
        return Counterexample(owner, describe(cycle), f, x0, cycle=orbit)
    state = _besides_x(system, cycle.values[0])
    return Counterexample(owner, describe(cycle), f, orbit[0], {"state": state}, cycle=orbit)


def _besides_x(system: System, values: Mapping[str, Any]) -> dict[Any, np.ndarray]:
    return {word_for(name): np.array(values[name], float) for name in system.update if name != system.x}


def _project(xp: Any, corners: np.ndarray, x: Any) -> Any:
    """The nearest point of a polygon whose corners are in anticlockwise order. `xp` is NumPy or JAX's."""
    sides, offsets = np.roll(corners, -1, axis=0) - corners, x[..., None, :] - corners
    along = xp.clip((offsets * sides).sum(axis=-1) / (sides**2).sum(axis=-1), 0, 1)
    misses = offsets - along[..., None] * sides
    nearest = xp.take_along_axis(misses, xp.argmin((misses**2).sum(axis=-1), axis=-1)[..., None, None], axis=-2)
    inside = xp.all(sides[:, 0] * offsets[..., 1] >= sides[:, 1] * offsets[..., 0], axis=-1)
    return xp.where(inside[..., None], x, x - nearest[..., 0, :])


def _start_at_rest(system: System, orbit: np.ndarray, grad: Callable[[np.ndarray], np.ndarray]) -> np.ndarray | None:
    """A point from which a run at rest falls into the cycle, found by trying many at once."""
    steps = Steps(system)
    if system.rest is None or not all(map(steps.is_explicit, system.points)):
        return None
    tried = np.outer(np.geomspace(0.5, 50, 32), np.exp(2j * np.pi * np.arange(16) / (16 * len(orbit)))).ravel()
    starts = np.round(np.column_stack([tried.real, tried.imag]), 2)
    # The way in can be chaotic, and then depends on rounding. A start counts only if a close twin stays close.
    starts = np.stack([starts, starts + 1e-7])

    def evaluate(vectors: Any, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        def of(vector: Any) -> np.ndarray:
            return sum((float(c) * values[name] for name, c in vector.items()), np.zeros_like(starts))

        for point, position in steps.points.behind(vectors.values()).items():
            values[grad_name(point)] = grad(of(position))
        return {name: of(vector) for name, vector in vectors.items()}

    state = evaluate(system.rest, {START: starts})
    steady = np.ones(len(tried), bool)
    for _ in range(_SETTLING_STEPS):
        state = evaluate(system.update, state)
        first, twin = state[system.x]
        steady &= np.linalg.norm(first - twin, axis=-1) < 1e-4
        if (arrived := steady & (np.linalg.norm(first - orbit[0], axis=-1) < 1e-6)).any():
            return starts[0, arrived.argmax()]
    return None
