"""The edges of all projections as one list between the machine's rows."""

from collections.abc import Mapping, Sequence
from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.lowering import Groups, Plan, SortedEdges, Taps


@final
class Wiring:
    """Which rows the edges join.

    Attributes:
        depth: No edge reaches further back than this many steps.
        synapses: How many edges carry spikes instead.
    """

    def __init__(self, plan: Plan, lines: Sequence[str | None], nodes: int, depth: int) -> None:
        self.synapses = sum(link.count for link in plan.spike_links.values())
        self._lines, self._names = lines, [name for name in lines if name is not None]
        self.nodes, self.rows, self.depth = nodes, nodes * len(lines), depth
        self._count = sum(link.count for link in plan.links.values())

    def __len__(self) -> int:
        return self._count

    def ends(self, edges: Mapping[str, SortedEdges]) -> SortedEdges:
        """The edges of all lines, between rows."""
        columns: list[list[Array]] = [[jnp.zeros(0, jnp.int32)] for _ in range(5)]
        before = 0
        for line, name in enumerate(self._lines):
            if name is None:
                for column in columns[0], columns[3]:
                    column.append(jnp.zeros(self.nodes, jnp.int32))
                continue
            starts, sources, targets, (back, order) = edges[name]
            starts, back = (
                jnp.pad(x, (0, self.nodes + 1 - len(x)), "edge")[:-1] for x in (starts, back)
            )
            rows = line * self.nodes
            parts = starts + before, sources + rows, targets + rows, back + before, order + before
            for column, part in zip(columns, parts, strict=True):
                column.append(part)
            before += len(sources)
        for column in columns[0], columns[3]:
            column.append(jnp.full(1, before, jnp.int32))
        starts, sources, targets, back, order = map(jnp.concatenate, columns)
        return SortedEdges(starts, sources, targets, Groups(back, order))

    def join(self, taps: Mapping[str, Taps], count: int) -> Taps:
        """The taps of all edges, with `count` weights each."""
        lags, weights = [jnp.zeros(0, jnp.int32)], [jnp.zeros((count, 0))]
        for name in self._names:
            lags.append(taps[name].lags)
            weights.append(
                jnp.pad(taps[name].weights, ((0, count - len(taps[name].weights)), (0, 0)))
            )
        return Taps(jnp.concatenate(lags), jnp.concatenate(weights, axis=1))

    @staticmethod
    def compress(ends: SortedEdges, taps: Taps, *, transpose: bool = False) -> list[Array]:
        """Where each row's edges start, and their sources, lags and weights, sorted by source."""
        if not transpose:
            return [ends.starts, ends.sources, *taps]
        starts, order = ends.by_source
        return [starts, ends.targets[order], taps.lags[order], taps.weights[:, order]]
