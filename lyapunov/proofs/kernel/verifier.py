"""The judge of every proof.

Each claim says that some scalar is non-negative, for all parameters and at all times. The verifier builds that scalar
from the system and the energy, and subtracts the class's inequalities and the listed squares, with non-negative
weights. What remains must have constant coefficients, and be a sum of squares and of gaps f(y) − f* ≥ 0. Gradients at
different points are independent unknowns, so the argument holds for every member of the class, in every dimension.
"""

from collections.abc import Iterable, Mapping, Sequence

from flint import fmpq

from .claims import Moment
from .coefficients import MAX_PARAMETERS, ZERO, Coefficient, Ratio
from .domain import Domain
from .forms import STAR, START, P, Q, Scalar, atom, coefficients_of, is_semidefinite, weighted_sum
from .queries import Queries, Substitution
from .statement import InvalidProof, Proof, Squares, System, Use


def verify(system: System, inequalities: Mapping[str, Scalar], proof: Proof) -> dict[str, Scalar]:
    """What remains of each claim. Raises `InvalidProof` unless the proof is right."""
    _require(len(system.parameters) <= MAX_PARAMETERS, f"there are more than {MAX_PARAMETERS} parameters")
    fixed, later, always = system.domain("none"), system.domain("after the start"), system.domain("from the start")
    _require(always.is_sound(), "a range is empty, or one of its ends is not defined")
    _require(system.is_flow or system.t0 == ZERO, "the counter of a method starts at 0")
    _require(not system.update.keys() & {STAR, START}, "x_star or x0 is redefined")
    # A flow's equation may be singular at the start. Its energy may not, so that it is continuous there.
    moving = later if system.is_flow else always
    _require_defined(moving, coefficients_of(list(system.update.values())), "the system")
    _require_defined(fixed, coefficients_of(list((system.start or {}).values())), "the start")
    for label, inequality in inequalities.items():
        _require_defined(fixed, inequality.coefficients(), f"the inequality {label!r}")
        Substitution(Queries(), {P: atom(P), Q: atom(Q)}).scalar(inequality)  # which refuses any other variable
    _require_defined(always, proof.energy.coefficients(), "the energy")
    _require_defined(moving, [*proof.summand.coefficients(), *proof.measure.coefficients()], "the bounded quantity")
    _require_defined(fixed, [proof.level, proof.ceiling or ZERO, *proof.initial.coefficients()], "the bound")
    _require(fixed.is_nonnegative(system.neutral - proof.level), "the factor is above 1, so nothing contracts")
    _require(system.is_flow or fixed.is_nonnegative(proof.level), "the factor is negative")
    _require(not proof.summand or proof.level == system.neutral, "a sum needs the factor 1")
    _require(proof.floor is None or fixed.is_positive(proof.floor), "the energy is not claimed to bound anything")
    _require(proof.ceiling is None or system.start is not None, "the ceiling claim needs a start")
    if proof.lag is not None:
        _require_defined(always, proof.measure.coefficients(), "the bounded quantity")
        in_order = fixed.is_nonnegative(proof.level - proof.lag) and (system.is_flow or fixed.is_nonnegative(proof.lag))
        _require(in_order and not proof.summand, "the lag must lie between 0 and the factor, and there can be no sum")

    moment = Moment(system)
    for value in system.update.values():
        moment.during.vector(value)  # which refuses an implicit flow
    remainders: dict[str, Scalar] = {}
    for name, claim in moment.claims(proof).items():
        domain = fixed if name in ("ceiling", "outset") else moving
        known = _inequalities(moment, domain, proof.uses.get(name, ()), inequalities)
        known += _squares(moment, domain, proof.squares.get(name, ()))
        remainders[name] = weighted_sum([(1, claim), *((-1, scalar) for scalar in known)])
        _require(is_evident(remainders[name]), f"the {name} claim does not follow: its remainder can be negative")
    return remainders


def _inequalities(
    moment: Moment, domain: Domain, uses: Sequence[Use], inequalities: Mapping[str, Scalar]
) -> list[Scalar]:
    for use in uses:
        _require_defined(domain, [use.weight, *coefficients_of([use.p, use.q or {}])], "a weight or its point")
        _require(domain.is_nonnegative(use.weight), f"a weight of {use.inequality!r} is negative, or may be")
    return [weighted_sum([(use.weight, moment.instance(use, inequalities))]) for use in uses]


def _squares(moment: Moment, domain: Domain, listed: Sequence[Squares]) -> list[Scalar]:
    """These may have poles. Their sum is continuous, as the rest of the identity is, so its sign carries over."""
    found = []
    for weight, vectors, rows in listed:
        matrix = [list(row) for row in rows]
        square = len(matrix) == len(vectors) and matrix == [list(column) for column in zip(*matrix, strict=False)]
        _require(square and is_semidefinite(matrix), "a matrix of squares is not symmetric and semidefinite")
        _require(domain.is_positive_inside(weight), "a weight of squares is negative, or may be")
        found.append(moment.expand_squares(weight, vectors, matrix))
    return found


def is_evident(scalar: Scalar) -> bool:
    """Whether it has constant coefficients, and is non-negative whatever the vectors and the gaps are."""
    pairs, gaps = scalar.expand()
    if any(isinstance(c, Ratio) or c < 0 for c in gaps.values()):
        return False
    index = {name: i for i, name in enumerate(dict.fromkeys(name for pair in pairs for name in pair))}
    matrix = [[fmpq()] * len(index) for _ in index]
    for pair, c in pairs.items():
        if isinstance(c, Ratio):
            return False
        i, j = min(map(index.__getitem__, pair)), max(map(index.__getitem__, pair))
        matrix[i][j] = matrix[j][i] = c if i == j else c / 2
    return is_semidefinite(matrix)


def _require_defined(domain: Domain, coefficients: Iterable[Coefficient], what: str) -> None:
    varying = {c for c in coefficients if isinstance(c, Ratio)}
    _require(all(map(domain.is_defined, varying)), f"a coefficient of {what} may divide by zero, or may not vary so")


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise InvalidProof(reason)
