"""A network, rearranged for running."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, final

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.delays._events import Events
from jaxdelay.delays._lags import Lags
from jaxdelay.engines._incoming import Incoming
from jaxdelay.engines._link import Link, SpikeLink, Taps
from jaxdelay.engines._nodewise import Nodewise
from jaxdelay.monitors import AbstractPool
from jaxdelay.network import Network, Watch
from jaxdelay.noise import normal, uniform
from jaxdelay.solvers import AbstractSolver
from jaxdelay.synapses import reads_at_arrival


class _Weights(eqx.Module):
    values: Array


class Parts(NamedTuple):
    """The parameters that a step reads, by the name of their owner.

    Attributes:
        strengths: The summed weight into each target of a coupling, or each synapse's own.
        stimuli: The weight of each node in a stimulus.
    """

    models: dict[str, Nodewise]
    noise: dict[str, dict[str, Nodewise]]
    couplings: dict[str, Nodewise]
    strengths: dict[str, Nodewise]
    stimuli: dict[str, Nodewise]
    monitors: dict[str, Nodewise]
    synapses: dict[str, Nodewise]


@final
@dataclasses.dataclass(frozen=True)
class Plan:
    """What an engine needs to know about a network.

    Attributes:
        stimuli: The population of each stimulus, and what it goes onto.
        spiking: The populations that spike.
        draws: The distribution behind each random variable of each population.
    """

    dt: float
    solver: AbstractSolver
    links: dict[str, Link]
    stimuli: dict[str, tuple[str, str]]
    watches: dict[str, Watch]
    parts: Parts
    taps: dict[str, Taps]
    spiking: tuple[str, ...]
    spike_links: dict[str, SpikeLink]
    events: dict[str, Events]
    draws: dict[tuple[str, str], Callable[..., Array]]

    @classmethod
    def of(cls, net: Network, lags: Mapping[str, Lags], events: dict[str, Events]) -> "Plan":
        """The plan of `net`, whose delays have been turned into `lags` and `events`."""
        parts = Parts({}, {}, {}, {}, {}, {}, {})
        stimuli, links, taps, watches = {}, {}, {}, net._watches()
        spike_links: dict[str, SpikeLink] = {}
        draws: dict[tuple[str, str], Callable[..., Array]] = {}
        for owner, population in sorted(net.populations.items()):
            size, kinds = population.size, population._noise_by_variable()
            parts.models[owner] = Nodewise(population.model, size)
            parts.noise[owner] = {v: Nodewise(kind, size) for v, kind in kinds.items()}
            draws |= {(owner, v): uniform if k.is_uniform else normal for v, k in kinds.items()}
            if getattr(population.model, "is_random", False):
                draws[owner, "spikes"] = uniform
            for name, stimulus in sorted(population.stimuli.items()):
                stimuli[name] = owner, str(stimulus.onto)
                parts.stimuli[name] = _per_node(stimulus.weights, size)
        for name, route in net._routes.items():
            projection, size = net.projections[name], net.populations[route.target].size
            if route.is_spiking:
                spike_links[name] = _spike_link(name, net, parts)
                continue
            edges, (steps, fractions) = projection.edges, lags[name]
            parts.couplings[name] = Nodewise(projection.coupling, size)
            links[name] = Link.of(route, edges.topology, parts.couplings[name])
            shares = [1.0] if fractions is None else [1 - fractions, fractions]
            taps[name] = Taps(steps, jnp.stack([edges.weights * share for share in shares]))
            strength = jnp.zeros(size)
            if any(links[name].constants):
                incoming = Incoming(edges.targets, size)
                strength = incoming.sum(incoming.arrange(edges.weights, pad_with_zeros=True))
            parts.strengths[name] = _per_node(strength, size)
        for name, watch in watches.items():
            monitor = net.monitors[name]
            source = monitor.source if isinstance(monitor, AbstractPool) else monitor
            parts.monitors[name] = Nodewise(source, len(watch.signal.labels))
        spiking = tuple(owner for owner in parts.models if net.populations[owner]._is_spiking)
        return cls(
            net.dt,
            net.solver,
            links,
            stimuli,
            watches,
            parts,
            taps,
            spiking,
            spike_links,
            events,
            draws,
        )

    @property
    def exchanges(self) -> tuple[float, ...]:
        """How far into a step the coupling is evaluated, each time that it is."""
        has_stages = self.links and len(self.spiking) < len(self.parts.models)
        return self.solver.fractions if has_stages and not self.solver.hold_coupling else (0.0,)

    @property
    def arrays(self) -> tuple[Any, ...]:
        """Everything in the plan that may be traced."""
        widths = {name: link.width for name, link in self.spike_links.items()}
        return self.parts, self.taps, self.events, widths

    def with_arrays(self, arrays: tuple[Any, ...]) -> "Plan":
        """The plan with other `arrays`."""
        parts, taps, events, widths = arrays
        links = {n: link._replace(width=widths.get(n)) for n, link in self.spike_links.items()}
        return dataclasses.replace(self, parts=parts, taps=taps, events=events, spike_links=links)

    def size(self, population: str) -> int:
        """The number of nodes in a population."""
        return self.parts.models[population].size


def _spike_link(name: str, net: Network, parts: Parts) -> SpikeLink:
    """It adds to `parts` what a synapse reads when a spike arrives."""
    edges, synapse = net.projections[name].edges, net.projections[name].coupling
    if reads_at_arrival(synapse):
        parts.synapses[name] = Nodewise(synapse, len(edges.topology))
        parts.strengths[name] = _per_node(edges.weights, len(edges.topology))
    width = synapse.gradient_width / net.dt
    return SpikeLink(net._routes[name], edges.topology, synapse.before_threshold, width)


def _per_node(values: Array | float, size: int) -> Nodewise:
    return Nodewise(_Weights(jnp.broadcast_to(values, (size,))), size)
