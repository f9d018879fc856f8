"""`arc_bfgs` against its peers on the unconstrained CUTEst problems of sif2jax.

Importing sif2jax switches JAX to float64, so this runs in a process of its own: `python -m benchmarks.cutest`.
Solved means that the gradient, computed again, has no entry above 1e-5 after at most 5,000 steps.

Most of these problems take less time than JAX needs to launch a program. So each solver is timed per call, and also
per solve inside one compiled loop, where that cost is shared.
"""

import argparse
import functools
import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import discretize
from flows.display.progress import progress

from . import cutest_peers as peers
from .cutest_peers import GTOL, MAX_STEPS
from .harness import Row, geometric_mean, once, side_by_side

SMALL = 200
LARGE = 5000
_LEFT_OUT = {"VANDANMSLS"}
_TIMED_PEERS = {"optimistix BFGS": peers.optimistix_bfgs, "optax L-BFGS": peers.optax_lbfgs}
_JIT, _PLAIN, _SCIPY = "arc_bfgs in jit", "arc_bfgs from Python", "SciPy BFGS"


@dataclass
class Outcome:
    """One problem. Each mapping is by solver."""

    name: str
    size: int
    false_success: bool = False
    gradients: dict[str, float] = field(default_factory=dict)
    evaluations: dict[str, int] = field(default_factory=dict)
    cold: dict[str, float] = field(default_factory=dict)
    warm: dict[str, float] = field(default_factory=dict)
    inside: dict[str, float] = field(default_factory=dict)

    def timings(self) -> dict[str, dict[str, float]]:
        return {"per call": self.warm, "inside a compiled loop": self.inside}

    def solved(self, *solvers: str) -> bool:
        return all(self.gradients.get(solver, np.inf) <= GTOL for solver in solvers)


def problems(large: bool = False) -> list[tuple[str, Callable[..., Any], np.ndarray]]:
    """Name, objective and start of the problems with n ≤ 200, or with 200 < n ≤ 5000."""
    import sif2jax

    gc.freeze()  # or a collection among its many objects would land in some timing
    low, high = (SMALL, LARGE) if large else (0, SMALL)
    named = {problem.name: problem for problem in sif2jax.unconstrained_minimisation_problems}
    starts = {name: np.array(problem.y0, float) for name, problem in sorted(named.items()) if name not in _LEFT_OUT}
    return [(name, _objective(named[name]), x0) for name, x0 in starts.items() if low < x0.size <= high]


def _objective(problem: Any) -> Callable[..., Any]:
    return lambda x: problem.objective(x, problem.args)


def measure(name: str, f: Callable[..., Any], x0: np.ndarray, *, plain: bool = True) -> Outcome | None:
    """None if f is not defined at x0. Past 200 variables, only the limited-memory solvers run."""
    value_and_grad, small = jax.jit(jax.value_and_grad(f)), x0.size <= SMALL
    if not all(np.isfinite(part).all() for part in value_and_grad(x0)):
        return None
    outcome, method = Outcome(name, x0.size), discretize.arc_bfgs("bfgs" if small else "lbfgs")

    def record(solver: str, x: Any) -> None:
        outcome.gradients[solver] = float(np.max(np.abs(value_and_grad(np.asarray(x))[1])))

    solvers = {_JIT: functools.partial(_in_jit, method, f)}
    solvers |= {label: make(f) for label, make in _TIMED_PEERS.items() if small or "L-BFGS" in label}
    programs = {label: _repeated(solve, jax.device_put(x0), 2 * (label == _JIT)) for label, solve in solvers.items()}
    calls = {label: functools.partial(program, jax.device_put(1)) for label, program in programs.items()}
    if plain:
        calls[_PLAIN] = functools.partial(discretize.minimize, method, f, x0, GTOL, MAX_STEPS)
    for label, call in calls.items():
        outcome.cold[label], result = once(call)
        record(label, result.x if label == _PLAIN else np.asarray(result)[: x0.size])
        if label not in _TIMED_PEERS:
            success, evaluations = (result.success, result.evaluations) if label == _PLAIN else np.asarray(result)[-2:]
            outcome.false_success |= bool(success) and not outcome.solved(label)
            outcome.evaluations[label] = int(evaluations)
    if outcome.solved(*calls):
        outcome.warm = dict(zip(calls, side_by_side(*calls.values(), budget=0.1), strict=True))
        repeats = int(np.clip(1e-3 / min(outcome.warm.values()), 1, 100))
        batches = [functools.partial(program, jax.device_put(repeats)) for program in programs.values()]
        times = side_by_side(*batches, budget=0.1)
        outcome.inside = {label: time / repeats for label, time in zip(programs, times, strict=True)}
    if small:
        x, outcome.evaluations[_SCIPY] = peers.scipy_bfgs(value_and_grad, x0)
        record(_SCIPY, x)
    return outcome


