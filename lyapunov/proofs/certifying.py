"""Deciding: a verified proof, a counterexample, or neither."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Context
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from flows.language.parameters import number

from ..claims import allowance, exact_levels_near, misses_by_rounding
from ..classes import FunctionClass
from ..energy import as_energy
from ..starts import starts_anywhere
from . import files
from .certificate import Certificate
from .counterexample import describe, from_cycle
from .cycles import find_cycle
from .forms import Formula
from .members import ClassFacts, class_facts
from .modes import Mode, slowest_mode
from .numbers import DOWN, UP, rounded, safely, shown
from .reading import OutOfScope, exact, read_energy, read_system
from .search.levels import Ladder
from .search.searching import Search
from .statement import Proof, System
from .verifier import InvalidProof

MAX_EXPONENT = 100

_NO_STEP = "the implicit step has no unique solution on the class's quadratics"
_OUT_OF_REACH = ", so no energy will do; but no run from its own start was found to fail"


class _Asked(NamedTuple):
    to_prove: fmpq  # a level at most the one asked about
    to_refute: fmpq  # and one above it
    slack: fmpq  # how far off a claim in floats may be; 0 for an exact claim


def certify(
    system: Any, function_class: FunctionClass, *, factor: Any = None, rate: Any = None, energy: Any = None
) -> Certificate:
    """Prove that an energy contracts along a method or a flow, for every function in the class.

    Without `factor` or `rate` the best factor is sought, and "refuted" means that the system fails to converge on
    some member. With one, "refuted" means that on some member |x − x*|² decays more slowly than that. Either way
    no energy at all would do; if only the given `energy` cannot be proved, the answer is "undecided".
    """
    equations, facts = read_system(system), class_facts(function_class)
    _refuse_extremes(equations, facts)
    asked = _asked(equations, factor, rate)
    given = None if energy is None else _given(energy, equations)
    mode = slowest_mode(equations, facts.curvatures)
    lower = _lower_level(equations, facts, mode)

    def answer(**outcome: Any) -> Certificate:
        return Certificate(system, function_class, equations, lower, **outcome)

    if mode and (failure := _failure(mode, equations, asked)):
        grows = mode.reaches(equations.neutral + fmpq(1, 10**60))
        if mode.from_rest or starts_anywhere(system, failure_grows=grows):
            return answer(witness=mode, reason=failure)
        own = slowest_mode(equations, facts.curvatures, only_from_rest=True)
        if own and (own_failure := _failure(own, equations, asked)):
            return answer(witness=own, reason=own_failure)
        return answer(reason=failure + _OUT_OF_REACH)
    if lower is None:
        return answer(reason=_NO_STEP)
    search = Search(equations, facts, Ladder(lower, equations.neutral), given)
    if lower >= equations.neutral:
        return answer(reason="the class has quadratics that are as flat as one likes, so no one factor serves all")
    levels = _levels_meant(asked, equations, facts) if asked else []
    with np.errstate(all="ignore"):  # a search that overflows just fails
        proved = _first_valid(chain(*map(search.at, levels), search.best()), answer)
    if proved and (proof := proved.proof):
        if asked is None or proof.level <= max(levels):
            return proved
        best = f"rate {shown(-proof.level, 15, DOWN)}" if equations.is_flow else f"factor {shown(proof.level, 15, UP)}"
        return answer(reason=f"the best that could be proved is the {best}, and no counterexample was found")
    if not equations.is_flow and facts.convex_members:
        low, high = facts.convex_members
        if cycle := find_cycle(equations, low, high):
            failure = f"it does not converge on {describe(cycle)}"
            if starts_anywhere(system) or not from_cycle(system, equations, cycle).start:
                return answer(witness=cycle, reason=failure)
            return answer(reason=failure + _OUT_OF_REACH)
    missing = "no energy was found that contracts"
    if given:
        missing = f"this energy could not be proved both to contract and to bound the {facts.measure}"
    return answer(reason=f"{missing}, and no counterexample was found")


def _failure(mode: Mode, system: System, asked: _Asked | None) -> str | None:
    where = describe(mode) + ("" if mode.from_rest else ", when it does not start from rest")
    if mode.reaches(fmpq(system.neutral)):
        return f"it does not converge on {where}"
    if asked is None or not mode.reaches(asked.to_refute + asked.slack):
        return None
    if asked.slack and misses_by_rounding(mode.polynomial, asked.to_refute + asked.slack, is_flow=system.is_flow):
        return None
    return f"it converges more slowly than that on {where}"


def _levels_meant(asked: _Asked, system: System, facts: ClassFacts) -> list[fmpq]:
    edges = [edge for interval in facts.curvatures for edge in interval if edge and asked.slack]
    motions = [mode.polynomial for edge in edges if (mode := slowest_mode(system, [(edge, edge)]))]
    near = exact_levels_near(asked.to_prove, asked.slack, motions, is_flow=system.is_flow)
    return [asked.to_prove, *(level for level in near if level < system.neutral)]


def _first_valid(proposals: Iterable[Proof], answer: Callable[..., Certificate]) -> Certificate | None:
    for proof in proposals:
        with suppress(InvalidProof):
            return answer(proof=proof)  # a certificate runs the verifier when it is made
    return None


def load(path: str | os.PathLike[str]) -> Certificate:
    """The certificate in a saved file, verified again. Raises `InvalidProof` with the reason if it does not hold."""
    equations, function_class, proof = files.read(path)
    try:
        facts = class_facts(function_class)
        _refuse_extremes(equations, facts)
    except ValueError as error:
        raise InvalidProof(str(error)) from None
    lower = _lower_level(equations, facts, slowest_mode(equations, facts.curvatures))
    if lower is None:  # what holds along every run is empty if there are no runs
        raise InvalidProof(_NO_STEP)
    return Certificate(None, function_class, equations, lower, proof)


def _refuse_extremes(system: System, facts: ClassFacts) -> None:
    limit = fmpq(10) ** MAX_EXPONENT
    vectors = [*system.update.values(), *system.points.values(), *(system.rest or {}).values()]
    sizes = [abs(coefficient) for vector in vectors for coefficient in vector.values()]
    sizes += [edge**power for interval in facts.curvatures for edge in interval if edge for power in (1, -1)]
    if max(sizes, default=0) > limit:
        raise ValueError(f"a coefficient or a curvature is beyond 1e±{MAX_EXPONENT}; rescale the problem")


def _lower_level(system: System, facts: ClassFacts, mode: Mode | None) -> fmpq | None:
    if mode is None:
        return None
    # As the curvature tends to 0, a system that rests at minimisers comes to a standstill.
    if mode.reaches(neutral := fmpq(system.neutral)) or facts.curvatures[0][0] == 0:
        return max(mode.level, neutral)
    return mode.level


def _asked(system: System, factor: Any, rate: Any) -> _Asked | None:
    if factor is not None and rate is not None:
        raise ValueError(f"give factor or rate, not both; got factor={factor} and rate={rate}")
    if factor is None and rate is None:
        return None
    if rate is None and number(factor, "factor", positive=True) >= 1:
        raise ValueError(f"factor must be below 1 to mean contraction, got {factor}")
    value = -exact(number(rate, "rate", positive=True)) if factor is None else exact(factor)
    if system.is_flow == (factor is None):
        low, high = value, value + abs(value) / 10**60
    else:
        convert = Context.ln if system.is_flow else Context.exp
        low, high = rounded(safely(convert, value, DOWN), 16, DOWN), safely(convert, value, UP)
    if not isinstance(number(rate if factor is None else factor, "the claim"), float):
        return _Asked(low, high, fmpq())
    return _Asked(low, high, allowance(low, is_flow=system.is_flow, from_factor=rate is None))


def _given(energy: Any, system: System) -> Formula:
    written = as_energy(energy).expression
    if written is None:
        raise OutOfScope("the energy is a Python function, not an expression")
    return read_energy(written, system)
