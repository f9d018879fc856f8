"""Proofs as they are found by hand: take a few inequalities, and choose their weights so that as many terms cancel.

The weights then solve linear equations, and may be rational functions of any degree. That reaches claims about a given
energy whose sums of squares would be far too large.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice, product

import numpy as np
from flint import fmpq

from ..exact.elimination import echelon
from ..exact.sampling import Values, at, constant, proof_at, spread_values
from ..exact.squares import completed_squares
from ..kernel.coefficients import ONE, TIME, ZERO, Coefficient
from ..kernel.forms import START, Query, Scalar, weighted_sum
from ..kernel.statement import ClaimName, Proof, Squares, Use
from .frame import Frame
from .plans import given_tasks
from .spaces import Space, granted_label, possible_uses
from .sums.formulation import Sought, Tools
from .sums.identities import GAP, Entry
from .sums.solving import Solver
from .templates import given_template

_POINTS = 8  # at which it is asked which inequalities are needed
_SAMPLES = 24  # at which a choice of weights is tested in floats
_MOST_CHOICES = 40_000
_TRIES = 3
_TOLERANCE = 1e-9

Entries = dict[Entry, Coefficient]


def vertex_proofs(frame: Frame, goal: Proof, claim: ClaimName, sought: Sought) -> Iterator[Proof]:
    """Arguments that may prove one more claim about the goal's energy. A sought constant is not the best one."""
    moment, facts = frame.moment, frame.facts
    whole = moment.claims(goal)[claim]
    uses = _uses(frame, goal, claim)
    known = [moment.instance(use, facts.inequalities) for use in uses]
    # A sought side is one more weight: the claim is what is left without it, less that multiple of a scalar.
    sides = []
    if sought == "floor":
        whole, sides = moment.now.scalar(goal.energy), [moment.now.scalar(goal.measure)]
    elif sought == "ceiling":
        whole = weighted_sum([(-1, moment.first.scalar(goal.energy))])
        sides = [weighted_sum([(-1, moment.of_x0.scalar(goal.initial))])]

    space = Space(frame, [whole, *known, *sides], START if claim == "ceiling" else frame.system.x)
    samples = _samples(frame)
    for needed in _needed(frame, goal, claim, sought, len(uses)):
        scalars = [whole, *(known[j] for j in needed), *sides]
        columns = [_entries(space, scalar) for scalar in scalars]
        for zeros in islice(_promising_zeros(columns, samples, len(space.basis), bool(sought)), _TRIES):
            rows = ({j: column.get(entry, ZERO) for j, column in enumerate(columns)} for entry in zeros)
            solved = echelon(rows, lambda j: int(j == 0))
            weights = [solved.get(j, {}).get(0, ZERO) for j in range(1, len(columns))]
            rest = weighted_sum(zip([ONE, *(-weight for weight in weights)], scalars, strict=True))
            used = [uses[j]._replace(weight=weight) for j, weight in zip(needed, weights, strict=False) if weight]
            if proof := _with_remainder(frame, goal, claim, used, rest):
                floor, ceiling = (
                    weights[-1] if sought == side else getattr(goal, side) for side in ("floor", "ceiling")
                )
                yield replace(proof, floor=floor, ceiling=ceiling)


def _uses(frame: Frame, goal: Proof, claim: ClaimName) -> list[Use]:
    scalar = frame.moment.claims(goal)[claim]
    watched = given_template(frame, goal.energy).during(frame) if claim == "decrease" else []
    return possible_uses(frame, [*watched, *scalar.queries], [scalar], frame.facts.familiar)


def _inner_points(frame: Frame, most: int) -> Iterator[Values]:
    open_ranges = [span._replace(has_low=False, has_high=False) for span in frame.system.parameters]
    return spread_values(open_ranges, most, depth=6)


def _samples(frame: Frame) -> list[Values]:
    waits = (fmpq(1, 7), fmpq(3), fmpq(1000))
    points = product(_inner_points(frame, _SAMPLES), waits)
    return [{**values, TIME: constant(at(frame.system.t0, values)) + wait} for values, wait in points]


