"""Finding the next switch in time, and how that time moves with the parameters."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import sympy

from ...numeric.evaluation import FUNCTIONS, Evaluator
from ..field import Field, Segment
from ..held import held
from .intervals import bounds

Span = tuple[jax.Array, jax.Array]  # t0 and t1

_PATIENCE = 2.0**22  # after n trials, an interval of (n/_PATIENCE)² of the span is judged by its end alone


def first_segment(system: Field, span: Span) -> Segment | None:
    count = len(system.pieces.switches)
    if not count:
        return None
    start = held(span[0] + _resolution(span[0], span))
    modes = _modes(held(system), start, jnp.zeros(count, start.dtype), jnp.ones(count, bool))
    return _segment(system, modes, start, span, jnp.bool_(True))._replace(first=jnp.full_like(start, -jnp.inf))


def next_segment(system: Field, old: Segment, span: Span, needed: jax.Array) -> Segment:
    """Switches that coincide are crossed one by one, a few roundings apart, so that each has its own derivative."""
    start = held(old.until)
    affected: dict[sympy.Dummy, jax.Array] = {}
    for i, switch in enumerate(system.pieces.switches):
        inner = [flag for mode, flag in affected.items() if switch.quantity.has(mode)]
        affected[switch.mode] = jnp.any(jnp.stack([old.ending == i, *inner]))
    modes = _modes(held(system), start, old.modes, jnp.stack(list(affected.values())))
    return _segment(system, modes, start, span, needed)


def _resolution(time: jax.Array, span: Span) -> jax.Array:
    number = jnp.finfo(time.dtype)
    return 2 * number.eps * jnp.maximum(jnp.abs(time), number.eps**0.5 * (span[1] - span[0])) + number.tiny


def _evaluator(system: Field, time: jax.Array, modes: jax.Array) -> Evaluator:
    evaluate = system.evaluator(time, None)
    evaluate.known |= zip((switch.mode for switch in system.pieces.switches), modes, strict=True)
    return evaluate


def _modes(system: Field, time: jax.Array, modes: jax.Array, affected: jax.Array) -> jax.Array:
    for i, switch in enumerate(system.pieces.switches):
        level = FUNCTIONS[switch.level](_evaluator(system, time, modes)(switch.quantity))
        modes = jnp.where(affected & (jnp.arange(len(modes)) == i), level, modes)
    return modes


def _changed(system: Field, time: jax.Array, modes: jax.Array) -> jax.Array:
    evaluate = _evaluator(system, time, modes)
    levels = jnp.stack([FUNCTIONS[switch.level](evaluate(switch.quantity)) for switch in system.pieces.switches])
    return (levels != modes) & ~(jnp.isnan(levels) & jnp.isnan(modes))


def _surely_unchanged(system: Field, times: Span, modes: jax.Array) -> jax.Array:
    evaluate = _evaluator(system, times[0], modes)
    levels = [FUNCTIONS[s.level](jnp.stack(bounds(s.quantity, times, evaluate))) for s in system.pieces.switches]
    return jnp.all(jnp.stack(levels, axis=1) == modes)


def _segment(system: Field, modes: jax.Array, start: jax.Array, span: Span, needed: jax.Array) -> Segment:
    """March over intervals in which no mode can change, and halve the others."""
    fixed, span = held((system, span))
    Search = tuple[jax.Array, jax.Array, jax.Array, jax.Array]

    def trial(search: Search) -> Search:
        left, width, trials, _ = search
        right = jnp.minimum(left + width, span[1])
        changed, finest = _changed(fixed, right, modes), _resolution(left, span)
        narrow = width <= jnp.maximum(finest, (span[1] - span[0]) * (trials / _PATIENCE) ** 2)
        clear = ~changed.any() & (narrow | _surely_unchanged(fixed, (left, right), modes))
        ending = jnp.where(changed.any() & (width <= finest), jnp.argmax(changed).astype(jnp.int32), -1)
        return jnp.where(clear, right, left), jnp.where(clear, 2, 0.5) * width, trials + 1, ending

    last, _, _, ending = jax.lax.while_loop(
        lambda search: needed & (search[3] < 0) & (search[0] < span[1]),
        trial,
        (start, span[1] - start, jnp.zeros_like(start), jnp.int32(-1)),
    )
    quantities = [partial(_moving_root, switch.quantity) for switch in system.pieces.switches]
    branches: list[Callable[..., jax.Array]] = [lambda system, modes, time: jnp.full_like(time, jnp.inf), *quantities]
    until = jax.lax.switch(ending + 1, branches, system, modes, last + 2 * _resolution(last, span))
    return Segment(modes, start, last, until, ending)


def _moving_root(quantity: sympy.Expr, system: Field, modes: jax.Array, time: jax.Array) -> jax.Array:
    """`time`, with the derivatives that keep `quantity` constant. Each Newton step makes one more order right."""
    _, slope = jax.jvp(lambda at: _evaluator(held(system), at, modes)(quantity), (time,), (jnp.ones_like(time),))
    for _ in range(2):
        value = _evaluator(system, time, modes)(quantity)
        shift = (value - held(value)) / jnp.where(slope == 0, jnp.inf, slope)
        time -= jnp.where(jnp.isfinite(shift), shift, 0)
    return time
