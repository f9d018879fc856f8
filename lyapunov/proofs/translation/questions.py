"""What `certify` is asked, read into exact terms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Context
from functools import cached_property
from typing import NamedTuple

import sympy
from flint import fmpq

from discretize.method import Method
from discretize.sequences import k
from flows.flow import Flow, wrong_argument
from flows.language.parameters import exact_value, is_symbolic, number
from flows.language.printing import text
from flows.language.vocabulary import t, v0, x

from ...bounds import C, Sides, read_sides
from ...classes import FunctionClass
from ...energy import Energy
from ..exact.decimals import DOWN, UP, rounded, safely
from ..exact.resting import SINGULAR_START, can_start
from ..exact.sampling import Values, changes_with_time
from ..kernel.coefficients import ONE, ZERO, Coefficient, Ratio
from ..kernel.forms import Scalar, coefficients_of, weighted_sum
from ..kernel.statement import Proof, System
from ..refute.modes import Mode, slowest_mode
from .float_claims import allowance
from .from_sympy import Reading, read_system, scale_and_rest
from .members import ClassFacts, class_facts, read_inequalities
from .parameters import ForAll, OutOfScope, Parameters, Real, exact, is_root, read_parameters

MAX_EXPONENT = 100


class Asked(NamedTuple):
    to_prove: Coefficient  # a level at most the one asked about
    to_refute: Coefficient  # and one above it
    slack: fmpq = ZERO  # how far off a claim in floats may be


@dataclass(frozen=True, eq=False)
class Question:
    """The arguments of `certify`. The properties hold what they mean."""

    system: Method | Flow
    function_class: FunctionClass
    factor: Real | None = None
    rate: Real | None = None
    energy: Energy | None = None
    bound: sympy.Rel | None = None
    t0: Real | None = None
    for_all: ForAll | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.system, Method | Flow):
            raise TypeError(f"system must be a Method or a Flow, got {wrong_argument(self.system)}")
        if not isinstance(self.function_class, FunctionClass):
            read_inequalities(self.function_class)
        if len(given := [name for name in ("factor", "rate", "bound") if getattr(self, name) is not None]) > 1:
            raise ValueError(f"give {given[0]} or {given[1]}, not both")
        if self.t0 is not None and isinstance(self.system, Method):
            raise ValueError("t0 is for flows; a method counts k from 0, and gets its start time from derive")
        refuse_extremes(self.equations, self.facts)
        self._refuse_poles()
        for symbol, value in self.system.params.items():
            if is_symbolic(value):
                self.parameters.require_declared(symbol, value)

    @cached_property
    def parameters(self) -> Parameters:
        return read_parameters(self.for_all, self._symbolic_parts() if self.for_all else ())

    def _symbolic_parts(self) -> list[sympy.Expr]:
        system = self.system
        values = {symbol: value for symbol, value in system.params.items() if is_symbolic(value)}
        formulas = system.formulas if isinstance(system, Flow) else system.recurrence.formulas
        meanings = {symbol: sympy.Dummy() for symbol in system.params} | values | {v0: sympy.S.Zero}
        rooted = (formula.xreplace(meanings) for formula in formulas if any(map(is_root, formula.atoms(sympy.Pow))))
        found = [*values.values(), *rooted]
        found += self.function_class.inequalities.values()
        found += [value for value in (self.factor, self.rate, self.t0) if is_symbolic(value)]
        found += [self.energy.expression] if self.energy and self.energy.expression is not None else []
        return found + list(self._sides or ())

    def _number(self, value: Real, name: str) -> Coefficient:
        return self.parameters.number(exact_value(value), name) if is_symbolic(value) else exact(number(value, name))

    @cached_property
    def reading(self) -> Reading:
        return read_system(self.system, self.parameters, ZERO if self.t0 is None else self._number(self.t0, "t0"))

    @property
    def equations(self) -> System:
        return self.reading.system

    @cached_property
    def facts(self) -> ClassFacts:
        return class_facts(self.function_class, self.parameters)

    @cached_property
    def is_constant(self) -> bool:
        """Whether the system's coefficients are plain numbers."""
        return not (self.parameters.ranges or changes_with_time(self.equations))

    @cached_property
    def mode(self) -> Mode | None:
        """The slowest motion on the class's quadratics."""
        return slowest_mode(self.equations, self.facts.intervals) if self.is_constant else None

    def _refuse_poles(self) -> None:
        system = self.equations
        domain = system.domain("after the start" if system.is_flow else "from the start")
        for c in {c for c in coefficients_of(list(system.update.values())) if isinstance(c, Ratio)}:
            if not domain.is_defined(c):
                where = "after t0" if system.is_flow else "for a real k >= 0"
                where += ", or within for_all" * bool(system.parameters)
                raise OutOfScope(
                    f"the coefficient {text(self.parameters.formula(c, self.reading.time))} may be infinite {where}"
                )
        if not can_start(system):
            raise ValueError(SINGULAR_START)

    @cached_property
    def asked(self) -> Asked | None:
        factor, rate, is_flow = self.factor, self.rate, self.equations.is_flow
        claim = rate if factor is None else factor
        if claim is None:
            return None
        if isinstance(claim, sympy.Expr) and is_symbolic(claim):
            formula = -claim if factor is None else claim
            if is_flow != (factor is None):
                formula = sympy.expand_log(sympy.log(formula), force=True) if is_flow else sympy.exp(formula)
            level = self._number(formula, "rate" if factor is None else "factor")
            domain = self.equations.domain("none")
            if not (
                domain.is_nonnegative(self.equations.neutral - level) and (is_flow or domain.is_nonnegative(level))
            ):
                raise ValueError(
                    f"a factor must lie between 0 and 1, and a rate above 0, but {claim} may not; narrow for_all"
                )
            return Asked(level, level)
        if factor is not None and number(factor, "factor", positive=True) > 1:
            raise ValueError(f"factor must be at most 1, or nothing contracts; got {factor}")
        value = -exact(number(claim, "rate", minimum=0)) if factor is None else exact(claim)
        if value == (0 if factor is None else 1):
            return Asked(self.equations.neutral, self.equations.neutral + fmpq(1, 10**60))
        if is_flow == (factor is None):
            low, high = value, value + abs(value) / 10**60
        else:
            convert = Context.ln if is_flow else Context.exp
            low, high = rounded(safely(convert, value, DOWN), 16, DOWN), safely(convert, value, UP)
        if not isinstance(number(claim, "the claim"), float):
            return Asked(low, high)
        return Asked(low, high, allowance(low, is_flow=is_flow, from_factor=rate is None))

    @cached_property
    def given(self) -> Scalar | None:
        """The user's energy."""
        if self.energy is None:
            return None
        if self.energy.expression is None:
            raise OutOfScope("the energy is a Python function, not an expression")
        energy = self.reading.reader("the energy").scalar(self.energy.expression)
        if not all(map(self.equations.domain("from the start").is_defined, energy.coefficients())):
            raise OutOfScope("a coefficient of the energy may be infinite at the start, later, or within for_all")
        return energy

    @cached_property
    def _sides(self) -> Sides | None:
        return None if self.bound is None else read_sides(self.bound)

    @property
    def seeks_constant(self) -> bool:
        return self._sides is not None and self._sides.right.has(C)

    @property
    def bound_vanishes_at_first(self) -> bool:
        return self._sides is not None and self._sides.right.xreplace({k: sympy.S.Zero}) == 0

    @cached_property
    def goal(self) -> Proof | None:
        """The user's bound, as a proof that has no argument yet."""
        return None if self._sides is None else _read_bound(self._sides, self.reading)

    def at(self, values: Values) -> "Question":
        """The same question for one value of each parameter."""
        numbers = self.parameters.at(values)

        def put_in(value: Real | None) -> Real | None:
            return exact_value(value).xreplace(numbers) if is_symbolic(value) else value

        changes = {symbol.name: put_in(value) for symbol, value in self.system.params.items() if is_symbolic(value)}
        energy = self.energy
        if energy is not None and energy.expression is not None:
            energy = Energy.from_exact(energy.expression.xreplace(numbers))
        return replace(
            self,
            system=self.system.with_params(**changes),
            function_class=self.function_class.at(numbers),
            factor=put_in(self.factor),
            rate=put_in(self.rate),
            energy=energy,
            bound=None if self.bound is None else _bound_at(self.bound, numbers),
            t0=put_in(self.t0),
            for_all=None,
        )


