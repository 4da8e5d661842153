"""Decides which projections share a line, and which rows of it their populations have."""

import collections
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import jax

from jaxdelay._base import replace
from jaxdelay.engines._block import REPLAYED
from jaxdelay.engines.fused.program._merging import Sharing, sharing_of
from jaxdelay.engines.fused.program._program import Line
from jaxdelay.lowering import Parts, Plan

# Gains that move into the weights are copied for each edge, and for each member of a sweep over
# them. That pays only for several projections that have few edges for each target.
_LEAST_MERGED = 3
_MOST_MERGED_DEGREE = 128
# A source's past may be this many times as deep as it needs to be, for the sake of sharing a line.
_MOST_PADDING = 2
# A row takes about as much memory and time as this many steps of its past.
_ROW_COST = 32
# So many values of past cost a GPU next to nothing.
_SMALL_PAST = 2**17
# The GPU's machine for one line gives each group warps and code of its own.
MOST_GROUPS_ON_ONE_LINE = 16


class End(NamedTuple):
    """A population's rows of a line, from `first` on, and the projections that use them."""

    owner: str
    names: tuple[str, ...]
    first: int = 0


class Wiring(NamedTuple):
    """A line, with its two kinds of ends in the order of their rows.

    Attributes:
        gains: For each projection that shares a receiver, the gains that move into its weights.
    """

    line: Line
    senders: tuple[End, ...]
    receivers: tuple[End, ...]
    gains: dict[str, tuple[int, ...]]


def wire_sums(plan: Plan, parts: Parts) -> list[Wiring]:
    """The lines of the projections that are weighted sums. `parts` are those of one node."""
    kinds: dict[Hashable, list[str]] = collections.defaultdict(list)
    for name, link in sorted(plan.links.items(), key=lambda item: (-item[1].depth, item[0])):
        if not link.pairwise:
            code = jax.tree.structure(replace(parts.couplings[name], size=0))
            timing = link.depth > 0, link.exchanges, link.is_held, link.is_ahead
            kinds[code, link.constants, link.channels, timing].append(name)
    return [wiring for names in kinds.values() for wiring in _wire_like(plan, parts, names)]


def wire_alone(plan: Plan, name: str) -> Wiring:
    """The line of one projection."""
    route = plan.links[name].route
    return _wiring(plan, [End(route.source, (name,))], [End(route.target, (name,))], {})


def as_one_line(plan: Plan, wirings: list[Wiring]) -> Wiring | None:
    """All `wirings` on one line, on which a population's senders and receivers have the same rows.

    That is the form which a GPU runs fastest, unless it takes much more memory.
    """
    if any(len(link.exchanges) < len(plan.exchanges) for link in plan.links.values()):
        return None
    owners = sorted(plan.parts.models)
    sides: tuple[list[End], list[End]] = [], []
    for owner in owners:
        senders = [end for wiring in wirings for end in wiring.senders if end.owner == owner]
        receivers = [end for wiring in wirings for end in wiring.receivers if end.owner == owner]
        count = max(len(senders), len(receivers), not wirings and owner == owners[0])
        for side, ends in zip(sides, (senders, receivers), strict=True):
            side += ends + [End(owner, ())] * (count - len(ends))
    one = _wiring(plan, *sides, {n: g for wiring in wirings for n, g in wiring.gains.items()})

    def cost(line: Line) -> int:
        return (line.source_rows * line.depth + line.target_rows * _ROW_COST) * line.channels

    deepest = max((link.depth for link in plan.links.values()), default=0)
    apart = sum(cost(wiring.line) for wiring in wirings)
    apart += sum(plan.size(x.route.source) * x.depth for x in plan.links.values() if x.pairwise)
    # Every population then has the deepest past, too.
    together = max(cost(one.line), deepest * sum(map(plan.size, owners)))
    is_cheap = together <= _MOST_PADDING * apart + _SMALL_PAST or len(owners) == 1
    return one if is_cheap and len(owners) <= MOST_GROUPS_ON_ONE_LINE else None


def _wire_like(plan: Plan, parts: Parts, names: list[str]) -> list[Wiring]:
    """The lines of projections with one kind of coupling, of which the deepest comes first."""
    links = plan.links
    sharing = Sharing(False, None)
    if len(names) > 1:
        sharing = sharing_of(links[names[0]], parts.couplings[names[0]])

    def sender(name: str) -> Hashable:
        route = links[name].route
        return route.source, route.reads, sharing.has_plain_send or name

    def receiver(name: str) -> Hashable:
        route = links[name].route
        is_sparse = links[name].count <= _MOST_MERGED_DEGREE * plan.size(route.target)
        is_merged = is_sparse and sharing.gains is not None and not links[name].is_ahead
        return route.target, route.compares, route.feeds, is_merged or name

    def fits(name: str, line: list[str]) -> bool:
        # The edges into a row stay sorted by source only if no two projections have the same ends.
        like = [other for other in line if sender(other) == sender(name)]
        is_deep = links[line[0]].depth <= _MOST_PADDING * links[name].depth + _ROW_COST
        return receiver(name) not in map(receiver, like) and (is_deep or bool(like))

    lines: list[list[str]] = []
    for name in names:
        if line := next((line for line in lines if fits(name, line)), None):
            line.append(name)
        else:
            lines.append([name])

    wirings = []
    for line in map(sorted, lines):
        senders = [End(links[x[0]].route.source, x) for x in _alike(line, map(sender, line))]
        receivers: list[End] = []
        gains: dict[str, tuple[int, ...]] = {}
        for like in _alike(line, map(receiver, line)):
            is_merged = len(like) >= _LEAST_MERGED
            gains |= dict.fromkeys(like * is_merged, sharing.gains or ())
            ends = [like] if is_merged else [(name,) for name in like]
            receivers += [End(links[like[0]].route.target, names) for names in ends]
        wirings.append(_wiring(plan, senders, receivers, gains))
    return wirings


def _alike(names: list[str], keys: Iterable[Hashable]) -> list[tuple[str, ...]]:
    found = collections.defaultdict(list)
    for name, key in zip(names, keys, strict=True):
        found[key].append(name)
    return list(map(tuple, found.values()))


def _wiring(
    plan: Plan, senders: list[End], receivers: list[End], gains: dict[str, tuple[int, ...]]
) -> Wiring:
    def numbered(ends: list[End]) -> tuple[tuple[End, ...], int]:
        placed, rows = [], 0
        for end in ends:
            placed.append(end._replace(first=rows))
            rows += plan.size(end.owner)
        return tuple(placed), rows

    (sources, source_rows), (targets, target_rows) = numbered(senders), numbered(receivers)
    names = [name for end in senders for name in end.names]
    links = [plan.links[name] for name in names]
    line = Line(
        source_rows,
        target_rows,
        edges=sum(link.count for link in links),
        channels=max([1, *(link.channels for link in links)]),
        taps=max([1, *(len(plan.taps[name].weights) for name in names)]),
        depth=max([0, *(max(link.depth, REPLAYED) for link in links if link.depth)]),
        exchanges=links[0].exchanges if links else tuple(range(len(plan.exchanges) or 1)),
    )
    return Wiring(line, sources, targets, gains)
