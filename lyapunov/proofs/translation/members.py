"""What the search needs to know about a class: its inequalities, and which functions are sure to belong to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate
from typing import Literal

import sympy
from flint import fmpq, fmpq_poly

from discretize.analysis.quadratics import real_roots
from flows.flow import wrong_argument

from ...classes import BuiltIn, FunctionClass
from ..exact.decimals import DOWN, UP, rounded
from ..exact.sampling import Values, at, constant, scalar_at, spread_values, typical_values
from ..kernel.coefficients import ONE, ZERO, Coefficient
from ..kernel.domain import Domain
from ..kernel.forms import STAR, Atom, P, Q, Query, Scalar, Variable, Vector, atom, combination
from .from_sympy import ORACLE, Numbers, read_inequality
from .parameters import NO_PARAMETERS, OutOfScope, Parameters

MAX_INEQUALITIES = 16

Interval = tuple[fmpq, fmpq | None]  # closed; None stands for infinity
Measure = Literal["distance", "gap"]  # what a contracting energy bounds: |x − x*|², or f(x) − f*


@dataclass(frozen=True)
class ClassFacts:
    inequalities: dict[str, Scalar]
    essential: list[str]  # the others follow from these
    familiar: list[str]  # those that a reader would rather see
    curvatures: Sequence[tuple[Coefficient, Coefficient | None]]  # those of the member quadratics
    measure: Measure
    convex_members: tuple[fmpq, fmpq | None] | None  # every function with curvature in this range is a member
    smooth: bool  # whether the inequalities are known to bound gradients and gaps from above
    oracle: str = ORACLE

    @property
    def scale(self) -> Coefficient:
        """A typical curvature, or 0 if the class has none."""
        return self.curvatures[-1][1] or self.curvatures[-1][0]

    @property
    def edges(self) -> list[Coefficient]:
        """The extreme curvatures, other than 0 and infinity."""
        return list(dict.fromkeys(edge for interval in self.curvatures for edge in interval if edge))

    @property
    def intervals(self) -> list[Interval]:
        """`curvatures`, for a class without symbols."""
        return [(constant(low), None if high is None else constant(high)) for low, high in self.curvatures]

    def at(self, values: Values) -> "ClassFacts":
        inequalities = {label: scalar_at(inequality, values) for label, inequality in self.inequalities.items()}
        curvatures = [(at(low, values), high and at(high, values)) for low, high in self.curvatures]
        return replace(self, inequalities=inequalities, curvatures=curvatures)

    @property
    def is_flat(self) -> bool:
        """Whether it has quadratics that are as flat as one likes, so that no one factor serves all."""
        return not self.curvatures[0][0]


def measured(facts: ClassFacts, position: Vector, measure: Measure | None = None) -> Scalar:
    if (measure or facts.measure) == "gap":
        return Scalar(gaps=((ONE, Query(facts.oracle, position)),))
    error = combination([(1, position), (-1, atom(STAR))])
    return Scalar(((ONE, error, error),))


def read_inequalities(function_class: FunctionClass, parameters: Parameters = NO_PARAMETERS) -> dict[str, Scalar]:
    if not isinstance(function_class, FunctionClass):
        raise TypeError(f"function_class must be a FunctionClass, got {wrong_argument(function_class)}")
    if len(function_class.formulas) > MAX_INEQUALITIES:
        raise OutOfScope(f"the class has more than {MAX_INEQUALITIES} inequalities")
    return dict(_read(tuple(function_class.formulas.items()), tuple(function_class.params.items()), parameters))


@lru_cache(maxsize=256)
def _read(
    formulas: tuple[tuple[str, sympy.Expr], ...],
    params: tuple[tuple[sympy.Symbol, sympy.Expr], ...],
    parameters: Parameters,
) -> dict[str, Scalar]:
    numbers = Numbers(dict(params), parameters, {})
    return {label: read_inequality(written, label, numbers) for label, written in formulas}


def class_facts(function_class: FunctionClass, parameters: Parameters = NO_PARAMETERS) -> ClassFacts:
    """Raises `ValueError` if the class may be empty."""
    read_inequalities(function_class, parameters)
    return _facts(function_class, parameters)


@lru_cache(maxsize=256)
def _facts(function_class: FunctionClass, parameters: Parameters) -> ClassFacts:
    inequalities = read_inequalities(function_class, parameters)
    essential = [label for label in inequalities if label not in function_class.consequences]
    familiar = [label for label in inequalities if label not in function_class.technical]

    def conditions(values: dict[int, fmpq]) -> list[fmpq_poly]:
        return [c for label in essential for c in _on_quadratics(scalar_at(inequalities[label], values))]

    typical = conditions(typical_values(parameters.ranges))
    # If f = 0 satisfies the inequalities, they do not single out one minimiser, and only the gap can be bounded.
    measure: Measure = "gap" if all(condition(0) >= 0 for condition in typical) else "distance"
    if isinstance(function_class, BuiltIn):
        edges, convex = _built_in_members(function_class, parameters)
        return ClassFacts(inequalities, essential, familiar, [edges], measure, convex, edges[1] is not None)
    for label, inequality in inequalities.items():
        _refuse_origin(label, inequality)
    curvatures = _where_non_negative(typical)
    elsewhere = spread_values(parameters.ranges, 64) if parameters.ranges else ()
    if not curvatures or not all(_where_non_negative(conditions(values)) for values in elsewhere):
        raise ValueError(
            f"no quadratic with positive curvature satisfies the inequalities of {function_class!r}, "
            "and an empty class proves anything; check their signs and constants"
        )
    return ClassFacts(inequalities, essential, familiar, curvatures, measure, None, False)


def _built_in_members(
    members: BuiltIn, parameters: Parameters
) -> tuple[tuple[Coefficient, Coefficient | None], tuple[fmpq, fmpq | None] | None]:
    def number(value: sympy.Expr) -> Coefficient:
        return fmpq(value.p, value.q) if value.is_Rational else parameters.number(value, "the class")

    domain = Domain(dict(enumerate(parameters.ranges)))
    for condition in members.conditions if parameters.ranges else ():
        holds = domain.is_positive if condition.strict else domain.is_nonnegative
        if not holds(number(condition.slack)):
            raise ValueError(f"{members!r} needs {condition.words} on the whole of for_all; narrow the ranges")
    top = None if members.L is sympy.oo else number(members.L)
    edges, modulus = (number(members.lowest_curvature), top), members.convex_modulus
    if parameters.ranges or modulus is None or modulus >= members.L:
        return edges, None
    return edges, (constant(number(modulus)), None if top is None else constant(top))


def _on_quadratics(inequality: Scalar) -> list[fmpq_poly]:
    """Polynomials in c that are all non-negative just when c·x²/2 satisfies the inequality at all p and q."""
    c, zero, one = fmpq_poly([0, 1]), fmpq_poly([]), fmpq_poly([1])
    queries = inequality.queries

    def value(p: fmpq_poly, q: fmpq_poly) -> fmpq_poly:
        atoms: dict[Atom, fmpq_poly] = {P: p, Q: q, STAR: zero}

        def of(vector: Vector) -> fmpq_poly:
            return sum((constant(weight) * atoms[name] for name, weight in vector.items()), zero)

        for query in queries:
            atoms[query] = c * of(query.position)
        total = sum((constant(weight) * of(u) * of(v) for weight, u, v in inequality.products), zero)
        return sum((constant(weight) * c * of(y.position) ** 2 / 2 for weight, y in inequality.gaps), total)

    first, second = value(one, zero), value(zero, one)
    return [first, second, 4 * first * second - (value(one, one) - first - second) ** 2]


def _refuse_origin(label: str, inequality: Scalar) -> None:
    # Moving the origin must move each point along and leave each vector of a product alone.
    for wanted, vectors in (ZERO, inequality.vectors), (ONE, [query.position for query in inequality.queries]):
        if any(sum((c for name, c in v.items() if isinstance(name, Variable)), ZERO) != wanted for v in vectors):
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
