"""A member of the class, and a start from which the system fails on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import sympy
from flint import fmpq

import discretize
import flows
from discretize.method import Method
from flows.flow import Flow

from ..exact.sampling import constant
from ..exact.successors import is_explicit
from ..kernel.forms import START, Atom, Variable, Vector, queries_behind
from ..kernel.statement import System
from ..translation.to_sympy import word_for
from .breaches import Breach, value_of
from .cycles import Cycle
from .modes import Mode
from .on_a_line import Quadratic
from .starts import starts_anywhere

if TYPE_CHECKING:
    import jax

    from flows.numeric.arrays import Array, ObjectiveFunction, PyTree
    from flows.trajectory import Trajectory

_SETTLING_STEPS = 600

Start: TypeAlias = dict[str, float | np.ndarray | dict[sympy.Expr, np.ndarray]]


@dataclass(frozen=True, repr=False, eq=False)
class Counterexample:
    """The minimiser of `f` is 0. A run from rest at `x0` shows the failure, unless `start` holds more keywords.

    Attributes:
        system: The method or flow.
        description: `f` in words.
        f: The member of the class, as a JAX function.
        x0: The start.
        start: `state` for `discretize.run`, or `v0` and `t0` for `flows.simulate`, where they are needed.
        curvature: That of `f`, if it is a quadratic.
        cycle: The iterates of one period, if the method cycles.
        params: The values of the symbols in `for_all`.
        time: The k or t at which an energy or a bound fails. `check` finds that on such a run.

    Example:
        >>> import discretize, lyapunov
        >>> answer = lyapunov.certify(discretize.gradient_descent(1), lyapunov.StronglyConvex(1, 3))
        >>> answer.counterexample.curvature, answer.counterexample.run(3).xs.ravel().tolist()
        (3.0, [1.0, -2.0, 4.0, -8.0])
    """

    system: Method | Flow
    description: str
    f: "ObjectiveFunction"
    x0: np.ndarray
    start: Start = field(default_factory=dict)
    curvature: float | None = None
    cycle: np.ndarray | None = None
    params: dict[sympy.Symbol, sympy.Expr] = field(default_factory=dict)
    time: float | None = None

    @property
    def x_star(self) -> np.ndarray:
        """The minimiser of `f`."""
        return np.zeros_like(self.x0)

    def run(self, length: float = 200, **options: "PyTree") -> "Trajectory":
        """Run the method for `length` steps, or simulate the flow for so long. `options` go to `run` or `simulate`."""
        given: dict[str, PyTree] = {**self.start}
        if isinstance(self.system, Flow):
            given["t1"] = given.get("t0", 0) + length
            return flows.simulate(self.system, self.f, self.x0, **(given | options))
        given["steps"] = length
        return discretize.run(self.system, self.f, self.x0, **(given | options))

    def __repr__(self) -> str:
        begin = f"with {', '.join(self.start)} as in .start" if self.start else "at rest"
        if not (self.start or starts_anywhere(self.system)):
            begin = "with its own start"
        return f"Counterexample: {self.description}, from x0 = {np.array2string(self.x0, precision=6)} {begin}"


def describe(witness: Mode | Cycle) -> str:
    if isinstance(witness, Mode):
        return str(Quadratic(witness.curvature))
    return f"a strongly convex function in the plane, with a cycle of period {len(witness.values)}"


def from_mode(owner: Method | Flow, system: System, mode: Mode) -> Counterexample:
    curvature, f = float(mode.curvature), Quadratic(mode.curvature)
    state = _besides_x(system, {name: [value] for name, value in zip(system.update, mode.state, strict=True)})
    if mode.from_rest:
        return Counterexample(owner, describe(mode), f, np.ones(1), {}, curvature)
    speed = sum(mode.matrix[0, j] * value for j, value in enumerate(mode.state))
    start: Start = {"v0": np.array([float(speed)])} if system.is_flow else {"state": state}
    return Counterexample(owner, describe(mode), f, np.ones(1), start, curvature)


def from_breach(owner: Method | Flow, system: System, breach: Breach) -> Counterexample:
    trial, member = breach.trial, breach.member
    start: Start = {"t0": float(trial.time)} if system.is_flow and trial.time else {}
    if len(trial.free) > 1 and system.is_flow:
        start["v0"] = np.array(value_of(trial.velocity, breach.values), float)
    elif len(trial.free) > 1:
        start["state"] = _besides_x(system, breach.values)
    curvature = float(member.curvature) if isinstance(member, Quadratic) else None
    x0, time = np.array(breach.values[START], float), float(trial.time) if system.is_flow else int(trial.time)
    return Counterexample(owner, str(member), member, x0, start, curvature, time=time)


def from_cycle(owner: Method | Flow, system: System, cycle: Cycle) -> Counterexample:
    mu, L = float(cycle.mu), float(cycle.L)
    corners = np.array([corner for corner, _ in cycle.corners(system)], float)
    corners = corners[np.argsort(np.arctan2(corners[:, 1], corners[:, 0]))]

    def f(x: "jax.Array") -> "jax.Array":
        import jax.numpy as jnp

        return (L * jnp.sum(x**2) - (L - mu) * jnp.sum((x - _project(jnp, corners, x)) ** 2)) / 2

    orbit = np.array([values[system.x] for values in cycle.values], float)
    x0 = _start_at_rest(system, orbit, lambda x: mu * x + (L - mu) * _project(np, corners, x))
    if x0 is not None:
        return Counterexample(owner, describe(cycle), f, x0, cycle=orbit)
    state = _besides_x(system, cycle.values[0])
    return Counterexample(owner, describe(cycle), f, orbit[0], {"state": state}, cycle=orbit)


def _besides_x(system: System, values: Mapping[Atom, Sequence[fmpq]]) -> dict[sympy.Expr, np.ndarray]:
    return {word_for(name): np.array(values[name], float) for name in system.update if name != system.x}


def _project(xp: ModuleType, corners: np.ndarray, x: "Array") -> np.ndarray:
    """The nearest point of a polygon whose corners are in anticlockwise order. `xp` is NumPy or JAX's."""
    sides, offsets = np.roll(corners, -1, axis=0) - corners, x[..., None, :] - corners
    along = xp.clip((offsets * sides).sum(axis=-1) / (sides**2).sum(axis=-1), 0, 1)
    misses = offsets - along[..., None] * sides
    nearest = xp.take_along_axis(misses, xp.argmin((misses**2).sum(axis=-1), axis=-1)[..., None, None], axis=-2)
    inside = xp.all(sides[:, 0] * offsets[..., 1] >= sides[:, 1] * offsets[..., 0], axis=-1)
    return xp.where(inside[..., None], x, x - nearest[..., 0, :])


