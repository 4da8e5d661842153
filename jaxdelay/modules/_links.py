"""Which modules the projections of a system join, and in how few steps."""

import math
from collections.abc import Mapping

import numpy as np

from jaxdelay._base import is_traced
from jaxdelay.couplings import Wire
from jaxdelay.delays._events import round_delays
from jaxdelay.delays._lags import split_delays
from jaxdelay.network import Network, Projection, Route
from jaxdelay.synapses import AbstractSynapse, reads_at_arrival


def module_of(population: str) -> str:
    """The module that a population of a system belongs to."""
    return population.partition("/")[0]


def is_system(net: Network) -> bool:
    """Whether a network is made of modules."""
    return all("/" in name for name in net.populations)


def modules_of(system: Network) -> list[str]:
    """The names of a system's modules."""
    if not is_system(system):
        raise ValueError("This network is not made of modules. Pass the result of `connect`.")
    return sorted(set(map(module_of, system.populations)))


def ends(route: Route) -> tuple[str, str]:
    """The modules of a projection's source and target."""
    return module_of(route.source), module_of(route.target)


def between(net: Network, homes: Mapping[str, object]) -> list[str]:
    """The projections that join modules with different homes."""
    return [
        name for name, route in net._routes.items() if len({homes[end] for end in ends(route)}) == 2
    ]


def is_link(projection: Projection) -> bool:
    """Whether a projection is of a kind that a pattern makes, and so can wait for an exchange."""
    kind = projection.coupling
    if isinstance(kind, AbstractSynapse):
        return kind.before_threshold and not reads_at_arrival(kind)
    return isinstance(kind, Wire) and projection.interpolation == "linear"


def least_lag(net: Network, name: str) -> float | None:
    """The fewest whole steps that a projection's links take, or `None` if that is traced."""
    delays = net.projections[name].edges.delays
    if is_traced(delays):
        return None
    if not len(delays):
        return math.inf
    least = np.min(delays, keepdims=True)
    if net._routes[name].is_spiking:
        return round_delays(least, net.dt).item()
    return split_delays(least, net.dt, "linear").steps.item()
