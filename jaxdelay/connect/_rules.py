"""Which pairs of nodes each rule joins. Its arrays may be gigabytes, so `del` frees them early."""

import numpy as np
import scipy
from jaxtyping import PRNGKeyArray

from jaxdelay._base import as_count, as_numbers, chunks
from jaxdelay.connect._arguments import (
    EdgeValues,
    Nodes,
    as_nodes,
    check_size,
    generator,
    own_places,
    with_values,
)
from jaxdelay.network import Edges

_AT_ONCE = 2**20


def all_to_all(
    sources: Nodes,
    targets: Nodes,
    *,
    weights: EdgeValues = 1.0,
    delays: EdgeValues = 0.0,
    key: PRNGKeyArray | None = None,
    self_connections: bool = True,
) -> Edges:
    """Joins every source to every target. Values in a [source, target] array fit once flattened."""
    pre, post = as_nodes("sources", sources), as_nodes("targets", targets)
    check_size(len(pre) * len(post))
    edges = Edges(*_kept(np.repeat(pre, len(post)), np.tile(post, len(pre)), self_connections))
    return with_values(edges, weights, delays, key)


def one_to_one(
    sources: Nodes,
    targets: Nodes,
    *,
    weights: EdgeValues = 1.0,
    delays: EdgeValues = 0.0,
    key: PRNGKeyArray | None = None,
) -> Edges:
    """Joins the first source to the first target, the second to the second, and so on."""
    edges = Edges(as_nodes("sources", sources), as_nodes("targets", targets))
    return with_values(edges, weights, delays, key)


def with_probability(
    sources: Nodes,
    targets: Nodes,
    probability: float,
    *,
    key: PRNGKeyArray,
    weights: EdgeValues = 1.0,
    delays: EdgeValues = 0.0,
    self_connections: bool = True,
) -> Edges:
    """Joins each pair, independently and at most once, with the same `probability`."""
    pre, post = as_nodes("sources", sources), as_nodes("targets", targets)
    chance, pairs = as_numbers("probability", probability), len(pre) * len(post)
    if chance.shape or not 0 <= chance <= 1:
        raise ValueError(f"`probability` is {probability!r}. Pass one number from 0 to 1.")
    check_size(chance * pairs)
    rng, last, pieces = generator(key, "edges"), -1, [(pre[:0], post[:0])]
    while chance and last < pairs:
        # The gaps between joined pairs are geometric, so no other pair is ever looked at.
        gaps = rng.geometric(chance, min(int(chance * pairs) + 64, _AT_ONCE))
        places = last + np.cumsum(np.minimum(gaps, pairs + 1))
        rows, columns = np.divmod(places[places < pairs], len(post))
        pieces.append(_kept(pre[rows], post[columns], self_connections))
        last = places[-1]
    ends = [np.concatenate(end) for end in zip(*pieces, strict=True)]
    del pieces
    edges = Edges(*ends)
    del ends
    return with_values(edges, weights, delays, key)


def fixed_in_degree(
    sources: Nodes,
    targets: Nodes,
    degree: int,
    *,
    key: PRNGKeyArray,
    weights: EdgeValues = 1.0,
    delays: EdgeValues = 0.0,
    self_connections: bool = True,
    duplicates: bool = True,
) -> Edges:
    """Gives each target `degree` random sources, which are distinct if `duplicates=False`."""
    pre, post = as_nodes("sources", sources), as_nodes("targets", targets)
    degree = as_count("degree", degree, minimum=0)
    skipped = own_places(post, pre, self_connections)
    check_size(degree * len(post))
    rng, choices = generator(key, "edges"), len(pre) - (skipped < len(pre))
    if choices.min() < (min(degree, 1) if duplicates else degree):
        raise ValueError(
            f"`degree` is {degree}, but a target has only {choices.min()} sources to choose from. "
            "Lower it, or allow `duplicates` and `self_connections`."
        )
    rows = np.empty((len(post), degree), np.int32)
    for row, count, own in zip(rows, choices, skipped, strict=True):
        row[:] = rng.choice(count, degree, replace=duplicates)
        row += row >= own
    # Transposing a sparse matrix sorts in linear time, and keeps duplicates.
    entries = np.zeros(rows.size, bool), rows.ravel(), degree * np.arange(len(post) + 1, dtype="i4")
    matrix = scipy.sparse.csr_array(entries, (len(post), len(pre))).tocsc()
    del rows, row, entries
    edges = Edges(np.repeat(pre, np.diff(matrix.indptr)), _looked_up(post, matrix.indices))
    del matrix
    return with_values(edges, weights, delays, key)


def fixed_total(
    sources: Nodes,
    targets: Nodes,
    count: int,
    *,
    key: PRNGKeyArray,
    weights: EdgeValues = 1.0,
    delays: EdgeValues = 0.0,
    self_connections: bool = True,
) -> Edges:
    """Draws `count` pairs independently, so that a pair can be joined several times."""
    pre, post = as_nodes("sources", sources), as_nodes("targets", targets)
    count, skipped = as_count("count", count, minimum=0), own_places(pre, post, self_connections)
    check_size(count)
    rng, choices = generator(key, "edges"), len(post) - (skipped < len(post))
    if not choices.any():
        raise ValueError("The only pair joins a node to itself. Allow `self_connections`.")
    rows = np.repeat(
        np.arange(len(pre), dtype="i4"), rng.multinomial(count, choices / choices.sum())
    )
    columns = np.empty(count, np.int32)
    for part in chunks(count):
        high = len(post) if self_connections else choices[rows[part]]
        columns[part] = rng.integers(0, high, len(rows[part]), np.int32)
        if not self_connections:
            columns[part] += columns[part] >= skipped[rows[part]]
    edges = Edges(_looked_up(pre, rows), _looked_up(post, columns))
    del rows, columns
    return with_values(edges, weights, delays, key)


def _kept(
    pre: np.ndarray, post: np.ndarray, self_connections: bool
) -> tuple[np.ndarray, np.ndarray]:
    keep = slice(None) if self_connections else pre != post
    return pre[keep], post[keep]


def _looked_up(nodes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`nodes[places]`, written over `places`."""
    for part in chunks(len(places)):
        places[part] = nodes[places[part]]
    return places
