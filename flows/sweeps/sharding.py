"""Evaluating a function for many indices, in chunks, on every device of every process."""

import atexit
import math
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .._xla.compiling import batched, compiled, rounded_length
from ..numeric.arrays import PyTree
from ..numeric.precision import double_precision
from ..numeric.tracing.user_function import UserFunction

T = TypeVar("T")

_BLOCKS = 16  # per device and call: enough to hide the cost of a call
_SECONDS = 0.3  # that a call should take. After Ctrl-C one that has begun runs to its end, in the background.
_SECONDS_AT_EXIT = 10 * _SECONDS

_workers: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


class _Plan(NamedTuple):
    ways: int  # devices
    lanes: int  # indices in a block, which a device works on at once
    blocks: int  # for each device, in all
    threads: int
    room: int  # the most blocks in one call


def _plan(total: int, most_lanes: int, devices: tuple[jax.Device, ...]) -> _Plan:
    ways = max(len(devices), 1)
    share = math.ceil(total / ways)
    blocks = math.ceil(share / most_lanes)
    lanes = min(most_lanes, rounded_length(math.ceil(share / blocks), 1))
    # XLA runs a loop over members on one core. Several devices must get their calls in one order, so from one thread.
    threads = min(_cores(), blocks) if len(devices) == 1 and devices[0].platform == "cpu" else 1
    room = min(math.ceil(blocks / threads), _BLOCKS * max(1, 16 // lanes))
    return _Plan(ways, lanes, blocks, threads, room)


def map_indices(
    function: UserFunction, indices: np.ndarray, lanes: int, quick: bool, report: Callable[[int], object]
) -> PyTree:
    """`function(i)` for each index, stacked as NumPy arrays. A device works on at most `lanes` indices at a time."""
    devices = _devices(function)
    ways, lanes, blocks, threads, room = _plan(len(indices), lanes, devices)
    shape, width = (room, ways, lanes), ways * lanes
    if devices:  # or each chunk would copy the data again
        function = jax.device_put(function, NamedSharding(_mesh(devices), PartitionSpec()) if ways > 1 else devices[0])
    blank = np.zeros((ways, room, lanes), np.int32)
    execute = _chunk.executable(function, blank, np.int32(0), devices=devices, quick=quick and lanes == 1)

    @double_precision
    def compute(start: int, count: int) -> tuple[slice, PyTree]:
        own = indices[start * width : (start + count) * width].astype(np.int32)
        # Dealt out like cards, so that each device gets its share of the slow corner of a grid.
        chunk = execute(function, np.resize(own, shape).swapaxes(0, 1), np.int32(count))
        rows = jax.tree.map(lambda a: np.asarray(a).swapaxes(0, 1).reshape(room * width, *a.shape[3:]), chunk)
        return slice(start * width, start * width + len(own)), rows

    results = None
    # Processes must agree on their calls, so these cannot follow a clock.
    sizes = range(1 if jax.process_count() == 1 else room, room + 1)
    for place, chunk in _in_threads(compute, blocks, threads, sizes, waiting=lambda: report(0)):
        if results is None:
            results = jax.tree.map(lambda part: np.empty((len(indices), *part.shape[1:]), part.dtype), chunk)
        for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(chunk), strict=True):
            whole[place] = part[: place.stop - place.start]
        report(place.stop - place.start)
    return results


def result_shapes(function: UserFunction, lanes: int) -> PyTree:
    """The shapes of `function(i)`. It is traced as `map_indices` will trace it, so that JAX can use the work again."""
    return _one.shapes(function, np.int32(0), alone=lanes == 1)


def _in_threads(
    compute: Callable[[int, int], T], total: int, threads: int, sizes: range, waiting: Callable[[], object]
) -> Iterator[T]:
    """`compute(start, count)` over `range(total)`, in any order. The caller only waits, so it sees Ctrl-C at once."""
    finished: queue.SimpleQueue[tuple[T, int] | BaseException] = queue.SimpleQueue()
    lock, taken = threading.Lock(), 0

    def work() -> None:
        nonlocal taken
        wanted = sizes[0]
        while True:
            with lock:
                start, count = taken, min(wanted, total - taken)
                taken += count
            if not count:
                return
            began = time.perf_counter()
            try:
                finished.put((compute(start, count), count))
            except BaseException as error:
                return finished.put(error)
            wanted = min(max(int(count * min(16, _SECONDS / (time.perf_counter() - began))), sizes[0]), sizes[-1])

    try:
        for _ in range(threads):
            _workers.add(worker := threading.Thread(target=work, daemon=True))
            worker.start()
        missing = total
        while missing:
            try:
                outcome = finished.get(timeout=_SECONDS)
            except queue.Empty:
                waiting()
                continue
            if isinstance(outcome, BaseException):
                raise outcome
            missing -= outcome[1]
            yield outcome[0]
    finally:
        with lock:
            taken = total


@atexit.register
def _wait_for_workers() -> None:
    """A thread that comes back from XLA while Python shuts down aborts the process. A member may take hours, though."""
    deadline = time.monotonic() + _SECONDS_AT_EXIT
    for worker in list(_workers):
        if worker.is_alive():
            worker.join(max(deadline - time.monotonic(), 0))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _devices(function: UserFunction) -> tuple[jax.Device, ...]:
    """The devices that share the members. There are none if the caller has already spread f itself over them."""
    arrays = (leaf for leaf in jax.tree.leaves(function) if isinstance(leaf, jax.Array))
    if not jax.sharding.get_abstract_mesh().empty or any(len(array.sharding.device_set) > 1 for array in arrays):
        return ()
    chosen = jax.default_device.value
    return (chosen,) if isinstance(chosen, jax.Device) else tuple(jax.devices(chosen))


def _mesh(devices: tuple[jax.Device, ...]) -> Mesh:
    return Mesh(np.array(devices), ("members",))


@compiled("alone")
def _one(function: UserFunction, index: jax.Array, *, alone: bool) -> PyTree:
    return function(index) if alone else jax.tree.map(lambda leaf: leaf[0], batched(function)(index[None]))


@compiled("devices")
def _chunk(function: UserFunction, indices: jax.Array, count: jax.Array, *, devices: tuple[jax.Device, ...]) -> PyTree:
    """The results for `indices[device, block, lane]`, in the first `count` blocks."""

    @jax.jit  # so that it is traced once
    def block(function: UserFunction, lanes: jax.Array) -> PyTree:
        if len(lanes) == 1:
            return jax.tree.map(lambda leaf: leaf[None], function(lanes[0]))
        return batched(function)(lanes)

    def on_device(function: UserFunction, own: jax.Array, count: jax.Array) -> PyTree:
        def fill(i: jax.Array, results: PyTree) -> PyTree:
            return jax.tree.map(lambda rows, row: rows.at[i].set(row), results, block(function, own[0, i]))

        shapes = block.eval_shape(function, own[0, 0])
        empty = jax.tree.map(lambda row: jnp.zeros((own.shape[1], *row.shape), row.dtype), shapes)
        results = jax.lax.fori_loop(0, count, fill, empty)
        return jax.lax.all_gather(results, "members") if len(devices) > 1 else jax.tree.map(lambda a: a[None], results)

    if len(devices) <= 1:
        return on_device(function, indices, count)
    mesh, everywhere = _mesh(devices), PartitionSpec()
    specs = (everywhere, PartitionSpec("members"), everywhere)
    spread = jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=everywhere, check_vma=False)
    return spread(function, indices, count)
