import functools
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import sympy
from closed_forms import inertial_loop, wavy, wavy_gradient

import discretize
import flows
from discretize import as_optax, k, schemes, xs
from flows import Status, grad, norm, x0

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


def descend(optimizer, params, gradient, steps, **extra):
    """The parameters and the state after `steps` updates with `gradient(params)`."""

    def step(_, carry):
        params, state = carry
        updates, state = optimizer.update(gradient(params), state, params, **extra)
        return optax.apply_updates(params, updates), state

    return jax.lax.fori_loop(0, steps, step, (params, optimizer.init(params)))


ys, vs = sympy.IndexedBase("y"), sympy.IndexedBase("v")
STEP, MOMENTUM = sympy.Rational(1, 1000), sympy.Rational(9, 10)
sgd = functools.partial(optax.sgd, accumulator_dtype="float32")
PAIRS = {
    "heavy ball": (discretize.heavy_ball(1e-3, 0.9), sgd(1e-3, 0.9)),
    "descent": (discretize.gradient_descent(1e-2), optax.sgd(1e-2)),
    "two sequences of points": (
        discretize.Method(
            [
                sympy.Eq(ys[k + 1], xs[k] - STEP * grad(xs[k])),
                sympy.Eq(xs[k + 1], ys[k + 1] + MOMENTUM * (ys[k + 1] - ys[k])),
            ]
        ),
        sgd(1e-3, 0.9, nesterov=True),
    ),
    "a velocity that is a difference": (
        discretize.Method(
            [sympy.Eq(xs[k + 1], xs[k] + MOMENTUM * vs[k] - STEP * grad(xs[k])), sympy.Eq(vs[k + 1], xs[k + 1] - xs[k])]
        ),
        sgd(1e-3, 0.9),
    ),
    "weight decay": (
        discretize.Method(sympy.Eq(xs[k + 1], (1 - STEP / 100) * xs[k] - 10 * STEP * grad(xs[k]))),
        optax.chain(optax.add_decayed_weights(1e-3), optax.sgd(1e-2)),
    ),
}


@pytest.mark.parametrize(
    ("dtype", "start", "slope", "tolerance"),
    [("bfloat16", 1, 1, 0.02), ("float32", 100, 0.01, 1e-3), ("float16", 8, 1, 0.02)],
)
@pytest.mark.parametrize("name", PAIRS)
def test_small_steps_move_rounded_parameters_as_optax_does(name, dtype, start, slope, tolerance):
    params = jnp.full(2, start, dtype)
    ours, theirs = (
        start - np.asarray(descend(optimizer, params, lambda p: jnp.full_like(p, slope), 60)[0], float)
        for optimizer in (as_optax(PAIRS[name][0]), PAIRS[name][1])
    )
    assert theirs.min() > 0
    np.testing.assert_allclose(ours, theirs, rtol=tolerance)


def test_heavy_ball_in_bfloat16_follows_plain_sgd():
    for steps in (50, 200):
        ours, theirs = (
            np.asarray(descend(optimizer, jnp.ones(2, jnp.bfloat16), lambda p: p, steps)[0], float)
            for optimizer in (as_optax(discretize.heavy_ball(1e-3, 0.9)), optax.sgd(1e-3, 0.9))
        )
        np.testing.assert_allclose(ours, theirs, atol=0.02)


def test_looking_ahead_keeps_its_velocity_in_bfloat16():
    def loss(params):
        assert params.dtype == jnp.bfloat16
        return jnp.sum(params)

    params = jnp.ones(2, jnp.bfloat16)
    ours, theirs = (
        np.asarray(descend(optimizer, params, jnp.ones_like, 60)[0], float)
        for optimizer in (as_optax(discretize.nesterov(1e-3, 0.9), loss), sgd(1e-3, 0.9))
    )
    np.testing.assert_allclose(ours, theirs, atol=0.03)


def test_momentum_ignores_what_later_transformations_do_to_the_parameters():
    ours, theirs = (
        optax.chain(first, optax.scale(0.5), optax.add_decayed_weights(-0.01))
        for first in (as_optax(discretize.heavy_ball(0.05, 0.7)), optax.sgd(0.05, 0.7))
    )
    np.testing.assert_allclose(train(ours), train(theirs), atol=1e-5)


def typed(formula, **options):
    return discretize.Method(sympy.Eq(xs[k + 1], formula), **options)


