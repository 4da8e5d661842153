"""Adds the projections that carry spikes to a plan."""

import jax.numpy as jnp

from jaxdelay._base import Numbers, array_module, is_traced, refusing
from jaxdelay.lowering._cache import cached
from jaxdelay.lowering._events import lower_synapses
from jaxdelay.lowering._links import SpikeLink
from jaxdelay.lowering._nodewise import Nodewise, per_node
from jaxdelay.lowering._plan import Plan
from jaxdelay.network import Network, Route, SpikeMemory, State, checksum
from jaxdelay.synapses import reads_at_arrival


def add_synapses(plan: Plan, name: str, route: Route, net: Network, state: State) -> None:
    """Adds the projection `name` of `net`, and checks that `state` has learnt from its weights."""
    projection, shape = net.projections[name], (plan.size(route.target), plan.size(route.source))
    synapse, count = projection.coupling, len(projection.edges.topology)
    plan.spike_links[name] = SpikeLink(route, count, synapse.before_threshold)
    plan.events[name] = events = lower_synapses(name, projection, shape, net.dt)
    if not reads_at_arrival(synapse):
        return
    plan.parts.synapses[name] = Nodewise.of(synapse, count)
    weights, memory = projection.edges.weights, state.memory[name]
    plan.parts.strengths[name] = per_node(_as_floats(weights), count)
    if isinstance(memory, SpikeMemory) and (first := memory.first_weights) is not None:
        xp, given = array_module(weights, memory), _checksum(weights)
        is_other = (xp.asarray(first) >= 0) & (xp.asarray(first) != given)
        if is_traced(is_other) or is_other:
            is_other &= xp.asarray(checksum(memory.synapses["weight"])) != given
        message = (
            f"The `weights` of {name!r} have changed since `state` began, but synapses that learn "
            f"keep their weights in the state. Change them with `state.set({{'{name}.weight': "
            "...})`, or start again from `net.init()`."
        )
        plan.events[name] = events._replace(starts=refusing(events.starts, is_other, message))


@cached
def _checksum(weights: Numbers) -> Numbers:
    return checksum(weights)


@cached
def _as_floats(weights: Numbers) -> Numbers:
    return array_module(weights).array(weights, jnp.result_type(float))
