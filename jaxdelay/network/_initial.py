"""Builds the state at time 0, and fits an existing state to a network."""

import math
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from jaxdelay._memory import check_fits
from jaxdelay._values import as_node_values, as_numbers, parameter_names, replace
from jaxdelay.delays._lags import longest_lag, queue_slots
from jaxdelay.models import AbstractModel
from jaxdelay.monitors._base import AbstractMonitor, AbstractPool, Monitor, Signal
from jaxdelay.network._ends import Watch, find
from jaxdelay.network._model_checks import first_node
from jaxdelay.network._sizes import state_needs
from jaxdelay.network._state import SINCE, State, anchored
from jaxdelay.neurons import AbstractNeuron
from jaxdelay.synapses._base import AbstractPlasticSynapse, reads_at_arrival

if TYPE_CHECKING:
    from jaxdelay.network._network import Network

_LONG_AGO = 1e30


def as_key(key: Any) -> PRNGKeyArray | None:
    """Checks a user's key, of either of JAX's two kinds."""
    dtype, shape = getattr(key, "dtype", None), getattr(key, "shape", None)
    if dtype == jnp.uint32 and shape == (2,):
        return jax.random.wrap_key_data(key)
    if key is None or (shape == () and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)):
        return key
    raise TypeError(
        f"`key` is {key!r}. Pass one key, such as `jax.random.key(0)`; for several, use `jax.vmap`."
    )


def confine(model: AbstractModel, variable: str, value: Array, *, wrap: bool = True) -> Array:
    """`value` within the variable's bounds or, for a phase, within one turn. NaN stays NaN."""
    low, high = model.bounds.get(variable, (None, None))
    if low is not None:
        value = jnp.where(value < low, low, value)
    if high is not None:
        value = jnp.where(value > high, high, value)
    if wrap and variable in model.phases:
        value = value - 2 * math.pi * jnp.floor(value * (0.5 / math.pi))
    return value


def past_rows(net: "Network") -> dict[tuple[str, str], int]:
    """How many steps of each variable's past the projections may read."""
    rows: dict[tuple[str, str], int] = {}
    for name, route in net._routes.items():
        reach = longest_lag(net.projections[name].max_delay, net.dt) + 1
        for variable in route.remembers:
            rows[route.source, variable] = max(reach, rows.get((route.source, variable), 0))
    return rows


def initial_state(net: "Network", key: Any, initial: Mapping[str, Any], past: Any) -> State:
    """See `Network.init`."""
    key = as_key(key)
    if not isinstance(past, Mapping) and not (
        isinstance(past, str) and past in ("constant", "random")
    ):
        raise ValueError("`past` must be 'constant', 'random' or a dict of [time, node] arrays.")
    if past == "random" and key is None:
        raise ValueError("A random `past` needs a key. Pass `key=jax.random.key(0)`.")
    given = _given(net, initial, past if isinstance(past, Mapping) else {})
    check_fits(state_needs(net))
    models = {owner: (item.model, item.size) for owner, item in net.populations.items()}
    variables, pasts = _values(models, past_rows(net), key, given, past == "random")
    return with_memories(net, State(variables, pasts, key, np.int32(0), net.dt))


@eqx.filter_jit
def _values(
    models: dict[str, tuple[AbstractModel, int]],
    rows: dict[tuple[str, str], int],
    key: PRNGKeyArray | None,
    given: dict[tuple[str, str], Any],
    is_past_random: bool,
) -> tuple[dict[str, dict[str, Array]], dict[str, dict[str, Array]]]:
    """The variables and their pasts, as one program rather than a dozen to compile."""
    variables: dict[str, dict[str, Array]] = {}
    pasts: dict[str, dict[str, Array]] = {}
    for owner, (model, size) in models.items():
        for variable in model.variables:
            values = given.get((owner, variable))
            if values is None:
                values = _draw(model, variable, key, f"{owner}.{variable}", (size,))
            values = confine(model, variable, jnp.asarray(values, float))
            present = values[-1] if values.ndim == 2 else jnp.broadcast_to(values, (size,))
            variables.setdefault(owner, {})[variable] = present
            if (owner, variable) not in rows:
                continue
            shape = rows[owner, variable], size
            if values.ndim == 2:
                earlier = values[:-1]
            elif is_past_random:
                drawn = _draw(model, variable, key, f"past of {owner}.{variable}", shape)
                earlier = confine(model, variable, drawn[::-1])
            else:
                earlier = jnp.broadcast_to(present, shape)
            pasts.setdefault(owner, {})[variable] = earlier
    return variables, pasts


