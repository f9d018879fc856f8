"""The order in which families of energies and levels are tried."""

from collections.abc import Iterator

from flint import fmpq

from ..forms import Formula
from ..members import ClassFacts
from ..statement import Proof, System
from .attempt import Attempt
from .frame import Frame
from .levels import Ladder, lowest
from .program import Probe
from .templates import given_template, templates
from .tight import tight_face

_WORTHWHILE = 8  # rungs that a richer energy has to gain


class Search:
    """`best` and `at` yield proofs that are not yet verified, the most wanted first."""

    def __init__(self, system: System, facts: ClassFacts, ladder: Ladder, energy: Formula | None = None) -> None:
        self.facts, self.ladder, self.energy = facts, ladder, energy
        self.frame = Frame(system, facts)

    def _attempts(self, *, guesses: bool = True) -> Iterator[Attempt]:
        families = templates(self.frame, self.facts) if self.energy is None else [given_template(self.energy)]
        for template in families:
            if guesses or not template.guess:
                yield Attempt(self.frame, self.facts, template, self.ladder)

    def best(self) -> Iterator[Proof]:
        ladder, found = self.ladder, list[tuple[Attempt, Probe]]()
        tight = ladder.above(ladder.lower)
        if tight >= ladder.neutral:
            return
        guesses = []
        for attempt in self._attempts():
            guesses += [attempt] * attempt.template.guess
            level = found[-1][1].level - _WORTHWHILE * ladder.spacing(found[-1][1].level) if found else tight
            probe = attempt.program.probe(level)
            if not probe.feasible and (found or attempt.template.guess):
                continue
            if best := lowest(attempt.program, ladder, probe, ladder.lower):
                found.append((attempt, best))
                if best.level - _WORTHWHILE * ladder.spacing(best.level) <= ladder.lower:
                    break
        for attempt, best in reversed(found):
            for guess in guesses:
                if guess is not attempt:
                    yield from _proofs(guess, guess.program.probe(best.level))
            yield from _proofs(attempt, best)
            for j in range(4):  # where rounding spoils the proof at the edge, one further in has more margin
                if (level := best.level + 10**j * ladder.spacing(best.level)) < ladder.neutral:
                    yield from _proofs(attempt, attempt.program.probe(level))

    def at(self, level: fmpq) -> Iterator[Proof]:
        for attempt in self._attempts():
            yield from _proofs(attempt, attempt.program.probe(level))
            if level <= self.ladder.above(self.ladder.lower) and (face := tight_face(attempt, level)):
                attempt.program.restrict(face)
                yield from _proofs(attempt, attempt.program.probe(level))

    def estimate(self, guess: float) -> float:
        """The best level of the first family, unproved. If it has none, the neutral level plus how far it fails."""
        ladder, program = self.ladder, next(self._attempts(guesses=False)).program
        first = program.probe(ladder.above(guess if float(ladder.lower) < guess < float(ladder.top) else ladder.lower))
        if best := lowest(program, ladder, first, ladder.lower):
            return float(best.level)
        return ladder.neutral + self.frame.speed * min(-program.probe(ladder.top).margin, 1.0)


def _proofs(attempt: Attempt, probe: Probe) -> Iterator[Proof]:
    if probe.feasible:
        yield from map(attempt.with_ceiling, attempt.proofs(probe))
