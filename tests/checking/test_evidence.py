"""`check` uses all the evidence that it has, and doubts the minimiser."""

import diffrax
import jax.numpy as jnp
import numpy as np
import pytest
import sympy
from closed_forms import bowl

import discretize
import flows
from discretize import Method, derive, gradient_descent, k, run, schemes, xs
from flows import gap, grad, norm, problems, simulate, t, x, x0, x_star
from lyapunov import C, check

DESCENT = gradient_descent(0.1)
v = x.diff(t)


def test_a_rise_between_saved_times_is_a_violation():
    report = check(simulate(flows.heavy_ball(0.1), bowl, 1.0, ts=[1.5, 3.5, 6.5]), gap(x))
    assert not report and report.violations.tolist() == [1] and "V went from 0.006" in repr(report)
    assert report.rates[1] == pytest.approx(np.log(report.energies[0] / report.energies[1]) / 2)


def test_so_is_too_slow_a_fall():
    path = simulate(flows.heavy_ball(0.1), bowl, 1.0, ts=[1.5, 4.7, 7.9])  # at full speed, where the rate is 0.2
    assert not check(path, rate=0.09)  # it holds on average, but V' is 0 where x turns
    assert "a mean rate of" in repr(check(path, rate=0.11))


@pytest.mark.parametrize("options", [{}, {"rtol": 1e-4}, {"ts": [1, 50]}, {"rtol": 1e-12}])
def test_a_bound_that_is_met_with_equality_holds(options):
    conserved = t**2 * gap(x) + norm(x - x_star + t * v) ** 2 / 2
    for start in (1.0, 0.3, -70.0):
        path = simulate(flows.vanishing_damping(2), bowl, start, 50, **options)
        assert check(path, conserved, rate=0) and check(path, conserved, rate=0, x_star=0)
        assert not check(path, conserved, rate=1e-9)
        assert check(simulate(flows.heavy_ball(0), bowl, start, 50, args=(3.0, 2.0), **options), rate=0)
    assert check(simulate(flows.gradient_flow(), bowl, 1.0, 50, args=0.1, **options), rate=0.2)


@pytest.mark.parametrize(
    ("f", "start", "given"),
    [
        (bowl, 3.0, {"x_star": 1.0}),
        (bowl, 3.0, {"x_star": 3.0}),
        (bowl, 3.0, {"x_star": -0.1}),
        (bowl, 3.0, {"f_star": 0.1}),
        (lambda z: 1e-20 * z**2 + 1, 3.0, {"x_star": 1.0}),
        (jnp.cos, 1.0, {"x_star": 0.0}),
        (lambda z: z**3, 1.0, {"x_star": 0.0}),
        (lambda z: jnp.exp(-z), 0.0, {"x_star": 40.0}),
    ],
)
def test_a_false_minimiser_is_refused(f, start, given):
    with pytest.raises(ValueError, match=r"no minimiser|not the least value"):
        check(run(DESCENT, f, start, 5), **given)


def test_a_rounded_minimiser_gives_the_true_factor():
    report = check(run(DESCENT, bowl, 3.0, 100, args=(1.0, 1 / 3)), x_star=0.3333, f_star=1e-9, factor=0.81)
    assert report and report.worst == pytest.approx(0.81) and report.x_star == pytest.approx(1 / 3)
    assert "x_star was not exact" in repr(report)


@pytest.mark.parametrize(
    ("f", "start", "given"),
    [
        (jnp.abs, 3.0, 0.0),
        (lambda z: jnp.log1p(jnp.abs(z)), 3.0, 0.0),
        (lambda z: jnp.sqrt(z**2), 3.0, 0.0),
        (lambda z: jnp.maximum(z, 0) ** 4, 1.0, -2.0),
        (lambda z: (z[0] + z[1] / 3) ** 2, [1.0, 2.0], [0.1, -0.3]),
    ],
)
def test_a_minimiser_at_a_kink_or_among_others_is_accepted(f, start, given):
    report = check(run(DESCENT, f, start, 5), x_star=given)
    assert report
    np.testing.assert_allclose(report.x_star, given, atol=1e-12)


SEPARABLE = np.array([[1.0, 0.2], [0.5, -1], [2, 1]])


