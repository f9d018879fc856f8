"""A strongly quasiconvex function for which no κ gives <∇f, x − x*> ≥ κ(f − f*) everywhere.

Every trajectory still decays, but the farther out it starts, the smaller the κ and the rate that it shows.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import flows
import lyapunov


def main(output: Path) -> None:
    f = flows.problems.no_global_kappa()
    flow = flows.hessian_damped(alpha=1.0, beta=0.5)
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    turns, kappas, rates = [1, 2, 4, 8], [], []
    for n in turns:
        path = flows.simulate(flow, f, [2 * np.pi * n], t1=20)
        report = lyapunov.check(path, x_star=f.x_star, function_class=lyapunov.StronglyQuasiconvex(f.gamma))
        path.plot(left, kind="convergence", label=f"x0 = {2 * n}π")
        kappas.append(report.observed.kappa)
        rates.append(report.rates.min())
        print(f"from {2 * n}π: {report.observed}")
    left.legend()
    right.loglog(2 * np.pi * np.array(turns), kappas, "o-", label="observed κ")
    right.loglog(2 * np.pi * np.array(turns), rates, "s-", label="slowest rate of the energy")
    right.set_xticks(2 * np.pi * np.array(turns), [f"{2 * n}π" for n in turns])
    right.set_xticks([], minor=True)
    right.set_xlabel("x0")
    right.legend()
    output.mkdir(exist_ok=True)
    figure.savefig(output / "no_global_kappa.png", dpi=100)


if __name__ == "__main__":
    main(Path("output"))
