"""The kinds of loop that an integration runs in, and the adjoints that ask for them."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import diffrax
import equinox.internal as eqxi
import jax

from .._xla.compiling import pruned, while_loop
from ..flow import wrong_argument

T = TypeVar("T")

_CHECKPOINTS = 128


class Undifferentiated(diffrax.ForwardMode):
    """For a solve that is neither differentiated nor batched, whose loop can be a single kernel."""


class Loops(NamedTuple):
    """`rows` picks from a loop's state the arrays that are only written to, a row at a time."""

    kind: str  # "plain", or Equinox's "lax" or "checkpointed"
    checkpoints: int | None = None

    def stepping(self, keep_going: Callable[[T], Any], body: Callable[[T], T], start: T, rows: Callable[[T], Any]) -> T:
        if self.kind == "plain":
            return while_loop(keep_going, partial(pruned, body), start)
        return self._equinox(keep_going, body, start, buffers=rows, checkpoints=self.checkpoints)

    def saving(
        self, keep_going: Callable[[T], Any], body: Callable[[T], T], start: T, rows: Callable[[T], Any], most: int
    ) -> T:
        if self.kind == "plain":
            return jax.lax.while_loop(keep_going, body, start)
        return self._equinox(keep_going, body, start, buffers=rows, max_steps=most, checkpoints=most)

    def _equinox(self, *loop: Any, **options: Any) -> Any:
        return eqxi.while_loop(*loop, kind=self.kind, **options)  # type: ignore[arg-type]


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
