"""One integration: trying steps, keeping the good ones, crossing switches and saving points on the way."""

from dataclasses import replace
from typing import NamedTuple

import diffrax
import jax
import jax.numpy as jnp

from .._xla.diffrax_internals import for_forward_mode
from ..numeric.arrays import PyTree
from ..numeric.growth import state_limit
from ..numeric.slices import cost, first_budget
from ..status import Status
from .control import Trial, Watch, first_step, judge, length, probe_error, state_error, step_end
from .field import Field, Segment, rate
from .held import held, with_slopes_of
from .loops import FORWARD, PLAIN, Loops
from .probe import Moving, along_probe, renewed
from .settings import Settings
from .solvers.choosing import UNLESS_STIFF, Choice, damps_growth, make_solver
from .solvers.explicit import Tsitouras, is_held_by_stability, is_straight, proves_stiff
from .solvers.growing_modes import is_outgrown
from .solvers.stages import Dense, FlowState
from .switching.schedule import first_segment, next_segment
from .switching.settling import first_settled, moving_with_inputs
from .switching.windows import jumps_a_window, windows_of

_TERM = diffrax.ODETerm(rate)
_FEWEST_STEPS = 100  # by default, where a coefficient may hide a pulse, or a constant slope of f a barrier
_NARROWEST_WINDOW = 1e-6  # of the span. A state that jitters around a narrower one must not stall the path.


class Progress(NamedTuple):
    """All that the next step depends on."""

    t: jax.Array
    y: FlowState
    memory: PyTree  # the solver's own state
    watch: Watch
    segment: Segment | None
    probe: tuple[FlowState, PyTree] | None  # a derivative of y and of the memory


class Saved(NamedTuple):
    """The states at the first `rows` save times."""

    rows: jax.Array
    ys: FlowState

    @classmethod
    def nothing(cls, y: FlowState, ts: jax.Array) -> "Saved":
        """Every row is `y`, which is the answer if no step is taken. Equinox's buffers must start as constants."""
        return cls(jnp.int32(0), tuple(jnp.broadcast_to(vector, (len(ts), vector.size)) for vector in held(y)))


class Step(NamedTuple):
    """What a diffrax solver returns."""

    y: FlowState
    error: FlowState  # None from a solver that needs a fixed step
    dense: Dense
    memory: PyTree
    result: diffrax.RESULTS


