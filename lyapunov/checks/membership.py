"""A function class's inequalities, tested on the points that a trajectory visited."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import sympy

from flows.language.vocabulary import gap, grad, x_star
from flows.numeric.evaluation import Evaluator
from flows.numeric.objective import Objective

from ..classes import KAPPA_ASSUMPTION, FunctionClass, p, q
from ..published.formulation import PAPER
from .minimiser import EPS, Minimiser
from .rounding import Disturb, slot_values, template, with_rounding

_SPREAD = 32  # all pairs are tested among this many points; beyond them, neighbours and pairs with x*
_CLEAR = 1e6  # a ratio is reported only from quantities this far above their rounding


@dataclass(frozen=True, repr=False)
class Observed:
    """The best constants that the visited points allow, or None where they are too close to x* to tell."""

    function_class: FunctionClass
    failed: tuple[str, ...]
    gamma: float | None  # at most this
    L: float | None  # at least this
    kappa: float | None  # at most this

    @property
    def holds(self) -> bool:
        return not self.failed

    def __repr__(self) -> str:
        found = {"gamma <=": self.gamma, "L >=": self.L, "kappa <=": self.kappa}
        constants = ", ".join(f"{name} {value:.6g}" for name, value in found.items() if value is not None)
        verdict = "fit" if self.holds else "contradict"
        lines = [f"The visited points {verdict} {self.function_class!r}; they show {constants or 'no constants'}."]
        return "\n    ".join([*lines, *self.failed])


class _Visited(NamedTuple):
    """The last row of each array is for x*."""

    objective: Objective
    best: Minimiser
    numbers: np.ndarray
    points: jax.Array
    gaps: jax.Array
    gradients: jax.Array
    steepness: float


@dataclass(frozen=True)
class _Inequalities:
    parts: tuple[sympy.Expr, ...]

    def __call__(self, shared: _Visited, row: dict[str, jax.Array], disturb: Disturb) -> jax.Array:
        objective, best, numbers, points, gaps, gradients, steepness = shared
        known = slot_values(numbers) | {x_star: disturb(x_star, best.x, best.x_error)}
        for point in (p, q):
            index = row[point.name]
            x_noise = best.x_noise + best.x_error + EPS * jnp.max(jnp.abs(points[index]))
            f_noise = best.f_noise + EPS * jnp.abs(gaps[index]) + x_noise * jnp.linalg.norm(gradients[index])
            known[point] = disturb(point, points[index], x_noise)
            known[gap(point)] = disturb(gap(point), gaps[index], f_noise)
            known[grad(point)] = disturb(grad(point), gradients[index], steepness * x_noise)
        evaluate = Evaluator(objective, known, f_star=best.value)
        return jnp.stack([jnp.asarray(evaluate(part), float) for part in self.parts])


@jax.jit
def _gradients(objective: Objective, points: jax.Array) -> jax.Array:
    return jax.lax.map(objective.grad, points)


def observe(
    function_class: FunctionClass, objective: Objective, points: np.ndarray, values: np.ndarray, best: Minimiser
) -> Observed:
    count = len(points)
    points, gaps = np.vstack([points, best.x]), np.append(values - best.value, 0.0)
    gradients = np.asarray(_gradients(objective, points))
    first, second = _pairs(count)
    gamma, L, kappa = _constants(points, gaps, gradients, best)
    names = list(function_class.inequalities)
    whole, numbers = template(sympy.Tuple(*function_class.inequalities.values()))
    shared = _Visited(
        objective, best, numbers, jnp.asarray(points), jnp.asarray(gaps), jnp.asarray(gradients), L or 0.0
    )
    slack, rounding = with_rounding(_Inequalities(whole.args), shared, {"p": first, "q": second}, points.shape[1])
    failed = []
    for name, column, noise in zip(names, slack.T, rounding.T, strict=True):
        if (broken := np.flatnonzero(~(column >= -noise))).size:
            row = broken[np.argmin(column[broken])]
            involved = [first[row], second[row]] if function_class.inequalities[name].has(q) else [first[row]]
            where = " and ".join("x*" if index == count else f"point {index}" for index in involved)
            failed.append(f"{_explained(name, function_class)} fails by {-column[row]:.3g} at {where}")
    return Observed(function_class, tuple(failed), gamma, L, kappa)


def _explained(name: str, function_class: FunctionClass) -> str:
    if name == KAPPA_ASSUMPTION and function_class.is_built_in:
        return f"{name} of {PAPER}, <∇f, x − x*> >= kappa·(f − f*),"
    return name


def _pairs(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Index pairs in both orders. The index `count` is x*."""
    visited, spread = np.arange(count), np.unique(np.linspace(0, count - 1, _SPREAD).astype(int))
    across = np.triu_indices(len(spread), 1)
    first = np.concatenate([visited, visited[:-1], spread[across[0]]])
    second = np.concatenate([np.full(count, count), visited[1:], spread[across[1]]])
    return np.concatenate([first, second]), np.concatenate([second, first])


def _constants(
    points: np.ndarray, gaps: np.ndarray, gradients: np.ndarray, best: Minimiser
) -> tuple[float | None, float | None, float | None]:
    """The largest gamma, the least L and the largest kappa that the points allow."""

    def length(vectors: np.ndarray) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))

    def extreme(
        choose: Callable[[np.ndarray], float], top: np.ndarray, bottom: np.ndarray, usable: np.ndarray
    ) -> float | None:
        return float(choose(top[usable] / bottom[usable])) if usable.any() else None

    errors, resolution = points - best.x, _CLEAR * (best.x_noise + best.x_error + EPS * np.abs(points).max(axis=1))
    distance, secant = length(errors), np.einsum("ij,ij->i", gradients, errors)
    clear = (distance > resolution) & (gaps > _CLEAR * best.f_noise)
    moves = np.concatenate([length(np.diff(points, axis=0)), distance])
    changes = np.concatenate([length(np.diff(gradients, axis=0)), length(gradients - gradients[-1])])
    return (
        extreme(np.min, np.minimum(2 * secant, 4 * gaps), distance**2, clear),
        extreme(np.max, changes, moves, moves > np.concatenate([resolution[1:], resolution])),
        extreme(np.min, secant, gaps, clear),
    )
