"""Solvers made of parts whose numbers are data."""

import dataclasses
from abc import abstractmethod
from typing import Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import sympy

from flows.language.parameters import describe, number
from flows.metrics import Metric
from flows.metrics.naming import short_name
from flows.numeric.arrays import Array, Flag, PyTree, RealLike, Scalar
from flows.numeric.layout import Layout
from flows.numeric.objective import Objective

from ..execution.interface import Iterate, Solver, Stepper

T = TypeVar("T")


def between(value: RealLike, name: str, low: Scalar, high: float = np.inf, *, closed: bool = False) -> Scalar:
    """A float between two bounds, of which the upper is allowed if `closed`. Tracers pass."""
    checked = number(value, name)
    if isinstance(checked, jax.core.Tracer):
        return checked
    if not (float(low) < checked < high or (closed and checked == high)):
        upper = "" if high == np.inf else f" and {'at most' if closed else 'below'} {high:g}"
        raise ValueError(f"{name} must be above {low:g}{upper}, got {checked}")
    return float(checked)


def one_of(value: str, name: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}")
    return str(value)


class Part(eqx.Module):
    """A piece of a solver. `__init__` takes each field by name, and checks it."""

    # Equinox would make a pytree of each method that is looked up, which adds a fifth to a small `minimize`.
    __getattribute__ = object.__getattribute__

    def _fields(self) -> "dict[str, Part | Metric | Scalar | str | None]":
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def _numbers(self) -> dict[str, Scalar | None]:
        """As `params`, with None for the numbers that follow the problem."""
        numbers: dict[str, Scalar | None] = {}
        for name, value in self._fields().items():
            if isinstance(value, Part):
                numbers |= value._numbers()
            elif not isinstance(value, Metric | str):
                numbers[name] = value
        return numbers

    @property
    def params(self) -> dict[str, Scalar]:
        """The numbers of this part and of those inside it, by name.

        Example:
            >>> from discretize.quasi_newton import ArcWolfe
            >>> ArcWolfe().params
            {'c1': 0.0001, 'c2': 0.7}
        """
        return {name: value for name, value in self._numbers().items() if value is not None}

    def with_params(self, **changes: RealLike | None) -> Self:
        """The same with other numbers. Nothing is compiled again, unless a number replaces a default of None.

        Args:
            **changes: New values, by the names that the constructors of this part and those inside it take.

        Returns:
            A new part. This one stays as it is.

        Raises:
            ValueError: A name is unknown, or a value is out of its range.

        Example:
            >>> import discretize
            >>> discretize.arc_bfgs().with_params(c2=0.5).params["c2"]
            0.5
        """
        if not changes:
            return self
        names = self._numbers().keys()
        if unknown := changes.keys() - names:
            raise ValueError(f"there is no parameter {unknown.pop()!r}; the parameters are {sorted(names)}")
        arguments: dict[str, Part | Metric | RealLike | str | None] = {}
        for name, value in self._fields().items():
            if isinstance(value, Part):
                arguments[name] = value.with_params(**{key: changes[key] for key in changes.keys() & value._numbers()})
            else:
                arguments[name] = changes.get(name, value)
        return type(self)(**arguments)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def _arguments(self) -> list[str]:
        arguments = []
        for name, value in self._fields().items():
            if isinstance(value, Part):
                arguments += value._arguments()
            elif isinstance(value, Metric):
                arguments.append(f"{name}={short_name(value)}")
            elif isinstance(value, str):
                arguments.append(f"{name}={value!r}")
            elif value is not None:
                arguments.append(describe({sympy.Symbol(name): value}))
        return arguments


class Assembled(Part, Solver):
    """A solver that is its own stepper."""

    @abstractmethod
    def start(self, objective: Objective, x0: jax.Array) -> Iterate:
        """The iterate at `x0` on the `objective`, before any step."""

    @abstractmethod
    def step(self, objective: Objective, iterate: Iterate) -> Iterate:
        """The next `iterate` on the `objective`. If no trial passes, x stays where it is and the code says why."""

    def stepper(self, layout: Layout) -> Stepper:
        """This solver as `run` and `minimize` compile it, for points of this layout."""
        leaves, tree = jax.tree.flatten(self)
        is_number = tuple(isinstance(leaf, float) for leaf in leaves)
        numbers = np.array([leaf for leaf in leaves if isinstance(leaf, float)], layout.dtype)
        others = [leaf for leaf in leaves if not isinstance(leaf, float)]
        return _PackedSolver(numbers, others, tree, is_number)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(self._arguments())})"


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class _PackedSolver:
    """A solver with its numbers in one array, since compiled code is slow to take them one by one."""

    numbers: Array
    others: list[PyTree]
    tree: jax.tree_util.PyTreeDef = dataclasses.field(metadata={"static": True})
    is_number: tuple[bool, ...] = dataclasses.field(metadata={"static": True})

    def _solver(self) -> Assembled:
        dtype, numbers = self.numbers.dtype, iter(self.numbers)
        others = (leaf.astype(dtype) if eqx.is_inexact_array(leaf) else leaf for leaf in self.others)
        return self.tree.unflatten([next(numbers if packed else others) for packed in self.is_number])

    def start(self, objective: Objective, x0: jax.Array) -> Iterate:
        return self._solver().start(objective, x0)

    def step(self, objective: Objective, iterate: Iterate) -> Iterate:
        return self._solver().step(objective, iterate)


def choose(condition: Flag, chosen: T, otherwise: T) -> T:
    """`jnp.where` on pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)
