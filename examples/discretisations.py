"""One flow against its discretisations, and one iteration against its modified flows."""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt

import discretize
import flows
from discretize import schemes


def main(output: Path) -> None:
    f = flows.problems.sine_bowl()
    flow = flows.hessian_damped(alpha=1.0, beta=0.25)
    order = partial(discretize.convergence_order, f=f, x0=f.x0, t1=2)
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")

    for scheme in (schemes.explicit_euler, schemes.look_ahead, schemes.rk4):
        order(flow, scheme).plot(left, label=scheme.name)
    left.set_title("Schemes against the Hessian-damped flow")

    print(discretize.modified_flow(discretize.gradient_descent(0.1), order=2))
    for terms in (0, 1, 2):
        modified = partial(discretize.modified_flow, order=terms)
        order(flows.gradient_flow(), schemes.explicit_euler, against=modified).plot(right, label=f"order={terms}")
    right.set_title("Gradient descent against its modified flows")
    output.mkdir(exist_ok=True)
    figure.savefig(output / "discretisations.png", dpi=100)


if __name__ == "__main__":
    main(Path("output"))