def _given(
    net: "Network", initial: Mapping[str, Any], past: Mapping[str, Any]
) -> dict[tuple[str, str], Any]:
    """The user's values for each variable: a scalar, [node] or [time, node]."""
    if not isinstance(initial, Mapping):
        raise TypeError("`initial` needs the variables' names. Pass `{variable: values}`.")
    names = {owner: item.model.variables for owner, item in net.populations.items()}
    given = {}
    for name, value in initial.items():
        at = find("variable", name, names)
        given[at] = as_node_values(f"initial[{name!r}]", value, net.populations[at[0]].size)
    for name, value in past.items():
        at = find("variable", name, names)
        if at in given:
            raise ValueError(
                f"{name!r} is in both `initial` and `past`. The last row of a past is the initial "
                "value, so leave it out of `initial`."
            )
        given[at], size = as_numbers(f"past[{name!r}]", value), net.populations[at[0]].size
        if given[at].shape[1:] != (size,) or not len(given[at]):
            raise ValueError(
                f"`past[{name!r}]` has shape {given[at].shape}. Pass [time, node]: (rows, {size})."
            )
    return given


def _draw(
    model: AbstractModel, variable: str, key: Any, purpose: str, shape: tuple[int, ...]
) -> Array:
    start = model.initial.get(variable, 0.0)
    if isinstance(start, str):
        return jnp.broadcast_to(jnp.asarray(getattr(model, start), float), shape)
    low, high = np.broadcast_to(start, 2).tolist()
    if key is None or low == high:
        return jnp.full(shape, (low + high) / 2, float)
    key = jax.random.fold_in(key, np.uint32(zlib.crc32(purpose.encode())))
    # float32 draws make the state the same whether or not float64 is switched on.
    return low + (high - low) * jax.random.uniform(key, shape, jnp.float32).astype(float)


def with_memories(net: "Network", state: State) -> State:
    """`state` with a memory for each part of the network that needs one, new where it had none."""
    state = _with_spiking(net, state)
    noise: dict[str, dict[str, PyTree]] = {}
    for owner, population in net.populations.items():
        for variable, kind in population._noise_by_variable().items():
            if jax.tree.leaves(start := first_node(kind).start()):
                kept = state._noise.get(owner, {}).get(variable)
                fresh = _for_each_node(start, population.size) if kept is None else kept
                noise.setdefault(owner, {})[variable] = fresh

    monitors, pools, watched = {}, {}, []
    for name, watch in net._watches().items():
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
    return replace(state, _noise=noise, _monitors=monitors, _pools=pools, _watched=tuple(watched))


def _with_spiking(net: "Network", state: State) -> State:
    neurons, synapses, anchors, queues = {}, {}, {}, {}
    for owner, population in net.populations.items():
        if isinstance(population.model, AbstractNeuron):
            fresh = {"spikes": 0.0, "since": _LONG_AGO}
            neurons[owner] = state._neurons.get(owner) or _for_each_node(fresh, population.size)
    for name, route in net._routes.items():
        if not route.is_spiking:
            continue
        projection = net.projections[name]
        synapse, count = projection.coupling, len(projection.edges.topology)
        if isinstance(synapse, AbstractPlasticSynapse):
            starts = dict(synapse.initial) | (
                {"weight": projection.edges.weights} if synapse.learns else {}
            )
            kept = state._synapses.get(name, {})
            synapses[name] = {
                v: kept[v] if v in kept else jnp.full(count, x, float) for v, x in starts.items()
            }
            anchors[name] = state._anchors.get(name, {})
            if set(anchors[name]) != {*starts, SINCE}:
                anchors[name] = anchored(synapses[name], (count,))
        columns = count if reads_at_arrival(synapse) else net.populations[route.target].size
        queue = state._queues.get(name)
        queue = jnp.zeros((0, columns)) if queue is None else queue
        if queue.shape[1] != columns:
            raise ValueError(
                f"The spikes in flight in `state` belong to another projection named {name!r}. "
                "Keep its edges and its kind of synapse, or start again from `net.init()`."
            )
        missing = queue_slots(projection.max_delay, net.dt) - len(queue)
        if missing > 0:
            check_fits(state_needs(net))
        queues[name] = jnp.pad(queue, ((0, missing), (0, 0))) if missing > 0 else queue
    return replace(state, _neurons=neurons, _synapses=synapses, _anchors=anchors, _queues=queues)


def _identity(monitor: Monitor, source: AbstractMonitor, watch: Watch) -> str:
    """The kind, the quantity and the settings, on which the meaning of a memory depends."""
    shapes = [leaf.shape for leaf in jax.tree.leaves(monitor) if getattr(leaf, "ndim", 0) > 1]
    settings = [
        (type(part).__name__, sorted((k, v) for k, v in vars(part).items() if isinstance(v, float)))
        for part in (_settings(monitor), _settings(source))
    ]
    return repr((watch.owner, watch.quantity, settings, shapes))


def _settings(monitor: Monitor) -> Any:
    return replace(monitor, **dict.fromkeys(parameter_names(monitor)))


def _for_each_node(tree: PyTree, size: int) -> PyTree:
    return jax.tree.map(lambda value: jnp.full(size, value, float), tree)


def _start_pool(pool: AbstractPool, signal: Signal) -> PyTree:
    def record() -> Array:
        node = first_node(pool.source)
        _, sample = node.emit(jax.tree.map(jnp.asarray, node.start(signal)), signal)
        return pool.source.combine(_for_each_node(sample, len(signal.labels)), signal)

    return jax.tree.map(jnp.asarray, pool.start(jnp.zeros(jax.eval_shape(record).shape)))
