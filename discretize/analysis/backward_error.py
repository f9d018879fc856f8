"""The differential equation, as a series in the step, whose solutions pass through a recurrence's iterates."""

from dataclasses import dataclass

import sympy

from flows.language.vocabulary import Vector

from ..recurrence import Recurrence
from ..sequences import k, offset, xs
from .series import Expansion, Series, lowest_power, single

POSITION, VELOCITY = Vector("position"), Vector("velocity")
_PROBE = Vector("probe")


@dataclass
class Curve:
    """x' or x'' as a series in POSITION and VELOCITY, and the other sequence of the state, if any, along it."""

    recurrence: Recurrence
    step: sympy.Symbol
    unit: sympy.Expr
    order: int
    highest: Series
    partner: Series

    @property
    def partner_entry(self) -> sympy.Indexed | None:
        return next((entry for entry in self.recurrence.state if entry.base != xs), None)

    def entry(self, entry: sympy.Indexed, expansion: Expansion) -> Series:
        field = {POSITION: single(VELOCITY), VELOCITY: self.highest} if self.order == 2 else {POSITION: self.highest}
        now = single(POSITION) if entry.base == xs else self.partner
        return expansion.later(now, offset(entry) * self.unit, field)

    def residual(self, new: sympy.Indexed, depth: int) -> Series:
        """By how much the curve misses the formula of a new entry."""
        expansion, recurrence = Expansion(self.step, depth), self.recurrence
        moving = {entry.base for entry in recurrence.state}
        known = {e: self.entry(e, expansion) for e in (*recurrence.state, *recurrence.solved) if e.base in moving}
        stages = [entry for entry in recurrence.solved if entry.base not in moving]
        known |= {stage: single(POSITION) for stage in stages}
        # Each pass through implicit stages gains one power of the step.
        for _ in range(depth + 1 if set(stages) & set(recurrence.implicit) else 1):
            for stage in stages:
                known[stage] = expansion.of(recurrence.solved[stage], known)
        return expansion.of(new - recurrence.solved[new], known)

    def refine(self, unknown: str, new: sympy.Indexed, power: int) -> None:
        """Correct `highest` or `partner` so that the formula of `new` holds through one more power of the step."""
        lag, slope = self._sensitivity(unknown, new)
        miss = self.residual(new, power + lag)
        if (lowest_power(miss) or lag) < lag or (miss and lowest_power(miss) == 0):
            raise ValueError("the recurrence tends to no differential equation as its step shrinks")
        corrected = Expansion(self.step, power).combine(
            (1, getattr(self, unknown)), (-1 / slope / self.step**lag, miss)
        )
        setattr(self, unknown, corrected)

    def _sensitivity(self, unknown: str, new: sympy.Indexed) -> tuple[int, sympy.Expr]:
        """The lowest power of the step at which the unknown enters the formula of `new`, and its coefficient."""
        partner = single(VELOCITY) if unknown == "highest" else {}
        probing = Curve(self.recurrence, self.step, self.unit, self.order, {}, partner)
        setattr(probing, unknown, single(_PROBE))
        hits = {power: c for (power, atom), c in probing.residual(new, self.order).items() if atom == _PROBE}
        if not hits:
            raise ValueError("the recurrence tends to no differential equation as its step shrinks")
        return min(hits), hits[min(hits)]

    def extend(self, power: int) -> None:
        """Make the series right through this power, given that they are right below it."""
        if (partner := self.partner_entry) is None:
            self.refine("highest", xs[k + 1], power)
        else:
            self.refine("partner", xs[k + 1], power)
            self.refine("highest", partner.base[k + 1], power)


def start_curve(recurrence: Recurrence, step: sympy.Symbol, unit: sympy.Expr) -> Curve:
    """The limit of a recurrence as its step shrinks: a flow of first order if there is one, else of second."""
    others = [entry for entry in recurrence.state if entry.base != xs]
    if len(others) > 1 or any(offset(entry) != 0 for entry in others):
        raise ValueError("a Taylor expansion needs a state of x and at most one more sequence, without history")
    curve = Curve(recurrence, step, unit, 1, {}, {})
    first_order = not others and any(
        atom == _PROBE for _, atom in Curve(recurrence, step, unit, 1, single(_PROBE), {}).residual(xs[k + 1], 1)
    )
    curve.order = 1 if first_order else 2
    curve.extend(0)
    return curve
