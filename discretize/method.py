"""An iteration: a solved recurrence together with the values of its parameters."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Self

import sympy

from flows.flow import Flow
from flows.language import vocabulary as words
from flows.language.algebra import Kind, parse_together, require
from flows.language.parameters import Params, bind, describe, divisors, is_traced, rebind, value_of
from flows.language.printing import display, latex, prose, text

from .recurrence import Recurrence, solve_recurrence
from .runnable import Runnable
from .schemes.base import Scheme
from .sequences import scalar_symbols, unify
from .worked_steps import Derivation, equal

if TYPE_CHECKING:
    from .analysis.quadratics import StabilityRegion


@dataclass(frozen=True, eq=False)
class Blueprint:
    """All of a method that is symbolic. Methods that differ only in their numbers share one."""

    recurrence: Recurrence
    derivation: Derivation
    symbols: tuple[sympy.Symbol, ...]
    h: sympy.Expr  # this and what follows are expressions in the symbols
    t0: sympy.Expr
    flow_params: Mapping[sympy.Symbol, sympy.Expr]
    positive: frozenset[sympy.Expr]  # what may not be 0 or less
    scheme: Scheme | None = None
    parent: "Blueprint | None" = None  # before a change of parameters


class Method(Runnable):
    """A recurrence typed in directly: one equation in `xs[k + 1]`, or a list with one equation for each sequence.

    Sequences start at rest unless `start` gives entries of the state at k = 0, in `x0` and `v0`. Iterate k belongs
    to the time t0 + k·h; `h` may be an expression in the parameters. `flow` is what `compare` compares with.
    """

    def __init__(
        self,
        update: sympy.Basic | Sequence[sympy.Basic],
        params: Mapping[Any, Any] | None = None,
        *,
        start: Mapping[sympy.Indexed, Any] | None = None,
        h: Any = 1,
        t0: Any = 0,
        flow: Flow | None = None,
        metric: Any = None,
        name: str = "Method",
    ) -> None:
        written = tuple(update) if isinstance(update, list | tuple | sympy.Tuple) else (update,)
        blueprint = _read(written, tuple((start or {}).items()), h, t0)
        if metric is None and sympy.Tuple(*blueprint.recurrence.solved.values()).has(words.metric):
            raise ValueError("the update uses metric(...), so it needs metric=, such as 'hessian' or a matrix")
        self._fill(blueprint, params, flow, metric, name)

    def _fill(self, blueprint: Blueprint, params: Any, flow: Flow | None, metric: Any, name: str) -> None:
        self.blueprint = blueprint
        self.params: Params = bind(blueprint.symbols, params, blueprint.positive)
        self.metric = metric
        self.name = name
        self._flow = flow

    @classmethod
    def from_blueprint(cls, blueprint: Blueprint, params: Mapping[Any, Any], flow: Flow, name: str) -> Self:
        method = cls.__new__(cls)
        method._fill(blueprint, params, flow, flow.metric, name)
        return method

    @property
    def recurrence(self) -> Recurrence:
        return self.blueprint.recurrence

    @property
    def derivation(self) -> Derivation:
        return self.blueprint.derivation

    @property
    def update(self) -> sympy.Equality | sympy.Tuple:
        """The equation for the next iterate, or a tuple of equations if the method has several sequences."""
        equations = self.recurrence.equations
        return equations[0] if len(equations) == 1 else sympy.Tuple(*equations)

    @cached_property
    def h(self) -> Any:
        return value_of(self.blueprint.h, self.params)

    @cached_property
    def t0(self) -> Any:
        return value_of(self.blueprint.t0, self.params)

    @property
    def flow(self) -> Flow | None:
        """The flow that this method discretises, if it has one."""
        if self._flow is None or (self.blueprint.flow_params and not is_traced(self.h) and self.h == 0):
            return None
        values = {symbol.name: value_of(value, self.params) for symbol, value in self.blueprint.flow_params.items()}
        return self._flow.with_params(**values)

    def with_params(self, **changes: Any) -> Self:
        """The same recurrence with other numbers. Nothing is derived or compiled again."""
        changed = copy.copy(self)
        vars(changed).pop("h", None)
        vars(changed).pop("t0", None)
        changed.params = rebind(self.params, changes, self.blueprint.positive)
        return changed

    @property
    def consistency_order(self) -> float:
        """The order in h to which the update agrees with its limiting flow, by Taylor expansion. 6 means 6 or more."""
        from .analysis.consistency import consistency_order

        return consistency_order(self)

    @property
    def stability(self) -> "StabilityRegion":
        """The curvatures of the quadratics on which the method converges."""
        from .analysis.quadratics import stability_region

        return stability_region(self.recurrence, self.params)

    def __repr__(self) -> str:
        lines = [text(equation) for equation in self.recurrence.equations]
        return f"{self.name}({describe(self.params)}):" + (" " if len(lines) == 1 else "\n    ") + "\n    ".join(lines)

    def _repr_latex_(self) -> str:
        return display(*map(latex, self.recurrence.equations), prose(describe(self.params)))


@lru_cache(maxsize=512)
def _read(written: tuple[sympy.Basic, ...], start: tuple[tuple[Any, Any], ...], h: Any, t0: Any) -> Blueprint:
    named_parts = [(equation, "update") for equation in written] + [(value, "start") for _, value in start]
    named_parts += [(sympy.sympify(h, strict=True), "h"), (sympy.sympify(t0, strict=True), "t0")]
    numbered = ((sympy.Number(part) if isinstance(part, int | float) else part, what) for part, what in named_parts)
    *parts, step, origin = map(unify, parse_together(numbered))
    equations = []
    for equation, residual in zip(written, parts, strict=False):
        require(residual, Kind.VECTOR, "the update")
        if stray := residual.atoms(words.position, words.gap) or residual.free_symbols & {words.t, words.x_star}:
            raise ValueError(f"an update cannot use {text(stray.pop())}; write it in xs[k], k, grad and hess")
        named = isinstance(equation, sympy.Equality) and equation.lhs.is_Indexed
        equations.append((unify(equation.lhs) if named else None, residual))
    begin = {unify(entry): value for (entry, _), value in zip(start, parts[len(written) :], strict=True)}
    for value in filter(lambda value: value != 0, begin.values()):
        require(value, Kind.VECTOR, "each value of start")
    recurrence = solve_recurrence(equations, begin)
    everything = sympy.Tuple(*parts, step, origin)
    symbols = sorted(scalar_symbols(everything) - {words.x0, words.v0}, key=str)
    derivation = Derivation().then("As typed", *(equal(residual) for _, residual in equations))
    derivation = derivation.then("Solved", *recurrence.equations)
    return Blueprint(recurrence, derivation, tuple(symbols), step, origin, {}, divisors(recurrence.formulas, symbols))