@pytest.mark.parametrize(
    ("method", "value_fn"),
    [
        (typed(x0 / (k + 2) + (k + 1) / (k + 2) * (xs[k] - grad(xs[k]) / 10)), None),
        (typed(xs[k] + (xs[k - 1] - xs[k - 3]) / 5 - grad(xs[k]) / 10 + grad(xs[k - 2]) / 50), None),
        (typed(xs[k] - grad(xs[k]) / (1 + norm(grad(xs[k]))) / 5), None),
        (typed(xs[k] + (xs[k] - xs[k - 1]) / 2 - grad(xs[k]) / 10, start={xs[k]: x0 - grad(x0) / 10}), wavy),
        (discretize.derive(flows.vanishing_damping(3, 0.1), schemes.explicit_euler, 0.1), None),
        (discretize.ceqn(1, 1, "lbfgs"), wavy),
    ],
    ids=["anchor", "long history", "normalised", "moved start", "first-order form", "metric with history"],
)
def test_any_recurrence_gives_the_iterates_of_run(method, value_fn):
    def loss(params):
        return wavy(jnp.stack(params))

    optimizer = as_optax(method, value_fn and loss)
    with jax.enable_x64(True):
        found, _ = descend(optimizer, (jnp.float64(3), jnp.float64(-1)), jax.grad(loss), 7)
    np.testing.assert_allclose(found, discretize.run(method, wavy, [3, -1], 7).xs[-1], atol=1e-11)


@pytest.mark.parametrize("method", [discretize.arc_bfgs(), discretize.adaptive_ceqn()], ids=lambda method: method.name)
def test_a_search_follows_later_batches_after_a_solved_one(method):
    def loss(params, centre):
        return jnp.sum((params - centre) ** 2)

    optimizer = as_optax(method, loss)
    update, params = jax.jit(optimizer.update), jnp.zeros(2)
    state = optimizer.init(params)
    for centre in (0.0, 5.0, -2.0):
        for _ in range(25):
            updates, state = update(2 * (params - centre), state, params, centre=centre)
            params = optax.apply_updates(params, updates)
        np.testing.assert_allclose(params, centre, atol=1e-4)


@pytest.mark.parametrize("spoilt", [0, 2])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_gradient_that_is_not_finite_is_skipped_with_a_code(spoilt, bad):
    optimizer = as_optax(discretize.derive(flows.vanishing_damping(3, 0.2), schemes.semi_implicit, 0.1))
    start = {"a": jnp.ones(2), "b": jnp.array(2.0)}
    params, state = start, optimizer.init(start)
    for step in range(5):
        updates, state = optimizer.update(params | ({"b": jnp.array(bad)} if step == spoilt else {}), state, params)
        assert Status.from_code(state.code) is (Status.LEFT_DOMAIN if step == spoilt else Status.RUNNING)
        params = optax.apply_updates(params, updates)
    expected, _ = descend(optimizer, start, lambda params: params, 4)
    np.testing.assert_allclose([*params["a"], params["b"]], [*expected["a"], expected["b"]], rtol=1e-6)


def test_a_step_that_would_overflow_is_not_taken():
    params, state = descend(as_optax(discretize.gradient_descent(10)), jnp.ones(2, jnp.float16), lambda p: p, 10)
    np.testing.assert_allclose(params, 9**4, rtol=1e-2)
    assert Status.from_code(state.code) is Status.DIVERGED


def test_the_counter_outlasts_float16():
    optimizer = as_optax(discretize.derive(flows.vanishing_damping(3), schemes.semi_implicit, 0.1))
    params, state = descend(optimizer, jnp.ones(2, jnp.float16), lambda p: p, 70_000)
    assert np.abs(params).max() < 1e-3 and state.taken == 70_000


def coupled(params):
    return jnp.sum((params["a"] - params["b"]) ** 2) + jnp.sum((params["b"] - 4) ** 2)


@pytest.mark.parametrize(
    "method",
    [discretize.heavy_ball(0.1, 0.5), discretize.nesterov(0.1, 0.5), discretize.ceqn(1, 0.1), discretize.arc_bfgs()],
    ids=lambda method: method.name,
)
def test_frozen_and_integer_leaves_are_left_alone(method):
    def loss(params):
        return coupled(params) + params["b"][params["index"]] * 0

    def gradient(params):
        return jax.grad(loss, allow_int=True)(params) | {"a": None, "frozen": None}

    start = {"a": jnp.zeros(2), "b": jnp.ones(2), "frozen": [jnp.ones(1), jnp.ones(3)], "index": jnp.array(1)}
    params, state = descend(as_optax(method, loss), start, gradient, 50)
    assert params["a"].tolist() == [0, 0] and params["frozen"][1].tolist() == [1] * 3 and params["index"] == 1
    np.testing.assert_allclose(params["b"], 2, atol=1e-5)
    assert Status.from_code(state.code) is Status.RUNNING