def _start_at_rest(system: System, orbit: np.ndarray, grad: Callable[[np.ndarray], np.ndarray]) -> np.ndarray | None:
    """A point from which a run at rest falls into the cycle, found by trying many at once."""
    if system.start is None or not all(map(is_explicit, system.queries)):
        return None
    tried = np.outer(np.geomspace(0.5, 50, 32), np.exp(2j * np.pi * np.arange(16) / (16 * len(orbit)))).ravel()
    starts = np.round(np.column_stack([tried.real, tried.imag]), 2)
    # The way in can be chaotic, and then depends on rounding. A start counts only if a close twin stays close.
    starts = np.stack([starts, starts + 1e-7])

    def evaluate(vectors: Mapping[Variable, Vector], values: dict[Atom, np.ndarray]) -> dict[Atom, np.ndarray]:
        def of(vector: Vector) -> np.ndarray:
            return sum((float(constant(c)) * values[name] for name, c in vector.items()), np.zeros_like(starts))

        for query in queries_behind(vectors.values()):
            values[query] = grad(of(query.position))
        return dict([(START, starts), *((name, of(vector)) for name, vector in vectors.items())])

    state = evaluate(system.start, {START: starts})
    steady = np.ones(len(tried), bool)
    for _ in range(_SETTLING_STEPS):
        state = evaluate(system.update, state)
        first, twin = state[system.x]
        steady &= np.linalg.norm(first - twin, axis=-1) < 1e-4
        if (arrived := steady & (np.linalg.norm(first - orbit[0], axis=-1) < 1e-6)).any():
            return starts[0, arrived.argmax()]
    return None
