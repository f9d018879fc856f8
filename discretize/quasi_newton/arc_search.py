"""A direction, a path and a search, put together as a solver."""

import functools
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import sympy

from flows._xla.reductions import any_of, dot
from flows.language.printing import display, prose
from flows.metrics import BFGS, LBFGS
from flows.metrics.secant import unit_step
from flows.numeric.arrays import ObjectiveFunction, PyTree, RealLike
from flows.numeric.objective import Objective
from flows.status import Status

from ..execution.interface import Iterate
from ..execution.running import run
from . import rules
from .assembly import Assembled, choose
from .direction import BlendedPair, RobustDirection
from .paths import Arc, Line, Past, SearchPath
from .rounding import Extent
from .wolfe import MAX_TRIALS, ArcWolfe, Course, Found
from .workings import line, work_out

if TYPE_CHECKING:
    from .arc_comparison import ArcComparison

# What a step tries, in turn, until a search succeeds.
_BENT, _STRAIGHT, _STEEPEST = range(3)
_BENT_TRIALS = 8


class _Memory(NamedTuple):
    metric: PyTree
    past: Past
    decrease: jax.Array  # of f over the last step; infinite if unknown
    extent: Extent


class _Attempt(NamedTuple):
    """One search."""

    next_kind: jax.Array  # the kind after its own
    d: jax.Array
    d_dot: jax.Array
    found: Found  # with the trials of the searches before it


