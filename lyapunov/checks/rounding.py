"""Computing a quantity at many states, each with an estimate of its rounding error.

The estimate is the largest change that the quantity shows when its inputs are disturbed at rounding level. That
needs no knowledge of the formula, so it serves any energy and any inequality.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache, partial
from typing import TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import sympy

from flows.language import vocabulary as words
from flows.numeric.arrays import Array, Scalar

_SAMPLES = 4
_SAFETY = 16
_WORDS = (sympy.Tuple, words.grad, words.hess, words.gap, words.dot, words.norm)

# disturb(name, value, size) is the value plus noise of that size; `name` picks the noise.
Disturb: TypeAlias = Callable[[Hashable, Array, Scalar], jax.Array]
Shared = TypeVar("Shared")  # a pytree with what all rows have in common
Quantity: TypeAlias = Callable[[Shared, dict[str, jax.Array], Disturb], jax.Array]


def with_rounding(
    quantity: Quantity[Shared], shared: Shared, rows: Mapping[str, np.ndarray], size: int
) -> tuple[np.ndarray, np.ndarray]:
    """`quantity(shared, row, disturb)` for each row, and its rounding error. `quantity` is hashable."""
    total = len(next(iter(rows.values())))
    chunk = max(1, min(256, 2**18 // size))
    parts = []
    for start in range(0, total, chunk):
        picked: slice | np.ndarray = slice(start, start + chunk)
        if start + chunk > total:  # one shape, so one compilation
            picked = np.minimum(np.arange(start, start + chunk), total - 1)
        parts.append(np.asarray(_chunk(quantity, shared, {name: column[picked] for name, column in rows.items()})))
    samples = np.concatenate(parts, axis=1)[:, :total]
    with np.errstate(invalid="ignore"):
        spread = np.fmax.reduce(np.abs(samples[1:] - samples[0]), axis=0, initial=0.0)
    return samples[0], _SAFETY * (spread + np.finfo(float).eps * np.abs(samples[0])) + np.finfo(float).tiny ** 0.9


@partial(jax.jit, static_argnums=0)
def _chunk(quantity: Quantity[Shared], shared: Shared, rows: dict[str, jax.Array]) -> jax.Array:
    def sample(index: jax.Array) -> jax.Array:
        seeds: dict[Hashable, int] = {}

        def disturb(name: Hashable, value: Array, size: Scalar) -> jax.Array:
            random = np.random.default_rng(seeds.setdefault(name, len(seeds)))
            shape = (_SAMPLES, *jnp.shape(value))
            noise = random.choice([-1.0, 1.0], shape) * random.uniform(0.5, 2, shape)
            chosen = jnp.asarray(np.concatenate([0 * noise[:1], noise]))[index]
            return jnp.where(index == 0, 0, jax.lax.stop_gradient(size) * chosen) + value

        return jax.vmap(lambda row: quantity(shared, row, disturb))(rows)

    return jax.lax.map(sample, jnp.arange(_SAMPLES + 1))


@lru_cache(maxsize=256)
def template(expression: sympy.Expr) -> tuple[sympy.Expr, np.ndarray]:
    """An expression with `slot(i)` in place of its i-th number, and the numbers. New numbers then compile nothing."""
    numbers: dict[sympy.Expr, sympy.Symbol] = {}

    def shape(node: sympy.Basic) -> str:
        return "#" if node.is_Rational else f"{node.func}{sorted(map(shape, node.args))}" if opens(node) else str(node)

    def opens(node: sympy.Basic) -> bool:
        return bool(node.is_Add or node.is_Mul or node.is_Pow or isinstance(node, _WORDS))

    def visit(node: sympy.Expr) -> sympy.Expr:
        if node.is_Rational and node not in (0, -1):
            return numbers.setdefault(node, slot(len(numbers)))
        if node.is_Pow:
            return visit(node.base) ** node.exp
        if node.is_Add or node.is_Mul:
            return node.func(*map(visit, sorted(node.args, key=shape)))
        return node.func(*map(visit, node.args)) if opens(node) else node

    return visit(expression), np.array([float(number) for number in numbers], float)


def slot(index: int) -> sympy.Symbol:
    return sympy.Symbol(f"number {index}")


def slot_values(numbers: Array) -> dict[sympy.Basic, jax.Array]:
    return {slot(index): number for index, number in enumerate(numbers)}
