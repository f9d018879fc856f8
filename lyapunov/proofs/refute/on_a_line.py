"""Trials that fail on a quadratic or a Huber function of one variable."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from flint import fmpq, fmpq_mat

from ..exact.decimals import rounded, simplest_near
from ..exact.sampling import constant
from ..kernel.forms import START, Atom, Query, Scalar, atom, is_semidefinite
from ..translation.members import Interval
from .breaches import MARGIN, Breach, Point, as_float, float_rows, float_terms, value_of
from .modes import exact_block
from .trials import Trial

if TYPE_CHECKING:
    import jax

_DECADES = 6  # how far to follow an interval of curvatures towards 0 or infinity
_CORNERS = [rounded(corner, 2) for corner in np.geomspace(1, 1e-4, 97)]
_FLOAT_CORNERS = np.array([float(corner) for corner in _CORNERS])


@dataclass(frozen=True)
class Quadratic:
    curvature: fmpq

    def __call__(self, x: "jax.Array") -> "jax.Array":
        return float(self.curvature) * (x * x).sum() / 2

    def __str__(self) -> str:
        return f"the quadratic with curvature {float(self.curvature):g}"


@dataclass(frozen=True)
class Huber:
    mu: fmpq
    L: fmpq
    corner: fmpq

    def slope_and_gap(self, x: fmpq) -> tuple[fmpq, fmpq]:
        near, width = max(-self.corner, min(x, self.corner)), self.L - self.mu
        return self.mu * x + width * near, self.mu * x * x / 2 + width * near * (x - near / 2)

    def __call__(self, x: "jax.Array") -> "jax.Array":
        import jax.numpy as jnp

        near = jnp.clip(x, -float(self.corner), float(self.corner))
        return jnp.sum(float(self.mu) * x * x / 2 + float(self.L - self.mu) * near * (x - near / 2))

    def __str__(self) -> str:
        L, corner, mu = (f"{float(value):g}" for value in (self.L, self.corner, self.mu))
        return f"the Huber function with curvature {L} within {corner} of its minimiser and {mu} beyond"


@lru_cache(maxsize=64)
def curvatures_to_try(intervals: tuple[Interval, ...]) -> list[fmpq]:
    """The ends first, and then ever less ordinary ones."""
    found = [end for low, high in intervals for end in (high, low) if end]
    for low, high in intervals:
        usual = high or low or fmpq(1)
        first, last = low or usual / 10**_DECADES, high or usual * 10**_DECADES
        grid = [*np.geomspace(float(first), float(last), 37), *np.linspace(float(first), float(last), 11)]
        inside = [c for c in (rounded(value, 2) for value in grid) if first <= c <= last]
        found += sorted(inside, key=lambda c: abs(math.log(c / usual)))
    return list(dict.fromkeys(found))


def _as_products(scalar: Scalar) -> Scalar:
    """On a quadratic, a gap is <gradient, position>/2."""
    return Scalar((*scalar.products, *((c / 2, atom(query), query.position) for c, query in scalar.gaps)))


def _exact_rows(trial: Trial, curvature: fmpq) -> dict[Atom, Point]:
    """Each atom as a combination of the free vectors. `ZeroDivisionError` if an implicit step has no one solution."""

    names, vectors = list(trial.inputs), list(trial.inputs.values())
    system = exact_block([atom(name) for name in names], names) - curvature * exact_block(vectors, names)
    rows = exact_block([atom(name) for name in trial.free], trial.free).tolist()
    rows += system.solve(curvature * exact_block(vectors, trial.free)).tolist() if names else []
    return dict(zip(trial.atoms, rows, strict=True))


def _promising_states(trial: Trial, curvatures: Sequence[fmpq]) -> Iterator[tuple[fmpq, np.ndarray]]:
    """Curvatures at which the excess is positive in floating point, each with its worst state."""
    count, scale = len(trial.free), np.array([float(c) for c in curvatures])[:, None, None]
    inputs = float_rows(list(trial.inputs.values()), trial.atoms)
    systems = np.nan_to_num(np.eye(len(inputs)) - scale * inputs[:, count:])
    systems[np.linalg.slogdet(systems)[0] == 0] = np.eye(len(inputs))  # the exact check rejects these
    slopes = np.linalg.solve(systems, scale * inputs[:, :count])
    rows = np.concatenate([np.broadcast_to(np.eye(count), (len(scale), count, count)), slopes], axis=1)
    weights, left, right = float_terms(_as_products(trial.excess), trial.atoms)
    forms = np.einsum("p,cpi,cpj->cij", weights, left @ rows, right @ rows)
    sizes = np.einsum("p,cpi,cpi->ci", abs(weights), abs(left) @ abs(rows), abs(right) @ abs(rows))
    units = 1 / np.sqrt(np.where(sizes > 0, sizes, 1.0))
    forms = (forms + forms.mT) / 2 * units[:, :, None] * units[:, None, :]
    usable = np.isfinite(forms).all(axis=(1, 2)) & np.isfinite(sizes).all(axis=1)
    spectra, states = np.linalg.eigh(np.where(usable[:, None, None], forms, -np.eye(count)))
    scores, least = spectra[:, -1], -1e-13 if trial.may_stall else float(MARGIN)
    for i in np.flatnonzero(scores > max(least, scores.max() / 10 + least))[:4].tolist():
        yield curvatures[i], states[i, :, -1] * units[i]


def on_a_quadratic(trial: Trial, curvatures: Sequence[fmpq]) -> Breach | None:
    for curvature, state in _promising_states(trial, curvatures):
        try:
            rows = _exact_rows(trial, curvature)
        except ZeroDivisionError:
            continue
        state = state / (state[0] if abs(state[0]) > abs(state).max() / 100 else state[abs(state).argmax()])
        for distance in (2e-2, 1e-4, 1e-8):
            start = [simplest_near(entry, distance) for entry in state]
            values = {
                name: [sum((a * b for a, b in zip(row, start, strict=True)), fmpq())] for name, row in rows.items()
            }
            gaps = {query: values[query][0] ** 2 / (2 * curvature) for query in trial.queries}
            if (breach := Breach(trial, Quadratic(curvature), values, gaps)).breaks_claim():
                return breach
    return None


def bounds_distance(trial: Trial, curvature: fmpq) -> bool:
    """Whether the excess is at least some multiple of the square of the first free vector, on this quadratic."""
    rows = _exact_rows(trial, curvature)
    form = fmpq_mat(len(trial.free), len(trial.free))
    for c, u, v in _as_products(trial.excess).products:
        left, right = (fmpq_mat([value_of(vector, rows)]) for vector in (u, v))
        form += constant(c) * (left.transpose() * right + right.transpose() * left)
    if form[0, 0] <= 0:
        return False
    form[0, 0] *= 1 - MARGIN
    return is_semidefinite(form.tolist())


def on_a_huber_function(trial: Trial, mu: fmpq, L: fmpq) -> Breach | None:
    """For an explicit method that starts at x0 = 1."""
    positions = float_rows([query.position for query in trial.queries], trial.atoms)
    if len(trial.free) > 1 or trial.speeds or np.triu(positions, 1).any():
        return None
    values = np.ones((len(trial.atoms), len(_CORNERS)))
    gaps: dict[Query, np.ndarray] = {}
    low, width = float(mu), float(L - mu)
    for i, (query, row) in enumerate(zip(trial.queries, positions, strict=True), start=1):
        x = row @ values
        near = np.clip(x, -_FLOAT_CORNERS, _FLOAT_CORNERS)
        values[i], gaps[query] = low * x + width * near, low * x * x / 2 + width * near * (x - near / 2)
    weights, left, right = float_terms(trial.excess, trial.atoms)
    terms = [*(weights[:, None] * (left @ values) * (right @ values)), np.zeros(len(_CORNERS))]
    terms += [as_float(constant(c)) * gaps[query] for c, query in trial.excess.gaps]
    scores = np.nan_to_num(np.sum(terms, axis=0) / np.abs(terms).sum(axis=0))
    if not scores.max() > float(MARGIN):
        return None
    member = Huber(mu, L, _CORNERS[scores.argmax()])
    exact: dict[Atom, Point] = {START: [fmpq(1)]}
    heights: dict[Query, fmpq] = {}
    for query in trial.queries:
        slope, heights[query] = member.slope_and_gap(value_of(query.position, exact)[0])
        exact[query] = [slope]
    breach = Breach(trial, member, exact, heights)
    return breach if breach.breaks_claim() else None
