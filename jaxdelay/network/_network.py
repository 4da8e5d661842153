"""The description of a whole network."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, final

import jax
import numpy as np
from jaxtyping import PRNGKeyArray, PyTree
from numpy.typing import ArrayLike

from jaxdelay._base import (
    array_module,
    as_numbers,
    as_time,
    is_traced,
    replace,
    summarised,
    unknown,
)
from jaxdelay.connectome import Connectome, Surface
from jaxdelay.couplings import Coupling
from jaxdelay.models import AbstractModel
from jaxdelay.monitors import Monitor, Sample, Spikes
from jaxdelay.network import _parameters as parameters
from jaxdelay.network._code import code_of
from jaxdelay.network._delays import Interpolation
from jaxdelay.network._description import AbstractNetwork
from jaxdelay.network._edges import Edges
from jaxdelay.network._field_checks import check_defaults
from jaxdelay.network._initial import initial_state
from jaxdelay.network._population import Population
from jaxdelay.network._projection import Projection
from jaxdelay.network._routes import route
from jaxdelay.network._soundness import check_can_be_silenced, check_projection
from jaxdelay.network._state import State
from jaxdelay.network._summaries import of_network
from jaxdelay.network._surfaces import (
    RegionMap,
    leads_down,
    local_edges,
    region_projections,
    region_relay,
)
from jaxdelay.network._watches import without_labels
from jaxdelay.neurons import sends_spikes
from jaxdelay.solvers import AbstractSolver, Heun
from jaxdelay.stimuli import AbstractStimulus, Nodes, node_indices
from jaxdelay.synapses import AbstractSynapse


@final
class Network(AbstractNetwork):
    """Populations, the projections between them, and what to record. It is an immutable pytree.

    Args:
        populations: The populations by name.
        projections: The projections by name.
        monitors: The monitors by name. By default every variable is sampled at every step, under
            its own name, and spikes under `"spikes"`; pass `{}` to record nothing.
        dt: The step in ms. By default it is the least `default_dt` of the models, which is 0.1 ms
            unless one needs less.
        solver: By default `solvers.Heun()`.
    """

    def __init__(
        self,
        populations: Mapping[str, Population],
        projections: Mapping[str, Projection] | None = None,
        monitors: Mapping[str, Monitor] | None = None,
        *,
        dt: float | None = None,
        solver: AbstractSolver | None = None,
    ) -> None:
        self._runner = None
        self.solver = Heun() if solver is None else solver
        if not isinstance(self.solver, AbstractSolver):
            raise TypeError(f"`solver` is {solver!r}. Pass an instance such as `solvers.Heun()`.")
        self.populations = by_name("populations", populations, Population)
        if not populations:
            raise ValueError("`populations` is empty. Pass at least one `Population`.")
        asked = min(population.model.default_dt for population in populations.values())
        self.dt = as_time("dt", asked if dt is None else dt)
        projections = by_name("projections", projections or {}, Projection)
        routes = {name: route(name, item, populations) for name, item in projections.items()}
        self._route_items = tuple(sorted(routes.items()))
        self.projections = {
            name: item._checked(populations[routes[name].target]._labels)
            for name, item in projections.items()
        }
        for name, item in self.projections.items():
            check_projection(name, item, routes[name], populations)
        monitors = _every_variable(populations) if monitors is None else monitors
        self.monitors = by_name("monitors", monitors, Monitor)
        for name, watch in self._watches().items():
            check_defaults(self.monitors[name])
            self.monitors[name] = without_labels(self.monitors[name], watch.signal)

    def __check_init__(self) -> None:
        stimuli = [name for population in self.populations.values() for name in population.stimuli]
        owners = [*self.populations, *self.projections, *stimuli]
        for name, count in Counter([*owners, *parameters.tunable_monitors(self)]).items():
            if count > 1:
                raise ValueError(f"Two parts of the network are named {name!r}. Rename one.")
        for name in owners:
            if "." in name:
                raise ValueError(f"The name {name!r} has a dot, which separates names. Remove it.")

    @classmethod
    def from_connectome(
        cls,
        connectome: Connectome,
        model: AbstractModel,
        coupling: Coupling | AbstractSynapse,
        *,
        speed: ArrayLike = 3.0,
        delays: ArrayLike | None = None,
        weight_scale: float = 1.0,
        noise: PyTree = None,
        dt: float | None = None,
        monitors: Mapping[str, Monitor] | None = None,
        solver: AbstractSolver | None = None,
        interpolation: Interpolation = "linear",
        max_delay: float | None = None,
        stimuli: Mapping[str, AbstractStimulus] | AbstractStimulus | None = None,
        dense: bool = False,
    ) -> "Network":
        """A population named `nodes`, joined to itself by a projection named `edges`.

        `speed` is in mm/ms, as one value or one for each edge. `delays`, in ms, take the place of
        the connectome's lengths. `weight_scale` multiplies its weights, such as by the mV of one
        synapse. `dense=True` makes an edge of every pair of nodes, so that zero weights can be set
        or fitted. With a synapse for the `coupling`, only `"spikes"` are recorded by default. The
        other arguments are those of `Population`, `Projection` and `Network`.
        """
        if delays is not None and isinstance(connectome, Connectome) and connectome.lengths is None:
            edges = Edges.from_connectome(Connectome(connectome.weights, 0.0), speed, dense=dense)
        else:
            edges = Edges.from_connectome(connectome, speed, dense=dense)
        if delays is not None:
            edges = edges._set("delays", delays)
        if is_traced(weight_scale) or np.any(weight_scale != 1):
            edges = edges._set("weights", edges.weights * as_numbers("weight_scale", weight_scale))
        if monitors is None and isinstance(coupling, AbstractSynapse):
            monitors = {"spikes": Spikes("nodes")}
        nodes = Population(
            model,
            connectome.size,
            noise=noise,
            stimuli=stimuli,
            labels=connectome.labels if connectome.has_labels else None,
        )
        projection = Projection(
            "nodes", "nodes", edges, coupling, interpolation=interpolation, max_delay=max_delay
        )
        return cls({"nodes": nodes}, {"edges": projection}, monitors, dt=dt, solver=solver)

    @classmethod
    def from_surface(
        cls,
        connectome: Connectome,
        surface: Surface,
        model: AbstractModel,
        coupling: Coupling,
        *,
        local: Connectome | Edges | None = None,
        local_coupling: Coupling | None = None,
        speed: ArrayLike = 3.0,
        noise: PyTree = None,
        dt: float | None = None,
        monitors: Mapping[str, Monitor] | None = None,
        solver: AbstractSolver | None = None,
        interpolation: Interpolation = "linear",
        max_delay: float | None = None,
        stimuli: Mapping[str, AbstractStimulus] | AbstractStimulus | None = None,
    ) -> "Network":
        """A cortex whose vertices hear their neighbours, and over the tracts the regions' means.

        The population `nodes` has the vertices, and then one node for each region that has none.
        The tracts are the projection `edges`, between the relays of the population `regions`. A
        parameter, noise or stimulus may have a value for each region in place of each node.

        Args:
            local: The projection of that name, such as `surface.local_connectome(cutoff, kernel)`
                or a sparse matrix, with no delay. `Edges` may have delays.
            local_coupling: Its coupling, by default that of the tracts.

        The other arguments are those of `from_connectome`.
        """
        tracts, nodes = Edges.from_connectome(connectome, speed), RegionMap.of(connectome, surface)
        options: PyTree = {"noise": nodes.by_node(noise), "stimuli": nodes.by_node(stimuli)}
        cells = Population(
            nodes.by_node(model), len(nodes.regions), labels=nodes.node_labels, **options
        )
        populations = {"nodes": cells, "regions": region_relay(model, nodes.labels)}
        projections = region_projections(model, nodes)
        projections["edges"] = Projection(
            "regions", "regions", tracts, coupling, interpolation=interpolation, max_delay=max_delay
        )
        if local is not None:
            near = local_edges(local, nodes), nodes.by_node(local_coupling or coupling)
            projections["local"] = Projection("nodes", "nodes", *near, never_held=True)
        return cls(populations, projections, monitors, dt=dt, solver=solver)

    def get(self, name: str) -> PyTree:
        """A parameter, by `"owner.name"` or by a bare name that is unique."""
        value = self.dt if name == "dt" else parameters.get(self, name)
        # Copies keep `value *= 2` from changing the network.
        return jax.tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, value)

    def set(self, values: Mapping[str, PyTree] | None = None, /, **named: PyTree) -> "Network":
        """A network with other parameters: `set(gain=0.2)` or `set({"nodes.omega": 0.3})`.

        Values may be traced, except those of `dt` and `max_delay`.
        """
        values = {**(values or {}), **named}
        net = self
        if "dt" in values:
            net = replace(self, dt=as_time("dt", values.pop("dt")))
            net._watches()
        return parameters.update(net, values)

    def silence(self, nodes: Nodes, *, population: str | None = None) -> "Network":
        """A network in which no node hears these `nodes`: their outgoing weights are 0.

        Args:
            nodes: Indices, labels or IDs.
            population: The population that they belong to, if the network has several.
        """
        if population is None and len(self.populations) == 1:
            (population,) = self.populations
        if population is None or population not in self.populations:
            raise ValueError(
                f"In `population`: {unknown('population', population, self.populations)}"
            )
        is_silent = np.zeros(self.populations[population].size, bool)
        is_silent[node_indices(nodes, self.populations[population]._labels, population)] = True
        weights = {}
        for name, ends in self._route_items:
            if ends.source != population or leads_down(ends):
                continue
            edges, coupling = self.projections[name].edges, self.projections[name].coupling
            check_can_be_silenced(name, coupling)
            xp = array_module(edges.weights)
            weights[f"{name}.weights"] = xp.where(is_silent[edges.sources], 0.0, edges.weights)
        return self.set(weights)

    def init(
        self,
        *,
        key: PRNGKeyArray | None = None,
        initial: Mapping[str, ArrayLike] | None = None,
        past: Mapping[str, ArrayLike] | Literal["constant", "random"] = "constant",
    ) -> State:
        """The state at time 0.

        Args:
            key: Draws the noise of runs from this state, and the variables that are not given.
            initial: Variables by name, each one value or one for each node.
            past: `"constant"` repeats the initial values. `"random"` draws each earlier step
                afresh. `{variable: [time, node]}` gives the values at steps of `dt`, oldest first
                and ending with the initial value.
        """
        watches, initial = self._watches(), {} if initial is None else initial
        return initial_state(self, watches, code_of(self, watches), key, initial, past)

    def __repr__(self) -> str:
        return summarised(of_network, self).text()

    def _repr_html_(self) -> str:
        return summarised(of_network, self).html()


def by_name(argument: str, items: PyTree, kind: PyTree) -> dict[str, PyTree]:
    """Checks that `items` is a dict of parts of one `kind`."""
    if not isinstance(items, Mapping) or not all(isinstance(name, str) for name in items):
        raise TypeError(f"`{argument}` needs a name for each item. Pass a dict with string keys.")
    for name, item in items.items():
        if not isinstance(item, kind):
            raise TypeError(
                f"`{argument}[{name!r}]` is a {type(item).__name__}. Pass a {argument[:-1]}."
            )
    return dict(items)


def _every_variable(populations: Mapping[str, Population]) -> dict[str, Monitor]:
    pairs = []
    for owner, population in populations.items():
        names = [*population.model.variables, *["spikes"] * sends_spikes(population.model)]
        pairs += [(owner, name) for name in dict.fromkeys(names)]
    counts = Counter(name for _, name in pairs)
    return {
        name if counts[name] == 1 else f"{owner}.{name}": (
            Spikes(owner)
            if name == "spikes" and populations[owner]._is_spiking
            else Sample(f"{owner}.{name}")
        )
        for owner, name in pairs
    }
