"""The Hessian-damped flow as users type it into diffrax and SciPy, and how to compare at equal error."""

from collections.abc import Callable
from functools import partial
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import scipy.integrate

from .cases import Case

TARGET = 1e-6
_LADDER = 10.0 ** -np.arange(3, 12.5, 0.5)


def diffrax_script(case: Case, solver: diffrax.AbstractSolver, ts: np.ndarray) -> Callable[..., jax.Array]:
    """(alpha, beta, rtol) -> x at ts, not yet jitted."""
    function, data = case.problem.function, case.problem.data
    gradient = jax.grad(lambda x: function(x, *data))

    def solve(alpha, beta, rtol):
        def field(t, y, args):
            pull, bend = jax.jvp(gradient, (y[0],), (y[1],))
            return y[1], -alpha * y[1] - beta * bend - pull

        return diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            solver,
            0.0,
            ts[-1],
            None,
            (jnp.asarray(case.x0), jnp.zeros_like(case.x0)),
            saveat=diffrax.SaveAt(ts=ts) if len(ts) > 1 else diffrax.SaveAt(t1=True),
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol / 10),
            max_steps=10**6,
        ).ys[0]

    return solve


def scipy_script(case: Case, method: str, ts: np.ndarray, alpha: float, beta: float, rtol: float) -> np.ndarray:
    """Implicit methods get the Jacobian, less its third derivatives. "odeint" is LSODA with less overhead."""
    n = case.x0.size

    def field(t, y):
        x, v = y[:n], y[n:]
        return np.concatenate([v, -alpha * v - beta * case.hessian_product(x, v) - case.gradient(x)])

    def jacobian(t, y):
        hessian, result = case.hessian(y[:n]), np.eye(2 * n, k=n)
        result[n:, :n], result[n:, n:] = -hessian, -beta * hessian - alpha * np.eye(n)
        return result

    start, options = np.concatenate([case.x0, np.zeros(n)]), {"rtol": rtol, "atol": rtol / 10}
    if method == "odeint":
        return scipy.integrate.odeint(field, start, ts, Dfun=jacobian, tfirst=True, mxstep=10**6, **options)[:, :n]
    options |= {} if method == "DOP853" else {"jac": jacobian}
    return scipy.integrate.solve_ivp(field, (0, ts[-1]), start, method, ts, **options).y[:n].T


def at_equal_error(solve: Callable[[float], Any], exact: np.ndarray) -> tuple[Callable[[], Any], float]:
    """The call with the loosest tolerance, in steps of √10, that meets TARGET; and the error that it reaches."""
    for rtol in _LADDER.tolist():
        found = np.asarray(solve(rtol))
        error = np.abs(found - exact).max() / max(1, np.abs(exact).max()) if found.shape == exact.shape else np.inf
        if error <= TARGET:
            return partial(solve, rtol), error
    raise RuntimeError(f"no tolerance reaches an error of {TARGET}; the last gave {error}")
