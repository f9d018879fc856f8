"""The order in which families of energies and levels are tried."""

from collections.abc import Iterator
from itertools import chain

from flint import fmpq

from ..forms import Formula
from ..members import ClassFacts
from ..statement import Proof, System
from ..verifier import InvalidProof, verify
from .attempt import Attempt
from .frame import Frame
from .levels import Ladder, lowest
from .program import Probe
from .templates import given_template, templates

_WORTHWHILE = 8  # rungs that a richer energy has to gain


class Search:
    def __init__(self, system: System, facts: ClassFacts, ladder: Ladder, energy: Formula | None = None) -> None:
        self.system, self.facts, self.ladder, self.energy = system, facts, ladder, energy
        self.frame = Frame(system, facts)

    def _attempts(self, *, guesses: bool = True) -> Iterator[Attempt]:
        families = templates(self.frame, self.facts) if self.energy is None else [given_template(self.energy)]
        for template in families:
            if guesses or not template.guess:
                yield Attempt(self.frame, self.facts, template, self.ladder)

    def best(self) -> Proof | None:
        """The verified proof with the lowest level."""
        ladder, found = self.ladder, list[tuple[Attempt, Probe]]()
        tight = ladder.above(ladder.lower)
        if tight >= ladder.neutral:
            return None
        for attempt in self._attempts():
            level = found[-1][1].level - _WORTHWHILE * ladder.spacing(found[-1][1].level) if found else tight
            probe = attempt.program.probe(level)
            if not probe.feasible and (found or attempt.template.guess):
                continue
            if best := lowest(attempt.program, ladder, probe, ladder.lower):
                found.append((attempt, best))
                if best.level - _WORTHWHILE * ladder.spacing(best.level) <= ladder.lower:
                    break
        for attempt, best in reversed(found):
            # Where rounding spoils the proof at the edge, one further in has more margin.
            levels = (best.level + 10**j * ladder.spacing(best.level) for j in range(4))
            for probe in chain([best], (attempt.program.probe(level) for level in levels if level < ladder.neutral)):
                if proof := self._verified(attempt, probe):
                    return proof
        return None

    def at(self, level: fmpq) -> Proof | None:
        """A verified proof of just this level."""
        for attempt in self._attempts():
            if proof := self._verified(attempt, attempt.program.probe(level)):
                return proof
        return None

    def estimate(self, guess: float) -> float:
        """The best level of the first family, unproved. If it has none, the neutral level plus how far it fails."""
        ladder, program = self.ladder, next(self._attempts(guesses=False)).program
        first = program.probe(ladder.above(guess if float(ladder.lower) < guess < float(ladder.top) else ladder.lower))
        if best := lowest(program, ladder, first, ladder.lower):
            return float(best.level)
        return ladder.neutral + self.frame.speed * min(-program.probe(ladder.top).margin, 1.0)

    def _verified(self, attempt: Attempt, probe: Probe) -> Proof | None:
        for proof in attempt.proofs(probe) if probe.feasible else ():
            for candidate in (attempt.with_ceiling(proof), proof):
                try:
                    verify(self.system, self.facts.inequalities, candidate)
                except InvalidProof:
                    continue
                return candidate
        return None
