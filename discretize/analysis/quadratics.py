"""How a linear iteration behaves on quadratics, where each curvature has its own characteristic polynomial."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import cast

import sympy
from flint import fmpq, fmpq_poly
from sympy.polys.matrices import DomainMatrix

from flows.language import vocabulary as words
from flows.language.algebra import Kind, kind
from flows.language.kinds_of_values import NumberLike
from flows.language.parameters import Params, number, rational, substitute
from flows.language.printing import text

from ..recurrence import Recurrence
from ..sequences import k, offset

z = sympy.Symbol("z")
curvature = sympy.Symbol("curvature", positive=True)
_Z, _CURVATURE = sympy.Dummy("z"), sympy.Dummy("curvature")  # a parameter may be called z too


def roots(polynomial: fmpq_poly) -> list[complex]:
    """Accurate to rounding, multiple roots too."""
    # Pairs of a root and its multiplicity, whatever the stubs say.
    found = cast(list[tuple[complex, int]], polynomial.complex_roots())
    return [complex(root) for root, _ in found]


def real_roots(polynomial: fmpq_poly) -> list[float]:
    """FLINT gives a real root an imaginary part of exactly 0."""
    return [root.real for root in roots(polynomial) if root.imag == 0]


def squared_radius(polynomial: fmpq_poly) -> float:
    return max((abs(root) * abs(root) for root in roots(polynomial)), default=0.0)


def inside_unit_disc(polynomial: fmpq_poly) -> bool:
    """Whether |z| < 1 for every root, decided exactly by the Schur–Cohn recursion."""
    row = polynomial.coeffs()
    while len(row) > 1:
        if abs(row[0]) >= abs(row[-1]):
            return False
        ratio = row[0] / row[-1]
        row = [entry - ratio * mirrored for entry, mirrored in zip(row, reversed(row), strict=True)][1:]
    return bool(row)


@dataclass(frozen=True, repr=False)
class StabilityRegion:
    """The curvatures c > 0 for which a method converges on c·x²/2 from every state. `c in region` is decided exactly.

    Attributes:
        polynomial: The characteristic polynomial, in the symbols `z` and `curvature`.

    Example:
        >>> import discretize
        >>> region = discretize.gradient_descent(0.5).stability
        >>> 3 in region, 4 in region
        (True, False)
    """

    polynomial: sympy.Expr  # in `z` and `curvature`, with exact coefficients

    @cached_property
    def _coefficients(self) -> list[sympy.Poly]:
        return [sympy.Poly(entry, curvature) for entry in reversed(sympy.Poly(self.polynomial, z).all_coeffs())]

    def _at(self, value: NumberLike) -> fmpq_poly | None:
        """The polynomial in z, or None where an implicit step has no unique solution."""
        point = rational(number(value, "curvature"))
        entries = [coefficient.eval(point) for coefficient in self._coefficients]
        return fmpq_poly([fmpq(entry.p, entry.q) for entry in entries]) if entries[-1] else None

    def __contains__(self, value: NumberLike) -> bool:
        polynomial = self._at(value)
        return polynomial is not None and inside_unit_disc(polynomial)

    def factor(self, curvature: NumberLike) -> float:
        """What one step does to the squared distance in the long run.

        Args:
            curvature: The c of the quadratic c·x²/2.

        Returns:
            The largest squared root, or infinity where an implicit step has no unique solution.

        Raises:
            TypeError: If `curvature` is not a real number.

        Example:
            >>> import discretize
            >>> discretize.gradient_descent(0.5).stability.factor(1)
            0.25
        """
        polynomial = self._at(curvature)
        return math.inf if polynomial is None else squared_radius(polynomial)

    @cached_property
    def intervals(self) -> tuple[tuple[float, float], ...]:
        """The open intervals of curvature on which the method converges."""
        # A root on the unit circle is also a root of the reversed polynomial, so their resultant vanishes there.
        mirrored = sum(entry.as_expr() * z**j for j, entry in enumerate(reversed(self._coefficients)))
        crossing = sympy.Poly(sympy.resultant(self.polynomial, mirrored, z), curvature) * self._coefficients[-1]
        if crossing.is_zero:
            return ()
        found = fmpq_poly([fmpq(entry.p, entry.q) for entry in reversed(crossing.all_coeffs())])
        edges = sorted({root for root in real_roots(found) if root > 0})
        return tuple(
            (low, high)
            for low, high in pairwise([0.0, *edges, math.inf])
            if ((low + high) / 2 if high < math.inf else 2 * low + 1) in self
        )

    def __repr__(self) -> str:
        ranges = " or ".join(f"({low:g}, {high:g})" for low, high in self.intervals)
        verdict = f"converges on quadratics with curvature in {ranges}" if ranges else "converges on no quadratic"
        return f"StabilityRegion: {verdict}"


def stability_region(recurrence: Recurrence, params: Params) -> StabilityRegion:
    """The region of a recurrence with constant coefficients."""
    matrix = substitute(_pencil(recurrence), params).xreplace({_Z: z, _CURVATURE: curvature})
    if matrix.has(sympy.nan, sympy.zoo):
        raise ValueError("a coefficient of the method is not finite for these parameters")
    entries = DomainMatrix.from_Matrix(matrix)
    numerator, _ = sympy.fraction(sympy.together(entries.domain.to_sympy(entries.det())))
    polynomial = sympy.Poly(numerator, z, curvature).monic()
    return StabilityRegion(sympy.collect(polynomial.as_expr(), z))


@lru_cache(maxsize=256)
def _pencil(recurrence: Recurrence) -> sympy.ImmutableMatrix:
    """The matrix of the equations, with y[k + j] = zʲ·y and grad(y) = curvature·y."""
    amplitudes = {entry.base: sympy.Dummy() for entry in recurrence.solved}
    oldest = {entry.base: offset(entry) for entry in (*recurrence.solved, *recurrence.state)}
    residuals = []
    for entry, formula in recurrence.solved.items():
        residual = (entry - formula).replace(words.grad, lambda point: _CURVATURE * point)
        residual = residual.replace(words.hess, lambda _: _CURVATURE)
        residual = residual.replace(words.dgrad, lambda _, u, *more: sympy.S.Zero if more else _CURVATURE * u)
        modes = {y: amplitudes[y.base] * _Z ** (offset(y) - oldest[y.base]) for y in residual.atoms(sympy.Indexed)}
        residual = residual.xreplace(modes)
        # A constant vector moves the fixed point and leaves the roots alone.
        constants = {symbol: sympy.S.Zero for symbol in residual.free_symbols if kind(symbol) is Kind.VECTOR}
        if residual.has(k, words.norm, words.dot, words.metric):
            raise ValueError(
                f"stability needs coefficients that depend on neither k nor the state, but {text(entry)} = "
                f"{text(formula)}; run the method on a quadratic instead"
            )
        residuals.append(residual.xreplace(constants))
    return sympy.ImmutableMatrix(residuals).jacobian(list(amplitudes.values()))
