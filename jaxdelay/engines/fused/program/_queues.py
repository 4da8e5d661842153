"""The spike queues of a program: their shapes, their buffers, and what a turn sees of them."""

from typing import NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxdelay._base import replace
from jaxdelay.engines._carry import Transit
from jaxdelay.engines._firing import Columns
from jaxdelay.lowering import Plan

# The buffers of a queue: `QueueBuffers` in kernels/common/queue.h.
QUEUE_BUFFERS = 5


class Queue(NamedTuple):
    """Takes the spikes of the group with the number `source` to the group `target`.

    Attributes:
        is_early: Whether what is due is there from the start of a turn, before any node has fired.
    """

    source: int
    target: int
    slots: int
    synapses: int
    is_early: bool


class QueueArguments(NamedTuple):
    """What a kernel reads of a queue."""

    starts: Int[Array, " source+1"]
    places: Int[Array, " edge"]
    amounts: Float[Array, " edge"]
    content: Float[Array, "slot column"]

    def buffers(self) -> list[Array | jax.ShapeDtypeStruct]:
        """The queue's buffers. A shape stands for one that the kernel fills."""
        return [*self, jax.ShapeDtypeStruct(self.content.shape, self.content.dtype)]


def why_unsupported(plan: Plan) -> str | None:
    """What keeps the kernels from running the spiking projections of `plan`, if anything."""
    if plan.parts.synapses:
        return "it has no kernel for synapses that read weights on arrival."
    return None


def has_gradient(plan: Plan) -> bool:
    """Whether the kernels have a reverse pass for `plan`. They have none for spikes."""
    return not plan.spiking


@final
class Queues:
    """A queue for each spiking projection. The groups are the populations `owners`, in order."""

    def __init__(self, plan: Plan, owners: list[str], transit: Transit) -> None:
        self._names = sorted(plan.spike_links)
        self._routes = [plan.spike_links[name].route for name in self._names]
        self.queues = tuple(
            Queue(
                owners.index(link.route.source),
                owners.index(link.route.target),
                len(transit[name].queue),
                link.count,
                link.is_early,
            )
            for name, link in sorted(plan.spike_links.items())
        )

    def arguments(self, plan: Plan, transit: Transit) -> tuple[QueueArguments, ...]:
        """Those of one block."""
        return tuple(
            QueueArguments(events.starts, events.places, events.amounts, transit[name].queue)
            for name in self._names
            for events in [plan.events[name]]
        )

    def results(self, transit: Transit, filled: list[Array]) -> Transit:
        """`transit` after the block, from the buffers of the queues that the kernel has filled."""
        queues = zip(self._names, filled, strict=True)
        return {name: replace(transit[name], queue=queue) for name, queue in queues}

    def wires(self, owner: str, due: Float[Array, " queue"]) -> "QueueWires":
        """The queues as one turn of a population's node sees them."""
        ends = list(zip(self._names, self._routes, self.queues, strict=True))
        incoming = [(name, queue.is_early) for name, route, queue in ends if route.target == owner]
        is_source = any(route.source == owner for route in self._routes)
        return QueueWires(owner if is_source else None, incoming, due)


@final
class QueueWires:
    """The `Queues` of a step, for which what is due is an argument and what is `fired` a result."""

    def __init__(self, source: str | None, incoming: list[tuple[str, bool]], due: Array) -> None:
        self._source, self._incoming, self._due = source, incoming, due
        self.fired = jnp.zeros(0)

    def early(self) -> Columns:
        return self._take(is_early=True)

    def deliver(self, spikes: Columns) -> Columns:
        if self._source is not None:
            self.fired = spikes[self._source]
        return self._take(is_early=False)

    def _take(self, is_early: bool) -> Columns:
        queues = enumerate(self._incoming)
        return {name: self._due[k : k + 1] for k, (name, early) in queues if early == is_early}
