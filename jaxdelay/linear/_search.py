"""Searches the complex plane for characteristic roots, from right to left.

The upper half plane is cut into rectangles. Each is either proved to hold no root, or halved, or
small enough for `roots_within`, which counts its roots as it finds them. So none is missed.
"""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple, final

import numpy as np
import scipy

from jaxdelay.linear._contour import roots_within
from jaxdelay.linear._matrix import HostMatrix

# The longest side of a rectangle that goes to `roots_within`, times the longest delay.
_SIDE = 3.0
# Further left than this over the longest delay, exp(-s delay) comes close to overflowing.
_FURTHEST = 300.0
_MOST_RECTANGLES = 200_000
# Edges lie at odd places, so that no root at a round number falls between two rectangles.
_ODD = 1.0137


class SearchError(ArithmeticError):
    """The roots could not all be found."""


class _Rectangle(NamedTuple):
    """One that touches the real axis reaches as far below it as above."""

    left: float
    right: float
    bottom: float
    top: float

    @property
    def centre(self) -> complex:
        return complex(self.left + self.right, self.bottom + self.top) / 2

    @property
    def radius(self) -> float:
        return abs(complex(self.right - self.left, self.top - self.bottom)) / 2

    @property
    def side(self) -> float:
        return max(self.right - self.left, self.top - self.bottom)

    def halves(self) -> tuple["_Rectangle", "_Rectangle"]:
        middle = self.centre
        if self.right - self.left == self.side:
            return self._replace(left=middle.real), self._replace(right=middle.real)
        if self.bottom < 0:
            third = self.top / 3
            return self._replace(bottom=-third, top=third), self._replace(bottom=third)
        return self._replace(top=middle.imag), self._replace(bottom=middle.imag)


@final
class Component:
    """Variables that all act on one another. The roots of a network are those of its components.

    Apart, the equal nodes of a chain have simple roots. Together they would have one of high
    order, which rounding scatters widely.
    """

    def __init__(self, whole: HostMatrix, members: np.ndarray, nodes: np.ndarray) -> None:
        self.members, self.matrix = members, (matrix := whole.among(members))
        self.longest = matrix.delays.max(initial=0.0)
        self.rate = self.largest_root(0.0)
        _, node = np.unique(nodes[members], return_inverse=True)
        is_local = (node[matrix.rows] == node[matrix.columns]) & (matrix.delays == 0)
        self._edges, local = HostMatrix(matrix, ~is_local), HostMatrix(matrix, is_local)

        # Each node's own matrix, padded to the size of the largest.
        order = np.argsort(node, kind="stable")
        slot = np.empty_like(node)
        slot[order] = np.arange(len(node)) - np.searchsorted(node[order], node[order])
        self._blocks = np.zeros((node.max() + 1, slot.max() + 1, slot.max() + 1))
        at = node[local.rows], slot[local.rows], slot[local.columns]
        np.add.at(self._blocks, at, local.values)
        self._is_padding = np.ones(self._blocks.shape[:2], bool)
        self._is_padding[node, slot] = False
        self._node, self._slot = node, slot
        self._member = np.zeros(self._blocks.shape[:2], int)
        self._member[node, slot] = np.arange(len(node))

    def largest_root(self, real: float) -> float:
        """A bound on the magnitude of the roots whose real part is `real` or more."""
        balanced, _ = scipy.linalg.matrix_balance(self.matrix.bound(real), permute=False)
        return _ODD * float(balanced.sum(axis=1).max())

    def is_empty(self, centre: complex, radius: float, left: float) -> tuple[bool, float]:
        """Whether a disc surely has no root to the right of `left`, and a rough loop gain there.

        With D the nodes' own part of Δ at the centre and E the rest, a root needs D⁻¹E to have an
        eigenvalue of -1. It has none if a bound G on its entries has a spectral radius below 1,
        which is so just when (1 - G) x = 1 has a positive solution.
        """
        diagonal = np.where(self._is_padding, 1.0, centre)[..., None] * np.eye(len(self._member.T))
        inverse = abs(np.linalg.inv(diagonal - self._blocks))[self._node, self._slot]
        unit = np.eye(len(self.members))
        edges = self._edges.bound(left)
        rest = edges + radius * unit
        gain = np.einsum("ik,ikj->ij", inverse, rest[self._member[self._node]])
        solution = np.linalg.solve(unit - gain, np.ones(len(unit)))
        return bool((solution > 0).all()), (
            inverse * edges.sum(axis=1)[self._member[self._node]]
        ).sum()

    def longest_side(self, rectangle: _Rectangle) -> float:
        """The longest side that `roots_within` can take in that part of the plane."""
        return min(_SIDE / self.longest, 2 * max(self.rate, abs(rectangle.centre)))

    def is_small(self, rectangle: _Rectangle) -> bool:
        """Whether to look for the roots in a rectangle, rather than to halve it."""
        side = self.longest_side(rectangle)
        if rectangle.side > side or rectangle.side < side / 32 or len(self.members) < 32:
            return rectangle.side <= side
        # Halves that may well prove empty are far cheaper than contour integrals.
        left, heights = rectangle.left, np.linspace(rectangle.bottom, rectangle.top, 3)
        padding = self._is_padding[..., None] * np.eye(len(self._member.T))
        own = np.linalg.eigvals(self._blocks + (left - self.rate) * padding)
        is_calm = all(self.is_empty(complex(left, y), 0.0, left)[0] for y in heights)
        return own.real.max() >= left or not is_calm


