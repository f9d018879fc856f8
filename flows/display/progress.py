"""A progress bar for long work."""

import sys
from collections.abc import Iterable

from tqdm import tqdm


def progress(iterable: Iterable[object] | None = None, total: float | None = None, description: str = "") -> tqdm:
    """A bar that appears after a second of work, and only on a terminal."""
    disable = True if sys.stderr is None else None  # None leaves it to tqdm, which asks whether stderr is a terminal
    return tqdm(
        iterable,
        total=total,
        desc=description,
        unit_scale=isinstance(total, float),
        disable=disable,
        delay=1.0,
        leave=False,
    )
