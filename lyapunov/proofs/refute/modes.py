"""The best level that a class's quadratics allow. No proof can do better, so this bounds the factor from below."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import fmpq, fmpq_mat, fmpq_poly

from discretize.analysis.quadratics import inside_unit_disc, roots, squared_radius

from ..exact.decimals import rounded
from ..exact.sampling import constant
from ..kernel.coefficients import ZERO
from ..kernel.forms import START, Atom, Vector, atom, queries_behind
from ..kernel.statement import System
from ..translation.members import Interval

_DECADES = 12  # how far to follow an interval of curvatures towards 0 or infinity


@dataclass(frozen=True)
class Mode:
    """The motion of x on f = curvature·x²/2 from one state."""

    is_flow: bool
    curvature: fmpq
    matrix: fmpq_mat  # one step, or the vector field
    state: list[fmpq]
    from_rest: bool

    @cached_property
    def polynomial(self) -> fmpq_poly:
        """The shortest recurrence that x obeys. Roots that this start does not show in x are not among its roots."""
        size, column, signal = len(self.state), fmpq_mat([[entry] for entry in self.state]), []
        for _ in range(2 * size):
            signal.append(column[0, 0])
            column = self.matrix * column
        echelon, rank = fmpq_mat([signal[i : i + size + 1] for i in range(size)]).rref()
        return fmpq_poly([*(-echelon[i, rank] for i in range(rank)), 1])

    def reaches(self, level: fmpq) -> bool:
        """Whether x² decays no faster than this level says. Exact."""
        w = fmpq_poly([0, 1])
        if self.is_flow:  # map the half plane 2·Re s < level onto the unit disc
            shifted = self.polynomial(w + level / 2).coeffs()
            image = sum((c * (w - 1) ** j * (w + 1) ** (len(shifted) - 1 - j) for j, c in enumerate(shifted)), 0 * w)
            return image.degree() < self.polynomial.degree() or not inside_unit_disc(image)
        even, odd = (fmpq_poly(self.polynomial.coeffs()[j::2]) for j in (0, 1))
        return level <= 0 or not inside_unit_disc((even**2 - w * odd**2)(level * w))  # its roots are the squares

    @cached_property
    def estimate(self) -> float:
        if self.is_flow:
            return 2 * max((root.real for root in roots(self.polynomial)), default=-1e300)
        return min(squared_radius(self.polynomial), 1e300)

    @cached_property
    def level(self) -> fmpq:
        """A level that this motion is sure to reach."""
        level, margin = rounded(self.estimate, 13), fmpq(1, 10**13)
        while self.polynomial.degree() and not self.reaches(level):
            level, margin = rounded(level - abs(level) * margin - margin**3, 14), 10 * margin
        return level


def slowest_mode(system: System, curvatures: Sequence[Interval], *, only_from_rest: bool = False) -> Mode | None:
    """The worst motion found among the quadratics, from rest if that is as bad as any."""
    worst = None
    for curvature in _candidates(system, curvatures):
        for mode in _modes(system, curvature):
            if only_from_rest and not mode.from_rest:
                continue
            if worst is None or mode.estimate > worst.estimate + 1e-14 * abs(worst.estimate):
                worst = mode
        if worst and curvatures[-1][1] is None and worst.estimate > float(system.neutral):
            break  # it only gets worse, and a mild divergence is easier to look at
    return worst


def exact_block(vectors: Sequence[Vector], atoms: Sequence[Atom]) -> fmpq_mat:
    """The coefficients of these atoms, with a row for each vector."""
    return fmpq_mat(len(vectors), len(atoms), [constant(v.get(name, ZERO)) for v in vectors for name in atoms])


def _modes(system: System, curvature: fmpq) -> Iterator[Mode]:
    variables = [*system.update, START]
    slopes = queries_behind([*system.update.values(), *(system.start or {}).values()])

    positions = [query.position for query in slopes]
    identity = exact_block([atom(query) for query in slopes], slopes)
    try:
        gradients = (identity - curvature * exact_block(positions, slopes)).solve(
            curvature * exact_block(positions, variables)
        )
    except ZeroDivisionError:  # an implicit step without a unique solution
        return

    def closed(vectors: Sequence[Vector]) -> list[list[fmpq]]:
        return (exact_block(vectors, variables) + exact_block(vectors, slopes) * gradients).tolist()

    matrix = fmpq_mat([row[:-1] for row in closed(list(system.update.values()))])
    if system.start is not None:
        yield Mode(system.is_flow, curvature, matrix, [row[-1] for row in closed(list(system.start.values()))], True)
    # Unrelated entries, so that every root shows.
    yield Mode(system.is_flow, curvature, matrix, [fmpq(1, 1 + j * j) for j in range(len(system.update))], False)


def _candidates(system: System, curvatures: Sequence[Interval]) -> Iterator[fmpq]:
    for low, high in curvatures:
        first = low or (high or fmpq(1)) / 10**_DECADES
        last = high or (low or fmpq(1)) * 10**_DECADES
        yield first
        if first == last:
            continue
        grid = np.geomspace(float(first), float(last), 66)
        growth = estimated_levels(system, grid)
        if high is None and (diverging := grid[growth > float(system.neutral) + 0.2]).size:
            yield max(first, rounded(diverging[0], 2))
        peak = int(np.argmax(growth))
        if growth[peak] > max(growth[0], growth[-1]) + 1e-9 * abs(growth[peak]):
            for _ in range(4):
                grid = np.linspace(grid[max(peak - 1, 0)], grid[min(peak + 1, len(grid) - 1)], 33)
                peak = int(np.argmax(estimated_levels(system, grid)))
            yield min(max(rounded(grid[peak], 8), first), last)
        yield last


def float_matrices(system: System) -> tuple[np.ndarray, ...]:
    """A, B, C and D in: update = A·state + B·gradients, and points = C·state + D·gradients."""

    def block(vectors: Sequence[Vector], atoms: Sequence[Atom]) -> np.ndarray:
        rows = [[float(constant(v[name])) if name in v else 0.0 for name in atoms] for v in vectors]
        return np.array(rows, float).reshape(len(vectors), len(atoms))

    parts = list(system.update.values()), [query.position for query in system.queries]
    return tuple(block(vectors, atoms) for vectors in parts for atoms in (list(system.update), system.queries))


def estimated_roots(system: System, curvatures: np.ndarray) -> np.ndarray:
    a, b, c, d = float_matrices(system)
    scale = curvatures[:, None, None]
    with np.errstate(all="ignore"):
        try:
            matrices = a + b @ np.linalg.solve(np.eye(len(d)) - scale * d, scale * c)
        except np.linalg.LinAlgError:  # an implicit step has a pole on the grid
            return estimated_roots(system, curvatures * (1 + 1e-9))
    return np.linalg.eigvals(np.clip(np.nan_to_num(matrices), -1e150, 1e150))


def estimated_levels(system: System, curvatures: np.ndarray) -> np.ndarray:
    """In floating point, to know where to look."""
    found = estimated_roots(system, curvatures)
    return (2 * found.real if system.is_flow else np.abs(found) ** 2).max(axis=1)