def _in_jit(method: Any, f: Callable[..., Any], x0: jax.Array) -> jax.Array:
    """One array, as the peers return: x, then the success and the number of evaluations."""
    result = discretize.minimize(method, f, x0, GTOL, MAX_STEPS)
    return jnp.append(result.x, jnp.stack([result.success, result.evaluations]))


def _repeated(solve: Callable[..., Any], x0: jax.Array, spare: int) -> Callable[[jax.Array], jax.Array]:
    """One compiled program that solves from x0 as often as it is told. `solve` returns x and `spare` numbers more."""

    @jax.jit
    def program(x0: jax.Array, repeats: jax.Array) -> jax.Array:
        def again(i: jax.Array, last: jax.Array) -> jax.Array:
            return solve(jnp.where(i < repeats, x0, last[: x0.size]))  # always x0, but XLA cannot hoist it

        return jax.lax.fori_loop(0, repeats, again, jnp.zeros(x0.size + spare))

    return lambda repeats: program(x0, repeats).block_until_ready()


def outcomes(
    start_scale: float = 1.0, large: bool = False, only: Sequence[str] = (), plain: bool = True
) -> Iterator[Outcome]:
    chosen = [problem for problem in problems(large) if not only or problem[0] in only]
    for name, f, x0 in progress(chosen, description="CUTEst"):
        with warnings.catch_warnings(action="ignore"):
            outcome = measure(name, f, start_scale * x0, plain=plain)
        jax.clear_caches()  # hundreds of live executables exhaust the process's memory maps
        if outcome is not None:
            yield outcome


def rows_of(outcome: Outcome) -> Iterator[Row]:
    """If every timed solver solved the problem, our rows against whichever peer was faster on it."""
    for timing, times in outcome.timings().items():
        for ours in sorted(times.keys() - _TIMED_PEERS):
            peer = min(times.keys() & _TIMED_PEERS, key=times.__getitem__)
            warm, cold, error = ((by[ours], by[peer]) for by in (times, outcome.cold, outcome.gradients))
            case = f"{outcome.name}, n = {outcome.size}"
            yield Row("minimize", case, peer, warm, cold, error, group=f"CUTEst, {ours}, {timing}")


def rows(start_scale: float = 1.0, large: bool = False, only: Sequence[str] = (), plain: bool = True) -> Iterator[Row]:
    for outcome in outcomes(start_scale, large, only, plain):
        yield from rows_of(outcome)


def summary(results: Sequence[Outcome]) -> Iterator[str]:
    yield f"{len(results)} problems, {sum(outcome.false_success for outcome in results)} false successes"
    for solver in dict.fromkeys(solver for outcome in results for solver in outcome.gradients):
        yield f"{solver} solves {sum(outcome.solved(solver) for outcome in results)}"
    yield f"{_JIT} fails on: {' '.join(outcome.name for outcome in results if not outcome.solved(_JIT))}"
    if counts := [outcome.evaluations for outcome in results if outcome.solved(_JIT, _SCIPY)]:
        ratio = geometric_mean(count[_JIT] / count[_SCIPY] for count in counts)
        yield f"evaluations, ours over SciPy BFGS: {ratio:.3f} on {len(counts)} problems"
    for timing in results[0].timings() if results else ():
        timed = [times for outcome in results if (times := outcome.timings()[timing])]
        for ours in sorted(timed[0].keys() - _TIMED_PEERS) if timed else ():
            ratios = {peer: [times[peer] / times[ours] for times in timed] for peer in _TIMED_PEERS if peer in timed[0]}
            ratios["the faster on each problem"] = [min(pair) for pair in zip(*ratios.values(), strict=True)]
            shown = ", ".join(f"{geometric_mean(values):.2f} over {peer}" for peer, values in ratios.items())
            yield f"speed of {ours}, {timing}, on {len(timed)} problems: {shown}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="names of problems; all by default")
    parser.add_argument("--start-scale", type=float, default=1.0, help="start at this multiple of x0")
    parser.add_argument("--large", action="store_true", help=f"the problems with {SMALL} < n ≤ {LARGE}")
    parser.add_argument("--jit-only", action="store_true", help="leave out the call from plain Python")
    parser.add_argument("--cache", help="a folder that keeps compiled code between runs; cold times then mean nothing")
    options = parser.parse_args()
    if options.cache:
        jax.config.update("jax_compilation_cache_dir", options.cache)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    print(*summary(list(outcomes(options.start_scale, options.large, options.only, not options.jit_only))), sep="\n")


if __name__ == "__main__":
    main()
