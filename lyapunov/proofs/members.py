"""What the search needs to know about a class: its inequalities, and which functions are sure to belong to it."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import sympy
from flint import fmpq, fmpq_poly

from discretize.analysis.quadratics import real_roots
from flows.flow import wrong_argument

from ..classes import FunctionClass
from .forms import ONE, STAR, Formula, Vector, grad_name
from .numbers import DOWN, UP, rounded
from .points import Points
from .reading import OutOfScope, exact, read_inequality
from .statement import Measure

MAX_INEQUALITIES = 16

Interval = tuple[fmpq, fmpq | None]  # closed; None stands for infinity


@dataclass(frozen=True)
class ClassFacts:
    inequalities: dict[str, Formula]
    curvatures: list[Interval]  # those of the member quadratics
    measure: Measure
    convex_members: tuple[fmpq, fmpq] | None  # every function with curvature in this range is a member
    smooth: bool  # whether the inequalities are known to bound gradients and gaps from above

    @property
    def scale(self) -> float:
        """A typical curvature."""
        return float(self.curvatures[-1][1] or self.curvatures[-1][0] or 1)


def read_inequalities(function_class: Any) -> dict[str, Formula]:
    if not isinstance(function_class, FunctionClass):
        raise TypeError(f"function_class must be a FunctionClass, got {wrong_argument(function_class)}")
    if len(function_class.formulas) > MAX_INEQUALITIES:
        raise OutOfScope(f"the class has more than {MAX_INEQUALITIES} inequalities")
    params = tuple(function_class.params.items())
    return {label: read_inequality(written, label, params) for label, written in function_class.formulas.items()}


def class_facts(function_class: Any) -> ClassFacts:
    read_inequalities(function_class)
    return _facts(function_class)


@lru_cache(maxsize=256)
def _facts(function_class: Any) -> ClassFacts:
    inequalities = read_inequalities(function_class)
    conditions = [condition for inequality in inequalities.values() for condition in _on_quadratics(inequality)]
    # If f = 0 satisfies the inequalities, they do not single out one minimiser, and only the gap can be bounded.
    measure: Measure = "gap" if all(condition(0) >= 0 for condition in conditions) else "distance"
    if function_class.is_built_in:
        top = None if function_class.L is sympy.oo else exact(function_class.L)
        modulus = function_class.convex_modulus
        convex = None if modulus is None or top is None or exact(modulus) >= top else (exact(modulus), top)
        return ClassFacts(inequalities, [(exact(function_class.lowest_curvature), top)], measure, convex, bool(top))
    for label, inequality in inequalities.items():
        _refuse_origin(label, inequality)
    curvatures = _where_non_negative(conditions)
    if not curvatures:
        raise ValueError(
            f"no quadratic with positive curvature satisfies the inequalities of {function_class!r}, "
            "and an empty class proves anything; check their signs and constants"
        )
    return ClassFacts(inequalities, curvatures, measure, None, False)


def _on_quadratics(inequality: Formula) -> list[fmpq_poly]:
    """Polynomials in c that are all non-negative just when c·x²/2 satisfies the inequality at all p and q."""
    c, zero, one = fmpq_poly([0, 1]), fmpq_poly([]), fmpq_poly([1])

    def value(p: fmpq_poly, q: fmpq_poly) -> fmpq_poly:
        atoms = {"p": p, "q": q, STAR: zero}

        def of(vector: Vector) -> fmpq_poly:
            return sum((weight * atoms[name] for name, weight in vector.items()), zero)

        for point, position in inequality.points.items():
            atoms[grad_name(point)] = c * of(position)
        total = sum((weight * of(u) * of(v) for weight, u, v in inequality.scalar.products), zero)
        return sum((w * c * of(inequality.points.get(y, {})) ** 2 / 2 for w, y in inequality.scalar.gaps), total)

    first, second = value(one, zero), value(zero, one)
    return [first, second, 4 * first * second - (value(one, one) - first - second) ** 2]


def _refuse_origin(label: str, inequality: Formula) -> None:
    points = Points()
    here = inequality.at({"p": {"p": ONE}, "q": {"q": ONE}}, points.locate)
    # Moving the origin must move each point along and leave each vector of a product alone.
    for wanted, vectors in ((0, here.vectors.values()), (1, points.positions.values())):
        if any(sum(vector.get(name, 0) for name in ("p", "q", STAR)) != wanted for vector in vectors):
            raise ValueError(f"{label!r} depends on the origin; use differences of points, such as p - x_star")


def _where_non_negative(conditions: list[fmpq_poly]) -> list[Interval]:
    edges: list[tuple[fmpq, fmpq]] = [(fmpq(), fmpq())]  # each root, from below and from above
    for factor in {str(f): f for condition in conditions if condition for f, _ in condition.factor()[1]}.values():
        if factor.degree() == 1:
            edges.append((-factor[0] / factor[1],) * 2)
            continue
        for root in real_roots(factor):
            edges.append((rounded(root * (1 - 1e-14), 13, DOWN), rounded(root * (1 + 1e-14), 13, UP)))
    edges = sorted({edge for edge in edges if edge[0] >= 0})

    def holds(c: fmpq) -> bool:
        return all(condition(c) >= 0 for condition in conditions)

    found: list[Interval] = []
    lows = accumulate((above for _, above in edges), max)  # one root can lie within the bracket of another
    for low, high in zip(lows, [*(below for below, _ in edges[1:]), None], strict=True):
        joins = bool(found) and found[-1][1] == low
        if (high is None or low < high) and holds(low + 1 if high is None else (low + high) / 2):
            found.append((found.pop()[0] if joins else low, high))
        elif low > 0 and not joins and holds(low):
            found.append((low, low))
    return found
