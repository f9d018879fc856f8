"""One family of energies for one system and class: its program, and the proofs that a solution suggests."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ..forms import ONE, STAR, Formula, Scalar, Vector, atom, weighted_sum
from ..members import ClassFacts
from ..points import Points
from ..statement import START, Proof
from ..verifier import advance, measured
from .conditions import condition, negated
from .frame import Frame
from .levels import Ladder
from .program import Probe, Program
from .ratios import ratio
from .templates import Template

_FLOOR_SHARE = 0.95  # of the floor claim's remainder goes to the measure; the rest is left for rounding


class Attempt:
    def __init__(self, frame: Frame, facts: ClassFacts, template: Template, ladder: Ladder) -> None:
        self.frame, self.facts, self.template = frame, facts, template
        system = frame.system
        self.points = points = Points(system.points, {} if system.is_flow else {"x[k+1]": system.update[system.x]})
        state = {name: atom(name) for name in system.update}
        # The terms travel as one formula, which moves each point once.
        whole = Formula(weighted_sum((1, term) for term in template.terms), template.points)
        self._now = self._apart(whole.at(state, points.locate))
        watched = self._watched(state)
        stepped = list(points.behind(system.update.values())) if template.given else template.fresh
        if system.is_flow:
            terms = (Formula(term, template.points) for term in template.terms)
            later = [advance(term, system, points.positions, points.locate) for term in terms]
        else:
            later = self._apart(advance(whole, system, points.positions, points.locate))
            stepped = stepped + self._watched(system.update)
        self._measure = measured(system, facts.measure).at(state, points.locate)
        self._bounded = watched + [point for _, point in self._measure.gaps]
        conditions = [condition(frame, facts, points, watched + stepped, list(map(negated, later)), self._now)]
        if not template.given:
            nothing = [Scalar()] * len(self._now)
            conditions.append(condition(frame, facts, points, self._bounded, self._now, nothing, [self._measure]))
        self.program = Program(conditions, signed=template.given)
        if not facts.smooth or (template.given and not template.guess):
            self.program.restrict(self.program.forced(ladder.neutral - (ladder.neutral - ladder.lower) / 100))

    def _watched(self, state: Mapping[str, Vector]) -> list[str]:
        marks = Formula(Scalar(gaps=tuple((ONE, point) for point in self.template.watched)), self.template.points)
        return [point for _, point in marks.at(state, self.points.locate).gaps]

    def _apart(self, total: Scalar) -> list[Scalar]:
        products, gaps = iter(total.products), iter(total.gaps)
        return [
            Scalar(tuple(next(products) for _ in term.products), tuple(next(gaps) for _ in term.gaps))
            for term in self.template.terms
        ]

    def proofs(self, probe: Probe) -> Iterator[Proof]:
        """Exact proofs to put before the verifier, the shortest first."""
        decrease = self.program.conditions[0]
        terms, cut = decrease.terms, decrease.terms + len(decrease.uses)
        if self.template.given:  # it keeps its scale, while a searched energy is scaled to bound the measure itself
            floor = ratio(self.frame, self.facts, self.points, self._bounded, self._measure, self._now[0], up=False)
            unit, keep = probe.unknowns[0], 0.0
        else:
            floor, unit, keep = (ONE, ()), _FLOOR_SHARE * self._floor(probe), _FLOOR_SHARE
        if floor is None or not 0 < unit < np.inf:
            return
        for unknowns in self.program.roundings(probe, unit, keep):
            scalar = weighted_sum(zip(unknowns[:terms], self.template.terms, strict=True))
            uses = {"decrease": decrease.weighted(unknowns[terms:cut]), "floor": floor[1]}
            if self.template.given:
                scalar = self.template.terms[0]
            else:
                uses["floor"] = self.program.conditions[1].weighted(unknowns[cut:])
            energy = Formula(scalar, self.template.points)
            yield Proof(energy, self.facts.measure, probe.level, floor[0], None, self._added_points(), uses)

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

    def with_ceiling(self, proof: Proof) -> Proof:
        """The proof with a bound on the energy at the start, if the class gives one."""
        system, locate = self.frame.system, self.points.locate
        if system.rest is None:
            return proof
        measure = measured(system, proof.measure).at({system.x: atom(START)}, locate)
        watched = self._watched(system.rest) + [point for _, point in measure.gaps]
        watched += self.points.behind(system.rest.values())
        energy = proof.energy.at(system.rest, locate)
        watched += self.points.within(energy)  # a custom start can put a remembered gradient at a point of its own
        if (found := ratio(self.frame, self.facts, self.points, watched, energy, measure, up=True)) is None:
            return proof
        return replace(proof, ceiling=found[0], points=self._added_points(), uses={**proof.uses, "ceiling": found[1]})

    def _added_points(self) -> dict[str, Vector]:
        return {y: at for y, at in self.points.positions.items() if y != STAR and y not in self.frame.system.points}
