"""`simulate` against the textbook form in diffrax and in SciPy, on flows that are not stiff and on stiff ones."""

from collections.abc import Iterator
from functools import partial

import diffrax
import jax
import numpy as np

import flows

from . import cases
from .harness import Row, once, side_by_side
from .ode_peers import at_equal_error, diffrax_script, scipy_script

TS = np.linspace(0, 10, 101)
ALPHA = 1.0


def _ours(case: cases.Case, beta: float, rtol: float) -> np.ndarray:
    return flows.simulate(flows.hessian_damped(ALPHA, beta), case.problem, case.x0, ts=TS, rtol=rtol).xs


def _jitted(case: cases.Case, solver: diffrax.AbstractSolver):
    solve = jax.jit(diffrax_script(case, solver, TS))
    return lambda beta, rtol: np.asarray(solve(ALPHA, beta, rtol))


def _compare(case: cases.Case, beta: float, groups: dict[str, dict], cold=None) -> Iterator[Row]:
    """One row for each group of peers, against the fastest in it."""
    exact = _ours(case, beta, 1e-13)  # every peer must reach it too, or at_equal_error raises
    ours, error = at_equal_error(partial(_ours, case, beta), exact)
    for group, peers in groups.items():
        matched = {name: at_equal_error(solve, exact) for name, solve in peers.items()}
        best = min(matched, key=lambda name: side_by_side(matched[name][0], budget=0.1)[0])
        times = side_by_side(ours, matched[best][0], budget=1)
        label = f"{case.label}, β = {beta:g}"
        yield Row("simulate", label, best, tuple(times), cold, (error, matched[best][1]), group=group)
        cold = None


def _scipy(case: cases.Case, beta: float, *methods: str) -> dict:
    return {method: partial(scipy_script, case, method, TS, ALPHA, beta) for method in methods}


def rows() -> Iterator[Row]:
    for case in cases.cases():
        script = _jitted(case, diffrax.Tsit5())
        cold = once(partial(_ours, case, 0.01, 1e-6))[0], once(partial(script, 0.01, 1e-6))[0]
        for beta in (0.01, 1.0):
            groups = {"simulate against diffrax Tsit5": {"Tsit5": partial(script, beta)}}
            if case.x0.size <= 100:
                groups["simulate against SciPy's solve_ivp"] = _scipy(case, beta, "DOP853", "LSODA", "Radau")
                groups["simulate against SciPy's odeint"] = _scipy(case, beta, "odeint")
            yield from _compare(case, beta, groups, cold if beta < 1 else None)


def stiff_rows() -> Iterator[Row]:
    for n in (2, 20, 100):
        for case, betas in ((cases.quadratic(n, (1, 1e6)), (0.01, 1.0)), (cases.rosenbrock(n), (1e3,))):
            script = _jitted(case, diffrax.Kvaerno5())
            for beta in betas:
                peers = {"Kvaerno5": partial(script, beta)} | _scipy(case, beta, "LSODA")
                yield from _compare(case, beta, {"simulate, stiff": peers})
