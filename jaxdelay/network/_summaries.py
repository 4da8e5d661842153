"""What a network prints as."""

import equinox as eqx

from jaxdelay._base import Summary, counted, parameter_names, value_range
from jaxdelay.network._description import AbstractNetwork

_MOST_PARAMETERS = 4


def of_network(net: AbstractNetwork) -> Summary:
    """A row for each population, stimulus, projection and monitor."""
    rows = []
    for name, population in net.populations.items():
        size = counted(population.size, "neuron" if population._is_spiking else "node")
        kinds = population._noise_by_variable().items()
        noise = "".join(f", noise {value_range(kind.sigma)} on {v}" for v, kind in kinds)
        rows.append(("population", name, f"{size}, {_part(population.model)}{noise}"))
        for title, stimulus in population.stimuli.items():
            onto = f"{type(stimulus).__name__} onto {name}.{stimulus.onto}"
            rows.append(("stimulus", title, onto))
    for name, projection in net.projections.items():
        edges = projection.edges
        words = (
            f"{projection.source} -> {projection.target}, {counted(len(edges.topology), 'edge')}, "
            f"delays {value_range(edges.delays, 'ms')}, {_part(projection.coupling)}"
        )
        rows.append(("projection", name, words))
    for name, watch in net._watches().items():
        words = (
            f"{type(net.monitors[name]).__name__} of {watch.owner}.{watch.quantity} "
            f"every {watch.cadence.steps * net.dt / watch.cadence.records:g} ms"
        )
        rows.append(("monitor", name, words))
    return Summary(f"Network with dt = {net.dt:g} ms and {type(net.solver).__name__}", rows)


def _part(part: eqx.Module) -> str:
    names = [name for name in parameter_names(part) if name[0] != "_"]
    shown = [f"{name}={value_range(getattr(part, name))}" for name in names[:_MOST_PARAMETERS]]
    return f"{type(part).__name__}({', '.join(shown + ['...'] * (len(names) > len(shown)))})"
