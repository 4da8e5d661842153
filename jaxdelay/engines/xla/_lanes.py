"""A scan whose rings take in a batch as further channels.

`vmap` puts the batch first in all that a scan carries, so each edge of each simulation would be a
read of its own. With the batch last, simulations that share their edges share one contiguous read.

So the scan has its own rule for `vmap`. The rule makes the scan of one wider simulation: the nodes'
work is mapped over the batch as usual, and the rings get `channels * batch` channels. That scan has
the same rule, which serves nested `vmap`s.

Simulations with edges of their own share no reads, and a CPU runs a few of them at a time.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, PyTree

from jaxdelay._hardware import usable_cores
from jaxdelay.engines._twins import differentiated_as
from jaxdelay.engines.xla._batching import (
    Function,
    axes_of,
    batched_results,
    is_partitioned,
    map_in_groups,
    with_closure,
)

# The share of a core's second-level cache that rings may take.
_RING_BYTES_PER_CORE = 640 << 10


class Body(NamedTuple):
    """What is done for each `turn` of the turns, and `now` of the clock:

        sent = speak(loop, turn)
        for name, relay in relays(reads, rings, is_batch).items():
            rings[name], sums[name] = relay(rings[name], now, sent[name])
        loop = listen(loop, turn, sums)

    Attributes:
        relays: Is called once, closes over nothing traced, and serves any number of channels.
            They are the last axis of the rings, of what is sent and of the sums.
        policy: If given, a gradient keeps of a turn only its carry and what this saves.
        is_batch: Whether it runs a batch on one device. It is then never differentiated.
    """

    speak: Function
    relays: Function
    listen: Function
    policy: Function | None
    is_batch: bool = False


class Scanned(NamedTuple):
    """The arrays that a `Body` is given. The last two are for `scan_in_lanes` to fill in."""

    loop: PyTree
    turns: PyTree
    rings: dict[str, PyTree]
    reads: PyTree
    clock: Array
    for_speak: PyTree = ()
    for_listen: PyTree = ()


def scan_in_lanes(body: Body, arrays: Scanned, sums: dict[str, Array]) -> PyTree:
    """The `loop` after the last turn. `sums` shows the shapes of the sums."""
    # A rule for `vmap` sees only arguments, so what the functions close over must be among them.
    turn = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), arrays.turns)
    speak, for_speak = with_closure(body.speak, arrays.loop, turn)
    listen, for_listen = with_closure(body.listen, arrays.loop, turn, sums)
    body = body._replace(speak=speak, listen=listen)
    arrays = arrays._replace(for_speak=for_speak, for_listen=for_listen)
    if not arrays.rings:
        return _scan(body, arrays)[0]
    # JAX cannot run a `custom_vmap` backwards.
    return differentiated_as(_with_rule(body), functools.partial(_scan, body), arrays)[0]


def _scan(body: Body, arrays: Scanned) -> tuple[PyTree, PyTree]:
    """The last `loop` and the last rings."""
    relays = body.relays(arrays.reads, arrays.rings, body.is_batch)

    def take_turn(carry: Any, scanned: Any) -> tuple[Any, None]:
        (loop, rings), (turn, now) = carry, scanned
        # On a GPU the barrier gives this a kernel of its own. XLA puts a turn into a CUDA graph
        # only from five kernels on, and launching four one by one takes twice as long.
        sent = lax.optimization_barrier(body.speak(arrays.for_speak, loop, turn))
        rings, sums = dict(rings), {}
        for name, relay in relays.items():
            rings[name], sums[name] = relay(rings[name], now, sent[name])
        return (body.listen(arrays.for_listen, loop, turn, sums), rings), None

    if body.policy:
        take_turn = jax.checkpoint(take_turn, policy=body.policy, prevent_cse=False)
    return lax.scan(take_turn, (arrays.loop, arrays.rings), (arrays.turns, arrays.clock))[0]


def _with_rule(body: Body) -> Function:
    """`_scan` of `body`, with the rule for `vmap`."""
    plain = functools.partial(_scan, body)
    scan = custom_vmap(plain)

    @scan.def_vmap
    def rule(size: int, flags: list[Scanned], arrays: Scanned) -> tuple[Any, Any]:
        """`given` says which of the arrays have the batch, and `made` which of the results."""
        (given,) = flags
        made = in_loop, in_rings = batched_results(plain, axes_of(given), arrays)
        shares_edges = not any(jax.tree.leaves((given.reads, given.clock)))
        fills_rings = all(any(jax.tree.leaves(ring)) for ring in in_rings.values())
        # XLA can split neither the lanes nor a ring of a fixed layout over devices.
        batch = body._replace(is_batch=not is_partitioned(arrays))
        one = functools.partial(_scan, batch)
        at_once = jax.vmap(one, (axes_of(given),), axes_of(made))
        # A ring that the members share needs no lanes, and each group would fill it again.
        if not (fills_rings and batch.is_batch):
            return at_once(arrays), made
        if not shares_edges:
            if (group := _cached_members(arrays.rings, given.rings)) >= size:
                return at_once(arrays), made
            in_groups = functools.partial(map_in_groups, one, given, made, group)
            return lax.platform_dependent(arrays, cpu=in_groups, default=at_once), made
        wide = _with_rule(_wide_body(batch, size, axes_of(given._replace(loop=in_loop))))
        loop, rings = wide(_wide_arrays(arrays, size, given, in_loop))
        return (loop, _out_of_channels(size, rings)), (in_loop, jax.tree.map(lambda _: True, rings))

    return scan


def _cached_members(rings: PyTree, has_batch: PyTree) -> int:
    """How many members of a batch can keep a ring of their own in a CPU's caches."""
    sizes = jax.tree.map(lambda x, has: math.prod(x.shape[has:]) * x.itemsize, rings, has_batch)
    return usable_cores() * max(_RING_BYTES_PER_CORE // sum(jax.tree.leaves(sizes)), 1)


def _wide_body(body: Body, size: int, axes: Scanned) -> Body:
    """`body` for a batch of `size` that lies in the channels, and elsewhere on `axes`."""

    def speak(*args: Any) -> PyTree:
        each = jax.vmap(body.speak, (axes.for_speak, axes.loop, axes.turns), axis_size=size)
        return _into_channels(each(*args))

    def listen(closure: Any, loop: Any, turn: Any, sums: Any) -> PyTree:
        each = jax.vmap(body.listen, (axes.for_listen, axes.loop, axes.turns, 0), axes.loop)
        return each(closure, loop, turn, _out_of_channels(size, sums))

    return body._replace(speak=speak, listen=listen)


def _wide_arrays(arrays: Scanned, size: int, given: Scanned, in_loop: PyTree) -> Scanned:
    """The arrays for that body. What will vary over the batch must have it from the start."""

    def spread(x: Array, has_batch: bool, needs_batch: bool = True) -> Array:
        return jnp.broadcast_to(x, (size, *x.shape)) if needs_batch and not has_batch else x

    def time_first(x: Array, has_batch: bool) -> Array:
        return x.swapaxes(0, 1) if has_batch else x

    return arrays._replace(
        loop=jax.tree.map(spread, arrays.loop, given.loop, in_loop),
        turns=jax.tree.map(time_first, arrays.turns, given.turns),
        rings=_into_channels(jax.tree.map(spread, arrays.rings, given.rings)),
    )


def _into_channels(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: lax.collapse(jnp.moveaxis(x, 0, -1), x.ndim - 2), tree)


def _out_of_channels(size: int, tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: jnp.moveaxis(x.reshape(*x.shape[:-1], -1, size), -1, 0), tree)
