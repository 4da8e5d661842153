"""Turns a network into a plan, on the host wherever its values are concrete."""

import dataclasses
from collections.abc import Mapping

from jaxdelay._base import assembled, on_the_host, refusing, replace
from jaxdelay.couplings import Wire, acting_on
from jaxdelay.lowering._cache import cached_with
from jaxdelay.lowering._continuous import SortedEdges, Taps, lower_edges, order_of_edges, strengths
from jaxdelay.lowering._exchanges import with_exchanges
from jaxdelay.lowering._links import Link, link_of
from jaxdelay.lowering._listed import listed_from_now
from jaxdelay.lowering._nodewise import Nodewise, per_node
from jaxdelay.lowering._plan import Drive, Parts, Plan
from jaxdelay.lowering._synapses import add_synapses, if_learnt_from
from jaxdelay.monitors import AbstractPool
from jaxdelay.network import (
    Code,
    Network,
    Population,
    Projection,
    Route,
    State,
    Watch,
    check_is_heard,
    code_of,
    for_program,
)
from jaxdelay.neurons import Dropout, SpikeTimes


def lower(
    net: Network, state: State, watches: Mapping[str, Watch] | None = None, code: Code | None = None
) -> Plan:
    """The plan by which `net` goes on from `state`.

    Args:
        net: The network.
        state: A state that has been fitted to it.
        watches: What its monitors watch, if the caller knows already.
        code: The `code_of` it, likewise.
    """
    watches = net._watches() if watches is None else watches
    plan = assembled(
        Plan,
        dt=net.dt,
        solver=net.solver,
        **dict.fromkeys(("exchanges", "stages", "showing")),
        code=code or code_of(net, watches),
        parts=Parts({}, {}, {}, {}, {}, {}, {}),
        watches=for_program(watches, net.populations),
        **{field: {} for field in Plan.BY_OWNER if field != "watches"},
    )
    for owner, population in sorted(net.populations.items()):
        _add_population(plan, owner, population, state)
    with on_the_host(net._is_placed):
        for name, route in net._route_items:
            (add_synapses if route.is_spiking else _add_coupling)(plan, name, route, net, state)
    for name, watch in watches.items():
        if isinstance(monitor := net.monitors[name], AbstractPool):
            plan.pools[name], monitor = monitor, monitor.source
        plan.parts.monitors[name] = Nodewise.of(monitor, len(watch.signal.labels))
    return with_exchanges(plan, [name for name, x in net.projections.items() if x.never_held])


def _add_population(plan: Plan, owner: str, population: Population, state: State) -> None:
    model, size = population.model, population.size
    if isinstance(model, SpikeTimes):
        model = replace(model, _listed=listed_from_now(owner, model, size, state))
    if isinstance(model, Dropout):
        model = model._without_switch()
    plan.parts.models[owner] = Nodewise.of(model, size)
    kinds = population._noise_by_variable().items()
    plan.parts.noise[owner] = {v: Nodewise.of(kind._sized(plan.dt), size) for v, kind in kinds}
    for name, stimulus in sorted(population.stimuli.items()):
        plan.stimuli[name] = Drive(owner, str(stimulus.onto))
        plan.waveforms[name] = stimulus._checked_start(name, plan.dt)
        plan.parts.stimuli[name] = per_node(stimulus.weights, size)


def _add_coupling(plan: Plan, name: str, route: Route, net: Network, state: State) -> None:
    projection, shape = net.projections[name], (plan.size(route.target), plan.size(route.source))
    check_is_heard(net, name, route)
    past = min((len(state.past[route.source][v]) for v in route.remembers), default=2**30)
    parts = plan.parts
    (
        plan.links[name],
        plan.edges[name],
        plan.taps[name],
        parts.couplings[name],
        parts.strengths[name],
    ) = _lowered(projection, name, route, shape, net.dt, past, plan.code)
    acting = acting_on(projection.coupling, net.populations[route.target].model)
    if acting is not projection.coupling:
        parts.couplings[name] = Nodewise.of(acting, shape[0])
    phases = net.populations[route.source].model.phases
    if plan.links[name].is_wire and set(route.reads) & set(phases):
        plan.taps[name] = _on_whole_steps(name, plan.taps[name])
    if plan.links[name].is_plastic:
        order = order_of_edges(projection.edges.sources, projection.edges.targets, shape)
        plan.orders[name] = order._replace(given=if_learnt_from(order.given, name, net, state))


def _on_whole_steps(name: str, taps: Taps) -> Taps:
    message = (
        f"{name!r} carries a phase, which cannot be interpolated where it wraps. Give its links "
        "delays of whole steps, or use a phase that is not wrapped, as in `Kuramoto(wrap=False)`."
    )
    return refusing(taps, (taps.weights[1:] != 0).any(), message)


@cached_with
def _lowered(
    projection: Projection,
    name: str,
    route: Route,
    shape: tuple[int, int],
    dt: float,
    past: int,
    code: Code,
) -> tuple[Link, SortedEdges, Taps, Nodewise, Nodewise]:
    ends, taps, depth = lower_edges(name, projection, shape, dt, past)
    edges, coupling = projection.edges, Nodewise.of(projection.coupling, shape[0])
    is_wire = isinstance(projection.coupling, Wire)
    link = dataclasses.replace(
        link_of(coupling, code),
        route=route,
        count=len(edges.topology),
        depth=depth,
        is_wire=is_wire,
    )
    summed = strengths(edges.weights, edges.targets, shape[0]) if any(link.constants) else 0.0
    return link, ends, taps, coupling, per_node(summed, shape[0])
