"""The states between a path's saved times, from taking the solver's steps again with the code that is compiled."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..status import Status
from .field import Field
from .from_python import first_progress, take_slice
from .settings import Settings
from .solvers.choosing import Choice

_PER_STEP = 2
_MOST_TIMES = 2**18
_MOST_NUMBERS = 2**25


class _Stretch(NamedTuple):
    """A few steps in a row, with what it takes to repeat them."""

    solver: Choice
    progress: np.ndarray | None
    start: float
    end: float


@dataclass(frozen=True, eq=False)
class Retracing:
    """An integration from plain Python that saved the times `ts` and tried so many `steps`."""

    system: Field
    settings: Settings
    solver: Choice
    room: int  # the number of save times that its code was compiled for
    ts: np.ndarray
    steps: int

    def __call__(self) -> Iterator[tuple[np.ndarray, tuple[np.ndarray, ...]]]:
        """Batches of times and states, wherever the saved times are sparse beside the solver's steps."""
        # Steps change their length gradually, except that one between two switches may be as short as it likes.
        stride = 1 if self.system.pieces.switches else max(8, self.steps // 250)
        most = min(_MOST_TIMES, _MOST_NUMBERS // self.system.x0.size)
        count = int(np.clip(most * stride // max(self.steps, 1), 1, _PER_STEP * stride))
        for stretch in self._stretches(stride):
            times = self._missing(stretch, count)
            for first in range(0, len(times), self.room):
                batch = times[first : first + self.room]
                path, _ = take_slice(
                    self.system, self.settings, stretch.solver, stretch.progress, batch, self.room, stride
                )
                yield np.array(path.ts), tuple(map(np.array, path.ys))

    def _stretches(self, stride: int) -> Iterator[_Stretch]:
        solver, progress, start = self.solver, first_progress(self.system, self.solver), float(self.settings.t0)
        while start < self.ts[-1]:
            path, reached = take_slice(self.system, self.settings, solver, progress, np.empty(0), self.room, stride)
            if reached[0] > start:
                yield _Stretch(solver, progress, start, float(reached[0]))
            progress, start, code = reached, float(reached[0]), path.outcome[1]
            if code == Status.STIFF.code:
                solver = "stiff"
            elif code != Status.RUNNING.code:
                return

    def _missing(self, stretch: _Stretch, count: int) -> np.ndarray:
        """Of `count` even times in the stretch, those that have no saved time within half their spacing."""
        spacing = (stretch.end - stretch.start) / count
        times = stretch.start + spacing * (np.arange(count) + 0.5)
        times = times[(self.ts[0] < times) & (times < self.ts[-1])]
        later = np.searchsorted(self.ts, times)
        return times[np.minimum(self.ts[later] - times, times - self.ts[later - 1]) > spacing / 2]
