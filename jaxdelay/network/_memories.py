"""Gives a state the memories of noise, monitors, neurons and synapses that a network needs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jaxdelay._base import check_fits, parameter_names, replace
from jaxdelay.monitors import AbstractMonitor, AbstractPool, Monitor, Signal
from jaxdelay.network._ends import Watch
from jaxdelay.network._model_checks import first_node
from jaxdelay.network._sizes import queue_shape, state_needs
from jaxdelay.network._state import SINCE, State, anchored
from jaxdelay.neurons import AbstractNeuron
from jaxdelay.synapses import AbstractPlasticSynapse

if TYPE_CHECKING:
    from jaxdelay.network._network import Network

_LONG_AGO = 1e30


def with_memories(net: "Network", watches: Mapping[str, Watch], state: State) -> State:
    """`state` with a memory for each part of the network that needs one, new where it had none."""
    return replace(
        state,
        **_of_populations(net, state),
        **_of_projections(net, state),
        **_of_monitors(net, watches, state),
    )


def _of_populations(net: "Network", state: State) -> dict[str, Any]:
    noise: dict[str, dict[str, PyTree]] = {}
    neurons = {}
    for owner, population in net.populations.items():
        for variable, kind in population._noise_by_variable().items():
            if jax.tree.leaves(start := first_node(kind).start()):
                kept = state._noise.get(owner, {}).get(variable)
                memory = _for_each_node(start, population.size) if kept is None else kept
                noise.setdefault(owner, {})[variable] = memory
        if isinstance(population.model, AbstractNeuron):
            fresh = {"spikes": 0.0, "since": _LONG_AGO}
            neurons[owner] = state._neurons.get(owner) or _for_each_node(fresh, population.size)
    return {"_noise": noise, "_neurons": neurons}


def _of_projections(net: "Network", state: State) -> dict[str, Any]:
    synapses, anchors, queues = {}, {}, {}
    for name, route in net._routes.items():
        if route.is_spiking:
            queues[name] = _queue(net, name, state._queues.get(name))
        edges, synapse = net.projections[name].edges, net.projections[name].coupling
        if isinstance(synapse, AbstractPlasticSynapse):
            starts = dict(synapse.initial) | ({"weight": edges.weights} if synapse.learns else {})
            kept, count = state._synapses.get(name, {}), len(edges.topology)
            synapses[name] = {
                v: kept[v] if v in kept else jnp.full(count, x, float) for v, x in starts.items()
            }
            anchors[name] = state._anchors.get(name, {})
            if set(anchors[name]) != {*starts, SINCE}:
                anchors[name] = anchored(synapses[name], (count,))
    return {"_synapses": synapses, "_anchors": anchors, "_queues": queues}


def _queue(net: "Network", name: str, kept: Array | None) -> Array:
    slots, columns = queue_shape(net, name)
    queue = jnp.zeros((0, columns)) if kept is None else kept
    if queue.shape[1] != columns:
        raise ValueError(
            f"The spikes in flight in `state` belong to another projection named {name!r}. "
            "Keep its edges and its kind of synapse, or start again from `net.init()`."
        )
    if len(queue) >= slots:
        return queue
    check_fits(state_needs(net))
    return jnp.pad(queue, ((0, slots - len(queue)), (0, 0)))


def _of_monitors(net: "Network", watches: Mapping[str, Watch], state: State) -> dict[str, Any]:
    monitors, pools, watched = {}, {}, []
    for name, watch in watches.items():
        monitor = net.monitors[name]
        source = monitor.source if isinstance(monitor, AbstractPool) else monitor
        watched.append((name, _identity(monitor, source, watch)))
        is_known = watched[-1] in state._watched
        if is_known:
            monitors[name] = state._monitors[name]
        else:
            start = first_node(source).start(watch.signal)
            monitors[name] = _for_each_node(start, len(watch.signal.labels))
        if isinstance(monitor, AbstractPool):
            pools[name] = state._pools[name] if is_known else _start_pool(monitor, watch.signal)
    return {"_monitors": monitors, "_pools": pools, "_watched": tuple(watched)}


def _identity(monitor: Monitor, source: AbstractMonitor, watch: Watch) -> str:
    """The kind, the quantity and the settings, on which the meaning of a memory depends."""
    shapes = [leaf.shape for leaf in jax.tree.leaves(monitor) if getattr(leaf, "ndim", 0) > 1]
    return repr((watch.owner, watch.quantity, [_settings(monitor), _settings(source)], shapes))


def _settings(monitor: Monitor) -> tuple[str, list[tuple[str, float]]]:
    parameters, fields = parameter_names(monitor), vars(monitor).items()
    settings = [(name, x) for name, x in fields if isinstance(x, float) and name not in parameters]
    return type(monitor).__name__, sorted(settings)


def _for_each_node(tree: PyTree, size: int) -> PyTree:
    return jax.tree.map(lambda value: jnp.full(size, value, float), tree)


def _start_pool(pool: AbstractPool, signal: Signal) -> PyTree:
    def record() -> Array:
        node = first_node(pool.source)
        _, sample = node.emit(jax.tree.map(jnp.asarray, node.start(signal)), signal)
        return pool.source.combine(_for_each_node(sample, len(signal.labels)), signal)

    return jax.tree.map(jnp.asarray, pool.start(jnp.zeros(jax.eval_shape(record).shape)))
