"""An iteration: a solved recurrence together with the values of its parameters."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import sympy

from flows.flow import Flow
from flows.language import vocabulary as words
from flows.language.kinds_of_values import Equation, GivenParams, MetricLike, Number, ParamValue
from flows.language.parameters import (
    Params,
    bind,
    changed_values,
    describe,
    describe_in_latex,
    is_traced,
    refuse_symbols,
    value_of,
)
from flows.language.printing import aligned, latex, text

from .analysis.consistency import consistency_order
from .analysis.momentum_form import momentum_form
from .analysis.quadratics import StabilityRegion, stability_region
from .blueprint import Blueprint, typed_blueprint, with_schedules
from .recurrence import Recurrence
from .runnable import Runnable
from .schemes.worked_steps import WorkedSteps


class Method(Runnable):
    """An iteration, typed in as a recurrence. `derive` and the presets return one too.

    Args:
        update: One equation in `xs[k + 1]`, or a list with one equation for each sequence.
        params: The value of each symbol, keyed by the symbol or by its name. A formula in `k` becomes part of the
            recurrence. A value may be a formula in other symbols, and without `params` every scalar stays open. Such
            a method can be analysed and proved, not run.
        start: Entries of the state at k = 0, in `x0` and `v0`. The others start at rest.
        h: The time that one step lasts, as a number or a formula in the parameters.
        t0: The time of the first iterate, so that iterate k belongs to t0 + k·h.
        flow: The flow that `compare` compares with.
        metric: The matrix that `flows.metric(...)` stands for: a name such as "hessian", a matrix, a function of x
            or one of `flows.metrics`.
        name: What printouts and plots call the method.

    Attributes:
        params: The values, keyed by symbol.

    Raises:
        TypeError: If an equation is no SymPy expression, or the value of a scalar is not a real number.
        ValueError: If the equations do not define each sequence once, or if a parameter is missing, unknown or not
            what its symbol is declared to be.

    Example:
        >>> import sympy
        >>> from discretize import Method, k, xs
        >>> from flows import grad
        >>> s = sympy.Symbol("s", positive=True)
        >>> Method(sympy.Eq(xs[k + 1], xs[k] - s * grad(xs[k])), {s: 0.1})
        Method(s=0.1): x[k + 1] = x[k] - s*grad(x[k])
    """

    def __init__(
        self,
        update: Equation | Sequence[Equation],
        params: GivenParams | None = None,
        *,
        start: Mapping[sympy.Indexed, sympy.Expr | int] | None = None,
        h: Number | sympy.Expr = 1,
        t0: Number | sympy.Expr = 0,
        flow: Flow | None = None,
        metric: MetricLike | None = None,
        name: str = "Method",
    ) -> None:
        written = tuple(update) if isinstance(update, list | tuple | sympy.Tuple) else (update,)
        blueprint = typed_blueprint(written, tuple((start or {}).items()), h, t0)
        if metric is None and sympy.Tuple(*blueprint.recurrence.solved.values()).has(words.metric):
            raise ValueError("the update uses metric(...), so it needs metric=, such as 'hessian' or a matrix")
        self._fill(blueprint, params, flow, metric, name)

    def _fill(
        self, blueprint: Blueprint, params: GivenParams | None, flow: Flow | None, metric: MetricLike | None, name: str
    ) -> None:
        self.blueprint, values = with_schedules(blueprint, params)
        self.params: Params = bind(self.blueprint.symbols, values, self.blueprint.positive)
        self.metric = metric
        self.name = name
        # With a schedule, a derived method no longer discretises its flow.
        self._flow = flow if self.blueprint.scheme is blueprint.scheme else None

    @classmethod
    def from_blueprint(cls, blueprint: Blueprint, params: GivenParams, flow: Flow, name: str) -> Self:
        """The method of a blueprint that was derived from `flow`, with the values `params` and this `name`."""
        method = cls.__new__(cls)
        method._fill(blueprint, params, flow, flow.metric, name)
        return method

    @property
    def recurrence(self) -> Recurrence:
        """The solved equations, with the state that they read and its start."""
        return self.blueprint.recurrence

    @property
    def derivation(self) -> WorkedSteps:
        """The algebra that led to the update. Print it, or iterate over its (remark, equations) pairs."""
        return self.blueprint.derivation

    @property
    def update(self) -> sympy.Equality | sympy.Tuple:
        """The equation for the next iterate, or a tuple of equations if the method has several sequences."""
        equations = self.recurrence.equations
        return equations[0] if len(equations) == 1 else sympy.Tuple(*equations)

    @cached_property
    def h(self) -> Any:
        """The time that one step lasts: a number, or a formula if the parameters are formulas."""
        return value_of(self.blueprint.h, self.params)

    @cached_property
    def t0(self) -> Any:
        """The time of the first iterate: a number, or a formula if the parameters are formulas."""
        return value_of(self.blueprint.t0, self.params)

    @property
    def flow(self) -> Flow | None:
        """The flow that this method discretises, if it has one."""
        if self._flow is None or (self.blueprint.flow_params and not is_traced(self.h) and self.h == 0):
            return None
        values = {symbol.name: value_of(value, self.params) for symbol, value in self.blueprint.flow_params.items()}
        return self._flow.with_params(**values)

    def with_params(self, **changes: ParamValue) -> Self:
        """The same recurrence with other numbers. Nothing is derived or compiled again.

        Args:
            **changes: New values, by the names of parameters, or of symbols in the formulas that they have.

        Returns:
            A new method. This one stays as it is.

        Raises:
            ValueError: If a name is unknown, or building the method anew would refuse the value.

        Example:
            >>> import discretize
            >>> discretize.gradient_descent(0.1).with_params(step=0.5).h
            0.5
        """
        changed = copy.copy(self)
        vars(changed).pop("h", None)
        vars(changed).pop("t0", None)
        changed._fill(self.blueprint, changed_values(self.params, changes), self._flow, self.metric, self.name)
        return changed

    @property
    def consistency_order(self) -> float:
        """The order in h to which the update agrees with its limiting flow, by Taylor expansion.

        6 means 6 or more, and the exact scheme has infinite order.

        Raises:
            ValueError: If the method tends to no flow as its step shrinks.

        Example:
            >>> import discretize
            >>> discretize.gradient_descent(0.1).consistency_order
            1
        """
        return consistency_order(self.blueprint, self.params, self.name)

    @property
    def stability(self) -> StabilityRegion:
        """The curvatures of the quadratics on which the method converges.

        Raises:
            ValueError: If a coefficient depends on k or on the iterates, or a parameter has no number.

        Example:
            >>> import discretize
            >>> discretize.gradient_descent(0.5).stability.intervals
            ((0.0, 4.0),)
        """
        refuse_symbols(self.params)
        return stability_region(self.recurrence, self.params)

    def latex(self) -> str:
        r"""The update as it prints, in momentum form, and the values of its parameters as LaTeX.

        Returns:
            An `aligned` environment of amsmath, for use in math mode.

        Example:
            >>> import discretize
            >>> print(discretize.gradient_descent(2).latex())
            \begin{aligned}&{x}_{k + 1} = {x}_{k} - \mathrm{step}\, \nabla f({x}_{k}) \\ &\mathrm{step} = 2\end{aligned}
        """
        return aligned(*map(latex, momentum_form(self.blueprint, self.params)), *describe_in_latex(self.params))

    def __repr__(self) -> str:
        lines = [text(equation) for equation in momentum_form(self.blueprint, self.params)]
        return f"{self.name}({describe(self.params)}):" + (" " if len(lines) == 1 else "\n    ") + "\n    ".join(lines)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"
