"""How to read a factor or a rate that was typed as a float, and so may miss what was meant in its last digits.

A level is a method's factor, or minus a flow's rate. A motion is given by the polynomial of its roots.
"""

import cmath
import math
from collections.abc import Iterable
from fractions import Fraction

from flint import fmpq, fmpq_poly

from discretize.analysis.quadratics import roots
from flows.language.floats import simple_fraction_near

_ROUNDING = fmpq(2, 10**15)  # what some ten operations on floats near 1 can lose
_AMPLIFIED = 1e-5  # a root that occurs three times moves by the cube root of the rounding


def allowance(level: fmpq, *, is_flow: bool, from_factor: bool) -> fmpq:
    """How far the level that was meant may lie from the one that was typed."""
    if is_flow:
        return _ROUNDING * max(abs(level), fmpq(from_factor))
    return min(_ROUNDING, level / 10**9)  # a small factor, such as (1 − μ/L)², is as a rule a difference


def exact_levels_near(level: fmpq, distance: fmpq, motions: Iterable[fmpq_poly], *, is_flow: bool) -> list[fmpq]:
    """The levels within this distance that may have been meant: one that a motion attains, or a simple fraction."""
    linear = [factor for motion in motions for factor, _ in motion.factor()[1] if factor.degree() == 1]
    found = [2 * root if is_flow else root**2 for root in (-factor[0] / factor[1] for factor in linear)]
    if simple := simple_fraction_near(*(Fraction(int(value.p), int(value.q)) for value in (level, distance))):
        found.append(fmpq(simple.numerator, simple.denominator))
    return [near for near in dict.fromkeys(found) if 0 < abs(near - level) <= distance]


def misses_by_rounding(motion: fmpq_poly, level: fmpq, *, is_flow: bool) -> bool:
    """Whether rounding the coefficients explains each root that is too slow for the level.

    Tuned methods have double roots, which the last digit of a parameter moves by 1e-8.
    """
    if motion.degree() < 2:
        return False
    edge = float(level) / 2 if is_flow else math.sqrt(level)
    found = roots(motion)
    coefficients = [float(c) for c in motion.coeffs()]

    def is_nearly_root(z: complex) -> bool:
        terms = [c * z**power for power, c in enumerate(coefficients)]
        return abs(sum(terms)) <= float(_ROUNDING) * sum(map(abs, terms))

    def is_explained(root: complex) -> bool:
        allowed = complex(edge, root.imag) if is_flow else cmath.rect(edge, cmath.phase(root))
        room = abs(edge) if is_flow else min(edge, 1 - edge) + 1e-2
        return abs(root - allowed) <= _AMPLIFIED * room and is_nearly_root(allowed)

    return all(is_explained(root) for root in found if (root.real if is_flow else abs(root)) > edge)
