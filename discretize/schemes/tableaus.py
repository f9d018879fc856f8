"""Runge–Kutta schemes, applied to a flow's first-order form."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import sympy

from flows.language.first_order import FirstOrderForm
from flows.language.parameters import rational
from flows.language.vocabulary import t

from ..sequences import k, t0
from ..worked_steps import Derivation, equal
from .base import Discretized, Scheme, state_sequences

MAX_STAGES = 20


class Tableau(NamedTuple):
    """A Butcher tableau. Short rows of `a` are filled with zeros, and `c` defaults to the row sums."""

    a: Sequence[Sequence[Any]]
    b: Sequence[Any]
    c: Sequence[Any] | None = None


@dataclass(frozen=True, repr=False)
class RungeKutta(Scheme):
    a: tuple[tuple[sympy.Expr, ...], ...]
    b: tuple[sympy.Expr, ...]
    c: tuple[sympy.Expr, ...]
    name: str

    def discretize(self, equation: sympy.Expr, form: FirstOrderForm, step: sympy.Symbol) -> Discretized:
        sequences, start = state_sequences(form)
        now, after = [y[k] for y in sequences], [y[k + 1] for y in sequences]
        # A stage that is the old or the new state takes its name, so that its gradient is shared.
        stages = [
            now if not any(row) else after if row == self.b else [sympy.IndexedBase(f"{y}{i}")[k] for y in sequences]
            for i, row in enumerate(self.a, start=1)
        ]
        slopes = [
            [rate.xreplace(dict(zip(form.state, stage, strict=True)) | {t: t0 + (k + c) * step}) for rate in form.field]
            for stage, c in zip(stages, self.c, strict=True)
        ]
        formulas = {
            stage[j]: now[j] + step * sympy.Add(*(weight * slope[j] for weight, slope in zip(row, slopes, strict=True)))
            for stage, row in zip([*stages, after], [*self.a, self.b], strict=True)
            if stage is not now
            for j in range(len(now))
        }
        system = (equal(sympy.Symbol(f"{y}'"), rate) for y, rate in zip(form.state, form.field, strict=True))
        derivation = Derivation().then("As a first-order system", *system)
        derivation = derivation.then(f"The stages of {self.name}", *(equal(*pair) for pair in formulas.items()))
        return Discretized([(entry, entry - formula) for entry, formula in formulas.items()], start, derivation)


def runge_kutta(tableau: Sequence[Any], name: str = "runge_kutta") -> RungeKutta:
    """The scheme of a tableau (a, b) or (a, b, c), explicit or implicit. Entries may be strings such as "1/6"."""
    try:
        a, b, c = Tableau(*tableau)
        weights = _exact(b)
        rows = tuple(_exact(row) + (sympy.S.Zero,) * (len(weights) - len(row)) for row in a)
        nodes = tuple(sympy.Add(*row) for row in rows) if c is None else _exact(c)
    except (TypeError, ValueError) as error:
        raise TypeError(f"tableau must be (a, b) or (a, b, c), filled with numbers; got {tableau!r}") from error
    if {len(rows), len(nodes), *map(len, rows)} != {len(weights)} or len(weights) > MAX_STAGES:
        raise ValueError(f"tableau needs as many rows and nodes as weights, {MAX_STAGES} at most; got {tableau!r}")
    if abs(sum(weights) - 1) > 1e-9:
        raise ValueError(f"the weights b of a tableau must sum to 1, got {list(b)}")
    return RungeKutta(rows, weights, nodes, name)


def _exact(entries: Sequence[Any]) -> tuple[sympy.Expr, ...]:
    return tuple(rational(Fraction(entry) if isinstance(entry, str) else entry) for entry in entries)
