"""What a sweep needs from a method. `flows` cannot import `discretize`, so methods meet these protocols."""

import copy
from collections.abc import Hashable
from dataclasses import dataclass, field
from numbers import Real
from typing import Protocol, Self, runtime_checkable

import jax

from ..flow import Flow
from ..language.kinds_of_values import ParamValue
from ..language.parameters import Params
from ..metrics.base import Metric
from ..metrics.naming import MetricLike, read_metric
from ..numeric.arrays import ObjectiveFunction, PyTree
from ..trajectory import Trajectory


@runtime_checkable
class SweptMethod(Protocol):
    """A method. Unless it is a `SymbolicMethod`, it is a pytree whose leaves are its numbers."""

    def with_params(self, **changes: ParamValue) -> Self:
        """The same method with other numbers, which may be traced. An unknown name or a bad value raises."""

    def run(self, f: ObjectiveFunction, x0: PyTree, steps: int) -> Trajectory:
        """It also takes `every=` and whatever options the user gave to the sweep."""


@runtime_checkable
class SymbolicMethod(SweptMethod, Protocol):
    """A method that is given by equations, so each of its steps costs the same."""

    params: Params
    metric: MetricLike | None

    @property
    def blueprint(self) -> Hashable:
        """Equal for methods that differ only in `params` and `metric`."""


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
        # Zeros stay integers, and so part of the code: a method may save a gradient by them.
        numbers = {s.name: (float(v) or 0) if isinstance(v, Real) else v for s, v in system.params.items()}
        metric = system.metric if isinstance(system.metric, str) else read_metric(system.metric)
        structure = system.form if isinstance(system, Flow) else system.blueprint
        return cls(numbers, metric, _Template(structure, system))

    def with_params(self, **changes: ParamValue) -> Flow | SymbolicMethod:
        changed = copy.copy(self.template.system.with_params(**(self.numbers | changes)))
        changed.metric = self.metric
        return changed
