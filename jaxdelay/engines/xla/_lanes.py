"""A scan whose rings take in a batch as further channels.

`vmap` puts the batch first in all that a scan carries, so each edge of each simulation would be a
read of its own. With the batch last, simulations that share their edges share one contiguous read.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jax.sharding import AxisType
from jaxtyping import Array, PyTree

from jaxdelay.engines._twins import differentiated_as

Function = Callable[..., Any]


class Body(NamedTuple):
    """What is done for each `turn` of the turns, and `now` of the clock:

        sent = speak(loop, turn)
        for name, relay in relays(reads, rings, pinned).items():
            rings[name], sums[name] = relay(rings[name], now, sent[name])
        loop = listen(loop, turn, sums)

    Attributes:
        relays: Is called once, closes over nothing traced, and serves any number of channels.
            They are the last axis of the rings, of what is sent and of the sums.
        policy: If given, a gradient keeps of a turn only its carry and what this saves.
        pinned: Holds the rings to their layout, as a batch on a GPU needs. XLA would put time last.
    """

    speak: Function
    relays: Function
    listen: Function
    policy: Function | None
    pinned: bool = False


class Scanned(NamedTuple):
    """The arrays that a `Body` is given. `closures` is for `scan_in_lanes` to fill in."""

    loop: PyTree
    turns: PyTree
    rings: dict[str, PyTree]
    reads: PyTree
    clock: Array
    closures: tuple[Any, Any] = (), ()


def scan_in_lanes(body: Body, arrays: Scanned, sums: dict[str, Array]) -> PyTree:
    """The `loop` after the last turn. `sums` shows the shapes of the sums."""
    turn = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), arrays.turns)
    speak, of_speak = _hoisted(body.speak, arrays.loop, turn)
    listen, of_listen = _hoisted(body.listen, arrays.loop, turn, sums)
    body = body._replace(speak=speak, listen=listen)
    arrays = arrays._replace(closures=(of_speak, of_listen))
    if not arrays.rings:
        return _scan(body, arrays)[0]
    # JAX cannot run a `custom_vmap` backwards.
    return differentiated_as(_widening(body), functools.partial(_scan, body), arrays)[0]


def _scan(body: Body, arrays: Scanned) -> tuple[PyTree, PyTree]:
    relays = body.relays(arrays.reads, arrays.rings, body.pinned)

    def take_turn(carry: Any, scanned: Any) -> tuple[Any, None]:
        (loop, rings), (turn, now), (of_speak, of_listen) = carry, scanned, arrays.closures
        # On a GPU the barrier gives this a kernel of its own. XLA puts a turn into a CUDA graph
        # only from five kernels on, and launching four one by one takes twice as long.
        sent = lax.optimization_barrier(body.speak(of_speak, loop, turn))
        rings, sums = dict(rings), {}
        for name, relay in relays.items():
            rings[name], sums[name] = relay(rings[name], now, sent[name])
        return (body.listen(of_listen, loop, turn, sums), rings), None

    if body.policy:
        take_turn = jax.checkpoint(take_turn, policy=body.policy, prevent_cse=False)
    return lax.scan(take_turn, (arrays.loop, arrays.rings), (arrays.turns, arrays.clock))[0]


def _widening(body: Body) -> Function:
    """`_scan` of `body`, with a rule for `vmap`."""
    plain = functools.partial(_scan, body)
    scan = custom_vmap(plain)

    @scan.def_vmap
    def rule(size: int, flags: list[Scanned], arrays: Scanned) -> tuple[Any, Any]:
        given, axes = flags[0], _axes(flags[0])
        batched = in_loop, in_rings = _batched_results(plain, axes, arrays)
        shares_edges = not any(jax.tree.leaves((given.reads, given.clock)))
        fills_rings = all(any(jax.tree.leaves(ring)) for ring in in_rings.values())
        # XLA can split neither a pinned ring nor the lanes over devices.
        whole = body._replace(pinned=not _is_partitioned(arrays))
        if not (shares_edges and fills_rings and whole.pinned):
            each = jax.vmap(functools.partial(_scan, whole), (axes,), _axes(batched))
            return each(arrays), batched

        def spread(x: Array, has_batch: bool, needs_batch: bool = True) -> Array:
            return jnp.broadcast_to(x, (size, *x.shape)) if needs_batch and not has_batch else x

        def speak(*args: Any) -> PyTree:
            in_axes = axes.closures[0], _axes(in_loop), axes.turns
            return _into_channels(jax.vmap(body.speak, in_axes, axis_size=size)(*args))

        def listen(closure: Any, loop: Any, turn: Any, sums: Any) -> PyTree:
            in_axes = axes.closures[1], _axes(in_loop), axes.turns, 0
            each = jax.vmap(body.listen, in_axes, _axes(in_loop))
            return each(closure, loop, turn, _out_of_channels(size, sums))

        wide = arrays._replace(
            loop=jax.tree.map(spread, arrays.loop, given.loop, in_loop),
            turns=jax.tree.map(lambda x, b: x.swapaxes(0, int(b)), arrays.turns, given.turns),
            rings=_into_channels(jax.tree.map(spread, arrays.rings, given.rings)),
        )
        loop, rings = _widening(whole._replace(speak=speak, listen=listen))(wide)
        return (loop, _out_of_channels(size, rings)), (in_loop, jax.tree.map(lambda _: True, rings))

    return scan


def _is_partitioned(tree: PyTree) -> bool:
    """Whether XLA may split an array of `tree` over devices, as it does outside `shard_map`."""
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree)]
    return any(
        size > 1 and kind != AxisType.Manual
        for mesh in meshes
        for size, kind in zip(mesh.axis_sizes, mesh.axis_types, strict=True)
    )


def _into_channels(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: lax.collapse(jnp.moveaxis(x, 0, -1), x.ndim - 2), tree)


def _out_of_channels(size: int, tree: PyTree) -> PyTree:
    return jax.tree.map(lambda x: jnp.moveaxis(x.reshape(*x.shape[:-1], -1, size), -1, 0), tree)


def _axes(batched: PyTree) -> PyTree:
    return jax.tree.map(lambda flag: 0 if flag else None, batched)


def _batched_results(function: Function, axes: PyTree, argument: PyTree) -> PyTree:
    """Whether each result of `function` varies over the batch."""
    seen, note = [], custom_vmap(lambda *results: results)

    @note.def_vmap
    def rule(_: int, batched: list[PyTree], *results: PyTree) -> tuple[Any, Any]:
        seen.append(batched[0])
        return results, tuple(batched)

    # With the argument beside them, the rule is called even if no result varies.
    jax.eval_shape(jax.vmap(lambda x: note(function(x), x), (axes,)), argument)
    return seen[0]


def _hoisted(function: Function, *args: Any) -> tuple[Function, list[Array]]:
    """`function` with its closure as a first argument, and that closure."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
    jaxpr, structure = closed.jaxpr, jax.tree.structure(shapes)

    @jax.jit
    def hoisted(closure: list[Array], *args: Any) -> PyTree:
        results = jax.core.eval_jaxpr(jaxpr, closure, *jax.tree.leaves(args))
        return jax.tree.unflatten(structure, results)

    return hoisted, list(map(jnp.asarray, closed.consts))
