"""Short formulas for a level that may hold for all parameters: from the quadratics, and fitted to pointwise levels."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from flint import fmpq

from ..exact.elimination import solutions
from ..exact.sampling import Values, at, constant
from ..kernel.coefficients import ONE, POLYNOMIALS, TIME, ZERO, Coefficient, evaluated, parts, quotient, unknown
from ..kernel.forms import STAR, START, Atom, atom
from .frame import Frame
from .sums.motions import on_quadratic

_SHARES = [fmpq(p, q) for p, q in ((1, 1), (9, 10), (3, 4), (2, 3), (1, 2), (1, 3), (1, 4), (1, 10), (1, 100))]
_TOLERANCE = 1e-4  # relative: pointwise levels fall short of the best by a little


def proposed_levels(frame: Frame, measured: Sequence[tuple[Values, fmpq]]) -> list[Coefficient]:
    """Levels that are no better than the measured ones at their points, the closest to them first."""
    neutral, domain = frame.system.neutral, frame.system.domain("none")
    gaps = list(dict.fromkeys(gap for gap in _gaps(frame) if domain.is_nonnegative(gap) and gap))
    gaps += [a * b / (a + b) for a, b in combinations(gaps[:6], 2)]
    scored = []
    for gap in filter(domain.is_nonnegative, dict.fromkeys(gaps)):
        shares = [float(constant(at(gap, values)) / (neutral - level + fmpq(2, 10**7))) for values, level in measured]
        fitting = [share for share in _SHARES if float(share) * max(shares) <= 1 + _TOLERANCE]
        for share in fitting[:2]:
            level = neutral - share * gap
            if frame.system.is_flow or domain.is_nonnegative(level):
                length = sum(map(len, parts(level)))
                scored.append((float(share) * (min(shares) + sum(shares) / len(shares)) * 0.995**length, level))
    return list(dict.fromkeys(level for _, level in sorted(scored, key=lambda pair: -pair[0])))


def _gaps(frame: Frame) -> Iterator[Coefficient]:
    """How far below the neutral level the roots on the extreme quadratics lie, or rational estimates of that."""
    system, neutral = frame.system, frame.system.neutral
    for curvature in frame.facts.edges:
        for c in _factors(_characteristic(frame, curvature)):
            if len(c) == 2:
                root = -c[0] / c[1]
                yield from [-2 * root] if system.is_flow else [1 - root**2, 1 - root]
            if len(c) == 3:  # exact for a complex pair
                yield c[1] / c[2] if system.is_flow else 1 - c[0] / c[2]
            slope = sum((j * entry * neutral ** (j - 1) for j, entry in enumerate(c) if j), ZERO)
            if len(c) > 2 and slope:  # Newton's step towards a slow real root
                step = sum((entry * neutral**j for j, entry in enumerate(c)), ZERO) / slope
                yield from (2 * step, step)


def _characteristic(frame: Frame, curvature: Coefficient) -> Coefficient:
    """The characteristic polynomial on a quadratic, in the unknown TIME, by Faddeev and LeVerrier's recursion."""
    system = frame.system
    zeros = on_quadratic(system.queries, curvature)
    atoms: list[Atom] = [*system.queries, STAR, START, *system.update]
    responses = solutions([*zeros, atom(STAR), atom(START)], atoms)
    if list(responses) != list(system.update):
        return ONE
    matrix = [
        [sum((c * response.get(name, ZERO) for name, c in after.items()), ZERO) for response in responses.values()]
        for after in system.update.values()
    ]
    size = len(matrix)
    polynomial: Coefficient = ONE
    power: list[list[Coefficient]] = [[ONE * (i == j) for j in range(size)] for i in range(size)]
    for step in range(1, size + 1):
        power = [[sum((row[m] * power[m][j] for m in range(size)), ZERO) for j in range(size)] for row in matrix]
        coefficient = -sum((power[i][i] for i in range(size)), ZERO) / step
        power = [[entry + coefficient * int(i == j) for j, entry in enumerate(row)] for i, row in enumerate(power)]
        polynomial = polynomial * unknown(TIME) + coefficient
    return polynomial


def _factors(polynomial: Coefficient) -> Iterator[list[Coefficient]]:
    """The coefficients of each irreducible factor, the constant first."""
    for factor, _ in parts(polynomial)[0].factor()[1]:
        rest, found = quotient(factor), []
        for _ in range(factor.degrees()[TIME] + 1):
            found.append(evaluated(rest, TIME, ZERO))
            rest = (rest - found[-1]) / quotient(POLYNOMIALS.gen(TIME))
        if found[1:]:
            yield found
