"""Joins the edges of the projections on a line into one sorted list, in time that follows them."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxdelay.engines.fused.program._wiring import End, Wiring
from jaxdelay.lowering import Groups, Plan, SortedEdges, Taps


def join_edges(plan: Plan, wiring: Wiring) -> tuple[SortedEdges, Taps]:
    """The edges between the rows of a line, and their taps."""
    line = wiring.line
    sources = {name: end.first for end in wiring.senders for name in end.names}
    targets = {name: end.first for end in wiring.receivers for name in end.names}
    if len(sources) == len(wiring.senders) == len(wiring.receivers) == 1:
        (name,) = sources
        return plan.edges[name], plan.taps[name]

    # The barrier keeps XLA from spending minutes on folding the edges of a constant network.
    edges, taps = lax.optimization_barrier(
        ({name: plan.edges[name] for name in sources}, {name: plan.taps[name] for name in sources})
    )
    by_target = {name: (x.starts, x.targets) for name, x in edges.items()}
    starts, names, places = _interleave(plan, wiring.receivers, sources, by_target)
    order = _inverse(places)

    def joined(arrays: list[Array], dtype: type = jnp.int32) -> Array:
        return jnp.concatenate([jnp.zeros(0, dtype), *arrays])[order]

    def weights(name: str, tap: int) -> Array:
        own, shared = taps[name].weights, jax.tree.leaves(plan.parts.couplings[name].shared)
        gain = math.prod(shared[index] for index in wiring.gains.get(name, ()))
        return gain * own[tap] if tap < len(own) else jnp.zeros_like(own[0])

    by_source = {n: (x.by_source.starts, x.sources[x.by_source.edges]) for n, x in edges.items()}
    source_starts, source_names, source_places = _interleave(
        plan, wiring.senders, targets, by_source
    )
    offsets = _offsets(plan, names)
    numbers = [offsets[name] + edges[name].by_source.edges for name in source_names]
    reversed_edges = places[jnp.concatenate([jnp.zeros(0, jnp.int32), *numbers])]
    ends = SortedEdges(
        starts,
        joined([edges[name].sources + sources[name] for name in names]),
        joined([edges[name].targets + targets[name] for name in names]),
        Groups(source_starts, reversed_edges[_inverse(source_places)]),
    )
    shares = [joined([weights(name, tap) for name in names], float) for tap in range(line.taps)]
    return ends, Taps(joined([taps[name].lags for name in names]), jnp.stack(shares))


def _interleave(
    plan: Plan, ends: tuple[End, ...], others: dict[str, int], lists: dict[str, tuple[Array, Array]]
) -> tuple[Array, list[str], Array]:
    """Merges `lists` of edges, each given as the starts of its nodes and the node of each edge.

    Within a row, projections follow each other in the order of their `others` ends. The results are
    where each row starts, the projections, and the new place of each of their edges in turn.
    """
    starts, names, places, count = [], [], [jnp.zeros(0, jnp.int32)], 0
    for end in ends:
        own, nodes = sorted(end.names, key=others.__getitem__), plan.size(end.owner)
        table = jnp.array([lists[name][0] for name in own], jnp.int32).reshape(-1, nodes + 1)
        before, after = table[:, :-1], table[:, 1:]
        starts.append(count + before.sum(0, dtype=jnp.int32))
        # An edge moves on by the edges of earlier rows, and by those of earlier lists in its row.
        shifts = starts[-1][None] + jnp.cumsum(after - before, 0, dtype=jnp.int32) - after
        for shift, name in zip(shifts, own, strict=True):
            rows = lists[name][1]
            places.append(shift[rows] + jnp.arange(len(rows), dtype=jnp.int32))
            count += len(rows)
        names += own
    return jnp.concatenate([*starts, jnp.full(1, count, jnp.int32)]), names, jnp.concatenate(places)


def _offsets(plan: Plan, names: list[str]) -> dict[str, int]:
    counts = [plan.links[name].count for name in names]
    return {name: sum(counts[:index]) for index, name in enumerate(names)}


def _inverse(places: Array) -> Array:
    numbers = jnp.arange(len(places), dtype=jnp.int32)
    return jnp.zeros_like(numbers).at[places].set(numbers, unique_indices=True)
