"""The claim about an energy or a bound, at one step or one instant, as a scalar that must not be positive.

A method's step k is always reached from k = 0, since its coefficients can rule out states at later steps.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest

from flint import fmpq

from ..exact.sampling import at, changes_with_time, constant, varies
from ..exact.successors import is_explicit
from ..kernel.claims import Moment
from ..kernel.coefficients import TIME
from ..kernel.forms import (
    START,
    Atom,
    Query,
    Scalar,
    Turn,
    Variable,
    Vector,
    atom,
    queries_behind,
    weighted_sum,
)
from ..kernel.queries import Queries, Substitution
from ..kernel.statement import Proof, System

_STEPS = (0, 1, 2, 3, 4, 5, 7, 10, 14, 19, 26, 35, 48, 64)
_DELAYS = (fmpq(0), fmpq(1), fmpq(1, 10), fmpq(3), fmpq(10), fmpq(100), fmpq(1, 100), fmpq(10**4))

State = Mapping[Variable, Vector]


@dataclass(frozen=True, eq=False)
class Trial:
    """The claim is false if `excess` is positive for some member of the class and some values of `free`."""

    time: fmpq
    free: list[Variable]  # x0, and the rest of the first state unless the system's own start gives it
    excess: Scalar
    positive: Scalar | None = None  # an energy that has to be positive too
    may_stall: bool = False  # whether an excess of 0 is a failure
    speeds: Mapping[Turn, Vector] = field(default_factory=dict)  # of the points whose gradients turn
    velocity: Vector = field(default_factory=dict)  # x', for a flow

    @cached_property
    def queries(self) -> list[Query]:
        scalars = [self.excess, self.positive or Scalar()]
        vectors = [vector for scalar in scalars for vector in scalar.vectors]
        vectors += [atom(query) for scalar in scalars for _, query in scalar.gaps]
        return queries_behind([*vectors, self.velocity, *self.speeds.values(), *(atom(u.query) for u in self.speeds)])

    @cached_property
    def inputs(self) -> dict[Atom, Vector]:
        """On a quadratic, each of these atoms is the curvature times its vector."""
        return dict([*((query, query.position) for query in self.queries), *self.speeds.items()])

    @cached_property
    def atoms(self) -> list[Atom]:
        return [*self.free, *self.inputs]


class _Reader(Substitution):
    """Reads formulas at one state and time. It follows implicit steps, and the derivatives of gradients."""

    def __init__(self, system: System, queries: Queries, state: State, time: fmpq) -> None:
        super().__init__(queries, {**state, START: atom(START)}, lambda c: at(c, {TIME: time}))
        self._system = system
        self.speeds: dict[Turn, Vector] = {}

    def query(self, query: Query) -> Query | None:
        if query not in self._moved and not is_explicit(query):
            self._moved[query] = placed = Query(query.oracle, {})
            placed.position.update(self.vector(query.position))
            self._queries.known.append(placed)
        self._entered.discard(query)  # a pole may have cut an earlier attempt short
        return super().query(query)

    def _atom(self, name: Atom) -> Vector:
        if not isinstance(name, Turn):
            return super()._atom(name)
        if (query := self.query(name.query)) is None:
            return {}
        if Turn(query) not in self.speeds:
            self.speeds[Turn(query)] = self.vector(Moment(self._system).rate(name.query.position))
        return atom(Turn(query))

    def state(self, formulas: State) -> State:
        return {name: self.vector(formula) for name, formula in formulas.items()}


def _first(system: System, queries: Queries, time: fmpq, *, own: bool) -> tuple[list[Variable], _Reader]:
    if own:
        assert system.start is not None
        return [START], _Reader(system, queries, _Reader(system, queries, {}, time).state(system.start), time)
    others = list(system.update)[1:]
    state = {system.x: atom(START)} | {name: atom(name) for name in others}
    return [START, *others], _Reader(system, queries, state, time)


def _run(system: System, *, own: bool) -> Iterator[tuple[int, list[Variable], _Reader, _Reader]]:
    """Each k, with the free vectors, and the readers before and after that step."""
    queries = Queries()
    free, now = _first(system, queries, fmpq(0), own=own)
    for k in range(_STEPS[-1] + 1):
        after = _Reader(system, queries, now.state(system.update), fmpq(k + 1))
        yield k, free, now, after
        now = after


def uses_x0(system: System, energy: Scalar) -> bool:
    vectors = [*system.update.values(), *energy.vectors, *(y.position for y in (*system.queries, *energy.queries))]
    return any(START in vector for vector in vectors)


def energy_trials(
    system: System, energy: Scalar, level: fmpq, *, anywhere: bool, must_fall: bool
) -> Iterator[list[Trial]]:
    """For one time after another: the trial from the system's own start, and the one from any state."""
    timed = changes_with_time(system) or varies(energy)
    starts = [True] * (system.start is not None) + [False] * (anywhere and len(system.update) > 1)
    follow = _instants if system.is_flow else _steps
    # If nothing depends on time or on x0, a run from a later state is just another run.
    if system.is_flow:
        later = anywhere and timed and not uses_x0(system, energy)
    else:
        later = timed or not anywhere or uses_x0(system, energy)
    for trials in zip_longest(*(follow(system, energy, level, own=own) for own in starts)):
        yield [trial if must_fall else replace(trial, positive=None) for trial in trials if trial]
        if not later:
            return


