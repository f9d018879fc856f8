"""Tune the heavy ball for the best factor that can be proved, and compare it with Polyak's choice.

At L/μ = 25 Polyak's parameters are the best on quadratics, yet cycle for ever on some strongly convex functions.
The tuned method, with its gradient correction, contracts on all of them, by nearly (1 − sqrt(μ/L))² = 0.64 a step.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import discretize
import lyapunov


def main(output: Path) -> None:
    convex = lyapunov.StronglyConvex(mu=1, L=25)
    polyak = lyapunov.certify(discretize.heavy_ball(step=1 / 9, momentum=4 / 9), convex)
    tuned = lyapunov.tune(discretize.heavy_ball, convex, max_evaluations=200)
    print(polyak, tuned, sep="\n")

    trap, steps = polyak.counterexample, 60
    figure, ax = plt.subplots(layout="constrained")
    for label, run in {
        "Polyak": trap.run(steps),
        "tuned": discretize.run(tuned.method, trap.f, trap.x0, steps),
    }.items():
        ax.semilogy(np.sum(run.xs**2, axis=1), label=label)
    proof = lyapunov.certify(tuned.method, convex, factor=0.66)  # a little slack buys a much smaller constant
    ax.semilogy(proof.constant * proof.factor ** np.arange(steps + 1) * np.sum(trap.x0**2), "k--", label="proved bound")
    ax.set(
        xlabel="step", ylabel="squared distance to the minimiser", title="On the function that traps Polyak's method"
    )
    ax.legend()
    output.mkdir(parents=True, exist_ok=True)
    figure.savefig(output / "tuning.png", dpi=110)


if __name__ == "__main__":
    main(Path("output"))
