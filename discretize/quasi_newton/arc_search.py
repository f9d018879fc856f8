"""A direction, a path and a search, put together as a solver."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from flows._xla.reductions import any_of, dot
from flows.language.printing import display, latex, prose
from flows.metrics.secant import unit_step
from flows.numeric.objective import Objective
from flows.status import Status

from ..execution.interface import Iterate
from .assembly import Assembled, choose
from .direction import Pair, RobustDirection
from .paths import Arc, Line, Past, Path
from .rounding import Extent
from .wolfe import MAX_TRIALS, ArcWolfe, Found

# What a step tries, in turn, until a search succeeds.
_BENT, _STRAIGHT, _STEEPEST = range(3)
_BENT_TRIALS = 8


class _Memory(NamedTuple):
    metric: Any
    past: Past
    decrease: jax.Array  # of f over the last step; infinite if unknown
    extent: Extent


class _Attempt(NamedTuple):
    following: jax.Array
    d: jax.Array
    d_dot: jax.Array
    found: Found


class ArcSearch(Assembled):
    """Searches along `path` from `direction`. If that fails it tries a straight line, and then restarts downhill."""

    def __init__(self, direction: RobustDirection, path: Path, search: ArcWolfe) -> None:
        self.direction, self.path, self.search = direction, path, search
        for name, kind in ("direction", RobustDirection), ("path", Path), ("search", ArcWolfe):
            if not isinstance(getattr(self, name), kind):
                raise TypeError(f"{name} must be an instance of {kind.__name__}, got {getattr(self, name)!r}")

    @property
    def name(self) -> str:  # type: ignore[override]
        return "robust_bfgs" if isinstance(self.path, Line) else "arc_bfgs"

    def start(self, objective: Objective, x0: jax.Array) -> Iterate:
        value, gradient = objective.value_and_grad(x0)
        zero, zeros = jnp.zeros_like(value), jnp.zeros_like(x0)
        past = Past(Pair(zeros, zeros, zero, zero), zero, zero)
        memory = _Memory(
            self.direction.metric.start(objective, x0, gradient), past, zero + jnp.inf, Extent.at(x0, value)
        )
        nothing = Iterate(x0, value, gradient, jnp.int32(Status.RUNNING.code), jnp.int32(1), memory, {}, False)
        return nothing._replace(
            details=self._details(objective, _Attempt(jnp.int32(0), zeros, zeros, Found.nothing(nothing)), past)
        )

    def step(self, objective: Objective, iterate: Iterate) -> Iterate:
        x, value, gradient, memory = iterate.x, iterate.value, iterate.gradient, iterate.memory
        metric = self.direction.metric
        solve = metric.operator(memory.metric).solve
        d = -solve(gradient)
        d_dot, products = self.path.bend(functools.partial(objective.hvp, x), solve, gradient, d, memory.past)
        # Expect the decrease of the last step again. Near a minimiser that is more than a full step can give.
        expected = 2.02 * memory.decrease / -dot(gradient, d)

        def attempt(last: _Attempt) -> _Attempt:
            kind = last.following
            directions = jnp.where(kind == _STEEPEST, -unit_step(gradient) * gradient, d), (kind == _BENT) * d_dot
            length = jnp.where((kind < _STEEPEST) & (expected > 0) & (expected < 1), expected, 1)
            most = jnp.where(kind == _BENT, _BENT_TRIALS, MAX_TRIALS)
            found = self.search.search(objective, iterate, memory.extent, self.path, directions, length, most)
            return _Attempt(kind + 1, *directions, found._replace(trials=last.found.trials + found.trials))

        def unfinished(last: _Attempt) -> jax.Array:
            return ~(last.found.accepted | last.found.unbounded | iterate.settled) & (last.following <= _STEEPEST)

        stay = _Attempt(
            jnp.where(any_of(d_dot != 0), _BENT, _STRAIGHT).astype(jnp.int32), d, 0 * d, Found.nothing(iterate)
        )
        end = jax.lax.while_loop(unfinished, attempt, stay)
        moved, unbounded = end.found.accepted, end.found.unbounded
        evaluations = iterate.evaluations + end.found.trials + products
        settled = iterate.settled | (~moved & ~unbounded & memory.extent.is_settled(value, gradient, d))
        failure = jnp.where(unbounded, Status.DIVERGED.code, Status.SEARCH_FAILED.code)
        code = jnp.where(moved | settled, Status.RUNNING.code, failure).astype(jnp.int32)
        end = choose(moved, end, stay)

        new = end.found
        past = Past(
            self.direction.pair(new.x - x, new.gradient - gradient, memory.past.pair), new.length, dot(gradient, end.d)
        )
        details = self._details(objective, end, past)
        learned = metric.update(metric.restart(memory.metric, gradient, details["restarted"]), *past.pair[:2])
        decrease = jnp.where(value - new.value > memory.extent.noise(value, past.pair.s), value - new.value, jnp.inf)
        memory = _Memory(learned, past, decrease, memory.extent.including(new.x, new.value))
        return Iterate(new.x, new.value, new.gradient, code, evaluations, memory, details, settled)

    def _details(self, objective: Objective, attempt: _Attempt, past: Past) -> dict[str, jax.Array]:
        *_, a, stretch = self.path.at(objective, attempt.found.length, attempt.d, attempt.d_dot)
        return {
            "a": a,
            "d": stretch * attempt.d,
            "d_dot": stretch * attempt.d_dot,
            "bent": attempt.found.accepted & (attempt.following == _BENT + 1),
            "restarted": attempt.following == _STEEPEST + 1,
            "gamma": past.pair.gamma,
            "scale": past.pair.scale,
            "trials": attempt.found.trials,
        }

    def compare(self, f: Callable[..., Any], x0: Any, steps: int, *, args: Any = ()) -> Any:
        """Each step's path against the flow x' = −E⁻¹∇f, with that step's E."""
        from .arc_comparison import compare_arcs

        return compare_arcs(self, f, x0, steps, args)

    def _repr_latex_(self) -> str:
        path = latex(self.path.formulas()[0]).replace("d_{dot}", r"\dot d")
        return display(r"d = -E_k^{-1} \nabla f(x_k)", f"x_{{k+1}} - x_k = {path}", prose(repr(self)))


def arc_bfgs(metric: Any = "bfgs", *, estimate: str = "difference", when: str = "early", **numbers: Any) -> ArcSearch:
    """Robust BFGS that searches along `flows.arc`. With `metric="lbfgs"` it takes O(mn) memory.

    `estimate`, `when` and `clip` go to `Arc`; `m`, `M` and `scale` to `RobustDirection`; `c1` and `c2` to `ArcWolfe`.
    """
    return ArcSearch(RobustDirection(metric), Arc(estimate, when), ArcWolfe()).with_params(**numbers)


def robust_bfgs(metric: Any = "bfgs", **numbers: Any) -> ArcSearch:
    """`arc_bfgs` with a straight path."""
    return ArcSearch(RobustDirection(metric), Line(), ArcWolfe()).with_params(**numbers)
