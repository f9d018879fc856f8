"""The families of energies to search in, from the simplest to the richest.

A family is every quadratic form in the state and in the gradients at some points, plus multiples of the gaps there.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

from ..exact.successors import fresh_and_remembered, is_explicit
from ..kernel.claims import has_limit
from ..kernel.coefficients import ONE
from ..kernel.forms import START, Query, Scalar, Vector, atom, combination
from ..translation.members import measured
from .frame import Frame

_MAX_WIDE_POINTS = 3  # one more makes a solve ten times slower


@dataclass(frozen=True)
class Template:
    terms: list[Scalar]  # the energy is a combination of these
    watched: list[Query]  # where the class's inequalities are used, now and after the step
    stepped: list[Query]  # where else they are used during the step
    given: bool = False
    guess: bool = False  # not searched, but preferred where it is as good

    def during(self, frame: Frame) -> list[Query | None]:
        """The queries of the decrease claim."""
        later = [] if frame.system.is_flow else map(frame.moment.next.query, self.watched)
        return [*self.watched, *self.stepped, *later]


def given_template(frame: Frame, energy: Scalar, *, guess: bool = False) -> Template:
    energy = frame.moment.now.scalar(energy)
    return Template([energy], energy.queries, frame.system.queries, given=True, guess=guess)


def factor_templates(frame: Frame) -> Iterator[Template]:
    """For an energy with constant coefficients that contracts by a factor."""
    if len(frame.system.update) == 1:
        yield given_template(frame, measured(frame.facts, atom(frame.system.x)), guess=True)
    yield from _for_flow(frame, []) if frame.system.is_flow else _Windows(frame).templates()


def bound_templates(frame: Frame, bounded: Sequence[Query]) -> Iterator[Template]:
    """For an energy whose coefficients may vary. `bounded` lists the queries in the quantity to be bounded."""
    if frame.system.is_flow:
        yield from _for_flow(frame, bounded)
        return
    fresh, remembered = fresh_and_remembered(frame.moment)
    kept = list(filter(is_explicit, remembered))
    points = [frame.ask(atom(name)) for name in frame.system.update if frame.weights[name] == ONE]
    first = list(dict.fromkeys([*(bounded or points[:1]), *kept]))
    wider = list(dict.fromkeys([*first, *points[:2]]))
    stages = [(first, kept), (first, first), (wider, wider)]
    for j, (watched, sloped) in enumerate(stages):
        if (watched, sloped) not in stages[:j]:
            yield _template(frame, _state(frame) + [atom(query) for query in sloped], watched, fresh)


def _state(frame: Frame) -> list[Vector]:
    system = frame.system
    read = [*system.update.values(), *(query.position for query in system.queries)]
    return [atom(name) for name in (*system.update, *[START] * any(START in vector for vector in read))]


def _template(frame: Frame, vectors: Iterable[Vector], watched: list[Query], stepped: list[Query]) -> Template:
    x = frame.system.x
    basis = [frame.uncentred(v, x) for v in frame.basis(frame.centred(v, x) for v in vectors).values()]
    basis = [combination([(-1 if v.get(x) == -ONE else 1, v)]) for v in basis]  # reads better
    terms = [Scalar(((ONE, u, v),)) for u, v in combinations_with_replacement(basis, 2)]
    return Template(terms + [Scalar(gaps=((ONE, query),)) for query in watched], watched, stepped)


def _for_flow(frame: Frame, bounded: Sequence[Query]) -> Iterator[Template]:
    watched = list(dict.fromkeys([*frame.system.queries, *bounded]))
    if frame.facts.measure == "gap":
        watched = list(dict.fromkeys([*watched, frame.ask(atom(frame.system.x))]))
    yield _template(frame, _state(frame), watched, [])
    if any(map(has_limit, frame.facts.inequalities.values())):
        yield _template(frame, _state(frame) + [atom(query) for query in watched], watched, [])


class _Windows:
    """Points are counted in steps of the method, and only the part of the state that can be seen from them or from x
    is kept. So two ways of writing one method get the same families."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.system = frame, frame.system
        self.fresh = fresh_and_remembered(frame.moment)[0]

    def _successors(self, queries: Iterable[Query]) -> list[Query]:
        return [later for later in map(self.frame.moment.next.query, queries) if later is not None]

    def templates(self) -> Iterator[Template]:
        system, fresh, frame = self.system, self.fresh, self.frame
        read = {name for after in (*system.update.values(), *(y.position for y in system.queries)) for name in after}
        entries = [name for name in system.update if name in read and frame.weights[name] == ONE]
        older = [*filter(is_explicit, system.queries), *(frame.ask(atom(name)) for name in entries)]
        before = {frame.moment.next.query(query): query for query in older}
        if not all(map(is_explicit, fresh)):
            narrow = [y if is_explicit(y) else before[y] for y in fresh if is_explicit(y) or y in before]
            narrow, further = list(dict.fromkeys(narrow)), [frame.ask(atom(system.x))]
        elif len(fresh) == 1 and fresh[0] in before:  # as good as the next point, and easier to read
            narrow, further = fresh, [before[fresh[0]]]
        else:
            narrow, further = fresh, self._successors(fresh[:1])
        yield (first := self._template(narrow))
        if detours := self._detours():
            yield replace(first, stepped=first.stepped + detours)
        if len(narrow) < len(wide := list(dict.fromkeys(narrow + further))) <= _MAX_WIDE_POINTS:
            yield self._template(wide)
            longer = list(dict.fromkeys([*wide, *filter(is_explicit, self._successors(wide))]))
            if len(wide) < len(longer) <= _MAX_WIDE_POINTS:
                yield self._template(longer)

    def _detours(self) -> list[Query]:
        """Points off the path. Under the Polyak–Łojasiewicz inequality, what holds there tells more about the step.

        The first is near the point that proves the interpolation inequality. Eliminating its gradient gives
        two-point inequalities of the kind that Rubbens, Hendrickx and Taylor found.
        """
        facts, (mu, L) = self.frame.facts, self.frame.facts.curvatures[0]
        later = self._successors(self.fresh) if all(map(is_explicit, self.fresh)) else []
        if facts.measure != "gap" or facts.is_flat or L is None or len(self.fresh) != 1 or not later:
            return []
        (here,), (there,) = self.fresh, later
        middle = combination([(ONE / 2, here.position), (ONE / 2, there.position)])
        turning = combination([(1, middle), (1 / (2 * L), atom(there)), (-1 / (2 * L), atom(here))])
        beyond, share = combination([(1, there.position), (1 / L, atom(there))]), 4 * mu / (5 * L)
        points = [combination([(1 - share, turning), (share, beyond)]), middle]
        return [self.frame.ask(point) for point in points]

    def _template(self, watched: list[Query]) -> Template:
        entering = {query for query in (*self.fresh, *self._successors(watched)) if query not in watched}
        vectors = [atom(self.system.x), *(query.position for query in (*watched, *self.fresh)), *map(atom, watched)]
        seen: list[Vector] = []
        for _ in range(len(self.system.update) + 1):
            vectors = [{name: value for name, value in v.items() if name not in entering} for v in vectors]
            seen += vectors
            vectors = [self.frame.moment.next.vector(v) for v in vectors]
        return _template(self.frame, seen, watched, self.fresh)
