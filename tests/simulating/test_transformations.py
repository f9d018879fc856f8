import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy
from closed_forms import bowl, damped_oscillator

import flows
from flows import Status, grad, simulate, t, x

STIFF = np.array([1.0, 1e6])


def test_under_jit_the_callers_dtype_is_kept_and_the_mask_marks_real_points():
    path = jax.jit(lambda start: simulate(flows.gradient_flow(), bowl, start, t1=50, gtol=1e-3, solver="explicit"))(1.0)
    assert path.xs.dtype == jnp.float32 and path.status is Status.CONVERGED
    real = np.asarray(path.valid)
    assert 10 < real.sum() < 501
    np.testing.assert_allclose(path.xs[real], np.exp(-path.ts[real]), atol=1e-4)
    assert np.all(path.xs[~real] == path.xs[real][-1])


def test_a_tolerance_that_float32_cannot_meet_is_refused():
    with pytest.raises(ValueError, match="float32"):
        jax.jit(lambda start: simulate(flows.gradient_flow(), bowl, start, t1=1, rtol=1e-10))(1.0)


def test_under_vmap_stiff_members_and_diverging_members_spoil_no_others():
    def member(curvature):
        return simulate(flows.hessian_damped(1, 0.25), bowl, [1.0], ts=[1.0, 2.0], args=curvature)

    with jax.enable_x64(True):
        paths = jax.vmap(member)(jnp.array([1.0, 1e6, -1e3]))
        assert paths.success.tolist() == [True, True, False]
    np.testing.assert_allclose(paths.xs[:2, :, 0].T, damped_oscillator(STIFF, 1, 0.25, [1, 2]), atol=1e-8)


def test_gradients_reach_the_start_and_the_parameters_through_both_solvers():
    def end(start, alpha, beta):
        return jnp.sum(simulate(flows.hessian_damped(alpha, beta), bowl, start, ts=[2.0], args=STIFF).x)

    def exact(alpha, beta):
        return damped_oscillator(STIFF, alpha, beta, [2.0])[0]

    with jax.enable_x64(True):
        by_start, by_alpha, by_beta = jax.grad(end, (0, 1, 2))(jnp.ones(2), 1.0, 0.25)
    np.testing.assert_allclose(by_start, exact(1, 0.25), atol=1e-7)
    assert by_alpha == pytest.approx(np.sum(exact(1.001, 0.25) - exact(0.999, 0.25)) / 0.002, abs=1e-5)
    assert by_beta == pytest.approx(np.sum(exact(1, 0.251) - exact(1, 0.249)) / 0.002, abs=1e-5)


r = sympy.Symbol("r")


@pytest.mark.parametrize(
    ("friction", "adjoint"),
    [
        (sympy.Min(2, r / t), None),
        (sympy.Piecewise((r / t, t > 1), (r, True)), None),
        (r / t, diffrax.ForwardMode()),
    ],
)
def test_damping_that_is_singular_at_zero_has_a_finite_gradient(friction, adjoint):
    flow = flows.Flow(x.diff(t, 2) + friction * x.diff(t) + grad(x), {r: 3})

    def end(value):
        return simulate(
            flow.with_params(r=value), bowl, 1.0, ts=[4.0], solver="explicit", rtol=1e-12, adjoint=adjoint
        ).x

    with jax.enable_x64(True):
        slope = (jax.grad if adjoint is None else jax.jacfwd)(end)(3.0)
    assert slope == pytest.approx((end(3.001) - end(2.999)) / 0.002, rel=1e-4)


def test_reverse_mode_stays_exact_at_a_tolerance_where_rounding_steers_the_steps():
    flow = flows.Flow(x.diff(t, 2) + r / sympy.Max(t, 1) * x.diff(t) + grad(x), {r: 3})

    def end(value, adjoint=None):
        return simulate(flow.with_params(r=value), bowl, 1.0, ts=[4.0], solver="stiff", rtol=1e-12, adjoint=adjoint).x

    with jax.enable_x64(True):
        reverse, forward = jax.jit(jax.grad(end)), jax.jit(jax.jacfwd(lambda value: end(value, diffrax.ForwardMode())))
        for value in np.linspace(2.9, 3.1, 9):
            np.testing.assert_allclose(reverse(value), forward(value), rtol=1e-8)


def test_gradients_of_a_batch_reach_the_end_time_and_a_number_that_f_closes_over():
    def end(curvature, time):
        def member(start):
            return simulate(
                flows.gradient_flow(), lambda y: curvature * y**2 / 2, start, ts=[time], solver="explicit"
            ).x

        return jnp.sum(jax.vmap(member)(jnp.array([0.25, 0.75])))

    with jax.enable_x64(True):
        slopes = jax.grad(end, (0, 1))(2.0, 0.5)
    np.testing.assert_allclose(slopes, -np.exp(-1) * np.array([0.5, 2]), rtol=1e-6)
