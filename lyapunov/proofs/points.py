"""A table that names points as they turn up."""

from collections.abc import Iterable, Mapping
from itertools import count

from .forms import ONE, STAR, Scalar, Vector, atom, grad_name


class Points:
    def __init__(self, known: Mapping[str, Vector] | None = None, names: Mapping[str, Vector] | None = None) -> None:
        self.positions: dict[str, Vector] = {STAR: atom(STAR), **(known or {})}
        self._names = names or {}  # what to call certain positions, should they turn up

    def locate(self, position: Vector) -> str:
        for name, known in self.positions.items():
            if known == position:
                return name
        natural = [name for name, value in position.items() if len(position) == 1 and value == ONE and "(" not in name]
        natural += [name for name, known in self._names.items() if known == position]
        name = next((name for name in natural if name not in self.positions), None) or self.unused_name()
        self.positions[name] = position
        return name

    def unused_name(self) -> str:
        return next(name for i in count(1) if (name := f"y{i}") not in self.positions)

    def within(self, scalar: Scalar) -> dict[str, Vector]:
        return self.behind(scalar.vectors.values(), (point for _, point in scalar.gaps))

    def behind(self, vectors: Iterable[Vector], points: Iterable[str] = ()) -> dict[str, Vector]:
        """The given points and those whose gradients the vectors hold, with all that they depend on, in order."""
        atoms = {name for vector in vectors for name in vector} | set(map(grad_name, points))
        found: dict[str, Vector] = {}
        while new := [p for p in self.positions if p != STAR and p not in found and grad_name(p) in atoms]:
            found |= {point: self.positions[point] for point in new}
            atoms.update(*found.values())
        return {point: position for point, position in self.positions.items() if point in found}
