"""Solvers made of parts whose numbers are data."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import sympy

from flows.language.parameters import describe, is_traced, number
from flows.metrics import Metric
from flows.metrics.naming import short_name
from flows.numeric.layout import Layout
from flows.numeric.objective import Objective

from ..execution.interface import Iterate, Solver, Stepper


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


class Part:
    """A pytree of its attributes, of which strings are static. `__init__` takes each by name, and checks it."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def _flatten(self) -> tuple[list[Any], tuple[tuple[str, str | None], ...]]:
        fields = vars(self).items()
        words = tuple((name, value if type(value) is str else None) for name, value in fields)
        return [value for _, value in fields if type(value) is not str], words

    @classmethod
    def _unflatten(cls, words: tuple[tuple[str, str | None], ...], children: Any) -> Self:
        part, values = cls.__new__(cls), iter(children)
        vars(part).update((name, word or next(values)) for name, word in words)
        return part

    @property
    def params(self) -> dict[str, Any]:
        """The numbers of this part and of those inside it."""
        found: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, Part):
                found |= value.params
            elif name != "metric" and not isinstance(value, str | None):
                found[name] = value
        return found

    def with_params(self, **changes: Any) -> Self:
        """The same with other numbers. Nothing is compiled again, unless a number replaces a default of None."""
        if unknown := changes.keys() - self._names():
            raise ValueError(f"there is no parameter {unknown.pop()!r}; the parameters are {sorted(self._names())}")
        fields = {name: changes.get(name, value) for name, value in vars(self).items()}
        for name, part in vars(self).items():
            if isinstance(part, Part):
                fields[name] = part.with_params(**{key: changes[key] for key in changes.keys() & part._names()})
        return type(self)(**fields)

    def _names(self) -> set[str]:
        inner = (part._names() for part in vars(self).values() if isinstance(part, Part))
        return {name for name, value in vars(self).items() if value is None}.union(self.params, *inner)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._arguments()})"

    def _arguments(self) -> str:
        def show(name: str, value: Any) -> str:
            if isinstance(value, Part):
                return value._arguments()
            if isinstance(value, Metric):
                return f"{name}={short_name(value)}"
            return f"{name}={value!r}" if isinstance(value, str) else describe({sympy.Symbol(name): value})

        return ", ".join(filter(None, (show(name, value) for name, value in vars(self).items() if value is not None)))


class Assembled(Part, Solver):
    """A solver that is its own stepper: subclasses define `start` and `step`."""

    def stepper(self, layout: Layout) -> Stepper:
        leaves, tree = jax.tree.flatten(self)
        is_number = tuple(isinstance(leaf, float) for leaf in leaves)
        numbers = np.array([leaf for leaf in leaves if isinstance(leaf, float)], layout.dtype)
        return _Packed(numbers, [leaf for leaf in leaves if not isinstance(leaf, float)], tree, is_number)

    def __repr__(self) -> str:
        return f"{self.name}({self._arguments()})"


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


def choose(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`jnp.where` on pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)
