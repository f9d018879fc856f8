import jax
import jax.numpy as jnp
import numpy as np
import pytest

import discretize
from flows import problems


def bowl(x, centre):
    return jnp.sum(jnp.cosh(x - centre))


@pytest.mark.parametrize("method", [discretize.arc_bfgs(), discretize.adaptive_ceqn(test="gradient")], ids=repr)
def test_evaluations_are_the_calls_of_f(method):
    calls, rosenbrock = [], problems.rosenbrock()

    def counted(x):
        jax.debug.callback(lambda: calls.append(None))
        return rosenbrock(x["w"])

    result = discretize.minimize(method, counted, {"w": [-1.2, 1]})
    jax.effects_barrier()
    assert result.evaluations == len(calls)
    np.testing.assert_allclose(result.x["w"], 1, atol=1e-7)


@pytest.mark.parametrize(("make", "name"), [(discretize.arc_bfgs, "c2"), (discretize.adaptive_ceqn, "alpha")])
def test_under_jit_and_vmap_solvers_run_in_float32(make, name):
    @jax.jit
    def solved(x0, number):
        return discretize.minimize(make(**{name: number}), bowl, x0, args=(1.0,))

    starts, numbers = jnp.array([[3.0, 0, 2], [1, 1, 1], [-4, 2, 5]]), jnp.array([0.3, 0.5, 0.9])
    batch, one = jax.vmap(solved)(starts, numbers), solved(starts[0], numbers[0])
    assert batch.x.dtype == jnp.float32
    assert batch.success.all()
    assert (batch.steps[0], batch.steps[1]) == (one.steps, 0)
    np.testing.assert_allclose(batch.x, 1, atol=1e-4)


def test_minimize_is_differentiable_forwards_inside_jit():
    def minimiser(centre):
        return discretize.minimize(discretize.gradient_descent(0.5), bowl, jnp.zeros(2), args=(centre,)).x

    np.testing.assert_allclose(jax.jit(jax.jacfwd(minimiser))(jnp.ones(2)), np.eye(2), atol=1e-3)
