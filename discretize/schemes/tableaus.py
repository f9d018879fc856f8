"""Runge–Kutta schemes, applied to a flow's first-order form."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import sympy

from flows.language.first_order import FirstOrderForm
from flows.language.kinds_of_values import NumberLike
from flows.language.parameters import rational
from flows.language.vocabulary import t

from ..sequences import k, t0
from .base import Discretized, Scheme, state_sequences
from .worked_steps import WorkedSteps, equal

MAX_STAGES = 20

Row: TypeAlias = Sequence[NumberLike | str]
Rows: TypeAlias = Sequence[Row]


class Tableau(NamedTuple):
    """A Butcher tableau, for `runge_kutta`.

    Args:
        a: For each stage, the weights of the slopes. Short rows are filled with zeros.
        b: The weights of the slopes in the step.
        c: The times of the stages, in steps. The default is the row sums of `a`.

    Example:
        >>> from discretize import schemes
        >>> schemes.runge_kutta(schemes.Tableau(a=[["1/2"]], b=[1])).c
        (1/2,)
    """

    a: Rows
    b: Row
    c: Row | None = None


@dataclass(frozen=True, repr=False)
class RungeKutta(Scheme):
    """The scheme of the exact Butcher tableau `a`, `b`, `c`, called `name`. Make one with `runge_kutta`.

    Example:
        >>> from discretize import schemes
        >>> schemes.rk4.b
        (1/6, 1/3, 1/3, 1/6)
    """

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

        slopes = []
        for stage, node in zip(stages, self.c, strict=True):
            at_stage = dict(zip(form.state, stage, strict=True)) | {t: t0 + (k + node) * step}
            slopes.append([rate.xreplace(at_stage) for rate in form.field])

        formulas = {}
        for stage, row in zip([*stages, after], [*self.a, self.b], strict=True):
            if stage is not now:
                for j, entry in enumerate(stage):
                    mean_slope = sympy.Add(*(weight * slope[j] for weight, slope in zip(row, slopes, strict=True)))
                    formulas[entry] = now[j] + step * mean_slope

        system = (equal(sympy.Symbol(f"{y}'"), rate) for y, rate in zip(form.state, form.field, strict=True))
        derivation = WorkedSteps().then("As a first-order system", *system)
        derivation = derivation.then(f"The stages of {self.name}", *(equal(*pair) for pair in formulas.items()))
        return Discretized([(entry, entry - formula) for entry, formula in formulas.items()], start, derivation)


def runge_kutta(tableau: tuple[Rows, Row] | tuple[Rows, Row, Row | None], name: str = "runge_kutta") -> RungeKutta:
    """The Runge–Kutta scheme of a Butcher tableau, explicit or implicit, on a flow's first-order form y' = F(t, y).

        Y_i = y[k] + h·Σ_j a_ij F(t + c_j h, Y_j),   y[k+1] = y[k] + h·Σ_j b_j F(t + c_j h, Y_j)

    Args:
        tableau: (a, b) or (a, b, c), filled with numbers or with strings such as "1/6". Short rows of a are filled
            with zeros, and c defaults to the row sums.
        name: What printouts call the scheme.

    Returns:
        The scheme, for `derive`.

    Raises:
        TypeError: If the tableau has another form.
        ValueError: If its sizes differ, it has more than 20 stages, or its weights do not sum to 1.

    Example:
        >>> import discretize, flows
        >>> heun = discretize.schemes.runge_kutta(([[], [1]], ["1/2", "1/2"]))
        >>> discretize.derive(flows.gradient_flow(), heun, h=0.1).consistency_order
        2
    """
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


def _exact(entries: Row) -> tuple[sympy.Expr, ...]:
    return tuple(rational(Fraction(entry) if isinstance(entry, str) else entry) for entry in entries)
