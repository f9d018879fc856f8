"""`sweep` against `vmap` of the diffrax script, over 1,000 flows."""

from collections.abc import Iterator
from functools import partial

import diffrax
import jax
import numpy as np

import flows

from . import cases
from .harness import Row, once, side_by_side
from .ode_peers import at_equal_error, diffrax_script

GRID = {"alpha": np.linspace(0.5, 3, 40), "beta": np.linspace(0.001, 0.05, 25)}
TS = np.array([10.0])


def _last_point(path: flows.Trajectory):
    return path.x


def _ours(case: cases.Case, rtol: float) -> np.ndarray:
    result = flows.sweep(flows.hessian_damped(1, 0), case.problem, case.x0, GRID, ts=TS, rtol=rtol, summary=_last_point)
    return result.values.filled(np.nan).reshape(1000, -1)


def _theirs(script, rtol: float) -> np.ndarray:
    return np.asarray(script(*(axis.ravel() for axis in np.meshgrid(*GRID.values(), indexing="ij")), rtol))[:, 0]


def rows() -> Iterator[Row]:
    for case in cases.cases((2, 100)):
        script = jax.jit(jax.vmap(diffrax_script(case, diffrax.Tsit5(), TS), (0, 0, None)))
        solvers = partial(_ours, case), partial(_theirs, script)
        cold = tuple(once(partial(solve, 1e-3))[0] for solve in solvers)
        exact = _ours(case, 1e-12)
        calls, errors = zip(*(at_equal_error(solve, exact) for solve in solvers), strict=True)
        warm = tuple(side_by_side(*calls, budget=2))
        yield Row("sweep", case.label, "vmap of Tsit5", warm, cold, errors, group="sweep, 1,000 flows")
