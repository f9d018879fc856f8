"""The peers of `benchmarks.cutest`, each stopped by the same gradient test."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import optimistix
import scipy.optimize

GTOL, MAX_STEPS = 1e-5, 5000
_MAX_TRIALS = 20_000  # optimistix counts each trial of its search as a step


class _BFGS(optimistix.BFGS):
    def terminate(self, fn: Any, y: Any, args: Any, options: Any, state: Any, tags: Any) -> tuple[Any, Any]:
        small = ~state.first_step & (jnp.max(jnp.abs(state.f_info.grad)) <= GTOL)
        return small | (state.num_accepted_steps > MAX_STEPS), optimistix.RESULTS.successful


def optimistix_bfgs(f: Callable[..., Any]) -> Callable[..., Any]:
    def solve(x0: jax.Array) -> jax.Array:
        solver = _BFGS(rtol=0.0, atol=0.0)
        return optimistix.minimise(lambda x, _: f(x), solver, x0, max_steps=_MAX_TRIALS, throw=False).value

    return solve


def optax_lbfgs(f: Callable[..., Any]) -> Callable[..., Any]:
    solver, value_and_grad = optax.lbfgs(), optax.value_and_grad_from_state(f)

    def step(carry: tuple[Any, Any]) -> tuple[Any, Any]:
        x, state = carry
        value, gradient = value_and_grad(x, state=state)
        updates, state = solver.update(gradient, state, x, value=value, grad=gradient, value_fn=f)
        return optax.apply_updates(x, updates), state

    def unfinished(carry: tuple[Any, Any]) -> jax.Array:
        count, gradient = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
        return (count == 0) | ((count < MAX_STEPS) & (jnp.max(jnp.abs(gradient)) > GTOL))

    return lambda x0: jax.lax.while_loop(unfinished, step, (x0, solver.init(x0)))[0]


def scipy_bfgs(value_and_grad: Callable[..., Any], x0: np.ndarray) -> tuple[np.ndarray, int]:
    """Where it ends, and its number of evaluations."""

    def on_host(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = value_and_grad(x)
        return float(value), np.array(gradient)

    with np.errstate(all="ignore"):
        options = {"gtol": GTOL, "maxiter": MAX_STEPS}
        result = scipy.optimize.minimize(on_host, x0, jac=True, method="BFGS", options=options)
    return result.x, result.nfev
