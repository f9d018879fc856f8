"""`status` and `success`, for every result that carries a status code."""

from typing import TYPE_CHECKING

import jax
import numpy as np

from ..status import Status
from .arrays import Array

_BY_CODE = np.array(list(Status), object)


class Outcome:
    """The base of a result with a field `code`, which holds `Status.code` and may be traced or batched.

    A named tuple takes it in a subclass, `class Result(_Fields, Outcome)`, which is a pytree like `_Fields`.
    """

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def code(self) -> int | Array: ...

    @property
    def status(self) -> Status | Array:
        """A `Status` that names why it ended, or its code if that is traced or batched."""
        code = self.code
        return code if not isinstance(code, int) and _is_traced_or_batched(code) else Status.from_code(int(code))

    @property
    def success(self) -> bool | Array:
        """Whether it finished or converged. It is an array if the code is traced or batched."""
        success = (self.code == Status.FINISHED.code) | (self.code == Status.CONVERGED.code)
        return success if _is_traced_or_batched(self.code) else bool(success)


class Outcomes(Outcome):
    """The same for a NumPy array of codes. Plain Python reads it, so each entry can be a `Status`."""

    __slots__ = ()

    @property
    def status(self) -> np.ndarray:
        """The `Status` of each member."""
        return _BY_CODE[self.code]


def _is_traced_or_batched(code: int | Array) -> bool:
    return isinstance(code, jax.core.Tracer) or np.ndim(code) > 0
