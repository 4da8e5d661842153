"""Fits a state to the network that is to go on from it."""

import math
from collections.abc import Iterable, Mapping
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from jaxdelay._base import array_module, is_traced, refusing, replace
from jaxdelay.couplings import AbstractPlasticCoupling
from jaxdelay.monitors import source_of
from jaxdelay.network._bounds import confine
from jaxdelay.network._coupling_memory import CouplingMemory
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._memory import AbstractMemory, MissingPast, MonitorMemory, PopulationMemory
from jaxdelay.network._projection import Projection
from jaxdelay.network._sizes import past_rows, queue_shape
from jaxdelay.network._spike_memory import SpikeMemory, checksum
from jaxdelay.network._state import Fields, State
from jaxdelay.network._watches import Watch
from jaxdelay.synapses import reads_at_arrival

Memory = TypeVar("Memory", bound=AbstractMemory)


def fitted_state(net: AbstractNetwork, watches: Mapping[str, Watch], state: State) -> State:
    """`state` with exactly the pasts and memories that `net` uses."""
    if not isinstance(state, State):
        raise TypeError(f"`state` is a {type(state).__name__}. Pass `run.state` or `net.init()`.")
    expected = {
        f"{owner}.{variable}": (population.size,)
        for owner, population in net.populations.items()
        for variable in population.model.variables
    }
    found = {f"{o}.{v}": x.shape for o, items in state.variables.items() for v, x in items.items()}
    if found != expected:
        raise ValueError(
            f"`state` holds {found}, but the network needs {expected}. "
            "Use a state of this network, and `jax.vmap` for a batch of states."
        )
    state = _without_strays(net, state if state.dt == net.dt else _retimed(net, watches, state))
    past: Fields = {}
    for owner, variable in past_rows(net):
        known, size = state.past.get(owner, {}).get(variable), net.populations[owner].size
        past.setdefault(owner, {})[variable] = jnp.zeros((0, size)) if known is None else known
    return replace(state, past=past, memory=memories(net, watches, state.memory))


def with_wiring_noted(net: AbstractNetwork, state: State) -> State:
    """`state` for a run on the edges of `net`. What it keeps by edge must stem from the same."""
    variables, memory = dict(state.variables), dict(state.memory)
    for name, route in net._route_items:
        old: PyTree = memory.get(name)
        if (before := getattr(old, "wiring", None)) is None:
            continue
        before = before if is_traced(before) else np.asarray(before)
        now = net.projections[name].edges.topology.checksum
        if not is_traced(before) and before == now:
            continue
        is_other = (before >= 0) & (before != now)
        if not old.variables and (is_traced(is_other) or is_other):
            is_other = old.has_spikes & is_other
        variables[route.target] = refusing(
            variables[route.target],
            is_other,
            f"What `state` keeps for each edge of {name!r} belongs to other edges, or to another "
            "order of them. Keep their `sources` and `targets`, or start again from `net.init()`.",
        )
        memory[name] = replace(old, wiring=jnp.full_like(old.wiring, now))
    return replace(state, variables=variables, memory=memory)


def memories(
    net: AbstractNetwork, watches: Mapping[str, Watch], known: Mapping[str, AbstractMemory]
) -> dict[str, AbstractMemory]:
    """A memory for each part of `net` that needs one, which goes on from the `known` one if any."""

    def kept(owner: str, kind: type[Memory]) -> Memory | None:
        return memory if isinstance(memory := known.get(owner), kind) else None

    memory: dict[str, AbstractMemory] = {}
    for owner, population in net.populations.items():
        memory[owner] = PopulationMemory.start(population, kept(owner, PopulationMemory))
    for name, (onto, shape) in _queues(net).items():
        old, sources = kept(name, SpikeMemory), net.populations[net._routes[name].source].size
        memory[name] = SpikeMemory.start(net.projections[name], onto, shape, sources, old)
    for name in _plastic_couplings(net):
        memory[name] = CouplingMemory.start(net.projections[name], kept(name, CouplingMemory))
    if missing := kept(MissingPast.OWNER, MissingPast):
        memory[MissingPast.OWNER] = missing
    for name, watch in watches.items():
        owner = MonitorMemory.owner(name)
        memory[owner] = MonitorMemory.start(net.monitors[name], watch, kept(owner, MonitorMemory))
    return memory


def _queues(net: AbstractNetwork) -> dict[str, tuple[str, tuple[int, int]]]:
    return {
        name: (f"{route.target}.{route.feeds[0]}", queue_shape(net, name))
        for name, route in net._route_items
        if route.is_spiking
    }


def _plastic_couplings(net: AbstractNetwork) -> dict[str, int]:
    """The number of edges of each."""
    return {
        name: len(projection.edges.topology)
        for name, projection in net.projections.items()
        if isinstance(projection.coupling, AbstractPlasticCoupling)
    }


