"""Finding the best level at which a program is feasible."""

import math

from flint import fmpq

from .program import Probe, Program

_MAX_PROBES = 40


class Ladder:
    """The levels between the lower bound and the neutral one, as short decimals that are close enough together."""

    def __init__(self, lower: fmpq, neutral: fmpq, precision: float = 1e-7) -> None:
        self.lower, self.neutral, self.precision = lower, neutral, precision

    def spacing(self, level: fmpq | float) -> fmpq:
        below = float(self.neutral - level) if isinstance(level, fmpq) else float(self.neutral) - level
        room = max(below, 1e-9 * float(self.neutral - self.lower), 1e-300)
        wanted = self.precision * (min(1.0, 1e3 * room) if self.neutral else 3 * room)
        return fmpq(10) ** math.floor(math.log10(max(wanted, 1e-14 * float(self.neutral))) + 1e-9)

    def above(self, level: fmpq | float) -> fmpq:
        """The first rung that leaves a little margin over this level."""
        spacing = self.spacing(level)
        exact = level if isinstance(level, fmpq) else fmpq(*level.as_integer_ratio())
        return (exact / spacing + fmpq(1, 4)).ceil() * spacing

    @property
    def top(self) -> fmpq:
        """The weakest contraction worth proving."""
        return self.above(self.neutral - (self.neutral - self.lower) / 10**4)


def lowest(program: Program, ladder: Ladder, last: Probe, infeasible: fmpq) -> Probe | None:
    """The lowest feasible probe, going on from the last one: Newton's method on the margin, kept inside a bracket."""
    best: Probe | None = None
    predicted, stride = False, fmpq()
    for _ in range(_MAX_PROBES):
        if last.feasible:
            best = last
        else:
            infeasible = last.level
        high = ladder.top if best is None else best.level
        spacing = ladder.spacing(high)
        if infeasible >= high - (0 if best is None else 2 * spacing):
            break
        root = math.inf if last.root is None else last.root
        if infeasible == ladder.lower:  # which has not been tried, and is often the answer
            root = max(root, float(infeasible + spacing / 8))
        level = ladder.above(root) if float(infeasible) < root < float(high) else None
        if last.feasible and level is not None:
            if predicted and level >= high - spacing:
                break  # the estimates from both sides agree
            # From above Newton's steps can stall, so one that is not much shorter than the last is made longer.
            stride = max(high - level, 2 * spacing, 3 * stride if 3 * (high - level) > stride else fmpq())
            level = ladder.above(high - stride - spacing / 2)
        predicted = level is not None and not last.feasible
        stride = stride if last.feasible else fmpq()
        if level is None or not infeasible < level < high:
            predicted, level = False, high if best is None else ladder.above((infeasible + high - spacing) / 2)
        last = program.probe(level)
    return best