class ArcSearch(Assembled):
    """A solver that searches along a path from a direction.

    If the search fails, the step tries a straight line, and then restarts along −∇f.

    Args:
        direction: A `RobustDirection`, which gives d = −E⁻¹∇f and updates E.
        path: An `Arc` or a `Line`.
        search: An `ArcWolfe`, which finds a point of the path.

    Raises:
        TypeError: An argument is not such a part.

    Example:
        >>> from discretize.quasi_newton import ArcSearch, ArcWolfe, Line, RobustDirection
        >>> ArcSearch(RobustDirection(), Line(), ArcWolfe(c2=0.9))
        robust_bfgs(metric='bfgs', m=1e-10, M=1e+10, c1=0.0001, c2=0.9)
    """

    direction: RobustDirection
    path: SearchPath
    search: ArcWolfe

    def __check_init__(self) -> None:
        for name, kind in ("direction", RobustDirection), ("path", SearchPath), ("search", ArcWolfe):
            if not isinstance(getattr(self, name), kind):
                wanted = "Arc or Line" if kind is SearchPath else kind.__name__
                raise TypeError(f"{name} must be an instance of {wanted}, got {getattr(self, name)!r}")

    @property
    def name(self) -> str:  # type: ignore[override]
        """`"robust_bfgs"` if the path is a line, and otherwise `"arc_bfgs"`."""
        return "robust_bfgs" if isinstance(self.path, Line) else "arc_bfgs"

    def start(self, objective: Objective, x0: jax.Array) -> Iterate:
        value, gradient = objective.value_and_grad(x0)
        zero, zeros = jnp.zeros_like(value), jnp.zeros_like(x0)
        memory = _Memory(
            metric=self.direction.metric.start(objective, x0, gradient),
            past=Past(BlendedPair(zeros, zeros, zero, zero), zero, zero),
            decrease=zero + jnp.inf,
            extent=Extent.at(x0, value),
        )
        first = Iterate(x0, value, gradient, jnp.int32(Status.RUNNING.code), jnp.int32(1), memory, {}, False)
        no_attempt = _Attempt(jnp.int32(_BENT), zeros, zeros, Found.nothing(first))
        return first._replace(details=self._details(objective, no_attempt, memory.past.pair))

    def step(self, objective: Objective, iterate: Iterate) -> Iterate:
        memory: _Memory = iterate.memory

        # The direction, and how the path bends away from it.
        operator = self.direction.metric.operator(memory.metric)
        d = work_out(objective, {rules.gradient: iterate.gradient, rules.B: operator}, rules.DIRECTION)(rules.d)
        hessian = functools.partial(objective.hvp, iterate.x)
        d_dot, hessian_products = self.path.bend(hessian, operator.solve, iterate.gradient, d, memory.past)

        # Search until a point passes.
        first_kind = jnp.where(any_of(d_dot != 0), _BENT, _STRAIGHT).astype(jnp.int32)
        stay = _Attempt(first_kind, d, 0 * d, Found.nothing(iterate))
        last = self._search_in_turn(objective, iterate, d, d_dot, stay)
        moved, unbounded = last.found.accepted, last.found.unbounded
        evaluations = iterate.evaluations + last.found.trials + hessian_products
        end = choose(moved, last, stay)

        # Staying is no failure if the full step promises nothing above rounding.
        nothing_to_gain = memory.extent.is_settled(iterate.value, iterate.gradient, d)
        settled = iterate.settled | (~moved & ~unbounded & nothing_to_gain)
        failure = jnp.where(unbounded, Status.DIVERGED.code, Status.SEARCH_FAILED.code)
        code = jnp.where(moved | settled, Status.RUNNING.code, failure).astype(jnp.int32)

        # Learn from the step.
        memory = self._memory_after(objective, iterate, end)
        details = self._details(objective, end, memory.past.pair)
        return Iterate(end.found.x, end.found.value, end.found.gradient, code, evaluations, memory, details, settled)

    def _search_in_turn(
        self, objective: Objective, iterate: Iterate, d: jax.Array, d_dot: jax.Array, stay: _Attempt
    ) -> _Attempt:
        memory: _Memory = iterate.memory
        # Expect the decrease of the last step again. Near a minimiser that is more than a full step can give.
        expected_length = 2.02 * memory.decrease / -dot(iterate.gradient, d)

        def attempt(last: _Attempt) -> _Attempt:
            kind = last.next_kind
            starts_short = (kind < _STEEPEST) & (expected_length > 0) & (expected_length < 1)
            course = Course(
                self.path,
                d=jnp.where(kind == _STEEPEST, -unit_step(iterate.gradient) * iterate.gradient, d),
                d_dot=(kind == _BENT) * d_dot,
                first_length=jnp.where(starts_short, expected_length, 1),
                most_trials=jnp.where(kind == _BENT, _BENT_TRIALS, MAX_TRIALS),
            )
            found = self.search.search(objective, iterate, memory.extent, course)
            return _Attempt(kind + 1, course.d, course.d_dot, found._replace(trials=last.found.trials + found.trials))

        def needs_another(last: _Attempt) -> jax.Array:
            return ~(last.found.accepted | last.found.unbounded | iterate.settled) & (last.next_kind <= _STEEPEST)

        return jax.lax.while_loop(needs_another, attempt, stay)

    def _memory_after(self, objective: Objective, start: Iterate, end: _Attempt) -> _Memory:
        memory: _Memory = start.memory
        metric, new = self.direction.metric, end.found
        pair = self.direction.pair(objective, new.x - start.x, new.gradient - start.gradient, memory.past.pair)
        metric_used = metric.restart(memory.metric, start.gradient, _was(end, _STEEPEST))
        decrease = start.value - new.value
        return _Memory(
            metric=metric.update(metric_used, pair.s, pair.z),
            past=Past(pair, new.length, dot(start.gradient, end.d)),
            decrease=jnp.where(decrease > memory.extent.noise(start.value, pair.s), decrease, jnp.inf),
            extent=memory.extent.including(new.x, new.value),
        )

    def _details(self, objective: Objective, attempt: _Attempt, pair: BlendedPair) -> dict[str, jax.Array]:
        place = self.path.at(objective, attempt.found.length, attempt.d, attempt.d_dot)
        return {
            "a": place.a,
            "d": place.stretch * attempt.d,
            "d_dot": place.stretch * attempt.d_dot,
            "bent": attempt.found.accepted & _was(attempt, _BENT),
            "restarted": _was(attempt, _STEEPEST),
            "gamma": pair.gamma,
            "scale": pair.scale,
            "trials": attempt.found.trials,
        }

    def compare(self, f: ObjectiveFunction, x0: PyTree, steps: int, *, args: PyTree = ()) -> "ArcComparison":
        """Each step's path against the flow x' = −E⁻¹∇f, with that step's E. `discretize.compare` calls this.

        Args:
            f: The objective, called as `f(x, *args)`.
            x0: The start: a number, an array or a pytree.
            steps: How many steps to take.
            args: Further arguments of f.

        Returns:
            A comparison with the `errors` at the iterates, and the points of the `arcs` and `flow_lines`.

        Raises:
            ValueError: f or its gradient is not finite at x0.

        Example:
            >>> import discretize
            >>> discretize.arc_bfgs().compare(lambda x: x**2, 2.0, steps=1).arcs.shape
            (1, 33, 1)
        """
        from .arc_comparison import compare_arcs  # it loads the ODE solvers, which a plain run does without

        return compare_arcs(run(self, f, x0, steps, args=args), self.direction.metric, self.path, f, args)

    def _repr_latex_(self) -> str:
        formulas = self.path.formulas()
        step = sympy.Eq(rules.s, formulas.step, evaluate=False)
        tangent = sympy.Eq(rules.tangent, formulas.tangent, evaluate=False)
        return display(
            line(rules.STEP, rules.GRADIENT_CHANGE, rules.DECREASE),
            line(rules.DIRECTION, step, tangent),
            prose("accept if") + r"\ " + line(rules.SUFFICIENT_DECREASE, rules.TANGENT_SLOPE, rules.CHORD_SLOPE),
            prose("the metric B learns from") + r"\ " + line(rules.BLEND),
            prose("with the least blend for which") + r"\ " + line(rules.LOWER_CURVATURE, rules.UPPER_CURVATURE),
            prose(repr(self)),
        )


