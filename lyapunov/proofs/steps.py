"""Following the points of a method from one step to the next."""

from .forms import STAR, Vector, atom, grad_name, gradient, substitute
from .points import Points
from .statement import System


class Steps:
    def __init__(self, system: System) -> None:
        self.system, self.points = system, Points(system.points)
        self._successors: dict[str, str] = {}
        self.used = list(self.points.behind(system.update.values()))
        # A remembered point is where another one was some steps ago. At the others a step takes a new gradient.
        self.remembered = {point: source for point in self.used if (source := self._source(point))}
        self.fresh = [point for point in self.used if point not in self.remembered]

    def _inner(self, vector: Vector) -> list[str]:
        return [point for point in self.points.positions if grad_name(point) in vector]

    def is_explicit(self, point: str, above: tuple[str, ...] = ()) -> bool:
        """Whether the point is a formula in the state, so that an energy can use it."""
        inner = self._inner(self.points.positions[point])
        return point not in above and all(self.is_explicit(other, (*above, point)) for other in inner)

    def advance(self, vector: Vector) -> Vector:
        gradients = {grad_name(point): gradient(self.successor(point)) for point in self._inner(vector)}
        return substitute(vector, {**self.system.update, STAR: atom(STAR), **gradients})

    def successor(self, point: str) -> str:
        """Where an explicit point will be one step later."""
        if point not in self._successors:
            self._successors[point] = self.points.locate(self.advance(self.points.positions[point]))
        return self._successors[point]

    def _source(self, point: str) -> tuple[str, int] | None:
        later = point
        for delay in range(1, len(self.system.update) + 1):
            if not self.is_explicit(later) or (delay > 1 and self._inner(self.points.positions[later])):
                break
            if (later := self.successor(later)) in self.used:
                return None if later == point else (later, delay)
        return None
