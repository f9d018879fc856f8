"""The constants of a bound: how far one fixed scalar can exceed another on the class."""

from collections.abc import Iterable

import numpy as np
from flint import fmpq

from ..forms import Scalar, weighted_sum
from ..members import ClassFacts
from ..numbers import DOWN, UP, rounded
from ..points import Points
from ..statement import Use
from ..verifier import instance, remainder
from . import solver
from .conditions import Condition, condition, negated
from .frame import Frame
from .pencil import magnitudes
from .program import Program


def ratio(
    frame: Frame, facts: ClassFacts, points: Points, watched: Iterable[str], small: Scalar, large: Scalar, *, up: bool
) -> tuple[fmpq, tuple[Use, ...]] | None:
    """A nearly least c with small ≤ c·large, or, unless `up`, a nearly greatest c with c·small ≤ large."""
    fixed, moving = (negated(small), large) if up else (large, negated(small))
    claim = condition(frame, facts, points, watched, [fixed], [moving])
    estimate = _extreme(claim, 1.0 if up else -1.0)
    if estimate is None or not 0 < estimate < np.inf:
        return None

    def holds(c: fmpq, uses: tuple[Use, ...]) -> bool:
        where = facts.inequalities, frame.system, points.positions, points.locate
        known = [(use.weight, instance(use, *where)) for use in uses]
        return remainder(weighted_sum([(1, fixed), (c, moving)]), known) is not None

    if holds(rounded(estimate, 3), ()):
        return rounded(estimate, 3), ()
    program = Program([claim], signed=True)
    for slack in (1.005, 1.2, 10):
        c = rounded(estimate * slack, 3, UP) if up else rounded(estimate / slack, 3, DOWN)
        if not facts.smooth:
            program.restrict(program.forced(c))
        if (probe := program.probe(c)).feasible:
            for one, *weights in program.roundings(probe, probe.unknowns[0]):
                if one == 1 and holds(c, claim.weighted(weights)):
                    return c, claim.weighted(weights)
    return None


def _extreme(claim: Condition, sign: float) -> float | None:
    """Minimise sign·c over fixed + c·moving − Σ weight·inequality ≥ 0, with no margin."""
    fixed, moving, known, _ = claim.parts()
    first, second, others = (
        np.hstack([gaps, solver.pack(matrices)]) / magnitudes(matrices, gaps)[:, None]
        for matrices, gaps in (fixed, moving, known)
    )
    count, size = len(others), len(claim.space.pivots)
    matrix = np.vstack([np.eye(count + 1)[1:], np.vstack([second, -others]).T])
    offset = np.concatenate([np.zeros(count), first[0]])
    found = solver.minimize(sign * np.eye(count + 1)[0], matrix, offset, 0, count + len(claim.space.gaps), [size])
    return None if found is None else float(found[0][0] * magnitudes(*fixed)[0] / magnitudes(*moving)[0])
