"""Adds the projections that carry spikes to a plan."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import Numbers, array_module, is_traced, refusing, replace
from jaxdelay.lowering._cache import cached
from jaxdelay.lowering._events import lower_synapses
from jaxdelay.lowering._links import SpikeLink
from jaxdelay.lowering._nodewise import Nodewise, per_node
from jaxdelay.lowering._plan import Plan
from jaxdelay.network import Network, Route, State, checksum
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
    plan.parts.strengths[name] = per_node(_as_floats(projection.edges.weights), count)
    plan.events[name] = events._replace(starts=if_learnt_from(events.starts, name, net, state))


def with_weights_on_device(net: Network) -> Network:
    """`net` for making a state. The weights that learn are then not sent anew for each run."""
    learning = {
        name: replace(x, edges=replace(x.edges, weights=_as_floats(x.edges.weights)))
        for name, x in net.projections.items()
        if getattr(x.coupling, "learns", False) and not net._is_placed
    }
    return replace(net, projections={**net.projections, **learning}) if learning else net


def if_learnt_from(values: PyTree, name: str, net: Network, state: State) -> PyTree:
    """`values`, unless `state` has learnt from other weights than the projection `name` has."""
    weights, memory = net.projections[name].edges.weights, state.memory[name]
    if (first := getattr(memory, "first_weights", None)) is None:
        return values
    xp, given = array_module(weights, memory), _checksum(weights)
    is_other = xp.asarray(first) != given
    if is_traced(is_other) or is_other:
        is_other &= xp.asarray(checksum(memory.variables["weight"])) != given
    return refusing(
        values,
        is_other,
        f"The `weights` of {name!r} have changed since `state` began, but edges that learn "
        f"keep their weights in the state. Leave the network's alone and use "
        f"`state.set({{'{name}.weight': ...}})`, or start again from `net.init()`.",
    )


def with_weights_noted(net: Network, state: State) -> State:
    """Weights that have passed `if_learnt_from` count from now on as the first."""
    memories: PyTree = dict(state.memory)
    for name, projection in net.projections.items():
        if (first := getattr(memories.get(name), "first_weights", None)) is not None:
            given = _checksum(projection.edges.weights)
            if is_traced((first, given)) or np.asarray(first) != np.asarray(given):
                memories[name] = replace(memories[name], first_weights=jnp.asarray(given))
    return replace(state, memory=memories)


@cached
def _checksum(weights: Numbers) -> Numbers:
    return checksum(weights)


@cached
def _as_floats(weights: Numbers) -> Numbers:
    return array_module(weights).array(weights, jnp.result_type(float))
