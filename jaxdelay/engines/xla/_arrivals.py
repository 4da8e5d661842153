"""Synapses that read their weight on arrival, at a cost that follows their events.

The queue still counts the spikes in flight on each edge. A list of the recent spikes says where to
look: a spike that is k steps old arrives on those edges of its source that take k steps.
"""

from typing import NamedTuple, final

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, PyTree

from jaxdelay.engines._rule import EdgeValues
from jaxdelay.engines.xla._loops import Listing, at_once, in_chunks, over_ranges
from jaxdelay.engines.xla._queue import Ring
from jaxdelay.engines.xla._synapses import Contacts, Moment
from jaxdelay.lowering import Groups, Plan, total_of

_SCANNED_AT_ONCE = 2**16


class Memory(NamedTuple):
    """What one projection carries through a block.

    Attributes:
        table: The values at the last event, side by side so that an event reads them together.
        recent: `source * ages + age` for each spike of this block that has edges yet to reach.
        is_inherited: The slots that held spikes before the block, which `recent` cannot find.
        kept: Room for the next step's `recent`. Each list has its own, or XLA would copy it.
        due: Room for the edges with an arrival, and `effects` for what each delivers.
        learning: Room for the edges whose target fired.
    """

    table: Float[Array, "edge variable"]
    recent: Listing
    is_inherited: Bool[Array, " slot"]
    kept: Listing
    due: Listing
    effects: Float[Array, " place"]
    learning: Listing


