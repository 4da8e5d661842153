"""Runs a block as a `lax.scan` over its turns."""

import functools
from typing import Any, final

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay.engines._block import REPLAYED, Block, past_depth
from jaxdelay.engines._firing import Columns
from jaxdelay.engines._plan import Plan
from jaxdelay.engines._step import Carry, Feeds, Signals, Taken, send, step
from jaxdelay.engines.xla._lines import PairwiseLine, Ring, SplitLine
from jaxdelay.engines.xla._queue import Queue


@final
class XlaEngine:
    """See `Engine`."""

    name = "xla"

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.lines: dict[str, SplitLine | PairwiseLine] = {
            name: (PairwiseLine if link.pairwise else SplitLine)(plan, name)
            for name, link in plan.links.items()
        }

    def bytes_per_step(self) -> int:
        edges = sum(
            len(link.topology) * link.channels * (8 if link.pairwise else 2)
            for link in self.plan.links.values()
        )
        edges += 16 * sum(synapse.size for synapse in self.plan.parts.synapses.values())
        return 4 * (edges + 40 * sum(map(self.plan.size, self.plan.parts.models)))

    def run(self, carry: Carry, block: Block) -> tuple[Carry, Taken]:
        plan, depth = self.plan, past_depth(block.past)
        queues = {
            name: Queue(plan.events[name], carry.queues[name].shape, int(link.is_early), link.width)
            for name, link in plan.spike_links.items()
        }

        def take_turn(carry: Carry, rings: Any, turn: Any) -> tuple[Carry, Any, Taken]:
            now, index, flags, past_row, feed_row = turn
            feeds = self._with_draws(_read(block.feeds, feed_row), block, index)
            spikes = _Spikes(plan, queues, dict(carry.queues), feed_row)
            wires = _Wires(self, dict(rings), now, spikes)
            past = _read(block.past, past_row)
            carry, taken = step(plan, plan.parts, carry, past, feeds, flags, wires)
            return carry._replace(queues=spikes.rings), wires.rings, taken

        def body(loop: Any, scanned: Any) -> tuple[Any, None]:
            (carry, rings, buffers), (turn, rows) = loop, scanned
            carry, rings, taken = take_turn(carry, rings, turn)
            return (carry, rings, jax.tree.map(_write, rows, buffers, taken)), None

        rings = self._rings(block, depth + REPLAYED)
        now = (depth - REPLAYED + jnp.arange(len(block.steps), dtype=jnp.int32)) % (
            depth + REPLAYED
        )
        turns = now, block.steps, block.flags, block.past_rows, block.feed_rows
        counts = Taken(block.kept, dict(block.slots))  # type: ignore[arg-type]
        rows = Taken(block.kept_rows, block.sample_rows)  # type: ignore[arg-type]
        *_, shapes = jax.eval_shape(take_turn, carry, rings, _read(turns, 0))
        # Turns that take nothing write to one spare row.
        buffers = _for_groups(
            lambda count, leaf: jnp.zeros((count + 1, *leaf.shape)), counts, shapes
        )
        (carry, _, buffers), _ = lax.scan(body, (carry, rings, buffers), (turns, rows))
        done = len(block.steps) - REPLAYED - 1
        carry = carry._replace(
            queues={n: jnp.roll(q, -done, axis=0) for n, q in carry.queues.items()}
        )
        return carry, jax.tree.map(lambda buffer: buffer[:-1], buffers)

    def _rings(self, block: Block, length: int) -> dict[str, Ring]:
        plan, rings = self.plan, {}
        if plan.links:
            older = jax.tree.map(lambda rows: rows[:-REPLAYED], block.past)
            for name, sent in jax.vmap(functools.partial(send, plan, plan.parts))(older).items():
                link = plan.links[name]
                spare = jnp.broadcast_to(sent[-1:] if len(sent) else 1.0, (1, *sent.shape[1:]))
                padded = jnp.concatenate([sent, jnp.repeat(spare, length - len(sent), axis=0)])
                rings[name] = Ring(
                    list(jnp.unstack(padded, axis=2)),
                    jnp.zeros((plan.size(link.route.target), link.channels)),
                )
        return rings

    def _with_draws(self, feeds: Feeds, block: Block, index: Array) -> Feeds:
        draws = {owner: dict(values) for owner, values in feeds.draws.items()}
        for owner, keys in block.keys.items():
            nodes = jnp.arange(self.plan.size(owner), dtype=jnp.int32)
            draws.setdefault(owner, {}).update(
                {v: self.plan.draws[owner, v](k, index, nodes) for v, k in keys.items()}
            )
        return feeds._replace(draws=draws)


@final
class _Spikes:
    """The queues during step `now` of a block, which is -1 in a turn that does not advance."""

    def __init__(
        self, plan: Plan, queues: dict[str, Queue], rings: dict[str, Array], now: Array
    ) -> None:
        self._links, self._queues, self.rings, self._now = plan.spike_links, queues, rings, now

    def early(self) -> Columns:
        return self._pop(is_early=True)

    def deliver(self, spikes: Columns) -> Columns:
        for name, queue in self._queues.items():
            fired = jnp.where(self._now >= 0, spikes[name], 0)
            self.rings[name] = queue.push(self.rings[name], self._now, fired)
        return self._pop(is_early=False)

    def _pop(self, is_early: bool) -> Columns:
        due = {}
        for name, link in self._links.items():
            if link.is_early == is_early:
                self.rings[name], due[name] = Queue.pop(self.rings[name], self._now, self._now >= 0)
        return due


@final
class _Wires:
    def __init__(
        self, engine: XlaEngine, rings: dict[str, Ring], now: Array, spikes: _Spikes
    ) -> None:
        self.early, self.deliver = spikes.early, spikes.deliver
        self._engine, self.rings, self._now = engine, rings, now
        self._delayed: Signals = {}

    def exchange(self, stage: int, sent: Signals, own: Signals) -> Signals:
        heard, fraction = {}, self._engine.plan.exchanges[stage]
        for name, line in self._engine.lines.items():
            ring = self.rings[name]
            if stage == 0:
                ring = ring.write(self._now, sent[name])
            if isinstance(line, PairwiseLine):
                heard[name] = line.total(ring, self._now, fraction, sent[name], own[name])
            else:
                heard[name] = line.instant(sent[name])
                if stage == 0:
                    self._delayed[name], ring = line.delayed(ring, self._now)
            self.rings[name] = ring
        return heard

    def delayed(self) -> Signals:
        return self._delayed


def _read(tree: PyTree, row: Array | int) -> PyTree:
    return jax.tree.map(lambda rows: lax.dynamic_index_in_dim(rows, row, keepdims=False), tree)


def _write(row: Array, buffers: PyTree, values: PyTree) -> PyTree:
    return jax.tree.map(
        lambda buffer, value: lax.dynamic_update_index_in_dim(buffer, value, row, 0),
        buffers,
        values,
    )


def _for_groups(function: Any, groups: PyTree, tree: PyTree) -> PyTree:
    """`function(group, leaf)` for each leaf of `tree`, of which `groups` is a prefix."""
    return jax.tree.map(lambda g, part: jax.tree.map(lambda x: function(g, x), part), groups, tree)
