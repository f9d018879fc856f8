"""From a flow and a scheme to a method."""

import sympy

from flows.flow import Flow, require_flow, wrong_argument
from flows.language.kinds_of_values import GivenParams, NumberOrFormula
from flows.language.parameters import by_name, is_symbolic, is_traced, number, require_values

from .blueprint import derived_blueprint, with_clock
from .method import Method
from .schemes.base import Scheme


def derive(
    flow: Flow,
    scheme: Scheme,
    h: NumberOrFormula,
    t0: NumberOrFormula | None = None,
    *,
    params: GivenParams | None = None,
) -> Method:
    """Put the scheme's differences into the flow's equation, and solve for the next iterate.

    Args:
        flow: The equation to discretise.
        scheme: One of `discretize.schemes`.
        h: The step: a number, or a formula such as `sqrt(s)` in the flow's parameters and in those of `params`.
        t0: The time of the first iterate, as a number or a formula, so that iterate k belongs to t0 + k·h. The
            default is 0, except under friction r/t, where max(r − 1, 1)·h gives Nesterov's (k − 1)/(k + r − 1).
        params: The values of the symbols that `h` and `t0` bring. Without it they stay open.

    Returns:
        A method whose parameters are the flow's, the step and, if it was given, `t0`.

    Raises:
        TypeError: If `flow` or `scheme` is something else.
        ValueError: If `h` is not positive, `t0` is not positive under friction r/t, or the scheme does not apply.

    Example:
        >>> import discretize, flows
        >>> discretize.derive(flows.gradient_flow(), discretize.schemes.implicit_euler, h=0.5)
        gradient_flow/implicit_euler(h=0.5): x[k + 1] = x[k] - h*grad(x[k + 1])
    """
    require_flow(flow)
    if not isinstance(scheme, Scheme):
        raise TypeError(f"scheme must be one of discretize.schemes, got {wrong_argument(scheme)}")
    blueprint = derived_blueprint(flow, scheme, has_t0=t0 is not None)

    # A number becomes the value of the step or the start time, and a formula replaces it.
    values = by_name(flow.params)
    formulas: dict[sympy.Symbol, sympy.Expr] = {}
    clock = {"h": (blueprint.h, h)} if t0 is None else {"h": (blueprint.h, h), "t0": (blueprint.t0, t0)}
    for name, (symbol, given) in clock.items():
        if is_symbolic(given):
            formulas[symbol] = given
            continue
        values[symbol.name] = value = number(given, name, positive=name == "h")
        if name == "t0" and flow.form.pole != 0 and not is_traced(value) and value <= 0:
            raise ValueError(f"t0 must be positive for a flow with friction r/t, got {t0}; leave it out or use t0=h")
    if formulas:
        blueprint = with_clock(blueprint, tuple(formulas.items()))

    brought = {symbol.name: symbol for symbol in blueprint.symbols if symbol.name not in values}
    method = Method.from_blueprint(blueprint, values | brought, flow, f"{flow.name}/{scheme.name}")
    if params is None:
        return method
    require_values(brought, by_name(params))
    return method.with_params(**by_name(params))
