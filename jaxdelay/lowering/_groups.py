"""Edges grouped by a key, such as their source."""

from typing import NamedTuple

import numpy as np
from jax import lax

from jaxdelay._base import Numbers, array_module, is_traced
from jaxdelay.lowering._cache import cached


class Groups(NamedTuple):
    """Group g has the `edges` from `starts[g]` up to `starts[g + 1]`.

    `edges` is `None` if they already stand in that order.
    """

    starts: Numbers
    edges: Numbers | None

    @classmethod
    def of(cls, keys: Numbers, count: int) -> "Groups":
        """The edges by their `keys`, which lie below `count`."""
        xp = array_module(keys)
        edges = xp.argsort(keys, stable=True).astype(np.int32)
        return cls(starts_of(keys[edges], count), edges)


def starts_of(keys: Numbers, count: int) -> Numbers:
    """Where each group starts among sorted `keys`, and where the last one ends."""
    xp = array_module(keys)
    return xp.searchsorted(keys, xp.arange(count + 1, dtype=np.int32)).astype(np.int32)


def order_of(keys: np.ndarray) -> np.ndarray | None:
    """The edges in the order of their `keys`, or `None` if they stand in it."""
    is_sorted = not (keys[1:] < keys[:-1]).any()
    return None if is_sorted else np.argsort(keys, stable=True).astype(np.int32)


def arranged(values: Numbers, order: Numbers | None) -> Numbers:
    """One value for each edge, in `order`."""
    if order is None:
        return values
    # The barrier keeps XLA from spending minutes on folding a large constant.
    return values[lax.optimization_barrier(order) if is_traced(values) else np.asarray(order)]


@cached
def wired_ports(starts: Numbers, order: Numbers | None = None) -> tuple[Numbers, Numbers]:
    """Of edges grouped by source, the sources that have any, and each edge's among those."""
    degrees = np.diff(np.asarray(starts))
    wired = np.flatnonzero(degrees).astype(np.int32)
    ports = np.repeat(np.arange(len(wired), dtype=np.int32), degrees[wired])
    return wired, ports if order is None else ports[np.argsort(np.asarray(order))]
