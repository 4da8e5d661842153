"""A run as a `lax.scan` over blocks, which bounds the memory of monitors and of gradients."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay._base import replace
from jaxdelay.engines._block import Block, Engine, NoiseKeys, RunBlock, past_depth
from jaxdelay.engines._carry import Carry, Feeds, Transit
from jaxdelay.engines._fields import Fields
from jaxdelay.engines._outside import driven_inputs, noise_keys, with_signals
from jaxdelay.engines._plan import Plan
from jaxdelay.engines._records import records_of_block
from jaxdelay.engines._twins import differentiated_as
from jaxdelay.monitors import AbstractMonitor, Sample
from jaxdelay.network import Network, State

_BLOCK_STEPS = 4096
_MOST_BLOCK_STEPS = 32768
_BLOCK_BYTES = 64 * 2**20


class Span(NamedTuple):
    """The static shape of a run, in steps.

    Attributes:
        records: How many records each monitor makes. Those of a monitor left out are discarded.
        horizon: The spacing of the cuts in the backward path, if any.
    """

    steps: int
    records: dict[str, int]
    horizon: int | None


def run_span(
    net: Network, plan: Plan, engine: Engine, state: State, feeds: Feeds, span: Span
) -> tuple[State, dict[str, Array]]:
    """The state after `span`, and the records. `feeds` holds the user's data for every step."""
    if engine.twin is None:
        return _run_blocks(net, plan, engine, state, feeds, span)

    def run(engine: Engine, net: Network, arrays: Any, state: State, feeds: Feeds) -> Any:
        return _run_blocks(net, plan.with_arrays(arrays), engine, state, feeds, span)

    runs = functools.partial(run, engine), functools.partial(run, engine.twin)
    return differentiated_as(*runs, net, plan.arrays, state, feeds)


def _run_blocks(
    net: Network, plan: Plan, engine: Engine, state: State, feeds: Feeds, span: Span
) -> tuple[State, dict[str, Array]]:
    keys = noise_keys(plan, state, feeds)
    advance = functools.partial(_advance, net, plan, engine.prepare(plan), keys)
    if span.steps == 0:
        shapes = jax.eval_shape(lambda: advance(state, _blank_step(feeds), 1)[1])
        return state, {name: jnp.zeros((0, *shapes[name].shape[1:])) for name in span.records}
    length, blocks_per_cut = _block_length(net, plan, engine, state, span)
    if length >= span.steps:
        state, records = advance(state, feeds, span.steps)
        return state, {name: records[name][:count] for name, count in span.records.items()}

    first = state.step
    checkpointed = jax.checkpoint(advance, static_argnums=2, prevent_cse=False)

    def take_block(length: int, loop: Any, scanned: Any) -> tuple[Any, None]:
        (state, buffers), (index, feeds) = loop, scanned
        if blocks_per_cut:
            state = _cut(state, (index > 0) & (index % blocks_per_cut == 0))
        after, records = checkpointed(state, feeds, length)
        for name, buffer in buffers.items():
            every = plan.watches[name].record_steps
            row = state.step // every - first // every
            buffers[name] = lax.dynamic_update_slice_in_dim(buffer, records[name], row, 0)
        return (after, buffers), None

    count, rest = divmod(span.steps, length)
    whole = jax.tree.map(lambda x: x[: count * length].reshape(count, length, *x.shape[1:]), feeds)
    shapes = jax.eval_shape(lambda: advance(state, jax.tree.map(lambda x: x[0], whole), length)[1])
    # One spare row takes the last record of a block when it means nothing.
    buffers = {
        name: jnp.zeros((records + 1, *shapes[name].shape[1:]), shapes[name].dtype)
        for name, records in span.records.items()
    }
    scanned = jnp.arange(count), whole
    loop, _ = lax.scan(functools.partial(take_block, length), (state, buffers), scanned)
    if rest:
        loop, _ = take_block(rest, loop, (count, jax.tree.map(lambda x: x[-rest:], feeds)))
    return loop[0], {name: buffer[:-1] for name, buffer in loop[1].items()}


