"""The library under the caller's JAX settings, devices, signals and plot styles."""

import io
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from closed_forms import bowl

import discretize
import flows

HALF = discretize.gradient_descent(0.5)
G = flows.gradient_flow()


def python(script):
    env = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(Path(__file__).parents[2])}
    return subprocess.Popen([sys.executable, "-c", script], env=env, stdout=subprocess.PIPE, text=True)


SHARDED = """
import contextlib, jax
jax.config.update("jax_num_cpu_devices", 2)
import numpy as np, discretize, flows
from jax.sharding import AxisType, NamedSharding, PartitionSpec

def f(z, centres):
    return ((z - centres) ** 2).mean() / 2

def swept(centres):
    grid, half = {"step": [0.1, 0.5, 1]}, discretize.gradient_descent(0.5)
    ends = flows.sweep(half, f, 0.0, grid, steps=1, args=centres, summary=lambda member: member.x).values
    np.testing.assert_allclose(ends, [0.15, 0.75, 1.5])

swept(jax.device_put(np.arange(4.0), jax.devices()[1]))
for kind, inside in [(AxisType.Auto, True), (AxisType.Explicit, True), (AxisType.Explicit, False)]:
    mesh = jax.make_mesh((2,), ("rows",), (kind,))
    centres = jax.device_put(np.arange(4.0), NamedSharding(mesh, PartitionSpec("rows")))
    with jax.set_mesh(mesh) if inside else contextlib.nullcontext():
        swept(centres)
        assert discretize.run(discretize.gradient_descent(0.5), f, 0.0, 1, args=centres).x == 0.75
        assert discretize.minimize(discretize.gradient_descent(1), f, 0.0, args=centres).x == 1.5
        end = flows.simulate(flows.gradient_flow(), f, 0.0, 1, args=centres).x
        np.testing.assert_allclose(end, 1.5 * (1 - np.exp(-1)))
print("agreed")
"""


def test_arguments_on_other_devices_or_sharded_over_a_mesh():
    assert python(SHARDED).communicate(timeout=300)[0] == "agreed\n"


def test_a_sweep_sees_the_callers_jax_settings():
    def f(z):
        operations = str(jax.make_jaxpr(jnp.dot)(z, z))
        return z @ z * (1 if "HIGHEST" in operations else 0.5)

    def value():
        return flows.sweep(HALF, f, [1.0, 1.0], {"step": [0.1, 0.2]}, steps=0).values[0]

    assert value() == 1
    with jax.default_matmul_precision("highest"):
        assert value() == 2
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank_promotion"):
        flows.sweep(HALF, bowl, [1.0], {"step": [0.1]}, steps=1, summary=lambda member: member.xs + member.x)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the system has no CPU affinity")
def test_a_sweep_uses_no_more_threads_than_the_affinity_allows(monkeypatch):
    started, start, allowed = [], threading.Thread.start, os.sched_getaffinity(0)
    grid = {"step": np.linspace(0, 1, 1000)}
    flows.sweep(HALF, bowl, 1.0, grid, steps=1)  # JAX's own threads should not inherit the affinity
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))
    os.sched_setaffinity(0, {min(allowed)})
    try:
        swept = flows.sweep(HALF, bowl, 1.0, grid, steps=1)
    finally:
        os.sched_setaffinity(0, allowed)
    assert len(started) == 1
    np.testing.assert_allclose(swept.values, (1 - grid["step"]) ** 2 / 2, atol=1e-15)


# A member would take hours, so the script ends only if nothing waits for one.
ENDLESS = """
import threading, time, jax.numpy as jnp, discretize, flows

def announce():
    while not any(thread.name.endswith("(work)") for thread in threading.enumerate()):
        time.sleep(0.05)
    time.sleep(0.3)
    print("running", flush=True)

threading.Thread(target=announce, daemon=True).start()
f, method = lambda z: jnp.sum(jnp.sin(z)), discretize.gradient_descent(1)
try:
    flows.sweep(method, f, jnp.ones(4000), {"step": [0.1, 0.2, 0.3]}, steps=10**9)
except KeyboardInterrupt:
    print(discretize.run(method, lambda z: z**2 / 4, 1.0, 1).x, flush=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="it sends a POSIX signal")
def test_ctrl_c_ends_a_sweep_of_slow_members_and_leaves_the_library_usable():
    process = python("import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + ENDLESS)
    try:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "0.5\n" and process.returncode == 0
    finally:
        process.kill()


def test_a_sweep_shows_its_progress_while_a_member_is_still_running(monkeypatch):
    shown = threading.Event()

    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "sweep" in text and "0/1" in text:
                shown.set()
            return super().write(text)

    def summary(member):
        return jax.pure_callback(lambda _: np.bool_(shown.wait(30)), jax.ShapeDtypeStruct((), bool), member.x)

    monkeypatch.setattr(sys, "stderr", Terminal())
    assert flows.sweep(HALF, bowl, 1.0, {"step": [0.5]}, steps=1, summary=summary).values[0]


def test_everything_works_with_jit_disabled():
    with jax.disable_jit():
        assert flows.simulate(G, bowl, 1.0, 1).x == pytest.approx(np.exp(-1))
        assert discretize.run(HALF, bowl, 1.0, 2).x == 0.25
        assert discretize.minimize(HALF, bowl, 1.0).success
        assert flows.sweep(HALF, bowl, 1.0, {"step": [0.5]}, steps=1).values[0] == 0.125
        assert jax.grad(lambda start: discretize.run(HALF, bowl, start, 2).x)(1.0) == 0.25
        assert jax.config.jax_disable_jit


@pytest.mark.parametrize("kind", ["coordinates", "path", "convergence"])
def test_plots_take_matplotlibs_short_names_and_any_label(kind):
    run = discretize.run(HALF, bowl, [1.0, 2.0], 3)
    line = run.plot(kind=kind, lw=2, ms=7, c="red", label=3).lines[0]
    assert (line.get_linewidth(), line.get_markersize(), line.get_color(), line.get_label()) == (2, 7, "red", "3")
    assert run.plot(kind=kind, label=None).get_legend_handles_labels() == ([], [])


def test_a_sweep_plots_without_a_label():
    ax = flows.sweep(HALF, bowl, 1.0, {"step": [0.5, 0.25]}, steps=1).plot(lw=2, label=None)
    assert ax.get_ylabel() == "" and ax.lines[0].get_linewidth() == 2
