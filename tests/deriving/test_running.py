import jax
import jax.numpy as jnp
import numpy as np
import pytest
from closed_forms import bowl, inertial_loop, wavy, wavy_gradient

import discretize
import flows
from discretize import derive, gradient_descent, heavy_ball, k, minimize, nesterov, run, schemes, xs
from flows import Status, problems

BALL = heavy_ball(0.05, 0.5, 0.01)


@pytest.mark.parametrize(
    ("method", "steps"),
    [
        (heavy_ball(1 / 24, 0.8, 0.05), 46),
        (heavy_ball(1 / 24, 0.8), 132),
        (nesterov(1 / 24, 0.6, 0.05), 34),
        (nesterov(1 / 24, 0.6), 42),
    ],
)
def test_steps_to_stay_within_a_millionth_on_example_20(method, steps):
    outside = np.abs(run(method, problems.sine_bowl(), [3], 300).xs[:, 0]) > 1e-6
    assert np.flatnonzero(outside)[-1] + 1 == steps


@pytest.mark.parametrize("solve", [lambda m, f: run(m, f, 3.0, 10), lambda m, f: minimize(m, f, 3.0, max_steps=10)])
@pytest.mark.parametrize(
    "method",
    [
        BALL,
        nesterov(0.05, 0.5),
        nesterov(0.05, 0.5, 0.01),
        discretize.triple_momentum(1, 9),
        derive(flows.gradient_flow(), schemes.rk4, 0.1),
    ],
    ids=lambda method: method.name,
)
def test_no_gradient_is_computed_twice_at_one_point(method, solve):
    points = []

    @jax.custom_jvp
    def f(point):
        return wavy(point)

    @f.defjvp
    def slope(primals, tangents):
        jax.debug.callback(lambda point: points.append(float(point)), primals[0])
        return wavy(primals[0]), jax.grad(wavy)(primals[0]) * tangents[0]

    result = solve(method, f)
    jax.effects_barrier()
    assert len(points) == len(set(points)) >= 10
    assert getattr(result, "evaluations", len(points)) == len(points)


def test_new_numbers_and_lengths_compile_nothing(compilations):
    with compilations() as seen:
        for i in range(10):
            method = heavy_ball(0.01 * (i + 1), 0.1 * i, 0.001 * i)
            run(method, bowl, np.ones(5), 10 * i, args=1.0 + i)
            minimize(method, bowl, np.ones(5), 10.0**-i, 10 * i, args=1.0 + i)
    assert len(seen) == 2


@pytest.mark.parametrize(("method", "curvature"), [(gradient_descent(3), 1.0), (gradient_descent(1), -1.0)])
def test_divergence_keeps_the_finite_part(method, curvature):
    result = run(method, bowl, 1.0, 100, args=curvature)
    assert result.status is Status.DIVERGED and not result.success
    assert np.array_equal(np.abs(result.xs), 2.0 ** np.arange(len(result.xs))) and len(result.xs) > 40
    end = minimize(method, bowl, 1.0, args=curvature)
    assert end.status is Status.DIVERGED and end.x == result.x


def barrier(point):
    return point - jnp.log(point)


def test_a_fixed_step_reports_leaving_the_domain():
    assert run(gradient_descent(10), barrier, 5, 10).xs.tolist() == [5]
    for result in (run(gradient_descent(10), barrier, 5, 10), minimize(gradient_descent(10), barrier, 5)):
        assert result.status is Status.LEFT_DOMAIN and result.x == 5
    ahead = run(nesterov(5, 0.9), barrier, 5, 10)  # x₁ = 1 is inside, but the point ahead of it is not
    assert ahead.status is Status.LEFT_DOMAIN and ahead.xs == pytest.approx([5, 1])


def test_minimize_does_not_succeed_outside_the_domain():
    assert not minimize(gradient_descent(1), lambda p: (p + 3) ** 2 / 2 + 0 * jnp.log(p), 5).success


