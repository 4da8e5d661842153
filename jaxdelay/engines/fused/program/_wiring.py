"""The edges of all projections as one list between the machine's rows."""

from collections.abc import Mapping, Sequence
from typing import final

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxdelay.engines._link import Taps
from jaxdelay.engines._plan import Plan


@final
class Wiring:
    """Which rows the edges join.

    Attributes:
        depth: No edge reaches further back than this many steps.
        synapses: How many edges carry spikes instead.
    """

    def __init__(self, plan: Plan, lines: Sequence[str | None], nodes: int, depth: int) -> None:
        self.synapses = sum(len(link.topology) for link in plan.spike_links.values())
        self._names = [name for name in lines if name is not None]
        self.nodes, self.rows, self.depth = nodes, nodes * len(lines), depth
        ends = [np.zeros((2, 0), np.int32)]
        for name in self._names:
            topology = plan.links[name].topology
            ends.append(np.stack([topology.sources, topology.targets]) + lines.index(name) * nodes)
        self.sources, self.targets = np.concatenate(ends, axis=1)

    def __len__(self) -> int:
        return len(self.sources)

    def join(self, taps: Mapping[str, Taps], count: int) -> Taps:
        """The taps of all edges, with `count` weights each."""
        lags, weights = [jnp.zeros(0, jnp.int32)], [jnp.zeros((count, 0))]
        for name in self._names:
            lags.append(taps[name].lags)
            weights.append(
                jnp.pad(taps[name].weights, ((0, count - len(taps[name].weights)), (0, 0)))
            )
        return Taps(jnp.concatenate(lags), jnp.concatenate(weights, axis=1))

    def compress(self, taps: Taps, *, transpose: bool = False) -> list[Array | np.ndarray]:
        """Where each row's edges start, and their sources, lags and weights, sorted by source."""
        sources, targets = (
            (self.targets, self.sources) if transpose else (self.sources, self.targets)
        )
        starts = np.concatenate([[0], np.cumsum(np.bincount(targets, minlength=self.rows))])
        ranks = targets.astype(np.int64) * self.rows + sources
        if (np.diff(ranks) < 0).any():
            order = np.argsort(ranks, kind="stable").astype(np.int32)
            sources, order = sources[order], lax.optimization_barrier(order)
            taps = Taps(taps.lags[order], taps.weights[:, order])
        return [starts.astype(np.int32), sources, *taps]