def _was(attempt: _Attempt, kind: int) -> jax.Array:
    return attempt.next_kind == kind + 1


def arc_bfgs(
    metric: str | BFGS | LBFGS = "bfgs",
    *,
    estimate: str = "difference",
    when: str = "early",
    **numbers: RealLike | None,
) -> ArcSearch:
    """Robust BFGS that searches the arc x(a) = x + sin(a)·d − (1 − cos a)·ḋ, where d = −E⁻¹∇f.

    It suits smooth problems, convex or not. Its parts are in `discretize.quasi_newton`.

    Args:
        metric: How E is stored: `"bfgs"`, or in O(mn) memory `"lbfgs"` or a `flows.metrics.LBFGS`.
        estimate: Where ḋ comes from: the `"difference"` of directions, or the `"newton"` relation.
        when: `"early"` bends until the final phase, and `"safeguarded"` only after a step with γ > 0.
        **numbers: `clip` as in `Arc`; `m`, `M` and `scale` as in `RobustDirection`; `c1` and `c2` as in `ArcWolfe`.

    Returns:
        A solver for `run`, `minimize`, `compare` and the adapters. A run's `details` hold `a`, `d`, `d_dot`, `bent`,
        `restarted`, `gamma`, `scale` and `trials`.

    Raises:
        ValueError: A name is unknown, or a number is out of its range.
        TypeError: A number is not real.

    Example:
        >>> import discretize
        >>> result = discretize.minimize(discretize.arc_bfgs(), lambda x: (x - 3) ** 2, 0.0)
        >>> round(float(result.x), 6)
        3.0
    """
    return ArcSearch(RobustDirection(metric), Arc(estimate, when), ArcWolfe()).with_params(**numbers)


def robust_bfgs(metric: str | BFGS | LBFGS = "bfgs", **numbers: RealLike | None) -> ArcSearch:
    """`arc_bfgs` with the straight path x(a) = x + a·d, where d = −E⁻¹∇f.

    Args:
        metric: How E is stored: `"bfgs"`, or in O(mn) memory `"lbfgs"` or a `flows.metrics.LBFGS`.
        **numbers: `m`, `M` and `scale` as in `RobustDirection`; `c1` and `c2` as in `ArcWolfe`.

    Returns:
        A solver for `run`, `minimize`, `compare` and the adapters, with the `details` of `arc_bfgs`.

    Raises:
        ValueError: A name is unknown, or a number is out of its range.
        TypeError: A number is not real.

    Example:
        >>> import discretize
        >>> discretize.robust_bfgs("lbfgs", c2=0.9)
        robust_bfgs(metric='lbfgs', m=1e-10, M=1e+10, c1=0.0001, c2=0.9)
    """
    return ArcSearch(RobustDirection(metric), Line(), ArcWolfe()).with_params(**numbers)