@final
class EventSynapses:
    """See `Synapses`."""

    def __init__(self, plan: Plan, name: str) -> None:
        self.contacts, link = Contacts(plan, name), plan.spike_links[name]
        self._by_age, self._by_target = (
            self.contacts.arrivals.by_age,
            self.contacts.arrivals.by_target,
        )
        self._count, self._sources = link.count, plan.size(link.route.source)
        self._ages = (len(self._by_age.starts) - 1) // self._sources
        self._first_age, self._chunk = int(link.is_early), at_once(self._count)
        self._targets = jnp.asarray(self.contacts.arrivals.targets)
        self._names: list[str] = []

    def open(self, last: EdgeValues, queue: Array) -> Memory:
        self._names = sorted(last)
        edges = Listing.empty(self._count, self._chunk)
        spikes = Listing.empty(self._sources * self._ages, self._chunk)
        table, effects = self._packed(last, self._count), jnp.zeros(edges.items.shape)
        return Memory(table, spikes, (queue != 0).any(axis=1), spikes, edges, effects, edges)

    def at_last_event(self, memory: Memory) -> EdgeValues:
        return self._unpacked(memory.table)

    def note(self, memory: Memory, moment: Moment, spikes: Array) -> Memory:
        keys = jnp.arange(self._sources, dtype=jnp.int32) * self._ages + self._first_age
        return memory._replace(recent=memory.recent.extended(keys, spikes != 0))

    def arrive(self, memory: Memory, ring: Ring, moment: Moment) -> tuple[Memory, Ring, Array]:
        queue, chunk, now = ring.queue, self._chunk, moment.now
        memory, slot = self._with_due(memory, queue, now), now % len(queue)
        listed = memory.due

        def transmit(first: Array, loop: PyTree) -> PyTree:
            table, queue, effects, largest = loop
            edges = self._edges(listed, first)
            rows, counts = table[edges], queue.at[slot, edges].get(mode="fill", fill_value=0)
            last, effect = self.contacts.arrive(self._unpacked(rows), moment, counts, edges)
            return (
                table.at[edges].set(self._packed(last, chunk), mode="drop"),
                queue.at[slot, edges].set(counts - counts, mode="drop"),
                lax.dynamic_update_slice_in_dim(effects, effect, first, 0),
                largest.at[self._targets_of(edges)].max(abs(effect), mode="drop"),
            )

        none = jnp.zeros(self.contacts.size)
        start = memory.table, queue, memory.effects, none
        table, queue, effects, largest = in_chunks(listed.size, chunk, transmit, start)
        grids = self.contacts.grids(largest)

        def add(first: Array, jumps: Array) -> Array:
            targets = self._targets_of(self._edges(listed, first))
            effect = grids.rounded(lax.dynamic_slice_in_dim(effects, first, chunk), targets)
            return jumps.at[targets].add(grids.limbs(effect, targets), mode="drop")

        jumps = in_chunks(listed.size, chunk, add, grids.limbs(none, slice(None)))
        return memory._replace(table=table, effects=effects), Ring(queue, None), total_of(jumps)

    def learn(self, memory: Memory, moment: Moment, spikes: Array) -> Memory:
        targets = jnp.arange(len(spikes), dtype=jnp.int32)
        listed = self._with_groups(memory.learning.cleared(), self._by_target, targets, spikes > 0)

        def update(first: Array, table: Array) -> Array:
            edges = self._edges(listed, first)
            rows = table[edges]
            last = self.contacts.learn(self._unpacked(rows), moment, edges)
            return table.at[edges].set(self._packed(last, self._chunk), mode="drop")

        table = in_chunks(listed.size, self._chunk, update, memory.table)
        return memory._replace(table=table, learning=listed)

    def _with_due(self, memory: Memory, queue: Array, now: Array) -> Memory:
        """Lists the edges on which a spike arrives, and makes the recent spikes a step older."""
        is_inherited = memory.is_inherited.at[now].get(mode="fill", fill_value=False) & (now >= 0)
        starts, size = self._by_age.starts, max(self._chunk // 8, 128)
        # A turn that does not advance comes before or after all others, so it may forget spikes.
        recent = Listing(memory.recent.items, jnp.where(now >= 0, memory.recent.size, 0))

        def follow(first: Array, loop: tuple[Listing, Listing]) -> tuple[Listing, Listing]:
            listed, kept = loop
            keys, is_real = recent.chunk(first, size)
            goes_on = starts[keys + 1] < starts[(keys // self._ages + 1) * self._ages]
            listed = self._with_groups(listed, self._by_age, keys, is_real & ~is_inherited)
            return listed, kept.extended(keys + 1, is_real & goes_on)

        start = memory.due.cleared(), memory.kept.cleared()
        listed, kept = in_chunks(recent.size, size, follow, start)
        scanned = min(self._count, _SCANNED_AT_ONCE)

        def scan(first: Array, listed: Listing) -> Listing:
            start = jnp.minimum(first, self._count - scanned)
            edges = start + jnp.arange(scanned, dtype=jnp.int32)
            counts = lax.dynamic_slice(queue, (now, start), (1, scanned))[0]
            return listed.extended(edges, is_inherited & (counts != 0) & (edges >= first))

        listed = in_chunks(is_inherited * np.int32(self._count), scanned, scan, listed)
        return memory._replace(due=listed, kept=kept, recent=kept.copied(recent, self._chunk))

    def _with_groups(self, listed: Listing, groups: Groups, keys: Array, are: Array) -> Listing:
        """`listed` with the edges of the groups `keys`, where those `are` wanted."""
        width = min(max(self._count // len(groups.starts) // 4, 1), 64)
        starts = groups.starts[keys]
        return over_ranges(
            starts,
            jnp.where(are, groups.starts[keys + 1], starts),
            (self._chunk // width, width),
            lambda _, at, is_real, listed: listed.extended(jnp.asarray(groups.edges)[at], is_real),
            listed,
        )

    def _edges(self, listed: Listing, first: Array) -> Array:
        """A chunk of the list. Places past its end get an edge that does not exist."""
        edges, is_real = listed.chunk(first, self._chunk)
        return jnp.where(is_real, edges, self._count)

    def _targets_of(self, edges: Array) -> Array:
        return self._targets.at[edges].get(mode="fill", fill_value=self.contacts.size)

    def _packed(self, last: EdgeValues, count: int) -> Array:
        return jnp.stack([last[n] for n in self._names], 1) if last else jnp.zeros((count, 0))

    def _unpacked(self, rows: Array) -> EdgeValues:
        return dict(zip(self._names, rows.T, strict=True))
