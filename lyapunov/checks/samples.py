"""The points at which a trajectory is judged."""

from typing import NamedTuple, Self

import numpy as np

from flows.trajectory import Origin


class Samples(NamedTuple):
    """The times `ts` of the states in `origin`, which took so many `steps` of the method or the solver."""

    ts: np.ndarray
    origin: Origin
    steps: int

    @property
    def points(self) -> np.ndarray:
        return next(iter(self.origin.states.values()))

    def filled_in(self) -> Self | None:
        """With the states that a flow's solver passed between these. None if it passed none that would add much."""
        batches = [] if self.origin.between is None else list(self.origin.between())
        if not batches:
            return None
        times, states = zip((self.ts, tuple(self.origin.states.values())), *batches, strict=True)
        ts, order = np.unique(np.concatenate(times), return_index=True)
        columns = [np.concatenate(parts)[order] for parts in zip(*states, strict=True)]
        origin = self.origin._replace(states=dict(zip(self.origin.states, columns, strict=True)), between=None)
        return self._replace(ts=ts, origin=origin)
