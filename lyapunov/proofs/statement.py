"""What a proof is about, and what it consists of. Every number is rational."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from flint import fmpq

from .forms import Formula, Vector, atom, grad_name, substitute

START = "x0"
Measure = Literal["distance", "gap"]  # what the energy bounds: |x − x*|², or f(x) − f*


@dataclass(frozen=True)
class System:
    """A method or a flow that is linear in its state and in the gradients at its points.

    The position of a point may hold its own gradient: that is an implicit step.
    """

    is_flow: bool
    update: Mapping[str, Vector]  # for each variable of the state, x first: its next value, or its derivative
    points: Mapping[str, Vector]
    rest: Mapping[str, Vector] | None  # the state at the start, for a run from x0 with v0 = 0

    @cached_property
    def x(self) -> str:
        return next(iter(self.update))

    @property
    def starts_at_rest(self) -> bool:
        """Whether `rest` is what those words mean, x0 without any speed, or else a custom start."""
        if self.rest is None or self.rest[self.x] != atom(START):
            return False
        if self.is_flow:  # x' is v, or w − β·grad(x)
            at_start = {**self.rest, grad_name(self.x): atom(grad_name(START))}
            return len(self.update) == 1 or not substitute(self.update[self.x], at_start)
        still = {**self.rest, **{grad_name(point): {} for point in self.points}}
        return all(substitute(after, still) == self.rest[name] for name, after in self.update.items())

    @property
    def neutral(self) -> int:
        """The level at which an energy stays constant."""
        return 0 if self.is_flow else 1


class Use(NamedTuple):
    """An inequality of the class at the points p and q. With q = None it is the limit as q → p along a flow."""

    weight: fmpq
    inequality: str
    p: str
    q: str | None


@dataclass(frozen=True)
class Proof:
    """Three claims about an energy V, each with the inequalities that prove it.

    "decrease":  V[k+1] ≤ level·V[k] for a method, and V' ≤ level·V for a flow. So level is the factor, or −rate.
    "floor":     floor·measure ≤ V.
    "ceiling":   V ≤ ceiling·measure at the start of a run from rest. This claim is absent if ceiling is None.
    """

    energy: Formula
    measure: Measure
    level: fmpq
    floor: fmpq
    ceiling: fmpq | None
    points: Mapping[str, Vector]  # the points that the argument needs besides the system's
    uses: Mapping[str, tuple[Use, ...]]  # by claim

    def smoothness(self, system: System) -> str:
        """What the argument assumes of f besides the inequalities of the class."""
        if not system.is_flow:
            return "differentiable"
        vectors = [*self.energy.scalar.vectors.values(), *self.energy.points.values()]
        if any(name.startswith("grad(") for vector in vectors for name in vector):
            return "differentiable with a locally Lipschitz gradient"  # so that V' exists almost everywhere
        return "continuously differentiable"
