"""The differential equation, as a series in the step, whose solutions pass through a recurrence's iterates."""

from dataclasses import dataclass, replace

import sympy

from flows.language.vocabulary import Vector

from ..recurrence import Recurrence
from ..sequences import k, offset, xs
from .series import Expansion, Series, lowest_power, single

POSITION, VELOCITY = Vector("position"), Vector("velocity")
_PROBE = Vector("probe")
_NO_LIMIT = "the recurrence tends to no differential equation as its step shrinks"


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

    def extend(self, power: int) -> None:
        """Make the series right through this power, given that they are right below it."""
        defines_highest = xs[k + 1]
        if (partner := self.partner_entry) is not None:
            with_probe = replace(self, highest={}, partner=single(_PROBE))
            self.partner = self._corrected(self.partner, with_probe, xs[k + 1], power)
            defines_highest = partner.base[k + 1]
        with_probe = replace(self, highest=single(_PROBE), partner=single(VELOCITY))
        self.highest = self._corrected(self.highest, with_probe, defines_highest, power)

    def _corrected(self, series: Series, with_probe: "Curve", new: sympy.Indexed, power: int) -> Series:
        """One of the curve's series, corrected so that the formula of `new` holds through one more power of the step.

        `with_probe` has a probe in place of that series, which shows at what power and weight it enters the formula.
        """
        weights = {lag: c for (lag, atom), c in with_probe.residual(new, self.order).items() if atom == _PROBE}
        if not weights:
            raise ValueError(_NO_LIMIT)
        lag = min(weights)
        miss = self.residual(new, power + lag)
        if miss and lowest_power(miss) < max(lag, 1):
            raise ValueError(_NO_LIMIT)
        return Expansion(self.step, power).combine((1, series), (-1 / weights[lag] / self.step**lag, miss))


def start_curve(recurrence: Recurrence, step: sympy.Symbol, unit: sympy.Expr) -> Curve:
    """The limit of a recurrence as its step shrinks: a flow of first order if there is one, else of second."""
    others = [entry for entry in recurrence.state if entry.base != xs]
    if len(others) > 1 or any(offset(entry) != 0 for entry in others):
        raise ValueError("a Taylor expansion needs a state of x and at most one more sequence, without history")
    with_probe = Curve(recurrence, step, unit, 1, single(_PROBE), {})
    is_first_order = not others and any(atom == _PROBE for _, atom in with_probe.residual(xs[k + 1], 1))
    curve = Curve(recurrence, step, unit, 1 if is_first_order else 2, {}, {})
    curve.extend(0)
    return curve
