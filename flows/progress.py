"""A progress bar for long work."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(iterable: Iterable[Any] | None = None, total: int | None = None, description: str = "") -> tqdm:
    """A bar that appears after a second of work, and only on a terminal."""
    return tqdm(iterable, total=total, desc=description, disable=None, delay=1.0, leave=False)
