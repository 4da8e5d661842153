"""The spiking projections of a block: their queues, and the synapses behind some of them."""

from typing import Any, NamedTuple, final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import replace
from jaxdelay.engines._carry import Transit
from jaxdelay.engines._firing import Columns
from jaxdelay.engines.xla._arrivals import EventSynapses
from jaxdelay.engines.xla._queue import Queue, Ring
from jaxdelay.engines.xla._synapses import DenseSynapses, Synapses
from jaxdelay.lowering import Plan
from jaxdelay.network import SINCE


class Flight(NamedTuple):
    """A `Transit` within a block. Slot `step % slots` of a ring is due at that step of it."""

    rings: dict[str, Ring]
    memories: dict[str, Any]


@final
class SpikeLines:
    """Runs the synapses of the projections `by_events` from their events, and others densely."""

    def __init__(self, plan: Plan, by_events: frozenset[str], transit: Transit) -> None:
        self.links = plan.spike_links
        self.queues = {
            name: Queue(plan.events[name], transit[name].queue.shape, link.is_early)
            for name, link in self.links.items()
        }
        self.synapses: dict[str, Synapses[Any]] = {
            name: EventSynapses(plan, name, x.by_age, x.by_target)
            if name in by_events and (x := plan.events[name].arrivals) and x.by_age
            else DenseSynapses(plan, name)
            for name in plan.parts.synapses
        }

    def open(self, transit: Transit) -> Flight:
        """The flight at the start of a block."""
        memories = {
            name: synapses.open(transit[name].at_last_event, transit[name].queue)
            for name, synapses in self.synapses.items()
        }
        return Flight({name: memory.queue for name, memory in transit.items()}, memories)

    def present(self, flight: Flight, name: str, time: Any) -> Columns:
        """The variables and the weights of a projection's synapses, `time` steps into the block."""
        synapses = self.synapses[name]
        return synapses.rule.present(synapses.anchors(flight.memories[name]), time)

    def close(self, flight: Flight, before: Transit, steps: int) -> Transit:
        """What has become of `before` in a block of `steps`."""
        after = {}
        for name, old in before.items():
            after[name] = replace(old, queue=jnp.roll(flight.rings[name], -steps, axis=0))
            if old.at_last_event:
                present = self.present(flight, name, steps)
                last = dict(self.synapses[name].anchors(flight.memories[name]))
                last[SINCE] += steps
                variables = {variable: present[variable] for variable in old.synapses}
                after[name] = replace(after[name], synapses=variables, at_last_event=last)
        return after


@final
class SpikeStep:
    """The `Queues` during step `now` of a block, which is -1 in a turn that does not advance."""

    def __init__(self, lines: SpikeLines, flight: Flight, now: Array) -> None:
        self._lines, self._now = lines, now
        self.flight = Flight(dict(flight.rings), dict(flight.memories))

    def early(self) -> Columns:
        return self._take(is_early=True)

    def deliver(self, spikes: Columns) -> Columns:
        (rings, memories), lines, now = self.flight, self._lines, self._now
        spikes = {owner: jnp.where(now >= 0, fired, 0) for owner, fired in spikes.items()}
        for name, link in lines.links.items():
            rings[name] = lines.queues[name].push(rings[name], now, spikes[link.route.source])
            if name in memories:
                memories[name] = lines.synapses[name].note(
                    memories[name], spikes[link.route.source]
                )
        jumps = self._take(is_early=False)
        for name, synapses in lines.synapses.items():
            if synapses.rule.hears_target and (target := lines.links[name].route.target) in spikes:
                memories[name] = synapses.learn(memories[name], now, spikes[target])
        return jumps

    def _take(self, is_early: bool) -> Columns:
        (rings, memories), lines, jumps = self.flight, self._lines, {}
        for name, link in lines.links.items():
            if link.is_early != is_early:
                continue
            if name in memories:
                arrived = lines.synapses[name].arrive(memories[name], rings[name], self._now)
                memories[name], rings[name], jumps[name] = arrived
            else:
                rings[name], jumps[name] = Queue.pop(rings[name], self._now)
        return jumps
