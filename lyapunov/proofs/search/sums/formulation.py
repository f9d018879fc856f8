"""From a statement and a family of energies to an exact program, and from its solution to a proof."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, NamedTuple

from flint import fmpq

from ...kernel.coefficients import (
    ONE,
    POLYNOMIALS,
    TIME,
    ZERO,
    Coefficient,
    Ratio,
    derivative,
    evaluated,
    parts,
    quotient,
    unknown,
)
from ...kernel.forms import START, Query, Scalar, queries_behind, weighted_sum
from ...kernel.statement import ClaimName, Proof, Squares, Use
from ..frame import Frame
from ..spaces import granted_label, possible_uses
from ..templates import Template
from .chart import Chart
from .identities import Coordinates, Table, common_multiple, shifted, square_bases, table
from .motions import motions, standstills
from .program import Block, Program, Unknown

# The inequalities that may be used. "lean" ones are familiar, and hold no gradient that the claim does not.
Tools = Literal["lean", "familiar", "essential"]
Sought = Literal["floor", "ceiling"] | None
Terms = list[tuple[Coefficient, Scalar]]  # Σ multiplier·scalar, with multipliers in the chart

_MOST_CELLS = 200_000  # of one claim's Gram matrices, before their zeros are found


class TooLarge(Exception):
    """The program would take minutes even to write down."""


class Degrees(NamedTuple):
    time: int = 0  # of the energy's coefficients in k or t
    time_bottom: int = 0  # the power of k + 1, or of its like in t, that divides them
    parameters: int = 0  # of those coefficients, and of a sought constant, in each parameter
    common: int = 0  # of a positive factor that multiplies the whole statement, and so gives it denominators
    weights: int = 0  # by how much the weights' degrees exceed the least that could do


@dataclass(frozen=True)
class Task:
    """`goal` is a proof without its argument, and without its energy unless the template is given."""

    goal: Proof
    template: Template
    degrees: Degrees
    claims: tuple[ClaimName, ...]
    sought: Sought = None  # the one that is known only up to a constant
    tools: Tools = "essential"


class _Weight(NamedTuple):
    claim: ClaimName
    use: Use
    unit: Coefficient  # in the system's own terms
    monomials: dict[int, Coefficient]  # by unknown, in the chart


class Formulation:
    def __init__(self, frame: Frame, task: Task) -> None:
        self.frame, self.task, self.chart = frame, task, Chart(frame, task.goal)
        self._count = 0
        self._given: dict[Hashable, dict[int, fmpq]] = defaultdict(dict)
        self._sizes: dict[int, float] = defaultdict(float)
        self._blocks: list[Block] = []
        self._read: dict[ClaimName, tuple[Coordinates, Coefficient]] = {}
        self.weights: list[_Weight] = []
        degrees, chart, given = task.degrees, self.chart, task.template.given
        self.common = self._unknowns(chart.functions(degrees.common, degrees.common * (given and degrees.time > 0)))
        self.sought = self._unknowns(chart.functions(degrees.parameters) if task.sought else [])
        functions = [] if given else chart.functions(degrees.parameters, degrees.time, degrees.time_bottom)
        self.energy = [self._unknowns(functions) for _ in task.template.terms]
        self._degree = self._degree_of_energy()
        for claim in task.claims:
            self._add(claim, *getattr(self, f"_{claim}")())
        free = [number for term in self.energy for number in term]
        signed = [*self.common, *self.sought, *(number for weight in self.weights for number in weight.monomials)]
        required = [self.common, *[self.sought] * (task.sought == "floor")]
        sizes = {number: self._sizes[number] or 1.0 for number in range(self._count)}
        self.program = Program(self._given, free, signed, self._blocks, required, sizes)

    def _unknowns(self, functions: Sequence[Coefficient]) -> dict[int, Coefficient]:
        self._count += len(functions)
        return dict(enumerate(functions, start=self._count - len(functions)))

    def _degree_of_energy(self) -> int:
        goal, chart = self.task.goal, self.chart
        if self.task.template.given:
            return chart.degree_of_scalar(goal.energy)
        if goal.summand:
            return chart.degree_of_scalar(goal.summand) - chart.pace
        return chart.degree(goal.floor or ONE) + chart.degree_of_scalar(goal.measure)

    def _columns(self, of_term: list[Terms], side: Terms, name: str) -> dict[int, Terms]:
        """The energy's part of a claim, if it is given, and the part of the statement's other side."""
        own = of_term[0] if self.task.template.given else []
        columns = {number: [(c * m, s) for m, s in own] for number, c in self.common.items()}
        for number, c in (self.sought if self.task.sought == name else self.common).items():
            columns[number] = columns.get(number, []) + [(c * m, s) for m, s in side]
        return columns

    def _decrease(self) -> tuple[dict[int, Terms], list[Query | None]]:
        moment, chart, goal, template = self.frame.moment, self.chart, self.task.goal, self.task.template
        level, summand = chart.into(goal.level), moment.now.scalar(goal.summand)
        moves = [(now, moment.advance(now)) for now in template.terms]
        columns = self._columns([[(level, now), (-ONE, later)] for now, later in moves], [(-ONE, summand)], "")
        step = 1 / self.frame.duration
        for term, (now, later) in zip(self.energy, moves, strict=True):
            for number, c in term.items():
                if self.frame.system.is_flow:
                    columns[number] = [(level * c - step * derivative(c), now), (-c, later)]
                else:
                    columns[number] = [(level * c, now), (-evaluated(c, TIME, unknown(TIME) + step), later)]
        return columns, [*template.during(self.frame), *summand.queries]

    def _floor(self) -> tuple[dict[int, Terms], list[Query | None]]:
        goal, template = self.task.goal, self.task.template
        measure = self.frame.moment.now.scalar(goal.measure)
        floor = self.chart.into(goal.floor or ONE)
        share: Coefficient = ONE
        watched: list[Query | None] = [*template.watched, *measure.queries]
        side = [(-floor, measure)]
        if goal.lag is not None:
            later = self.frame.moment.advance(measure)
            side, share = (
                [(floor * self.chart.into(goal.lag), measure), (-floor, later)],
                self.chart.into(goal.level - goal.lag),
            )
            watched = [*template.during(self.frame), *measure.queries, *later.queries]
        columns = self._columns([[(share, now)] for now in template.terms], side, "floor")
        for term, now in zip(self.energy, template.terms, strict=True):
            columns |= {number: [(share * c, now)] for number, c in term.items()}
        return columns, watched

    def _outset(self) -> tuple[dict[int, Terms], list[Query | None]]:
        moment, goal, into = self.frame.moment, self.task.goal, self.chart.into
        initial, first = moment.of_x0.scalar(goal.initial), moment.first.scalar(goal.measure)
        columns = self._columns([[]], [(into(goal.ceiling or ZERO), initial)], "ceiling")
        for number, c in self.common.items():
            columns[number] = [*columns[number], (-c * into(goal.floor or ZERO), first)]
        return columns, [*initial.queries, *first.queries]

    def _ceiling(self) -> tuple[dict[int, Terms], list[Query | None]]:
        moment, goal, template = self.frame.moment, self.task.goal, self.task.template
        initial, firsts = moment.of_x0.scalar(goal.initial), [moment.first.scalar(now) for now in template.terms]
        side = [(self.chart.into(ONE if goal.ceiling is None else goal.ceiling), initial)]
        columns = self._columns([[(-ONE, first)] for first in firsts], side, "ceiling")
        for term, first in zip(self.energy, firsts, strict=True):
            columns |= {number: [(-evaluated(c, TIME, ZERO), first)] for number, c in term.items()}
        return columns, [query for scalar in (initial, *firsts) for query in scalar.queries]

    def _add(self, claim: ClaimName, columns: Mapping[int, Terms], watched: Iterable[Query | None]) -> None:
        frame, chart = self.frame, self.chart
        own = list(dict.fromkeys(scalar for terms in columns.values() for _, scalar in terms))
        uses, known = self._inequalities(watched, own)
        origin = START if claim in ("ceiling", "outset") else frame.system.x
        along = motions(frame, self.task.goal.level) if claim == "decrease" else iter(())
        if claim == "floor" and self.task.goal.lag is not None:
            along = standstills(frame)
        axes = Coordinates(frame, chart, [*own, *known], origin, along)
        if label := granted_label(frame):
            uses += [Use(ONE, label, query.position, query.position) for query in axes.gaps]
            known += [Scalar(gaps=((ONE, query),)) for query in axes.gaps]
        cleared = {scalar: axes.cleared(scalar) for scalar in (*own, *known)}
        over = {
            number: [(parts(c / quotient(cleared[scalar].bottom)), cleared[scalar].entries) for c, scalar in terms if c]
            for number, terms in columns.items()
        }
        bottoms = [bottom for terms in over.values() for (_, bottom), _ in terms]
        bottom = common_multiple([*bottoms, *(cleared[scalar].bottom for scalar in known)])
        extra = self.task.degrees.weights
        for index in chart.bounded:
            bottom *= (1 + POLYNOMIALS.gen(index)) ** extra
        if claim == "decrease":
            bottom *= frame.duration
        tables = {n: table((top * (bottom / own), e) for (top, own), e in terms) for n, terms in over.items()}
        highest = [
            int(max(c))
            for c in zip(*(powers for t in tables.values() for _, powers in t), bottom.degrees(), strict=True)
        ]
        # Each block of squares has a row for each axis and each monomial of one parity.
        rows, blocks = len(axes.axes) * math.prod(top + 1 for top in highest), 2 ** sum(top > 0 for top in highest)
        if rows**2 / (2 * blocks) > _MOST_CELLS:
            raise TooLarge
        degree = self._degree + chart.pace * (
            claim == "decrease" or (claim == "floor" and self.task.goal.lag is not None)
        )
        for use, scalar in zip(uses, known, strict=True):
            entries, own_bottom = cleared[scalar]
            spans = [int(top - low) for top, low in zip(highest, own_bottom.degrees(), strict=True)]
            spans = [
                span + extra * (top > 0 and i not in chart.bounded)
                for i, (span, top) in enumerate(zip(spans, highest, strict=True))
            ]
            powers = list(product(*(range(span + 1) for span in spans))) if entries else []
            monomials = self._unknowns([quotient(POLYNOMIALS.term(exp_vec=each)) for each in powers])
            plain = table([(POLYNOMIALS.constant(1), entries)])
            tables |= {number: shifted(plain, each) for number, each in zip(monomials, powers, strict=True)}
            unit = chart.back(quotient(own_bottom, bottom), degree - chart.degree_of_scalar(scalar))
            self.weights.append(_Weight(claim, use, unit, monomials))
        self._record(claim, tables)
        self._blocks += [Block(claim, *found) for found in square_bases(tables.values(), len(axes.axes))]
        self._read[claim] = axes, chart.back(1 / quotient(bottom), degree)

    def _inequalities(self, watched: Iterable[Query | None], own: list[Scalar]) -> tuple[list[Use], list[Scalar]]:
        frame, tools = self.frame, self.task.tools
        uses = possible_uses(
            frame, watched, own, frame.facts.essential if tools == "essential" else frame.facts.familiar
        )
        pairs = [(use, frame.moment.instance(use, frame.facts.inequalities)) for use in uses]
        if tools == "lean":
            present = {query for scalar in own for query in queries_behind(scalar.vectors)}
            pairs = [
                pair
                for pair in pairs
                if present.issuperset(queries_behind(pair[1].vectors)) and _is_plain(frame, pair[0])
            ]
        return [use for use, _ in pairs], [scalar for _, scalar in pairs]

    def _record(self, claim: ClaimName, tables: Mapping[int, Table]) -> None:
        for number, coefficients in tables.items():
            for (entry, powers), c in coefficients.items():
                self._given[claim, entry, powers][number] = c
            largest = max((abs(c) for c in coefficients.values()), default=ZERO)
            self._sizes[number] = max(self._sizes[number], float(largest))

    def proof(self, program: Program, values: Mapping[Unknown, fmpq]) -> Proof:
        """The proof that a solution of this program, or of a part of it, stands for."""
        chart, task, goal = self.chart, self.task, self.task.goal

        def total(functions: Mapping[int, Coefficient], degree: int = 0) -> Coefficient:
            return chart.back(sum((values[n] * c for n, c in functions.items() if n in values), ZERO), degree)

        # A searched energy with a factor has no scale of its own, and reads best without a denominator.
        common = total(self.common)
        keeps_common = isinstance(common, Ratio) and not task.template.given and task.claims == ("decrease", "floor")
        unit = ONE if keeps_common and not goal.summand else 1 / common
        energy = goal.energy
        if not task.template.given:
            pairs = zip(self.energy, task.template.terms, strict=True)
            energy = weighted_sum((unit * total(c, self._degree - chart.degree_of_scalar(s)), s) for c, s in pairs)
        sides = {}
        for name, side, scalar in ("floor", goal.floor, goal.measure), ("ceiling", goal.ceiling, goal.initial):
            if side is not None and name in task.claims:
                missing = self._degree - chart.degree(side) - chart.degree_of_scalar(scalar)
                sides[name] = unit * side * (total(self.sought, missing) if task.sought == name else common)
        uses: dict[ClaimName, list[Use]] = {claim: [] for claim in task.claims}
        for claim, use, own, monomials in self.weights:
            if weight := total(monomials):
                uses[claim].append(use._replace(weight=unit * own * weight))
        squares: dict[ClaimName, list[Squares]] = {claim: [] for claim in task.claims}
        for number, (claim, odd, basis) in enumerate(program.blocks):
            axes, own = self._read[claim]
            span = range(len(basis))
            matrix = [[values.get((number, min(a, b), max(a, b)), ZERO) for b in span] for a in span]
            weight = unit * own * chart.back(quotient(POLYNOMIALS.term(exp_vec=odd)))
            squares[claim].append(Squares(weight, [axes.vector(vector) for vector in basis], matrix))
        goal = replace(goal, floor=sides.get("floor", goal.floor), ceiling=sides.get("ceiling", goal.ceiling))
        return replace(goal, energy=energy, uses={**goal.uses, **uses}, squares={**goal.squares, **squares})


def _is_plain(frame: Frame, use: Use) -> bool:
    """Whether the inequality brings in no denominator such as μ + L, which would raise every degree."""
    return all(len(parts(c)[1]) == 1 for c in frame.facts.inequalities[use.inequality].coefficients())
