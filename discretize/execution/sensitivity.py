"""Derivatives of results that differentiating the steps would get wrong. Where there is none, it is NaN."""

import functools
from collections.abc import Callable
from typing import TypeVar

import equinox.internal as eqxi
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve

from flows.numeric.arrays import Flag, LinearMap
from flows.numeric.objective import Objective
from flows.numeric.operators import DENSE_LIMIT, matrix_of, solve_linear
from flows.status import Status

T = TypeVar("T")
Arrays = list[jax.Array]
OpenObjective = Callable[[Arrays, jax.Array], jax.Array]  # f(x), after the arrays that it reads
_Solved = tuple[Arrays, jax.Array, Arrays, Arrays]  # the arguments of `_minimum` after f

_DRIFT = 0.25  # of the inverse Hessian over a Newton step. At the minimiser of x⁴ it is 1.25, and of |x|³ it is 1.
_LAG = 1e-4  # the slope of the gradient has converged once it is this share of its first size


def differentiable_minimum(objective: Objective, solve: Callable[[], tuple[jax.Array, ...]]) -> tuple[jax.Array, ...]:
    """`solve()` gives x, f(x), the gradient and counts that begin with the status code. This gives the same, with
    the derivatives that follow from ∇f(x) = 0 by the implicit function theorem."""
    # Tracing brings to light every array that is read, even through a closure.
    solver = jax.make_jaxpr(solve)()
    inputs = list(solver.consts)
    *ending, counts = jax.core.eval_jaxpr(solver.jaxpr, jax.lax.stop_gradient(inputs))
    traced = jax.make_jaxpr(objective.value)(ending[0])

    def f(data: Arrays, x: jax.Array) -> jax.Array:
        return jax.core.eval_jaxpr(traced.jaxpr, data, x)[0]

    return *_minimum(f, ending, counts[0] == Status.CONVERGED.code, list(traced.consts), inputs), counts


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _minimum(f: OpenObjective, ending: Arrays, converged: jax.Array, data: Arrays, inputs: Arrays) -> Arrays:
    return ending


@_minimum.defjvp
def _minimum_slopes(f: OpenObjective, primals: _Solved, tangents: _Solved) -> tuple[Arrays, Arrays]:
    _, converged, data, _ = primals
    *_, data_slopes, input_slopes = tangents
    x, value, gradient = _minimum(f, *primals)  # so that higher derivatives see x move
    _, (value_slope, gradient_slope) = jax.jvp(lambda at: jax.value_and_grad(f, 1)(at, x), (data,), (data_slopes,))

    # The gradient stays 0, so the Hessian times the slope of x cancels the gradient's own slope.
    held_data, held_x = jax.lax.stop_gradient((data, x))
    solve = _inverse(_hessian(f, held_data, held_x), held_x)
    isolated = converged & _is_isolated(f, held_data, held_x, solve)
    x_slope = jax.lax.custom_linear_solve(_hessian(f, data, x), -gradient_slope, lambda _, b: solve(b), symmetric=True)

    # Reverse mode carries a NaN back only to the inputs that it multiplies.
    moved = sum(jnp.sum(slope).real.astype(x.dtype) for slope in input_slopes if slope.dtype != jax.dtypes.float0)

    def nan_unless(defined: jax.Array) -> jax.Array:
        return jnp.where(defined, 0, jnp.nan).astype(x.dtype) * moved

    zero = nan_unless(converged)
    return [x, value, gradient], [x_slope + nan_unless(isolated), value_slope + zero, jnp.broadcast_to(zero, x.shape)]


def _hessian(f: OpenObjective, data: Arrays, x: jax.Array) -> LinearMap:
    return lambda v: jax.jvp(lambda at: jax.grad(f, 1)(data, at), (x,), (v,))[1]


def _inverse(hessian: LinearMap, like: jax.Array) -> LinearMap:
    """Solves with a Hessian. The result is NaN if that is found not to be positive definite."""
    if like.size <= DENSE_LIMIT:
        return functools.partial(cho_solve, cho_factor(matrix_of(hessian, like)))

    def if_positive(v: jax.Array) -> jax.Array:
        image = hessian(v)
        return jnp.where(v @ image < 0, jnp.nan, image)

    return functools.partial(solve_linear, if_positive, symmetric=True)


def _is_isolated(f: OpenObjective, data: Arrays, x: jax.Array, solve: LinearMap) -> jax.Array:
    """Whether the Hessian is regular at the true minimiser, and not just at x, which is a little way off.

    If so it has an accurate inverse, which hardly changes over a Newton step. A random vector tests both.
    """
    probe = jnp.asarray(np.random.default_rng(0).normal(size=x.size), x.dtype)
    closer = x - solve(jax.grad(f, 1)(data, x))
    here, there = solve(probe), _inverse(_hessian(f, data, closer), x)(probe)
    accurate = jnp.abs(_hessian(f, data, x)(here) - probe).max() <= jnp.finfo(x.dtype).eps ** 0.25
    return accurate & (jnp.abs(there - here).max() <= _DRIFT * jnp.abs(here).max())


@jax.custom_jvp
def unless_lagging(x: jax.Array, gradient: jax.Array, first_gradient: jax.Array, settled: Flag) -> jax.Array:
    """x. Once a search has `settled`, its derivative stands still too, which is right only if it has converged as
    well. From a start at the minimiser, for one, it has not."""
    return x


@unless_lagging.defjvp
def _unless_lagging_slope(
    primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    x_slope, gradient_slope, first_slope, _ = tangents
    # Only forward mode gets here, so the rule need not be linear.
    lagging = primals[3] & (jnp.abs(gradient_slope).max() > _LAG * jnp.abs(first_slope).max())
    return primals[0], x_slope * jnp.where(lagging, jnp.nan, 1)


def forward_only(result: T, name: str) -> T:
    """The result of a run with a step search, whose loops JAX cannot reverse."""
    message = (
        f"a run of {name} cannot be differentiated in reverse, because of its step search; use jax.jacfwd, or "
        "differentiate minimize, which works both ways"
    )
    return eqxi.nondifferentiable_backward(result, msg=message)
