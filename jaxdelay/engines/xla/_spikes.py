"""The spiking projections of a block: their queues, and the synapses behind some of them."""

from typing import Any, NamedTuple, final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.engines._carry import Transit
from jaxdelay.engines._firing import Columns
from jaxdelay.engines._plan import Plan
from jaxdelay.engines.xla._arrivals import EventSynapses
from jaxdelay.engines.xla._queue import Queue, Ring
from jaxdelay.engines.xla._synapses import DenseSynapses, Synapses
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
            name: Queue(plan.events[name], transit.queues[name].shape, link.is_early, link.width)
            for name, link in self.links.items()
        }
        self.synapses: dict[str, Synapses[Any]] = {
            name: EventSynapses(plan, name, groups)
            if name in by_events and (groups := plan.events[name].groups)
            else DenseSynapses(plan, name)
            for name in plan.parts.synapses
        }

    def open(self, transit: Transit) -> Flight:
        """The flight at the start of a block."""
        memories = {
            name: synapses.open(transit.anchors.get(name, {}), transit.queues[name])
            for name, synapses in self.synapses.items()
        }
        return Flight(transit.queues, memories)

    def present(self, flight: Flight, name: str, time: Any) -> Columns:
        """The variables and the weights of a projection's synapses, `time` steps into the block."""
        synapses = self.synapses[name]
        return synapses.rule.present(synapses.anchors(flight.memories[name]), time)

    def close(self, flight: Flight, before: Transit, steps: int) -> Transit:
        """What has become of `before` in a block of `steps`."""
        variables, anchors = {}, {}
        for name, old in before.synapses.items():
            present = self.present(flight, name, steps)
            variables[name] = {variable: present[variable] for variable in old}
            anchors[name] = dict(self.synapses[name].anchors(flight.memories[name]))
            anchors[name][SINCE] += steps
        queues = {name: jnp.roll(ring, -steps, axis=0) for name, ring in flight.rings.items()}
        return Transit(queues, variables, anchors)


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
