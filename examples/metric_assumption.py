"""Do L-BFGS and L-SR1 meet CEQN's assumption, (1 − α₋)B ⪯ ∇²f ⪯ (1 + α₊)B with θ ≥ 1 + α₊?

Run `python examples/metric_assumption.py OUTPUT [LIBSVM files]`. Without files it uses random data.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import discretize
import lyapunov
from flows.display.plotting import literal
from flows.problems import Problem, logistic_regression

MAX_STEPS = 150


def random_problem() -> Problem:
    random = np.random.default_rng(0)
    features = random.normal(size=(400, 30)) * np.geomspace(0.05, 1, 30)
    return logistic_regression(features, features @ random.normal(size=30) + random.logistic(size=400) > 0)


def main(output: Path, files: Sequence[Path] = ()) -> None:
    problems = {file.name: logistic_regression(file) for file in files} or {"random data": random_problem()}
    metrics = ["lbfgs", "lsr1", "sampled_lsr1"] if files else ["lbfgs", "lsr1"]
    figure = Figure(figsize=(4.2 * len(metrics), 3.1 * len(problems)), layout="constrained")
    panels = figure.subplots(len(problems), len(metrics), squeeze=False, sharey=True)
    for (name, problem), row in zip(problems.items(), panels, strict=True):
        x0 = np.ones_like(problem.x0)
        best = discretize.minimize(discretize.adaptive_ceqn(), problem, x0, gtol=1e-12)
        for metric, ax in zip(metrics, row, strict=True):
            run = discretize.run(discretize.adaptive_ceqn(metric), problem, x0, MAX_STEPS)
            audit = lyapunov.check(run, x_star=best.x).audit
            used = audit.informative
            medians = f"median α₊ {np.median(audit.alpha_plus[used]):.3g}, α₋ {np.median(audit.alpha_minus[used]):.3g}"
            print(f"{name}, {metric}: f − f* ends at {audit.gaps[-1]:.1e}; {medians}\n{audit}\n")
            audit.plot(ax).set_title(literal(f"{name}, {metric}"))
    figure.savefig(output / "metric_assumption.png", dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."), [Path(name) for name in sys.argv[2:]])
