"""Reads and replaces a network's parameters by name."""

from collections.abc import Mapping
from typing import TypeVar

import equinox as eqx
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import (
    Labels,
    Module,
    as_numbers,
    by_label,
    is_traced,
    matrix_by_label,
    parameter_names,
    rechecked,
    replace,
    unknown,
    with_node_parameters,
)
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._field_checks import check_nothing_is_derived
from jaxdelay.network._names import find
from jaxdelay.network._population import Population, as_noise, as_stimulus, is_several
from jaxdelay.network._projection import Projection
from jaxdelay.network._soundness import check_values
from jaxdelay.network._surfaces import spread_over_surface
from jaxdelay.network._watches import in_order, watch
from jaxdelay.neurons import SpikeTimes
from jaxdelay.noise import AbstractNoise
from jaxdelay.synapses import AbstractSynapse

Net = TypeVar("Net", bound=AbstractNetwork)


def names(net: AbstractNetwork) -> dict[str, tuple[str, ...]]:
    """The parameters of each owner."""
    found = {}
    for owner, population in net.populations.items():
        noise = ("noise", *_noise_paths(population)) if population.model.variables else ()
        found[owner] = (*_fields(_holder(population.model)), *noise)
        found |= {name: _fields(stimulus) for name, stimulus in population.stimuli.items()}
    for owner, projection in net.projections.items():
        found[owner] = (*_fields(projection.coupling), *projection.edges._names(), "max_delay")
    return found | {name: x for name, item in net.monitors.items() if (x := _fields(item))}


def tunable_monitors(net: AbstractNetwork) -> dict[str, PyTree]:
    """The monitors that own parameters. The others may share a name with any part."""
    return {name: monitor for name, monitor in net.monitors.items() if _fields(monitor)}


def resolve(net: AbstractNetwork, name: str) -> tuple[str, str]:
    """The owner and own name of a parameter. Only populations and projections lend bare names."""
    return _resolve(net, names(net), name)


def _resolve(
    net: AbstractNetwork, known: Mapping[str, tuple[str, ...]], name: str
) -> tuple[str, str]:
    for owner, items in known.items():
        if str(name).startswith(f"{owner}.") and name[len(owner) + 1 :] in items:
            return owner, name[len(owner) + 1 :]
    lending = {o: known[o] for o in (*net.populations, *net.projections) if name in known[o]}
    if lending:
        return find("parameter", name, lending)
    full = [f"{owner}.{item}" for owner, items in known.items() for item in items]
    raise ValueError(unknown("parameter", name, [*full, "dt"]))


def get(net: AbstractNetwork, name: str) -> PyTree:
    """The value of a parameter."""
    owner, item = resolve(net, name)
    if owner in net.projections:
        projection = net.projections[owner]
        if item in projection.edges._names():
            return projection.edges._get(item)
        return projection.max_delay if item == "max_delay" else getattr(projection.coupling, item)
    if owner in net.populations:
        return _get_from_population(net.populations[owner], item)
    if owner in tunable_monitors(net):
        return getattr(net.monitors[owner], item)
    return next(
        getattr(p.stimuli[owner], item) for p in net.populations.values() if owner in p.stimuli
    )


def update(net: Net, values: Mapping[str, PyTree]) -> Net:
    """`net` with other values for some parameters."""
    changes: dict[str, dict[str, PyTree]] = {}
    known = names(net)
    for name, value in values.items():
        owner, item = _resolve(net, known, name)
        if item in changes.setdefault(owner, {}):
            raise ValueError(f"'{owner}.{item}' is set twice, under two names. Keep one of them.")
        changes[owner][item] = spread_over_surface(net, owner, item, value)

    populations, projections = dict(net.populations), dict(net.projections)
    monitors = dict(net.monitors)
    for owner, items in changes.items():
        if owner in projections:
            ends = net._routes[owner]
            targets, sources = (populations[x]._labels for x in (ends.target, ends.source))
            projections[owner] = _update_projection(projections[owner], items, targets, sources)
        elif owner in populations:
            populations[owner] = _update_population(populations[owner], items)
        elif owner in tunable_monitors(net):
            signal = watch(owner, monitors[owner], net.populations, net.projections, net.dt).signal
            monitors[owner] = _with_fields(monitors[owner], items | in_order(items, signal))
            watch(owner, monitors[owner], populations, projections, net.dt)
        else:
            host, population = next(
                pair for pair in populations.items() if owner in pair[1].stimuli
            )
            stimulus = _with_fields(population.stimuli[owner], by_label(items, population._labels))
            stimulus = as_stimulus(owner, stimulus, population.model, population._labels)
            populations[host] = replace(population, stimuli=population.stimuli | {owner: stimulus})
    for name, route in net._route_items:
        if name in changes or (not route.is_spiking and {route.source, route.target} & {*changes}):
            check_values(name, projections[name], route, populations)
    return replace(net, populations=populations, projections=projections, monitors=monitors)


