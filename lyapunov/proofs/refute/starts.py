"""Which states the runs of a method or a flow can be in. A failure from any other state refutes nothing."""

import sympy

from discretize.method import Method
from discretize.recurrence import rest_weights
from discretize.sequences import k, xs
from flows.flow import Flow
from flows.language.parameters import substitute
from flows.language.vocabulary import v0, x0


def starts_anywhere(system: Method | Flow, *, failure_grows: bool = True) -> bool:
    """Whether every state counts as a start: the system starts at rest, and `v0=` or `state=` may say otherwise.

    A custom start pins the state. So does a further sequence that starts at rest, since it may be a copy of x or a
    sum that every run conserves, unless the failure grows from the slightest offset.
    """
    if isinstance(system, Flow):
        return bool(system.initial[: system.order] == (x0, v0)[: system.order])
    start = system.recurrence.start
    pinned = {entry: begin for entry, begin in start.items() if entry == xs[k] or not begin.has(v0)}
    sequences = {entry.base for entry in pinned}
    if sequences != {xs} and not failure_grows:
        return False
    try:
        weights = rest_weights(system.recurrence.solved, sequences)
    except ValueError:  # the equations leave open where a sequence rests, so the start decides
        return False
    misses = (begin.xreplace({v0: sympy.S.Zero}) - weights[entry.base] * x0 for entry, begin in pinned.items())
    return all(sympy.expand(substitute(miss, system.params)) == 0 for miss in misses)
