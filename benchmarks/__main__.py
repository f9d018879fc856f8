"""Run the benchmarks, each suite in a process of its own, and print one table. A ratio above 1 means we are faster."""

import argparse
import dataclasses
import importlib
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator

from .harness import Row, geometric_mean, peak_mb

SUITES = {
    "simulate": "simulate.rows",
    "stiff": "simulate.stiff_rows",
    "iterate": "iterate.rows",
    "sweep": "sweep.rows",
    "scaling": "scaling.rows",
    "proofs": "proofs.rows",
    "theorems": "theorems.rows",
    "logistic": "logistic.rows",
    "cutest": "cutest.rows",
}
HEADER = ("verb", "case", "peer", "ours", "warm ratio", "cold ratio", "error, ours / peer", "peak MB", "note")


def _work(suite: str, data: str | None) -> None:
    if suite not in ("proofs", "theorems"):
        import jax

        jax.config.update("jax_enable_x64", True)  # for the peers
        jax.jit(abs)(1.0)  # so that no cold time includes starting the backend
    module, function = SUITES[suite].split(".")
    for row in getattr(importlib.import_module(f"benchmarks.{module}"), function)(*[data] * (suite == "logistic")):
        row.peak_mb = row.peak_mb or peak_mb()
        print(json.dumps(dataclasses.asdict(row), default=float), flush=True)


def _rows(suite: str, data: str | None) -> Iterator[Row]:
    command = [sys.executable, "-m", "benchmarks", suite, "--worker", *(["--data", data] if data else [])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
        yield from (Row(**json.loads(line)) for line in worker.stdout if line.startswith("{"))
    if worker.returncode:
        raise SystemExit(f"the suite {suite} failed")


def _line(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def _show(row: Row) -> None:
    cold = f"{row.cold[1] / row.cold[0]:.2f}" if row.cold else ""
    error = " / ".join("-" if value is None else f"{value:.0e}" for value in row.error or ())
    _line(
        row.verb,
        row.case,
        row.peer,
        f"{1000 * row.warm[0]:.3g} ms",
        f"{row.ratio:.2f}" if row.peer else "",
        cold,
        error,
        f"{row.peak_mb:.0f}",
        row.note,
    )


def _summarise(group: str, rows: list[Row]) -> None:
    if not rows[0].peer:
        times = [row.warm[0] for row in rows]
        median, longest = f"**{1000 * statistics.median(times):.3g} ms**", f"at most {max(times):.1f} s"
        return _line(f"**{group}**", f"median of {len(rows)}", "", median, "", "", "", "", longest)
    warm, cold = [row.ratio for row in rows], [row.cold[1] / row.cold[0] for row in rows if row.cold]
    means = (f"**{geometric_mean(ratios):.2f}**" if ratios else "" for ratios in (warm, cold))
    note = f"warm from {min(warm):.2f} to {max(warm):.2f}"
    _line(
        f"**{group}**",
        f"geometric mean of {len(rows)}",
        "",
        "",
        *means,
        "",
        f"{max(row.peak_mb for row in rows):.0f}",
        note,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"some of {', '.join(SUITES)}; all by default")
    parser.add_argument("--data", help="the folder with the LIBSVM files a9a and mushrooms, for the suite logistic")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    suites = options.suites or [suite for suite in SUITES if options.data or suite != "logistic"]
    if set(suites) - set(SUITES) or ("logistic" in suites and not options.data):
        parser.error(f"choose suites from {', '.join(SUITES)}; logistic needs --data")
    if options.worker:
        return _work(suites[0], options.data)
    _line(*HEADER)
    _line(*["---"] * len(HEADER))
    groups: dict[str, list[Row]] = {}
    for suite in suites:
        for row in _rows(suite, options.data):
            _show(row)
            groups.setdefault(row.group or row.verb, []).append(row)
    for group, rows in groups.items():
        _summarise(group, rows)


main()
