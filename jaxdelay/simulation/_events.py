"""Prepares spikes and noise for a run, on the host where they are concrete."""

import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxdelay._base import is_traced, on_host, replace
from jaxdelay.delays._events import Events, Groups, chunks, exactly_summable, round_delays
from jaxdelay.delays._lags import longest_lag, queue_slots
from jaxdelay.network import Network, Noise, Projection, State
from jaxdelay.neurons import Listed, SpikeTimes
from jaxdelay.noise import AbstractNoise
from jaxdelay.simulation._memo import remembered
from jaxdelay.synapses import reads_at_arrival


def prepare(net: Network, state: State) -> tuple[Network, dict[str, Events]]:
    """`net` as the engines take it, and the events of each spiking projection.

    Listed spikes are in steps, noise is sized for `dt`, and the events replace the edges' arrays.
    """
    populations, projections, events = dict(net.populations), dict(net.projections), {}
    for owner, population in net.populations.items():
        if isinstance(population.model, SpikeTimes):
            listed = _in_steps(owner, population.model._listed, population.size, state)
            model = replace(population.model, _listed=listed)
            populations[owner] = replace(population, model=model)
        elif population.noise is not None:
            noise = _sized(population.noise, net.dt)
            populations[owner] = replace(population, noise=noise)
    for name, route in net._routes.items():
        if route.is_spiking:
            projection = net.projections[name]
            sizes = net.populations[route.source].size, net.populations[route.target].size
            events[name] = _events(name, projection, *sizes, net.dt)
            edges = projection.edges._bare(has_weights=reads_at_arrival(projection.coupling))
            projections[name] = replace(projection, edges=edges)
    return replace(net, populations=populations, projections=projections), events


def _sized(noise: AbstractNoise | dict[str, AbstractNoise], dt: float) -> Noise:
    if isinstance(noise, dict):
        return {variable: kind._sized(dt) for variable, kind in noise.items()}
    return noise._sized(dt)


def _in_steps(owner: str, listed: Listed, size: int, state: State) -> Listed:
    times, indices = on_host(listed.times), on_host(listed.indices)
    if not is_traced(indices) and (is_bad := (indices >= size) | (indices % 1 != 0)).any():
        raise ValueError(
            f"The `indices` of {owner!r} include {indices[is_bad][0]:g}. "
            f"Number its {size} neurons with integers from 0 to {size - 1}."
        )
    xp: Any = jnp if is_traced(times) else np
    exact = (times - state._origin) / state.dt
    steps = xp.floor(exact * (1 + 4 * xp.finfo(exact.dtype).eps) + 1e-3)
    return Listed(xp.minimum(steps, 2**31 - 256).astype(np.int32), indices.astype(np.int32))


def _events(name: str, projection: Projection, sources: int, targets: int, dt: float) -> Events:
    edges, synapse = projection.edges, projection.coupling
    topology, by_edge = edges.topology, reads_at_arrival(synapse)
    columns = len(topology) if by_edge else targets
    slots = queue_slots(projection.max_delay, dt)
    if slots * columns >= 2**30:
        raise ValueError(
            f"The queue of {name!r} would have over 2**30 places. Lower `max_delay`, raise `dt`, "
            "or split the projection."
        )
    starts, order = topology.by_source(sources)

    def arranged(values: Any) -> Any:
        if order is None:
            return values
        return values[lax.optimization_barrier(order) if is_traced(values) else order]

    def places() -> Any:
        column = np.arange(columns, dtype=np.int32) if by_edge else topology.targets
        return arranged(_places(name, projection, column, columns, dt))

    def amounts() -> Any:
        if by_edge:
            return np.ones(len(topology), jnp.result_type(float))
        weights = edges.weights if is_traced(edges.weights) else np.asarray(edges.weights)
        return arranged(exactly_summable(weights, topology.targets, targets))

    def by_age() -> Groups:
        xp: Any = jnp if is_traced(timing) else np
        lags = xp.asarray(round_delays(edges.delays, dt), np.int32)
        return Groups.of(topology.sources * slots + lags, sources * slots)

    timing, remember = edges._timing, functools.partial(_remembered, topology.memo)
    settings = dt, columns, by_edge, synapse.before_threshold, projection.max_delay
    events = Events(
        starts,
        remember("places", timing, settings, places),
        remember("amounts", (edges.weights,), (columns, by_edge), amounts),
        arranged(edges.delays / dt) if is_traced(timing) else None,
    )
    # With more sources than edges, the groups would be larger than the queue that they index.
    if not by_edge or sources > columns:
        return events
    by_target = remember("by target", (), (targets,), lambda: Groups.of(topology.targets, targets))
    return events._replace(
        groups=(remember("by age", timing, (*settings, sources), by_age), by_target)
    )


def _remembered(memo: dict, name: str, arrays: tuple, settings: tuple, make: Any) -> Any:
    """What `make` gives, kept on the device for as long as it is asked for with the same arrays."""

    def on_device() -> Any:
        return make() if is_traced(arrays) else jax.block_until_ready(jax.device_put(make()))

    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return remembered(memo, name, arrays, (*settings, device), on_device)


def _places(name: str, projection: Projection, column: np.ndarray, columns: int, dt: float) -> Any:
    delays, least = projection.edges.delays, int(projection.coupling.before_threshold)
    most = longest_lag(projection.max_delay, dt)
    message = (
        f"A delay of {name!r} is negative, NaN or above its `max_delay` of "
        f"{projection.max_delay:g} ms"
        + (", or under the one step that `before_threshold` needs" if least else "")
        + ". Keep the delays in that range, or build the network with a larger `max_delay`."
    )

    def is_bad(delays: Any, steps: Any) -> Any:
        return ~((delays >= 0) & (steps >= least) & (steps <= most))

    if is_traced(delays):
        steps = round_delays(delays, dt)
        return (
            eqx.error_if(steps.astype(jnp.int32), is_bad(delays, steps), message) * columns + column
        )
    places = np.empty(len(column), np.int32)
    for part in chunks(len(column)):
        steps = round_delays(delays[part], dt)
        if is_bad(delays[part], steps).any():
            raise ValueError(message)
        places[part] = steps.astype(np.int32) * columns + column[part]
    return places
