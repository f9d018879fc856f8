"""The claims of a proof as matrices that are linear in the unknowns."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from flint import fmpq

from ...exact.sampling import constant
from ...kernel.forms import Query, Scalar
from ...kernel.statement import Use
from ..frame import Frame
from ..spaces import Space, possible_uses


class Condition:
    """Σ coefficient·(fixed + level·moving) − Σ weight·inequality ≥ 0. Coefficients and weights are the unknowns.

    Each scalar becomes a symmetric matrix and a row of coefficients of gaps.
    """

    def __init__(
        self,
        frame: Frame,
        watched: Iterable[Query | None],
        fixed: Sequence[Scalar],
        moving: Sequence[Scalar],
        further: Sequence[Scalar] = (),
    ) -> None:
        self.terms, self.uses = len(fixed), possible_uses(frame, watched, fixed, frame.facts.essential)
        known = [frame.moment.instance(use, frame.facts.inequalities) for use in self.uses]
        self.space = Space(frame, [*fixed, *moving, *known, *further], frame.system.x)

    def parts(self, *, exact: bool = False) -> tuple[list[np.ndarray], ...]:
        """(matrices, gaps) of the fixed terms, of the moving ones, of the inequalities and of the rest."""
        cuts = [0, self.terms, 2 * self.terms, 2 * self.terms + len(self.uses), None]
        arrays = self._exact if exact else self._scaled
        return tuple([array[start:stop] for array in arrays] for start, stop in pairwise(cuts))

    def weighted(self, weights: Sequence[fmpq]) -> tuple[Use, ...]:
        return tuple(use._replace(weight=weight) for use, weight in zip(self.uses, weights, strict=True) if weight)

    @cached_property
    def _exact(self) -> tuple[np.ndarray, np.ndarray]:
        return self._arrays(fmpq, object)

    @cached_property
    def _scaled(self) -> tuple[np.ndarray, np.ndarray]:
        """In floats, and in coordinates of size 1."""
        frame = self.space.frame
        matrices, gaps = self._arrays(float, float)
        sizes = np.array([frame.size(name) for name in self.space.basis])
        return matrices * np.outer(sizes, sizes), gaps * float(frame.curvature)

    def _arrays(self, number: Callable[[fmpq], fmpq | float], dtype: type) -> tuple[np.ndarray, np.ndarray]:
        space, zero = self.space, number(fmpq())
        size, index = len(space.basis), {key: i for i, key in enumerate(space.centred)}
        listed = [[number(constant(v[a])) if a in v else zero for a in space.basis] for v in space.centred.values()]
        rows: np.ndarray = np.array(listed, dtype).reshape(len(index), size)
        matrices: np.ndarray = np.full((len(space.scalars), size, size), zero, dtype)
        gaps: np.ndarray = np.full((len(space.scalars), len(space.gaps)), zero, dtype)
        products = [(i, *product) for i, scalar in enumerate(space.scalars) for product in scalar.products]
        if products:
            left = rows[[index[id(u)] for _, _, u, _ in products]]
            right = rows[[index[id(v)] for _, _, _, v in products]]
            left = left * np.array([number(constant(c)) / 2 for _, c, _, _ in products], dtype)[:, None]
            np.add.at(matrices, [i for i, *_ in products], left[:, :, None] * right[:, None, :])
        for i, scalar in enumerate(space.scalars):
            for weight, query in scalar.gaps:
                gaps[i, space.gaps.index(query)] += number(constant(weight))
        return matrices + matrices.transpose(0, 2, 1), gaps
