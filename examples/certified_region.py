"""Where do the heavy ball and Nesterov's method contract on every strongly quasiconvex function?

The class is that of f = x² + 2 sin²x, with γ = 1/2 and L = 6. Each cell is an exact proof, a counterexample or
neither. The outlines show where the conditions of Theorems 13 and 17 hold.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import discretize
import lyapunov


def main(output: Path) -> None:
    nonconvex = lyapunov.StronglyQuasiconvex(gamma=0.5, L=6)
    steps = np.geomspace(0.002, 0.6, 10)
    # Theorem 17 allows very little momentum, so its axis is logarithmic.
    momenta = {discretize.heavy_ball: np.linspace(0.05, 0.95, 8), discretize.nesterov: np.geomspace(0.003, 0.9, 8)}
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
    for family, ax in zip(momenta, axes, strict=True):
        region = lyapunov.region(family, nonconvex, step=steps, momentum=momenta[family])
        region.plot(ax).set_title(family.__name__)
        covered = ", ".join(f"{name} covers {cells.sum()}" for name, cells in region.theorems().items())
        print(f"{family.__name__}: {region}; {covered}")
    figure.suptitle(repr(nonconvex))
    output.mkdir(parents=True, exist_ok=True)
    figure.savefig(output / "certified_region.png", dpi=110)


if __name__ == "__main__":
    main(Path("output"))