def _bound_at(bound: sympy.Rel, numbers: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Rel:
    return sympy.LessThan(bound.lts.xreplace(numbers), bound.gts.xreplace(numbers), evaluate=False)


def _read_bound(sides: Sides, reading: Reading) -> Proof:
    system, time = reading.system, reading.time
    right = sympy.factor_terms(sympy.together(sides.right)) if sides.right.is_Add else sides.right
    scale, initial = scale_and_rest(right)
    if initial == 1 or initial.has(C, time, x, sympy.Indexed) or (scale.has(C) and (scale / C).has(C)):
        raise ValueError(
            f"the right side of a bound is a number or C, times a function of {time}, times a quantity at the start "
            f"such as norm(x0 - x_star)**2 or gap(x0), with x0 for the first point; got {text(sides.right)}"
        )
    constant, changing = scale.xreplace({C: sympy.S.One}).as_independent(time, as_Add=False)
    exponentials, decay = sympy.sift(sympy.Mul.make_args(changing), lambda f: f.as_base_exp()[1].has(time), binary=True)
    level = _level_of(sympy.Mul(*exponentials), reading)
    left = reading.reader("the bound")
    if sides.summand != 0 and changing != 1:
        raise ValueError(f"a bound on total(...) is for the whole run, so its right side cannot depend on {time}")
    weight = left.number(1 / sympy.Mul(*decay))
    if not system.domain("after the start").is_positive(weight):
        raise OutOfScope(f"the factor {text(changing)} of the bound may vanish or change its sign after the start")
    measure = weighted_sum([(weight, left.scalar(sides.now))])
    if system.start is None:
        raise OutOfScope("the start of the system is not linear in x0 and gradients")
    start = reading.reader("the right side of the bound", at_start=True)
    ceiling, quantity = start.number(constant), start.scalar(initial)
    if scale.has(C):  # so that the constant of the proof is C itself
        ceiling, quantity = ONE, weighted_sum([(ceiling, quantity)])
    goal = Proof(Scalar(), level, left.scalar(sides.summand), ONE, measure, ceiling, quantity)
    sizes = [level, ceiling, *quantity.coefficients(), *measure.coefficients(), *goal.summand.coefficients()]
    if not all(map(system.domain("after the start").is_defined, sizes)):
        raise ValueError(
            "a coefficient of the bound may be infinite; if that is at an end of a range, leave the end open"
        )
    return goal


def _level_of(decay: sympy.Expr, reading: Reading) -> Coefficient:
    """From factor**k or exp(−rate·(t − t0))."""
    system, time = reading.system, reading.time
    if decay == 1:
        return system.neutral
    powers = [factor.as_base_exp() for factor in sympy.Mul.make_args(decay)]
    is_geometric = all(not b.has(time) and e.is_polynomial(time) and sympy.degree(e, time) == 1 for b, e in powers)
    if not is_geometric or sympy.simplify(decay.xreplace({time: reading.parameters.formula(system.t0)})) != 1:
        raise ValueError(f"write the decay in a bound as factor**k, or as exp(-rate*(t - t0)); got {text(decay)}")
    level = sympy.simplify(decay.diff(t) / decay if system.is_flow else decay.xreplace({k: k + 1}) / decay)
    return reading.parameters.number(level, "the bound")


def refuse_extremes(system: System, facts: ClassFacts) -> None:
    sizes = [*coefficients_of([*system.update.values(), *(system.start or {}).values()])]
    sizes += [edge**power for edge in facts.edges for power in (1, -1)]
    if max((abs(c) for c in sizes if isinstance(c, fmpq)), default=0) > fmpq(10) ** MAX_EXPONENT:
        raise ValueError(f"a coefficient or a curvature is beyond 1e±{MAX_EXPONENT}; rescale the problem")
