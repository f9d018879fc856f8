import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from closed_forms import inertial_loop, wavy, wavy_gradient

import discretize
import flows
from discretize import as_optax

START = jnp.array([3.0, -1.0])


def train(optimizer, steps=20, **extra):
    @jax.jit
    def step(params, state):
        updates, state = optimizer.update(jax.grad(wavy)(params), state, params, **extra)
        return optax.apply_updates(params, updates), state

    params, state = START, optimizer.init(START)
    for _ in range(steps):
        params, state = step(params, state)
    return params


def test_heavy_ball_after_clipping_is_optaxs_own_momentum():
    ours = optax.chain(optax.clip(0.5), as_optax(discretize.heavy_ball(0.05, 0.7)))
    np.testing.assert_allclose(train(ours), train(optax.chain(optax.clip(0.5), optax.sgd(0.05, 0.7))), atol=1e-5)


def test_schedules_and_injected_hyperparameters_match_a_loop():
    schedule = optax.linear_schedule(0.0, 0.8, 10)
    loop = inertial_loop(wavy_gradient, START, 20, 0.05, lambda i: min(0.08 * i, 0.8), 0.02)[-1]
    scheduled = as_optax(discretize.heavy_ball(0.05, 0, 0.02), momentum=schedule)
    injected = optax.inject_hyperparams(lambda momentum: as_optax(discretize.heavy_ball(0.05, momentum, 0.02)))(
        schedule
    )
    np.testing.assert_allclose([train(scheduled), train(injected)], [loop, loop], atol=1e-5)


@pytest.mark.parametrize(
    ("method", "need"),
    [
        (discretize.nesterov(0.1, 0.5), r"nesterov needs grad\("),
        (discretize.derive(flows.gradient_flow(), discretize.schemes.implicit_euler, 0.1), r"grad\(x\[k \+ 1\]\)"),
        (discretize.arc_bfgs(), "arc_bfgs needs f itself"),
    ],
)
def test_a_method_that_needs_more_than_one_gradient_is_refused_by_name(method, need):
    with pytest.raises(ValueError, match=f"{need}.*value_fn"):
        train(as_optax(method), 1)


def test_value_fn_and_its_arguments_can_come_with_each_update():
    found = train(
        as_optax(discretize.nesterov(0.05, 0.5)), value_fn=lambda p, weight: weight * wavy(p), weight=1.0, value=0.0
    )
    np.testing.assert_allclose(found, inertial_loop(wavy_gradient, START, 20, 0.05, 0.5, ahead=True)[-1], atol=1e-5)


def test_mixed_dtypes_are_kept_and_params_are_required():
    params = {"half": jnp.ones(2, jnp.bfloat16), "single": jnp.ones((1, 3))}
    optimizer = as_optax(discretize.gradient_descent(0.5))
    updates, _ = optimizer.update(params, optimizer.init(params), params)
    assert updates["half"].dtype == jnp.bfloat16 and updates["single"].tolist() == [[-0.5] * 3]
    with pytest.raises(ValueError, match="needs the parameters"):
        optimizer.update(params, optimizer.init(params))
