"""The `Surface` class: a cortex as a mesh of triangles."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import final

import numpy as np
import scipy
from numpy.typing import ArrayLike

from jaxdelay._base import Numbers, array_module, by_label, columns_by_label, has_labels
from jaxdelay.connectome import _geodesics
from jaxdelay.connectome._connectome import Connectome
from jaxdelay.connectome._edge_list import MAX_EDGES
from jaxdelay.connectome._labels import Names, as_names, places
from jaxdelay.connectome._points import as_indices, as_points, icosphere

# The share of its area by which a mesh may be open and still count as closed.
_MOST_HOLES = 0.05


@final
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Surface:
    """A mesh of triangles, and the region that each vertex belongs to. It is immutable.

    Args:
        vertices: Positions in mm, [vertex, 3].
        triangles: The three vertices of each triangle, all going round the same way. The outside
            of an open mesh is the side from which that is anticlockwise.
        regions: The index of each vertex's region in a connectome, or -1 where it has none, as
            on the medial wall. By default all are in region 0.
        labels: A name for each region, by default "0", "1", ... Some may have no vertex.
    """

    vertices: np.ndarray
    triangles: np.ndarray
    regions: np.ndarray
    labels: Names

    def __init__(
        self,
        vertices: ArrayLike,
        triangles: ArrayLike,
        regions: ArrayLike | None = None,
        labels: Iterable[object] | None = None,
    ) -> None:
        points = as_points(vertices, "vertices")
        size, names = len(points), None if labels is None else as_names(labels)
        corners = as_indices(triangles, "triangles", 0, size)
        if corners.shape[1:] != (3,) or not corners.size:
            raise ValueError(f"`triangles` has shape {corners.shape}. Pass three vertices a row.")
        regions = np.zeros(size) if regions is None else regions
        owners = as_indices(
            regions, "regions", -1, max(size, 10**6) if names is None else len(names)
        )
        if owners.shape != (size,):
            raise ValueError(f"`regions` has shape {owners.shape}. Pass one a vertex: {size}.")
        names = as_names(range(owners.max() + 1)) if names is None else names
        vars(self).update(vertices=points, triangles=corners, regions=owners, labels=names)

    @classmethod
    def sphere(cls, subdivisions: int = 3, radius: float = 70.0, regions: int = 1) -> "Surface":
        """A sphere of 10 * 4**subdivisions + 2 vertices, in `regions` patches of like size."""
        if subdivisions not in range(9) or not radius > 0:
            raise ValueError(
                f"`subdivisions` is {subdivisions} and `radius` {radius}. "
                "Pass a whole number from 0 to 8, and a positive radius in mm."
            )
        points, triangles = icosphere(subdivisions)
        if regions not in range(1, len(points) // 4 + 1):
            raise ValueError(f"`regions` is {regions}. Pass from 1 to {len(points) // 4}.")
        # A spiral with the golden angle spreads any number of centres evenly.
        height = 1 - (2 * np.arange(regions) + 1) / regions
        around = np.sqrt(1 - height**2) * np.exp(1j * np.pi * (3 - 5**0.5) * np.arange(regions))
        centres = scipy.spatial.KDTree(np.c_[around.real, around.imag, height])
        return cls(radius * points, triangles, centres.query(points)[1], range(regions))

    @property
    def size(self) -> int:
        """The number of vertices."""
        return len(self.vertices)

    @property
    def areas(self) -> np.ndarray:
        """The area in square mm that each vertex stands for: a third of each of its triangles."""
        return self._at_vertices(np.linalg.norm(self._area_vectors(), axis=1)) / 3

    @property
    def normals(self) -> np.ndarray:
        """The outward unit normal at each vertex, [vertex, 3]; 0 if it is in no triangle."""
        summed = self._at_vertices(self._area_vectors())
        lengths = np.linalg.norm(summed, axis=1, keepdims=True)
        return summed / np.where(lengths > 0, lengths, 1)

    @property
    def membership(self) -> "scipy.sparse.csr_array":
        """[vertex, region], 1 where a vertex is in a region. `gain @ membership` sums by region."""
        (inside,) = np.nonzero(self.regions >= 0)
        entries = np.ones(len(inside)), (inside, self.regions[inside])
        return scipy.sparse.csr_array(entries, shape=(self.size, len(self.labels)))

    @property
    def means(self) -> "scipy.sparse.csr_array":
        """[region, vertex]: the weights of each region's mean over its area."""
        weighted = self.membership.T.multiply(self.areas)
        totals = weighted.sum(axis=1)
        return scipy.sparse.csr_array(
            weighted.multiply(1 / np.where(totals > 0, totals, 1)[:, None])
        )

    def local_connectome(
        self, cutoff: float, kernel: Callable[[np.ndarray], ArrayLike] | None = None
    ) -> Connectome:
        """The connections between vertices that are at most `cutoff` mm apart along the mesh.

        The weight from vertex j is `kernel(distance) * areas[j]`, and each vertex connects to
        itself too, so the summed input is an integral over the surface, whatever its resolution.
        The lengths are the distances. `normalise("row")` turns the integral into a mean.

        Args:
            cutoff: The longest connection in mm.
            kernel: Takes an array of distances in mm, and gives a value for each. By default 1.
        """
        areas = self.areas
        if not cutoff > 0:
            raise ValueError(f"`cutoff` is {cutoff}. Pass a positive distance in mm.")
        count = self.size**2 * min(1.0, np.pi * cutoff**2 / max(areas.sum(), 1e-300))
        if count > MAX_EDGES:
            raise ValueError(
                f"A `cutoff` of {cutoff} mm would make about {count:.2g} connections, and the "
                f"limit is {MAX_EDGES:.0g}. Shorten it, and check that the vertices are in mm."
            )
        lines = _geodesics.straight_lines(self.vertices, self.triangles, cutoff)
        targets, sources, distances = _geodesics.pairs_within(self.vertices, lines, cutoff)
        if not distances.any():
            raise ValueError(f"No two vertices are within the `cutoff` of {cutoff} mm. Raise it.")
        weights = (1.0 if kernel is None else np.asarray(kernel(distances))) * areas[sources]
        weights, lengths = (
            scipy.sparse.csr_array((values, (targets, sources)), shape=(self.size, self.size))
            for values in (weights, distances)
        )
        return Connectome(weights, lengths, centres=self.vertices)

    def distances_from(self, vertices: ArrayLike) -> np.ndarray:
        """Each vertex's distance in mm along the mesh from the nearest of some `vertices`.

        It is infinite where no path leads, as on the other hemisphere.
        """
        starts = as_indices(vertices, "vertices", 0, self.size).ravel()
        return scipy.sparse.csgraph.dijkstra(self._lines, indices=starts, min_only=True)

    def vertices_in(self, regions: str | int | Iterable[str | int]) -> np.ndarray:
        """The indices of the vertices in one region or several, given by label or index."""
        listed = [regions] if isinstance(regions, str | int | np.integer) else list(regions)
        return np.flatnonzero(np.isin(self.regions, self._region_indices(listed)))

    def by_vertex(
        self, values: ArrayLike | Mapping[str | int, float], default: float | None = None
    ) -> Numbers:
        """Gives each vertex the value of its region. The values may be traced.

        Args:
            values: One for each region, along the last axis, or a mapping from some regions'
                labels or indices to their values.
            default: The value of the other vertices, if there are any.
        """
        count = len(self.labels)
        # The entry after the regions' is the one that an index of -1 finds.
        places, chosen = np.full(count + 1, -1), np.arange(count)
        if has_labels(values) and not hasattr(values, "keys"):
            values = columns_by_label(by_label(values, self.labels), self.labels)
        if hasattr(values, "keys"):
            chosen = self._region_indices(list(values.keys()))
            values = [value for _, value in values.items()]  # type: ignore[union-attr]
        xp = array_module(values, default)
        table = xp.asarray(values, float)
        if table.shape[-1:] != (len(chosen),):
            raise ValueError(f"`values` has shape {table.shape}. Pass one a region: {count}.")
        places[chosen] = np.arange(len(chosen))
        if default is None and (places[self.regions] < 0).any():
            raise ValueError("Some vertices get no value from `values`. Pass theirs as `default`.")
        other = xp.full((*table.shape[:-1], 1), 0.0 if default is None else default, float)
        return xp.concatenate([table, other], axis=-1)[..., places[self.regions]]

    def in_order_of(self, labels: Iterable[object]) -> "Surface":
        """The surface with its regions numbered as in `labels`, such as a connectome's."""
        names = as_names(labels)
        if names == self.labels:
            return self
        order = np.array([*places(self.labels, names), -1])
        used = np.unique(self.regions[self.regions >= 0])
        if twice := [self.labels[i] for i in used if names.count(self.labels[i]) > 1]:
            raise ValueError(
                f"`labels` has {twice[0]!r} twice. Give each hemisphere's regions their own names."
            )
        if absent := [self.labels[i] for i in used if order[i] < 0]:
            raise ValueError(
                f"`labels` lacks {absent[:3]}, and has names like {list(names[:3])}. Rename them "
                "with `dataclasses.replace(surface, labels=...)`, or give their vertices -1."
            )
        return Surface(self.vertices, self.triangles, order[self.regions], names)

    def __repr__(self) -> str:
        counts = self.size, len(self.triangles), len(self.labels)
        return "Surface({} vertices, {} triangles, {} regions)".format(*counts)

    @functools.cached_property
    def _lines(self) -> "scipy.sparse.csr_array":
        return _geodesics.straight_lines(self.vertices, self.triangles)

    @functools.cached_property
    def _outward(self) -> np.ndarray:
        """The triangles, anticlockwise from outside. The Virtual Brain's go the other way."""
        sides = self.triangles.ravel(), np.roll(self.triangles, 1, axis=1).ravel()
        graph = scipy.sparse.csr_array((np.ones(len(sides[0])), sides), shape=(self.size,) * 2)
        pieces = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
        centres = np.c_[*(np.bincount(pieces, x) / np.bincount(pieces) for x in self.vertices.T)]
        corners, piece = (
            (self.vertices - centres[pieces])[self.triangles],
            pieces[self.triangles[:, 0]],
        )
        # Only a piece that is closed, but for small holes, has an inside. Its faces cancel.
        faces = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        holes = np.linalg.norm([np.bincount(piece, x) for x in faces.T], axis=0)
        is_closed = holes < _MOST_HOLES * np.bincount(piece, np.linalg.norm(faces, axis=1))
        inverted = is_closed & (np.bincount(piece, np.linalg.det(corners)) < 0)
        return np.where(inverted[piece, None], self.triangles[:, ::-1], self.triangles)

    def _area_vectors(self) -> np.ndarray:
        a, b, c = self.vertices[self._outward.T]
        return np.cross(b - a, c - a) / 2

    def _at_vertices(self, values: np.ndarray) -> np.ndarray:
        """The sum over the triangles of each vertex."""
        sums = np.zeros((self.size, *values.shape[1:]))
        np.add.at(sums, self.triangles, values[:, None])
        return sums

    def _region_indices(self, regions: list[str | int]) -> np.ndarray:
        for name in regions:
            if isinstance(name, str) and self.labels.count(name) != 1:
                raise ValueError(
                    f"{name!r} names {self.labels.count(name)} regions. "
                    f"Pass a label such as {self.labels[0]!r}, or an index."
                )
        indices = [self.labels.index(r) if isinstance(r, str) else r for r in regions]
        return as_indices(indices, "regions", 0, len(self.labels))
