"""The judge of every proof. It uses no solver and no floating point.

Each claim says that some scalar is non-negative. The verifier builds that scalar from the system and the energy,
subtracts the class's inequalities with non-negative weights, and checks that the remainder is a sum of squares and
of gaps f(y) − f* ≥ 0. Gradients at different points are independent unknowns, so the argument holds for every
differentiable member of the class, in every dimension.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from flint import fmpq

from .forms import (
    ONE,
    STAR,
    Formula,
    Locate,
    Scalar,
    Vector,
    atom,
    combination,
    grad_name,
    gradient,
    squares,
    substitute,
    weighted_sum,
)
from .points import Points
from .statement import START, Measure, Proof, System, Use


class InvalidProof(ValueError):
    """A proof that does not prove what it claims, or a file that holds no proof."""


class Remainder(NamedTuple):
    squares: list[tuple[fmpq, Vector]]
    gaps: dict[str, fmpq]


def verify(system: System, inequalities: Mapping[str, Formula], proof: Proof) -> dict[str, Remainder]:
    """The remainder of each claim. Raises `InvalidProof` unless the proof is right."""
    _require(proof.level < system.neutral, "the factor is not below 1, so nothing contracts")
    _require(system.is_flow or proof.level >= 0, "the factor is negative")
    _require(proof.floor > 0, "the energy is not claimed to bound anything")
    _require(not system.points.keys() & proof.points.keys(), "the proof redefines a point of the system")
    defined = {*system.update, *system.points, *proof.points, *proof.energy.points}
    _require(STAR not in defined, "x_star is redefined")
    # The points of a method's step exist along any run. Any other must be explicit, or it might not exist.
    stepped = {} if system.is_flow else Points(system.points).behind(system.update.values())
    others = {point: at for point, at in {**system.points, **proof.points}.items() if point not in stepped}
    require_explicit(others, [*system.update, START, *map(grad_name, stepped)])
    require_explicit(proof.energy.points, system.update)
    points = {STAR: atom(STAR), **system.points, **proof.points}

    def locate(position: Vector) -> str:
        name = next((name for name, known in points.items() if known == position), None)
        _require(name is not None, "the argument needs a point that it does not list")
        return str(name)

    remainders = {}
    try:
        for claim, scalar in claims(system, proof, points, locate).items():
            known = [(use.weight, instance(use, inequalities, system, points, locate)) for use in proof.uses[claim]]
            _require(all(weight >= 0 for weight, _ in known), f"a weight in the {claim} claim is negative")
            if (found := remainder(scalar, known)) is None:
                raise InvalidProof(f"the {claim} claim does not follow: its remainder can be negative")
            remainders[claim] = found
    except KeyError as error:
        raise InvalidProof(f"the proof refers to {error}, which is not defined") from None
    return remainders


def remainder(claim: Scalar, known: Iterable[tuple[fmpq, Scalar]]) -> Remainder | None:
    """claim − Σ weight·inequality, if that is non-negative whatever the vectors and the gaps are."""
    pairs, gaps = weighted_sum([(1, claim), *((-weight, inequality) for weight, inequality in known)]).expand()
    found = squares(pairs)
    return None if found is None or min(gaps.values(), default=0) < 0 else Remainder(found, gaps)


def claims(system: System, proof: Proof, points: Mapping[str, Vector], locate: Locate) -> dict[str, Scalar]:
    """The scalars that have to be non-negative."""
    state = {name: atom(name) for name in system.update}
    energy = proof.energy.at(state, locate)
    measure = measured(system, proof.measure)
    found = {
        "decrease": weighted_sum([(proof.level, energy), (-1, advance(proof.energy, system, points, locate))]),
        "floor": weighted_sum([(1, energy), (-proof.floor, measure.at(state, locate))]),
    }
    if proof.ceiling is not None:
        rest = system.rest or {}
        at_start = measure.at({system.x: atom(START)}, locate)
        found["ceiling"] = weighted_sum([(proof.ceiling, at_start), (-1, proof.energy.at(rest, locate))])
    return found


def measured(system: System, measure: Measure) -> Formula:
    if measure == "gap":
        return Formula(Scalar(gaps=((ONE, system.x),)), {system.x: atom(system.x)})
    error = {system.x: ONE, STAR: -ONE}
    return Formula(Scalar(((ONE, error, error),)))


def advance(energy: Formula, system: System, points: Mapping[str, Vector], locate: Locate) -> Scalar:
    """The energy after one step of a method, or its derivative along a flow."""
    if not system.is_flow:
        return energy.at(system.update, locate)
    now = energy.at({name: atom(name) for name in system.update}, locate)
    rates = _rates(system, points)
    return Scalar(
        (
            *((c, substitute(u, rates), v) for c, u, v in now.products),
            *((c, u, substitute(v, rates)) for c, u, v in now.products),
            *((c, gradient(point), substitute(points[point], rates)) for c, point in now.gaps),
        )
    )


def _rates(system: System, points: Mapping[str, Vector]) -> dict[str, Vector]:
    """The derivative of each atom along a flow. That of a gradient is a new unknown."""
    return {**system.update, STAR: {}, **{grad_name(point): atom(grad_name(point) + "'") for point in points}}


def instance(
    use: Use, inequalities: Mapping[str, Formula], system: System, points: Mapping[str, Vector], locate: Locate
) -> Scalar:
    """The scalar that an inequality of the class declares non-negative."""
    inequality = inequalities[use.inequality]
    if use.q is not None:
        return inequality.at({"p": points[use.p], "q": points[use.q]}, locate)
    _require(system.is_flow and use.p != STAR, "a limit along the path needs a flow and a moving point")
    _require(has_limit(inequality), f"{use.inequality!r} has no limit as q tends to p")
    rates = _rates(system, points)
    return _nearby(inequality, 1, points[use.p], use.p, substitute(points[use.p], rates), rates[grad_name(use.p)])


def has_limit(inequality: Formula) -> bool:
    """Whether the inequality between a point now and ε later is ε² times a scalar, which is then non-negative."""
    if any(position != atom(point) for point, position in inequality.points.items()):
        return False
    before, now, after = (_nearby(inequality, e, atom("p"), "p", atom("v"), atom("u")).expand() for e in (-1, 0, 1))
    return now == ({}, {}) and before == after != now  # it is a polynomial of degree 2 in ε


def _nearby(inequality: Formula, e: int, position: Vector, point: str, speed: Vector, turn: Vector) -> Scalar:
    """The inequality with q = p + ε·speed and grad(q) = grad(p) + ε·turn, and with gap(q) to second order."""
    slope = gradient(point)
    values = {"p": position, "q": combination([(1, position), (e, speed)]), STAR: atom(STAR)}
    values |= {grad_name("p"): slope, grad_name("q"): combination([(1, slope), (e, turn)])}
    mean_slope = combination([(1, slope), (fmpq(e, 2), turn)])
    gaps = [(c, name) for c, name in inequality.scalar.gaps if name != STAR]
    products = [(c, substitute(u, values), substitute(v, values)) for c, u, v in inequality.scalar.products]
    products += [(c * e, mean_slope, speed) for c, name in gaps if name == "q"]
    return Scalar(tuple(products), tuple((c, point) for c, _ in gaps))


def require_explicit(points: Mapping[str, Vector], given: Iterable[str]) -> None:
    known = {*given, STAR}
    for point, position in points.items():
        _require(position.keys() <= known, f"the point {point} is not given by what comes before it")
        known.add(grad_name(point))


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise InvalidProof(reason)