@pytest.mark.parametrize(
    ("f", "start"),
    [
        (lambda z: jnp.exp(-z), 0.0),
        (lambda z: 1 + jnp.exp(-z), 0.0),
        (lambda z: jnp.exp(-(z**2)), 1.0),
        (lambda z: 1 / z, 1.0),
        (lambda z: -jnp.log(z), 1.0),
        (lambda z: -jnp.tanh(z), 1.0),
        (lambda z: z**3, 1.0),
        (lambda z: (3 * z[0] - 1) ** 2 / 2 + jnp.exp(-z[1]), [1.0, 0.0]),
        (lambda z: jnp.sum(jnp.logaddexp(0, -SEPARABLE @ z)), [0.0, 0.0]),
    ],
)
def test_an_infimum_that_is_not_attained_is_no_minimiser(f, start):
    with pytest.raises(ValueError, match="no minimiser"):
        check(run(DESCENT, f, start, 20))


@pytest.mark.parametrize("power", [4, 6, 10])
def test_a_flat_minimiser_is_found(power):
    report = check(simulate(flows.vanishing_damping(3), lambda z: (z - 1) ** power, 2.0, 200))
    assert report and report.x_star == pytest.approx(1, abs=1e-12)


def test_a_solvers_answer_serves_for_a_flat_minimiser():
    def f(z):
        return (z - 1) ** 6

    rough = discretize.minimize(discretize.arc_bfgs(), f, 2.3).x
    assert abs(rough - 1) > 2e-3
    assert check(run(gradient_descent(0.01), f, 2.3, 10), x_star=rough).x_star == pytest.approx(1, abs=1e-12)


def test_a_distant_minimiser_is_found():
    report = check(run(DESCENT, lambda z: jnp.exp(-z) + 1e-14 * z, 0.0, 20))
    assert report and report.x_star == pytest.approx(14 * np.log(10))


def typed_nesterov():
    y = xs[k] + k / (k + 3) * (xs[k] - xs[k - 1])
    return Method(sympy.Eq(xs[k + 1], y - 0.09 * grad(y)))


@pytest.mark.parametrize("make", [typed_nesterov, lambda: derive(flows.vanishing_damping(3), schemes.look_ahead, 0.3)])
def test_nesterov_with_growing_momentum_gets_a_fitting_energy(make):
    result = run(make(), bowl, 1.0, 100)
    report = check(result)
    assert report and not check(result, gap(xs[k]))
    np.testing.assert_allclose(report.energies, result.values + np.diff(result.xs, prepend=1) ** 2 / 0.18)
    assert not check(run(make(), bowl, 1.0, 100, args=20.0))


def test_the_first_line_says_when_no_energy_was_known():
    unknown = run(derive(flows.heavy_ball(0.1), schemes.rk4, 0.1), bowl, 1.0, 100)
    assert repr(check(unknown)).startswith("No energy is known")
    for report in (check(unknown, gap(xs[k])), check(run(DESCENT, bowl, 1.0, 5))):
        assert repr(report).startswith("Contraction")


def cubic_flow(constant, weight, power=1, params=None):
    B = flows.metric(x)
    return flows.Flow((constant + weight * norm(v, B) ** power) * B * v + grad(x), params, metric="hessian")


def test_ceqn_is_audited_however_it_is_written():
    a, b = sympy.symbols("a b", positive=True)
    f = problems.log_sum_exp(2, mu=0.5)
    h = 0.5
    expected = check(run(discretize.ceqn(1.5 / h, 2 / h**2), f, [1.0, 0.5], 5)).audit
    for flow in (
        cubic_flow(b, a, params={a: 2, b: 1.5}),
        cubic_flow(1.5, 2),
        cubic_flow(1 + a, 4 * a, params={a: 0.5}),
        flows.cubic_quasi_newton(1.5, 2),
    ):
        audit = check(run(derive(flow, schemes.explicit_euler, h), f, [1.0, 0.5], 5)).audit
        assert audit.holds and (audit.theta[0], audit.cubic[0]) == pytest.approx((1.5 / h, 2 / h**2))
        np.testing.assert_allclose(audit.step_lengths, expected.step_lengths)


def test_another_damped_newton_step_is_not_taken_for_ceqn():
    B, g = flows.metric(xs[k]), grad(xs[k])
    damped = Method(sympy.Eq(xs[k + 1], xs[k] - g / B / (1 + norm(g, 1 / B))), metric="hessian")
    assert check(run(damped, bowl, 1.0, 5)).audit is None


@pytest.mark.parametrize("style", [{"lw": 2}, {"label": None}, {"c": "red"}])
def test_plots_take_matplotlibs_own_options(style):
    start = [1.0, 2.0]
    reports = [check(run(method, bowl, start, 3)) for method in (discretize.ceqn(1, 1), discretize.arc_bfgs())]
    comparisons = [discretize.compare(method, bowl, start, 2) for method in (DESCENT, discretize.arc_bfgs())]
    order = discretize.convergence_order(flows.gradient_flow(), schemes.explicit_euler, bowl, start)
    for drawn in (*reports, *(report.audit for report in reports), *comparisons, order):
        lines = drawn.plot(**style).lines
        assert lines and ("lw" not in style or any(line.get_linewidth() == 2 for line in lines))


