"""Positions and indices as checked arrays, and the mesh of a sphere."""

import numpy as np
import scipy

from jaxdelay.connectome._matrices import as_floats, read_only, to_dense


def as_points(value: object, argument: str) -> np.ndarray:
    points = to_dense(as_floats(value, argument))
    if points.shape[1:] != (3,) or not points.size or not np.isfinite(points).all():
        raise ValueError(
            f"`{argument}` has shape {points.shape}, or holds NaN. Pass a row of x, y and z each."
        )
    return read_only(points)


def as_indices(value: object, argument: str, first: int, stop: int) -> np.ndarray:
    if np.asarray(value, dtype=object if isinstance(value, str) else None).dtype == bool:
        raise ValueError(f"`{argument}` is a mask. Pass its indices, with `np.flatnonzero`.")
    numbers = to_dense(as_floats(value, argument))
    if (bad := ~((numbers >= first) & (numbers < stop) & (numbers == numbers.round()))).any():
        raise ValueError(
            f"`{argument}` holds {numbers[bad][0]:g}. Pass indices from {first} to {stop - 1}."
        )
    return read_only(numbers.astype(np.int32))


def icosphere(subdivisions: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and triangles of an icosahedron whose sides are halved so many times."""
    golden = (1 + 5**0.5) / 2
    rectangle = [[0, y, z * golden] for y in (-1, 1) for z in (-1, 1)]
    points = np.concatenate([np.roll(rectangle, k, axis=1) for k in range(3)]) / np.hypot(1, golden)
    triangles = scipy.spatial.ConvexHull(points).simplices
    triangles = np.where(
        np.linalg.det(points[triangles])[:, None] > 0, triangles, triangles[:, ::-1]
    )
    for _ in range(subdivisions):
        ends = np.sort(np.stack([triangles, np.roll(triangles, -1, axis=1)], axis=-1))
        sides, side = np.unique(ends.reshape(-1, 2), axis=0, return_inverse=True)
        (a, b, c), (ab, bc, ca) = triangles.T, len(points) + side.reshape(-1, 3).T
        triangles = np.r_[np.c_[a, ab, ca], np.c_[b, bc, ab], np.c_[c, ca, bc], np.c_[ab, bc, ca]]
        middles = points[sides].sum(axis=1)
        points = np.r_[points, middles / np.linalg.norm(middles, axis=1, keepdims=True)]
    return points, triangles
