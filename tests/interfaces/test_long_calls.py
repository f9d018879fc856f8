"""Long calls run in slices, show progress and stop on Ctrl-C."""

import io
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
from closed_forms import wavy

from discretize import arc_bfgs, heavy_ball, minimize, run
from flows.display.progress import progress
from flows.numeric import slices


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
        assert bool(bar.disable) == hidden
        assert list(bar) == [0, 1, 2]
        with slices.Slices("test", total=10) as pace:
            assert pace.next_budget(8) == 2


def outcomes():
    ball, search = heavy_ball(0.05, 0.5), arc_bfgs()
    runs = [
        run(ball, wavy, [3, 1], 50),
        run(ball, wavy, [3, 1], 50, every=7, keep=jnp.sum),
        run(heavy_ball(3, 0.0), wavy, [3, 1], 500),
        run(search, wavy, [3, 1], 12),
    ]
    ends = [minimize(search, wavy, [3, 1]), minimize(ball, wavy, [3, 1], max_steps=30)]
    return [np.asarray(leaf) for leaf in jax.tree.leaves((runs, ends))]


def test_where_slices_end_changes_no_result(monkeypatch):
    whole = outcomes()
    monkeypatch.setattr(slices, "_FIRST_SECONDS", 0)
    jax.clear_caches()
    try:
        sliced = outcomes()
        monkeypatch.setattr(slices.Slices, "next_budget", lambda *_: 3)
        for expected, first, second in zip(whole, sliced, outcomes(), strict=True):
            np.testing.assert_array_equal(first, second)
            np.testing.assert_allclose(first, expected, rtol=1e-9, atol=1e-12)
    finally:
        jax.clear_caches()  # they hold the first budget of one step


ENDLESS = """
import os, signal, threading
import jax, jax.numpy as jnp, numpy as np
from discretize import heavy_ball, minimize, run

signal.signal(signal.SIGINT, signal.default_int_handler)
undamped, data = heavy_ball(1e-3, 1), np.random.default_rng(0).normal(size=(2000, 1000)) / 50
calls = [
    lambda steps: run(undamped, lambda z: jnp.sum(jnp.cosh(z)), np.ones(500), steps, every=10**6),
    lambda steps: minimize(undamped, lambda z: jnp.sum((data @ z) ** 2), np.ones(1000), 0, steps),
]
for call in calls:
    try:
        threading.Timer(3, os.kill, (os.getpid(), signal.SIGINT)).start()
        call(2 * 10**9)
    except KeyboardInterrupt:
        print("stopped")
"""


def test_ctrl_c_stops_calls_that_would_take_hours():
    done = subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["stopped"] * 2, done.stderr
