"""What networks and states print as."""

from typing import TYPE_CHECKING, Any

from jaxdelay._base import Summary, counted, is_traced, parameter_names, value_range

if TYPE_CHECKING:
    from jaxdelay.network._network import Network
    from jaxdelay.network._state import State

_MOST_PARAMETERS = 4


def of_network(net: "Network") -> Summary:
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
            f"every {watch.record_steps * net.dt:g} ms"
        )
        rows.append(("monitor", name, words))
    return Summary(f"Network with dt = {net.dt:g} ms and {type(net.solver).__name__}", rows)


def of_state(state: "State") -> Summary:
    """A row for each variable."""
    rows = []
    for owner, variables in (state.variables | state._synapses).items():
        for variable, values in variables.items():
            past = state.past.get(owner, {}).get(variable)
            reach = "" if past is None else f"{past.shape[-2] * state.dt:g} ms of past"
            rows.append(
                (f"{owner}.{variable}", str(list(values.shape)), value_range(values), reach)
            )
    return Summary(f"State at {time_of(state)}", rows)


def time_of(state: "State") -> str:
    """The time of a state, or of a batch of them, in words."""
    if is_traced(state.step):
        return "a traced time"
    return value_range(state.time, "ms") if state.time.ndim else f"{state.time:.10g} ms"


def _part(part: Any) -> str:
    names = [name for name in parameter_names(part) if name[0] != "_"]
    shown = [f"{name}={value_range(getattr(part, name))}" for name in names[:_MOST_PARAMETERS]]
    return f"{type(part).__name__}({', '.join(shown + ['...'] * (len(names) > len(shown)))})"
