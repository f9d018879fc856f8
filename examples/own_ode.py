"""Your own ODE, through to a proof: a ball that feels the gradient a little ahead of itself."""

from pathlib import Path

import matplotlib.pyplot as plt
import sympy

import discretize
import flows
import lyapunov
from flows import grad, t, x


def main(output: Path) -> None:
    a, b = sympy.symbols("a b", positive=True)
    flow = flows.Flow(x.diff(t, 2) + a * x.diff(t) + grad(x + b * x.diff(t)), params={a: 1.5, b: 0.25}, name="look_out")
    method = discretize.derive(flow, discretize.schemes.implicit_friction, h=0.3)
    convex = lyapunov.StronglyConvex(mu=1, L=10)
    f = flows.problems.quadratic([1, 3, 10], seed=0)

    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    trajectories = flows.simulate(flow, f, f.x0, t1=12), discretize.run(method, f, f.x0, steps=40)
    for ax, system, trajectory in zip(axes, (flow, method), trajectories, strict=True):
        proof = lyapunov.assert_contracts(system, convex)
        print(system, proof, sep="\n", end="\n\n")
        lyapunov.assert_contracts(trajectory, proof.energy, factor=proof.factor).plot(ax)
        ax.set_title(system.name)
    output.mkdir(exist_ok=True)
    (output / "own_ode.tex").write_text(proof.latex(), encoding="utf-8")
    figure.savefig(output / "own_ode.png", dpi=100)


if __name__ == "__main__":
    main(Path("output"))
