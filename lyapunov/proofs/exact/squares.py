"""Completing the squares of a quadratic form, for people to read. The kernel does not rely on it."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import islice, permutations

from flint import fmpq

from ..kernel.coefficients import ONE, ZERO, Coefficient, parts, quotient
from ..kernel.forms import STAR, Atom, Scalar, Variable, Vector, combination
from ..kernel.statement import System

_MOST_ORDERS = 24

Completed = list[tuple[Coefficient, Vector]]


def completed_squares(scalar: Scalar, system: System) -> Completed | None:
    """The inner products of a scalar as Σ c·|v|², or None if some product has no square to go with it.

    The distance to x* goes into the first square, and the oldest variables into the next ones.
    """
    return _completed(_matrix(scalar), system, _usual_order(scalar, system))


def shortest_squares(scalar: Scalar, system: System) -> Completed | None:
    """The same in the order that is the shortest to write. In another, the degrees of the coefficients can triple."""
    matrix = _matrix(scalar)
    names = [name for name in dict.fromkeys(_usual_order(scalar, system)) if matrix.get(name)]
    orders = islice(permutations(names), _MOST_ORDERS)  # these differ in their last four names
    found = filter(None, (_completed(matrix, system, order) for order in orders))
    return min(found, key=lambda squares: length(Scalar(tuple((c, v, v) for c, v in squares))), default=None)


def _usual_order(scalar: Scalar, system: System) -> list[Atom]:
    seen = list(dict.fromkeys(name for vector in scalar.vectors for name in vector))
    return [STAR, *reversed(list(system.update)), *sorted(seen, key=lambda name: not isinstance(name, Variable))]


def _matrix(scalar: Scalar) -> dict[Atom, Vector]:
    matrix: dict[Atom, Vector] = {}
    for pair, c in scalar.expand()[0].items():
        a, b = (*pair, *pair)[:2]
        matrix.setdefault(a, {})[b] = matrix.setdefault(b, {})[a] = c if a == b else c / 2
    return matrix


def _completed(matrix: dict[Atom, Vector], system: System, order: Sequence[Atom]) -> Completed | None:
    found = []
    while any(matrix.values()):
        pivot = next((name for name in order if matrix.get(name, {}).get(name)), None)
        if pivot is None:
            return None
        row = matrix[pivot]
        matrix = {a: combination([(1, v), (-row.get(a, ZERO) / row[pivot], row)]) for a, v in matrix.items()}
        unit = _content(row) * (-1 if pivot == STAR or (pivot in list(system.update)[1:] and not system.is_flow) else 1)
        unit = unit if _leads_with_plus(row[pivot] / _content(row)) else -unit
        found.append((unit * unit / row[pivot], combination([(1 / unit, row)])))
    return found


def _leads_with_plus(c: Coefficient) -> bool:
    return bool(parts(c)[0].coeffs()[-1] > 0)


def _content(vector: Vector) -> Coefficient:
    """What leaves polynomials without a common factor, and with small whole coefficients if there are such."""
    tops, bottoms = zip(*map(parts, vector.values()), strict=True)
    common = quotient(reduce(lambda a, b: a.gcd(b), tops), reduce(lambda a, b: a * b / a.gcd(b), bottoms))
    numbers = [number for c in vector.values() for number in parts(c / common)[0].coeffs()]
    unit = fmpq(math.gcd(*(int(n.p) for n in numbers)), math.lcm(*(int(n.q) for n in numbers)))
    largest = max(map(abs, numbers))
    is_constant = all(isinstance(c / common, fmpq) for c in vector.values())
    return common * (unit if largest / unit < (100 if is_constant else 10_000) else largest or ONE)


def length(scalar: Scalar) -> int:
    """About how many characters it takes to write."""
    vectors = (vector for _, u, v in scalar.products for vector in ((u,) if u == v else (u, v)))
    numbers = [*(term[0] for term in scalar.products), *(c for vector in vectors for c in vector.values())]
    return sum(3 + len(str(c)) for c in numbers)
