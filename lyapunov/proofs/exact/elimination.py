"""Exact Gauss–Jordan elimination on sparse rows."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from ..kernel.coefficients import ONE, Coefficient

Key = TypeVar("Key", bound=Hashable)


def echelon(rows: Iterable[Mapping[Key, Coefficient]], rank: Callable[[Key], int]) -> dict[Key, dict[Key, Coefficient]]:
    """The rows of the reduced echelon form, by their pivots. A key of low rank becomes a pivot if it can."""
    found: dict[Key, dict[Key, Coefficient]] = {}
    for given in rows:
        row = {key: c for key, c in given.items() if c}
        for key in [key for key in row if key in found]:
            _subtract(row, row[key], found[key])
        if not row:
            continue
        pivot = min(row, key=rank)
        if (size := row[pivot]) != ONE:
            row = {key: c / size for key, c in row.items()}
        for other in found.values():
            if pivot in other:
                _subtract(other, other[pivot], row)
        found[pivot] = row
    return dict(sorted(found.items(), key=lambda item: rank(item[0])))


def _subtract(row: dict[Key, Coefficient], weight: Coefficient, other: Mapping[Key, Coefficient]) -> None:
    for key, c in other.items():
        if value := (row[key] - weight * c if key in row else -weight * c):
            row[key] = value
        else:
            del row[key]


def solutions(rows: Iterable[Mapping[Key, Coefficient]], keys: Sequence[Key]) -> dict[Key, dict[Key, Coefficient]]:
    """For each free key, the solution of "every row is 0" in which it is 1 and the other free keys are 0.

    Late keys stay free if they can.
    """
    solved = echelon(rows, {key: i for i, key in enumerate(keys)}.__getitem__)
    found: dict[Key, dict[Key, Coefficient]] = {key: {key: ONE} for key in keys if key not in solved}
    for pivot, row in solved.items():
        for key, c in row.items():
            if key != pivot:
                found[key][pivot] = -c
    return found