def _fields(module: eqx.Module) -> tuple[str, ...]:
    """Numeric fields, and those that hold a module of their own, such as a neural network."""
    nested = [name for name, value in vars(module).items() if eqx.Module in type(value).__mro__]
    return tuple(name for name in (*parameter_names(module), *nested) if name[0] != "_")


def _holder(model: eqx.Module) -> eqx.Module:
    """What holds a model's parameters. Those of `SpikeTimes` belong to spikes, not to nodes."""
    return model._listed if isinstance(model, SpikeTimes) else model


def _with_spikes(model: SpikeTimes, items: Mapping[str, PyTree]) -> SpikeTimes:
    """If all spikes come from one neuron, new `times` of any number do so too."""
    times, indices = items.get("times", model._listed.times), model._listed.indices
    if not is_traced(indices) and len(neurons := np.unique(indices)) == 1:
        indices = np.full(np.shape(times), neurons[0])
    return SpikeTimes(times, items.get("indices", indices))


def _with_fields(module: Module, items: Mapping[str, PyTree]) -> Module:
    check_nothing_is_derived(module, items)
    numeric = parameter_names(module)
    checked = {name: as_numbers(name, v) if name in numeric else v for name, v in items.items()}
    return rechecked(replace(module, **checked))


def _noise_paths(population: Population) -> dict[str, tuple[str | None, str]]:
    """The variable and field behind names such as `noise.tau`, `noise.x` and `noise.x.tau`."""
    noise = population.noise
    kinds: Mapping[PyTree, AbstractNoise] = (
        {None: noise} if isinstance(noise, AbstractNoise) else noise or {}
    )
    paths = {}
    for variable, kind in kinds.items():
        for field in _fields(kind):
            parts = filter(None, ("noise", variable, None if field == "sigma" else field))
            paths[".".join(parts)] = variable, field
    return {name: path for name, path in paths.items() if name != "noise"}


def _get_from_population(population: Population, item: str) -> PyTree:
    noise: PyTree = population.noise
    if item == "noise":
        if isinstance(noise, dict):
            return {variable: kind.sigma for variable, kind in noise.items()}
        return as_numbers("noise", 0.0) if noise is None else noise.sigma
    if item in (paths := _noise_paths(population)):
        variable, field = paths[item]
        return getattr(noise if variable is None else noise[variable], field)
    return getattr(_holder(population.model), item)


def _update_population(population: Population, items: dict[str, PyTree]) -> Population:
    model, noise, items = population.model, population.noise, by_label(items, population._labels)
    of_noise = {item: x for item, x in items.items() if item.partition(".")[0] == "noise"}
    if of_model := {item: x for item, x in items.items() if item not in of_noise}:
        if isinstance(model, SpikeTimes):
            model = _with_spikes(model, of_model)
        else:
            model = with_node_parameters(_with_fields(model, of_model), population.size)
    if of_noise:
        noise = as_noise(_updated_noise(population, of_noise), model, population.size)
    return replace(population, model=model, noise=noise)


def _updated_noise(population: Population, items: dict[str, PyTree]) -> PyTree:
    noise: PyTree = population.noise
    if "noise" in items:
        noise = _with_sigma(noise, items["noise"])
    for item, (variable, field) in _noise_paths(population).items():
        if item in items:
            kind = _with_fields(noise[variable] if variable else noise, {field: items[item]})
            noise = noise | {variable: kind} if variable else kind
    return noise


def _with_sigma(noise: PyTree, sigma: PyTree) -> PyTree:
    """Plain numbers change the strength of noise, and keep its kind and its variables."""
    if noise is None or sigma is None or isinstance(sigma, AbstractNoise) or is_several(sigma):
        return sigma
    if isinstance(sigma, Mapping):
        kinds = noise if isinstance(noise, dict) else dict.fromkeys(sigma, noise)
        return {name: _with_sigma(kinds.get(name), value) for name, value in sigma.items()}
    if isinstance(noise, dict):
        return {name: _with_sigma(kind, sigma) for name, kind in noise.items()}
    return replace(noise, sigma=sigma)


def _update_projection(
    projection: Projection, items: dict[str, PyTree], targets: Labels, sources: Labels
) -> Projection:
    if "delays" in items and "lengths" in items:
        raise ValueError("`delays` follow from `lengths`. Set only one of the two.")
    edges = projection.edges
    for item in ("weights", "lengths", "speed", "delays"):
        if item in items and item in edges._names():
            edges = edges._set(item, matrix_by_label(items.pop(item), targets, sources))
    if edges is not projection.edges or "max_delay" in items:
        projection = projection._with_edges(edges, items.pop("max_delay", None))
    if not isinstance(projection.coupling, AbstractSynapse):
        items = by_label(items, targets)
    coupling = _with_fields(projection.coupling, items)
    return replace(projection, coupling=coupling)._checked(targets)
