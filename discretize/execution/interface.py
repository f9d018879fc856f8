"""The interface between methods and the loops that drive them."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp

from flows._xla.reductions import any_of
from flows.flow import Flow
from flows.numeric.arrays import Flag, PyTree
from flows.numeric.growth import Limits
from flows.numeric.layout import Layout
from flows.numeric.objective import Objective
from flows.numeric.slices import cost, first_budget
from flows.status import Status

from ..runnable import Runnable

T = TypeVar("T")

_TRIALS = 20  # a guess at the length of a search or a solve inside one step


class Iterate(NamedTuple):
    """Where a method stands between two steps. Vectors are flat."""

    x: jax.Array
    value: jax.Array
    gradient: jax.Array | Any  # at x. It is None only if the method has no use for it, so readers need not test
    code: jax.Array  # int32: Status.RUNNING, or why the step to x failed
    evaluations: jax.Array  # int32: gradients computed so far
    memory: PyTree  # the stepper's own
    details: Mapping[str, jax.Array]  # `run` records these; they describe the step that led to x
    # True once a search can gain nothing above rounding, after which its steps leave x alone. None without a search.
    settled: Flag | Any = None


class Stepper(Protocol):
    """A method ready to compile: a pytree whose leaves are its numbers."""

    def start(self, objective: Objective, x0: jax.Array) -> Iterate:
        """The iterate at x0."""

    def step(self, objective: Objective, iterate: Iterate) -> Iterate:
        """The next iterate. A failure is reported in its `code`."""


class Solver(Runnable):
    """A method that is more than a recurrence, such as one with a step search."""

    h = 1  # its time counts its steps
    t0 = 0
    flow: Flow | None = None

    @abstractmethod
    def stepper(self, layout: Layout) -> Stepper:
        """This method, ready to compile for points of this layout."""


def verdict(iterate: Iterate, limits: Limits) -> jax.Array:
    """Status.RUNNING if the iterate is a real point, and otherwise the code of what went wrong."""
    overflow = limits.are_passed(iterate.x, iterate.value)
    undefined = any_of(jnp.isnan(iterate.x)) | jnp.isnan(iterate.value)
    code = jnp.where(undefined, Status.LEFT_DOMAIN.code, iterate.code)
    code = jnp.where(overflow, Status.DIVERGED.code, code)
    return jnp.where(iterate.code == Status.RUNNING.code, code, iterate.code).astype(jnp.int32)


def take_slice(
    objective: Objective, keep_going: Callable[[T], jax.Array], step: Callable[[T], T], state: T, budget: int | None
) -> T:
    """A `while_loop` of at most `budget` steps. Without one, it takes as many as should need a second at most."""
    step = jax.jit(step, inline=True)  # so that it is traced once
    if budget is None:
        x = jax.ShapeDtypeStruct((objective.layout.size,), objective.layout.dtype)
        budget = first_budget(max(cost(step, state, trips=_TRIALS), cost(objective.value, x)))
    end, _ = jax.lax.while_loop(
        lambda carry: keep_going(carry[0]) & (carry[1] > 0),
        lambda carry: (step(carry[0]), carry[1] - 1),
        (state, jnp.int32(budget)),
    )
    return end
