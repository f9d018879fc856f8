"""A result agrees with calling f now, whatever f reads, and new numbers compile nothing."""

import dataclasses
import gc
import pickle
import types
import warnings
import weakref

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from closed_forms import bowl

import discretize
import flows
import lyapunov
from flows import grad, metric, t, x
from flows._xla.compiling import compiled
from flows.numeric.objective import read_problem
from flows.numeric.precision import double_precision

STEP = discretize.gradient_descent(1)
G = flows.gradient_flow()


def minimiser(f, **options):
    """One step lands on the minimiser of a parabola with curvature 1."""
    return discretize.run(STEP, f, 0.0, 1, **options).x


def parabola(z, centre):
    return (z - centre) ** 2 / 2


class Config:
    centre = 1.0


@pytest.fixture(autouse=True)
def reset_config():
    Config.centre = 1.0


def reads_config(z):
    return parabola(z, Config.centre)


class Base:
    def loss(self, z):
        return reads_config(z)


class Child(Base):
    pass


@jax.custom_jvp
def with_forward_rule(z):
    return z**2 / 2


with_forward_rule.defjvp(lambda point, change: (with_forward_rule(*point), (point[0] - Config.centre) * change[0]))


@jax.custom_vjp
def with_reverse_rule(z):
    return z**2 / 2


with_reverse_rule.defvjp(lambda z: (z**2 / 2, z), lambda z, weight: ((z - Config.centre) * weight,))


@eqx.filter_custom_vjp
def with_filtered_rule(z):
    return z**2 / 2


with_filtered_rule.def_fwd(lambda moving, z: (z**2 / 2, None))
with_filtered_rule.def_bwd(lambda kept, weight, moving, z: (z - Config.centre) * weight)


def scan_body(total, z):
    return total + reads_config(z), None


def loop_body(index, z):
    return z - Config.centre / 2


def through_callback(z):
    centre = jax.pure_callback(lambda: np.float32(Config.centre), jax.ShapeDtypeStruct((), np.float32))
    return parabola(z, centre)


mapped, remembered = jax.vmap(reads_config), jax.checkpoint(reads_config)
READERS = {
    "class attribute": reads_config,
    "inherited method": Child().loss,
    "vmap": lambda z: mapped(z[None])[0],
    "array": lambda z: jnp.sum(parabola(z, np.full(2, Config.centre))) / 2,
    "inner jit": lambda z: jax.jit(lambda y: reads_config(y))(z),
    "scan": lambda z: jax.lax.scan(scan_body, 0.0, z[None])[0],
    "fori_loop": lambda z: jax.lax.fori_loop(0, 2, loop_body, z) ** 2 / 2,
    "cond": lambda z: jax.lax.cond(z < 100, reads_config, jnp.sin, z),
    "while_loop": lambda z: parabola(z, jax.lax.while_loop(lambda c: c < Config.centre, lambda c: c + 0.5, 0.0)),
    "checkpoint": remembered,
    "callback": through_callback,
    "problem": flows.problems.Problem(lambda z, scale: scale * reads_config(z), (1.0,)),
    "relu": lambda z: reads_config(jax.nn.relu(z + 8) - 8),
    "custom_jvp": with_forward_rule,
    "custom_vjp": with_reverse_rule,
    "custom_vjp of equinox": with_filtered_rule,
}


@pytest.mark.parametrize("name", READERS)
def test_a_changed_value_is_seen_however_f_reaches_it(name, compilations):
    assert minimiser(READERS[name]) == 1
    Config.centre = 5.0
    with compilations() as seen:
        assert minimiser(READERS[name]) == 5
    assert not seen or name.startswith("custom")  # the numbers of a derivative rule are part of the code
    Config.centre = 1.0
    with compilations() as seen:
        assert minimiser(READERS[name]) == 1
    assert not seen


def test_modules_slots_and_replaced_code_are_seen():
    @dataclasses.dataclass(slots=True)
    class Settings:
        centre: float

    module, settings = types.ModuleType("settings"), Settings(1.0)
    module.shift = 0.0

    def f(z, settings):
        return parabola(z, settings.centre + module.shift)

    assert minimiser(f, args=settings) == 1
    settings.centre = 2.0
    assert minimiser(f, args=settings) == 2
    module.shift = 1.0
    assert minimiser(f, args=settings) == 3
    f.__code__ = (lambda z, settings: parabola(z, settings.centre - 9 * module.shift)).__code__
    assert minimiser(f, args=settings) == -7


