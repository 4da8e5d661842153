"""Sums over the edges into each node, in an order that never varies."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxdelay._base import Numbers
from jaxdelay.lowering._cache import cached


class Incoming(NamedTuple):
    """The edges as a few [target, edge] tables, each for targets of similar in-degree.

    A scatter would be simpler, but on a GPU it adds in a different order on every run.

    Attributes:
        real: Which entries are edges, and not padding.
        places: The row of each node, counted through all tables. One without edges has the row
            after the last. It is `None` if there is one table, in the order of the nodes.
    """

    edges: list[Numbers]
    real: list[Numbers]
    places: Numbers | None

    def arrange(self, values: Numbers, *, pad_with_zeros: bool = False) -> list[Array]:
        """One value for each edge, laid out as the tables."""
        # The barrier keeps XLA from spending minutes on folding large constant tables.
        tables = [jnp.asarray(values)[lax.optimization_barrier(edges)] for edges in self.edges]
        if not pad_with_zeros:
            return tables
        return [jnp.where(real, table, 0) for real, table in zip(self.real, tables, strict=True)]

    def sum(self, tables: list[Array]) -> Array:
        """Adds up [target, edge, ...] tables to [node, ...]."""
        return self.join([table.sum(axis=1) for table in tables])

    def join(self, sums: list[Array]) -> Array:
        """Puts the [target, ...] sums of the tables in the order of the nodes."""
        if self.places is None:
            return sums[0]
        rows = jnp.concatenate([*sums, jnp.zeros_like(sums[0][:1])])
        return rows.at[self.places].get(mode="promise_in_bounds", wrap_negative_indices=False)


@cached
def incoming(targets: Numbers, size: int) -> Incoming:
    """The tables of edges with these `targets`, among `size` nodes."""
    targets = np.asarray(targets)
    order = np.argsort(targets, kind="stable").astype(np.int32)
    degrees = np.bincount(targets, minlength=size)
    starts = np.cumsum(degrees) - degrees
    groups = _as_if_random(degrees) or _by_degree(degrees)
    tables = Incoming([], [], None)
    for members, width in groups:
        columns, counts = np.arange(width), degrees[members, None]
        # Padding repeats a target's own edge, so that NaN reaches no unconnected node.
        at = np.clip(starts[members, None] + np.minimum(columns, counts - 1), 0, None)
        tables.edges.append(order[at])
        tables.real.append(columns < counts)
    if len(groups) == 1 and len(groups[0][0]) == size:
        return tables
    listed = np.concatenate([members for members, _ in groups])
    places = np.full(size, len(listed), np.int32)
    places[listed] = np.arange(len(listed))
    return tables._replace(places=np.where(degrees > 0, places, np.int32(len(listed))))


def _by_degree(degrees: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """The members and the width of each table. None is more than half padding."""
    if not degrees.any():
        return [(np.arange(len(degrees)), 0)]
    is_even = degrees.max() <= 2 * degrees.mean()
    kinds = np.where(degrees > 0, 1 if is_even else np.frexp(degrees)[1], 0)
    members = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds[kinds > 0])]
    return [(nodes, int(degrees[nodes].max())) for nodes in members]


def _as_if_random(degrees: np.ndarray) -> list[tuple[np.ndarray, int]] | None:
    """Two tables that hold nearly any draw of so many edges, if these look like such a draw.

    Their shapes follow from the number of edges alone, so all draws share one compiled program.
    """
    size, mean = len(degrees), float(degrees.mean())
    few, spread = size // 8, math.sqrt(mean)
    if not few or not mean / 4 < degrees.var() < 2 * mean:
        return None
    most, busiest = np.split(np.argsort(degrees, kind="stable"), [size - few])
    # In standard deviations: the 7/8 quantile and the maximum, each with a margin.
    reaches = 1.3 + 4 / math.sqrt(size), math.sqrt(2 * math.log(size)) + 2
    widths = [math.ceil(mean + reach * spread + reach**2 / 6) for reach in reaches]
    fits = degrees[most].max() <= widths[0] and degrees[busiest].max() <= widths[1]
    return [(most, widths[0]), (busiest, widths[1])] if fits else None
