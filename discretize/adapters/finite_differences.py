"""Slopes of a function that is known only by its values, which may be noisy or rounded, and how far to trust them."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Profile = Callable[[float], float]  # f at a distance from the point, along one direction; NaN outside its domain

EPS = float(np.finfo(float).eps)
_GOLDEN = (5**0.5 - 1) / 2
_WINDOW = 6  # points in a sample of the noise
_MOST_HALVINGS = 60


class Slope(NamedTuple):
    value: float
    error: float  # an estimate from above


def careful_slope(line: Profile, coordinate: float, noise: float, wanted: float) -> Slope:
    """The slope at 0 of a `line` along one coordinate, to within `wanted` if the noise in its values allows.

    It begins with the narrowest difference that the noise permits, so that it steps over as little as it can, and
    narrows it while the bending of f, or the edge of its domain, costs more than the noise.
    """
    line = functools.cache(line)
    width = max(2 * noise / max(wanted, EPS), EPS ** (1 / 3) * (abs(coordinate) or EPS ** (1 / 3)))
    width = 2.0 ** np.floor(np.log2(min(width, max(1, abs(coordinate)) / 16)))  # adding a power of 2 rounds least
    best = Slope(np.nan, np.inf)
    for _ in range(_MOST_HALVINGS):
        value, bending = _extrapolate(line, width)
        rounding = 2 * noise / width + abs(value) * EPS * abs(coordinate) / width
        if bending + rounding < best.error:
            best = Slope(value, bending + rounding)
        width /= 2
        is_enough = np.isfinite(bending) and best.error <= max(wanted, 2 * rounding, 1e-6 * abs(best.value))
        if is_enough or width < 16 * EPS * abs(coordinate):
            break
    return best


def _extrapolate(line: Profile, width: float) -> tuple[float, float]:
    """The slope by Richardson's rule from three central differences, and how much those disagree."""

    def limit(narrow: float, middle: float, wide: float) -> tuple[float, float]:
        fine, coarse = (4 * narrow - middle) / 3, (4 * middle - wide) / 3
        return fine + (fine - coarse) / 15, abs(fine - coarse) / 15

    widths = width, 2 * width, 4 * width
    slope, correction = limit(*((line(h) - line(-h)) / (2 * h) for h in widths))
    # A kink or a narrow dip between the points leaves the slopes in agreement, but the centre is not where they say.
    offset, _ = limit(*((line(h) + line(-h)) / 2 - line(0) for h in widths))
    return slope, correction + abs(offset) / width


def noise_along(line: Profile, value: float, negligible: float) -> float:
    """How far f strays from a smooth function near 0, where it has this `value`. Below `negligible` it is a bound."""

    def inside(distance: float) -> float:
        found = line(distance) if distance else value
        is_wall = found - value > 10 * max(1, abs(value))  # a penalty outside the domain is no noise
        return np.nan if is_wall else found

    # Noise lies on both sides. A jump on one side alone is a feature of f.
    ahead = _roughness(inside, negligible)
    return ahead if ahead <= negligible else min(ahead, _roughness(lambda distance: inside(-distance), negligible))


def _roughness(line: Profile, negligible: float) -> float:
    """Zoom in on where the line is roughest. What is smooth fades, while noise and the stairs of rounding remain."""
    line = functools.cache(line)

    def sample(reach: float) -> list[float]:
        return sorted(reach * (i * _GOLDEN % 1) for i in range(_WINDOW))  # uneven, so never in step with the stairs

    def departure(points: list[float]) -> float:
        gaps = np.subtract.outer(points, points) / (points[-1] - points[0]) + np.eye(_WINDOW)
        weights = 1 / gaps.prod(axis=1)  # of the divided difference, which is 0 on polynomials of degree 4
        values = np.array([line(t) for t in points])
        return float(abs(weights @ (values - values[0])) / np.linalg.norm(weights))

    reach = 0.1
    while reach < 1e4 and len({line(t) for t in sample(reach)}) == 1:  # on one stair, or f is constant
        reach *= 10
    for _ in range(_MOST_HALVINGS):
        if np.isfinite(departure(sample(reach))):
            break
        reach /= 10
    points, found = sample(reach), np.inf
    while True:
        between = [a + _GOLDEN * (b - a) for a, b in itertools.pairwise(points)]
        finer = sorted(points + between)
        windows = [finer[i : i + _WINDOW] for i in range(_WINDOW)]
        points = max(windows, key=departure)
        before, found = found, 2 * departure(points)
        if not np.isfinite(found):
            return np.inf
        if max(before, found) <= negligible or points[-1] - points[0] < 1e-9 * reach:
            return found
