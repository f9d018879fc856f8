"""Evaluating a function for many indices, in chunks, on every device of every process."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .compiling import batched, compiled, rounded_length
from .functions import UserFunction
from .precision import double_precision

_BLOCKS = 16  # per device and call: enough to hide the cost of a call, few enough for a lively progress bar


def map_indices(
    function: UserFunction, indices: np.ndarray, lanes: int, quick: bool, advance: Callable[[int], Any]
) -> Any:
    """`function(i)` for each index, stacked as NumPy arrays. A device works on at most `lanes` indices at a time."""
    devices = tuple(jax.devices())
    share = math.ceil(len(indices) / len(devices))
    blocks = math.ceil(share / lanes)
    lanes = min(lanes, rounded_length(math.ceil(share / blocks), 1))
    # XLA runs a loop over members on one core. Several devices must get their calls in one order, so from one thread.
    threads = os.cpu_count() or 1 if len(devices) == 1 and devices[0].platform == "cpu" else 1
    shape = (len(devices) * min(math.ceil(blocks / threads), _BLOCKS * max(1, 16 // lanes)), lanes)
    size = math.prod(shape)
    if len(indices) > size:  # or each chunk would copy the data again
        function = jax.device_put(function, NamedSharding(_mesh(devices), PartitionSpec()) if devices[1:] else None)

    @double_precision
    def compute(start: int) -> Any:
        # Dealt out like cards, so that each device gets its share of the slow corner of a grid.
        padded = np.resize(indices[start : start + size], shape).reshape(-1, len(devices), lanes).swapaxes(0, 1)
        chunk = _chunk(function, padded, devices=devices, quick=quick and lanes == 1)
        return jax.tree.map(lambda part: np.asarray(part).swapaxes(0, 1).reshape(size, *part.shape[3:]), chunk)

    results, starts = None, range(0, len(indices), size)
    with ThreadPoolExecutor(threads) as pool:
        for start, chunk in zip(starts, pool.map(compute, starts), strict=True):
            if results is None:
                results = jax.tree.map(lambda part: np.empty((len(indices), *part.shape[1:]), part.dtype), chunk)
            done = min(size, len(indices) - start)
            for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(chunk), strict=True):
                whole[start : start + done] = part[:done]
            advance(done)
    return results


def result_shapes(function: UserFunction, lanes: int) -> Any:
    """The shapes of `function(i)`. It is traced as `map_indices` will trace it, so that JAX can use the work again."""
    return _one.shapes(function, np.zeros((), int), alone=lanes == 1)


@compiled("alone")
def _one(function: UserFunction, index: jax.Array, *, alone: bool) -> Any:
    return function(index) if alone else jax.tree.map(lambda leaf: leaf[0], batched(function)(index[None]))


def _mesh(devices: tuple[Any, ...]) -> Mesh:
    return Mesh(np.array(devices), ("members",))


@compiled("devices")
def _chunk(function: UserFunction, indices: jax.Array, *, devices: tuple[Any, ...]) -> Any:
    def block(function: UserFunction, lanes: jax.Array) -> Any:
        if len(lanes) == 1:
            return jax.tree.map(lambda leaf: leaf[None], function(lanes[0]))
        return batched(function)(lanes)

    def on_device(function: UserFunction, own: jax.Array) -> Any:
        results = jax.lax.map(lambda lanes: block(function, lanes), own[0])
        return jax.lax.all_gather(results, "members") if len(devices) > 1 else jax.tree.map(lambda a: a[None], results)

    if len(devices) == 1:
        return on_device(function, indices)
    mesh, everywhere = _mesh(devices), PartitionSpec()
    specs = (everywhere, PartitionSpec("members"))
    return jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=everywhere, check_vma=False)(function, indices)
