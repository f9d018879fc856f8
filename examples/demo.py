"""The whole chain on f(x) = x² + 2 sin²x, Example 20 of Hadjisavvas, Lara, Marcavillaca and Vuong."""

from pathlib import Path

import matplotlib.pyplot as plt

import discretize
import flows
import lyapunov


def main(output: Path) -> None:
    f = flows.problems.sine_bowl()
    nonconvex = lyapunov.StronglyQuasiconvex(gamma=f.gamma, L=f.L)
    damped = discretize.heavy_ball(step=1 / 24, momentum=0.8, correction=0.05)
    cautious = discretize.heavy_ball(step=0.05, momentum=0.2, correction=0.01)
    print(f"The flow\n{damped.flow}\n\nThe iteration derived from it\n{damped}")

    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    middle.sharey(left)
    for ax, method, title in ((left, damped.with_params(correction=0), "without"), (middle, damped, "with")):
        gap = discretize.compare(method, f, f.x0, steps=70)
        flows.simulate(method.flow, f, f.x0, t1=gap.ts[-1]).plot(ax, label="flow")
        gap.run.plot(ax, label="iterates", linestyle="none", markersize=6)
        ax.set_title(f"Heavy ball {title} Hessian damping")
        ax.legend()
        print(f"\n{title.capitalize()} Hessian damping: {gap}")

    for method in (damped, cautious):
        bound = lyapunov.theorem(method, nonconvex)
        numbers = ", ".join(f"{name} = {value:.4g}" for name, value in method.params.items())
        run = discretize.run(method, f, f.x0, steps=70)
        print(f"\nAt {numbers}\n{bound}\n{lyapunov.check(run, bound.energy, x_star=f.x_star, factor=bound.factor)}")

    proof = lyapunov.certify(damped, nonconvex)
    report = lyapunov.assert_contracts(discretize.run(damped, f, f.x0, steps=70), proof.energy, factor=proof.factor)
    report.plot(right, label="energy along the run")
    right.set_title("The proved energy against its bound")
    output.mkdir(exist_ok=True)
    figure.savefig(output / "demo.png", dpi=110)
    proof.save(output / "demo_proof.json")
    print(f"\nSaved demo.png and demo_proof.json in {output}/")
    print(f"\nTheorem 13 does not cover the first method, but a proof for its whole class exists.\n{proof}")


if __name__ == "__main__":
    main(Path("output"))
