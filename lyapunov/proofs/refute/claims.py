"""Looking for a member of the class that breaks the user's energy or bound."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from flint import fmpq

from ..exact.sampling import changes_with_time, constant, varies
from ..kernel.forms import Scalar
from ..translation.members import ClassFacts
from ..translation.questions import Question
from .breaches import Breach
from .interpolation import on_an_interpolant
from .on_a_line import curvatures_to_try, on_a_huber_function, on_a_quadratic
from .starts import starts_anywhere
from .trials import Trial, bound_trials, energy_trials

_STEEP = (10, 10**3, 10**5)  # multiples of a typical curvature, which stand in for an infinite L


def must_fall(question: Question, energy: Scalar) -> bool:
    """Whether the claim is that the energy contracts by some factor or other."""
    timed = changes_with_time(question.equations) or varies(energy)
    return question.asked is None and not (timed or question.facts.is_flat)


def breach_of_energy(question: Question, energy: Scalar) -> Breach | None:
    system, asked, facts = question.equations, question.asked, question.facts
    level = system.neutral if asked is None else constant(asked.to_refute) + asked.slack
    anywhere, falls = starts_anywhere(question.system, failure_grows=False), must_fall(question, energy)

    def trials() -> Iterator[list[Trial]]:
        return energy_trials(system, energy, level, anywhere=anywhere, must_fall=falls)

    breach = _first_breach(trials(), facts)
    if breach is None and falls:  # a rise makes the better witness, but standing still is no contraction either
        stalls = (replace(trial, may_stall=True) for group in islice(trials(), 4) for trial in group)
        curvatures = curvatures_to_try(tuple(facts.intervals))
        return next(filter(None, (on_a_quadratic(trial, curvatures) for trial in stalls)), None)
    return breach


def breach_of_bound(question: Question) -> Breach | None:
    if question.goal is None or question.seeks_constant or question.equations.is_flow:
        return None
    trials = bound_trials(question.equations, question.goal)
    # The goal is the bound divided by its right side's factor, which may be 0 at k = 0.
    first = 1 if question.bound_vanishes_at_first else 0
    return _first_breach((group for group in trials if group[0].time >= first), question.facts)


def _first_breach(groups: Iterable[list[Trial]], facts: ClassFacts) -> Breach | None:
    return next(filter(None, (breach for group in groups if group for breach in _attempts(group, facts))), None)


def _attempts(group: list[Trial], facts: ClassFacts) -> Iterator[Breach | None]:
    """Plain functions first. The last trial of a group covers the others."""
    yield from (on_a_quadratic(trial, curvatures_to_try(tuple(facts.intervals))) for trial in group)
    if facts.convex_members is not None:
        mu, top = facts.convex_members
        unit = top or mu or fmpq(1)
        for L in [top] if top else [unit * multiple for multiple in _STEEP]:
            yield on_a_huber_function(group[0], mu, L)
            yield on_an_interpolant(group[-1], mu, L, unit)
