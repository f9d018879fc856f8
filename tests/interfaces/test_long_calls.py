"""Long calls run in slices, show progress and stop on Ctrl-C."""

import io
import sys

import jax
import jax.numpy as jnp
import numpy as np

from flows import slices
from flows.progress import progress


def test_the_first_budget_falls_with_the_work_in_a_step():
    def budget(function, *shape):
        return slices.first_budget(slices.cost(function, jax.ShapeDtypeStruct(shape, np.float32)))

    assert budget(lambda z: jnp.sum(z**2), 2) > 10**6
    assert budget(lambda z: z @ z, 3000, 3000) == 1
    assert budget(jnp.linalg.cholesky, 3000, 3000) == 1
    assert budget(lambda z: jax.lax.fori_loop(0, 10**8, lambda _, y: jnp.sin(y), z), 2) == 1
    assert budget(lambda z: jax.pure_callback(np.sin, z, z), 2) == 1


def test_budgets_settle_at_a_fraction_of_a_second(monkeypatch):
    for seconds_per_step, settled in [(1e-6, 300_000), (1e-2, 30), (5.0, 1)]:
        steps = 100
        monkeypatch.setattr(slices.time, "perf_counter", lambda: steps * seconds_per_step)  # noqa: B023
        with slices.Slices("test") as pace:
            for _ in range(10):
                steps += (budget := pace.next_budget(steps))
        assert abs(budget - settled) <= 1


def test_a_bar_needs_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    for stream, hidden in [(None, True), (io.StringIO(), True), (Terminal(), False)]:
        monkeypatch.setattr(sys, "stderr", stream)
        bar = progress(range(3))
        assert bar.disable == hidden
        assert list(bar) == [0, 1, 2]
        with slices.Slices("test", total=10) as pace:
            assert pace.next_budget(8) == 2