def _steps(system: System, energy: Scalar, level: fmpq, *, own: bool) -> Iterator[Trial | None]:
    for k, free, now, after in _run(system, own=own):
        if k in _STEPS:
            try:
                before = now.scalar(energy)
                yield Trial(fmpq(k), free, weighted_sum([(1, after.scalar(energy)), (-level, before)]), before)
            except ZeroDivisionError:  # the energy has a pole here
                yield None


def _instants(system: System, energy: Scalar, level: fmpq, *, own: bool) -> Iterator[Trial | None]:
    """A flow that may start anywhere may also start later."""
    slope = Moment(system).advance(energy)
    for time in (constant(system.t0) + delay for delay in _DELAYS):
        if own and time != system.t0 and len(system.update) > 1:
            return
        try:
            free, now = _first(system, Queries(), time, own=own)
            value, velocity = now.scalar(energy), now.state(system.update)[system.x]
            excess = weighted_sum([(1, now.scalar(slope)), (-level, value)])
            yield Trial(time, free, excess, value, speeds=now.speeds, velocity=velocity)
        except ZeroDivisionError:  # a pole, such as that of the friction r/t
            yield None


def bound_trials(system: System, goal: Proof) -> Iterator[list[Trial]]:
    """For a method's run from its own start, at one k after another."""
    assert goal.ceiling is not None
    domain, summand = system.domain("from the start"), goal.summand
    if any(u != v for _, u, v in summand.products) or not all(map(domain.is_nonnegative, summand.weights)):
        return  # later terms might bring the total down again
    so_far: list[tuple[int, Scalar]] = []
    for k, free, now, _ in _run(system, own=True):
        try:
            if k in _STEPS:
                allowed = (-goal.ceiling * goal.level**k, now.scalar(goal.initial))
                yield [Trial(fmpq(k), free, weighted_sum([(1, now.scalar(goal.measure)), *so_far, allowed]))]
            so_far.append((1, now.scalar(summand)))
        except ZeroDivisionError:  # the bound has a pole here
            if summand:
                return


def with_free_x0(system: System, energy: Scalar) -> Trial:
    """The energy itself as an excess, where x0 is unrelated to the state."""
    now = _Reader(system, Queries(), {name: atom(name) for name in system.update}, constant(system.t0))
    return Trial(constant(system.t0), [*system.update, START], now.scalar(energy))
