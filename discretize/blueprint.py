"""The symbolic part of a method: read from typed equations, derived from a flow, or given other parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import sympy

from flows.flow import Flow
from flows.language import vocabulary as words
from flows.language.algebra import Kind, parse, parse_together, require
from flows.language.first_order import FirstOrderForm
from flows.language.kinds_of_values import Equation, GivenParams, Number, ParamValue
from flows.language.parameters import Params, by_name, divisors, is_symbolic, is_undefined, refuse_contradiction
from flows.language.printing import text

from . import sequences
from .execution.plan import idle_parameters, make_plan
from .recurrence import Recurrence, map_formulas, solve_recurrence
from .schemes.base import Scheme
from .schemes.worked_steps import WorkedSteps, equal
from .sequences import fresh_step, k, scalar_symbols, unify

Formulas = tuple[tuple[sympy.Symbol, sympy.Expr], ...]  # parameters, each with what replaces it


@dataclass(frozen=True, eq=False)
class Blueprint:
    """All of a method that is symbolic. Methods that differ only in their numbers share one."""

    recurrence: Recurrence
    derivation: WorkedSteps
    symbols: tuple[sympy.Symbol, ...]
    h: sympy.Expr  # this and what follows are expressions in the symbols
    t0: sympy.Expr
    flow_params: Mapping[sympy.Symbol, sympy.Expr]
    positive: frozenset[sympy.Expr]  # what may not be 0 or less
    scheme: Scheme | None = None
    parent: "Blueprint | None" = None  # before a change of parameters

    def formulas(self, fixed: Params, given: Iterable[sympy.Expr]) -> tuple[sympy.Basic, ...]:
        """All that a run computes, if only the parameters in `fixed` are not traced and these starts are given."""
        idle = idle_parameters(self.recurrence, fixed)
        return make_plan(self.recurrence, self.symbols, idle, tuple(map(unify, given)), True).formulas


@lru_cache(maxsize=512)
def typed_blueprint(
    written: tuple[Equation, ...],
    start: tuple[tuple[sympy.Indexed, sympy.Expr | int], ...],
    h: Number | sympy.Expr,
    t0: Number | sympy.Expr,
) -> Blueprint:
    """The blueprint of the arguments of `Method`."""
    # Everything is parsed together, so that a float has one value throughout.
    named_parts = [(equation, "update") for equation in written] + [(value, "start") for _, value in start]
    named_parts += [(sympy.sympify(h, strict=True), "h"), (sympy.sympify(t0, strict=True), "t0")]
    numbered = ((sympy.Number(part) if isinstance(part, int | float) else part, what) for part, what in named_parts)
    *parts, step, origin = map(unify, parse_together(numbered))
    residuals, start_values = parts[: len(written)], parts[len(written) :]

    for residual in residuals:
        _require_update(residual)
    for value in start_values:
        if value != 0:
            require(value, Kind.VECTOR, "each value of start")

    equations = [(_defined_entry(equation), residual) for equation, residual in zip(written, residuals, strict=True)]
    begin = {unify(entry): value for (entry, _), value in zip(start, start_values, strict=True)}
    recurrence = solve_recurrence(equations, begin)

    symbols = sorted(scalar_symbols(sympy.Tuple(*parts, step, origin)) - {words.x0, words.v0}, key=str)
    derivation = WorkedSteps().then("As typed", *map(equal, residuals)).then("Solved", *recurrence.equations)
    return Blueprint(recurrence, derivation, tuple(symbols), step, origin, {}, divisors(recurrence.formulas, symbols))


def _require_update(residual: sympy.Expr) -> None:
    require(residual, Kind.VECTOR, "the update")
    if stray := residual.atoms(words.position, words.gap) or residual.free_symbols & {words.t, words.x_star}:
        raise ValueError(f"an update cannot use {text(stray.pop())}; write it in xs[k], k, grad and hess")


def _defined_entry(equation: Equation) -> sympy.Indexed | None:
    """The entry that stands alone on the left, if one does."""
    return unify(equation.lhs) if isinstance(equation, sympy.Equality) and equation.lhs.is_Indexed else None


def derived_blueprint(flow: Flow, scheme: Scheme, has_t0: bool = False) -> Blueprint:
    """The blueprint of a scheme on a flow, in the flow's parameters, the step and, with `has_t0`, the start time."""
    return _derived(flow.equation, flow.form, tuple(flow.params), flow.positive, scheme, has_t0)


@lru_cache(maxsize=512)
def _derived(
    equation: sympy.Expr,
    form: FirstOrderForm,
    symbols: tuple[sympy.Symbol, ...],
    positive: frozenset[sympy.Expr],
    scheme: Scheme,
    has_t0: bool,
) -> Blueprint:
    if clash := {symbol.name for symbol in symbols} & {"k", "t0"}:
        raise ValueError(f"the parameter name {clash.pop()!r} is needed for the iteration; rename the parameter")
    step = fresh_step(symbols)

    equations, start, substitution = scheme.discretize(equation, form, step)
    recurrence = solve_recurrence(equations, start)
    derivation = WorkedSteps(WorkedSteps().then("The flow", equal(equation)).steps + substitution.steps)
    derivation = derivation.then("Solved for the next iterate", *recurrence.equations)

    begin = sequences.t0
    if not has_t0:
        begin = sympy.S.Zero if form.pole == 0 else sympy.Max(form.pole - 1, 1) * step
        if recurrence.formulas.has(sequences.t0):
            recurrence = map_formulas(recurrence, {sequences.t0: begin})
            derivation = derivation.then("With the start time", equal(sequences.t0, begin), *recurrence.equations)

    clock = (step, begin) if has_t0 else (step,)
    positive |= {step} if form.pole == 0 else set(clock)
    flow_params = {symbol: symbol for symbol in symbols}
    return Blueprint(recurrence, derivation, (*symbols, *clock), step, begin, flow_params, positive, scheme)