def test_every_entry_point_sees_the_change():
    for Config.centre in (1.0, 5.0):
        assert discretize.minimize(STEP, reads_config, 0.0).x == Config.centre
        end = flows.simulate(G, reads_config, 0.0, 1).x
        assert end == pytest.approx(Config.centre * (1 - np.exp(-1)))
        swept = flows.sweep(STEP, reads_config, 0.0, {"step": [0.5]}, steps=1)
        assert swept.values[0] == Config.centre**2 / 8


def test_keep_summary_and_energy_see_the_change_and_compile_nothing(compilations):
    def keep(z):
        return Config.centre * z

    def summary(trajectory):
        return Config.centre * trajectory.x + trajectory.kept[-1]

    def energy(state):
        return Config.centre * state.gap

    half = discretize.gradient_descent(0.5)
    for Config.centre in (1.0, 5.0):
        with compilations() as seen:
            assert discretize.run(half, bowl, 2.0, 1, keep=keep).kept[-1] == Config.centre
            swept = flows.sweep(half, bowl, 2.0, {"step": [0.5]}, steps=1, summary=summary, keep=keep)
            assert swept.values[0] == 2 * Config.centre
            assert lyapunov.check(discretize.run(half, bowl, 2.0, 3), energy).energies[0] == 2 * Config.centre
    assert not seen


def test_a_metric_is_what_it_is_now(compilations):
    equation, matrix = metric(x) * x.diff(t) + grad(x), np.ones(1)
    by_function, by_matrix = (flows.Flow(equation, metric=given) for given in (lambda z: Config.centre, matrix))
    method = discretize.derive(by_function, discretize.schemes.explicit_euler, h=0.5)
    adaptive = discretize.adaptive_ceqn(by_function.metric)
    for Config.centre in (1.0, 5.0):
        matrix[:] = Config.centre
        with compilations() as seen:
            assert flows.simulate(by_function, bowl, 1.0, 1).x == pytest.approx(np.exp(-1 / Config.centre))
            assert discretize.run(method, bowl, 1.0, 1).x == pytest.approx(1 - 0.5 / Config.centre)
            for flow in (by_function, by_matrix):
                swept = flows.sweep(flow, bowl, 1.0, {"x0": [1.0]}, t1=1)
                assert swept.values[0] == pytest.approx(np.exp(-2 / Config.centre) / 2)
            first, second = (discretize.run(m, bowl, 1.0, 1).x for m in (adaptive, discretize.adaptive_ceqn(matrix)))
            assert first == pytest.approx(second)
    assert not seen


def test_closures_that_differ_in_numbers_share_one_compilation(compilations):
    def closures(i):
        weights = np.full(3, (1 + i / 8) / 3)
        yield lambda z: z**2 * (1 + i / 8) / 2
        yield lambda z: jnp.sum(weights * z**2) / 2 + i
        yield jax.jit(lambda z: jnp.sum(weights * z**2) / 2 + i)

    for f in closures(0):
        discretize.run(STEP, f, 1.0, 1)
    with compilations() as seen:
        for i in range(1, 6):
            assert [discretize.run(STEP, f, 1.0, 1).x for f in closures(i)] == pytest.approx([-i / 8] * 3)
    assert not seen


def test_closures_whose_derivative_rules_differ_do_not_share_one():
    def with_curvature(curvature):
        @jax.custom_jvp
        def slope(z):
            return z

        @jax.custom_jvp
        def f(z):
            return z**2 / 2

        slope.defjvp(lambda point, change: (slope(*point), curvature * change[0]))
        f.defjvp(lambda point, change: (f(*point), slope(*point) * change[0]))
        return f

    newton = flows.Flow(metric(x) * x.diff(t) + grad(x), metric="hessian")
    method = discretize.derive(newton, discretize.schemes.explicit_euler, h=1)
    for curvature in (2.0, 4.0):
        for wrap in (lambda f: f, jax.jit):
            assert discretize.run(method, wrap(with_curvature(curvature)), 1.0, 1).x == pytest.approx(1 - 1 / curvature)


@pytest.mark.parametrize("kind", ["forward", "reverse"])
def test_a_derivative_rule_may_close_over_args(kind, compilations):
    def f(z, shift):
        def slope(y):
            return y - shift - Config.centre

        if kind == "forward":
            inner = jax.custom_jvp(lambda y: slope(y) ** 2 / 2)
            inner.defjvp(lambda point, change: (inner(*point), slope(*point) * change[0]))
        else:
            inner = jax.custom_vjp(lambda y: y**2 / 2)
            inner.defvjp(lambda y: (y**2 / 2, y), lambda y, weight: (slope(y) * weight,))
        return inner(z)

    assert minimiser(f, args=1.0) == 2
    with compilations() as seen:
        assert minimiser(f, args=2.0) == 3
    Config.centre = 5.0
    assert not seen and minimiser(f, args=2.0) == 7


