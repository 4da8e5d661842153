"""A network with named ports."""

from collections.abc import Mapping
from typing import NamedTuple, final

import numpy as np
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from jaxdelay._base import Labels, unknown
from jaxdelay.modules._identifiers import chained, numbered, repeated
from jaxdelay.modules._pattern import as_indices
from jaxdelay.modules._selectors import selected
from jaxdelay.network import Network, find
from jaxdelay.neurons import sends_spikes, spike_targets
from jaxdelay.stimuli import node_indices

Ports = Mapping[str, str | tuple[str, ArrayLike]]


class Socket(NamedTuple):
    """The quantity behind some ports."""

    population: str
    quantity: str
    is_output: bool
    is_spiking: bool


@final
class Module:
    """A network with ports, through which `connect` joins it to others.

    Each kind of port is given as `{selector: name}` for a port on every node, in order, or as
    `{selector: (name, nodes)}` for some of the nodes.

    Args:
        network: Any network.
        inputs: Graded ports that add into an input, or into a variable's derivative.
        outputs: Graded ports that show a variable or a derived quantity.
        spike_inputs: Ports at which a spike makes a variable jump by the link's weight. If the name
            is that of a `neurons.SpikeTimes()` population, that fires the spike on.
        spike_outputs: Ports that send the spikes of a population.
    """

    def __init__(
        self,
        network: Network,
        *,
        inputs: Ports | None = None,
        outputs: Ports | None = None,
        spike_inputs: Ports | None = None,
        spike_outputs: Ports | None = None,
    ) -> None:
        if not isinstance(network, Network):
            raise TypeError(f"`network` is a {type(network).__name__}. Pass a `Network`.")
        self.network = network
        self._sockets: list[Socket] = []
        parts, nodes = [], []
        for argument, ports in (
            ("inputs", inputs),
            ("outputs", outputs),
            ("spike_inputs", spike_inputs),
            ("spike_outputs", spike_outputs),
        ):
            if not isinstance(ports, Mapping | None):
                raise TypeError(f"`{argument}` is {ports!r}. Pass `{{selector: name}}`.")
            for selector, where in (ports or {}).items():
                name: object
                chosen: PyTree
                name, chosen = (
                    where if isinstance(where, tuple) and len(where) == 2 else (where, None)
                )
                self._sockets.append(_socket(network, argument, name))
                labels = network.populations[owner := self._sockets[-1].population]._labels
                if chosen is None or labels != Labels(len(labels)):
                    chosen = node_indices(chosen, labels, owner)
                nodes.append(as_indices(f"The nodes of {selector!r}", chosen, len(labels)))
                parts.append(selected(selector))
                if len(parts[-1]) != len(nodes[-1]):
                    raise ValueError(
                        f"{selector!r} is {len(parts[-1])} ports, for {len(nodes[-1])} nodes of "
                        f"{name!r}. Give a port for each node, or pick nodes with `(name, nodes)`."
                    )
        self._ports = chained(parts)
        self._nodes = np.concatenate([np.zeros(0, int), *nodes])
        self._socket_of = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        if len(twice := repeated(numbered(self._ports)[0])):
            raise ValueError(f"The port {self._ports[twice[:1]]} is declared twice. Rename one.")

    def __repr__(self) -> str:
        return f"Module({len(self._ports)} ports: {self._ports})"


def _socket(network: Network, argument: str, name: object) -> Socket:
    if not isinstance(name, str):
        raise TypeError(f"`{argument}` has {name!r}. Pass a name, or the pair `(name, nodes)`.")
    choices: dict[str, tuple[str, ...]] = {}
    for owner, population in network.populations.items():
        model = population.model
        choices[owner] = {
            "inputs": (*model.inputs, *model.variables),
            "outputs": (*model.variables, *population._derived),
            "spike_inputs": spike_targets(model),
            "spike_outputs": ("spikes",) * sends_spikes(model),
        }[argument]
    kind = f"quantity for `{argument}`"
    if name in choices and argument.startswith("spike"):
        if not choices[name]:
            known = (f"{owner}.{item}" for owner, items in choices.items() for item in items)
            raise ValueError(f"{name!r} does not spike. {unknown(kind, name, known)}")
        name = f"{name}.{choices[name][0]}"
    return Socket(*find(kind, name, choices), "outputs" in argument, "spike" in argument)