@lru_cache(maxsize=512)
def with_clock(blueprint: Blueprint, formulas: Formulas) -> Blueprint:
    """The blueprint with formulas in place of its step or its start time."""
    changes, symbols = _read_formulas(blueprint, formulas)
    for replaced, formula in changes.items():
        if formula.has(k):
            raise ValueError(f"{replaced} must be a formula in scalar parameters alone, got {text(formula)}")
    changed = change_parameters(blueprint, by_name(changes), *symbols)
    return replace(changed, positive=frozenset(bound.xreplace(changes) for bound in blueprint.positive))


def with_schedules(blueprint: Blueprint, given: GivenParams | None) -> tuple[Blueprint, GivenParams | None]:
    """The blueprint with the values that are formulas in k written into it, and the values that remain.

    The other symbols in those formulas become open parameters, unless they are given values too.
    """
    values = by_name(given)
    schedules: Formulas = tuple((s, values.pop(s.name)) for s in blueprint.symbols if _is_schedule(values.get(s.name)))
    if not schedules:
        return blueprint, given
    scheduled = _scheduled(blueprint, schedules)
    kept = set(blueprint.symbols) - dict(schedules).keys()
    return scheduled, {symbol.name: symbol for symbol in scheduled.symbols if symbol not in kept} | values


def _is_schedule(value: ParamValue) -> bool:
    return is_symbolic(value) and any(str(symbol) == "k" for symbol in value.free_symbols)


@lru_cache(maxsize=512)
def _scheduled(blueprint: Blueprint, schedules: Formulas) -> Blueprint:
    """It is as if typed in. If the step changes with k, time counts the iterations."""
    changes, symbols = _read_formulas(blueprint, schedules)
    for replaced, formula in changes.items():
        refuse_contradiction(replaced, formula, replaced in blueprint.positive)
    changed = change_parameters(blueprint, by_name(changes), *symbols)

    if is_undefined(sympy.Tuple(*changed.recurrence.start.values()), {k: sympy.S.Zero}):
        raise ValueError("a coefficient is infinite at k = 0, where the method starts; write k + 1 for k")
    start = {entry: formula.xreplace({k: sympy.S.Zero}) for entry, formula in changed.recurrence.start.items()}
    recurrence = replace(changed.recurrence, start=start)
    is_steady = not sympy.Tuple(changed.h, changed.t0).has(k)
    step, origin = (changed.h, changed.t0) if is_steady else (sympy.S.One, sympy.S.Zero)
    positive = changed.positive | divisors(recurrence.formulas, symbols)
    return Blueprint(recurrence, changed.derivation, changed.symbols, step, origin, {}, positive)


def _read_formulas(
    blueprint: Blueprint, formulas: Formulas
) -> tuple[dict[sympy.Symbol, sympy.Expr], list[sympy.Symbol]]:
    """The formulas in k and the blueprint's own symbols, matched by name, and the parameters once they are put in."""
    symbols = {symbol.name: symbol for symbol in blueprint.symbols if symbol not in dict(formulas)}
    changes = {}
    for replaced, written in formulas:
        formula = unify(parse(written, replaced.name))
        if formula.has(words.Word, words.Vector, sympy.Indexed, words.t):
            raise ValueError(f"{replaced} must be a formula in scalar parameters alone, got {text(formula)}")
        own = {s: symbols.setdefault(s.name, s) for s in sympy.ordered(scalar_symbols(formula))}
        changes[replaced] = formula.xreplace(own)
    return changes, list(symbols.values())


def change_parameters(blueprint: Blueprint, changes: Mapping[str, sympy.Expr], *new: sympy.Symbol) -> Blueprint:
    """A blueprint in the symbols `new`, given what each named old parameter is in terms of them."""
    values = {symbol: changes[symbol.name] for symbol in blueprint.symbols if symbol.name in changes}
    recurrence = map_formulas(blueprint.recurrence, values)
    derivation = blueprint.derivation.then("Change of parameters", *(equal(*pair) for pair in values.items()))
    return Blueprint(
        recurrence=recurrence,
        derivation=derivation.then("The method", *recurrence.equations),
        symbols=new,
        h=blueprint.h.xreplace(values),
        t0=blueprint.t0.xreplace(values),
        flow_params={symbol: value.xreplace(values) for symbol, value in blueprint.flow_params.items()},
        positive=blueprint.positive & set(new),
        scheme=blueprint.scheme,
        parent=blueprint,
    )
