"""A scan with a rule of its own for `vmap`, which lays a batch out for the reads of its edges.

`vmap` puts the batch first in all that a scan carries, so each edge of each simulation would be a
read of its own. Simulations that share their edges become further channels of one ring, and share
one contiguous read. That scan has the same rule, which serves nested `vmap`s.

Of simulations with edges of their own, a CPU runs a few at a time, whose rings fit its caches. A
GPU sorts them by their delays, and a few neighbours become further nodes of one ring. Where their
delays are alike, as in a sweep over speeds, their reads then fall into one line of its cache.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, PyTree

from jaxdelay._base import usable_cores
from jaxdelay.engines._gradient_engine import differentiated_as
from jaxdelay.engines.xla._batching import (
    Function,
    axes_of,
    batched_results,
    is_partitioned,
    map_in_groups,
    map_over_neighbours,
    with_closure,
)
from jaxdelay.engines.xla._folding import CHANNELS, NODES, Fold
from jaxdelay.engines.xla._turns import Body, Scanned, scan_turns

# The share of a core's second-level cache that rings may take.
_RING_BYTES_PER_CORE = 640 << 10
# More neighbours gain little, and lose where their delays are unrelated.
_NEIGHBOURS = 8
# A smaller batch has no close neighbours, and a GPU's cache holds much of its rings.
_LEAST_FOR_NEIGHBOURS = 256


def scan_in_lanes(body: Body, arrays: Scanned, sums: dict[str, Array]) -> PyTree:
    """The `loop` after the last turn. `sums` shows the shapes of the sums."""
    # A rule for `vmap` sees only arguments, so what the functions close over must be among them.
    turn = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), arrays.turns)
    speak, for_speak = with_closure(body.speak, arrays.loop, turn)
    listen, for_listen = with_closure(body.listen, arrays.loop, turn, sums)
    body = body._replace(speak=speak, listen=listen)
    arrays = arrays._replace(for_speak=for_speak, for_listen=for_listen)
    if not arrays.rings:
        return scan_turns(body, arrays)[0]
    # JAX cannot run a `custom_vmap` backwards.
    return differentiated_as(_with_rule(body), _without_rule(body), arrays)[0]


def _without_rule(body: Body) -> Function:
    return functools.partial(scan_turns, body)


def _with_rule(body: Body) -> Function:
    scan = custom_vmap(_without_rule(body))

    @scan.def_vmap
    def rule(size: int, flags: list[Scanned], arrays: Scanned) -> tuple[PyTree, PyTree]:
        """`given` says which of the arrays have the batch, and `made` which of the results."""
        (given,) = flags
        made = _, in_rings = batched_results(_without_rule(body), axes_of(given), arrays)
        fills_rings = all(any(jax.tree.leaves(ring)) for ring in in_rings.values())
        # XLA can split neither the lanes nor a ring of a fixed layout over devices.
        batch = body._replace(is_batch=not is_partitioned(arrays))
        one = _without_rule(batch)
        on_cpu = on_gpu = at_once = jax.vmap(one, (axes_of(given),), axes_of(made))
        # A ring that the members share needs no lanes, and each group would fill it again.
        if not (size and fills_rings and batch.is_batch):
            return at_once(arrays), made
        if not any(jax.tree.leaves((given.reads, given.clock))):
            return Fold(CHANNELS, size, given, made).scan(_with_rule, batch, arrays), made
        if (group := _cached_members(arrays.rings, given.rings)) < size:
            on_cpu = functools.partial(map_in_groups, one, given, made, group)
        if size >= _LEAST_FOR_NEIGHBOURS and not any(given.clock.values()):
            on_gpu = functools.partial(_with_neighbours, batch, size, given, made)
        if on_cpu is on_gpu:
            return at_once(arrays), made
        return lax.platform_dependent(arrays, cpu=on_cpu, default=on_gpu), made

    return scan


def _cached_members(rings: PyTree, has_batch: PyTree) -> int:
    """How many members of a batch can keep a ring of their own in a CPU's caches."""
    sizes = jax.tree.map(lambda x, has: math.prod(x.shape[has:]) * x.itemsize, rings, has_batch)
    return usable_cores() * max(_RING_BYTES_PER_CORE // sum(jax.tree.leaves(sizes)), 1)


def _with_neighbours(
    body: Body, size: int, given: Scanned, made: PyTree, arrays: Scanned
) -> PyTree:
    def reach(arrays: Scanned) -> Array:
        tables = [table for line in arrays.reads.values() for table in line]
        return jnp.array([table.rows.sum(dtype=float) for table in tables]).sum()

    order = jax.vmap(reach, (axes_of(given),), axis_size=size)(arrays).argsort()
    few = functools.partial(Fold(NODES, _NEIGHBOURS, given, made).scan, _without_rule, body)
    return map_over_neighbours(few, given, made, order, _NEIGHBOURS, arrays)
