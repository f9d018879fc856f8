"""Whether a question without symbols has a counterexample."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import sympy
from flint import fmpq

from ..exact.sampling import constant, varies
from ..kernel.forms import Scalar
from ..kernel.statement import System
from ..translation.float_claims import misses_by_rounding
from ..translation.members import ClassFacts
from ..translation.questions import Question
from .breaches import Breach
from .claims import breach_of_bound, breach_of_energy, must_fall
from .counterexample import Counterexample, describe, from_breach, from_cycle, from_mode
from .cycles import Cycle, find_cycle
from .modes import Mode, slowest_mode
from .on_a_line import bounds_distance
from .starts import starts_anywhere
from .trials import with_free_x0

NO_STEP = "the implicit step has no unique solution on the class's quadratics"
_OUT_OF_REACH = ", so no energy will do; but no run from its own start was found to fail"


class Failure(NamedTuple):
    """Without a witness, the claim cannot be proved but has not been shown to be false."""

    reason: str
    witness: Mode | Cycle | Breach | None = None
    example: Callable[[], Counterexample] | None = None  # making one can take longer than finding the witness
    params: Mapping[sympy.Symbol, sympy.Expr] = {}

    def at(self, params: Mapping[sympy.Symbol, sympy.Expr]) -> "Failure":
        values = ", ".join(f"{symbol} = {value}" for symbol, value in params.items())
        return self._replace(reason=f"at {values}, {self.reason}", params=params)


def lower_level(system: System, facts: ClassFacts, mode: Mode | None) -> fmpq | None:
    """No energy contracts at a lower level. None if that is not known."""
    if mode is None:
        return None
    # As the curvature tends to 0, a system that rests at minimisers comes to a standstill.
    if mode.reaches(system.neutral) or facts.is_flat:
        return max(mode.level, system.neutral)
    return mode.level


def _claims_convergence(question: Question) -> bool:
    asked = question.asked
    return question.bound is None and (asked is None or asked.to_prove != question.equations.neutral)


def failure_on_quadratics(question: Question) -> Failure | None:
    """The quick test, before the search: whether the system itself is too slow."""
    failure, energy = _failure_of_mode(question), question.given
    if failure is None or energy is None:
        return failure
    if broken := _failure_of_energy(question, energy):
        return broken
    if varies(energy) or not (question.asked or must_fall(question, energy)):
        return None
    # An energy that does not bound x can contract while x does not.
    mode, system = failure.witness, question.equations
    if isinstance(mode, Mode) and not bounds_distance(with_free_x0(system, energy), mode.curvature):
        return Failure(f"{failure.reason}, so this energy cannot both contract and bound the {question.facts.measure}")
    return failure


def failure_after_search(question: Question) -> Failure | None:
    if question.bound is not None:
        breach = breach_of_bound(question)
        return None if breach is None else _failure(question, breach, f"the bound fails at k = {breach.trial.time}")
    return _failure_on_cycle(question) if question.given is None else _failure_of_energy(question, question.given)


def _failure_of_mode(question: Question) -> Failure | None:
    system, mode = question.equations, question.mode
    if mode is None or question.bound is not None or not (_claims_convergence(question) or question.given is None):
        return None
    if (reason := _too_slow(mode, question)) is None:
        return None
    grows = mode.reaches(system.neutral + fmpq(1, 10**60))
    if not (mode.from_rest or starts_anywhere(question.system, failure_grows=grows)):
        own = slowest_mode(system, question.facts.intervals, only_from_rest=True)
        if own is None or (own_reason := _too_slow(own, question)) is None:
            return Failure(reason + _OUT_OF_REACH)
        mode, reason = own, own_reason
    return Failure(reason, mode, partial(from_mode, question.system, system, mode))


def _too_slow(mode: Mode, question: Question) -> str | None:
    system, asked = question.equations, question.asked
    where = describe(mode) + ("" if mode.from_rest else ", when it does not start from rest")
    if _claims_convergence(question) and mode.reaches(system.neutral):
        return f"it does not converge on {where}"
    if asked is None or not mode.reaches(level := constant(asked.to_refute) + asked.slack):
        return None
    if asked.slack and misses_by_rounding(mode.polynomial, level, is_flow=system.is_flow):
        return None
    return f"it {'converges more slowly than that' if _claims_convergence(question) else 'diverges'} on {where}"


def _failure_on_cycle(question: Question) -> Failure | None:
    system, members = question.equations, question.facts.convex_members
    if system.is_flow or not question.is_constant or not _claims_convergence(question) or members is None:
        return None
    if members[1] is None or (cycle := find_cycle(system, members[0], members[1])) is None:
        return None
    reason, example = f"it does not converge on {describe(cycle)}", partial(from_cycle, question.system, system, cycle)
    if starts_anywhere(question.system) or not example().start:
        return Failure(reason, cycle, example)
    return Failure(reason + _OUT_OF_REACH)


def _failure_of_energy(question: Question, energy: Scalar) -> Failure | None:
    if (breach := breach_of_energy(question, energy)) is None:
        return None
    system, asked, trial = question.equations, question.asked, breach.trial
    if asked and asked.to_prove != system.neutral:
        fault = "does not shrink that fast"
    else:
        fault = "does not fall" if trial.may_stall else "rises"
    when = f"at t = {float(trial.time):g}" if system.is_flow else f"in step {trial.time}"
    return _failure(question, breach, f"this energy {fault} {when}")


def _failure(question: Question, breach: Breach, fault: str) -> Failure:
    start = "" if len(breach.trial.free) == 1 else ", when it does not start from rest"
    example = partial(from_breach, question.system, question.equations, breach)
    return Failure(f"{fault} on {breach.member}{start}", breach, example)
