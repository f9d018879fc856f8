"""The interface between methods and the loops that drive them."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from flows.layout import Layout
from flows.objective import Objective
from flows.reductions import any_of
from flows.status import Status

from .runnable import Runnable


class Iterate(NamedTuple):
    x: jax.Array
    value: jax.Array
    gradient: Any  # at x; None if the method has no use for it and nobody asked
    code: jax.Array  # int32: Status.RUNNING, or why the step to x failed
    evaluations: jax.Array  # int32: gradients computed so far
    memory: Any  # the stepper's own
    details: Mapping[str, jax.Array]  # `run` records these; they describe the step that led to x
    settled: Any = None  # true once a search can gain nothing above rounding; later steps leave x where it is


class Stepper(Protocol):
    """A method ready to compile: a pytree whose leaves are its numbers."""

    def start(self, objective: Objective, x0: jax.Array) -> Iterate: ...

    def step(self, objective: Objective, iterate: Iterate) -> Iterate: ...


class Solver(Runnable):
    """A method that is more than a recurrence, such as one with a step search."""

    h: Any = 1
    t0: Any = 0

    @abstractmethod
    def stepper(self, layout: Layout) -> Stepper: ...


def verdict(iterate: Iterate, limit: jax.Array) -> jax.Array:
    """Status.RUNNING if the iterate is a real point, and otherwise the code of what went wrong."""
    overflow = any_of(jnp.isinf(iterate.x)) | (jnp.abs(iterate.value) >= limit)
    undefined = any_of(jnp.isnan(iterate.x)) | jnp.isnan(iterate.value)
    code = jnp.where(overflow, Status.DIVERGED.code, jnp.where(undefined, Status.LEFT_DOMAIN.code, iterate.code))
    return jnp.where(iterate.code == Status.RUNNING.code, code, iterate.code).astype(jnp.int32)
