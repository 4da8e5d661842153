"""Synapses that read their weight on arrival, with every edge looked at in every step.

A synapse keeps its variables as they were after its last event, and decays them in one go when the
next comes. `_arrivals.py` gives the same results from the edges with an event alone, but has no
derivative.
"""

import functools
from typing import Any, Protocol, TypeVar, final

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxdelay.engines.xla._queue import Queue, Ring
from jaxdelay.lowering import Plan, on_grid, quanta
from jaxdelay.models import Values
from jaxdelay.network import SINCE
from jaxdelay.synapses import AbstractPlasticSynapse

Anchors = dict[str, Float[Array, " edge"]]
Memory = TypeVar("Memory")


@final
class Rule:
    """What events do to the synapses of one projection: to all of them, or to some `edges`.

    Within a block, `anchors[SINCE] + time` is the age in steps of the other anchors.
    """

    def __init__(self, plan: Plan, name: str) -> None:
        link, self._dt = plan.spike_links[name], plan.dt
        self._synapse, self._weights = plan.parts.synapses[name], plan.parts.strengths[name]
        self.targets, self._degree, *_ = plan.events[name].arrivals  # type: ignore[misc]
        self.size, kind = plan.size(link.route.target), self._synapse.kind
        self.is_plastic = issubclass(kind, AbstractPlasticSynapse)
        self.hears_target = self.is_plastic and kind.on_post is not AbstractPlasticSynapse.on_post

    def present(self, anchors: Anchors, time: Any, edges: Array | None = None) -> Anchors:
        """The variables and the weight, `time` steps into the block."""
        state = {"weight": self._weights.pick(edges).each["values"]} | anchors
        if not self.is_plastic:
            return state
        # A turn that does not advance asks for an earlier time, where a decay would overflow.
        elapsed = jnp.maximum(state.pop(SINCE) + time, 0) * self._dt
        return state | self._synapse.pick(edges).map(_decay, state, elapsed)

    def arrive(
        self, anchors: Anchors, time: Array, counts: Array, edges: Array | None = None
    ) -> tuple[Anchors, Array]:
        """The anchors after `counts` arrivals, and the summed effect of those on each edge."""
        state, synapse = self.present(anchors, time, edges), self._synapse.pick(edges)
        if not self.is_plastic:
            return anchors, state["weight"] * counts

        def again(loop: Any) -> Any:
            state, total, left = loop
            changes, effect = lax.stop_gradient(synapse).map(_on_pre, state)
            after = _where(left > 0, state | changes, state)
            return after, total + effect * jnp.clip(left, 0, 1), left - 1

        changes, effect = synapse.map(_on_pre, state)
        # One edge can deliver several spikes in a step, after its delay or dt has changed.
        left = lax.stop_gradient(counts - 1)
        start = lax.stop_gradient(state | changes), jnp.zeros_like(left), left
        later, further, _ = lax.while_loop(lambda loop: (loop[2] > 0).any(), again, start)
        state = _where(left > 0, later, state | changes)
        effects = effect * (counts - jnp.maximum(left, 0)) + further
        return _where(counts > 0, _anchored(anchors, state, time), anchors), effects

    def learn(self, anchors: Anchors, time: Array, edges: Array | None = None) -> Anchors:
        """The anchors after a spike of the target."""
        state = self.present(anchors, time, edges)
        return _anchored(anchors, state | self._synapse.pick(edges).map(_on_post, state), time)

    def quanta(self, largest: Array) -> Array:
        """The grid on which a target's effects sum exactly, in any order, given the `largest`."""
        return quanta(lax.stop_gradient(largest) * self._degree)


class Synapses(Protocol[Memory]):
    """One projection within a block."""

    rule: Rule

    def open(self, anchors: Anchors, ring: Ring) -> Memory:
        """The memory at the start of a block."""

    def anchors(self, memory: Memory) -> Anchors:
        """The anchors within a memory."""

    def note(self, memory: Memory, spikes: Array) -> Memory:
        """The memory once the sources have fired `spikes`."""

    def arrive(self, memory: Memory, ring: Ring, now: Array) -> tuple[Memory, Ring, Array]:
        """Delivers what is due at step `now`, unless that is -1, and gives each target's jump."""

    def learn(self, memory: Memory, now: Array, spikes: Array) -> Memory:
        """The memory once the targets have fired `spikes`."""


@final
class DenseSynapses:
    """See `Synapses`. Its memory is the anchors."""

    def __init__(self, plan: Plan, name: str) -> None:
        self.rule = Rule(plan, name)
        self._incoming = plan.tables[name]

    def open(self, anchors: Anchors, ring: Ring) -> Anchors:
        return anchors

    def anchors(self, memory: Anchors) -> Anchors:
        return memory

    def note(self, memory: Anchors, spikes: Array) -> Anchors:
        return memory

    def arrive(self, memory: Anchors, ring: Ring, now: Array) -> tuple[Anchors, Ring, Array]:
        ring, counts = Queue.pop(ring, now)
        memory, effects = self.rule.arrive(memory, now + 1, counts)
        tables = [
            on_grid(table, self.rule.quanta(abs(table).max(1, keepdims=True, initial=0)))
            for table in self._incoming.arrange(effects, pad_with_zeros=True)
        ]
        return memory, ring, self._incoming.sum(tables)

    def learn(self, memory: Anchors, now: Array, spikes: Array) -> Anchors:
        has_fired = spikes[lax.optimization_barrier(self.rule.targets)] > 0
        return _where(has_fired, self.rule.learn(memory, now + 1), memory)


def _anchored(anchors: Anchors, state: Anchors, time: Array) -> Anchors:
    since = jnp.full_like(anchors[SINCE], -time)
    return {name: since if name == SINCE else state[name] for name in anchors}


def _decay(synapse: Any, state: Values, elapsed: Array) -> Any:
    return dict(synapse.decay(state, elapsed))


def _on_pre(synapse: Any, state: Values) -> Any:
    changes, effect = synapse.on_pre(state)
    return dict(changes), effect


def _on_post(synapse: Any, state: Values) -> Any:
    return dict(synapse.on_post(state))


def _where(condition: Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, condition), yes, no)