def test_a_rebuilt_trace_has_the_values_and_derivatives_of_f():
    rows = np.arange(6.0).reshape(3, 2)

    def f(z):
        carry, stacked = jax.lax.scan(lambda c, row: (0.9 * c + row * z, c @ row), z, rows, reverse=True)
        chosen = jax.lax.switch(jnp.argmax(z), [lambda: 2.5 * carry, lambda: jnp.sin(carry)])
        bent = jax.checkpoint(lambda y: jnp.abs(y) ** 1.5 + y**2.0)(chosen)
        return jnp.sum(bent) + stacked @ jnp.array([1, 0.1, 7]) + jax.nn.softplus(z[0]) + jnp.linalg.norm(z)

    with jax.enable_x64(True):
        objective = read_problem(f, [0.0, 0.0])[0]
        ours = jax.jit(lambda z: (objective.value(z), objective.grad(z), objective.hessian(z)))
        theirs = jax.jit(lambda z: (f(z), jax.grad(f)(z), jax.hessian(f)(z)))
        for point in np.array([[0.3, -1.2], [-0.4, 0.7]]):
            jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-12), ours(point), theirs(point))


def test_an_f_that_solves_an_ode_or_reports_its_points_compiles_once(compilations):
    term, visited = diffrax.ODETerm(lambda time, y, speed: speed), []

    def f(z):
        jax.debug.callback(lambda point: visited.append(float(point)), z)
        return reads_config(diffrax.diffeqsolve(term, diffrax.Euler(), 0, 1, 0.5, jnp.zeros(()), args=z).ys[0])

    assert minimiser(f) == 1
    Config.centre = 5.0
    with compilations() as seen:
        assert minimiser(f) == 5
    jax.effects_barrier()
    assert not seen and {0, 1, 5} <= set(visited)


def test_a_jitted_f_and_a_built_in_problem_are_not_traced_again(monkeypatch):
    calls = []

    @jax.jit
    def f(z, centre):
        calls.append(1)
        return parabola(z, centre)

    problem = flows.problems.quadratic([1.0])
    assert minimiser(f, args=1.0) == 1 and discretize.run(STEP, problem, [3.0], 1).x == 0
    calls.clear()
    monkeypatch.setattr("flows.numeric.tracing.user_function._afresh", None)
    assert minimiser(f, args=2.0) == 2 and discretize.run(STEP, flows.problems.quadratic([0.5]), [3.0], 1).x == 1.5
    assert not calls


def test_a_jitted_f_is_as_current_as_jax_keeps_it():
    f = jax.jit(lambda z: reads_config(z))
    assert minimiser(f) == 1
    Config.centre = 5.0
    f.clear_cache()
    assert minimiser(f) == 5
    assert minimiser(jax.jit(lambda z, power: parabola(z, 2**power), static_argnums=1), args=3) == 8


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("calling", ["itself", "inside", "inside a loop"])
def test_a_jitted_f_is_the_same_for_us_as_for_its_caller(calling, double):
    def build():
        inner = jax.jit(lambda z: z**2 / 2 - Config.centre * z)  # 0 at x0, whatever it reads
        looping = lambda z: jax.lax.fori_loop(0, 1, lambda _, y: inner(y), z)  # noqa: E731
        return {"itself": inner, "inside": lambda z: inner(z), "inside a loop": looping}[calling]

    with jax.enable_x64(double):
        called_first, solved_first = build(), build()
        called_first(0.0)
        assert minimiser(solved_first) == 1
        Config.centre = 5.0
        for _ in range(2):
            with pytest.raises(ValueError, match="values that have changed since"):
                minimiser(called_first)
        assert solved_first(1.0) == solved_first(np.array(1.0)) == -0.5
        if calling == "inside a loop":  # such an f is traced past JAX's caches
            with pytest.raises(ValueError, match="values that have changed since"):
                minimiser(solved_first)
        else:
            assert minimiser(solved_first) == 1


def test_a_jitted_f_may_depend_on_the_precision_by_design():
    assert minimiser(jax.jit(lambda z: parabola(z, jnp.finfo(z.dtype).eps))) == 2.0**-52


