"""One freed quantity: where it starts, which entries move, and which move together."""

import numbers
from typing import final

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay import tuning
from jaxdelay._base import Numbers, array_module, as_numbers, by_label
from jaxdelay.fitting._constraints import Constraint, Positive
from jaxdelay.network import Edges, Network, RegionMap


@final
class Quantity:
    """A freed quantity of one network. Those of edges are held as one value for each edge.

    Attributes:
        place: Where the network keeps it, or `None` for a quantity of the user's own.
        edges: The edges that it belongs to, if any.
        start: The first value, as a pytree of float64 arrays.
        stuck: How many entries are free but can never move.
    """

    def __init__(
        self, net: Network, name: str, constraint: Constraint, apply: tuning.Apply | None
    ) -> None:
        self.name, self.constraint = name, constraint
        self.place = place = tuning.locate(net, name, apply)
        self.edges: Edges | None = None
        start = constraint.start
        if place is None:
            start = constraint._default() if start is None else start
        else:
            net = net if start is None else net.set({name: start})
            if tuning.is_on_edges(net, place):
                self.edges = net.projections[place[0]].edges
                start = getattr(self.edges, place[1])
            elif (surface := RegionMap.within(net)) and np.shape(start) == (len(surface.labels),):
                # A region's vertices move together.
                start = by_label(start, surface.labels)
            else:
                start = net.get(name)
        start, self._rest = eqx.partition(_as_arrays(name, start), eqx.is_inexact_array)
        if not any(leaf.size for leaf in jax.tree.leaves(start)):
            raise ValueError(f"{name!r} holds no real numbers to fit. Take it out of `free`.")

        self._mask: np.ndarray | None = None
        self._mirror: np.ndarray | None = None
        if constraint.mask is not None or constraint.symmetric:
            start = self._restrict(start)
            if place is not None:
                net.set({name: start})  # A mask may have given it a shape that does not fit.
        self.stuck = 0
        self.start = jax.tree.map(self._admit, start)

    def value(self, start: PyTree, offset: PyTree) -> PyTree:
        """The value at `offset`. Concrete offsets give float64."""
        return eqx.combine(jax.tree.map(self._move, start, offset), self._rest)

    def free_entries(self) -> PyTree:
        """`start` with True for each entry that may move."""
        mask = True if self._mask is None else self._mask
        return jax.tree.map(lambda start: np.broadcast_to(mask, start.shape), self.start)

    def _move(self, start: Numbers, offset: Numbers) -> Numbers:
        xp = array_module(offset)
        offset = xp.asarray(offset, float)
        if self._mirror is not None:
            offset = (offset + offset.ravel()[self._mirror]) / 2
        if self._mask is None:
            return xp.asarray(self.constraint._move(start, offset))
        # Entries that stay may lie outside the range. The inner `where` stops their NaN gradient.
        with np.errstate(all="ignore"):
            moved = self.constraint._move(start, xp.where(self._mask, offset, 0))
        return xp.where(self._mask, moved, start)

    def _admit(self, start: Numbers) -> np.ndarray:
        start = np.array(start, np.float64)
        free = np.ones(start.shape, bool) if self._mask is None else self._mask
        start[free] = self.constraint._admit(self.name, start[free])
        if isinstance(self.constraint, Positive):
            self.stuck += int((start[free] == 0).sum())
        return start

    def _restrict(self, start: PyTree) -> np.ndarray:
        """Settles the mask and the symmetry, and returns the start that goes with them."""
        if not isinstance(start, np.ndarray):
            raise ValueError(f"{self.name!r} is not one array, so drop `mask` and `symmetric`.")
        if self.edges is not None:
            start = np.broadcast_to(start, self.edges.sources.shape)
        if self.constraint.mask is not None:
            self._mask = self._checked_mask(start.shape)
            start = np.broadcast_to(start, self._mask.shape)
        if not self.constraint.symmetric:
            return start
        if self.edges is not None:
            self._mirror = _reverses(self.name, self.edges)
        elif start.ndim == 2 and start.shape == start.T.shape:
            self._mirror = np.arange(start.size).reshape(start.shape).T
        else:
            raise ValueError(
                f"{self.name!r} has shape {start.shape}, but `symmetric` is for edges and square "
                "matrices. Leave it out."
            )
        free = np.ones(start.shape, bool) if self._mask is None else self._mask
        if (free != free.ravel()[self._mirror]).any():
            raise ValueError(f"The `mask` of {self.name!r} is not symmetric. Use `mask | mask.T`.")
        return np.where(free, (start + start.ravel()[self._mirror]) / 2, start)

    def _checked_mask(self, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.asarray(self.constraint.mask)
        if not np.isin(mask, (0, 1)).all():
            raise ValueError(f"The `mask` of {self.name!r} must hold only True and False.")
        if self.edges is not None and mask.shape == self.edges.topology.shape:
            mask = mask[self.edges.targets, self.edges.sources]
        if shape and mask.shape != shape:
            raise ValueError(
                f"The `mask` of {self.name!r} has shape {mask.shape}. "
                f"Pass True or False for each of its values: {shape}."
            )
        if not mask.any():
            raise ValueError(f"The `mask` of {self.name!r} frees nothing. Mark entries with True.")
        return mask.astype(bool)


def _as_arrays(name: str, start: PyTree) -> PyTree:
    """Numbers and lists of them become arrays. A module keeps its plain numbers as settings."""

    def is_whole(node: object) -> bool:
        is_list = isinstance(node, list | tuple)
        return isinstance(node, eqx.Module) or (
            is_list and all(isinstance(leaf, numbers.Real) for leaf in jax.tree.leaves(node))
        )

    return jax.tree.map(
        lambda x: x if isinstance(x, eqx.Module) else as_numbers(name, x), start, is_leaf=is_whole
    )


def _reverses(name: str, edges: Edges) -> np.ndarray:
    """For each edge, the index of the one that runs the other way."""
    forward = np.lexsort((edges.sources, edges.targets))
    backward = np.lexsort((edges.targets, edges.sources))
    mirror = np.empty_like(forward)
    mirror[forward] = backward
    if (edges.sources[mirror] != edges.targets).any() or (
        edges.targets[mirror] != edges.sources
    ).any():
        raise ValueError(
            f"{name!r} cannot be symmetric, because some edges have no reverse. "
            "Symmetrise the connectome first, or build the network with `dense=True`."
        )
    return mirror
