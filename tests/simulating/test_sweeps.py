import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from closed_forms import bowl, damped_oscillator, inertial_loop

import discretize
import flows
from flows import Status, sweep

FLOW = flows.hessian_damped(1, 0.25)


def last_point(trajectory):
    return trajectory.x


def test_a_grid_of_flows_and_starts_matches_the_closed_form_and_new_numbers_compile_nothing(compilations):
    def run(alphas, flow, t1):
        grid = {"alpha": alphas, "x0": [[1, 1], [2, -1], [0, 3]]}
        return sweep(flow, bowl, [0, 0], grid, ts=[t1], args=np.array([1.0, 9.0]), summary=last_point)

    result = run([0.5, 2], FLOW, 3.0)
    assert list(result.axes) == ["alpha", "x0"] and result.values.shape == (2, 3, 2) and result.success.all()
    for i, alpha in enumerate([0.5, 2]):
        np.testing.assert_allclose(
            result.values[i], damped_oscillator([1, 9], alpha, 0.25, [3]) * result.axes["x0"], atol=1e-8
        )
    with compilations() as seen:
        again = run([1, 3], flows.hessian_damped(7, 0.5), 2.0)
    assert not seen
    np.testing.assert_allclose(again.values[1, 0], damped_oscillator([1, 9], 3, 0.5, [2])[0], atol=1e-8)


@pytest.mark.parametrize("lanes", [1, 4])
def test_stiff_and_diverging_members_spoil_no_others(lanes, monkeypatch):
    monkeypatch.setattr("flows.sweeps.sweeping._lanes", lambda *_, **__: lanes)  # 4 is how an accelerator works
    result = sweep(FLOW, bowl, [1.0], {"beta": [0.01, 1e4, -1, 0.02, 0.03]}, t1=2, args=100.0)
    assert result.status.tolist() == [Status.FINISHED] * 2 + [Status.DIVERGED] + [Status.FINISHED] * 2
    assert result.values.mask.tolist() == [False, False, True, False, False]
    exact = [50 * damped_oscillator([100], 1, beta, [2])[0, 0] ** 2 for beta in (0.01, 1e4, 0.02, 0.03)]
    np.testing.assert_allclose(result.values.compressed(), exact, rtol=1e-6)
    assert result.best == {"beta": [0.01, 1e4, 0.02, 0.03][np.argmin(exact)]}


def test_runs_over_many_chunks_match_a_loop_and_plot():
    steps, momenta = np.linspace(0.05, 5, 101), np.linspace(0, 0.9, 50)
    result = sweep(discretize.heavy_ball(1, 0), bowl, 1.0, {"step": steps, "momentum": momenta}, steps=60)
    with np.errstate(over="ignore"):
        loop = inertial_loop(lambda p: p, np.ones((101, 50)), 60, steps[:, None], momenta) ** 2 / 2
    assert np.array_equal(result.success, loop.max(axis=0) < 1e30) and not result.success.all()
    np.testing.assert_allclose(result.values.compressed(), loop[-1][result.success], rtol=1e-6, atol=1e-25)
    ax = result.plot(norm="log")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("step", "momentum")
    assert "101 step × 50 momentum" in repr(result)


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"gamma": [1]}, "no parameter 'gamma'"),
        ({"alpha": []}, "at least one value"),
        ({"alpha": 1.0}, "must be a list"),
        ({"alpha": [1, np.nan]}, "alpha must be finite"),
        ({"x0": [[1, 2]]}, "shape of x0"),
        ({"alpha": np.ones(20_000), "beta": np.ones(20_000)}, "limit"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(ValueError, match=message):
        sweep(FLOW, bowl, 1.0, grid, t1=1)


WORKER = """
import sys, jax, numpy as np
output, devices, *cluster = sys.argv[1:]
jax.config.update("jax_num_cpu_devices", int(devices))
if cluster:
    jax.distributed.initialize(cluster[0], 2, int(cluster[1]), coordinator_bind_address=cluster[0])
assert jax.device_count() == 4 or devices == "1"
import flows
from closed_forms import wavy
grid = {"alpha": [-100, *np.linspace(0.1, 1, 1400)], "beta": [0, 0.1, 0.2]}
result = flows.sweep(flows.hessian_damped(1, 0), wavy, [3.0], grid, t1=4, max_steps=500, solver="explicit")
np.savez(output, values=result.values.filled(-1), codes=result.codes)
"""


def test_several_devices_and_two_processes_give_the_serial_result(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env |= {"JAX_PLATFORMS": "cpu", "PYTHONPATH": str(Path(__file__).parents[1])}
    jobs = {"serial": ["1"], "devices": ["4"], "first": ["2", address, "0"], "second": ["2", address, "1"]}
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER, tmp_path / name, *rest], env=env) for name, rest in jobs.items()
    ]
    try:
        assert [worker.wait(timeout=240) for worker in workers] == [0] * 4
    finally:
        for worker in workers:
            worker.kill()
    serial, *others = (np.load(tmp_path / f"{name}.npz") for name in jobs)
    assert len(set(serial["codes"].flat)) > 1
    for other in others:
        assert np.array_equal(other["codes"], serial["codes"])
        np.testing.assert_allclose(other["values"], serial["values"], rtol=0, atol=1e-10)


def test_a_process_ends_cleanly_after_an_interrupted_sweep():
    script = """
import flows, numpy, tqdm
def interrupt(bar, members):
    if members:
        raise KeyboardInterrupt
tqdm.tqdm.update = interrupt
try:
    flows.sweep(flows.heavy_ball(0), lambda x: x**2, 1.0, {"alpha": numpy.linspace(0, 1e-6, 10**4)}, t1=1e4)
except KeyboardInterrupt:
    print("interrupted")
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert (ended.returncode, ended.stdout) == (0, "interrupted\n")
