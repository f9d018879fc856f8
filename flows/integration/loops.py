"""The kinds of loop that an integration runs in, and the adjoints that ask for them."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar

import diffrax
import jax

from .._xla import equinox_internals
from .._xla.compiling import while_loop
from ..flow import wrong_argument

T = TypeVar("T")

Test = Callable[[T], jax.Array]
Rows = Callable[[T], tuple[jax.Array, ...]]

_CHECKPOINTS = 128


class Undifferentiated(diffrax.ForwardMode):
    """For a solve that is neither differentiated nor batched, whose loop can be a single kernel."""


class Loops(NamedTuple):
    """`rows` picks from a loop's state the arrays that are only written to, a row at a time."""

    kind: Literal["plain", "lax", "checkpointed"]  # the last two are Equinox's
    checkpoints: int | None = None

    def stepping(self, keep_going: Test[T], body: Callable[[T], T], start: T, rows: Rows[T]) -> T:
        if self.kind == "plain":
            return while_loop(keep_going, body, start)
        return equinox_internals.while_loop(
            keep_going, body, start, kind=self.kind, buffers=rows, checkpoints=self.checkpoints
        )

    def saving(self, keep_going: Test[T], body: Callable[[T], T], start: T, rows: Rows[T], most: int) -> T:
        if self.kind == "plain":
            return jax.lax.while_loop(keep_going, body, start)
        return equinox_internals.while_loop(
            keep_going, body, start, kind=self.kind, buffers=rows, max_steps=most, checkpoints=most
        )


PLAIN, FORWARD = Loops("plain"), Loops("lax")


def read_adjoint(adjoint: diffrax.AbstractAdjoint | None) -> Loops:
    if isinstance(adjoint, diffrax.ForwardMode):
        return PLAIN if isinstance(adjoint, Undifferentiated) else FORWARD
    if adjoint is None or isinstance(adjoint, diffrax.RecursiveCheckpointAdjoint):
        return Loops("checkpointed", (adjoint and adjoint.checkpoints) or _CHECKPOINTS)
    given = type(adjoint).__name__ if isinstance(adjoint, diffrax.AbstractAdjoint) else wrong_argument(adjoint)
    raise TypeError(
        "adjoint must be diffrax.RecursiveCheckpointAdjoint() for reverse mode or diffrax.ForwardMode() for forward "
        f"mode, got {given}"
    )
