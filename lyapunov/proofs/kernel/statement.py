"""What a proof is about, and what it consists of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from flint import fmpq

from .coefficients import ONE, TIME, ZERO, Coefficient
from .domain import Domain, Range
from .forms import Query, Scalar, Variable, Vector, queries_behind, weighted_sum

ClaimName = Literal["decrease", "floor", "ceiling", "outset"]


class InvalidProof(ValueError):
    """A proof that does not prove what it claims, or a file that holds no proof.

    >>> import lyapunov, os
    >>> try:
    ...     lyapunov.load(os.devnull)
    ... except lyapunov.InvalidProof:
    ...     print("no proof")
    no proof
    """


@dataclass(frozen=True)
class System:
    """A method or a flow that is linear in its state, in x0 and in the answers to its queries.

    A method's counter k starts at 0. A flow's state is continuous from t0 on, and obeys the equation after t0.
    """

    is_flow: bool
    update: Mapping[Variable, Vector]  # for each variable of the state, x first: its next value, or its derivative
    start: Mapping[Variable, Vector] | None  # the first state, in terms of x0
    t0: Coefficient = ZERO
    parameters: tuple[Range, ...] = ()

    @cached_property
    def x(self) -> Variable:
        return next(iter(self.update))

    @cached_property
    def queries(self) -> list[Query]:
        return queries_behind(self.update.values())

    @property
    def neutral(self) -> fmpq:
        """The level at which an energy stays constant."""
        return ZERO if self.is_flow else ONE

    def domain(self, time: Literal["none", "after the start", "from the start"]) -> Domain:
        ranges = dict(enumerate(self.parameters))
        if time != "none":
            ranges[TIME] = Range("t" if self.is_flow else "k", self.t0, has_low=time == "from the start")
        return Domain(ranges)


class Use(NamedTuple):
    """An inequality of the class at the positions p and q. With q = None it is its limit as q → p along a flow."""

    weight: Coefficient
    inequality: str
    p: Vector
    q: Vector | None


class Squares(NamedTuple):
    """weight·Σ matrix[i][j]·<vectors[i], vectors[j]>, for a semidefinite matrix."""

    weight: Coefficient
    vectors: Sequence[Vector]
    matrix: Sequence[Sequence[fmpq]] = ((ONE,),)


@dataclass(frozen=True)
class Proof:
    """Claims about an energy V, each with the inequalities and the squares that prove it.

    "decrease":  V[k+1] ≤ level·V[k] − summand, or V' ≤ level·V − summand. So level is the factor, or −rate.
    "floor":     floor·measure ≤ V, unless floor is None.
    "ceiling":   V ≤ ceiling·initial at the start, unless ceiling is None.

    Together they give floor·measure + (the sum or integral of summand so far) ≤ decay·ceiling·initial, where decay
    is levelᵏ or exp(level·(t − t0)). With a summand the level is neutral, and decay is 1.

    At a sharp factor the measure may only trail V. Then `lag` is a level at most `level`, and with W = floor·measure:

    "floor":     W[k+1] or W' ≤ lag·W + (level − lag)·V.
    "outset":    W ≤ ceiling·initial at the start, unless ceiling is None.

    So max(V, W) contracts, and the same bound follows.
    """

    energy: Scalar
    level: Coefficient
    summand: Scalar = field(default_factory=Scalar)
    floor: Coefficient | None = None
    measure: Scalar = field(default_factory=Scalar)
    ceiling: Coefficient | None = None
    initial: Scalar = field(default_factory=Scalar)  # in x0 and x*
    uses: Mapping[ClaimName, Sequence[Use]] = field(default_factory=dict)
    squares: Mapping[ClaimName, Sequence[Squares]] = field(default_factory=dict)
    lag: Coefficient | None = None

    def smoothness(self, system: System) -> str:
        """What the argument assumes of f besides the inequalities of the class."""
        if not system.is_flow:
            return "differentiable"
        whole = weighted_sum([(1, self.energy), (self.lag is not None, self.measure)])
        in_energy = queries_behind([*whole.vectors, *(query.position for _, query in whole.gaps)])
        if in_energy or any(use.q is None for uses in self.uses.values() for use in uses):
            return "differentiable with a locally Lipschitz gradient"  # so that it has a derivative almost everywhere
        return "continuously differentiable"