def components(matrix: HostMatrix, nodes: np.ndarray, is_held: np.ndarray) -> list[Component]:
    """The strongly connected components, without the variables that are held at a bound."""
    graph = scipy.sparse.csr_array(
        (abs(matrix.values), (matrix.rows, matrix.columns)), matrix.shape
    )
    _, labels = scipy.sparse.csgraph.connected_components(graph, connection="strong")
    return [
        Component(matrix, np.flatnonzero(labels == label), nodes)
        for label in np.unique(labels[~is_held])
    ]


@final
class Search:
    """Yields the roots on and above the real axis with their components, in rough order.

    Attributes:
        floor: Roots to the left of this may be passed over. It can be raised along the way.
    """

    def __init__(self, parts: list[Component], floor: float = -np.inf) -> None:
        self.floor, self._parts = floor, parts
        self._waiting: list[tuple[float, float, int, Component, _Rectangle]] = []
        self._count = itertools.count()

    def __iter__(self) -> Iterator[tuple[np.ndarray, Component]]:
        for part in self._parts:
            if part.longest == 0:
                roots = np.linalg.eigvals(part.matrix.at(0.0).real).astype(complex)
                yield roots[roots.imag >= 0], part
                continue
            edge = -1e-3 * min(part.rate, _ODD / part.longest)
            height = part.largest_root(edge)
            self._add(part, _Rectangle(edge, height, -height, height))
            self._wait(part, _Rectangle(-np.inf, edge, -np.inf, np.inf))

        while self._waiting and self._waiting[0][-1].right > self.floor:
            *_, count, part, rectangle = heapq.heappop(self._waiting)
            if count > _MOST_RECTANGLES or -rectangle.right * part.longest > _FURTHEST:
                raise SearchError
            if rectangle.top == np.inf:
                self._add_column(part, rectangle.right)
            elif rectangle.left < self.floor:
                self._add(part, rectangle)
            elif (found := _roots_in(part, rectangle)) is not None:
                yield found, part
            else:
                for half in rectangle.halves():
                    self._add(part, half)

    def _add_column(self, part: Component, right: float) -> None:
        """Takes a strip off all that lies to the left of `right`."""
        left = right - min(_SIDE / 2 / part.longest, max(part.rate, -right))
        height = part.largest_root(max(left, self.floor))
        self._add(part, _Rectangle(left, right, -height, height))
        self._wait(part, _Rectangle(-np.inf, left, -np.inf, np.inf))

    def _add(self, part: Component, rectangle: _Rectangle) -> None:
        if rectangle.right > self.floor:
            rectangle = rectangle._replace(left=max(rectangle.left, self.floor))
            is_empty, gain = part.is_empty(rectangle.centre, rectangle.radius, rectangle.left)
            if not is_empty:
                self._wait(part, rectangle, gain)

    def _wait(self, part: Component, rectangle: _Rectangle, gain: float = 0.0) -> None:
        # Halving is cheap and goes first. Then the likeliest, whose roots raise the floor.
        if rectangle.top == np.inf or rectangle.side > part.longest_side(rectangle):
            gain = np.inf
        order = -rectangle.right, -gain, next(self._count)
        heapq.heappush(self._waiting, (*order, part, rectangle))


def _roots_in(part: Component, rectangle: _Rectangle) -> np.ndarray | None:
    """The roots in a rectangle, or `None` if it must be halved."""
    if not part.is_small(rectangle):
        return None
    if rectangle.side < 1e-4 * min(part.rate, 1 / part.longest):
        raise SearchError
    roots = roots_within(part.matrix, rectangle.centre, 1.1 * rectangle.radius)
    if roots is None:
        return None
    left, right, bottom, top = rectangle
    x, y = roots.real, roots.imag
    return roots[(left <= x) & (x < right) & (max(bottom, 0) <= y) & (y < top)]
