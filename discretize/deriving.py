"""From a flow and a scheme to a method."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import sympy

from flows.flow import Flow, require_flow, wrong_argument
from flows.language.algebra import Kind, kind, parse
from flows.language.first_order import FirstOrderForm
from flows.language.parameters import is_traced, number
from flows.language.printing import text

from . import sequences
from .method import Blueprint, Method
from .recurrence import map_formulas, solve_recurrence
from .schemes.base import Scheme
from .worked_steps import Derivation, equal


def derive(flow: Flow, scheme: Scheme, h: Any, t0: Any = None, *, params: Mapping[Any, Any] | None = None) -> Method:
    """Put the scheme's differences into the flow's equation, and solve for the next iterate.

    Iterate k belongs to the time t0 + k·h. The default t0 is 0, except under friction r/t, where it is
    max(r − 1, 1)·h: that gives Nesterov's momentum (k − 1)/(k + r − 1).

    `h` and `t0` are numbers, or formulas such as `sqrt(s)` in the flow's parameters and in those given by `params`.
    """
    require_flow(flow)
    if not isinstance(scheme, Scheme):
        raise TypeError(f"scheme must be one of discretize.schemes, got {wrong_argument(scheme)}")
    blueprint = derive_blueprint(flow.equation, flow.form, tuple(flow.params), flow.positive, scheme, t0 is not None)
    values, formulas = {symbol.name: value for symbol, value in flow.params.items()}, {}
    clock = {"h": (blueprint.h, h)} if t0 is None else {"h": (blueprint.h, h), "t0": (blueprint.t0, t0)}
    for name, (symbol, given) in clock.items():
        if isinstance(given, sympy.Expr) and given.free_symbols:
            formulas[symbol] = given
        else:
            values[symbol.name] = number(given, name, positive=name == "h")
    if flow.form.pole != 0 and "t0" in values and not is_traced(values["t0"]) and values["t0"] <= 0:
        raise ValueError(f"t0 must be positive for a flow with friction r/t, got {t0}; leave it out or use t0=h")
    if formulas:
        blueprint = _with_clock(blueprint, tuple(formulas.items()))
    values |= {getattr(key, "name", key): value for key, value in (params or {}).items()}
    return Method.from_blueprint(blueprint, values, flow, f"{flow.name}/{scheme.name}")


@lru_cache(maxsize=512)
def _with_clock(blueprint: Blueprint, formulas: tuple[tuple[sympy.Symbol, sympy.Expr], ...]) -> Blueprint:
    """The blueprint with formulas in place of its step or its start time."""
    symbols = {symbol.name: symbol for symbol in blueprint.symbols if symbol not in dict(formulas)}
    changes = {}
    for replaced, written in formulas:
        formula = parse(written, replaced.name)
        if kind(formula) is not Kind.SCALAR or any(
            kind(symbol) is not Kind.SCALAR or str(symbol) in ("k", "t") for symbol in formula.free_symbols
        ):
            raise ValueError(f"{replaced} must be a formula in scalar parameters alone, got {text(formula)}")
        own = {symbol: symbols.setdefault(symbol.name, symbol) for symbol in sympy.ordered(formula.free_symbols)}
        changes[replaced] = formula.xreplace(own)
    changed = change_parameters(blueprint, {symbol.name: new for symbol, new in changes.items()}, *symbols.values())
    return replace(changed, positive=frozenset(bound.xreplace(changes) for bound in blueprint.positive))


@lru_cache(maxsize=512)
def derive_blueprint(
    equation: sympy.Expr,
    form: FirstOrderForm,
    symbols: tuple[sympy.Symbol, ...],
    positive: frozenset[sympy.Expr],
    scheme: Scheme,
    has_t0: bool,
) -> Blueprint:
    names = {symbol.name for symbol in symbols}
    if clash := names & {"k", "t0"}:
        raise ValueError(f"the parameter name {clash.pop()!r} is needed for the iteration; rename the parameter")
    step = sympy.Symbol(next(name for name in ("h", "dt", "h_step") if name not in names), positive=True)
    equations, start, steps = scheme.discretize(equation, form, step)
    recurrence = solve_recurrence(equations, start)
    derivation = Derivation(Derivation().then("The flow", equal(equation)).steps + steps.steps)
    derivation = derivation.then("Solved for the next iterate", *recurrence.equations)
    begin = sequences.t0
    if not has_t0:
        begin = sympy.S.Zero if form.pole == 0 else sympy.Max(form.pole - 1, 1) * step
        if recurrence.formulas.has(sequences.t0):
            recurrence = map_formulas(recurrence, {sequences.t0: begin})
            derivation = derivation.then("With the start time", equal(sequences.t0, begin), *recurrence.equations)
    own = (step, begin) if has_t0 else (step,)
    positive |= {step} if form.pole == 0 else set(own)
    return Blueprint(
        recurrence, derivation, (*symbols, *own), step, begin, {symbol: symbol for symbol in symbols}, positive, scheme
    )


def change_parameters(blueprint: Blueprint, changes: Mapping[str, sympy.Expr], *new: sympy.Symbol) -> Blueprint:
    """A blueprint in the symbols `new`, given what each named old parameter is in terms of them."""
    values = {symbol: sympy.sympify(changes[symbol.name]) for symbol in blueprint.symbols if symbol.name in changes}
    recurrence = map_formulas(blueprint.recurrence, values)
    derivation = blueprint.derivation.then("Change of parameters", *(equal(*pair) for pair in values.items()))
    return Blueprint(
        recurrence,
        derivation.then("The method", *recurrence.equations),
        new,
        blueprint.h.xreplace(values),
        blueprint.t0.xreplace(values),
        {symbol: value.xreplace(values) for symbol, value in blueprint.flow_params.items()},
        blueprint.positive & set(new),
        blueprint.scheme,
        blueprint,
    )
