"""Solvers made of parts whose numbers are data."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import sympy

from flows.layout import Layout
from flows.objective import Objective
from flows.parameters import describe, is_traced, number

from ..stepper import Iterate, Solver, Stepper


def between(value: Any, name: str, low: float, high: float = np.inf, *, closed: bool = False) -> Any:
    """A float between two bounds, of which the upper is allowed if `closed`. Tracers pass."""
    value = number(value, name)
    if is_traced(value):
        return value
    if not (low < value < high or (closed and value == high)):
        upper = "" if high == np.inf else f" and {'at most' if closed else 'below'} {high:g}"
        raise ValueError(f"{name} must be above {low:g}{upper}, got {value}")
    return float(value)


def one_of(value: Any, name: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}")
    return str(value)


class Part(eqx.Module):
    """Its `__init__` takes each field by name, and checks it."""

    @property
    def params(self) -> dict[str, Any]:
        """The numbers of this part and of those inside it."""
        found: dict[str, Any] = {}
        for name, value in self._fields().items():
            if isinstance(value, Part):
                found |= value.params
            elif isinstance(value, float) or is_traced(value):
                found[name] = value
        return found

    def with_params(self, **changes: Any) -> Self:
        """The same with other numbers. Nothing is compiled again."""
        if unknown := changes.keys() - self.params.keys():
            raise ValueError(f"there is no parameter {unknown.pop()!r}; the parameters are {list(self.params)}")
        fields = self._fields()
        for name, value in fields.items():
            if isinstance(value, Part):
                fields[name] = value.with_params(**{key: changes[key] for key in changes.keys() & value.params})
            else:
                fields[name] = changes.get(name, value)
        return type(self)(**fields)

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


class Assembled(Part, Solver):
    """A solver that is its own stepper: subclasses define `start` and `step`."""

    def stepper(self, layout: Layout) -> Stepper:
        leaves, tree = jax.tree.flatten(self)
        is_number = tuple(isinstance(leaf, float) for leaf in leaves)
        numbers = np.array([leaf for leaf in leaves if isinstance(leaf, float)], layout.dtype)
        return _Packed(numbers, [leaf for leaf in leaves if not isinstance(leaf, float)], tree, is_number)


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class _Packed:
    """A solver with its numbers in one array, since compiled code is slow to take them one by one."""

    numbers: Any
    others: list[Any]
    tree: Any = dataclasses.field(metadata={"static": True})
    is_number: tuple[bool, ...] = dataclasses.field(metadata={"static": True})

    def _solver(self) -> Any:
        dtype, numbers = self.numbers.dtype, iter(self.numbers)
        others = (leaf.astype(dtype) if eqx.is_inexact_array(leaf) else leaf for leaf in self.others)
        return self.tree.unflatten([next(numbers if packed else others) for packed in self.is_number])

    def start(self, objective: Objective, x0: jax.Array) -> Iterate:
        return self._solver().start(objective, x0)

    def step(self, objective: Objective, iterate: Iterate) -> Iterate:
        return self._solver().step(objective, iterate)


def summary(params: dict[str, Any]) -> str:
    return describe({sympy.Symbol(name): value for name, value in params.items()})


def choose(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`jnp.where` on pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)
