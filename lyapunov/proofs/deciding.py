"""Answering a question: with a verified proof, with a counterexample, or with the reason for neither."""

from collections.abc import Iterator
from dataclasses import replace

from flint import fmpq

from .certificate import Certificate
from .exact.decimals import DOWN, UP, rounded, shown
from .exact.sampling import Values, changes_with_time, constant, spread_values, system_at, varies
from .kernel.coefficients import TIME, ZERO, Coefficient
from .kernel.forms import Scalar
from .kernel.statement import Proof, System
from .refute.failures import NO_STEP, Failure, failure_after_search, failure_on_quadratics, lower_level
from .refute.modes import slowest_mode
from .search.factors import FactorSearch, contraction
from .search.formulas import proposed_levels
from .search.frame import Frame
from .search.levels.ladder import Ladder
from .search.powers import bound_from, searched_bound
from .search.statements import Found, with_given_energy, with_searched_energy
from .search.sums.formulation import Sought
from .translation.float_claims import exact_levels_near
from .translation.members import ClassFacts
from .translation.questions import Question

_NO_COUNTEREXAMPLE = ", and no counterexample was found"
_NEARLY_SHARP = 100  # rungs by which the best level with a margin may miss a sharp one
_POINTS = 48  # at which a claim for all parameters is put to the test
_FITTED_POINTS = 12
_PROPOSALS = 5


def decide(question: Question) -> Certificate:
    lower = lower_level(question.equations, question.facts, question.mode)

    def answer(outcome: Found | Failure | str) -> Certificate:
        return Certificate.of(question, lower, outcome)

    if failure := _first_failure(question, late=False):
        return answer(failure)
    if question.is_constant and lower is None:
        return answer(NO_STEP)
    outcome = _search(question, lower)
    if isinstance(outcome, str):
        return answer(_first_failure(question, late=True) or outcome + _NO_COUNTEREXAMPLE)
    return answer(outcome)


def _points(question: Question, most: int) -> Iterator[tuple[Values, Question]]:
    """The question at single values of its parameters, wherever it makes sense there."""
    for values in spread_values(question.parameters.ranges, most):
        try:
            pointwise = question.at(values)
            _ = pointwise.asked, pointwise.given, pointwise.goal
        except ValueError:  # such as μ = 0 at a closed end
            continue
        yield values, pointwise


def _first_failure(question: Question, *, late: bool) -> Failure | None:
    """Quadratics are tried before the search, since they are quick, and the other witnesses after it."""
    if not question.parameters.ranges:
        return failure_after_search(question) if late else failure_on_quadratics(question)
    if question.given is not None and question.asked is None and question.goal is None and _is_timed(question):
        question = replace(question, factor=1)  # its claim, even at a closed end where time drops out
    for values, pointwise in _points(question, _POINTS):
        if (failure := _first_failure(pointwise, late=late)) and failure.witness:
            return failure.at(question.parameters.at(values))
    return None


def _is_timed(question: Question) -> bool:
    return changes_with_time(question.equations) or (question.given is not None and varies(question.given))


def _search(question: Question, lower: fmpq | None) -> Found | str:
    system, facts, given, asked, goal = (
        question.equations,
        question.facts,
        question.given,
        question.asked,
        question.goal,
    )
    if goal is not None:
        frame = Frame(system, facts, anchored=True)
        sought: Sought = "ceiling" if question.seeks_constant else None
        prove = with_searched_energy if given is None else with_given_energy
        goal = replace(goal, energy=given or Scalar())
        found = prove(frame, goal, sought)
        if found is None and given is None and not system.is_flow and not goal.summand:
            found = prove(frame, replace(goal, lag=ZERO), sought)  # an energy that bounds the next step's left side
        return found or "no energy was found that proves the bound"
    if asked and asked.to_prove == system.neutral:
        return _never_rising(Frame(system, facts, anchored=True), given, must_bound=False)
    frame = Frame(system, facts, anchored=facts.measure == "distance")
    timed = _is_timed(question)
    if lower is not None and not timed and not facts.is_flat:
        return _constant_factor(question, FactorSearch(frame, Ladder(lower, system.neutral), given))
    levels = [asked.to_prove] if asked else [] if facts.is_flat else _promising_levels(question, frame)
    for level in levels:
        if found := contraction(frame, level, given):
            return found
    if asked or not (timed or facts.is_flat):
        return _not_contracting(given, facts)
    return _never_rising(Frame(system, facts, anchored=True), given, must_bound=True)


def _not_contracting(given: Scalar | None, facts: ClassFacts) -> str:
    if given is None:
        return "no energy was found that contracts"
    return f"this energy could not be proved both to contract and to bound the {facts.measure}"


def _constant_factor(question: Question, search: FactorSearch) -> Found | str:
    system, asked, levels = question.equations, question.asked, []
    if asked:
        edges = map(constant, question.facts.edges if asked.slack else ())
        motions = [mode.polynomial for edge in edges if (mode := slowest_mode(system, [(edge, edge)]))]
        level = constant(asked.to_prove)
        near = exact_levels_near(level, asked.slack, motions, is_flow=system.is_flow)
        levels = [level, *(other for other in near if other < system.neutral)]
    found = next(filter(None, map(search.at, levels)), None) or search.best()
    if found is None:
        return _not_contracting(question.given, question.facts)
    level = constant(found.proof.level)
    if not levels or level <= max(levels):
        return found
    if level - max(levels) <= _NEARLY_SHARP * search.ladder.spacing(level):
        for sharp in sorted(levels, key=lambda level: level.q):
            if found := contraction(search.frame, sharp, question.given):
                return found
    best = f"rate {shown(-level, 15, DOWN)}" if system.is_flow else f"factor {shown(level, 15, UP)}"
    return f"the best that could be proved is the {best}"


def _never_rising(frame: Frame, given: Scalar | None, *, must_bound: bool) -> Found | str:
    if given is None:
        missing = "no energy was found that gives a bound for all time"
        return searched_bound(frame, least=int(must_bound)) or missing
    falling = with_given_energy(frame, Proof(given, frame.system.neutral))
    if falling is None:
        return "this energy could not be proved never to rise"
    if proof := bound_from(frame, falling.proof):
        return falling._replace(proof=proof)
    return "this energy never rises, but could not be proved to bound anything" if must_bound else falling


def _promising_levels(question: Question, frame: Frame) -> list[Coefficient]:
    """Levels worth trying for a system that changes with its parameters, or else with time."""
    system, neutral = question.equations, question.equations.neutral
    if question.given is not None and varies(question.given):
        return []
    if changes_with_time(system):
        late = None if system.parameters else _best_level(system_at(system, {TIME: fmpq(10**15)}), question.facts, None)
        if late is None or float(neutral - late) < 1e-6:
            return []
        return [neutral - rounded((neutral - late) * share / 100, 2, DOWN) for share in (99, 90, 50)]
    measured = []
    for values, pointwise in _points(question, _FITTED_POINTS):
        level = _best_level(pointwise.equations, pointwise.facts, pointwise.given)
        if level is not None:
            measured.append((values, level))
    return proposed_levels(frame, measured)[:_PROPOSALS] if measured else []


def _best_level(system: System, facts: ClassFacts, given: Scalar | None) -> fmpq | None:
    lower = lower_level(system, facts, slowest_mode(system, facts.intervals))
    if lower is None or lower >= system.neutral:
        return None
    frame = Frame(system, facts, anchored=facts.measure == "distance")
    found = FactorSearch(frame, Ladder(lower, system.neutral), given).best()
    return found and constant(found.proof.level)
