"""Power series in the step whose coefficients are vectors built from derivatives of the gradient."""

import itertools
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache

import sympy

from flows.language.algebra import Kind, kind, linear_terms
from flows.language.printing import text
from flows.language.vocabulary import Vector, dgrad, grad, t

# {(power of the step, atom): coefficient}. An atom is a Vector, grad(p), or dgrad(p, atoms...).
Series = dict[tuple[int, sympy.Expr], sympy.Expr]


def single(atom: sympy.Expr) -> Series:
    return {(0, atom): sympy.S.One}


def lowest_power(series: Series) -> int:
    """0 for the empty series."""
    return min((power for power, _ in series), default=0)


class Expansion:
    """Arithmetic on series in `step`, dropping every power above `depth`."""

    def __init__(self, step: sympy.Symbol, depth: int) -> None:
        self.step, self.depth = step, depth

    def collect(self, terms: Iterable[tuple[int, sympy.Expr, sympy.Expr]]) -> Series:
        gathered: dict[tuple[int, sympy.Expr], list[sympy.Expr]] = {}
        for power, atom, coefficient in terms:
            if power <= self.depth:
                gathered.setdefault((power, atom), []).append(coefficient)
        sums = ((key, sympy.Add(*parts)) for key, parts in gathered.items())
        expanded = ((key, _normal(total)) for key, total in sums)
        return {key: total for key, total in expanded if total != 0}

    def combine(self, *scaled: tuple[sympy.Expr | int, Series]) -> Series:
        """Σ scale·series, where each scale may depend on the step."""
        return self.collect(
            (power + extra, atom, factor * coefficient)
            for scale, series in scaled
            for extra, factor in _scalar_series(sympy.sympify(scale), self.step, self.depth)
            for (power, atom), coefficient in series.items()
        )

    def expression(self, series: Series) -> sympy.Expr:
        return sympy.Add(*(coefficient * self.step**power * atom for (power, atom), coefficient in series.items()))

    def of(self, vector: sympy.Expr, known: Mapping[sympy.Expr, Series]) -> Series:
        """The series of an expression, given those of the entries and vectors in it."""
        parts = []
        for atom, coefficient in linear_terms(vector).items():
            if kind(coefficient) is not Kind.SCALAR or coefficient.has(Vector, sympy.Indexed):
                raise ValueError(f"the coefficient {text(coefficient)} depends on the iterates")
            if isinstance(atom, grad | dgrad):
                parts.append((coefficient, self._taylor(*(self.of(argument, known) for argument in atom.args))))
            else:
                parts.append((coefficient, known.get(atom, single(atom))))
        return self.combine(*parts)

    def _taylor(self, point: Series, *directions: Series) -> Series:
        """dgrad(point, *directions), expanded about the part of the point that does not vanish with the step."""
        if lowest_power(point) < 0:
            raise ValueError("a gradient is taken at a point that has no limit as the step shrinks")
        centre = self.expression({key: value for key, value in point.items() if key[0] == 0})
        offset = {key: value for key, value in point.items() if key[0] > 0}
        current = single(grad(centre))
        terms: list[tuple[sympy.Expr, Series]] = []
        for direction in directions:
            current = self._along(current, direction)
        while current:
            terms.append((sympy.Rational(1, math.factorial(len(terms))), current))
            current = self._along(current, offset)
        return self.combine(*terms)

    def _along(self, gradients: Series, direction: Series) -> Series:
        return self.collect(
            (i + j, _derivative(atom.args[0], *atom.args[1:], vector), a * b)
            for (i, atom), a in gradients.items()
            for (j, vector), b in direction.items()
            if i + j <= self.depth
        )

    def rate(self, series: Series, field: Mapping[sympy.Expr, Series]) -> Series:
        """The time derivative, where `field` gives that of each moving Vector."""

        def of_atom(atom: sympy.Expr) -> Series:
            if not isinstance(atom, grad | dgrad):
                return field.get(atom, {})
            centre, *directions = atom.args
            parts = [(1, self._along(single(atom), self.rate(self.of(centre, {}), field)))]
            for i, direction in enumerate(directions):
                others = _derivative(centre, *directions[:i], *directions[i + 1 :])
                parts.append((1, self._along(single(others), of_atom(direction))))
            return self.combine(*parts)

        moving = (
            (power + extra, vector, coefficient * factor)
            for (power, atom), coefficient in series.items()
            for (extra, vector), factor in of_atom(atom).items()
        )
        ageing = ((power, atom, coefficient.diff(t)) for (power, atom), coefficient in series.items())
        return self.collect(itertools.chain(moving, ageing))

    def later(self, series: Series, steps: sympy.Expr, field: Mapping[sympy.Expr, Series]) -> Series:
        """The same quantity `steps` steps later, by Taylor's formula in time."""
        terms = [(sympy.S.One, series)]
        for order in range(1, self.depth + 1 if steps != 0 else 0):
            series = Expansion(self.step, self.depth - order).rate(series, field)
            terms.append(((steps * self.step) ** order / math.factorial(order), series))
        return self.combine(*terms)


def _normal(coefficient: sympy.Expr) -> sympy.Expr:
    """A form in which a coefficient that vanishes is 0. Expanding does not show that of t/(t + 2) + 2/(t + 2) − 1."""
    if coefficient.is_Rational:
        return coefficient
    has_fractions = any(p.exp.is_negative and p.base.is_Add and p.base.has(t) for p in coefficient.atoms(sympy.Pow))
    return sympy.cancel(coefficient) if has_fractions else sympy.expand(coefficient)


def _derivative(centre: sympy.Expr, *directions: sympy.Expr) -> sympy.Expr:
    """Derivatives are symmetric in their directions, so sorting them makes equal terms compare equal."""
    return dgrad(centre, *sorted(directions, key=hash)) if directions else grad(centre)


@lru_cache(maxsize=4096)
def _scalar_series(scalar: sympy.Expr, step: sympy.Symbol, depth: int) -> list[tuple[int, sympy.Expr]]:
    def split(expression: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr]]:
        return [term.as_coeff_exponent(step) for term in sympy.Add.make_args(sympy.expand(expression))]

    terms = split(scalar) if scalar.has(step) else [(scalar, sympy.S.Zero)]
    if any(factor.has(step) for factor, _ in terms):
        with suppress(sympy.PoleError):  # such as sin(t/step)
            terms = split(sympy.series(sympy.together(scalar), step, 0, depth + 1).removeO())
    if any(factor.has(step) or not power.is_Integer for factor, power in terms):
        raise ValueError(f"the coefficient {text(scalar)} has no Taylor series in {step}")
    return [(int(power), factor) for factor, power in terms]
