"""An optimizer written as an ordinary differential equation."""

import copy
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

import sympy

from .language import vocabulary as words
from .language.algebra import Kind, parse, require
from .language.first_order import FirstOrderForm, first_order_form
from .language.parameters import Params, bind, describe, divisors, rebind
from .language.printing import display, latex, prose, text


class Flow:
    """A first- or second-order equation in `x`, `grad` and `hess`. The expression equals zero.

    `params` gives each named scalar its value, by symbol or by name. `initial` is the position and velocity at
    the start, as expressions in `x0` and `v0`. `metric` supplies the matrix that `flows.metric(x)` stands for.
    """

    def __init__(
        self,
        equation: sympy.Expr | sympy.Equality,
        params: Mapping[Any, Any] | None = None,
        *,
        initial: tuple[sympy.Expr, ...] = (words.x0, words.v0),
        metric: Any = None,
        name: str = "Flow",
    ) -> None:
        if not isinstance(equation, sympy.Basic):
            parse(equation, "equation")
        self.equation, self.initial, self.form, symbols, positive, needs_metric = _analyse(equation, tuple(initial))
        if needs_metric and metric is None:
            raise ValueError("the equation uses metric(x), so it needs metric=, such as 'hessian' or a matrix")
        self.positive = positive  # the parameters that may not be 0
        self.params: Params = bind(symbols, params, positive)
        self.metric = metric
        self.name = name

    @property
    def order(self) -> int:
        return len(self.form.state)

    @property
    def formulas(self) -> tuple[sympy.Expr, ...]:
        """All that a simulation computes."""
        return (*self.form.field, *self.form.start, *self.form.field_at_pole)

    def with_params(self, **changes: Any) -> Self:
        """The same equation with other numbers. Nothing is derived or compiled again."""
        changed = copy.copy(self)
        changed.params = rebind(self.params, changes, self.positive)
        return changed

    def __repr__(self) -> str:
        return f"{self.name}({describe(self.params)}): {text(self.equation)} = 0"

    def _repr_latex_(self) -> str:
        return display(f"{latex(self.equation)} = 0", prose(describe(self.params)))


@lru_cache(maxsize=512)
def _analyse(
    written: sympy.Basic, initial: tuple[sympy.Expr, ...]
) -> tuple[sympy.Expr, tuple[sympy.Expr, ...], FirstOrderForm, list[sympy.Symbol], frozenset[sympy.Expr], bool]:
    equation = parse(written, "equation")
    require(equation, Kind.VECTOR, "the equation")
    if stray := equation.atoms(words.gap, sympy.Indexed) | (equation.free_symbols & {words.x_star, words.v0}):
        raise ValueError(f"a flow cannot use {text(stray.pop())}; write it in t, x, its derivatives, grad and hess")
    position, velocity = (parse(sympy.sympify(part, strict=True), "initial") for part in (*initial, words.v0)[:2])
    for part in (position, velocity):
        if part != 0:
            require(part, Kind.VECTOR, "each entry of initial")
        if part.has(words.x):
            raise ValueError(f"initial is written in x0 and v0, not in x: got {text(part)}")
    symbols = sympy.Tuple(equation, position, velocity).free_symbols - {words.t, words.x0, words.v0}
    form = first_order_form(equation, (position, velocity))
    if clash := symbols & set(form.state):
        raise ValueError(f"the name {clash.pop()} is taken by the flow's state; rename that parameter")
    positive = divisors(sympy.Tuple(*form.field, *form.start), symbols)
    return equation, (position, velocity), form, sorted(symbols, key=str), positive, equation.has(words.metric)


def require_flow(flow: Any) -> None:
    if not isinstance(flow, Flow):
        raise TypeError(f"flow must be a Flow, got {wrong_argument(flow)}")


def wrong_argument(value: Any) -> str:
    """How to show an argument of the wrong type, with the remedy if it is a factory that was never called."""
    if callable(value) and hasattr(value, "__name__"):
        return f"{value.__name__} itself; call it first, as in {value.__name__}(...)"
    return repr(value)