def test_integers_that_overflow_for_the_caller_are_refused():
    def f(z, numbers):
        return z**2 / 2 - z * (numbers**2 % 7).mean()

    exact = np.mean(np.arange(69990, 70000) ** 2 % 7)
    for overflowing in (lambda z: f(z, jnp.arange(10) + 69990), jax.jit(lambda z: f(z, jnp.arange(10) + 69990))):
        with pytest.raises(ValueError, match="overflow the 32 bits"):
            minimiser(overflowing)
    assert minimiser(f, args=np.arange(69990, 70000)) == pytest.approx(exact)  # NumPy squares these
    jitted = jax.jit(f)
    assert minimiser(jitted, args=np.arange(10)) == pytest.approx(np.mean(np.arange(10) ** 2 % 7))
    with pytest.raises(ValueError, match="overflow the 32 bits"):
        minimiser(jitted, args=np.arange(69990, 70000))
    with jax.enable_x64(True):
        assert minimiser(jitted, args=np.arange(69990, 70000)) == pytest.approx(exact)


def test_what_f_captured_is_not_kept_alive():
    data = np.ones(7)
    alive = weakref.ref(data)
    assert minimiser(lambda z, data=data: jnp.mean(parabola(z, data))) == pytest.approx(1)
    del data
    gc.collect()
    assert alive() is None


def test_compiled_code_is_dropped_when_there_is_too_much(monkeypatch):
    monkeypatch.setattr("flows._xla.compiling._KEPT", 2)
    evaluate = compiled()(lambda objective, z: objective.value(z))

    @double_precision
    def executables_after(powers):
        for power in powers:
            assert evaluate(*read_problem(lambda z, power=power: z**power, 2.0)) == 2**power
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    assert executables_after(range(2, 5)) >= executables_after(range(5, 12))


def test_closed_over_tracers_under_jit_grad_and_vmap():
    def end(centre):
        return discretize.run(STEP, lambda z: Config.centre * parabola(z, centre) / 8, 0.0, 1).x

    for Config.centre in (1.0, 4.0):
        assert jax.grad(end)(3.0) == jax.jit(lambda c: jax.jacfwd(end)(c))(3.0) == Config.centre / 8
        assert jax.vmap(end)(jnp.array([8.0, 16.0])).tolist() == [Config.centre, 2 * Config.centre]


def test_random_keys_work_and_draws_that_would_differ_are_refused():
    def f(z, key, dtype=jnp.float32):
        return parabola(z, jax.random.normal(key, (), dtype))

    for key in (jax.random.key(0), jax.random.key(1), jax.random.PRNGKey(2)):
        drawn = float(jax.random.normal(key))
        assert minimiser(f, args=(key,)) == minimiser(lambda z, key=key: f(z, key)) == pytest.approx(drawn)
    for wrap in (lambda f: f, jax.jit):
        with pytest.raises(ValueError, match="draws random numbers"):
            minimiser(wrap(lambda z: f(z, key, float)))
    with jax.enable_x64(True):
        assert minimiser(lambda z: f(z, key, float)) == pytest.approx(float(jax.random.normal(key)))
    random = np.random.default_rng(0)
    for _ in range(2):
        with pytest.raises(ValueError, match="other values each time"):
            minimiser(lambda z: parabola(z, random.normal()))


def test_rounded_data_is_pointed_out_wherever_it_is():
    def f(z, weights):
        return jnp.mean(weights * z**2)

    late = np.r_[np.ones(2000), 0.1]
    rounded = late.astype(np.float32)
    with warnings.catch_warnings(action="error"):
        discretize.minimize(STEP, f, 0.0, args=late)
        discretize.minimize(STEP, f, 0.0, args=np.ones_like(rounded))
    inner = jax.jit(lambda z: f(z, rounded))
    for function, args in [(f, rounded), (inner, ()), (lambda z: inner(z), ()), (lambda z: f(z, rounded), ())]:
        with pytest.warns(UserWarning, match="rounded to float32"):
            discretize.minimize(STEP, function, 0.0, args=args)


def test_check_refuses_a_changed_f_even_if_it_is_the_same_at_x0():
    run = discretize.run(discretize.gradient_descent(0.5), lambda z: z**2 / 2 - Config.centre * z, 0.0, 5)
    assert lyapunov.check(run).holds
    Config.centre = 5.0
    with pytest.raises(ValueError, match="has changed since"):
        lyapunov.check(run)


def test_an_objective_can_be_pickled():
    with jax.enable_x64(True):
        objective = read_problem(parabola, 0.0, 3.0)[0]
        assert pickle.loads(pickle.dumps(objective.function))(np.float64(1)) == 2


def test_a_symbol_in_args_is_named():
    with pytest.raises(TypeError, match=r"args\[0\] is the SymPy expression t"):
        flows.simulate(G, parabola, 0.0, 1, args=(t,))
