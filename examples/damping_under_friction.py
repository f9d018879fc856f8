"""Under friction 4/t, Hessian damping keeps the bound on f − f*, adds one on the gradients, and saves the iteration."""

from pathlib import Path

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import discretize
import flows
import lyapunov
from discretize import k, xs
from flows import gap, grad, norm, t, x, x0, x_star
from lyapunov import C, total

T0, H, END = 3, 0.5, 600
R = norm(x0 - x_star) ** 2


def claims(point, time):
    return {
        "f − f*": gap(point) <= C * R / time**2,
        "total of t²|∇f|²": total(time**2 * norm(grad(point)) ** 2) <= C * R,
    }


def f(z):
    return jnp.sqrt(1 + z**2) - 1  # convex with L = 1, and close to |z|


def main(output: Path) -> None:
    figure, panels = plt.subplots(2, 2, figsize=(10, 7), sharex=True, layout="constrained")
    for beta, color in (0, "C1"), (0.5, "C0"):
        flow = flows.vanishing_damping(4, beta)
        method = discretize.derive(flow, discretize.schemes.semi_implicit, h=H, t0=T0)
        path = flows.simulate(flow, f, 1000.0, t0=T0, t1=END, ts=np.geomspace(T0, END, 3000))
        run = discretize.run(method, f, 1000.0, steps=int((END - T0) / H))
        sides = ("flow", flow, path, claims(x, t), T0), ("iteration", method, run, claims(xs[k], T0 + H * k), None)
        for row, (kind, system, trajectory, bounds, t0) in zip(panels, sides, strict=True):
            for ax, (name, bound) in zip(row, bounds.items(), strict=True):
                proof = lyapunov.certify(system, lyapunov.Convex(1), bound=bound, t0=t0)
                print(f"β = {beta}, {kind}, {name}: {f'C = {proof.constant}' if proof else proof.status}")
                seen = lyapunov.check(trajectory, bound=proof.bound if proof else bound, x_star=0.0).bound
                label = f"β = {beta}" if proof else f"β = {beta}: no proof"
                ax.loglog(trajectory.ts[1:], seen.left[1:], color=color, linewidth=1, label=label)
                if proof:
                    label = f"β = {beta}: proved, C = {proof.constant:.4g}"
                    ax.loglog(trajectory.ts[1:], seen.right[1:], "--", color=color, label=label)
                ax.set(title=f"{kind}: {name}", xlabel="t")
                ax.legend(fontsize="small")
    for ax in panels[:, 0]:
        ax.set_ylim(1e-4, 1e7)
    output.mkdir(exist_ok=True)
    figure.savefig(output / "damping_under_friction.png", dpi=100)


if __name__ == "__main__":
    main(Path("output"))
