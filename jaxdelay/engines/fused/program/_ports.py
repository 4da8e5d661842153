"""Stands in for the edges in a step: what is heard is an argument, and what is said a result."""

from typing import final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdelay._base import replace
from jaxdelay.engines._carry import Signals
from jaxdelay.engines.fused.program._merging import LinearPart
from jaxdelay.engines.fused.program._pairwise import Pairwise
from jaxdelay.engines.fused.program._program import Given, Made, Port
from jaxdelay.engines.fused.program._queues import Queues, QueueWires
from jaxdelay.engines.fused.program._wiring import End, Wiring
from jaxdelay.lowering import Nodewise, Plan


@final
class Ports:
    """Where the population `owner`, which is the group `index`, meets the lines and the queues."""

    def __init__(
        self,
        plan: Plan,
        owner: str,
        index: int,
        wirings: list[Wiring],
        pairwise: dict[str, Pairwise],
        queues: Queues,
    ) -> None:
        def own(side: str) -> list[tuple[int, End]]:
            lines = enumerate(wirings)
            return [(k, end) for k, x in lines for end in getattr(x, side) if end.owner == owner]

        self.owner, self.index, self.pairwise, self._queues = owner, index, pairwise, queues
        senders, receivers = own("senders"), own("receivers")
        self.senders, self.receivers = (
            tuple(
                Port(k, x.first, sum(plan.links[name].count for name in x.names)) for k, x in ends
            )
            for ends in (senders, receivers)
        )
        self.outgoing = [(wirings[line].line, end.names) for line, end in senders]
        self.incoming = [(wirings[line].line, end.names) for line, end in receivers]
        self.channels = {name: link.channels for name, link in plan.links.items()}
        # Projections that share a sum hear nothing themselves. A further one hears it for them.
        self._prefix = "+" * (1 + max(map(len, plan.links), default=0))

    def listener(self, names: tuple[str, ...]) -> str:
        """The name of the projection that hears the sum of `names`."""
        return names[0] if len(names) == 1 else self._prefix + names[0]

    def own_plan(self, plan: Plan) -> Plan:
        """`plan` cut down to the population, and the projections that its step needs."""
        own = plan.restricted({self.owner})
        # Monitors of synapses are left to the queues.
        own = replace(own, watches={n: x for n, x in own.watches.items() if x.owner == self.owner})
        names = [name for _, names in self.outgoing for name in names[:1]]
        names += [name for _, names in self.incoming for name in names]
        parts = own.parts._replace(
            couplings={name: plan.parts.couplings[name] for name in names},
            strengths={name: plan.parts.strengths[name] for name in names},
            synapses={},
        )
        links = {name: link for name, link in plan.links.items() if name in names}
        spike_links = {n: x for n, x in plan.spike_links.items() if x.route.target == self.owner}
        return replace(
            own, parts=parts, links=links, spike_links=spike_links, edges={}, taps={}, events={}
        )

    def silence(self, nodes: int) -> Signals:
        """The delayed sums with which a block starts."""
        return {
            self.listener(names): jnp.zeros((nodes, self.channels[names[0]]))
            for line, names in self.incoming
            if names and line.delayed
        }

    def wire(self, plan: Plan, given: Given) -> tuple[Plan, "Wires"]:
        """The plan and the wires for a step, given one node's `own_plan`."""
        links, parts = dict(plan.links), plan.parts
        couplings, strengths = dict(parts.couplings), dict(parts.strengths)
        for names in (names for _, names in self.incoming if len(names) > 1):
            name, first = self.listener(names), names[0]
            unit = jax.tree.map(jnp.ones_like, couplings[first]).first
            couplings[name] = Nodewise.of(LinearPart(unit), 1)
            strengths[name] = jax.tree.map(jnp.zeros_like, strengths[first])
            links[name] = links[first]
        parts = parts._replace(couplings=couplings, strengths=strengths)
        wires = Wires(self, couplings, given, self._queues.wires(self.owner, given.due))
        return replace(plan, links=links, parts=parts), wires


@final
class Wires:
    """The `Wires` of a step, for one node."""

    def __init__(
        self, ports: Ports, couplings: dict[str, Nodewise], given: Given, queues: QueueWires
    ) -> None:
        self._ports, self._couplings, self._given, self._queues = ports, couplings, given, queues
        self.outputs, self.early, self.deliver = queues.outputs, queues.early, queues.deliver
        self._said = [[jnp.zeros(x.said)] * len(x.exchanges) for x, _ in ports.outgoing]
        self._own = [[jnp.zeros(x.own)] * len(x.exchanges) for x, _ in ports.incoming]

    def exchange(self, index: int, sent: Signals, own: Signals) -> Signals:
        ports = self._ports
        heard: Signals = {}
        for said, (line, names) in zip(self._said, ports.outgoing, strict=True):
            if names and index in line.exchanges:
                said[line.exchanges.index(index)] = _widened(sent[names[0]][0], line.said)
        for port, (line, names) in enumerate(ports.incoming):
            if not names or index not in line.exchanges:
                continue
            turn, name = line.exchanges.index(index), names[0]
            if line.program:
                values = ports.pairwise[name].own(self._couplings[name], own[name][0])
                self._own[port][turn] = values
            heard |= dict.fromkeys(names, jnp.zeros((1, ports.channels[name])))
            heard |= self._by_name(names, self._given.heard[port][turn])
        return heard

    def delayed(self) -> Signals:
        delayed: Signals = {}
        for sums, (line, names) in zip(self._given.delayed, self._ports.incoming, strict=True):
            delayed |= self._by_name(names, sums) if names and line.delayed else {}
        return delayed

    def made(self, carry: Array, outputs: list[Array]) -> Made:
        """All that the turn writes, once the step is over."""
        said, own = list(map(jnp.stack, self._said)), list(map(jnp.stack, self._own))
        lines = (line for line, _ in self._ports.outgoing)
        sent = [values[0, : line.delayed] for values, line in zip(said, lines, strict=True)]
        return Made(carry, outputs, said, sent, own, self._queues.fired)

    def _by_name(self, names: tuple[str, ...], sums: Float[Array, " channel"]) -> Signals:
        return {self._ports.listener(names): sums[None, : self._ports.channels[names[0]]]}


def _widened(values: Array, width: int) -> Array:
    return jnp.concatenate([values, jnp.zeros(width - len(values))])
