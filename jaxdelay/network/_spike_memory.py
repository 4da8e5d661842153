"""What a projection that carries spikes remembers: the spikes in flight, and its synapses."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Self, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxdelay._base import Numbers, array_module, replace
from jaxdelay.network._memory import AbstractMemory
from jaxdelay.network._projection import Projection
from jaxdelay.network._sent import (
    LEAST_PLACES,
    blank,
    check_queue_of_edges,
    is_blank,
    is_on_its_way,
    with_sent,
    zeros,
)
from jaxdelay.synapses import AbstractPlasticSynapse, reads_at_arrival

# In `at_last_event`, the steps since that event. No variable can have this name.
SINCE = "steps since"


@final
class SpikeMemory(AbstractMemory):
    """The memory of a projection that carries spikes.

    Attributes:
        queue: Row k is due k steps from now. A column is a target, or an edge if it reads its
            weight on arrival.
        remainder: What rounding has left out of `queue`. It is `None` for a queue of edges, which
            counts spikes.
        synapses: The present variables of plastic synapses.
        at_last_event: The same as they were after each synapse's last event, from which a run
            decays them, and under `SINCE` the steps since then.
        first_weights: The `checksum` of the weights from which learning started. It is `None`
            for synapses that do not learn.
        onto: The variable that the queue is for, as `"population.variable"`.
        wiring: The checksum of the edges on which it was last run, or -1 before the first run. It
            is `None` for a queue of targets, which fits any edges.
        sent: Further spikes in flight, as `_sent.py` describes them, with their `origins`. Only a
            large queue of edges has these. Its `queue` stays blank (zeros that take no memory)
            until a run needs `by_edge`.
    """

    queue: Float[Array, "slot column"]
    remainder: Float[Array, "slot column"] | None
    synapses: dict[str, Float[Array, " edge"]]
    at_last_event: dict[str, Float[Array, " edge"]]
    first_weights: Float[Array, ""] | None
    onto: str = eqx.field(static=True)
    wiring: Float[Array, ""] | None = None
    sent: Float[Array, "slot source"] | None = None
    origins: Int[Array, " edge"] | None = None

    @classmethod
    def start(
        cls,
        projection: Projection,
        onto: str,
        shape: tuple[int, int],
        sources: int,
        kept: Self | None,
    ) -> Self:
        """What is `kept`, with room for a queue of `shape`, and a fresh start for the rest."""
        synapse, edges = projection.coupling, projection.edges
        old = kept or cls(blank(shape), None, {}, {}, None, onto)  # type: ignore[arg-type]
        is_large = reads_at_arrival(synapse) and math.prod(shape) >= LEAST_PLACES
        if old.sent is not None and not (is_large and old.sent.shape[1] == sources):
            old = old.by_edge()
        slots = max(shape[0], len(old.queue), 0 if old.sent is None else len(old.sent))
        remainder = None
        if not reads_at_arrival(synapse):
            remainder = jnp.zeros(shape) if old.remainder is None else old.remainder
            remainder = _with_slots(remainder, slots)
        elif old.wiring is None:
            old = replace(old, wiring=jnp.full((), -1, float))
        old = replace(old, queue=_with_slots(old.queue, slots), remainder=remainder)
        if old.sent is not None:
            old = replace(old, sent=_with_slots(old.sent, slots))
        elif is_large:
            old = replace(old, sent=blank((slots, sources)), origins=blank(shape[1:], np.int32))
        elif kept is None or is_blank(old.queue):
            old = replace(old, queue=jnp.zeros(old.queue.shape))
        if not isinstance(synapse, AbstractPlasticSynapse):
            return replace(old, synapses={}, at_last_event={}, first_weights=None)
        starts = dict(synapse.initial) | ({"weight": edges.weights} if synapse.learns else {})
        if set(starts) == set(old.synapses) and old.at_last_event:
            return old
        count, first = len(edges.topology), old.first_weights if synapse.learns else None
        synapses = {v: old.synapses.get(v, jnp.full(count, x, float)) for v, x in starts.items()}
        if synapse.learns and first is None:
            first = jnp.asarray(checksum(edges.weights))
        last = synapses | {SINCE: jnp.zeros(count)}
        return replace(old, synapses=synapses, at_last_event=last, first_weights=first)

    @property
    def layout(self) -> tuple[str, int, bool]:
        """What its queue is for, how many columns that has, and whether they are edges."""
        return self.onto, self.queue.shape[-1], self.remainder is None

    @property
    def has_spikes(self) -> Numbers:
        """Whether any are in flight."""
        found = array_module(self).any(np.False_ if is_blank(self.queue) else self.queue)
        if self.sent is None or self.origins is None:
            return found
        return found | is_on_its_way(self.sent, self.origins)

    def by_edge(self) -> Self:
        """The memory with every spike in its `queue`, and without `sent`."""
        if self.sent is None or self.origins is None:
            return self
        check_queue_of_edges(self.queue.size, self.onto)
        queue = zeros(self.queue.shape) if is_blank(self.queue) else self.queue
        if not is_blank(self.sent):
            queue = with_sent(queue, self.sent, self.origins)
        return replace(self, queue=queue, sent=None, origins=None)

    def by_source(self, origins: Numbers, steps: int) -> Self | None:
        """The form in which a kernel takes `steps` on edges with new `origins`, if there is one.

        Its `sent` holds the spikes that travel with those. If the delays or edges have changed, its
        `queue` holds the old `sent` instead, with the old `origins`. Those spikes must all arrive
        within `steps`, or the result is `None`.
        """
        assert self.sent is not None
        assert self.origins is not None
        if not is_blank(self.queue) and np.any(self.queue):
            return None
        none = zeros(self.sent.shape)
        if is_blank(self.sent) or (self.origins is not origins and not np.any(self.sent)):
            return replace(self, queue=none, sent=none, origins=origins)
        if self.origins is origins or np.array_equal(self.origins, origins):
            return replace(self, queue=none, origins=origins)
        return replace(self, queue=self.sent, sent=none) if steps >= len(self.sent) else None

    def outline(self, *, takes_sent: bool) -> Self:
        """The shape of `by_source`, or else of `by_edge`."""
        if takes_sent:
            return replace(self, queue=self.sent)
        return replace(self, sent=None, origins=None)

    def followed_by(self, after: Self, origins: Numbers) -> Self:
        """`after`, the result of a run on edges with `origins`, with the shapes of this memory."""
        if after.sent is None and self.sent is not None:
            return replace(
                after, sent=blank(self.sent.shape), origins=blank(origins.shape, np.int32)
            )
        return replace(after, queue=blank(self.queue.shape), origins=origins)

    @property
    def variables(self) -> Mapping[str, Array]:
        return self.synapses

    def after_set(self, variable: str, values: Array) -> Self:
        synapses = self.synapses | {variable: values}
        now = synapses | {SINCE: jnp.zeros_like(values)}
        return replace(self, synapses=synapses, at_last_event=now)

    def retimed(self, ratio: float) -> Self:
        if self.sent is not None:
            return self.by_edge().retimed(ratio)
        slots = np.floor(np.arange(len(self.queue)) * ratio + 0.5).astype(int)
        # Several old slots may fall on a new one. Each layer has one of them, or else zeros.
        ranks = np.arange(len(slots)) - np.searchsorted(slots, slots)
        empty = jnp.zeros((ranks.max() + 1, slots[-1] + 1, self.queue.shape[1]))
        layers = empty.at[ranks, slots].set(self.queue)
        last = {name: x * ratio if name == SINCE else x for name, x in self.at_last_event.items()}
        if self.remainder is None:
            return replace(self, queue=layers.sum(0), at_last_event=last)
        remainders = empty.at[ranks, slots].set(_with_slots(self.remainder, len(slots)))
        queue, remainder = sum_exactly([*layers, *remainders])
        return replace(self, queue=queue, remainder=remainder, at_last_event=last)

    def cut(self, stop: Callable[[Array], Array]) -> Self:
        return replace(self, queue=stop(self.queue))


def sum_exactly(terms: Iterable[Array]) -> tuple[Array, Array]:
    """The float that is nearest to the sum of a few `terms`, and what that leaves out.

    Both are exact while the terms fit into almost twice a float's digits, and so do not depend on
    how the sum was divided into terms. The gradient goes through the first.
    """
    total, *others = terms
    left_out = jnp.zeros_like(total)
    for term in others:
        total, error = _two_sum(total, term)
        left_out += error
    return _two_sum(total, left_out)


def checksum(weights: Numbers) -> Numbers:
    """A whole number below 2**24 that changes with any weight, the same in NumPy and in JAX."""
    xp = array_module(weights)
    plain = weights if xp is np else jax.lax.stop_gradient(weights)
    bits = xp.asarray(plain, np.float32).view(np.uint32)
    mixed = (bits ^ (bits >> 15)) * (2 * xp.arange(len(bits), dtype=np.uint32) + 0x3779B9)
    total = (mixed ^ (mixed >> 13)).sum(dtype=np.uint32)
    return (total % np.uint32(2**24 - 3)).astype(jnp.result_type(float))


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """A sum and its rounding error (Knuth, The Art of Computer Programming 2, 4.2.2)."""
    total = a + b
    share = total - a
    error = (a - (total - share)) + (b - share)
    return total, jax.lax.stop_gradient(jnp.where(jnp.isfinite(total), error, 0))


def _with_slots(rows: Array, slots: int) -> Array:
    if len(rows) == slots:
        return rows
    if is_blank(rows):
        return blank((slots, rows.shape[1]))  # type: ignore[return-value]
    return jnp.pad(rows[:slots], ((0, max(slots - len(rows), 0)), (0, 0)))
