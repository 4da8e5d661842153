"""Some modules of a system, as a plan of its own with one engine."""

from collections.abc import Collection
from typing import NamedTuple, final

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import Labels, PlainModule, assembled, compiled, replace
from jaxdelay.engines import Engine, Feeds, Job, add_fields, engines_for
from jaxdelay.lowering import Events, Grids, Nodewise, Plan, SpikeLink, bounds_above
from jaxdelay.monitors import Sample, Signal
from jaxdelay.network import Cadence, MonitorMemory, PopulationMemory, State, Watch
from jaxdelay.neurons import AbstractSource
from jaxdelay.partition._crossing import GradedInlet, Heard, Inlet, Outlet, link_ends
from jaxdelay.partition._links import ends, module_of

# A silent source stands in for those in other parts, so that the engine empties their queues.
_ELSEWHERE = "elsewhere"


class _Silent(AbstractSource):
    pass


@final
class Part(PlainModule):
    """Modules that run together between exchanges.

    Attributes:
        plan: Theirs alone, with a monitor for the spikes that are to be sent.
        engines: The one that runs it, and any other that takes over under differentiation.
    """

    plan: Plan
    inlets: dict[str, Inlet]
    outlets: dict[str, Outlet]
    engines: tuple[Engine, Engine | None] = eqx.field(static=True)

    @classmethod
    def of(cls, job: Job, modules: Collection[str]) -> "Part":
        """The `modules` of a job, on the engine that it asks for."""
        part = cls.without_engine(job.plan, modules)
        engine, other, plan = engines_for(part.job(job))
        return replace(part, plan=plan, engines=(engine, other))

    @classmethod
    def without_engine(cls, whole: Plan, modules: Collection[str]) -> "Part":
        plan = whole.restricted({o for o in whole.parts.models if module_of(o) in modules})
        part = assembled(cls, plan=plan, inlets={}, outlets={}, engines=())
        for name, route in whole.routes.items():
            is_sender, is_receiver = (end in modules for end in ends(route))
            if is_sender and not is_receiver:
                part.outlets[name] = link_ends(whole, name)[0]
            elif is_receiver and not is_sender:
                part.inlets[name] = link_ends(whole, name)[1]
        for source in {x.route.source for x in part.outlets.values() if x.route.is_spiking}:
            _add_tap(plan, source)
        for name, inlet in part.inlets.items():
            if inlet.route.is_spiking:
                _add_silent_link(plan, name, whole.spike_links[name])
        return part

    def job(self, whole: Job) -> Job:
        """Its share of a job, with one step of feeds that shows their structure."""
        feeds = self.with_blank_inputs(self.own_feeds(whole.feeds))
        state = self.own_state(whole.state)
        return Job(self.plan, state, feeds, whole.engine, whole.platform, whole.is_traced)

    def own_state(self, whole: State) -> State:
        """Its share of the system's state."""
        plan = self.plan
        owners = {*plan.parts.models, *plan.routes, *map(MonitorMemory.owner, plan.watches)}
        variables, past, memory = (
            {owner: x for owner, x in items.items() if owner in owners}
            for items in (whole.variables, whole.past, whole.memory)
        )
        zeros = jax.tree_util.Partial(np.zeros, dtype=jnp.result_type(float))
        if _ELSEWHERE in owners:
            variables[_ELSEWHERE] = {"spikes": zeros(1)}
            memory[_ELSEWHERE] = PopulationMemory({}, {}, None, None)
        for name, watch in plan.watches.items():
            if name == tap(watch.owner):
                nodes = zeros(plan.size(watch.owner))
                memory[MonitorMemory.owner(name)] = MonitorMemory(nodes, None, name)
        return replace(whole, variables=variables, past=past, memory=memory)

    def own_feeds(self, whole: Feeds) -> Feeds:
        """Its share of the user's data."""
        models = self.plan.parts.models
        return Feeds(*({o: x for o, x in items.items() if o in models} for items in whole))  # type: ignore[arg-type]

    def with_blank_inputs(self, feeds: Feeds) -> Feeds:
        """One step of `feeds`, and of what its graded links will add to them."""
        feeds = jax.tree.map(lambda rows: np.zeros((1, *rows.shape[1:]), np.float32), feeds)
        for inlet in self.graded.values():
            target, blank = inlet.route.target, np.zeros((1, self.plan.size(inlet.route.target)))
            inputs = add_fields(feeds.inputs, {target: {inlet.route.feeds[0]: blank}})  # type: ignore[dict-item]
            feeds = feeds._replace(inputs=inputs)
        return feeds

    @property
    def graded(self) -> dict[str, GradedInlet]:
        """The inlets of graded links."""
        return {name: x for name, x in self.inlets.items() if isinstance(x, GradedInlet)}


class Shares(NamedTuple):
    """A state and the user's data, shared out among some parts."""

    states: list[State]
    feeds: list[Feeds]


def share_out(parts: list[Part], state: State, feeds: Feeds) -> Shares:
    """Each state has the past of the ports that feed its part, but neither key nor clock."""
    states = [part.own_state(replace(state, key=None, step=None)) for part in parts]
    for sender, own in zip(parts, states, strict=True):
        for name, outlet in sender.outlets.items():
            for part, other in zip(parts, states, strict=True):
                if name in part.graded:
                    other.memory[name] = _heard(*_source_alone(outlet, sender.plan, own))
    return Shares(states, [part.own_feeds(feeds) for part in parts])


def joined(whole: State, states: list[State]) -> State:
    """`whole` with what the parts' `states` have of it."""
    fields: dict[str, PyTree] = {
        f: dict(getattr(whole, f)) for f in ("variables", "past", "memory")
    }
    for field, items in fields.items():
        for state in states:
            items |= {owner: x for owner, x in getattr(state, field).items() if owner in items}
    return replace(whole, **fields)


def tap(owner: str) -> str:
    """The name of the monitor that takes the spikes that a population is to send."""
    return f"{owner}.spikes (sent)"


def _source_alone(outlet: Outlet, plan: Plan, state: State) -> tuple[Outlet, Plan, State]:
    source = outlet.route.source
    plan = replace(plan.restricted({source}), **{field: {} for field in Plan.BY_OWNER})
    variables, past = {source: state.variables[source]}, {source: state.past[source]}
    return outlet, plan, replace(state, variables=variables, past=past, memory={})


@compiled
def _heard(outlet: Outlet, plan: Plan, state: State) -> Heard:
    return Heard(outlet.shown(plan, state))


def _add_tap(plan: Plan, owner: str) -> None:
    size, name = plan.size(owner), tap(owner)
    plan.watches[name] = Watch(owner, "spikes", Signal(plan.dt, False, Labels(size)), 1, Cadence(1))
    plan.parts.monitors[name] = Nodewise.of(Sample(f"{owner}.spikes"), size)


def _add_silent_link(plan: Plan, name: str, link: SpikeLink) -> None:
    plan.parts.models[_ELSEWHERE], plan.parts.noise[_ELSEWHERE] = Nodewise.of(_Silent(), 1), {}
    plan.spike_links[name] = SpikeLink(link.route._replace(source=_ELSEWHERE), 1, link.is_early)
    size, one = plan.size(link.route.target), np.ones((), np.int32)
    starts, places = np.arange(2, dtype=np.int32), np.array([size], np.int32)
    grids = Grids(bounds_above(np.zeros(size)), np.zeros(0))
    plan.events[name] = Events(starts, places, np.zeros(1), grids, one, None, np.zeros(()))
