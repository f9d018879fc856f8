"""Trials that fail on a function which is built to pass through given points, gradients and values.

A function with curvature between μ and L passes through them just if each pair satisfies the inequality of Taylor,
Hendrickx and Glineur. That and the excess are linear in the values and in the Gram matrix of the vectors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from flint import fmpq

from ..exact.decimals import rounded
from ..exact.sampling import constant
from ..kernel.forms import Atom, Scalar
from ..search import solver
from .breaches import Breach, Point, as_float, blend, float_rows, float_terms, inner, value_of
from .trials import Trial

if TYPE_CHECKING:
    import jax

MAX_POINTS = 7  # besides x*. Evaluating the function takes a little work for each subset of them.
_LEAST_MARGIN = 1e-8


class Sample(NamedTuple):
    point: Point
    slope: Point
    gap: fmpq


@dataclass(frozen=True, eq=False)
class Interpolant:
    """The largest function through the samples or, unless `largest`, the smallest. The first sample is that at x*.

    The largest is μ|x|²/2 plus the convex hull of one parabola with curvature L − μ for each sample. The smallest is
    L|x|²/2 less such a hull. So near each sample its Hessian is L, or μ.
    """

    mu: fmpq
    L: fmpq
    samples: Sequence[Sample]
    largest: bool

    def is_member(self) -> bool:
        """Exactly: whether each pair of samples satisfies the inequality, and strictly so."""
        one, size = fmpq(1), len(self.samples[0].point)

        def holds(p: Sample, q: Sample) -> bool:
            move = blend([(one, p.point), (-one, q.point)], size)
            bend = blend([(one, p.slope), (-one, q.slope), (-self.mu, move)], size)
            convexity = p.gap - q.gap - inner(q.slope, move) - self.mu * inner(move, move) / 2
            return 2 * (self.L - self.mu) * convexity > inner(bend, bend)

        return all(holds(p, q) for p, q in permutations(self.samples, 2))

    @cached_property
    def _parabolas(self) -> tuple[np.ndarray, np.ndarray]:
        """Their vertices and heights, where the hull is scaled to the curvature 1."""
        base, share = (self.mu, 1 / (self.L - self.mu)) if self.largest else (self.L, 1 / (self.mu - self.L))
        vertices, heights = [], []
        for point, slope, gap in self.samples:
            tilt = blend([(share, slope), (-share * base, point)], len(point))
            vertices.append([a - b for a, b in zip(point, tilt, strict=True)])
            heights.append(share * (gap - base * inner(point, point) / 2) - inner(tilt, tilt) / 2)
        return np.array(vertices, float), np.array(heights, float)

    @cached_property
    def _faces(self) -> np.ndarray:
        """For each face of the simplex, the matrix that takes (x, 1) to the best weights within its plane."""
        vertices, heights = self._parabolas
        (count, dimension), faces = vertices.shape, []
        for size in range(1, min(count, dimension + 1) + 1):
            for first, *others in combinations(range(count), size):
                edges = vertices[others] - vertices[first]
                if others and np.linalg.matrix_rank(edges, rtol=1e-7) < len(others):
                    continue
                offsets = edges @ vertices[first] + heights[others] - heights[first]
                face = np.zeros((count, dimension + 1))
                face[others] = np.linalg.solve(edges @ edges.T, np.column_stack([edges, -offsets]))
                face[first] = np.eye(dimension + 1)[-1] - face.sum(axis=0)
                faces.append(face)
        return np.array(faces)

    def __call__(self, x: "jax.Array") -> "jax.Array":
        import jax.numpy as jnp

        # The hull is the least of |x − Σ wᵢ·vertexᵢ|²/2 + Σ wᵢ·heightᵢ over the simplex. The optimality conditions
        # single out its face more sharply than the values do.
        vertices, heights = self._parabolas
        weights = self._faces @ jnp.append(x, 1.0)
        costs = heights - (x - weights @ vertices) @ vertices.T
        regret = (jnp.sum(weights * costs, axis=1) - costs.min(axis=1)) / (np.sum(vertices**2) or 1.0)
        best = weights[jnp.argmin(jnp.maximum(regret, -weights.min(axis=1)))]
        hull = float(self.L - self.mu) * (jnp.sum((x - best @ vertices) ** 2) / 2 + best @ heights)
        square = jnp.sum(x**2) / 2
        return float(self.mu) * square + hull if self.largest else float(self.L) * square - hull

    def __str__(self) -> str:
        size = len(self.samples[0].point)
        where = "one variable" if size == 1 else f"{size} variables"
        return f"a function of {where} with curvature between {float(self.mu):g} and {float(self.L):g}"


def on_an_interpolant(trial: Trial, mu: fmpq, L: fmpq, unit: fmpq) -> Breach | None:
    """`unit` is a typical curvature, by which gradients and values are scaled."""
    if not 0 < len(trial.queries) <= MAX_POINTS:
        return None
    for largest in (True, False) if trial.speeds else (True,):
        bend = L if largest else mu
        for free, gaps in _candidates(trial, float(mu / unit), float(L / unit), float(bend), float(unit)):
            names: list[Atom] = [*trial.free, *trial.queries]
            scales = [fmpq(1)] * len(trial.free) + [unit] * len(trial.queries)
            values: dict[Atom, Point] = {
                name: [scale * c for c in row] for name, scale, row in zip(names, scales, free, strict=True)
            }
            for turn, speed in trial.speeds.items():
                values[turn] = [bend * c for c in value_of(speed, values)]
            heights = {query: unit * gap for query, gap in zip(trial.queries, gaps, strict=True)}
            origin = value_of({}, values)
            samples = [Sample(origin, origin, fmpq())]
            samples += [Sample(value_of(y.position, values), values[y], heights[y]) for y in trial.queries]
            member = Interpolant(mu, L, samples, largest)
            if member.is_member() and (breach := Breach(trial, member, values, heights)).breaks_claim():
                return breach
    return None


def _candidates(trial: Trial, mu: float, L: float, bend: float, unit: float) -> Iterator[tuple[list[Point], Point]]:
    """Roundings of the solution with the widest margin: few dimensions and few digits first."""
    count, size = len(trial.queries), len(trial.free) + len(trial.queries)
    basis = np.zeros((len(trial.atoms), size))
    basis[:size] = np.diag([1.0] * len(trial.free) + [unit] * count)
    for i, speed in enumerate(trial.speeds.values(), start=size):
        basis[i] = bend * float_rows([speed], trial.atoms)[0] @ basis

    def row(form: np.ndarray, gaps: np.ndarray, margin: float) -> np.ndarray:
        return np.concatenate([solver.pack((form + form.T) / 2), gaps, [-margin]])

    def at_least_the_margin(scalar: Scalar) -> np.ndarray:
        weights, left, right = float_terms(scalar, trial.atoms)
        gaps = np.zeros(count)
        for c, query in scalar.gaps:
            gaps[trial.queries.index(query)] += unit * as_float(constant(c))
        found = row((weights[:, None] * left @ basis).T @ right @ basis, gaps, 0.0)
        return np.append(found[:-1] / (np.abs(found).max() or 1.0), -1.0)

    points = float_rows([{}, *(query.position for query in trial.queries)], trial.atoms) @ basis
    slopes, gaps = (np.vstack([np.zeros(n), np.eye(n)[n - count :]]) for n in (size, count))
    rows = [at_least_the_margin(scalar) for scalar in (trial.excess, trial.positive) if scalar is not None]
    for i, j in permutations(range(count + 1), 2):
        move = points[i] - points[j]
        turn = slopes[i] - slopes[j] - mu * move
        form = np.outer(slopes[j] + mu / 2 * move, move) + np.outer(turn, turn) / (2 * (L - mu))
        # Points that are close to each other leave little room.
        rows.append(row(-form, gaps[i] - gaps[j], min(move @ move, 1.0) * min(L - mu, 1.0) / 20))
    rows.append(row(-np.eye(size), np.zeros(count), 0.0))
    entries = size * (size + 1) // 2
    matrix = np.vstack([rows, np.eye(entries, entries + count + 1)])
    offset, cost = np.eye(len(matrix))[len(rows) - 1], -np.eye(entries + count + 1)[-1]
    solution = solver.minimize(cost, matrix, offset, 0, len(rows), [size])
    if solution is None or not (np.isfinite(solution[0]).all() and solution[0][-1] > _LEAST_MARGIN):
        return
    spectrum, directions = np.linalg.eigh(solver.unpack(solution[0][:entries], size))
    vectors = (directions * np.sqrt(np.maximum(spectrum, 0)))[:, ::-1]
    for dimension in range(1, size + 1):
        for digits in (3, 6, 12):
            exact: list[Point] = [[rounded(c, digits) for c in vector[:dimension]] for vector in vectors]
            yield exact, [rounded(gap, digits + 1) for gap in solution[0][entries:-1]]
