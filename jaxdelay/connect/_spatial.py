"""Rules that depend on where the nodes are. They look at the pairs a piece at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy
from jaxtyping import ArrayLike, Float, PRNGKeyArray

from jaxdelay._base import as_numbers
from jaxdelay.connect._arguments import check_size, generator
from jaxdelay.network import Edges

Points = Float[np.ndarray, "node axis"]
Pairs = tuple[np.ndarray, np.ndarray]
OfDistance = float | Callable[[np.ndarray], ArrayLike]
OfPositions = float | Callable[[np.ndarray, np.ndarray], ArrayLike]

_AT_ONCE = 2**20


def by_distance(
    sources: ArrayLike,
    targets: ArrayLike,
    probability: OfDistance = 1.0,
    *,
    radius: float | None = None,
    box: ArrayLike | None = None,
    weights: OfDistance = 1.0,
    delays: OfDistance = 0.0,
    key: PRNGKeyArray | None = None,
    self_connections: bool = True,
) -> Edges:
    """Joins each pair at most once, with a `probability` that depends on its distance.

    Args:
        sources: The position of each source, as [node, axis] or as [node].
        targets: That of each target.
        probability: A number, or a function of an array of distances, such as
            `lambda d: np.exp(-d / 0.2)`.
        weights: Likewise a number or a function.
        delays: Likewise, in ms.
        radius: No longer edge is made. With it, time follows the near pairs, and otherwise all.
        box: The length of each axis, if space wraps round. Distances take the shorter way.
        key: Needed unless each probability is 0 or 1.
        self_connections: `False` leaves out the edges whose two ends have the same index.
    """
    pre, post = _as_points("sources", sources), _as_points("targets", targets)
    if pre.shape[1] != post.shape[1]:
        raise ValueError(
            f"`sources` have {pre.shape[1]} coordinates and `targets` have {post.shape[1]}. "
            "Pass positions in one space, as [node, axis]."
        )
    sides = None if box is None else as_numbers("box", box)
    if sides is not None:
        if sides.shape not in ((), pre.shape[1:]) or (sides <= 0).any():
            raise ValueError(f"`box` is {box!r}. Pass a length above 0, or one for each axis.")
        # The remainder of a tiny negative number rounds up to a whole side.
        pre, post = pre % sides % sides, post % sides % sides

    def distances(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray]:
        gaps = abs(pre[rows] - post[columns])
        return (np.linalg.norm(gaps if sides is None else np.minimum(gaps, sides - gaps), axis=1),)

    pairs = _all_pairs(len(pre), len(post)) if radius is None else _near(pre, post, radius, sides)
    return _joined(pairs, distances, (probability, weights, delays), key, self_connections)


def by_position(
    sources: ArrayLike,
    targets: ArrayLike,
    probability: OfPositions,
    *,
    weights: OfPositions = 1.0,
    delays: OfPositions = 0.0,
    key: PRNGKeyArray | None = None,
    self_connections: bool = True,
) -> Edges:
    """Joins each pair at most once, with a `probability` that is any function of its two ends.

    `sources` and `targets` hold any coordinates of each node, as [node, axis] or as [node].
    `probability`, `weights` and `delays` are each a number, or a function of those of some pairs,
    such as `lambda source, target: source[:, 0] < target[:, 0]`. The rest is as in `by_distance`.
    """
    pre, post = _as_coordinates("sources", sources), _as_coordinates("targets", targets)
    pairs, values = _all_pairs(len(pre), len(post)), (probability, weights, delays)
    return _joined(pairs, lambda i, j: (pre[i], post[j]), values, key, self_connections)


def _as_coordinates(name: str, positions: ArrayLike) -> np.ndarray:
    """Whole numbers stay whole, so that they can index a table and long IDs stay exact."""
    points, given = _as_points(name, positions), np.asarray(positions)
    return given.astype(np.int64) if given.dtype.kind in "iu" else points.reshape(given.shape)


def _as_points(name: str, positions: ArrayLike) -> Points:
    points = np.asarray(as_numbers(name, positions))
    if points.ndim not in (1, 2) or not points.size:
        raise ValueError(
            f"`{name}` has shape {points.shape}. Pass the position of each node, as [node, axis]."
        )
    return points.reshape(len(points), -1)


def _all_pairs(sources: int, targets: int) -> Iterator[Pairs]:
    for first in range(0, sources * targets, _AT_ONCE):
        yield np.divmod(np.arange(first, min(first + _AT_ONCE, sources * targets)), targets)


def _near(pre: Points, post: Points, radius: float, box: np.ndarray | None) -> Iterator[Pairs]:
    if (reach := as_numbers("radius", radius, minimum=0.0)).shape:
        raise ValueError(f"`radius` has shape {reach.shape}. Pass one distance.")
    # On a grid, rounding would otherwise keep some of the pairs at the radius and drop others.
    reach = float(reach) * (1 + 1e-9)
    tree = scipy.spatial.KDTree(post, boxsize=box)
    pieces = np.cumsum(tree.query_ball_point(pre, reach, return_length=True)) // _AT_ONCE
    for rows in np.split(np.arange(len(pre)), np.flatnonzero(np.diff(pieces)) + 1):
        some = scipy.spatial.KDTree(pre[rows], boxsize=box)
        found = some.sparse_distance_matrix(tree, reach, output_type="ndarray")
        yield np.divmod(np.sort(rows[found["i"]] * len(post) + found["j"]), len(post))


def _joined(
    pairs: Iterator[Pairs],
    describe: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, ...]],
    rules: tuple[OfDistance | OfPositions, ...],
    key: PRNGKeyArray | None,
    self_connections: bool,
) -> Edges:
    """The edges that the rules for probability, weights and delays make of what `describe` says."""
    rng, count, pieces = None, 0, []
    for rows, columns in pairs:
        if not self_connections:
            rows, columns = rows[rows != columns], columns[rows != columns]
        arguments = describe(rows, columns)
        chances = _evaluated("probability", rules[0], arguments, 0.0)
        if (chances > 1).any():
            raise ValueError(f"`probability` goes up to {chances.max():g}. Keep it from 0 to 1.")
        if rng is None and (chances % 1).any():
            rng = generator(key, "edges")
        kept = chances > (0 if rng is None else rng.random(len(rows)))
        check_size(count := count + int(kept.sum()))
        arguments = tuple(x[kept] for x in arguments)
        weights = _evaluated("weights", rules[1], arguments, -np.inf)
        delays = _evaluated("delays", rules[2], arguments, 0.0)
        pieces.append((rows[kept].astype("i4"), columns[kept].astype("i4"), weights, delays))
    return Edges(*map(np.concatenate, zip(*pieces, strict=True)))


def _evaluated(
    name: str, rule: OfDistance | OfPositions, arguments: tuple[np.ndarray, ...], minimum: float
) -> np.ndarray:
    count = len(arguments[0])
    values = as_numbers(name, rule(*arguments) if callable(rule) else rule, minimum=minimum)
    if values.shape and not (callable(rule) and values.shape == (count,)):
        raise ValueError(
            f"`{name}` has shape {values.shape} for {count} pairs. Pass one number, or a function "
            "that gives one for each pair."
        )
    return np.broadcast_to(values, count)
