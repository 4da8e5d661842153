"""Distances along a mesh of triangles.

A path along the edges zigzags, and is up to 15 % too long on a regular mesh. So strips of triangles
are unfolded into a plane, which gives the length of every straight line from a vertex across a few
of them. Shortest paths are then made of those lines.
"""

from typing import TypeAlias

import numpy as np
import scipy

# Pairs of vertices, and a length for each.
Pairs: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]

# The most triangles that one straight line crosses.
_STRIP = 14
# For the sake of memory, the strips of only so many corners are unfolded together,
_CORNERS = 2**13
# and paths are sought from only so many vertices at once.
_SOURCES = 256


def straight_lines(
    vertices: np.ndarray, triangles: np.ndarray, reach: float = np.inf
) -> "scipy.sparse.csr_array":
    """The lengths of the straight lines between vertices, as a graph. None past `reach` counts."""
    size = len(vertices)
    # Each corner of each triangle, with the two ends of the side that it faces.
    tips, lefts, rights = (
        np.roll(triangles, -k, axis=1).ravel().astype(np.int64) for k in range(3)
    )
    sides = np.minimum(lefts, rights) * size + np.maximum(lefts, rights)
    order = np.argsort(sides, kind="stable")
    shared = np.flatnonzero(np.diff(sides[order]) == 0)
    across = np.full(len(tips), -1)
    across[order[shared]], across[order[shared + 1]] = order[shared + 1], order[shared]

    def length(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.linalg.norm(vertices[a] - vertices[b], axis=1)

    def unfolded(tip: np.ndarray, ends: np.ndarray, at: np.ndarray) -> np.ndarray:
        """A tip in the complex plane, to the right of its side, which runs `at` two points."""
        base, first, second = length(*ends), length(ends[0], tip), length(ends[1], tip)
        along = (base**2 + first**2 - second**2) / (2 * base)
        height = np.sqrt(np.maximum(first**2 - along**2, 0))
        return at[0] + (at[1] - at[0]) / base * (along - 1j * height)

    along = np.r_[lefts, rights], np.r_[rights, lefts], np.tile(length(lefts, rights), 2)
    found = [_shortest([along], size)]
    by_tip = np.argsort(tips, kind="stable")
    for corner in np.array_split(by_tip, -(-len(tips) // _CORNERS)):
        source, ends = tips[corner], np.stack([lefts[corner], rights[corner]])
        lines = []
        with np.errstate(divide="ignore", invalid="ignore"):
            # The source is the origin, and sees the side between the two `rays`, anticlockwise.
            at = np.stack([np.zeros(len(corner), complex), length(*ends) + 0j])
            at = rays = at - unfolded(source, ends[::-1], at[::-1])
            for _ in range(_STRIP - 1):
                going = (across[corner] >= 0) & (_turn(*rays) > 0)
                going &= abs(at).sum(axis=0) - abs(at[1] - at[0]) <= 2 * reach
                corner, source = across[corner[going]], source[going]
                ends, at, rays = ends[:, going], at[:, going], rays[:, going]
                tip = tips[corner]
                point = unfolded(tip, ends, at)
                after, before = _turn(rays[0], point) > 0, _turn(point, rays[1]) > 0
                lines.append(
                    (source[after & before], tip[after & before], abs(point[after & before]))
                )
                # The view goes on through the two far sides, which face the ends of this one.
                own = corner - corner % 3 + (corner + np.array([[1], [2]])) % 3
                facing = np.where(tips[own[0]] == ends[0], own[::-1], own)
                corner, source = facing.ravel(), np.tile(source, 2)
                ends = np.stack([np.r_[ends[0], tip], np.r_[tip, ends[1]]])
                at = np.stack([np.r_[at[0], point], np.r_[point, at[1]]])
                rays = np.stack(
                    [
                        np.r_[rays[0], np.where(after, point, rays[0])],
                        np.r_[np.where(before, point, rays[1]), rays[1]],
                    ]
                )
        found.append(_shortest(lines, size))
    sources, targets, lengths = _shortest(found, size)
    return scipy.sparse.csr_array((lengths, (sources, targets)), shape=(size, size))


def _turn(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Positive if the second direction is anticlockwise from the first."""
    return first.real * second.imag - first.imag * second.real


def _shortest(parts: list[Pairs], size: int) -> Pairs:
    """Each pair once, with the least of its lengths."""
    sources, targets, lengths = map(np.concatenate, zip(*parts, strict=True))
    pairs = sources.astype(np.int64) * size + targets
    order = np.argsort(pairs, kind="stable")
    starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    least = np.minimum.reduceat(lengths[order], starts) if starts.size else lengths
    return sources[order[starts]].astype(np.int32), targets[order[starts]].astype(np.int32), least


def pairs_within(vertices: np.ndarray, lines: "scipy.sparse.csr_array", cutoff: float) -> Pairs:
    """Both vertices and the distance of each pair that is no further apart than `cutoff`."""
    tree, found = scipy.spatial.KDTree(vertices), []
    groups = [np.arange(len(vertices))]
    while groups:
        group = groups.pop()
        low, high = vertices[group].min(axis=0), vertices[group].max(axis=0)
        if len(group) > _SOURCES:
            groups += np.array_split(group[np.argsort(vertices[group, np.argmax(high - low)])], 2)
            continue
        # No path is shorter than the chord, so the search needs only the vertices in a ball.
        radius = np.linalg.norm(high - low) / 2 + cutoff
        near = np.array(tree.query_ball_point((low + high) / 2, 1.001 * radius, return_sorted=True))
        distances = scipy.sparse.csgraph.dijkstra(
            lines[near][:, near], indices=np.searchsorted(near, group), limit=cutoff
        )
        rows, columns = np.nonzero(distances <= cutoff)
        found.append(
            (group[rows].astype(np.int32), near[columns].astype(np.int32), distances[rows, columns])
        )
    first, second, distances = map(np.concatenate, zip(*found, strict=True))
    return first, second, distances