def test_a_velocity_or_an_earlier_iterate_can_be_given():
    method = heavy_ball(0.25, 0.5)
    assert run(method, bowl, 0.0, 1, v0=2.0).x == run(method, bowl, 0.0, 1, state={xs[k - 1]: -1.0}).x == 0.5
    with pytest.raises(ValueError, match="no starting velocity"):
        run(gradient_descent(1), bowl, 0.0, 1, v0=1.0)


def test_long_runs_can_keep_less():
    loop = inertial_loop(wavy_gradient, [3, 1], 20, 0.05, 0.5, 0.01)
    thinned = run(BALL, wavy, [3, 1], 20, every=8)
    np.testing.assert_allclose(thinned.xs, loop[[0, 8, 16, 20]])
    np.testing.assert_allclose(thinned.ts, BALL.h * np.array([0, 8, 16, 20]))
    summary = run(BALL, wavy, [3, 1], 20, keep=jnp.sum)
    np.testing.assert_allclose(summary.kept, loop.sum(axis=1))
    np.testing.assert_allclose(summary.xs, loop[-1:])
    stopped = run(gradient_descent(3), bowl, 1.0, 100, every=7)
    assert stopped.x == (-2.0) ** stopped.steps and stopped.ts[-1] == 3 * stopped.steps
    with pytest.raises(ValueError, match="every= or keep="):
        run(BALL, wavy, np.ones(1000), 10**8)


def test_under_vmap_a_mask_marks_the_real_points():
    results = jax.vmap(lambda step: run(gradient_descent(step), bowl, 1.0, 100, every=30))(jnp.array([0.5, 3.0]))
    assert results.success.tolist() == [True, False] and results.xs.dtype == jnp.float32
    assert results.valid.tolist() == [[True] * 5, [True] * 3 + [False] * 2]
    assert np.isfinite(results.xs).all()


@pytest.mark.parametrize(
    ("scheme", "factor"), [(schemes.explicit_euler, lambda s: 1 - s), (schemes.implicit_euler, lambda s: 1 / (1 + s))]
)
def test_a_run_can_be_differentiated(scheme, factor):
    def end(step, start):
        return run(derive(flows.gradient_flow(), scheme, step), bowl, start, 5).x

    expected = jax.grad(lambda step, start: factor(step) ** 5 * start, (0, 1))(0.1, 2.0)
    np.testing.assert_allclose(jax.grad(end, (0, 1))(0.1, 2.0), expected, rtol=1e-5)


OBJECTIVES = [
    lambda p: jnp.sum(jnp.cumsum(p) ** 2) / 50,
    lambda p: jnp.sum(p[np.array([0, 3, 3])] ** 2) + jnp.max(p) ** 2,
    lambda p: jnp.linalg.slogdet(jnp.eye(3) + jnp.outer(p[:3], p[3:6]) ** 2 / 9)[1],
    lambda p: jnp.sum(jnp.tanh(p.reshape(2, 3) @ p.reshape(3, 2)) ** 2),
    lambda p: jnp.sum(jnp.sort(p)[:2] ** 2),
    lambda p: jnp.mean(jax.nn.softplus(np.cos(np.arange(6 * 900).reshape(-1, 6)) @ p)),
    lambda p: jax.lax.fori_loop(0, 3, lambda i, total: total + jnp.sin(total + p[i]), 0.0),
    lambda p: 0.0 * jnp.sum(p),
]


@pytest.mark.parametrize("f", OBJECTIVES)
def test_single_kernel_loops_agree_with_plain_jax_on_any_objective(f):
    start = np.linspace(-1, 2, 6)
    with jax.enable_x64(True):
        gradient = jax.jit(jax.grad(f))
        loop = inertial_loop(lambda p: np.asarray(gradient(p)), start, 10, 0.05, 0.5, 0.01)
    np.testing.assert_allclose(run(BALL, f, start, 10).xs, loop, rtol=0, atol=1e-12)
