"""The answer to "does this hold on the whole class?"."""

import copy
import math
import os
from dataclasses import dataclass, field, replace
from decimal import Context
from functools import cached_property
from typing import Literal, Self

import sympy
from flint import fmpq

from discretize.method import Method
from flows.flow import Flow
from flows.language.printing import display, prose

from ..classes import FunctionClass
from ..energy import Energy
from .exact.decimals import DOWN, UP, as_float, safely
from .formats import files, summary, typesetting
from .kernel.coefficients import Coefficient
from .kernel.statement import Proof, System
from .kernel.verifier import verify
from .refute.counterexample import Counterexample
from .refute.failures import Failure
from .search.statements import Found
from .search.tidying import readable
from .translation.members import read_inequalities
from .translation.parameters import Parameters
from .translation.questions import Question
from .translation.to_sympy import Writer, exponent_of


@dataclass(frozen=True, repr=False, eq=False)
class Certificate:
    """The result of `certify` or `load`. It is true only if `status` is "certified".

    A certified claim has `factor`, `rate`, `bound`, `exponent`, `constant` and `energy`, which are None otherwise.
    Under `for_all` the numbers among them are SymPy formulas. `counterexample` and `reason` explain the other
    statuses. `save`, `verify` and `latex` keep, check and typeset the proof.

    Attributes:
        system: The method or flow, or None if the certificate was loaded from a file.
        function_class: The functions f that the claim is about.
        equations: The system in exact numbers, which is what the proof is about.
        parameters: The symbols of `for_all` with their ranges.
        lower_level: The exact number behind `lower_bound` and `rate_bound`, if there is one.
        first_proof: The proof as it was found or loaded. `proof` is its shortest form.
        failure: Why there is no proof.
        search: The search's result, from which the shortest form is made on first use.
        question: What `certify` was asked.

    >>> import flows, lyapunov
    >>> proof = lyapunov.certify(flows.vanishing_damping(3), lyapunov.Convex())
    >>> proof.status, proof.exponent, proof.constant
    ('certified', 2, 2.0)
    """

    system: Method | Flow | None
    function_class: FunctionClass
    equations: System
    parameters: Parameters
    lower_level: fmpq | None
    first_proof: Proof | None = None
    failure: Failure = field(default=Failure(""))
    search: Found | None = None
    question: Question | None = None

    def __post_init__(self) -> None:
        self._verify(self.first_proof)  # so that no certificate can say "certified" without having passed

    @classmethod
    def of(cls, question: Question, lower_level: fmpq | None, outcome: Found | Failure | str) -> Self:
        """The answer to `question`, with its `lower_level`, from the `outcome`: a proof, or why there is none."""
        about = question.system, question.function_class, question.equations, question.parameters, lower_level
        if isinstance(outcome, Found):
            return cls(*about, outcome.proof, search=outcome, question=question)
        return cls(*about, failure=Failure(outcome) if isinstance(outcome, str) else outcome)

    def with_lower_level(self, level: fmpq | None) -> Self:
        """A copy whose `lower_level` is `level`."""
        changed = copy.copy(self)
        object.__setattr__(changed, "lower_level", level)
        return changed

    def _verify(self, proof: Proof | None) -> Proof | None:
        if proof is not None:
            verify(self.equations, read_inequalities(self.function_class, self.parameters), proof)
        return proof

    @cached_property
    def proof(self) -> Proof | None:
        """The exact argument, with as few inequalities and as short numbers as could be found."""
        return self.first_proof if self.search is None else self._verify(readable(self.search))

    def verify(self) -> bool:
        """Check the proof again, in exact arithmetic. False if there is none; `InvalidProof` if it is wrong."""
        return self._verify(self.proof) is not None

    @property
    def status(self) -> Literal["certified", "refuted", "undecided"]:
        """Whether the claim is proved, false (see `counterexample`), or neither (see `reason`)."""
        return "certified" if self else "refuted" if self.failure.witness else "undecided"

    @property
    def reason(self) -> str:
        """Why the claim is not certified."""
        return self.failure.reason

    def __bool__(self) -> bool:
        return self.first_proof is not None

    @cached_property
    def _writer(self) -> Writer:
        return Writer(self.equations, self.parameters)

    def _factor(self, level: fmpq, side: str) -> float:
        return max(as_float(safely(Context.exp, level, side) if self.equations.is_flow else level, side), 0.0)

    def _rate(self, level: fmpq, side: str) -> float:
        if self.equations.is_flow:
            return as_float(-level, side)
        other = UP if side == DOWN else DOWN
        return math.inf if level <= 0 else as_float(-safely(Context.ln, level, other), side)

    @property
    def factor(self) -> float | sympy.Expr | None:
        """V shrinks by this factor in each step, or in each unit of time. Rounded up."""
        if self.first_proof is None:
            return None
        if isinstance(level := self.first_proof.level, fmpq):
            return self._factor(level, UP)
        return sympy.exp(self._writer.number(level)) if self.equations.is_flow else self._writer.number(level)

    @property
    def rate(self) -> float | sympy.Expr | None:
        """−log(factor). Rounded down."""
        if self.first_proof is None:
            return None
        if isinstance(level := self.first_proof.level, fmpq):
            return self._rate(level, DOWN)
        return self._writer.number(-level) if self.equations.is_flow else -sympy.log(self._writer.number(level))

    @property
    def lower_bound(self) -> float:
        """The class's quadratics allow no smaller factor. It is 0 unless the coefficients are plain numbers."""
        return 0.0 if self.lower_level is None else self._factor(self.lower_level, DOWN)

    @property
    def rate_bound(self) -> float:
        """The class's quadratics allow no larger rate."""
        return math.inf if self.lower_level is None else self._rate(self.lower_level, UP)

    @property
    def _statement(self) -> Proof | None:
        """A factor gets its constant along with its short proof. Any other bound has it from the first."""
        first = self.first_proof
        return first if first is None or first.ceiling is not None else self.proof

    @property
    def bound(self) -> sympy.Rel | None:
        """What is proved of every run, as an inequality that `certify` and `check` take. None without a constant."""
        return None if self._statement is None else self._writer.bound(self._statement)

    @property
    def exponent(self) -> int | None:
        """p, if the bound falls like 1/tᵖ or 1/kᵖ. It is 0 for a bound on a total, and None if there is a factor."""
        proof = self.first_proof
        if proof is None or proof.floor is None or proof.level != self.equations.neutral:
            return None
        return exponent_of(proof.measure)

    @property
    def constant(self) -> float | sympy.Expr | None:
        """The number in front of the bound's right side, rounded up. None if the class cannot bound V at the start."""
        proof = self._statement
        if proof is None or proof.ceiling is None or proof.floor is None:
            return None
        constant: Coefficient = proof.ceiling if proof.summand else proof.ceiling / proof.floor
        return as_float(constant, UP) if isinstance(constant, fmpq) else self._writer.number(constant)

    @property
    def smoothness(self) -> str | None:
        """What the proof assumes of f besides the inequalities of the class."""
        return self.proof.smoothness(self.equations) if self.proof else None

    @cached_property
    def energy(self) -> Energy | None:
        """The energy V of the proof. Pass it to `check`."""
        if self and self.question and self.question.energy:
            return self.question.energy
        return None if self.proof is None else Energy.from_exact(self._writer.energy(self.proof))

    @cached_property
    def counterexample(self) -> Counterexample | None:
        """A function and a start from which the claim fails, if one was found."""
        example = self.failure.example
        return example and replace(example(), params=dict(self.failure.params))

    def _claim(self, verb: str) -> files.Saved:
        if self.proof is None:
            raise ValueError(f"there is no proof to {verb}: the answer is {self.status}, as {self.reason}")
        return files.Saved(self.equations, self.function_class, self.parameters, self.proof)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the proof to `path` as JSON, for `lyapunov.load`. The file appears whole or not at all."""
        files.write(path, self._claim("save"))

    def latex(self, *, standalone: bool = True) -> str:
        """The theorem and its proof, as a document or, unless `standalone`, as a part of one."""
        body = typesetting.theorem(self._claim("typeset"))
        return typesetting.document(body) if standalone else body

    def _lines(self) -> list[str]:
        limit = None if self.lower_level is None else self.rate_bound if self.equations.is_flow else self.lower_bound
        about = summary.subject(self.system, self.equations, self.function_class, self.parameters, limit)
        if not self:
            return [f"{self.status}: {self.reason}", *about]
        return summary.certified(self._claim("show"), about)

    def __repr__(self) -> str:
        return "\n  ".join(self._lines())

    def _repr_latex_(self) -> str:
        lines = self._lines()
        if not self:
            return display(*map(prose, lines))
        return display(*map(prose, lines[:-1]), typesetting.bound(self._claim("show")))
