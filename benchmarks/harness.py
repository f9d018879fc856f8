"""Timing two implementations side by side, and the rows of the table."""

import math
import re
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Row:
    """One comparison. Times are seconds, and each pair is (ours, the peer's). Some rows have no peer."""

    verb: str
    case: str
    peer: str
    warm: tuple[float, float | None]
    cold: tuple[float, float] | None = None
    error: tuple[float, float] | None = None
    note: str = ""
    group: str = ""  # rows of one group are summarised by the geometric mean of their ratios
    peak_mb: float | None = None  # filled in by the driver

    @property
    def ratio(self) -> float:
        """How many times faster we are, warm."""
        return math.nan if self.warm[1] is None else self.warm[1] / self.warm[0]


def once(call: Callable[[], Any]) -> tuple[float, Any]:
    """The time of one call, and its result. The call must wait for its own result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def side_by_side(*calls: Callable[[], Any], budget: float = 0.5, most: int = 200) -> list[float]:
    """The median time of each call. They take turns, so that a busy machine slows all alike."""
    times: list[list[float]] = [[] for _ in calls]
    deadline = time.perf_counter() + budget
    while not times[0] or (time.perf_counter() < deadline and len(times[0]) < most):
        for call, record in zip(calls, times, strict=True):
            record.append(once(call)[0])
    return [statistics.median(record) for record in times]


def geometric_mean(ratios: Iterable[float]) -> float:
    return statistics.geometric_mean(ratios)


def peak_mb() -> float:
    """The most memory that this process has held since the last call. It reads Linux's /proc."""
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    Path("/proc/self/clear_refs").write_text("5")
    return int(peak) / 1024