def _needed(frame: Frame, goal: Proof, claim: ClaimName, sought: Sought, count: int) -> Iterator[tuple[int, ...]]:
    """Short lists of the uses, by their numbers, that prove the claim at single values of the parameters."""
    seen: set[tuple[int, ...]] = set()
    kinds: tuple[Tools, ...] = ("lean", "familiar")
    for tools, values in product(kinds, (frame.typical, *_inner_points(frame, _POINTS))):
        single, fixed = frame.at(values), proof_at(goal, values)
        numbers = {_key(use): j for j, use in enumerate(_uses(single, fixed, claim))}
        solver = Solver(single, replace(next(given_tasks(single, fixed, claim, sought)), tools=tools))
        if not solver.found and tools == "familiar":
            return
        if not solver.found or len(numbers) != count:  # the latter if two points coincide here
            continue
        listed = solver.proof(solver.pruned(solver.found, lambda _: True)).uses[claim]
        needed = tuple(sorted(numbers[key] for use in listed if (key := _key(use)) in numbers))
        for choice in needed, tuple(sorted({*needed}.union(*seen))):
            if choice not in seen:
                seen.add(choice)
                yield choice


def _key(use: Use) -> tuple[str, frozenset, frozenset | None]:
    return use.inequality, frozenset(use.p.items()), None if use.q is None else frozenset(use.q.items())


def _entries(space: Space, scalar: Scalar) -> Entries:
    """The coefficient of each gap, and of each product of two axes."""
    entries: Entries = defaultdict(fmpq)
    for c, u, v in scalar.products:
        left, right = ([space.centred[id(vector)].get(name, ZERO) for name in space.basis] for vector in (u, v))
        for (i, a), (j, b) in product(enumerate(left), enumerate(right)):
            if a and b:
                entries[min(i, j), max(i, j)] += c * a * b
    for c, query in scalar.gaps:
        entries[GAP, space.gaps.index(query)] += c
    return {entry: c for entry, c in entries.items() if c}


def _promising_zeros(
    columns: Sequence[Entries], samples: list[Values], size: int, sought: bool
) -> Iterator[list[Entry]]:
    """Entries, one for each weight, whose cancelling leaves a remainder that is not negative at any sample."""
    entries, count = sorted({entry for column in columns for entry in column}), len(columns) - 1
    movable = [j for j, entry in enumerate(entries) if any(entry in column for column in columns[1:])]
    if math.comb(len(movable), count) > _MOST_CHOICES:
        return
    choices = np.array(list(combinations(movable, count)), int).reshape(math.comb(len(movable), count), count)
    for values in samples:
        table = np.array([[float(constant(at(column.get(e, ZERO), values))) for column in columns] for e in entries])
        table /= np.abs(table).max(axis=0).clip(1e-300)
        matrices = table[choices, 1:]
        lengths = np.linalg.norm(matrices, axis=2).prod(axis=1)
        choices = choices[np.abs(np.linalg.det(matrices)) > 1e-12 * lengths]
        weights = np.linalg.solve(table[choices, 1:], table[choices, :1])[..., 0]
        rest = table[:, 0] - weights @ table[:, 1:].T
        rest[np.abs(rest) < _TOLERANCE * (np.abs(table[:, 0]) + np.abs(weights) @ np.abs(table[:, 1:]).T)] = 0
        signed = (weights > -_TOLERANCE).all(axis=1) & ((weights[:, -1] > _TOLERANCE) if sought else True)
        choices = choices[signed & _is_nonnegative(rest, entries, size)]
        if not len(choices):
            return
    yield from ([entries[j] for j in choice] for choice in choices)


def _is_nonnegative(remainders: np.ndarray, entries: Sequence[Entry], size: int) -> np.ndarray:
    gram, signs = np.zeros((len(remainders), size, size)), np.ones(len(remainders), bool)
    for (i, j), c in zip(entries, remainders.T, strict=True):
        if i == GAP:
            signs &= c >= 0
        else:
            gram[:, i, j] = gram[:, j, i] = c if i == j else c / 2
    lengths = np.sqrt(np.abs(np.einsum("nii->ni", gram))).clip(1e-30)
    return signs & (np.linalg.eigvalsh(gram / lengths[:, None] / lengths[..., None])[:, 0] > -1e-6)


def _with_remainder(frame: Frame, goal: Proof, claim: ClaimName, uses: list[Use], rest: Scalar) -> Proof | None:
    squares, granted = completed_squares(rest, frame.system), granted_label(frame)
    if squares is None or granted is None:
        return None
    gaps = [Use(c, granted, y.position, y.position) for y, c in rest.expand()[1].items() if isinstance(y, Query)]
    listed = [Squares(c, [vector]) for c, vector in squares]
    return replace(goal, uses={**goal.uses, claim: [*uses, *gaps]}, squares={**goal.squares, claim: listed})
