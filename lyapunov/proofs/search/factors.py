"""The best factor or rate of a system with constant coefficients: the order in which energies and levels are tried."""

from collections.abc import Iterator
from dataclasses import replace

from flint import fmpq

from ..kernel.coefficients import ONE, Coefficient
from ..kernel.forms import Scalar, atom
from ..kernel.statement import Proof
from ..translation.members import measured
from .frame import Frame
from .levels.attempt import Attempt
from .levels.ladder import Ladder, lowest
from .levels.program import Probe
from .statements import Found, is_valid, with_claim, with_given_energy, with_searched_energy
from .sums.formulation import Degrees, Task
from .templates import factor_templates, given_template

_WORTHWHILE = 8  # rungs that a richer energy has to gain


def contraction(frame: Frame, level: Coefficient, energy: Scalar | None = None) -> Found | None:
    """A proof that an energy contracts at this very level, and bounds the class's measure."""
    goal = Proof(energy or Scalar(), level, floor=ONE, measure=measured(frame.facts, atom(frame.system.x)))
    if energy is not None:
        return with_given_energy(frame, goal)
    # At its sharp factor, triple momentum has only energies that vanish on a fast motion of x.
    lag = level * 3 / 2 if frame.system.is_flow else level * (1 + level) / 2
    return with_searched_energy(frame, goal) or with_searched_energy(frame, replace(goal, lag=lag))


class FactorSearch:
    def __init__(self, frame: Frame, ladder: Ladder, energy: Scalar | None = None) -> None:
        self.frame, self.ladder, self.energy = frame, ladder, energy

    def _attempts(self, *, guesses: bool = True) -> Iterator[Attempt]:
        frame = self.frame
        for template in factor_templates(frame) if self.energy is None else [given_template(frame, self.energy)]:
            if guesses or not template.guess:
                yield Attempt(frame, template, self.ladder)

    def best(self) -> Found | None:
        ladder, found = self.ladder, list[tuple[Attempt, Probe]]()
        tight = ladder.above(ladder.lower)
        if tight >= ladder.neutral:
            return None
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
        return next(filter(None, (self._proved(*pair) for pair in self._near_best(found, guesses))), None)

    def _near_best(self, found: list[tuple[Attempt, Probe]], guesses: list[Attempt]) -> Iterator[tuple[Attempt, Probe]]:
        for attempt, best in reversed(found):
            yield from ((guess, guess.program.probe(best.level)) for guess in guesses if guess is not attempt)
            yield attempt, best
            for j in range(4):  # where rounding spoils the proof at the edge, one further in has more margin
                if (level := best.level + 10**j * self.ladder.spacing(best.level)) < self.ladder.neutral:
                    yield attempt, attempt.program.probe(level)

    def at(self, level: fmpq) -> Found | None:
        """If there is a proof with a margin. A sharp level needs `contraction`."""
        return next(filter(None, (self._proved(each, each.program.probe(level)) for each in self._attempts())), None)

    def _proved(self, attempt: Attempt, probe: Probe) -> Found | None:
        frame = self.frame
        proofs = attempt.proofs(probe) if probe.feasible else ()
        if (proof := next((proof for proof in proofs if is_valid(frame, proof)), None)) is None:
            return None
        if self.energy is None:
            goal = replace(proof, uses={})
            return Found(proof, frame, Task(goal, attempt.template, Degrees(), ("decrease", "floor")))
        bounding = with_claim(frame, replace(proof, floor=ONE), "floor", "floor")
        return None if bounding is None else Found(bounding, frame, None)

    def estimate(self, guess: float) -> float:
        """The best level of the first family, unproved. If it has none, the neutral level plus how far it fails."""
        ladder, program = self.ladder, next(self._attempts(guesses=False)).program
        first = program.probe(ladder.above(guess if float(ladder.lower) < guess < float(ladder.top) else ladder.lower))
        if best := lowest(program, ladder, first, ladder.lower):
            return float(best.level)
        return float(ladder.neutral) + self.frame.speed * min(-program.probe(ladder.top).margin, 1.0)