def test_a_hessian_metric_too_large_to_form():
    def loss(params):
        return jnp.sum(jnp.cosh(params))

    params, _ = descend(as_optax(discretize.ceqn(1, 0), loss), jnp.ones(600), jnp.sinh, 1)
    np.testing.assert_allclose(params, 1 - np.tanh(1), rtol=1e-4)


def test_a_model_with_functions_and_plain_numbers_among_its_leaves():
    params = {"activation": jnp.tanh, "empty": jnp.zeros((0, 2)), "number": 2.0, "width": 3}
    optimizer = as_optax(discretize.heavy_ball(0.25, 0.5))
    gradients = {"activation": None, "empty": jnp.zeros((0, 2)), "number": 4.0, "width": None}
    updates, _ = optimizer.update(gradients, optimizer.init(params), params)
    assert (updates["activation"], updates["empty"].shape, updates["number"], updates["width"]) == (None, (0, 2), -1, 0)


def test_training_can_be_batched_and_differentiated_in_the_step():
    def end(make, step):
        return descend(make(step, 0.5), START, jax.grad(wavy), 4)[0].sum()

    ours, theirs = (
        jax.vmap(jax.grad(functools.partial(end, make)))(jnp.array([0.05, 0.1]))
        for make in (lambda *numbers: as_optax(discretize.heavy_ball(*numbers)), optax.sgd)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_complex_parameters_move_as_in_optax():
    params = jnp.array([1 + 2j, -1j])
    ours, theirs = (
        descend(o, params, lambda p: p, 9)[0] for o in (as_optax(PAIRS["heavy ball"][0]), optax.sgd(1e-3, 0.9))
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_value_fn_under_multi_transform_sees_every_group():
    groups = {
        "ahead": as_optax(discretize.nesterov(0.1, 0.5), coupled),
        "fixed": optax.set_to_zero(),
        "empty": as_optax(discretize.arc_bfgs(), coupled),
    }
    optimizer = optax.multi_transform(groups, {"a": "fixed", "b": "ahead"})
    start = {"a": jnp.zeros(2), "b": jnp.ones(2)}
    params, _ = descend(optimizer, start, jax.grad(coupled), 5, all_params=start)
    expected = inertial_loop(lambda b: 4 * b - 8, np.ones(2), 5, 0.1, 0.5, ahead=True)[-1]
    np.testing.assert_allclose(params["b"], expected, rtol=1e-6)
    with pytest.raises(ValueError, match=r"multi_transform.*all_params=params"):
        descend(optimizer, start, jax.grad(coupled), 1)


def test_optax_finds_the_copies_of_the_parameters_in_the_state():
    optimizer = as_optax(discretize.heavy_ball(0.1, 0.5))
    marked = optax.tree_utils.tree_map_params(optimizer, lambda _: "copy", optimizer.init({"w": jnp.ones(2)}))
    assert marked.vectors[0] == {"w": "copy"} and marked.steps == 0


SHARDED = """
import jax, jax.numpy as jnp, numpy as np, optax, discretize
from jax.sharding import AxisType, NamedSharding, PartitionSpec

def loss(params):
    return jnp.sum((params["w"] - params["b"]) ** 2 * jnp.arange(1.0, 5.0))

def train(optimizer, params):
    @jax.jit
    def step(params, state):
        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    return step(*step(params, optimizer.init(params)))

start = {"w": jnp.arange(8.0).reshape(2, 4), "b": jnp.ones(4)}
for method in discretize.heavy_ball(0.01, 0.9), discretize.nesterov(0.01, 0.9), discretize.adaptive_ceqn():
    optimizer = discretize.as_optax(method, loss)
    expected, _ = train(optimizer, start)
    for axis in AxisType.Auto, AxisType.Explicit:
        mesh = jax.make_mesh((2,), ("model",), (axis,))
        columns = NamedSharding(mesh, PartitionSpec(None, "model"))
        with jax.set_mesh(mesh):
            placed = jax.device_put(start, {"w": columns, "b": NamedSharding(mesh, PartitionSpec())})
            params, state = train(optimizer, placed)
        np.testing.assert_allclose(params["w"], expected["w"], rtol=1e-4)
        for tree in params, *state.vectors:
            assert tree["w"].sharding.is_equivalent_to(columns, 2), (method, axis)
"""


def test_the_state_is_sharded_as_the_parameters_are():
    two_devices = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", SHARDED], env=two_devices, check=True)
