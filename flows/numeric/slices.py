"""Long loops in slices, since Python sees Ctrl-C only between two calls of compiled code.

A loop takes a budget of steps as data, stops once that is spent, and returns a state from which it can go on:

    state = loop(None, None)  # while tracing, it sets its own budget to `first_budget(cost(step, ...))`
    if unfinished(state):
        with Slices("run", total=steps) as slices:
            while unfinished(state):  # reading the state waits for the slice to end
                state = loop(state, slices.next_budget(steps_so_far(state)))

Later budgets depend on the clock, so where a slice ends must have no effect on the steps.
"""

import math
import time
from collections.abc import Callable

import jax
from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

from ..display.progress import progress

_FIRST_SECONDS = 1.0  # by `cost`, which errs on the slow side
_SECONDS = 0.3
_GROWTH = 8  # from one budget to the next
_MAX_BUDGET = 2**30

# Seconds on one slow core.
_OPERATION, _ENTRY, _PRODUCT = 1e-8, 2e-9, 2e-10
_FACTORISATIONS = frozenset({"cholesky", "eig", "eigh", "lu", "qr", "geqrf", "svd"})


def cost(function: Callable[..., object], *args: object, trips: int = 1000) -> float:
    """A rough bound on the seconds that compiled `function(*args)` takes, if each `while_loop` makes `trips` trips.

    It traces the function and runs nothing. Ask from inside compiled code, and a warm call pays nothing for it.
    """
    return _seconds(jax.make_jaxpr(function)(*args).jaxpr, trips)


def first_budget(seconds_per_step: float) -> int:
    """How many steps of this `cost` to take before any has been timed."""
    return max(1, int(_FIRST_SECONDS / max(seconds_per_step, _OPERATION)))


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


def _seconds(jaxpr: Jaxpr, trips: int) -> float:
    return sum(_operation_seconds(operation, trips) for operation in jaxpr.eqns)


def _operation_seconds(operation: JaxprEqn, trips: int) -> float:
    name = operation.primitive.name
    if "callback" in name:  # Python's own work is unknown, so the first slice is one step
        return _FIRST_SECONDS
    if inner := [_seconds(jaxpr, trips) for jaxpr in jaxprs_in_params(operation.params)]:
        if name == "cond":
            return max(inner)
        return sum(inner) * (trips if name == "while" else operation.params["length"] if name == "scan" else 1)
    inputs, outputs = (
        [getattr(variable.aval, "shape", ()) for variable in side] for side in (operation.invars, operation.outvars)
    )
    if name == "dynamic_update_slice":  # done in place
        return _OPERATION + _ENTRY * math.prod(inputs[1])
    read = [] if name in ("dynamic_slice", "gather", "slice") else inputs
    entries = max(map(math.prod, read + outputs), default=0)
    if name == "dot_general":
        (summed, _), _ = operation.params["dimension_numbers"]
        products = math.prod(outputs[0]) * math.prod(inputs[0][axis] for axis in summed)
        return _OPERATION + _PRODUCT * (products + 2 * entries)
    if name == "conv_general_dilated":
        channels = inputs[1][operation.params["dimension_numbers"].rhs_spec[0]]
        return _OPERATION + _ENTRY * math.prod(outputs[0]) * math.prod(inputs[1]) / channels
    if name in _FACTORISATIONS:
        return _OPERATION + _ENTRY * entries * min(inputs[0][-2:])
    return _OPERATION + _ENTRY * entries * (50 if name in ("sort", "fft") else 1)
