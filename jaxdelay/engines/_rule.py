"""What events do to synapses that read their weight on arrival: the definition for both engines.

A synapse keeps its variables as they were after its last event, and decays them in one go when the
next comes.
"""

from typing import NamedTuple, final

import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt32

from jaxdelay.lowering import Nodewise, draws_of
from jaxdelay.models import Values
from jaxdelay.network import SINCE
from jaxdelay.synapses import AbstractPlasticSynapse, bounds_of, clipped, defines

EdgeValues = dict[str, Float[Array, " edge"]]


class Occasion(NamedTuple):
    """What some `edges` see in one step beside their own variables.

    Attributes:
        reads: The values of the rule's `reads`.
        keys: The key of each of its draws.
        step: The number of the step since time 0.
    """

    reads: EdgeValues
    keys: dict[str, UInt32[Array, "2"]]
    step: Int[Array, ""]
    edges: Int[Array, " edge"]


@final
class Rule(NamedTuple):
    """The `synapse` and the `weights` of some edges.

    A `time` counts steps from the start of the block. The values at the `last` event are then
    `last[SINCE] + time` steps old.
    """

    synapse: Nodewise
    weights: Nodewise
    dt: float

    @property
    def is_plastic(self) -> bool:
        return issubclass(self.synapse.kind, AbstractPlasticSynapse)

    def defines(self, method: str) -> bool:
        """Whether the synapse has one of the optional methods."""
        return defines(self.synapse.kind, method)

    def pick(self, edges: Array | None) -> "Rule":
        """The rule of some `edges` alone, or with `None` of all."""
        return Rule(self.synapse.pick(edges), self.weights.pick(edges), self.dt)

    def present(self, last: EdgeValues, time: Array | int) -> EdgeValues:
        """The variables and the weight."""
        state = {"weight": self.weights.each["values"]} | last
        if not self.is_plastic:
            return state
        # A turn that does not advance asks for an earlier time, where a decay would overflow.
        elapsed = jnp.maximum(state.pop(SINCE) + time, 0) * self.dt
        return state | self.synapse.map(lambda x, *args: dict(x.decay(*args)), state, elapsed)

    def transmit(
        self, state: EdgeValues, occasion: Occasion, earlier: Array | int = 0
    ) -> tuple[EdgeValues, Array]:
        """The state after an arrival, and its effect. So many came `earlier` in the same step."""
        if not self.is_plastic:
            return state, state["weight"]
        changes, effect = self.synapse.map(_on_pre, state | self._seen(occasion, 1 + earlier))
        return state | self._bounded(changes), effect

    def learn(self, state: EdgeValues, occasion: Occasion) -> EdgeValues:
        """The state after a spike of the target."""
        seen = state | self._seen(occasion, 0)
        changes = self.synapse.map(lambda x, values: dict(x.on_post(values)), seen)
        return state | self._bounded(changes)

    def drift(self, state: EdgeValues, occasion: Occasion) -> EdgeValues:
        """The state after one step of Euler's method."""
        slopes = self.synapse.map(lambda x, values: dict(x.drift(values)), state | occasion.reads)
        return state | self._bounded({x: state[x] + self.dt * slope for x, slope in slopes.items()})

    def output(self, state: EdgeValues) -> Array:
        """What each edge adds to an input of its target."""
        return self.synapse.map(lambda x, values: x.output(values), state)

    @staticmethod
    def kept(last: EdgeValues, state: EdgeValues, time: Array) -> EdgeValues:
        """What replaces `last` after an event that has led to `state`."""
        return {x: jnp.full_like(last[x], -time) if x == SINCE else state[x] for x in last}

    def _bounded(self, changes: EdgeValues) -> EdgeValues:
        return self.synapse.map(_clipped, changes)

    def _seen(self, occasion: Occasion, event: Array | int) -> EdgeValues:
        """Each `event` that an edge has within a step draws with a key of its own."""
        seen = dict(occasion.reads)
        for name, draw in draws_of(self.synapse.kind).items():
            first, second = occasion.keys[name]
            key = jnp.stack([first, second ^ jnp.asarray(event).astype(jnp.uint32)])
            seen[name] = draw(key, occasion.step, occasion.edges)
        return seen


def _clipped(synapse: AbstractPlasticSynapse, changes: Values) -> Values:
    bounds = bounds_of(synapse)
    return {x: clipped(new, *bounds[x]) if x in bounds else new for x, new in changes.items()}


def _on_pre(synapse: AbstractPlasticSynapse, state: Values) -> tuple[Values, Array]:
    changes, effect = synapse.on_pre(state)
    return dict(changes), effect
