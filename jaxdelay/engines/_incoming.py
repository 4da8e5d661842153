"""Sums over the edges into each node, in an order that never varies."""

from typing import final

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array


@final
class Incoming:
    """The edges as a few [target, edge] tables, each for targets of similar in-degree.

    A scatter would be simpler, but on a GPU it adds in a different order on every run.
    """

    def __init__(self, targets: np.ndarray, size: int) -> None:
        order = np.argsort(targets, kind="stable").astype(np.int32)
        degrees = np.bincount(targets, minlength=size)
        starts = np.cumsum(degrees) - degrees
        is_even = degrees.max() * size <= 2 * len(targets)
        groups = np.where(degrees > 0, 1 if is_even else np.frexp(degrees)[1], 0)
        self._edges, self._real = [], []
        for group in np.unique(groups):
            members = np.flatnonzero(groups == group)
            columns, counts = np.arange(degrees[members].max()), degrees[members, None]
            # Padding repeats a target's own edge, so that NaN reaches no unconnected node.
            self._edges.append(order[starts[members, None] + np.minimum(columns, counts - 1)])
            self._real.append(columns < counts)
        self._places = np.argsort(np.argsort(groups, kind="stable"))

    def arrange(self, values: Array | np.ndarray, *, pad_with_zeros: bool = False) -> list[Array]:
        """One value for each edge, laid out as the tables."""
        # The barrier keeps XLA from spending minutes on folding large constant tables.
        tables = [jnp.asarray(values)[lax.optimization_barrier(edges)] for edges in self._edges]
        if not pad_with_zeros:
            return tables
        return [jnp.where(real, table, 0) for real, table in zip(self._real, tables, strict=True)]

    def sum(self, tables: list[Array]) -> Array:
        """Adds up [target, edge, ...] tables to [node, ...]."""
        return self.join([table.sum(axis=1) for table in tables])

    def join(self, sums: list[Array]) -> Array:
        """Puts the [target, ...] sums of the tables in the order of the nodes."""
        return sums[0] if len(sums) == 1 else jnp.concatenate(sums)[self._places]
