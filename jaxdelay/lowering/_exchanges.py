"""Decides when in a step each continuous projection is summed.

Usually all are summed together, once for each stage of the solver. But an output may depend on its
node's inputs. The projections that feed those inputs then come first, and a stage has several
exchanges.
"""

import dataclasses
import graphlib
from collections.abc import Collection, Mapping

import numpy as np

from jaxdelay._base import is_traced, refusing, replace
from jaxdelay.lowering._links import Link
from jaxdelay.lowering._plan import Plan


def with_exchanges(plan: Plan, never_held: Collection[str]) -> Plan:
    """`plan` with its exchanges, and each link's share in them."""
    levels, ahead = _levels(plan)
    has_stages = len(plan.spiking) < len(plan.parts.models)
    again = {n for n in plan.links if n in never_held or not plan.solver.hold_coupling}
    passes = [(0.0, set(levels)), (0.0, _seen_by_monitors(plan, levels) - ahead)]
    passes += [(x, again - ahead if has_stages else set()) for x in plan.solver.fractions[1:]]
    fractions: list[float] = []
    shares: dict[str, list[int]] = {name: [] for name in levels}
    numbers = []
    for fraction, names in passes:
        first = len(fractions)
        for level in sorted({levels[name] for name in names}):
            for name in (name for name in names if levels[name] == level):
                shares[name].append(len(fractions))
            fractions.append(fraction)
        numbers.append(range(first, len(fractions)))
    links = {
        name: dataclasses.replace(
            link, exchanges=tuple(shares[name]), is_ahead=name in ahead, is_held=name not in again
        )
        for name, link in plan.links.items()
    }
    stages = numbers[0], *numbers[2:]
    return replace(plan, links=links, exchanges=tuple(fractions), stages=stages, showing=numbers[1])


def _levels(plan: Plan) -> tuple[dict[str, int], set[str]]:
    """How many exchanges each link waits for, and the links that a circle reads ahead of that."""
    waits = {name: _feeding(plan.links, link) for name, link in plan.links.items()}
    ahead: set[str] = set()
    while any(waits.values()):
        try:
            order = list(graphlib.TopologicalSorter(waits).static_order())
        except graphlib.CycleError as error:
            ahead.add(_delayed_among(plan, error.args[1]))
            waits = {name: [x for x in others if x not in ahead] for name, others in waits.items()}
            continue
        levels: dict[str, int] = {}
        for name in order:
            levels[name] = max((levels[other] + 1 for other in waits[name]), default=0)
        return levels, ahead
    return dict.fromkeys(waits, 0), ahead


def _feeding(links: Mapping[str, Link], link: Link) -> list[str]:
    """The links that add into the inputs on which `link` depends."""
    needed = link.needs
    return [
        name
        for name, other in (links.items() if needed else ())
        if any((other.route.target, fed) in needed for fed in other.route.feeds)
    ]


def _delayed_among(plan: Plan, circle: list[str]) -> str:
    """A link of a `circle` whose sum is known a step ahead, since all its edges take that long."""
    links = [(name, plan.links[name]) for name in circle[:-1]]
    way = " -> ".join(
        [*(f"{x.route.source} -({name})" for name, x in links), links[0][1].route.source]
    )
    message = (
        f"Outputs that depend on inputs form a circle with no delay in it: {way}. Give every edge "
        "of one of these projections a delay of at least one step, and a coupling that reads only "
        "its source's past, such as `Linear`."
    )
    possible = [
        name
        for name, x in links
        if x.depth and not (x.pairwise or x.is_wire or (x.compares and x.route.compared))
    ]
    for name in sorted(possible, key=lambda name: is_traced(plan.taps[name].lags)):
        lags = plan.taps[name].lags
        if is_traced(lags):
            plan.taps[name] = plan.taps[name]._replace(lags=refusing(lags, lags < 1, message))
            return name
        if np.asarray(lags).all():
            return name
    raise ValueError(message)


def _seen_by_monitors(plan: Plan, levels: Mapping[str, int]) -> set[str]:
    """The links that have to be summed again for a monitor of what they feed.

    A monitor sees the end of the last step, with that step's stimuli and data in it. What is sent
    has those of the step that is about to be taken.
    """
    later = {name for name, level in levels.items() if level or plan.links[name].is_relayed}
    for watch in plan.watches.values():
        for route in (plan.links[name].route for name in later):
            kind = plan.parts.models[route.target].whole
            known = (*kind.variables, *set(kind.inputs) - set(route.feeds), "spikes")
            if watch.owner == route.target and watch.quantity not in known:
                return later
    return set()
