"""Runs a block as a `lax.scan` over its turns."""

import functools
from typing import Any, final

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxdelay.engines._block import REPLAYED, Block, Engine, RunBlock, past_depth
from jaxdelay.engines._plan import Plan
from jaxdelay.engines._step import Carry, Feeds, Signals, Taken, Transit, observe, send, step
from jaxdelay.engines.xla._lines import PairwiseLine, Ring, SplitLine
from jaxdelay.engines.xla._spikes import Flight, SpikeLines, SpikeStep
from jaxdelay.monitors._sample import AbstractInstantMonitor

# Below so many synapses, looking at them all is faster than finding those that have an event.
LEAST_FOR_EVENTS = {"cpu": 2**13, "gpu": 2**22}


@final
class XlaEngine:
    """See `Engine`. The synapses of the projections `by_events` are run from their events."""

    name = "xla"

    def __init__(self, plan: Plan, by_events: frozenset[str] = frozenset()) -> None:
        self._plan, self._by_events = plan, by_events
        self.twin: Engine | None = XlaEngine(plan) if by_events else None

    @classmethod
    def for_platform(cls, platform: str, plan: Plan) -> "XlaEngine":
        """The engine that runs `plan` fastest there."""
        least = LEAST_FOR_EVENTS["cpu" if platform == "cpu" else "gpu"]
        large = (name for name, synapse in plan.parts.synapses.items() if synapse.size >= least)
        return cls(plan, frozenset(name for name in large if plan.events[name].groups))

    def bytes_per_step(self) -> int:
        plan = self._plan
        edges = sum(
            len(link.topology) * link.channels * (8 if link.pairwise else 2)
            for link in plan.links.values()
        )
        edges += 16 * sum(
            s.size for n, s in plan.parts.synapses.items() if n not in self._by_events
        )
        edges += sum(
            len(watch.signal.labels) // watch.sample_steps
            for watch in plan.watches.values()
            if watch.owner in self._by_events
        )
        return 4 * (edges + 40 * sum(map(plan.size, plan.parts.models)))

    def prepare(self, plan: Plan) -> RunBlock:
        return _Scan(plan, self._by_events).run


@final
class _Scan:
    def __init__(self, plan: Plan, by_events: frozenset[str]) -> None:
        self.plan, self._by_events = plan, by_events
        self.lines: dict[str, SplitLine | PairwiseLine] = {
            name: (PairwiseLine if link.pairwise else SplitLine)(plan, name)
            for name, link in plan.links.items()
        }

    def run(self, carry: Carry, transit: Transit, block: Block) -> tuple[Carry, Transit, Taken]:
        plan, depth = self.plan, past_depth(block.past)
        spike_lines = SpikeLines(plan, self._by_events, transit)
        of_synapses = [name for name, w in plan.watches.items() if w.owner in plan.spike_links]

        def take_turn(carry: Carry, rings: Any, flight: Flight, turn: Any) -> tuple[Any, Taken]:
            time, index, flags, past_row, feed_row = turn
            feeds = self._with_draws(_read(block.feeds, feed_row), block, index)
            spikes = SpikeStep(spike_lines, flight, feed_row)
            wires = _Wires(self, dict(rings), (depth + time) % (depth + REPLAYED), spikes)
            past = _read(block.past, past_row)
            carry, taken = step(plan, plan.parts, carry, past, feeds, flags, wires)
            return (carry, wires.rings, spikes.flight), taken

        def body(loop: Any, scanned: Any) -> tuple[Any, None]:
            ((carry, rings, flight), buffers), (turn, rows, ahead) = loop, scanned
            (carry, rings, flight), taken = take_turn(carry, rings, flight, turn)
            samples, memories = dict(buffers.samples), dict(carry.monitors)
            for name, sample in taken.samples.items():
                samples[name] = _write(rows.samples[name], samples[name], sample)
            for name in of_synapses:
                look = functools.partial(self._look, name, spike_lines, flight, ahead)
                memories[name], samples[name] = look(memories[name], samples[name])
            buffers = Taken(_write(rows.variables, buffers.variables, taken.variables), samples)
            return ((carry._replace(monitors=memories), rings, flight), buffers), None

        start = carry, self._rings(block, depth + REPLAYED), spike_lines.open(transit)
        times = jnp.arange(-REPLAYED, block.length + 1, dtype=jnp.int32)
        turns = times, block.steps, block.flags, block.past_rows, block.feed_rows
        counts = Taken(block.kept, dict(block.slots))  # type: ignore[arg-type]
        rows = Taken(block.kept_rows, block.sample_rows)  # type: ignore[arg-type]
        # Synapses are looked at once a turn has changed them, on behalf of the next turn.
        ahead = jax.tree.map(lambda x: jnp.roll(x, -1), (times, block.flags, block.sample_rows))
        _, shapes = jax.eval_shape(take_turn, *start, _read(turns, 0))
        for name in of_synapses:
            value, flags = jnp.zeros(plan.parts.monitors[name].size), _read(block.flags, 0)
            show = functools.partial(observe, plan, plan.parts, name)
            _, shapes.samples[name] = jax.eval_shape(show, carry.monitors[name], value, flags)
        # Turns that take nothing write to one spare row.
        buffers = _for_groups(
            lambda count, leaf: jnp.zeros((count + 1, *leaf.shape)), counts, shapes
        )
        ((carry, _, flight), buffers), _ = lax.scan(body, (start, buffers), (turns, rows, ahead))
        transit = spike_lines.close(flight, transit, block.length)
        return carry, transit, jax.tree.map(lambda buffer: buffer[:-1], buffers)

    def _look(
        self, name: str, lines: SpikeLines, flight: Flight, turn: Any, *memory_and_buffer: PyTree
    ) -> tuple[PyTree, PyTree]:
        """Shows synapses to their monitor, but only in the turns in which that matters."""
        plan, (time, flags, rows) = self.plan, turn
        owner, quantity, *_ = plan.watches[name]

        def record(memory: PyTree, buffer: PyTree) -> tuple[PyTree, PyTree]:
            value = lines.present(flight, owner, time)[quantity]
            memory, sample = observe(plan, plan.parts, name, memory, value, flags)
            return memory, _write(rows[name], buffer, sample)

        is_instant = isinstance(plan.parts.monitors[name].first, AbstractInstantMonitor)
        matters = flags.emitting[name] if is_instant else flags.observing
        return lax.cond(matters, record, lambda *kept: kept, *memory_and_buffer)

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
class _Wires:
    def __init__(
        self, engine: _Scan, rings: dict[str, Ring], now: Array, spikes: SpikeStep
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
