"""derive, run, minimize, compare and check against what users write by hand."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
import sympy
from sympy.core.cache import clear_cache

import discretize
import flows
import lyapunov
from flows import grad, hess, t, x

from . import cases
from .harness import Row, once, side_by_side
from .ode_peers import scipy_script

MOMENTUM = 0.9


def _method(case: cases.Case) -> discretize.Method:
    step = 0.5 / (case.problem.L or 2000)
    return discretize.heavy_ball(step, MOMENTUM, step / 4)


def _numbers(case: cases.Case) -> tuple[float, ...]:
    return tuple(map(float, _method(case).params.values()))


def _row(verb: str, case: str, peer: str, ours, theirs, group: str = "") -> Row:
    """Both calls return an array, and the error is the largest difference between the two."""
    (cold_ours, found), (cold_theirs, expected) = once(ours), once(theirs)
    difference = float(np.abs(np.asarray(found) - expected).max())
    del found, expected
    return Row(
        verb,
        case,
        peer,
        tuple(side_by_side(ours, theirs, budget=1)),
        (cold_ours, cold_theirs),
        (difference, 0),
        group=group or verb,
    )


def _hand_step(case: cases.Case, numbers, state):
    (step, momentum, correction), (now, before, _, pull, earlier) = numbers, state
    new = now + momentum * (now - before) - correction * (pull - earlier) - step * pull
    return new, now, *jax.value_and_grad(case.problem.function)(new, *case.problem.data), pull


def _hand_start(case: cases.Case, x0):
    value, pull = jax.value_and_grad(case.problem.function)(x0, *case.problem.data)
    return x0, x0, value, pull, pull


def _run(case: cases.Case) -> Row:
    @jax.jit
    def scan(x0, numbers):
        def body(state, _):
            return _hand_step(case, numbers, state), (state[0], state[2])

        return jax.lax.scan(body, _hand_start(case, x0), length=10_001)[1]

    method, numbers = _method(case), _numbers(case)
    return _row(
        "run",
        case.label,
        "lax.scan",
        lambda: discretize.run(method, case.problem, case.x0, 10_000).values,
        lambda: jax.tree.map(np.asarray, scan(case.x0, numbers))[1],
        "run, 10,000 steps",
    )


def _minimize(case: cases.Case) -> Row:
    @jax.jit
    def loop(x0, numbers):
        def unfinished(carry):
            return (jnp.max(jnp.abs(carry[0][3])) > 1e-6) & (carry[1] < 5000)

        return jax.lax.while_loop(
            unfinished, lambda c: (_hand_step(case, numbers, c[0]), c[1] + 1), (_hand_start(case, x0), 0)
        )[0][0]

    method, numbers = _method(case), _numbers(case)
    ours = lambda: discretize.minimize(method, case.problem, case.x0, 1e-6, 5000).x  # noqa: E731
    return _row(
        "minimize",
        case.label,
        "lax.while_loop",
        ours,
        lambda: np.asarray(loop(case.x0, numbers)),
        "minimize, heavy ball",
    )


def _numpy_run(case: cases.Case, numbers, steps: int) -> np.ndarray:
    (step, momentum, correction), points = numbers, [case.x0, case.x0]
    earlier = case.gradient(case.x0)
    for _ in range(steps):
        pull = case.gradient(points[-1])
        points.append(points[-1] + momentum * (points[-1] - points[-2]) - correction * (pull - earlier) - step * pull)
        earlier = pull
    return np.array(points[1:])


def _compare(case: cases.Case) -> Row:
    method, numbers = _method(case), _numbers(case)
    ts, damping = method.h * np.arange(501), tuple(method.flow.params.values())

    def by_hand():
        return np.linalg.norm(
            _numpy_run(case, numbers, 500) - scipy_script(case, "DOP853", ts, *damping, 1e-10), axis=1
        )

    return _row(
        "compare",
        case.label,
        "NumPy and DOP853",
        lambda: discretize.compare(method, case.problem, case.x0, 500).errors,
        by_hand,
    )


def _check(case: cases.Case) -> Row:
    run = discretize.run(_method(case), case.problem, case.x0, 2000)
    x_star = case.problem.x_star
    x_star = discretize.minimize(discretize.adaptive_ceqn(), case.problem, case.x0).x if x_star is None else x_star
    f_star, (step, momentum, correction) = case.problem(x_star), _numbers(case)

    def by_hand():
        """The same energy, with no account of rounding."""
        earlier = np.vstack([run.xs[:1], run.xs[:-1]])
        pulls = np.array([pull @ pull for pull in map(case.gradient, earlier)])
        moves = np.sum((run.xs - earlier) ** 2, axis=1)
        return run.values - f_star + (momentum**2 * moves + correction**2 * pulls) / (step + correction)

    return _row("check", case.label, "NumPy loop", lambda: lyapunov.check(run, x_star=x_star).energies, by_hand)


def _derive() -> Row:
    """Cold is an equation never seen before. Warm is the same equation with new numbers."""
    a, b, h, new, now, before, pull, earlier = sympy.symbols("a b h new now before pull earlier")

    def ours():
        flow = flows.Flow(x.diff(t, 2) + a * x.diff(t) + b * hess(x) * x.diff(t) + grad(x), {a: 1.0, b: 0.25})
        return discretize.derive(flow, discretize.schemes.implicit_friction, h=0.1).update

    def by_hand():
        residual = (new - 2 * now + before) / h**2 + a * (new - now) / h + b * (pull - earlier) / h + pull
        return sympy.collect(sympy.expand(sympy.solve(residual, new)[0]), [now, before, pull, earlier], sympy.factor)

    cold = []
    for call in (ours, by_hand):
        clear_cache()
        cold.append(once(call)[0])
    return Row(
        "derive", "Hessian-damped flow", "sympy.solve", tuple(side_by_side(ours, by_hand)), tuple(cold), group="derive"
    )


def rows() -> Iterator[Row]:
    discretize.run(discretize.nesterov(0.1, 0.5), jnp.square, 1.0, 1)  # so that no cold time includes an import
    yield _derive()
    for make in (_run, _minimize, _compare, _check):
        yield from map(make, cases.cases())
