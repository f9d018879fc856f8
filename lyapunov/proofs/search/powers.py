"""The strongest bound without a factor: the largest power of 1/t or 1/k, and otherwise a finite sum of gradients."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from ..kernel.coefficients import ONE, TIME, Coefficient, unknown
from ..kernel.forms import START, Query, Scalar, atom, weighted_sum
from ..kernel.statement import Proof
from ..translation.members import measured
from .frame import Frame
from .statements import Found, is_hopeless, with_claim, with_searched_energy

MAX_POWER = 4


def searched_bound(frame: Frame, least: int = 1, most: int = MAX_POWER) -> Found | None:
    """With the largest exponent from `least` to `most` that can be proved, and the least constant."""
    goals = (_power_goal(frame, _clocks(frame)[0] ** exponent) for exponent in range(most, least - 1, -1))
    for goal in chain((goal for goal in goals if not is_hopeless(frame, goal)), [_sum_goal(frame)]):
        for initial in _right_sides(frame, goal):
            if found := with_searched_energy(frame, replace(goal, ceiling=ONE, initial=initial), "ceiling"):
                return found
    return None


def bound_from(frame: Frame, falling: Proof) -> Proof | None:
    """The strongest bound that follows from an energy which is proved never to rise."""
    weights = [clock**exponent for exponent in range(MAX_POWER, 0, -1) for clock in _clocks(frame)]
    measures = [_power_goal(frame, weight).measure for weight in (*weights, ONE)]
    for measure in [*measures, measured(frame.facts, atom(frame.system.x), "distance")]:
        if proof := with_claim(frame, replace(falling, floor=ONE, measure=measure), "floor", "floor"):
            ceilings = (replace(proof, ceiling=ONE, initial=initial) for initial in _right_sides(frame, proof))
            return next(filter(None, (with_claim(frame, goal, "ceiling", "ceiling") for goal in ceilings)), proof)
    return None


def _clocks(frame: Frame) -> list[Coefficient]:
    """What a bound may be a power of, the stronger first."""
    system, time = frame.system, unknown(TIME)
    if not system.is_flow:
        return [time + 1, time]
    since = time - system.t0
    return list(dict.fromkeys([time, since] if system.domain("none").is_nonnegative(system.t0) else [since]))


def _power_goal(frame: Frame, weight: Coefficient) -> Proof:
    measure = weighted_sum([(weight, measured(frame.facts, atom(frame.system.x), "gap"))])
    return Proof(Scalar(), frame.system.neutral, floor=ONE, measure=measure)


def _squared_gradient(frame: Frame, name: Query) -> Scalar:
    return Scalar(((ONE, atom(name), atom(name)),))


def _sum_goal(frame: Frame) -> Proof:
    summand = _squared_gradient(frame, frame.ask(atom(frame.system.x)))
    return Proof(Scalar(), frame.system.neutral, summand, floor=ONE)


def _right_sides(frame: Frame, goal: Proof) -> Iterator[Scalar]:
    facts = frame.facts
    if frame.system.start is None:
        return
    distance, gap = (measured(facts, atom(START), measure) for measure in ("distance", "gap"))
    slope = _squared_gradient(frame, frame.ask(atom(START)))
    # Without convexity or growth, the distance to a minimiser is not what a run depends on.
    by_value = goal.summand or (facts.measure == "gap" and not facts.is_flat)
    further = [] if facts.smooth else [[distance, gap], [distance, gap, slope]]  # the distance bounds those if smooth
    for parts in [*[[gap]] * bool(by_value), [distance], *further]:
        yield weighted_sum((1, part) for part in parts)
