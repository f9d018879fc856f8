"""Why a simulation or a run ended."""

from enum import StrEnum
from functools import cached_property


class Status(StrEnum):
    """Why a simulation or a run ended. Only `FINISHED` and `CONVERGED` count as `success`.

    Each member is its own message. Under `jit` or `vmap` a result carries `code` in its place.

    Example:
        >>> print(Status.MAX_STEPS)
        ran out of steps: max_steps was reached
        >>> Status.from_code(Status.FINISHED.code) is Status.FINISHED
        True
    """

    RUNNING = "running"
    FINISHED = "finished"
    CONVERGED = "converged: the gradient test holds"
    MAX_STEPS = "ran out of steps: max_steps was reached"
    DIVERGED = "diverged: f or the state grew without bound"
    LEFT_DOMAIN = "left the domain: f or its gradient is NaN at the next point"
    BAD_START = "bad start: x0, f, the gradient or the equation is not finite there"
    STEP_TOO_SMALL = "diverged or met a singularity: the step size fell to rounding level"
    IMPLICIT_FAILED = "the implicit equation of a step could not be solved"
    NOT_POSITIVE_DEFINITE = "the metric is not positive definite"
    SEARCH_FAILED = "the step search found no acceptable point"
    STIFF = "stiff: the explicit solver cannot finish"

    @cached_property
    def code(self) -> int:
        """The integer that stands for it in compiled code."""
        return _MEMBERS.index(self)

    @classmethod
    def from_code(cls, code: int) -> "Status":
        """The member whose `code` this is, such as an entry of a batched result's `status`."""
        return _MEMBERS[int(code)]

    def __repr__(self) -> str:
        return repr(self.value)


_MEMBERS = list(Status)
