"""Joins modules into one network."""

from collections.abc import Iterator, Mapping
from typing import Any, final

import numpy as np

from jaxdelay._base import parameter_names, replace
from jaxdelay.couplings import Wire
from jaxdelay.modules._identifiers import Identifiers, chained, numbered, positions, repeated
from jaxdelay.modules._module import Module
from jaxdelay.modules._pattern import Pattern, check_apart
from jaxdelay.modules._selectors import has_wildcards, matches, selected
from jaxdelay.monitors import AbstractPool, Monitor, PortMonitor, Spikes
from jaxdelay.network import Edges, Network, Projection, by_name
from jaxdelay.synapses import Static


def connect(
    modules: Mapping[str, Module],
    patterns: Mapping[str, Pattern] | None = None,
    monitors: Mapping[str, Monitor] | None = None,
) -> Network:
    """The system of some modules, as an ordinary network.

    What a module calls `name` is `"module/name"` there. A pattern becomes a projection of the same
    name or, if it joins several pairs of quantities, projections `"name/0"`, `"name/1"`, ... in the
    order of their first links.

    Args:
        modules: The modules by name. They share one `dt` and one solver.
        patterns: The wiring by name.
        monitors: What to record, in place of the modules' own monitors. A monitor's variable may be
            a selector of ports.
    """
    modules = by_name("modules", modules, Module)
    patterns = by_name("patterns", patterns or {}, Pattern)
    if not modules:
        raise ValueError("`modules` is empty. Pass at least one `Module`.")
    for name in (*modules, *patterns):
        if not name or set(name) & set("/."):
            raise ValueError(f"The name {name!r} is empty or has a '/' or a '.'. Choose another.")
    networks = {name: module.network for name, module in modules.items()}
    dt = _shared("dt", networks)
    with_rates = {
        name: net
        for name, net in networks.items()
        if not all(population._is_spiking for population in net.populations.values())
    }
    solver = _shared("solver", with_rates or dict(list(networks.items())[:1]))

    populations, projections, own = {}, {}, {}
    for module, net in networks.items():
        for name, population in net.populations.items():
            stimuli = {f"{module}/{key}": item for key, item in population.stimuli.items()}
            populations[f"{module}/{name}"] = replace(population, stimuli=stimuli)
        for name, item in net.projections.items():
            ends = {"source": f"{module}/{item.source}", "target": f"{module}/{item.target}"}
            projections[f"{module}/{name}"] = replace(item, **ends)
        for name, watch in net._watches().items():
            variable = f"{module}/{watch.owner}.{watch.quantity}"
            own[f"{module}/{name}"] = _watching(net.monitors[name], variable)

    board = _Board(modules)
    for name, projection in board.projections(patterns, dt):
        if name in projections:
            raise ValueError(f"Two parts of the system are named {name!r}. Rename the pattern.")
        projections[name] = projection
    if monitors is not None:
        named = by_name("monitors", monitors, Monitor)
        own = {name: board.monitor(name, monitor) for name, monitor in named.items()}
    return Network(populations, projections, own, dt=dt, solver=solver)


def _shared(setting: str, networks: Mapping[str, Network]) -> Any:
    values = {name: getattr(net, setting) for name, net in networks.items()}
    first, *others = values.values()
    if any(other != first for other in others):
        raise ValueError(f"The modules differ in `{setting}`: {values}. Give them all the same.")
    return first


def _watching(monitor: Monitor, variable: str) -> Monitor:
    if isinstance(monitor, AbstractPool):
        return replace(monitor, source=_watching(monitor.source, variable))
    return replace(monitor, variable=variable)


