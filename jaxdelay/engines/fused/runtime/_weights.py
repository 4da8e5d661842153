"""The gradient for a sum's weight: a cotangent's dot product with what was sent a lag before."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdelay.engines._block import REPLAYED
from jaxdelay.engines.fused.program._arguments import GroupArguments, LineArguments
from jaxdelay.engines.fused.program._program import Line, Program
from jaxdelay.engines.fused.runtime._backend import Kernel


class Traffic(NamedTuple):
    """What went over a line in a block, as [time, channel, node] by the first row of each port."""

    said: dict[int, Array]
    sent: dict[int, Array]
    for_heard: dict[int, Array]
    for_delayed: dict[int, Array]


def recall(program: Program, index: int, fixed: list[Array], past: Array) -> list[Array]:
    """What one node of a group sends for one row of its past."""
    blank = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), program.abstract_given(index))
    group = program.groups[index]
    flags, inputs = jnp.array(group.recalling), [past, *blank.inputs[1:]]
    return group.turn(blank._replace(fixed=fixed, inputs=inputs, flags=flags)).sent


def sent_before(program: Program, index: int, args: GroupArguments) -> list[Array]:
    """What each sender of a group sent before the first turn, as [time, channel, node]."""
    group = program.groups[index]
    axes = [None if fixed.is_shared else 0 for fixed in group.fixed]
    fixed = [x if axis is None else x[:, None] for x, axis in zip(args.fixed, axes, strict=True)]
    of_nodes = jax.vmap(functools.partial(recall, program, index), (axes, 1), 1)
    return jax.vmap(of_nodes, (None, 0))(fixed, args.inputs[0][: group.recalled])


def for_weights(
    dots: Kernel, line: Line, given: LineArguments, traffic: Traffic
) -> Float[Array, "tap edge"]:
    """The gradient for each tap of each edge. `traffic.sent` starts `line.depth` turns early."""
    edges, lags = given.edges, given.taps.lags

    def by_row(ports: dict[int, Array]) -> Array:
        rows = [ports[first].reshape(-1, ports[first].shape[-1]).T for first in sorted(ports)]
        return jnp.concatenate(rows)

    def products(sent: Array, cotangents: Array, starts: Int[Array, "tap edge"]) -> Array:
        return dots(
            [sent, cotangents, edges.sources, edges.targets, starts.astype(jnp.int32)],
            [jax.ShapeDtypeStruct(starts.shape, sent.dtype)],
            [sent.shape[1], cotangents.shape[1], line.edges, len(starts)],
        )[0]

    if not line.edges:
        return jnp.zeros_like(given.taps.weights)
    starts = jnp.where(lags == 0, 0, -1)[None]
    instant = products(by_row(traffic.said), by_row(traffic.for_heard), starts)
    if not line.depth:
        return instant
    ages = lags[None] + jnp.arange(-1, line.taps - 1, dtype=jnp.int32)[:, None]
    starts = jnp.where(ages < 0, -1, (line.depth - ages) * line.channels)
    delayed = products(by_row(traffic.sent), by_row(traffic.for_delayed), starts)
    return delayed.at[0].add(instant[0])


def sent_since(line: Line, older: Array, said: Float[Array, "turn exchange channel node"]) -> Array:
    """What a sender sent from `line.depth` turns before the block on."""
    # Zeros stand for the times before the past, which only the turns that replay it see.
    unknown = jnp.zeros((REPLAYED, *said.shape[2:]))
    return jnp.concatenate([unknown, older[len(older) + REPLAYED - line.depth :], said[:, 0]])
