"""From a flow and a scheme to a method."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import sympy

from flows.first_order import FirstOrderForm
from flows.flow import Flow, require_flow, wrong_argument
from flows.parameters import is_traced, number, value_of

from . import sequences
from .derivation import Derivation, equal
from .method import Blueprint, Method
from .recurrence import map_formulas, solve_recurrence
from .scheme import Scheme

_K0 = sympy.Symbol("k0", positive=True)


def derive(flow: Flow, scheme: Scheme, h: Any, t0: Any = None) -> Method:
    """Put the scheme's differences into the flow's equation, and solve for the next iterate.

    Iterate k belongs to the time t0 + k·h. The default t0 is 0, except under friction r/t, where it is
    k0·h with k0 = max(r − 1, 1): that gives Nesterov's momentum (k − 1)/(k + r − 1).
    """
    require_flow(flow)
    if not isinstance(scheme, Scheme):
        raise TypeError(f"scheme must be one of discretize.schemes, got {wrong_argument(scheme)}")
    blueprint = derive_blueprint(flow.equation, flow.form, tuple(flow.params), scheme, t0 is not None)
    params = flow.params | {blueprint.h: number(h, "h", positive=True)}
    if t0 is not None:
        params[sequences.t0] = t0 = number(t0, "t0")
        if flow.form.pole != 0 and not is_traced(t0) and t0 <= 0:
            raise ValueError(f"t0 must be positive for a flow with friction r/t, got {t0}; leave it out or use t0=h")
    elif flow.form.pole != 0:
        params[_K0] = value_of(sympy.Max(flow.form.pole - 1, 1), flow.params)
    return Method.from_blueprint(blueprint, params, flow, f"{flow.name}/{scheme.name}")


@lru_cache(maxsize=512)
def derive_blueprint(
    equation: sympy.Expr, form: FirstOrderForm, symbols: tuple[sympy.Symbol, ...], scheme: Scheme, has_t0: bool
) -> Blueprint:
    names = {symbol.name for symbol in symbols}
    if clash := names & {"k", "k0", "t0"}:
        raise ValueError(f"the parameter name {clash.pop()!r} is needed for the iteration; rename the parameter")
    step = sympy.Symbol(next(name for name in ("h", "dt", "h_step") if name not in names), positive=True)
    equations, start, steps = scheme.discretize(equation, form, step)
    recurrence = solve_recurrence(equations, start)
    derivation = Derivation(Derivation().then("The flow", equal(equation)).steps + steps.steps)
    derivation = derivation.then("Solved for the next iterate", *recurrence.equations)
    begin = sequences.t0
    if not has_t0:
        begin = sympy.S.Zero if form.pole == 0 else _K0 * step
        if sympy.Tuple(*recurrence.solved.values(), *recurrence.start.values()).has(sequences.t0):
            recurrence = map_formulas(recurrence, {sequences.t0: begin})
            derivation = derivation.then("With the start time", equal(sequences.t0, begin), *recurrence.equations)
    own = (step, *(begin.free_symbols - {step}))
    return Blueprint(
        recurrence, derivation, (*symbols, *own), step, begin, {symbol: symbol for symbol in symbols}, scheme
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
        blueprint.scheme,
        blueprint,
    )
