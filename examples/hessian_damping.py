"""Hessian damping calms the steep direction of a valley and leaves the flat one alone."""

from pathlib import Path

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import flows


def oscillations(path: flows.Trajectory):
    rising = jnp.diff(path.values) > 0
    return jnp.sum(rising[1:] & ~rising[:-1] & (path.values[2:] > 1e-12))


def main(output: Path) -> None:
    f = flows.problems.quadratic([1, 50])
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    for beta in (0, 0.05):
        path = flows.simulate(flows.hessian_damped(alpha=1.0, beta=beta), f, f.x0, t1=12)
        path.plot(left, label=f"β = {beta}", linewidth=1)
        path.plot(middle, kind="convergence", label=f"β = {beta}")
    middle.legend()

    grid = {"alpha": np.linspace(0.2, 3, 40), "beta": np.linspace(0, 0.3, 40)}
    counts = flows.sweep(flows.hessian_damped(1, 0), f, f.x0, grid, t1=12, summary=oscillations)
    counts.plot(right, label="times that f turns upwards")
    print(counts)
    output.mkdir(exist_ok=True)
    figure.savefig(output / "hessian_damping.png", dpi=100)


if __name__ == "__main__":
    main(Path("output"))
