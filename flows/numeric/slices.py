"""Long loops in slices, since Python sees Ctrl-C only between two calls of compiled code.

A loop takes a budget of steps as data, stops once that is spent, and returns a state from which it can go on:

    state = loop(None, None)  # while tracing, it sets its own budget to `first_budget(cost(step, ...))`
    if unfinished(state):
        with Slices("run", total=steps) as slices:
            while unfinished(state):  # reading the state waits for the slice to end
                state = loop(state, slices.next_budget(steps_so_far(state)))

Later budgets depend on the clock, so where a slice ends must have no effect on the steps.
"""

import time
from collections.abc import Callable

import jax

from .._xla.jaxprs.cost import OPERATION, seconds
from ..display.progress import progress

_FIRST_SECONDS = 1.0  # by `cost`, which errs on the slow side
_SECONDS = 0.3
_GROWTH = 8  # from one budget to the next
_MAX_BUDGET = 2**30


def cost(function: Callable[..., object], *args: object, trips: int = 1000) -> float:
    """A rough bound on the seconds that compiled `function(*args)` takes, if each `while_loop` makes `trips` trips.

    It traces the function and runs nothing. Ask from inside compiled code, and a warm call pays nothing for it.
    """
    return seconds(jax.make_jaxpr(function)(*args).jaxpr, trips)


def first_budget(seconds_per_step: float) -> int:
    """How many steps of this `cost` to take before any has been timed."""
    return max(1, int(_FIRST_SECONDS / max(seconds_per_step, OPERATION)))


class Slices:
    """The budgets after the first, each good for a few tenths of a second, and a progress bar up to `total`."""

    def __init__(self, description: str, total: float | None = None) -> None:
        self._bar = progress(total=total, description=description)
        self._steps = 0
        self._clock: float | None = None

    def __enter__(self) -> "Slices":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def next_budget(self, steps: int, position: float | None = None) -> int:
        """The steps to allow next, after `steps` in all. The bar moves to `position`, which is `steps` by default."""
        now, taken = time.perf_counter(), steps - self._steps
        # The first slice was not timed, and may have been a long one.
        growth = 0.25 if self._clock is None else min(_GROWTH, _SECONDS / max(now - self._clock, 1e-9))
        self._steps, self._clock = steps, now
        self._bar.update((steps if position is None else position) - self._bar.n)
        return min(max(1, int(taken * growth)), _MAX_BUDGET)