@final
class _Board:
    """The ports of all modules, each with its socket and node."""

    def __init__(self, modules: Mapping[str, Module]) -> None:
        self._modules = modules
        listed = [(name, socket) for name, item in modules.items() for socket in item._sockets]
        distinct = {pair: index for index, pair in enumerate(dict.fromkeys(listed))}
        self._sockets = list(distinct)
        self._ports = chained([module._ports for module in modules.values()])
        self._nodes = np.concatenate([module._nodes for module in modules.values()])
        self._socket_of = np.concatenate(
            [
                np.array([distinct[name, socket] for socket in item._sockets], int)[item._socket_of]
                for name, item in modules.items()
            ]
        )
        if len(twice := repeated(numbered(self._ports)[0])):
            owners = " and ".join(repr(self._sockets[k][0]) for k in self._socket_of[twice])
            raise ValueError(
                f"The port {self._ports[twice[:1]]} belongs to {owners}. "
                "Start each module's ports with a name of its own."
            )

    def projections(
        self, patterns: dict[str, Pattern], dt: float
    ) -> Iterator[tuple[str, Projection]]:
        """Checks the wiring, and gives the projections with their names."""
        check_apart({repr(name): pattern for name, pattern in patterns.items()})
        claimed: dict[tuple[str, str], tuple[str, str]] = {}
        for name, pattern in patterns.items():
            sources = self._find(name, pattern._sources)
            targets = self._find(name, pattern._targets)
            delays = np.where(np.isnan(pattern._delays), dt, pattern._delays)
            if (is_short := delays < dt * (1 - 1e-6)).any():
                raise ValueError(
                    f"In {name!r}, {pattern._link(is_short)} takes {delays[is_short][0]:g} ms. "
                    f"A link needs at least one step: {dt:g} ms."
                )
            pairs = self._socket_of[sources] * len(self._sockets) + self._socket_of[targets]
            firsts = np.sort(np.unique(pairs, return_index=True)[1])
            for index, first in enumerate(firsts):
                start, end = divmod(int(pairs[first]), len(self._sockets))
                link, rows = pattern._link([first]), pairs == pairs[first]
                if fault := self._fault(start, end):
                    raise ValueError(f"In {name!r}, {link} {fault}")
                way = self._sockets[start][0], self._sockets[end][0]
                if (before := claimed.setdefault(way, (name, link)))[0] != name:
                    raise ValueError(
                        f"Two patterns run from {way[0]!r} to {way[1]!r}: {before[0]!r} with "
                        f"{before[1]}, and {name!r} with {link}. Keep one, or join them with `+`."
                    )
                nodes = self._nodes[sources[rows]], self._nodes[targets[rows]]
                edges = Edges(*nodes, pattern._weights[rows], np.maximum(delays[rows], dt))
                projection = self._projection(start, end, edges)
                yield name if len(firsts) == 1 else f"{name}/{index}", projection

    def monitor(self, name: str, monitor: Monitor) -> Monitor:
        """`monitor`, on the nodes behind its ports if its variable is a selector."""
        if isinstance(monitor, AbstractPool):
            return replace(monitor, source=self.monitor(name, monitor.source))
        if not monitor.variable.startswith(("/", "[", "(")):
            return monitor
        selector = monitor.variable.removesuffix(".spikes")
        ports = selected(selector, wildcards=True)
        rows = matches(selector, self._ports) if has_wildcards(ports) else self._find(name, ports)
        if len(sockets := np.unique(self._socket_of[rows])) != 1:
            raise ValueError(
                f"The ports {selector!r} of {name!r} belong to {len(sockets)} quantities. "
                "Select ports of exactly one, and use a monitor for each."
            )
        module, socket = self._sockets[sockets[0]]
        population = self._modules[module].network.populations[socket.population]
        shown = ("spikes",) if socket.is_spiking else population.model.inputs
        variable, nodes = self._name(sockets[0]), self._nodes[rows]
        if not socket.is_output and socket.quantity not in shown:
            raise ValueError(
                f"The ports {selector!r} of {name!r} act on {variable!r} and keep no value of "
                "their own. Monitor the ports that feed them."
            )
        if isinstance(monitor, Spikes):
            if not socket.is_spiking or not np.array_equal(nodes, np.arange(population.size)):
                raise ValueError(
                    f"`Spikes` records whole populations that spike, which {selector!r} is not. "
                    "Use `Sample`, which gives the count at each port and step."
                )
            return replace(monitor, variable=variable)
        if any(np.ndim(getattr(monitor, field)) == 1 for field in parameter_names(monitor)):
            raise ValueError(f"{name!r} watches ports, so give each of its parameters one value.")
        labels = tuple(self._ports[rows].printed())
        return PortMonitor(
            variable, monitor.period, monitor=monitor, nodes=tuple(nodes.tolist()), ports=labels
        )

    def _find(self, name: str, ports: Identifiers) -> np.ndarray:
        rows = positions(ports, self._ports)
        if (rows < 0).any():
            raise ValueError(
                f"{name!r} uses {ports[rows < 0]}, which no module has. "
                "Check the spelling, and the ports given to `Module`."
            )
        return rows

    def _fault(self, start: int, end: int) -> str | None:
        (sender, source), (receiver, target) = self._sockets[start], self._sockets[end]
        if not source.is_output:
            return "starts at an input. A link runs from an output to an input."
        if target.is_output:
            return "ends at an output. A link runs from an output to an input."
        if sender == receiver:
            return f"stays within {sender!r}. Use a projection in that module's network."
        if source.is_spiking != target.is_spiking:
            kinds = ["spiking" if socket.is_spiking else "graded" for socket in (source, target)]
            return f"joins a {kinds[0]} port to a {kinds[1]} one. Link ports of the same kind."
        return None

    def _name(self, index: int) -> str:
        module, socket = self._sockets[index]
        return f"{module}/{socket.population}.{socket.quantity}"

    def _projection(self, start: int, end: int, edges: Edges) -> Projection:
        source, target = self._name(start), self._name(end)
        if self._sockets[start][1].is_spiking:
            synapse = Static(before_threshold=True)
            return Projection(source.removesuffix(".spikes"), target, edges, synapse)
        return Projection(source, target, edges, Wire())
