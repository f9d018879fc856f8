"""Proofs at the lower bound itself.

Where a quadratic attains the level, the decrease claim is an equality along that motion, and so is every term of its
proof. If the motion is rational, this gives exact equations, and a margin can be had in the other directions.
"""

from collections.abc import Iterator

import numpy as np
from flint import fmpq

from ..forms import STAR, Vector, atom, combination, grad_name
from ..statement import START
from .attempt import Attempt
from .faces import Face, solutions


def tight_face(attempt: Attempt, level: fmpq) -> Face | None:
    """The face at this level, if some quadratic at the edge of the class attains it with a rational root."""
    program, claim = attempt.program, attempt.program.conditions[0]
    forced = program.forced(level)
    first_weight = program.whole(level).rows.shape[1] - sum(len(condition.uses) for condition in program.conditions)
    matrices, gaps = claim.parts(exact=True)[2]
    rows, kernel = set[int](), []
    for curvature, values in _motions(attempt, level):
        direction = np.array([_value(attempt.frame.uncentred(v), values) for v in claim.space.basis.values()], object)
        heights = [curvature * _value(attempt.points.positions[y], values) ** 2 / 2 for y in claim.space.gaps]
        slack = matrices @ direction @ direction + gaps @ np.array(heights, object)
        rows |= {j for j, height in enumerate(heights) if height} | {first_weight + j for j, s in enumerate(slack) if s}
        kernel.append(dict(enumerate(direction)))
    return Face(forced.rows | rows, [[*forced.kernels[0], *kernel], *forced.kernels[1:]]) if kernel else None


def _value(vector: Vector, values: dict[str, fmpq]) -> fmpq:
    return sum((c * values[name] for name, c in vector.items()), fmpq())


def _motions(attempt: Attempt, level: fmpq) -> Iterator[tuple[fmpq, dict[str, fmpq]]]:
    """Curvatures, each with values of the atoms that one step multiplies by a root of the level."""
    system = attempt.frame.system
    points = {grad_name(y): position for y, position in attempt.points.positions.items() if y != STAR}
    atoms = [*system.update, STAR, START, *points, *(name + "'" for name in points)]
    root = level / 2 if system.is_flow else fmpq(abs(level).p.isqrt(), level.q.isqrt())
    for z in [root] if system.is_flow else [root, -root] if root**2 == level else []:
        for curvature in dict.fromkeys(edge for interval in attempt.facts.curvatures for edge in interval if edge):
            zeros = [atom(STAR), atom(START)]
            zeros += [combination([(1, after), (-z, atom(name))]) for name, after in system.update.items()]
            zeros += [combination([(curvature, position), (-1, atom(name))]) for name, position in points.items()]
            zeros += [{name: z, name + "'": fmpq(-1)} for name in points]
            for solution in solutions([[zero.get(name, fmpq()) for name in atoms] for zero in zeros], len(atoms))[1]:
                yield curvature, dict(zip(atoms, solution, strict=True))
