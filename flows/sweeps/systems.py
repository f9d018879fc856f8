"""What a sweep needs from a method. `flows` cannot import `discretize`, so methods meet these protocols."""

import copy
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Protocol, Self, runtime_checkable

import jax
import sympy

from ..flow import Flow
from ..integration.field import formulas_of
from ..language import vocabulary as words
from ..language.coefficients import delicate_parts
from ..language.kinds_of_values import ParamValue
from ..language.parameters import Params, by_name, is_symbolic
from ..metrics.base import Metric
from ..metrics.naming import MetricLike, read_metric
from ..numeric.arrays import ObjectiveFunction, PyTree
from ..numeric.packing import ParamsWithParts
from ..trajectory import Trajectory


@runtime_checkable
class SweptMethod(Protocol):
    """A method. Unless it is a `SymbolicMethod`, it is a pytree whose leaves are its numbers."""

    def with_params(self, **changes: ParamValue) -> Self:
        """The same method with other numbers, which may be traced. An unknown name or a bad value raises."""

    def run(self, f: ObjectiveFunction, x0: PyTree, steps: int) -> Trajectory:
        """It also takes `every=` and whatever options the user gave to the sweep."""


class Blueprint(Hashable, Protocol):
    """A method apart from its numbers."""

    def formulas(self, fixed: Params, given: Iterable[sympy.Expr]) -> tuple[sympy.Basic, ...]:
        """All that a run computes, if only the parameters in `fixed` are not traced and these starts are given."""


@runtime_checkable
class SymbolicMethod(SweptMethod, Protocol):
    """A method that is given by equations, so each of its steps costs the same."""

    params: Params
    metric: MetricLike | None

    @property
    def blueprint(self) -> Blueprint:
        """Equal for methods that differ only in `params` and `metric`."""


def parts_of(
    system: Flow | SymbolicMethod, swept: Iterable[str], options: Mapping[str, PyTree]
) -> tuple[sympy.Basic, ...]:
    """The coefficients that a member would compute exactly if it were built anew."""
    if isinstance(system, Flow):
        formulas: tuple[sympy.Basic, ...] = formulas_of(system)
    else:
        fixed = {symbol: value for symbol, value in system.params.items() if symbol.name not in swept}
        moves_at_start = "v0" in swept or options.get("v0") is not None
        given = [*(options.get("state") or ()), *[words.v0] * moves_at_start]
        formulas = system.blueprint.formulas(_as_data(fixed), given)
    with_formula = (symbol for symbol, value in system.params.items() if is_symbolic(value))
    return *delicate_parts(formulas, tuple(system.params)), *with_formula


def _as_data(params: Params) -> Params:
    # Zeros stay integers, and so part of the code: a method may save a gradient by them.
    return {symbol: (float(value) or 0) if isinstance(value, Real) else value for symbol, value in params.items()}


@dataclass(frozen=True)
class _Template:
    structure: Hashable
    system: Flow | SymbolicMethod = field(compare=False)


@jax.tree_util.register_dataclass
@dataclass
class SymbolicTree:
    """A flow or a symbolic method as a pytree, so that sweeps which differ only in numbers compile once."""

    numbers: dict[str, ParamValue]
    metric: Metric | str | None
    template: _Template = field(metadata={"static": True})

    @classmethod
    def of(cls, system: Flow | SymbolicMethod) -> "SymbolicTree":
        formulas = {symbol: value for symbol, value in system.params.items() if is_symbolic(value)}
        numbers = by_name(_as_data({s: value for s, value in system.params.items() if s not in formulas}))
        metric = system.metric if isinstance(system.metric, str) else read_metric(system.metric)
        structure = system.form if isinstance(system, Flow) else system.blueprint
        return cls(numbers, metric, _Template((structure, *formulas.items()), system))

    def member(
        self, changes: Mapping[str, ParamValue], parts: Mapping[sympy.Basic, jax.Array]
    ) -> Flow | SymbolicMethod:
        """The system with these parameters, which give its `parts_of` these values."""
        changed = copy.copy(self.template.system.with_params(**(self.numbers | dict(changes))))
        changed.params, changed.metric = ParamsWithParts(changed.params, parts), self.metric
        return changed
