"""Does the arc help? Each variant and the straight path share their direction, their search and their starts.

Run `python examples/arc_ablation.py OUTPUT [LIBSVM files]`. With files, it adds them and three more test functions.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import discretize
from flows import problems
from flows.display.plotting import literal

STARTS, GTOL = 20, 1e-6
VARIANTS = {
    "difference": discretize.arc_bfgs(),
    "difference, clip 0.5": discretize.arc_bfgs(clip=0.5),
    "newton": discretize.arc_bfgs(estimate="newton"),
    "safeguarded": discretize.arc_bfgs(when="safeguarded"),
}


def ring(x):
    """A narrow circular valley: the shape that an arc should suit best."""
    return 1e4 * (jnp.sum(x**2) - 1) ** 2 - x[0]


def solve(method, f, starts):
    """For each start: the evaluations, the steps, and the steps that bent."""
    counts = []
    for x0 in starts:
        result = discretize.minimize(method, f, x0, GTOL)
        if not result.success:
            raise RuntimeError(f"{method} ended with: {result.status}")
        bent = discretize.run(method, f, x0, result.steps).details["bent"]
        counts.append((result.evaluations, result.steps, bent.sum()))
    return np.array(counts).T


def main(output: Path, files: Sequence[Path] = ()) -> None:
    cases = {"Rosenbrock, n = 2": (problems.rosenbrock(), 2)}
    if files:
        cases |= {"Rosenbrock, n = 20": (problems.rosenbrock(20), 20), "ring": (ring, 2)}
        cases["log-sum-exp"] = problems.log_sum_exp(30, 100, smoothing=0.05), 30
    for file in files:
        problem = problems.logistic_regression(file)
        cases[file.name] = problem, problem.x0.size
    figure = Figure(figsize=(11, 1.6 + 0.55 * len(cases)), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for row, (name, (f, size)) in enumerate(cases.items()):
        starts = np.random.default_rng(0).normal(size=(STARTS, size))
        straight = solve(discretize.robust_bfgs(), f, starts)
        for index, (label, method) in enumerate(VARIANTS.items()):
            counts, height = solve(method, f, starts), row + 0.17 * (index - 1.5)
            logs, share = np.log(counts[:2] / straight[:2]), counts[2].sum() / counts[1].sum()
            ratios, margins = np.exp(logs.mean(axis=1)), 2 * logs.std(axis=1, ddof=1) / np.sqrt(STARTS)
            for ax, ratio, margin in zip(panels[:2], ratios, margins, strict=True):
                ax.errorbar(ratio, height, xerr=ratio * margin, fmt="o", markersize=4, color=f"C{index}")
            panels[2].plot(share, height, "o", markersize=4, color=f"C{index}", label=label if row == 0 else None)
            costs = f"evaluations ×{ratios[0]:.2f} ± {margins[0]:.0%}, steps ×{ratios[1]:.2f}"
            print(f"{name}, {label}: {costs}, {share:.0%} bent", flush=True)
    for ax, what in zip(panels[:2], ("evaluations", "steps"), strict=True):
        ax.axvline(1, color="0.5", linewidth=0.8)
        ax.set_xlabel(f"{what}, arc over straight path")
    panels[2].set(xlabel="share of steps that bent", xlim=(-0.05, 1.05), ylim=(len(cases) - 0.5, -0.5))
    panels[0].set_yticks(range(len(cases)), map(literal, cases))
    figure.legend(loc="outside upper center", ncols=len(VARIANTS), frameon=False)
    figure.savefig(output / "arc_ablation.png", dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."), [Path(name) for name in sys.argv[2:]])
