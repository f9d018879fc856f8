"""Time and memory at ten times the dimension, the steps or the members. The peer is ten times the smaller job."""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np

import discretize
import flows
import lyapunov

from .harness import Row, peak_mb, side_by_side

FLOW, METHOD = flows.hessian_damped(1, 0.05), discretize.heavy_ball(0.01, 0.9, 0.002)


def _bowl(n: int) -> flows.problems.Problem:
    return flows.problems.quadratic(np.resize(np.linspace(1, 20, 100), n))


def _job(name: str, size: int):
    bowl = _bowl(size if name.endswith("dimension") else 2 if name.endswith("members") else 100)
    if name == "simulate, dimension":
        return lambda: flows.simulate(FLOW, bowl, bowl.x0, ts=np.linspace(0, 5, 11))
    if name == "run, dimension":
        return lambda: discretize.run(METHOD, bowl, bowl.x0, 100)
    if name == "minimize, dimension":
        return lambda: discretize.minimize(discretize.adaptive_ceqn(), bowl, bowl.x0)
    if name == "run, steps":
        return lambda: discretize.run(METHOD.with_params(momentum=1, correction=0), bowl, bowl.x0, size)
    if name == "check, steps":
        run = discretize.run(METHOD.with_params(momentum=1, correction=0), bowl, bowl.x0, size)
        return lambda: lyapunov.check(run, x_star=bowl.x_star)
    grid = {"alpha": np.linspace(0.5, 3, 1000), "beta": np.linspace(0, 0.1, size // 1000)}
    return lambda: flows.sweep(FLOW, bowl, bowl.x0, grid, t1=2)


SIZES = {
    "simulate, dimension": 10**5,
    "run, dimension": 10**5,
    "minimize, dimension": 10**5,
    "run, steps": 10**5,
    "check, steps": 10**4,
    "sweep, members": 10**5,
}


def _measure(name: str, size: int) -> tuple[float, float]:
    """In a process of its own, so that the peak is this job's."""
    output = subprocess.run([sys.executable, "-m", __name__, name, str(size)], check=True, capture_output=True).stdout
    seconds, megabytes = map(float, output.split())
    return seconds, megabytes


def rows() -> Iterator[Row]:
    for name, size in SIZES.items():
        (small, small_mb), (large, large_mb) = _measure(name, size), _measure(name, 10 * size)
        verb, axis = name.split(", ")
        note = f"{large / small:.1f}× the time, {large_mb / small_mb:.1f}× the memory"
        yield Row(
            verb,
            f"{axis} {10 * size:,}",
            f"10 × {size:,}",
            (large, 10 * small),
            note=note,
            group="scaling",
            peak_mb=large_mb,
        )


if __name__ == "__main__":
    call = _job(sys.argv[1], int(sys.argv[2]))
    call()
    print(side_by_side(call, budget=2)[0], peak_mb())
