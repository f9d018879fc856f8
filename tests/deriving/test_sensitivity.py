"""Derivatives of `run` and `minimize` are right, NaN or refused, and a success is a real one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from closed_forms import bowl

import discretize
import flows
from discretize import adaptive_ceqn, arc_bfgs, derive, gradient_descent, heavy_ball, minimize, nesterov, run, schemes
from flows import Status, problems

G = flows.gradient_flow()
DESCENT = gradient_descent(0.2)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def differences(function, point, h=1e-6):
    return np.transpose([(function(point + h * e) - function(point - h * e)) / (2 * h) for e in np.eye(len(point))])


def fit(z, a):
    return (a * z - 6) ** 2 / 2


def tilted(z, a, b):
    return jnp.sum(jnp.cosh(z * jnp.array([1, 0.7]) - a)) + b * z[0] * z[1]


@pytest.mark.parametrize("mode", [jax.jacfwd, jax.grad])
def test_a_minimiser_has_the_derivative_of_the_implicit_function(mode):
    assert mode(lambda a: minimize(arc_bfgs(), fit, 5.0, args=(a,)).x)(2.0) == pytest.approx(-1.5)


def test_it_holds_through_closures_under_jit_and_vmap_and_from_the_minimiser_itself():
    def minimiser(a):
        return minimize(DESCENT, lambda z: fit(z, a), 3.0).x

    a = jnp.array([1.0, 2.0, 3.0])
    np.testing.assert_allclose(jax.jit(jax.vmap(jax.grad(minimiser)))(a), -6 / a**2, rtol=1e-6)
    np.testing.assert_allclose(jax.grad(lambda a: jax.vmap(jax.jit(minimiser))(a).sum())(a), -6 / a**2, rtol=1e-6)
    with jax.enable_x64(False):
        assert jax.grad(minimiser)(2.0) == pytest.approx(-1.5, rel=1e-4)


def test_second_derivatives_see_the_minimiser_move():
    def ending(a):
        result = minimize(DESCENT, lambda z: jnp.exp(z) - a * z, 0.0, 1e-12)
        return jnp.stack([result.x, result.value])  # log a and a − a·log a

    np.testing.assert_allclose(jax.hessian(ending)(2.0), [-1 / 4, -1 / 2])


@pytest.mark.parametrize(
    ("f", "x0", "max_steps"),
    [
        (lambda z, a: jnp.sum((z - a - 1) ** 2), [3.0], 2),  # out of steps
        (lambda z, a: jnp.sum(z**4 / 4 - a * z), [1e-3], 100),  # the true slope is infinite
        (lambda z, a: (z[0] + z[1] / 3 - a) ** 2, [1.0, 2.0], 1000),  # a line of minimisers
        (lambda z, a: (z[0] * z[1] - a - 1) ** 2 / 2, [1.0, 2.0], 1000),  # a curve of them
        (lambda z, a: z[0] ** 2 + jnp.cos(z[1] - a), [1.0, 0.0], 1000),  # a saddle
        (lambda z, a: jnp.sum(z[1:] ** 2) + jnp.cos(z[0] - a), np.arange(600.0), 1000),
    ],
)
def test_without_an_isolated_minimiser_the_derivative_is_nan(f, x0, max_steps):
    def first(a, x0):
        result = minimize(DESCENT, f, x0, max_steps=max_steps, args=(a,))
        return result.x[0], result.success

    slopes, success = jax.jit(jax.grad(first, (0, 1), has_aux=True))(0.0, jnp.array(x0))
    assert success == (max_steps > 2)
    assert all(np.isnan(slope).all() for slope in slopes)


def test_large_problems_are_differentiated_without_a_matrix():
    weights = np.linspace(1, 3, 600)

    def total(a):
        return minimize(DESCENT, lambda z: jnp.sum(weights * z**2 / 2 - a * z), np.zeros(600)).x.sum()

    def implicit(h):
        return run(derive(G, schemes.implicit_euler, h), bowl, np.ones(600), 1, args=weights).x.sum()

    assert jax.grad(total)(1.0) == pytest.approx(np.sum(1 / weights))
    assert jax.grad(implicit)(0.5) == pytest.approx(-np.sum(weights / (1 + 0.5 * weights) ** 2))


# Each takes two numbers: p near 0.2, and q, which is exactly 0 and so could switch a term off.
RECURRENCES = {
    "heavy_ball": lambda p, q: heavy_ball(p, q, q),
    "nesterov": lambda p, q: nesterov(p, 0.3, q),
    "triple_momentum": lambda p, q: discretize.triple_momentum(p + q, 3),
    "rk4": lambda p, q: derive(flows.hessian_damped(1 + q, 0.1), schemes.rk4, p),
    "implicit_euler": lambda p, q: derive(flows.heavy_ball(1 + q), schemes.implicit_euler, p),
    "ceqn": lambda p, q: discretize.ceqn(1.5 + q, p, "bfgs"),
}
SEARCHES = {
    "arc_bfgs": lambda p, q: arc_bfgs(clip=p / 10 + q),
    "robust_bfgs": lambda p, q: discretize.robust_bfgs("lbfgs", c2=p + q),
    "adaptive_ceqn": lambda p, q: adaptive_ceqn(alpha=p, grow=2 + q),
}
CATALOGUE = RECURRENCES | SEARCHES


def draw(seed):
    """p, q, an argument of f, a number that it closes over, and x0."""
    return np.array([0.2, 0, 0.5, 0.1, 2, -1]) * np.random.default_rng(seed).uniform(0.8, 1.2, 6)


@pytest.mark.parametrize("name", CATALOGUE)
def test_derivatives_of_a_run_agree_with_differences(name):
    def outputs(u):
        result = run(CATALOGUE[name](u[0], u[1]), lambda z, a: tilted(z, a, u[3]), u[4:], 4, args=(u[2],))
        return jnp.concatenate([result.xs.ravel(), result.values, result.ts])

    function, slopes = jax.jit(outputs), jax.jit((jax.jacrev if name in RECURRENCES else jax.jacfwd)(outputs))
    for point in map(draw, range(3)):
        np.testing.assert_allclose(slopes(point), differences(function, point), atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("name", ["nesterov", "implicit_euler", "ceqn", "arc_bfgs", "adaptive_ceqn"])
def test_derivatives_of_a_minimum_agree_with_differences(name):
    def outputs(u):
        result = minimize(CATALOGUE[name](u[0], u[1]), lambda z, a: tilted(z, a, u[3]), u[4:], 1e-12, args=(u[2],))
        return (jnp.concatenate([result.x, result.value[None], result.gradient]),) * 2

    both = jax.jit((jax.jacfwd if name == "ceqn" else jax.jacrev)(outputs, has_aux=True))
    for point in map(draw, range(3)):
        slopes = both(point)[0]
        np.testing.assert_allclose(slopes, differences(lambda u: both(u)[1], point, 1e-4), atol=1e-6, equal_nan=False)
        assert not slopes[:, [0, 1, 4, 5]].any()


def test_a_run_is_differentiable_in_the_rest_of_its_start():
    method = heavy_ball(0.25, 0.5)
    assert jax.grad(lambda v: run(method, bowl, 0.0, 1, v0=v).x)(0.0) == 0.25
    assert jax.grad(lambda p: run(method, bowl, 0.0, 1, state={discretize.xs[discretize.k - 1]: p}).x)(0.0) == -0.5


def test_a_search_never_gives_a_false_zero():
    def end(a, x0):
        return run(adaptive_ceqn(), fit, x0, 60, args=(a,)).x

    slope = jax.jit(jax.jacfwd(end))
    assert slope(2.0, 5.0) == pytest.approx(-1.5)
    assert np.isnan(slope(2.0, 3.0))  # it starts at the minimiser, and takes no step
    with pytest.raises(RuntimeError, match=r"adaptive_ceqn cannot be differentiated in reverse.*jacfwd"):
        jax.grad(end)(2.0, 5.0)


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_success_survives_recomputing_the_gradient(name):
    def f(z, scale, a):
        return scale * (tilted(z, a, 0.1) + 0.3 * jnp.sum(jnp.sin(3 * z)) - 0.1 * jnp.log(z[0] + 4))

    random, successes = np.random.default_rng(1), 0
    gradient = jax.jit(jax.value_and_grad(f))
    for _ in range(20):
        args, gtol = (10 ** random.uniform(-1, 1), random.normal()), 10 ** random.uniform(-12, -3)
        result = minimize(CATALOGUE[name](0.2, 0.0), f, random.uniform(-3, 3, 2), gtol, 1000, args=args)
        if result.success:
            value, slope = gradient(result.x, *args)
            assert np.abs(slope).max() <= gtol + 1e-14 and result.value == pytest.approx(float(value), rel=1e-12)
            successes += 1
    assert successes >= 3


def huge(z, scale, centre):
    return scale * z * (z - 2 * centre)


@pytest.mark.parametrize(("scale", "centre"), [(1e40, 1.0), (1e100, -3.0), (1.0, 1e20)])
def test_a_huge_f_that_starts_at_zero_has_not_diverged(scale, centre):
    args, gtol = (scale, centre), 1e-10 * scale * abs(centre)
    for method in (arc_bfgs(), nesterov(0.25 / scale, 0.1)):
        for result in (minimize(method, huge, 0.0, gtol, args=args), run(method, huge, 0.0, 60, args=args)):
            assert result.success and result.x == pytest.approx(centre)
    path = flows.simulate(G, huge, 0.0, 20 / scale, args=args)
    assert path.success and path.x == pytest.approx(centre)
    assert run(gradient_descent(2 / scale), huge, 0.0, 200, args=args).status is Status.DIVERGED
    assert minimize(arc_bfgs(), huge, 0.0, args=(-scale, centre)).status is Status.DIVERGED


def test_nor_has_one_that_is_pushed_off_its_minimiser():
    assert run(heavy_ball(1e-41, 0.5), huge, 0.0, 50, v0=1e20, args=(1e40, 0.0)).success


@pytest.mark.parametrize(("scheme", "order"), [(schemes.rk4, 4), (schemes.explicit_euler, 1)])
@pytest.mark.parametrize("curvature", [100, 300])
def test_unstable_runs_do_not_set_the_order(scheme, order, curvature):
    measured = discretize.convergence_order(G, scheme, problems.quadratic([1, curvature]), [1, 1])
    assert measured == pytest.approx(order, abs=0.3)


def test_no_order_comes_of_runs_that_stay_unstable():
    with pytest.raises(ValueError, match="unstable"):
        discretize.convergence_order(G, schemes.rk4, problems.quadratic([1, 1e4]), [1, 1], steps=(2, 4, 8))
