"""The families of energies to search in, from the simplest to the richest.

A family is every quadratic form in the state and in the gradients at some points, plus multiples of the gaps there.
The points are counted in steps of the method, and only the part of the state that can be seen from them or from x
is kept. So two ways of writing one method get the same families.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

from ..forms import ONE, Formula, Scalar, Vector, atom, combination, grad_name, gradient
from ..members import ClassFacts
from ..points import Points
from ..steps import Steps
from ..verifier import has_limit, measured
from .frame import Frame

_MAX_WIDE_POINTS = 3  # one more makes a solve ten times slower


@dataclass(frozen=True)
class Template:
    terms: list[Scalar]  # the energy is a combination of these
    points: Mapping[str, Vector]  # all that the terms mention
    watched: list[str]  # the points at which the class's inequalities are used
    fresh: list[str]  # the points at which a step takes a new gradient
    given: bool = False
    guess: bool = False  # not searched, but preferred where it is as good


def given_template(energy: Formula) -> Template:
    return Template([energy.scalar], energy.points, list(energy.points), [], given=True)


def templates(frame: Frame, facts: ClassFacts) -> Iterator[Template]:
    if len(frame.system.update) == 1:
        yield replace(given_template(measured(frame.system, facts.measure)), guess=True)
    yield from _for_flow(frame, facts) if frame.system.is_flow else _Windows(frame).templates()


def _template(frame: Frame, points: Points, vectors: list[Vector], watched: list[str], fresh: list[str]) -> Template:
    basis = [frame.uncentred(vector) for vector in frame.basis(map(frame.centred, vectors)).values()]
    basis = [combination([(-1 if v.get(frame.system.x, 0) < 0 else 1, v)]) for v in basis]  # reads better
    terms = [Scalar(((ONE, u, v),)) for u, v in combinations_with_replacement(basis, 2)]
    terms += [Scalar(gaps=((ONE, point),)) for point in watched]
    return Template(terms, points.behind(basis, watched), watched, fresh)


def _for_flow(frame: Frame, facts: ClassFacts) -> Iterator[Template]:
    points = Points(frame.system.points)
    watched = list(points.behind(frame.system.update.values()))
    if frame.measure == "gap":
        watched = list(dict.fromkeys([*watched, points.locate(atom(frame.system.x))]))
    state = [atom(name) for name in frame.system.update]
    yield _template(frame, points, state, watched, watched)
    if any(map(has_limit, facts.inequalities.values())):
        yield _template(frame, points, state + [gradient(point) for point in watched], watched, watched)


class _Windows:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.system, self.steps = frame, frame.system, Steps(frame.system)
        self.points = self.steps.points

    def templates(self) -> Iterator[Template]:
        steps, fresh = self.steps, self.steps.fresh
        read = {name for after in (*self.system.update.values(), *self.system.points.values()) for name in after}
        entries = [name for name in self.system.update if name in read and self.frame.weights[name] == 1]
        older = [*filter(steps.is_explicit, steps.used), *(self.points.locate(atom(name)) for name in entries)]
        before = {steps.successor(point): point for point in older}
        if not all(map(steps.is_explicit, fresh)):
            narrow = [y if steps.is_explicit(y) else before[y] for y in fresh if steps.is_explicit(y) or y in before]
            narrow, further = list(dict.fromkeys(narrow)), [self.points.locate(atom(self.system.x))]
        elif len(fresh) == 1 and fresh[0] in before:  # as good as the next point, and easier to read
            narrow, further = fresh, [before[fresh[0]]]
        else:
            narrow, further = fresh, list(map(steps.successor, fresh[:1]))
        yield self._template(narrow, fresh)
        if len(narrow) < len(wide := list(dict.fromkeys(narrow + further))) <= _MAX_WIDE_POINTS:
            yield self._template(wide, fresh)

    def _template(self, watched: list[str], fresh: list[str]) -> Template:
        entering = {grad_name(point) for point in (*fresh, *map(self.steps.successor, watched)) if point not in watched}
        vectors = [atom(self.system.x), *(self.points.positions[point] for point in (*watched, *fresh))]
        vectors += map(gradient, watched)
        seen: list[Vector] = []
        for _ in range(len(self.system.update) + 1):
            vectors = [{name: value for name, value in v.items() if name not in entering} for v in vectors]
            seen += vectors
            vectors = list(map(self.steps.advance, vectors))
        return _template(self.frame, self.points, seen, watched, fresh)