@pytest.mark.parametrize(
    ("f", "size"),
    [
        (lambda z: z[0] ** 2 - z[1] ** 4, 2),
        (lambda z: z[0] ** 2 - z[1] ** 8 + 5, 2),
        (lambda z: z[0] ** 2 + z[1] ** 3, 2),
        (lambda z: (z[0] - z[1] ** 2) * (z[0] - 2 * z[1] ** 2), 2),  # it rises along every line through 0
        (lambda z: z[0] ** 2 + z[1] * z[2] * z[3], 4),
        (lambda z: z[0] ** 2 + jnp.prod(z[1:]), 5),
        (lambda z: z[0] ** 2 + z[1] ** 4 + z[2] ** 4 - 2.1 * z[1] ** 2 * z[2] ** 2, 3),
        (lambda z: jnp.linspace(1, 0.01, 99) @ z[:-1] ** 2 - z[-1] ** 4, 100),
    ],
)
def test_a_flat_saddle_is_no_minimiser(f, size):
    result = run(DESCENT, f, np.eye(size)[0], 60)
    for given in (None, np.zeros(size)):
        with pytest.raises(ValueError, match="no minimiser"):
            check(result, x_star=given)


@pytest.mark.parametrize(
    "f",
    [
        lambda z: z[0] ** 2 + 5,
        lambda z: z[0] ** 2 + z[1] ** 4 - 1000 * z[1] ** 6 + z[2] ** 8,  # it is lower beyond a ridge
        lambda z: (z @ z - 4) ** 2 / 100,
        lambda z: 1 - jnp.cos(z[0] + z[1] / 3),
        lambda z: jnp.log(jnp.exp(z).sum()) - z.mean(),
    ],
)
def test_a_minimiser_with_flat_directions_is_accepted(f):
    assert check(run(DESCENT, f, [1.0, 0.0, 0.0], 20))


def test_f_star_cannot_lift_the_energy():
    result = run(DESCENT, bowl, 3.0, 100)
    with pytest.raises(ValueError, match="f_star = -1 is not the least value"):
        check(result, f_star=-1.0, factor=1)
    assert check(result, f_star=-1e-4).worst == pytest.approx(0.81)


@pytest.mark.parametrize("options", [{}, {"solver": "stiff"}, {"solver": diffrax.Tsit5(), "dt": 0.01}])
def test_a_rise_that_is_undone_before_the_next_saved_time_is_a_violation(options):
    path = simulate(flows.heavy_ball(0.1), bowl, 1.0, ts=[1, 4.15, 7.3], **options)
    report = check(path, gap(x))
    frequency = np.sqrt(1 - 0.05**2)
    crossing = (np.pi - np.arctan(frequency / 0.05)) / frequency  # x passes 0, and f begins to rise
    assert not report and crossing < report.times[report.first_violation] < crossing + 0.2
    assert check(path).times.tolist() == [1, 4.15, 7.3]


@pytest.mark.parametrize("end", [1.009, 1.001001])
def test_so_is_a_rise_between_two_switches(end):
    gain = sympy.Piecewise((-1, (t > 1.001) & (t < end)), (1, True))
    report = check(simulate(flows.Flow(v + gain * grad(x)), bowl, 1.0, 10), rate=0)
    assert not report and 1.001 < report.times[report.first_violation] < end


def test_so_is_a_rise_after_the_solver_has_changed():
    def f(z):
        return (z[0] ** 2 + 1e6 * z[1] ** 2) / 2

    path = simulate(flows.gradient_flow(), f, [1.0, 1e-3], ts=[0, 2 * np.pi])
    report = check(path, (1.1 - sympy.sin(t)) * gap(x))
    assert path.steps < 1e4 and not report and np.pi / 2 < report.times[report.first_violation] < 2


def test_a_bound_is_tested_between_the_saved_times():
    path, R = simulate(flows.gradient_flow(), bowl, 1.0, ts=[0, 0.1, 5]), norm(x0 - x_star) ** 2
    least = np.exp(-2) / 2  # at t = 1
    assert not check(path, bound=gap(x) <= 0.9 * least * R / t**2)
    assert check(path, bound=gap(x) <= C * R / t**2).constant == pytest.approx(least, rel=1e-2)
