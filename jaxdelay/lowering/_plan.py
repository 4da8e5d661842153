"""A network as the engines see it."""

import dataclasses
from collections.abc import Callable, Container
from typing import ClassVar, NamedTuple, final

import equinox as eqx
import jax
from jaxtyping import Array, PyTree

from jaxdelay._base import Numbers, PlainModule, replace
from jaxdelay.lowering._continuous import Order, SortedEdges, Taps
from jaxdelay.lowering._events import Events, draws_of
from jaxdelay.lowering._incoming import Incoming, incoming
from jaxdelay.lowering._links import Link, SpikeLink
from jaxdelay.lowering._nodewise import Nodewise
from jaxdelay.monitors import AbstractPool
from jaxdelay.network import Code, Route, Watch
from jaxdelay.neurons import AbstractStepper, Spiking
from jaxdelay.noise import normal, uniform
from jaxdelay.solvers import AbstractSolver
from jaxdelay.stimuli import AbstractStimulus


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
@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Drive:
    """The population that a stimulus goes to, and the input or variable that it goes onto."""

    owner: str
    onto: str


@final
class Plan(PlainModule):
    """All that an engine needs to know about a network.

    It is a pytree. Parameters and edges are its leaves, and only names, sizes and code are static,
    so networks of one shape share a compiled program.

    Attributes:
        exchanges: How far into a step each exchange lies, at which projections are summed.
        stages: The numbers of the exchanges of each stage of the solver.
        showing: Those of any further exchanges, which serve only the monitors.
        links: What is static of each continuous projection, which also has `edges` and `taps`.
        orders: For those that learn, how their edges were sorted.
        spike_links: The `links` of those that carry spikes, which have `events`.
        tables: The edges of some projections as the xla engine sums them. See `with_tables`.
    """

    dt: float = eqx.field(static=True)
    solver: AbstractSolver = eqx.field(static=True)
    exchanges: tuple[float, ...] = eqx.field(static=True)
    stages: tuple[range, ...] = eqx.field(static=True)
    showing: range = eqx.field(static=True)
    code: Code
    parts: Parts
    stimuli: dict[str, Drive]
    waveforms: dict[str, AbstractStimulus]
    links: dict[str, Link]
    edges: dict[str, SortedEdges]
    taps: dict[str, Taps]
    orders: dict[str, Order]
    spike_links: dict[str, SpikeLink]
    events: dict[str, Events]
    tables: dict[str, Incoming]
    watches: dict[str, Watch]
    pools: dict[str, AbstractPool]

    _BY_STIMULUS: ClassVar = ("stimuli", "waveforms")
    _BY_PROJECTION: ClassVar = (
        "links",
        "edges",
        "taps",
        "orders",
        "spike_links",
        "events",
        "tables",
    )
    _BY_MONITOR: ClassVar = ("watches", "pools")
    BY_OWNER: ClassVar = (*_BY_STIMULUS, *_BY_PROJECTION, *_BY_MONITOR)

    def size(self, population: str) -> int:
        """The number of nodes in a population."""
        return self.parts.models[population].size

    @property
    def routes(self) -> dict[str, Route]:
        """The ends of each projection."""
        return {name: link.route for name, link in (self.links | self.spike_links).items()}

    @property
    def spiking(self) -> tuple[str, ...]:
        """The populations that take their own step, rather than the solver's."""
        models = sorted(self.parts.models.items())
        return tuple(o for o, model in models if issubclass(model.kind, Spiking | AbstractStepper))

    @property
    def draws(self) -> dict[tuple[str, str], Callable[..., Array]]:
        """The distribution behind each random variable of each population and projection."""
        draws: dict[tuple[str, str], Callable[..., Array]] = {}
        for owner, model in self.parts.models.items():
            for variable, noise in self.parts.noise[owner].items():
                draws[owner, variable] = uniform if noise.kind.is_uniform else normal
            if getattr(model.kind, "is_random", False):
                draws[owner, "spikes"] = uniform
        for name, synapse in self.parts.synapses.items():
            draws |= {(name, variable): draw for variable, draw in draws_of(synapse.kind).items()}
        return draws

    def with_tables(self) -> "Plan":
        """The plan with `tables`. Their shapes follow the in-degrees, so kernels go without."""
        ends: dict[str, Numbers] = {name: self.edges[name].targets for name in self.links}
        ends |= {name: x.arrivals.targets for name, x in self.events.items() if x.arrivals}
        routes = self.routes
        tables = {name: incoming(x, self.size(routes[name].target)) for name, x in ends.items()}
        return replace(self, tables=tables)

    def restricted(self, populations: Container[str]) -> "Plan":
        """The plan of some populations alone, with the projections among them."""
        routes = self.routes
        owners = {owner for owner in self.parts.models if owner in populations}
        owners |= {name for name, x in routes.items() if {x.source, x.target} <= owners}
        owners |= {name for name, drive in self.stimuli.items() if drive.owner in owners}
        monitors = {name for name, watch in self.watches.items() if watch.owner in owners}

        def kept(field: str, items: PyTree) -> PyTree:
            names = monitors if field in (*self._BY_MONITOR, "monitors") else owners
            return {name: item for name, item in items.items() if name in names}

        parts = Parts(*map(kept, Parts._fields, self.parts))
        return replace(self, parts=parts, **{f: kept(f, getattr(self, f)) for f in self.BY_OWNER})

    def abstract(self) -> "Plan":
        """The plan with only the shapes of its arrays, which may outlive a trace."""

        def shape(leaf: PyTree) -> PyTree:
            if not eqx.is_array(leaf):
                return leaf
            return jax.ShapeDtypeStruct(leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype, True))

        return jax.tree.map(shape, self)