def _without_strays(net: AbstractNetwork, state: State) -> State:
    """Drops the memories of projections that `net` lacks, unless something would be lost."""
    queues, memory, variables = _queues(net), dict(state.memory), dict(state.variables)
    for name, old in state.memory.items():
        if name in net.projections and "weight" in old.variables:
            target = net._routes[name].target
            variables[target] = _if_kept(variables[target], name, net.projections[name], old)
        if isinstance(old, CouplingMemory):
            counts = _plastic_couplings(net)
            if counts.get(name) != old.values["weight"].shape[-1]:
                _check_none_unlearns(net, state, name, counts)
        if not isinstance(old, SpikeMemory):
            continue
        if name in queues:
            onto, (_, columns) = queues[name]
            if old.layout == (onto, columns, reads_at_arrival(net.projections[name].coupling)):
                continue
        if "weight" in old.synapses:
            _check_none_unlearns(net, state, name, queues)
        target = old.onto.partition(".")[0]
        variables[target] = refusing(
            variables[target],
            memory.pop(name).has_spikes,  # type: ignore[attr-defined]
            f"The spikes in flight in `state` belong to another projection named {name!r}, and "
            "would be lost. Keep its name, its target and its kind of synapse, with `weights=0` "
            "to silence it, or start again from `net.init()`. Plastic synapses are of one kind "
            "with `Static(at_arrival=True)`.",
        )
    return replace(state, variables=variables, memory=memory)


def _if_kept(values: PyTree, name: str, projection: Projection, old: PyTree) -> PyTree:
    """`values`, unless a projection that no longer learns would fall back to its first weights."""
    if getattr(projection.coupling, "learns", False) or old.first_weights is None:
        return values
    xp = array_module(projection.edges.weights, old)
    sums = old.first_weights, *map(checksum, (projection.edges.weights, old.variables["weight"]))
    first, given, learnt = map(xp.asarray, sums)
    return refusing(
        values,
        (given != learnt) & (first == given),
        f"{name!r} no longer learns, so the weights that it has learnt in `state` would be lost. "
        f"Give them to the network: `net.set({{'{name}.weights': state['{name}.weight']}})`.",
    )


def _check_none_unlearns(
    net: AbstractNetwork, state: State, name: str, others: Iterable[str]
) -> None:
    """The weights of `name` fit no projection, so none of the `others` may start afresh."""
    unknown = [other for other in others if other == name or other not in state.memory]
    if any(getattr(net.projections[other].coupling, "learns", False) for other in unknown):
        raise ValueError(
            f"The weights that {name!r} has learnt in `state` belong to another projection "
            "than the network has. Keep its name, its target and its edges, or start again "
            "from `net.init()`."
        )


def _retimed(net: AbstractNetwork, watches: Mapping[str, Watch], state: State) -> State:
    """`state` at the same time, with its past resampled and its memories in the new steps."""
    if is_traced(state.step):
        raise ValueError(
            f"`state` was made with dt = {state.dt:g} ms, and its traced clock cannot move to "
            f"{net.dt:g} ms. Change `dt` outside `jit`, `vmap` and `scan`."
        )
    ratio, time = state.dt / net.dt, float(state.time)
    step = math.floor(time / net.dt + 1e-6)
    origin = time - step * net.dt if time / net.dt - step > 1e-6 else 0.0
    if origin and any(population.stimuli for population in net.populations.values()):
        raise ValueError(
            f"The time is {time:g} ms, which is no multiple of the new dt of {net.dt:g} ms, so "
            "stimuli would shift. Change `dt` at a time that is a multiple of it."
        )
    past: Fields = {}
    for (owner, variable), rows in past_rows(net).items():
        if variable in state.past.get(owner, {}):
            model = net.populations[owner].model
            # An input has no present value between runs, and its last one stands in.
            known = state.past[owner][variable]
            known = jnp.concatenate([known, state.variables[owner].get(variable, known[-1])[None]])
            known = jnp.unwrap(known, axis=0) if variable in model.phases else known
            past.setdefault(owner, {})[variable] = confine(
                model, variable, _resample(known, rows, ratio)
            )
    memory = {owner: memory.retimed(ratio) for owner, memory in state.memory.items()}
    for name, watch in watches.items():
        monitor, kept = net.monitors[name], memory.get(owner := MonitorMemory.owner(name))
        if isinstance(kept, MonitorMemory) and kept.belongs_to(monitor, watch):
            source = source_of(monitor)
            nodes = source.retimed(kept.nodes, ratio)
            if nodes is None and step % watch.emit_steps:
                raise ValueError(
                    f"At {time:g} ms, monitor {name!r} is within a period, and its memory may "
                    "count steps. Change `dt` at the end of a period, or define its `retimed`."
                )
            memory[owner] = kept if nodes is None else replace(kept, nodes=nodes)
    return replace(
        state,
        past=past,
        step=np.int64(step),
        dt=net.dt,
        memory=memory,
        _origin=origin,
        _epoch=state._epoch + 1,
    )


def _resample(known: Array, rows: int, ratio: float) -> Array:
    """Up to `rows` values before the last, at the new spacing. Two spare rows may be made up."""
    last = len(known) - 1
    ages = np.arange(min(rows, math.floor(last * ratio) + 2), 0, -1) / ratio
    places = np.maximum(last - ages, 0)
    before = np.floor(places).astype(int)
    share = jnp.asarray(places - before)[:, None]
    return (1 - share) * known[before] + share * known[np.minimum(before + 1, last)]
