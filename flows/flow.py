"""An optimizer written as an ordinary differential equation."""

import copy
from functools import lru_cache
from typing import NamedTuple, Self

import sympy

from .language import vocabulary as words
from .language.algebra import Kind, parse, require
from .language.first_order import FirstOrderForm, first_order_form
from .language.kinds_of_values import Equation, GivenParams, MetricLike, ParamValue
from .language.parameters import Params, bind, describe, describe_in_latex, divisors, rebind, switched_off
from .language.printing import aligned, latex, shortened, text


class Flow:
    """An optimizer as a first- or second-order equation in `x`, `grad` and `hess`.

    Args:
        equation: An `Eq`, or a vector expression that equals zero.
        params: The value of each symbol, keyed by the symbol or by its name. A value may be a formula in
            symbols, and without `params` every scalar stays open. Such a flow can be derived and proved, not run.
        initial: The position and the velocity at the start, in `x0`, `v0` and the start time `t`.
        metric: The matrix that `flows.metric(x)` stands for: a name such as "hessian", a matrix, a function of x
            or one of `flows.metrics`.
        name: What printouts and plots call the flow.

    Attributes:
        equation: The expression that equals zero, with exact numbers.
        params: The values, keyed by symbol.
        form: The first-order system: its `state` and its `field`.

    Raises:
        TypeError: If `equation` is no SymPy expression, or the value of a scalar is not a real number.
        ValueError: If the equation is of another order, adds a scalar to a vector or is nonlinear in its highest
            derivative, or if a parameter is missing, unknown or not what its symbol is declared to be.

    Example:
        >>> import sympy
        >>> from flows import Flow, grad, t, x
        >>> a = sympy.Symbol("a", positive=True)
        >>> Flow(x.diff(t, 2) + a * x.diff(t) + grad(x), {a: 2})
        Flow(a=2): x'' + a*x' + grad(x) = 0
    """

    def __init__(
        self,
        equation: Equation,
        params: GivenParams | None = None,
        *,
        initial: tuple[sympy.Expr, ...] = (words.x0, words.v0),
        metric: MetricLike | None = None,
        name: str = "Flow",
    ) -> None:
        if not isinstance(equation, sympy.Basic):
            parse(equation, "equation")  # raises, before the cache can complain of something unhashable
        analysis = _analyse(equation, tuple(initial))
        if analysis.needs_metric and metric is None:
            raise ValueError("the equation uses metric(x), so it needs metric=, such as 'hessian' or a matrix")
        self.equation, self.initial, self.form = analysis.equation, analysis.initial, analysis.form
        self.positive = analysis.positive  # the parameters that may not be 0
        self.params: Params = bind(analysis.symbols, params, self.positive)
        self.metric = metric
        self.name = name

    @property
    def order(self) -> int:
        """1 or 2: the highest derivative of x in the equation."""
        return len(self.form.state)

    @property
    def formulas(self) -> tuple[sympy.Expr, ...]:
        """All that a simulation computes."""
        return (*self.form.field, *self.form.start, *self.form.field_at_pole)

    def with_params(self, **changes: ParamValue) -> Self:
        """The same equation with other numbers. Nothing is derived or compiled again.

        Args:
            **changes: New values, by the names of parameters, or of symbols in the formulas that they have.

        Returns:
            A new flow. This one stays as it is.

        Raises:
            ValueError: If a name is unknown, or `Flow` would refuse the value.

        Example:
            >>> import flows
            >>> flows.heavy_ball(1).with_params(alpha=2)
            heavy_ball(alpha=2): x'' + alpha*x' + grad(x) = 0
        """
        changed = copy.copy(self)
        changed.params = rebind(self.params, changes, self.positive)
        return changed

    def latex(self) -> str:
        r"""The equation and the values of its parameters as LaTeX. Terms whose parameter is 0 are left out.

        Returns:
            An `aligned` environment of amsmath, for use in math mode.

        Example:
            >>> import flows
            >>> print(flows.heavy_ball(2).latex())
            \begin{aligned}&\ddot x + \alpha\, \dot x + \nabla f(x) = 0 \\ &\alpha = 2\end{aligned}
        """
        return aligned(f"{latex(self._shown())} = 0", *describe_in_latex(self.params))

    def _shown(self) -> sympy.Expr:
        return shortened(self.equation.xreplace(switched_off(self.params, self.equation)))

    def __repr__(self) -> str:
        return f"{self.name}({describe(self.params)}): {text(self._shown())} = 0"

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"


class _Analysis(NamedTuple):
    """All of a flow that is symbolic. Flows that differ only in their numbers share one."""

    equation: sympy.Expr
    initial: tuple[sympy.Expr, sympy.Expr]
    form: FirstOrderForm
    symbols: list[sympy.Symbol]
    positive: frozenset[sympy.Expr]
    needs_metric: bool


@lru_cache(maxsize=512)
def _analyse(written: Equation, written_initial: tuple[sympy.Expr, ...]) -> _Analysis:
    equation, initial = _read_equation(written), _read_initial(written_initial)
    form = first_order_form(equation, initial)
    symbols = sympy.Tuple(equation, *initial).free_symbols - {words.t, words.x0, words.v0}
    if clash := symbols & set(form.state):
        raise ValueError(f"the name {clash.pop()} is taken by the flow's state; rename that parameter")
    positive = divisors(sympy.Tuple(*form.field, *form.start), symbols)
    return _Analysis(equation, initial, form, sorted(symbols, key=str), positive, equation.has(words.metric))


def _read_equation(written: Equation) -> sympy.Expr:
    equation = parse(written, "equation")
    require(equation, Kind.VECTOR, "the equation")
    if stray := equation.atoms(words.gap, sympy.Indexed) | (equation.free_symbols & {words.x_star, words.v0}):
        raise ValueError(f"a flow cannot use {text(stray.pop())}; write it in t, x, its derivatives, grad and hess")
    return equation


def _read_initial(written: tuple[sympy.Expr, ...]) -> tuple[sympy.Expr, sympy.Expr]:
    position, velocity = (parse(sympy.sympify(part, strict=True), "initial") for part in (*written, words.v0)[:2])
    for part in (position, velocity):
        if part != 0:
            require(part, Kind.VECTOR, "each entry of initial")
        if part.has(words.x):
            raise ValueError(f"initial is written in x0 and v0, not in x: got {text(part)}")
    return position, velocity


def require_flow(flow: object) -> None:
    if not isinstance(flow, Flow):
        raise TypeError(f"flow must be a Flow, got {wrong_argument(flow)}")


def wrong_argument(value: object) -> str:
    """How to show an argument of the wrong type, with the remedy if it is a factory that was never called."""
    if callable(value) and hasattr(value, "__name__"):
        return f"{value.__name__} itself; call it first, as in {value.__name__}(...)"
    return repr(value)