class Driver:
    """A flow with its solver. `moving` is None unless the integration is being differentiated."""

    def __init__(
        self, system: Field, settings: Settings, choice: Choice, loops: Loops = PLAIN, moving: Moving | None = None
    ) -> None:
        bounds_drift = settings.max_step is None and settings.dt is None
        if settings.max_step is None:
            longest = (settings.t1 - settings.t0) / _FEWEST_STEPS if system.pieces.may_hide_pulses else jnp.inf
            settings = settings._replace(max_step=longest)
        self.system, self.settings, self.loops, self.moving = system, settings, loops, moving
        self.solver = make_solver(choice, held(settings))
        if loops == FORWARD:
            self.solver = for_forward_mode(self.solver)
        self.adaptive = settings.dt is None
        self.bounds_drift = bounds_drift and isinstance(self.solver, Tsitouras)
        self.gives_up_if_stiff = isinstance(choice, str) and choice in ("auto", UNLESS_STIFF)
        self.span = jnp.asarray(settings.t0), jnp.asarray(settings.t1)
        self.limit = state_limit(length((system.x0,)))

    def begin(self) -> Progress:
        t, end = self.span
        y, segment = self.system.start(t), first_segment(self.system, self.span)
        slope = rate(t, y, replace(self.system, segment=segment))
        zero = jnp.int32(0)
        code = jnp.where(jnp.isfinite(length(slope)), Status.RUNNING.code, Status.BAD_START.code)
        watch = Watch(code, zero, length(y), jnp.bool_(False), first_step(t, end, y, slope), zero)
        return self._restarted(Progress(t, y, None, self._ending(t, y, watch), segment, None))

    def take_over(self, progress: Progress) -> Progress:
        """Go on where the explicit solver gave up."""
        code = jnp.where(progress.watch.code == Status.STIFF.code, Status.RUNNING.code, progress.watch.code)
        return progress._replace(watch=progress.watch._replace(code=code))

    def first_budget(self, progress: Progress) -> int:
        return first_budget(cost(lambda progress: self._cross(self._try(progress)[0]), progress, trips=200))

    def take_steps(
        self, progress: Progress, saved: Saved, ts: jax.Array, budget: jax.Array | None = None
    ) -> tuple[Progress, Saved]:
        """Take steps until the path ends, or until `budget` of them are spent."""
        last = None if budget is None else progress.watch.steps + budget

        def keep_going(carry: tuple[Progress, Saved]) -> jax.Array:
            running = carry[0].watch.code == Status.RUNNING.code
            return running if last is None else running & (carry[0].watch.steps < last)

        def body(carry: tuple[Progress, Saved]) -> tuple[Progress, Saved]:
            before, saved = carry
            after, dense = self._try(before)
            inside = self.solver.interpolation_cls(t0=before.t, t1=after.t, **dense)
            after = self._cut_where_settled(after, inside)
            return self._cross(after), self._save(saved, ts, after, inside)

        return self.loops.stepping(keep_going, body, (progress, saved), lambda carry: carry[1].ys)

    def _try(self, progress: Progress) -> tuple[Progress, Dense]:
        """The progress after one more trial, and the data for the points inside its step."""
        t, y, memory, watch, segment, probe = progress
        system, settings = replace(self.system, segment=segment), held(self.settings)
        stop = self.span[1] if segment is None else jnp.where(segment.until < self.span[1], segment.until, self.span[1])
        end = step_end(t, stop, watch, self.settings)
        step, slope = self._held_step(progress, end)
        watch = judge(self._trial(progress, end, step, slope), self._order(), watch, settings, self.limit)
        keep = ~watch.rejected
        if self.bounds_drift:
            watch = self._bound_drift(watch, *held((memory, step.memory, end - t)))
        if self.gives_up_if_stiff:
            watch = self._suspect(watch, [part.dense for part in (step, slope) if part is not None], t, end)
        end = jnp.where(keep, end, t)  # so that a rejected step puts no NaN into the derivatives
        if self.moving is not None:
            twin = Step._make(self.solver.step(_TERM, t, end, y, system, memory, False))
            step = with_slopes_of(step, twin)
        if slope is not None:
            probe = renewed((slope.y, slope.memory), probe, keep)
        y, memory = jax.tree.map(lambda new, old: jnp.where(keep, new, old), (step.y, step.memory), (y, memory))
        return Progress(end, y, memory, self._ending(end, y, watch), segment, probe), step.dense

    def _held_step(self, progress: Progress, end: jax.Array) -> tuple[Step, Step | None]:
        """A step without the caller's derivatives, and its derivative along the probe if there is one."""
        (t, y, memory, _, segment, probe), end, system, solver = held((progress, end, self.system, self.solver))
        system = replace(system, segment=segment)
        if probe is not None:
            solver = for_forward_mode(solver)

        def step(system: Field, start: tuple[FlowState, PyTree]) -> Step:
            return Step._make(solver.step(_TERM, t, end, start[0], system, start[1], False))

        if probe is None or self.moving is None:
            return held(step(system, (y, memory))), None
        return held(along_probe(step, system, self.moving, (y, memory), probe))

    def _order(self) -> float | None:
        return self.solver.error_order(_TERM)  # type: ignore[return-value]

    def _trial(self, progress: Progress, end: jax.Array, step: Step, slope: Step | None) -> Trial:
        (t, y, _, watch, segment, probe), end, system, settings = held((progress, end, self.system, self.settings))
        h, error, outgrown = end - t, jnp.zeros_like(t), jnp.bool_(False)
        if self.adaptive:
            error = state_error(y, step.y, step.error, watch, settings)
            if slope is not None and probe is not None:
                error = jnp.maximum(error, probe_error(probe[0], slope.y, slope.error, t, h, settings))
            piece = replace(system, segment=segment)
            if damps_growth(self.solver):
                outgrown = is_outgrown(piece, t, y, h)
            if windows := windows_of(system.form):
                jumped = jumps_a_window(windows, piece.evaluator(t, y), piece.evaluator(end, step.y))
                outgrown |= jumped & (h > _NARROWEST_WINDOW * (settings.t1 - settings.t0))
        size = length(step.y)
        # The gradient can stay finite where f is not. A small f was tested at each stage of the error's estimate.
        if not (self.adaptive and system.objective.facts.small):
            size = jnp.where(jnp.isfinite(system.objective.value(step.y[0])), size, jnp.nan)
        return Trial(t, h, size, error, jnp.asarray(step.result == diffrax.RESULTS.successful), outgrown)

    def _bound_drift(self, watch: Watch, before: FlowState, after: FlowState, h: jax.Array) -> Watch:
        """A constant rate has no error, so its steps would grow tenfold each time and jump whatever lies ahead."""
        span = held(self.span[1] - self.span[0])
        longest = span / _FEWEST_STEPS
        leaping = watch.dt > jnp.maximum(longest, 2 * h)  # which is rare, so other steps are spared the test
        drifts = jax.lax.cond(leaping, lambda: is_straight(before, after, h / span), lambda: jnp.bool_(False))
        return watch._replace(dt=jnp.where(drifts, longest, watch.dt))

    def _suspect(self, watch: Watch, denses: list[Dense], t: jax.Array, end: jax.Array) -> Watch:
        limited = jnp.any(jnp.stack([is_held_by_stability(dense["stages"]) for dense in denses]))
        change = jnp.where(watch.rejected, 0, jnp.where(limited, 1, -1))
        suspicion = jnp.maximum(watch.suspicion + change, 0).astype(jnp.int32)
        stiff = ~watch.rejected & proves_stiff(suspicion, held((self.span[1] - end) / (end - t)), self.system.x0.size)
        code = jnp.where(stiff & (watch.code == Status.RUNNING.code), Status.STIFF.code, watch.code)
        return watch._replace(code=code, suspicion=suspicion)

    def _ending(self, t: jax.Array, y: FlowState, watch: Watch) -> Watch:
        """The ends that are no fault of a step. A later one in the list goes before an earlier one."""
        ends = [(Status.MAX_STEPS, watch.steps >= self.settings.max_steps), (Status.FINISHED, t >= self.span[1])]
        if self.settings.gtol is not None:
            ends.append((Status.CONVERGED, held(self.system).unrest(*held((t, y))) <= self.settings.gtol))
        code, sound = watch.code, (watch.code == Status.RUNNING.code) | (watch.code == Status.STIFF.code)
        for status, reached in ends:
            code = jnp.where(sound & reached, status.code, code)
        return watch._replace(code=code.astype(jnp.int32))

    def _cut_where_settled(self, progress: Progress, inside: diffrax.AbstractLocalInterpolation) -> Progress:
        """End a step that met `gtol` where it first did. Fixed steps stay on their grid."""
        if (gtol := self.settings.gtol) is None or not self.adaptive:
            return progress
        settled, end = progress.watch.code == Status.CONVERGED.code, (progress.t, progress.y)
        point = first_settled(self.system, inside, gtol, end, settled)
        if self.moving is not None:
            found = point
            point = jax.lax.cond(
                settled, lambda: moving_with_inputs(self.system, inside, gtol, found, settled), lambda: end
            )
        return progress._replace(t=point[0], y=point[1])

    def _cross(self, progress: Progress) -> Progress:
        """Go over to the next smooth piece, if the step ended on a switch."""
        if (segment := progress.segment) is None:
            return progress
        landed = progress.t >= segment.until

        def cross() -> Progress:
            return self._restarted(progress._replace(segment=next_segment(self.system, segment, self.span, landed)))

        return jax.lax.cond(landed, cross, lambda: progress)

    def _restarted(self, progress: Progress) -> Progress:
        """With a solver and a probe that remember nothing."""
        t, y, system = progress.t, progress.y, replace(self.system, segment=progress.segment)

        def remember(solver: diffrax.AbstractSolver, system: Field, t: jax.Array, y: FlowState) -> PyTree:
            return jax.tree.map(jnp.asarray, solver.init(_TERM, t, t, y, system))

        memory, probe = remember(self.solver, system, t, y), None
        if self.moving is not None and self.adaptive:
            system, t, y, t0, solver = held((system, t, y, self.span[0], self.solver))
            _, stirred = along_probe(lambda system, _: system.start(t0), system, self.moving, None, None)
            _, recalled = along_probe(lambda system, y: remember(solver, system, t, y), system, self.moving, y, stirred)
            probe = jax.tree.map(lambda leaf: jnp.where(jnp.isfinite(leaf), leaf, 0), held((stirred, recalled)))
        return progress._replace(memory=memory, probe=probe)

    def _save(self, saved: Saved, ts: jax.Array, after: Progress, inside: diffrax.AbstractLocalInterpolation) -> Saved:
        def is_due(saved: Saved) -> jax.Array:
            return ~after.watch.rejected & (saved.rows < len(ts)) & (ts[saved.rows] <= after.t)

        def save(saved: Saved) -> Saved:
            y = inside.evaluate(ts[saved.rows])
            return Saved(saved.rows + 1, tuple(ys.at[saved.rows].set(v) for ys, v in zip(saved.ys, y, strict=True)))

        return self.loops.saving(is_due, save, saved, lambda saved: saved.ys, len(ts))
