"""The claims of a proof as matrices that are linear in the unknowns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, permutations
from typing import Any

import numpy as np
from flint import fmpq

from ..forms import ONE, STAR, Formula, Scalar, grad_name, weighted_sum
from ..members import ClassFacts
from ..points import Points
from ..statement import Use
from ..verifier import has_limit, instance
from .frame import Frame


class Space:
    """Coordinates for some scalars: each becomes a symmetric matrix and a row of coefficients of gaps."""

    def __init__(self, frame: Frame, scalars: Sequence[Scalar]) -> None:
        self.frame, self.scalars = frame, scalars
        vectors = {key: vector for scalar in scalars for key, vector in scalar.vectors.items()}
        self._centred = [frame.centred(vector) for vector in vectors.values()]
        self._index = {key: i for i, key in enumerate(vectors)}
        self.basis = frame.basis(self._centred)
        self.pivots = list(self.basis)
        self.gaps = list(dict.fromkeys(point for scalar in scalars for _, point in scalar.gaps if point != STAR))
        self.sizes = np.array([frame.size(name) for name in self.pivots])

    def _arrays(self, number: Any, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
        size, zero = len(self.pivots), number(0)
        rows = np.array(
            [[number(v[name]) if name in v else zero for name in self.pivots] for v in self._centred], dtype
        )
        rows = rows.reshape(len(self._centred), size)
        matrices = np.full((len(self.scalars), size, size), zero, dtype)
        gaps = np.full((len(self.scalars), len(self.gaps)), zero, dtype)
        products = [(i, *product) for i, scalar in enumerate(self.scalars) for product in scalar.products]
        if products:
            left = rows[[self._index[id(u)] for _, _, u, _ in products]]
            right = rows[[self._index[id(v)] for _, _, _, v in products]]
            left = left * np.array([number(c) / 2 for _, c, _, _ in products], dtype)[:, None]
            np.add.at(matrices, [i for i, *_ in products], left[:, :, None] * right[:, None, :])
        for i, scalar in enumerate(self.scalars):
            for weight, point in scalar.gaps:
                if point != STAR:
                    gaps[i, self.gaps.index(point)] += number(weight)
        return matrices + matrices.transpose(0, 2, 1), gaps

    @cached_property
    def exact(self) -> tuple[np.ndarray, np.ndarray]:
        return self._arrays(fmpq, object)

    @cached_property
    def scaled(self) -> tuple[np.ndarray, np.ndarray]:
        """In floats, and in coordinates of size 1."""
        matrices, gaps = self._arrays(float, float)
        return matrices * np.outer(self.sizes, self.sizes), gaps * self.frame.curvature


@dataclass(frozen=True)
class Condition:
    """Σ coefficient·(fixed + level·moving) − Σ weight·inequality ≥ 0. Coefficients and weights are the unknowns."""

    space: Space  # of the fixed terms, the moving terms, the inequalities and any further scalars, in this order
    terms: int
    uses: list[Use]

    def parts(self, *, exact: bool = False) -> tuple[list[np.ndarray], ...]:
        """(matrices, gaps) of the fixed terms, of the moving ones, of the inequalities and of the rest."""
        cuts = [0, self.terms, 2 * self.terms, 2 * self.terms + len(self.uses), None]
        arrays = self.space.exact if exact else self.space.scaled
        return tuple([array[start:stop] for array in arrays] for start, stop in pairwise(cuts))

    def weighted(self, weights: Sequence[fmpq]) -> tuple[Use, ...]:
        return tuple(use._replace(weight=weight) for use, weight in zip(self.uses, weights, strict=True) if weight)


def condition(
    frame: Frame,
    facts: ClassFacts,
    points: Points,
    watched: Iterable[str],
    fixed: Sequence[Scalar],
    moving: Sequence[Scalar],
    further: Sequence[Scalar] = (),
) -> Condition:
    """A condition that may use every inequality of the class among the watched points and the minimiser."""
    watched = [point for point in dict.fromkeys(watched) if point != STAR]
    pairs = list(permutations([*watched, STAR] if frame.measure == "distance" else watched, 2))
    atoms = {name for scalar in fixed for _, u, v in scalar.products for name in (*u, *v)}
    turning = [point for point in watched if grad_name(point) + "'" in atoms]
    uses = []
    for label, inequality in facts.inequalities.items():
        named = _mentioned(inequality)
        if _is_granted(inequality) or (frame.measure == "gap" and STAR in named):
            continue
        if {"p", "q"} <= named:
            uses += [Use(ONE, label, p, q) for p, q in pairs]
            uses += [Use(ONE, label, p, None) for p in turning if has_limit(inequality)]
        else:
            uses += [Use(ONE, label, p, p) for p in watched]
    known = [instance(use, facts.inequalities, frame.system, points.positions, points.locate) for use in uses]
    return Condition(Space(frame, [*fixed, *moving, *known, *further]), len(fixed), uses)


def _is_granted(inequality: Formula) -> bool:
    """Whether it only says gap ≥ 0, which the verifier knows."""
    return not inequality.scalar.products and all(weight >= 0 for weight, _ in inequality.scalar.gaps)


def _mentioned(inequality: Formula) -> set[str]:
    return {name for vector in (*inequality.scalar.vectors.values(), *inequality.points.values()) for name in vector}


def negated(scalar: Scalar) -> Scalar:
    return weighted_sum([(-1, scalar)])
