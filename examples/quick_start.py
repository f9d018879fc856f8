"""A flow, the iteration derived from it, and the distance between the two."""

from pathlib import Path

import matplotlib.pyplot as plt

import discretize
import flows


def main(output: Path) -> None:
    f = flows.problems.quadratic([1, 10], seed=2)
    flow = flows.hessian_damped(alpha=1.0, beta=0.05)
    method = discretize.derive(flow, discretize.schemes.semi_implicit, h=0.1)
    gap = discretize.compare(method, f, f.x0, steps=120)
    print(method.derivation, gap, sep="\n")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    flows.simulate(flow, f, f.x0, t1=12).plot(left, label="flow")
    gap.run.plot(left, label="iterates", linestyle="none")
    left.legend()
    gap.plot(right)
    output.mkdir(exist_ok=True)
    figure.savefig(output / "quick_start.png", dpi=100)


if __name__ == "__main__":
    main(Path("output"))
