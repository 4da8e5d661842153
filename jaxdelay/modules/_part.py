"""Some modules of a system, as a network of its own with one engine."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import replace
from jaxdelay.delays._events import Events
from jaxdelay.delays._lags import Lags
from jaxdelay.engines._carry import Feeds
from jaxdelay.engines._choice import EngineName, choose_engine
from jaxdelay.engines._fields import add_fields
from jaxdelay.engines._plan import Plan
from jaxdelay.engines._run import Span, example_block, run_span
from jaxdelay.modules._crossing import Crossing, Rows
from jaxdelay.modules._links import ends, module_of
from jaxdelay.monitors import Sample
from jaxdelay.network import Edges, Network, Population, State
from jaxdelay.neurons import SpikeTimes

# The fields of a state that are keyed by the name of a population, a projection or a monitor.
_BY_POPULATION = ("variables", "past", "_noise", "_neurons")
_BY_PROJECTION = ("_synapses", "_anchors", "_queues")
_BY_MONITOR = ("_monitors", "_pools")
FIELDS = (*_BY_POPULATION, *_BY_PROJECTION, *_BY_MONITOR)
# A silent source, which stands in for those in other parts, so that the engine empties queues.
_ELSEWHERE = "elsewhere"

Memory = dict[str, Any]


class Whole(NamedTuple):
    """A system as `simulate` has prepared it."""

    net: Network
    lags: dict[str, Lags]
    events: dict[str, Events]
    state: State
    feeds: Feeds

    def crossings(self, modules: Collection[str]) -> list[Crossing]:
        """The projections with just one end in `modules`."""
        timings: dict[str, Any] = {**self.lags, **self.events}
        return [
            Crossing(name, self.net, timings[name])
            for name, route in self.net._routes.items()
            if sum(end in modules for end in ends(route)) == 1
        ]


@final
class Part:
    """Modules that run together between exchanges.

    Its *memory* is its share of each field of the state, and under `"heard"` the past of the graded
    ports elsewhere that feed it. Its methods take a memory that holds other parts' as well.
    """

    def __init__(
        self, whole: Whole, modules: Collection[str], engine: EngineName, platform: str
    ) -> None:
        net, self._state = whole.net, whole.state
        crossings = whole.crossings(modules)
        self.incoming = [c for c in crossings if c.receiver in modules]
        self._graded = [c for c in self.incoming if not c.route.is_spiking]
        self._spiking = [c for c in self.incoming if c.route.is_spiking]
        self._outgoing = [c for c in crossings if c.sender in modules]
        owners = {o: p for o, p in net.populations.items() if module_of(o) in modules}
        routes = {n: r for n, r in net._routes.items() if {r.source, r.target} <= set(owners)}
        projections = {name: net.projections[name] for name in routes}
        monitors = {
            name: net.monitors[name]
            for name, watch in net._watches().items()
            if watch.owner in owners or watch.owner in routes
        }
        events, populations = dict(whole.events), dict(owners)
        for crossing in self._spiking:
            name, size = crossing.name, owners[crossing.route.target].size
            populations[_ELSEWHERE] = jax.tree.map(jnp.asarray, Population(SpikeTimes(), 1))
            routes[name] = crossing.route._replace(source=_ELSEWHERE)
            projections[name] = replace(net.projections[name], edges=Edges([0], [0]))
            events[name] = Events(jnp.int32([0, 1]), jnp.int32([size]), jnp.zeros(1), None)
        self._names = (
            dict.fromkeys(_BY_POPULATION, owners)
            | dict.fromkeys(_BY_PROJECTION, projections)
            | dict.fromkeys(_BY_MONITOR, monitors)
        )
        self._firing = {c.route.source for c in self._outgoing if c.route.is_spiking}
        taps = {_tap(owner): Sample(f"{owner}.spikes") for owner in sorted(self._firing)}
        self._net = replace(
            net,
            populations=populations,
            projections=projections,
            monitors=monitors | taps,
            _route_items=tuple(sorted(routes.items())),
        )
        self._plan = Plan.of(self._net, whole.lags, {n: events[n] for n in events if n in routes})
        memory, blank = self.memory(whole.state), blank_feeds(whole.feeds, 1)
        state, feeds = self._as_state(memory, whole.state.step), self._feeds(memory, blank, 1)
        block = example_block(self._net, self._plan, state, feeds)
        self.engine = choose_engine(engine, platform, self._plan, *block)

    def memory(self, state: State) -> Memory:
        """Its memory, from the state of the whole system."""
        return self._share(state) | {"heard": {c.name: c.shown(state) for c in self._graded}}

    def advance(
        self, memory: Memory, step: Array, feeds: Feeds, length: int
    ) -> tuple[Memory, dict[str, Array], dict[str, Rows]]:
        """The memory `length` steps on, the records, and what its wired ports showed meanwhile."""
        counts = {n: -(-length // watch.record_steps) for n, watch in self._plan.watches.items()}
        state, feeds = self._as_state(memory, step), self._feeds(memory, feeds, length)
        span = Span(length, counts, None)
        state, records = run_span(self._net, self._plan, self.engine, state, feeds, span)
        sent = {
            c.name: records[_tap(c.route.source)][:, c.wired]
            if c.route.is_spiking
            else c.shown(state, length)
            for c in self._outgoing
        }
        records = {name: records[name] for name in self._names["_monitors"]}
        return joined([memory, self._share(state)]), records, sent

    def _share(self, state: State) -> Memory:
        return {
            field: {name: value for name, value in getattr(state, field).items() if name in names}
            for field, names in self._names.items()
        }

    def _as_state(self, memory: Memory, step: Array) -> State:
        fields = {
            field: {name: value for name, value in memory[field].items() if name in names}
            for field, names in self._names.items()
        }
        if self._spiking:
            fields["variables"][_ELSEWHERE] = {"spikes": jnp.zeros(1)}
        for owner in self._firing:
            fields["_monitors"][_tap(owner)] = jnp.zeros(self._net.populations[owner].size)
        return replace(self._state, step=step, **fields)

    def _feeds(self, memory: Memory, feeds: Feeds, length: int) -> Feeds:
        inputs, draws = (
            {owner: data for owner, data in fields.items() if owner in self._net.populations}
            for fields in (feeds.inputs, feeds.draws)
        )
        for crossing in self._graded:
            values = crossing.inputs(memory["heard"][crossing.name], length)
            route = crossing.route
            inputs = add_fields(inputs, {route.target: {route.feeds[0]: values}})
        return feeds._replace(inputs=inputs, draws=draws)


def joined(memories: Iterable[Memory]) -> Memory:
    """Several memories as one. Of two entries with one name, the later counts."""
    whole: Memory = {}
    for memory in memories:
        whole |= {field: whole.get(field, {}) | entries for field, entries in memory.items()}
    return whole


def blank_feeds(feeds: Feeds, length: int) -> Feeds:
    """Zeros for `length` steps, in place of the user's data."""
    return jax.tree.map(lambda rows: jnp.zeros((length, *rows.shape[1:])), feeds)


def _tap(owner: str) -> str:
    """The name of the monitor that takes the spikes that are to be sent."""
    return f"{owner}.spikes (sent)"
