"""The answer to "does this contract on the whole class?"."""

import math
import os
from dataclasses import dataclass
from decimal import Context
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from flint import fmpq

from flows.language.printing import display, prose, text
from flows.language.vocabulary import Vector

from ..classes import FunctionClass
from ..energy import Energy
from . import files, typesetting, verifier
from .cycles import Cycle
from .members import read_inequalities
from .modes import Mode
from .notation import equations, worth_naming, write_definitions
from .numbers import DOWN, UP, as_float, rounded, safely, shown, written
from .points import Points
from .reading import exact
from .statement import Proof, System
from .writing import expression, state_words

if TYPE_CHECKING:
    from .counterexample import Counterexample


@dataclass(frozen=True, repr=False, eq=False)
class Certificate:
    """True only if certified. `factor`, `rate`, `constant` and `energy` are None otherwise."""

    system: Any  # the Method or Flow; None if the certificate was loaded from a file
    function_class: FunctionClass
    equations: System  # the system in exact numbers, which is what the proof is about
    lower_level: fmpq | None
    proof: Proof | None = None
    witness: Mode | Cycle | None = None
    reason: str = ""

    def __post_init__(self) -> None:
        self.verify()  # so that no certificate can say "certified" without having passed

    def verify(self) -> bool:
        """Check the proof again, in exact arithmetic. False if there is none; `InvalidProof` if it is wrong."""
        if self.proof is not None:
            verifier.verify(self.equations, read_inequalities(self.function_class), self.proof)
        return self.proof is not None

    @property
    def status(self) -> Literal["certified", "refuted", "undecided"]:
        return "certified" if self.proof else "refuted" if self.witness else "undecided"

    def __bool__(self) -> bool:
        return self.proof is not None

    def _factor(self, level: fmpq, side: str) -> float:
        return max(as_float(safely(Context.exp, level, side) if self.equations.is_flow else level, side), 0.0)

    def _rate(self, level: fmpq, side: str) -> float:
        if self.equations.is_flow:
            return as_float(-level, side)
        other = UP if side == DOWN else DOWN
        return math.inf if level <= 0 else as_float(-safely(Context.ln, level, other), side)

    @property
    def factor(self) -> float | None:
        """V shrinks by this factor in each step, or in each unit of time. Rounded up."""
        return self._factor(self.proof.level, UP) if self.proof else None

    @property
    def rate(self) -> float | None:
        """−log(factor). Rounded down."""
        return self._rate(self.proof.level, DOWN) if self.proof else None

    @property
    def lower_bound(self) -> float:
        """The class's quadratics allow no smaller factor."""
        return 0.0 if self.lower_level is None else self._factor(self.lower_level, DOWN)

    @property
    def rate_bound(self) -> float:
        """The class's quadratics allow no larger rate."""
        return math.inf if self.lower_level is None else self._rate(self.lower_level, UP)

    @property
    def constant(self) -> float | None:
        """C in |x[k] − x*|² ≤ C·factorᵏ·|x0 − x*|² from rest or a custom start. None if the class gives none."""
        if self.proof is None or self.proof.ceiling is None:
            return None
        return as_float(rounded(self.proof.ceiling / self.proof.floor, 3, UP), UP)

    @property
    def smoothness(self) -> str | None:
        """What the proof assumes of f besides the inequalities of the class."""
        return self.proof.smoothness(self.equations) if self.proof else None

    @cached_property
    def energy(self) -> Energy | None:
        return Energy.from_exact(expression(self.proof.energy, state_words(self.equations))) if self.proof else None

    @cached_property
    def counterexample(self) -> "Counterexample | None":
        from .counterexample import from_cycle, from_mode

        if isinstance(self.witness, Mode):
            return from_mode(self.system, self.equations, self.witness)
        return from_cycle(self.system, self.equations, self.witness) if self.witness else None

    def _proof_to(self, verb: str) -> Proof:
        if self.proof is None:
            raise ValueError(f"there is no proof to {verb}: the answer is {self.status}, as {self.reason}")
        return self.proof

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the proof as JSON, for `lyapunov.load`. The file appears whole or not at all."""
        files.write(path, self.equations, self.function_class, self._proof_to("save"))

    def latex(self, *, standalone: bool = True) -> str:
        """The theorem and its proof, as a document or as a part of one."""
        body = typesetting.theorem(self.equations, self.function_class, self._proof_to("typeset"))
        return typesetting.document(body) if standalone else body

    def _members(self) -> list[str]:
        if self.function_class.is_built_in:
            return [f"on {self.function_class!r},"]
        listed = (f"  {text(inequality)} >= 0" for inequality in self.function_class.inequalities.values())
        return ["on the class of functions with", *listed]

    def _start(self) -> str:
        if self.equations.starts_at_rest:
            return "from rest"
        start = self.equations.rest or {}
        points = worth_naming(Points(self.equations.points).behind(start.values()))
        return f"from the start {', '.join(write_definitions({**start, **points}))}"

    def _lines(self) -> list[str]:
        flow, proof = self.equations.is_flow, self.proof
        if self.system is None:
            subject = [f"for the {'flow' if flow else 'method'}", *(f"  {line}" for line in equations(self.equations))]
        else:
            # Every digit is shown: the claim can be false for a nearby value.
            scalars = ((name, c) for name, c in self.system.params.items() if not isinstance(name, Vector))
            subject = [f"for {self.system.name}({', '.join(f'{name}={written(exact(c))}' for name, c in scalars)})"]
        limit = (
            f"rate above {shown(self.rate_bound, 8, UP)}"
            if flow
            else f"factor below {shown(self.lower_bound, 8, DOWN)}"
        )
        about = [*subject, *self._members(), f"whose quadratics allow no {limit}"]
        if proof is None:
            return [f"{self.status}: {self.reason}", *about]
        about += [f"where f is {self.smoothness}"] * flow
        speed = shown(-proof.level, 15, DOWN) if flow else shown(proof.level, 15, UP)
        decay, now = (f"exp(-{speed} t)", "x(t)") if flow else (f"{speed}^k", "x[k]")
        measure = "|{} - x*|^2" if proof.measure == "distance" else "(f({}) - f*)"
        if proof.ceiling is None:
            scale = "" if proof.floor == 1 else f"{shown(1 / proof.floor, 3, UP)} * "
            bound = f"{scale}{decay} * V at the start"
        else:
            bound = f"{shown(proof.ceiling / proof.floor, 3, UP)} * {decay} * {measure.format('x0')} {self._start()}"
        return [f"certified: {'rate' if flow else 'factor'} {speed}", *about, f"{measure.format(now)} <= {bound}"]

    def __repr__(self) -> str:
        return "\n  ".join(self._lines())

    def _repr_latex_(self) -> str:
        lines = self._lines()
        if self.proof is None:
            return display(*map(prose, lines))
        return display(*map(prose, lines[:-1]), typesetting.bound(self.equations, self.proof))
