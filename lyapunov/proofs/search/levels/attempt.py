"""One family of energies for one system and class: its program, and the proofs that a solution suggests."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...kernel.coefficients import ONE
from ...kernel.forms import Scalar, atom, weighted_sum
from ...kernel.statement import Proof, Use
from ...translation.members import measured
from ..frame import Frame
from ..templates import Template
from .conditions import Condition
from .ladder import Ladder
from .program import Probe, Program

_FLOOR_SHARE = 0.95  # of the floor claim's remainder goes to the measure; the rest is left for rounding


class Attempt:
    def __init__(self, frame: Frame, template: Template, ladder: Ladder) -> None:
        self.template = template
        moment, now = frame.moment, template.terms
        self._measure = moment.now.scalar(measured(frame.facts, atom(frame.system.x)))
        falls = [weighted_sum([(-1, moment.advance(term))]) for term in now]
        conditions = [Condition(frame, template.during(frame), falls, now)]
        if not template.given:
            bounded = template.watched + self._measure.queries
            conditions.append(Condition(frame, bounded, now, [Scalar()] * len(now), [self._measure]))
        self.program = Program(conditions, signed=template.given)
        if not frame.facts.smooth or (template.given and not template.guess):
            self.program.restrict(self.program.forced(ladder.neutral - (ladder.neutral - ladder.lower) / 100))

    def proofs(self, probe: Probe) -> Iterator[Proof]:
        """Exact proofs to put before the verifier, the shortest first. The user's energy gets no floor here."""
        decrease, template = self.program.conditions[0], self.template
        terms, cut = decrease.terms, decrease.terms + len(decrease.uses)
        # A given energy keeps its scale, while a searched one is scaled to bound the measure itself.
        unit, keep = (probe.unknowns[0], 0.0) if template.given else (_FLOOR_SHARE * self._floor(probe), _FLOOR_SHARE)
        if not 0 < unit < np.inf:
            return
        floor = ONE if template.guess or not template.given else None
        for unknowns in self.program.roundings(probe, unit, keep):
            energy = template.terms[0]
            floor_uses: Sequence[Use] = ()
            if not template.given:
                energy = weighted_sum(zip(unknowns[:terms], template.terms, strict=True))
                floor_uses = self.program.conditions[1].weighted(unknowns[cut:])
            yield Proof(
                energy,
                probe.level,
                floor=floor,
                measure=self._measure,
                uses={"decrease": decrease.weighted(unknowns[terms:cut]), "floor": floor_uses},
            )

    def _floor(self, probe: Probe) -> float:
        """How much of the measure the remainder of the floor claim holds."""
        decrease, floor = self.program.conditions
        matrix, gaps = (part[0] for part in floor.parts()[3])
        values = self.program.whole(probe.level).times(probe.unknowns)
        if gaps.any():
            return float(values.rows[len(decrease.space.gaps) + gaps.argmax()] / gaps.max())
        kept = self.program.kept(1)
        try:
            share = np.trace(np.linalg.solve(values.blocks[1][np.ix_(kept, kept)], matrix[np.ix_(kept, kept)]))
        except np.linalg.LinAlgError:  # at a tight level the remainder can be singular
            return 0.0
        return float(1 / share) if share > 0 else 0.0