def _advance(
    net: Network,
    plan: Plan,
    run_block: RunBlock,
    keys: NoiseKeys,
    state: State,
    feeds: Feeds,
    length: int,
) -> tuple[State, dict[str, Array]]:
    feeds = with_signals(net, feeds, state.step, length)
    block = Block.of(plan, state.step, length, state.past, feeds, keys)
    carry, transit, taken = run_block(*_first_carry(plan, state, feeds), block)

    def shift(past: Array, newer: Array) -> Array:
        if len(newer) >= len(past):
            return newer[len(newer) - len(past) :]
        return jnp.concatenate([past[len(newer) :], newer])

    pools, records = {}, {}
    for name, watch in plan.watches.items():
        pooled, records[name] = records_of_block(
            net.monitors[name],
            watch,
            taken.samples[name],
            state._pools.get(name),
            state.step,
            length,
        )
        if name in state._pools:
            pools[name] = pooled
    after = replace(
        state,
        variables=carry.variables,
        past=jax.tree.map(shift, state.past, taken.variables),
        step=state.step + length,
        _noise=carry.noise,
        _monitors=carry.monitors,
        _pools=pools,
        _neurons=carry.neurons,
        _queues=transit.queues,
        _synapses=transit.synapses,
        _anchors=transit.anchors,
    )
    return after, records


def example_block(
    net: Network, plan: Plan, state: State, feeds: Feeds
) -> tuple[Carry, Transit, Block]:
    """The arguments of a `RunBlock`, with the structure that all those of the run will have."""
    feeds = with_signals(net, _blank_step(feeds), state.step, 1)
    block = Block.of(plan, state.step, 1, state.past, feeds, noise_keys(plan, state, feeds))
    return *_first_carry(plan, state, feeds), block


def _blank_step(feeds: Feeds) -> Feeds:
    return jax.tree.map(lambda rows: jnp.zeros((1, *rows.shape[1:])), feeds)


def _first_carry(plan: Plan, state: State, feeds: Feeds) -> tuple[Carry, Transit]:
    """The carry at the start of a block. Its sums are filled in while the past is replayed."""
    delayed = {
        name: jnp.zeros((plan.size(link.route.target), link.channels))
        for name, link in plan.links.items()
        if not link.pairwise
    }
    drive: Fields = {}
    for owner, name in driven_inputs(plan, feeds.inputs):
        drive.setdefault(owner, {})[name] = jnp.zeros(plan.size(owner))
    carry = Carry(state.variables, state._noise, state._monitors, delayed, drive, state._neurons)
    return carry, Transit(state._queues, state._synapses, state._anchors)


def _cut(state: State, now: Any) -> State:
    """Stops the gradient through the dynamics. Monitors only filter, so theirs may pass."""

    def cut(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda x: jnp.where(now, lax.stop_gradient(x), x), tree)

    return replace(
        state, variables=cut(state.variables), past=cut(state.past), _queues=cut(state._queues)
    )


def _block_length(
    net: Network, plan: Plan, engine: Engine, state: State, span: Span
) -> tuple[int, int | None]:
    """The steps in a block, and the blocks between cuts. Neither changes the values of a run."""
    per_step, depth = engine.bytes_per_step(), past_depth(state.past)
    length = min(max(_BLOCK_STEPS, 4 * depth), _BLOCK_BYTES // per_step)
    for name, watch in plan.watches.items():
        if _is_reduced(net.monitors, name):
            length = min(length, 512 * watch.sample_steps)
    # A gradient keeps one state for each block, and the steps of one block. This balances the two,
    # and makes the copying of a large past from block to block a small part of the work.
    per_state = 4 * sum(
        leaf.size for leaf in jax.tree.leaves((state.past, state._pools, state._queues))
    )
    balanced = math.isqrt(span.steps * per_state // per_step)
    length = min(max(length, balanced, 8 * per_state // per_step, 16), _MOST_BLOCK_STEPS)
    if span.horizon is not None and span.horizon < span.steps:
        blocks = -(-span.horizon // length)
        return span.horizon // blocks, blocks
    # Equal blocks compile once.
    fewest = -(-span.steps // length)
    counts = (count for count in range(fewest, 2 * fewest) if span.steps % count == 0)
    return span.steps // count if (count := next(counts, 0)) else length, None


def _is_reduced(monitors: Mapping[str, Any], name: str) -> bool:
    """Whether the samples of a monitor may take more memory than its records."""
    if isinstance(monitors[name], Sample):
        return monitors[name].nodes is not None
    return getattr(type(monitors[name]), "combine", None) is not AbstractMonitor.combine
