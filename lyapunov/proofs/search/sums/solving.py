"""Proofs of a task: with the best constant, which is sharp where it is a simple fraction, and with few inequalities."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import numpy as np
from flint import fmpq

from ...exact.decimals import DOWN, UP, rounded, simplest_near
from ...kernel.statement import Proof
from ..frame import Frame
from .formulation import Formulation, Task, TooLarge
from .program import Program
from .reduction import Inside, inside
from .rounding import rounded_solution

MAX_CELLS = 1500  # of the Gram matrices
_MOST_POWERS = 24
_SHARP = 2e-6  # relative: the solver's error in a constant
_SLACKS = ((5, 2e-5), (4, 2e-4), (3, 5e-3), (2, 0.2), (1, 9.0))  # digits, and how much is given away


class Solver:
    """`found` is None if the task's family holds no proof. Otherwise `estimate` is its best constant, unproved."""

    def __init__(self, frame: Frame, task: Task) -> None:
        self.task, self.size, self.estimate = task, math.inf, math.inf
        self.found: Inside | None = None
        try:
            self.formulation = form = Formulation(frame, task)
        except TooLarge:
            return
        self.size, self.found = len(form.program.cells), inside(form.program, MAX_CELLS)
        self._sign = -1 if task.sought == "floor" else 1
        self._best: dict[int, float] = {}
        if self.found and task.sought:
            for n in reversed(form.common) if len(form.common) > 1 else ():  # so that the constant has one scale
                self.found = inside(self.found.relaxation.program.without([n]), MAX_CELLS) or self.found
            relaxation, point = self.found
            cost, normal = (relaxation.functional(dict.fromkeys(part, 1.0)) for part in (form.sought, form.common))
            best = relaxation.lowest(self._sign * cost, normal, point)
            choice = best.choice if best and best.margin > -1e-5 else point.choice
            self._best = {n: relaxation.functional({n: 1.0}) @ choice / (normal @ choice) for n in form.sought}
        self.estimate = sum(self._best.values())

    def settled(self, *, sharp: bool = True) -> Iterator[Inside]:
        """Points at which the sought constant is fixed, the best first."""
        if not self.found or not np.isfinite(self.estimate):
            return
        program, form = self.found.relaxation.program, self.formulation
        for constants in self._constants(sharp) if self.task.sought else ():
            rows = [{**dict.fromkeys(form.common, -c), n: fmpq(1)} for n, c in constants.items()]
            if found := inside(program.with_equations(rows), MAX_CELLS):
                yield found
        yield self.found

    def _constants(self, sharp: bool) -> Iterator[Mapping[int, fmpq]]:
        size = abs(self.estimate)
        error = _SHARP if len(self._best) == 1 else 100 * _SHARP  # a whole function is found less accurately
        simple = {n: simplest_near(value, error * size + 1e-9) for n, value in self._best.items()}
        if all(int(c.p) * int(c.q) * error < 0.02 for c in simple.values()):
            yield simple
        for digits, slack in _SLACKS[0 if sharp and len(self._best) == 1 else 2 :] if size > 1e-12 else ():
            side = UP if self._sign > 0 else DOWN
            values = {n: value * (1 + slack) ** self._sign for n, value in self._best.items()}
            yield {n: rounded(value, digits, side) if value > _SHARP * size else fmpq() for n, value in values.items()}

    def proof(self, found: Inside, *, readable: bool = False) -> Proof:
        return self.formulation.proof(found.relaxation.program, rounded_solution(found, readable=readable))

    def pruned(self, found: Inside, accepts: Callable[[Proof], bool]) -> Inside:
        """A point from which no inequality can be dropped."""
        form = self.formulation

        def attempt(program: Program) -> Inside | None:
            smaller = inside(program, MAX_CELLS)
            with suppress(np.linalg.LinAlgError):
                return smaller if smaller and accepts(self.proof(smaller)) else None
            return None

        shares = self._sparse_shares(found)
        for least in (1e-3, 1e-6):
            if smaller := attempt(found.relaxation.program.without(n for n, s in shares.items() if s < least)):
                found = smaller
                break
        groups = [list(weight.monomials) for weight in form.weights] + [[n] for n in form.common][1:]
        for group in sorted(groups, key=lambda group: sum(shares.get(n, 0.0) for n in group)):
            if not set(group).isdisjoint(found.relaxation.program.signed):
                found = attempt(found.relaxation.program.without(group)) or found
        # Within a weight, each power that goes makes the others more likely to be simple.
        powers = [n for group in groups if group[1:] for n in group if n in found.relaxation.program.signed]
        is_small = len(powers) <= _MOST_POWERS and len(found.relaxation.program.cells) <= 10 * _MOST_POWERS
        for n in sorted(powers, key=lambda n: shares.get(n, 0.0)) if is_small else ():
            if n in found.relaxation.program.signed:
                found = attempt(found.relaxation.program.without([n])) or found
        return found

    def _sparse_shares(self, found: Inside) -> dict[int, float]:
        """How much of each weight is left when their sum is made small, again and again with the small ones dearer."""
        relaxation, point = found
        program, form = relaxation.program, self.formulation
        alive = set(program.signed)
        groups = [[n for n in weight.monomials if n in alive] for weight in form.weights]
        each = {n: relaxation.functional({n: program.sizes[n]}) for group in groups for n in group}
        normal = relaxation.functional(dict.fromkeys(form.common, 1.0))
        values = dict.fromkeys(each, 1.0)
        for _ in range(3 if each else 0):
            costs = ((1 / (sum(values[n] for n in group) + 1e-2), group) for group in groups)
            best = relaxation.lowest(
                np.sum([c * each[n] for c, group in costs for n in group], axis=0), normal, point, 0.1
            )
            if best is None:
                break
            values = {n: max(float(row @ best.choice), 0.0) for n, row in each.items()}
            largest = max(values.values()) or 1.0
            values = {n: value / largest for n, value in values.items()}
        return values
