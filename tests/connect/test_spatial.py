import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jaxdelay import connect

rng = np.random.default_rng(0)
PRE, POST = rng.random((300, 2)), rng.random((200, 2))


def matrix(edges, values):
    dense = np.zeros((300, 200))
    np.add.at(dense, (edges.sources, edges.targets), values)
    return dense


@pytest.mark.parametrize("box", [None, 1.0])
def test_a_radius_gives_the_pairs_of_a_full_distance_matrix(box, monkeypatch):
    monkeypatch.setattr(connect._spatial, "_AT_ONCE", 1000)
    shifts = [(0, 0)] if box is None else [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    distances = np.min([cdist(PRE, POST + shift) for shift in shifts], axis=0)
    edges = connect.by_distance(PRE, POST, radius=0.2, box=box, weights=2.0, delays=lambda d: d / 3)
    np.testing.assert_array_equal(matrix(edges, edges.weights), 2.0 * (distances <= 0.2))
    np.testing.assert_allclose(matrix(edges, edges.delays), distances * (distances <= 0.2) / 3)
    assert (np.diff(edges.sources) >= 0).all()


def test_pairs_are_drawn_with_their_probability(key):
    chances = np.exp(-cdist(PRE, POST) / 0.3)
    edges = connect.by_distance(PRE, POST, lambda d: np.exp(-d / 0.3), key=key)
    for band in (chances < 0.2, chances >= 0.2):
        spread = np.sqrt((chances * (1 - chances))[band].sum())
        assert matrix(edges, 1)[band].sum() == pytest.approx(chances[band].sum(), abs=4 * spread)


def test_any_function_of_both_ends():
    edges = connect.by_position(
        PRE, POST[:, 0], lambda a, b: a[:, 1] < b, weights=lambda a, b: b, self_connections=False
    )
    expected = (PRE[:, 1:] < POST[:, 0]) * POST[:, 0] * (1 - np.eye(300, 200))
    np.testing.assert_array_equal(matrix(edges, edges.weights), expected)


def test_memory_follows_the_edges_and_no_neighbour_on_a_grid_is_lost():
    line = 0.1 * np.arange(100_000)
    tracemalloc.start()
    edges = connect.by_distance(line, line, radius=0.1, self_connections=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(edges.sources) == 2 * 99_999
    assert peak < 100e6


def test_no_pair_need_be_near():
    assert len(connect.by_distance(PRE, POST + 9, radius=0.1).sources) == 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: connect.by_distance(300, 200), "position of each node"),
        (lambda: connect.by_distance(PRE, POST[:, 0]), "one space"),
        (lambda: connect.by_distance(PRE, POST, 0.5), "needs a `key`"),
        (lambda: connect.by_distance(PRE, POST, lambda d: 1 / d), "from 0 to 1"),
        (lambda: connect.by_distance(PRE, POST, box=0.0), "`box`"),
        (lambda: connect.by_position(PRE, POST, lambda a, b: a < b), "one for each pair"),
        (lambda: connect.one_to_one(np.ma.masked_equal([0, 1], 1), 2), "`sources`"),
    ],
)
def test_mistakes(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_whole_coordinates_stay_whole():
    ids, kinds = 720575940600000000 + np.arange(6), np.uint8([0, 0, 1, 1, 1, 1])
    assert len(connect.by_position(ids, ids, lambda s, t: s == t).sources) == 6
    table = np.array([[0, 1], [0, 0]])
    edges = connect.by_position(kinds, kinds, lambda s, t: table[s, t], weights=lambda s, t: s - t)
    np.testing.assert_array_equal(edges.weights, np.full(8, -1))
