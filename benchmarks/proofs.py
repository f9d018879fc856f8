"""certify, verify, tune and region against AutoLyap's bisection with Clarabel."""

import csv
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import discretize
import lyapunov

from . import proofs_peer as peer
from .harness import Row, once, side_by_side

ROOT = Path(__file__).parents[1]
PEER = "AutoLyap"
_OURS = "import discretize, lyapunov; c = lyapunov.StronglyConvex(0.1, 1); "
_THEIRS = "from benchmarks import proofs_peer as p; c = p.strongly_convex(0.1, 1); "
_THEIR_METHOD = "p.method('heavy_ball', 0.1, 1, {}, {}, 0)"


def _cold(*programs: str) -> tuple[float, float]:
    """A fresh process each, imports included, with the bytecode cached as it is after an ordinary install."""
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        runs = [partial(subprocess.run, [sys.executable, "-c", p], cwd=ROOT, env=env, check=True) for p in programs]
        side_by_side(*runs, most=1)
        ours, theirs = side_by_side(*runs, budget=5)
    return ours, theirs


def _our_factor(name: str, mu: float, L: float, step: float, momentum: float, correction: float) -> float | None:
    arguments = {"gradient_descent": (step,), "triple_momentum": (mu, L)}.get(name, (step, momentum, correction))
    return lyapunov.certify(getattr(discretize, name)(*arguments), lyapunov.StronglyConvex(mu, L)).factor


def _their_factor(name: str, mu: float, L: float, *params: float) -> float | None:
    return peer.factor(peer.method(name, mu, L, *params), peer.strongly_convex(mu, L))


def _certify_row(case: dict[str, str]) -> Row:
    name = case["method"]
    numbers = [float(case[key]) for key in ("mu", "L", "step", "momentum", "correction")]

    def with_new_numbers(solve):
        noise = random.Random(0)  # the same for both sides

        def call():
            mu, L, step, *rest = numbers
            return solve(name, mu * noise.uniform(1, 1.001), L, step * noise.uniform(0.999, 1), *rest)

        return call

    found = [solve(name, *numbers) for solve in (_our_factor, _their_factor)]
    ours, theirs = side_by_side(with_new_numbers(_our_factor), with_new_numbers(_their_factor), budget=2)
    label = f"{name}({', '.join(f'{n:.3g}' for n in numbers[2:])}), L/mu = {numbers[1] / numbers[0]:.0f}"
    note = " against ".join("none" if factor is None else f"{factor:.7f}" for factor in found)
    return Row("certify", label, PEER, (ours, theirs), note=f"factor {note}", group="certify")


def _certify() -> Iterator[Row]:
    with (ROOT / "tests/proofs/factors.csv").open(newline="") as file:
        rows = [_certify_row(case) for case in csv.DictReader(file)]
    yield from rows
    middle = sorted(rows, key=lambda row: row.ratio)[len(rows) // 2]
    cold = _cold(
        _OURS + "assert lyapunov.certify(discretize.heavy_ball(1, 0.5), c)",
        _THEIRS + f"assert p.factor({_THEIR_METHOD.format(1, 0.5)}, c)",
    )
    note = f"ratios from {min(row.ratio for row in rows):.1f} to {max(row.ratio for row in rows):.1f}"
    yield Row(
        "certify", f"the median of these {len(rows)} cases", PEER, middle.warm, cold, note=note, group="certify, median"
    )


def _verify() -> Row:
    proof = lyapunov.certify(discretize.heavy_ball(1, 0.5), lyapunov.StronglyConvex(0.1, 1), factor=0.67)
    algorithm, problem = peer.method("heavy_ball", 0.1, 1, 1, 0.5, 0), peer.strongly_convex(0.1, 1)
    with tempfile.TemporaryDirectory() as folder:
        proof.save(path := Path(folder, "proof.json"))
        ours, theirs = side_by_side(lambda: lyapunov.load(path), lambda: peer.confirms(algorithm, problem, 0.67))
        cold = _cold(
            f"import lyapunov; assert lyapunov.load({str(path)!r})",
            _THEIRS + f"assert p.confirms({_THEIR_METHOD.format(1, 0.5)}, c, 0.67)",
        )
    return Row("verify", "load a heavy-ball proof", PEER, (ours, theirs), cold, note="the peer solves once, in floats")


def _tune_row(label: str, members: lyapunov.FunctionClass, problem: object, target: float) -> Row:
    """The peer is told the target and stops there. We are not, and go on until nothing more is gained."""
    found = {}
    ours, theirs = side_by_side(
        lambda: found.update(ours=lyapunov.tune(discretize.heavy_ball, members).certificate.factor),
        lambda: found.update(theirs=peer.tune(problem, float(members.L), target, most=400)),
        budget=20,
    )
    note = f"factor {found['ours']:.6f} against {found['theirs']:.6f}; the peer stops at {target} or after 400 calls"
    return Row("tune", f"heavy ball, {label}", f"Nelder–Mead around {PEER}", (ours, theirs), note=note)


def _region() -> Row:
    steps, momenta = np.linspace(0.3, 3.3, 7), np.linspace(0, 0.9, 7)
    members = lyapunov.StronglyConvex(0.05, 1)
    ours, found = once(lambda: lyapunov.region(discretize.heavy_ball, members, step=steps, momentum=momenta))
    theirs, factors = once(lambda: [_their_factor("heavy_ball", 0.05, 1, *cell, 0) for cell in product(steps, momenta)])
    both = [mine - other for mine, other in zip(found.factors.ravel().tolist(), factors, strict=True) if mine and other]
    note = (
        f"{found.factors.count()} cells certified against {sum(map(bool, factors))}; "
        f"our factor less theirs: median {statistics.median(both):.0e}, at most {max(both):.0e}"
    )
    cold = _cold(
        _OURS + "lyapunov.region(discretize.heavy_ball, c, step=[0.5, 1, 1.5], momentum=[0.2, 0.5])",
        _THEIRS + f"[p.factor({_THEIR_METHOD.format('a', 'b')}, c) for a in (0.5, 1, 1.5) for b in (0.2, 0.5)]",
    )
    return Row("region", "heavy ball, 7 × 7 (cold: 3 × 2)", PEER, (ours, theirs), cold, note=note)


def rows() -> Iterator[Row]:
    yield from _certify()
    yield _verify()
    yield _tune_row("L/mu = 100", lyapunov.StronglyConvex(0.01, 1), peer.strongly_convex(0.01, 1), 0.8101)
    yield _tune_row(
        "Example 20's class", lyapunov.StronglyQuasiconvex(0.5, 6), peer.strongly_quasiconvex(0.5, 6), 0.9327
    )
    yield _region()


if __name__ == "__main__":
    for row in rows():
        print(f"{row.ratio:6.1f}×  {row}", flush=True)
