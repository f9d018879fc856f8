"""Two claims about Nesterov's method, typed as a paper would state them. One is true."""

from pathlib import Path

import matplotlib.pyplot as plt
import sympy

import discretize
import lyapunov
from discretize import k, xs
from flows import gap, norm, x_star

mu, L = sympy.symbols("mu L", positive=True)
q = sympy.sqrt(mu / L)
method = discretize.nesterov(step=1 / L, momentum=(1 - q) / (1 + q))
members, ranges = lyapunov.StronglyConvex(mu, L), {L: (0, sympy.oo), mu: (0, L)}
energy = gap(xs[k]) + L / 2 * norm(q * (xs[k] - x_star) + (1 - q) * (xs[k] - xs[k - 1])) ** 2


def main(output: Path) -> None:
    output.mkdir(exist_ok=True)

    # "For all 0 < μ < L, this energy contracts by 1 − √(μ/L)."
    proof = lyapunov.certify(method, members, energy=energy, factor=1 - q, for_all=ranges)
    print(proof)
    proof.save(output / "referee_proof.json")
    (output / "referee_proof.tex").write_text(proof.latex())

    # "A sharper analysis gives 1 − 1.5·√(μ/L), whenever L ≥ 4μ."
    claimed = 1 - 3 * q / 2
    answer = lyapunov.certify(method, members, energy=energy, factor=claimed, for_all=ranges | {mu: (0, L / 4)})
    print(answer)

    # Anyone can run the counterexample, and see the energy miss its factor.
    example = answer.counterexample
    values = example.params
    run = example.run(example.time + 8)
    report = lyapunov.check(run, energy.subs(values), x_star=example.x_star, factor=claimed.subs(values))
    print(report)

    figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
    report.plot(ax)
    ax.set_title(f"The second claim fails at μ = {values[mu]}, L = {values[L]}")
    figure.savefig(output / "referee_a_paper.png", dpi=100)


if __name__ == "__main__":
    main(Path("output"))
