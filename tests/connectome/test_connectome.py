import dataclasses
import pickle
import tracemalloc

import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from jaxdelay.connectome import Connectome

WEIGHTS = np.array([[1.0, 2.0, 0.0], [4.0, 0.0, -8.0], [0.0, 0.0, 0.0]])
LENGTHS = np.array([[0.0, 10.0, 0.0], [20.0, 0.0, 30.0], [0.0, 0.0, 0.0]])
CENTRES = np.arange(9.0).reshape(3, 3)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.fixture(params=[np.array, sparse.coo_matrix], ids=["dense", "sparse"])
def kind(request):
    return request.param


@pytest.fixture
def conn(kind):
    return Connectome(kind(WEIGHTS), kind(LENGTHS), ["a", "b", "c"], CENTRES)


@pytest.mark.parametrize("convert", [np.float32, jnp.asarray, np.ndarray.tolist])
def test_arrays_and_lists_become_float64(convert):
    conn = Connectome(convert(WEIGHTS), convert(LENGTHS))
    assert conn.weights.dtype == conn.lengths.dtype == np.float64
    assert_array_equal(conn.weights, WEIGHTS)
    assert conn.labels == ("0", "1", "2")


def test_is_immutable_and_leaves_its_input_alone(kind):
    weights = kind(WEIGHTS)
    conn = Connectome(weights)
    weights *= 2
    assert_array_equal(dense(conn.weights), WEIGHTS)
    with pytest.raises(ValueError, match="read-only"):
        conn.weights[0, 0] = 3.0
    with pytest.raises(AttributeError):
        conn.labels = ()


def test_survives_pickling(conn):
    assert_array_equal(pickle.loads(pickle.dumps(conn)).edges(), conn.edges())


def test_repr():
    assert repr(Connectome(WEIGHTS, LENGTHS)) == (
        "Connectome(3 regions, 4 connections, lengths up to 30 mm)"
    )


def test_edges_are_sorted_by_target_then_source(conn):
    edges = conn.edges()
    assert_array_equal(edges, [[0, 0, 1, 1], [0, 1, 0, 2], [1, 2, 4, -8], [0, 10, 20, 30]])
    assert [array.dtype for array in edges] == [np.int32, np.int32, np.float64, np.float64]


def test_dense_edges_are_all_pairs(conn):
    targets, sources, weights, lengths = conn.edges(dense=True)
    assert_array_equal(3 * targets + sources, np.arange(9))
    assert_array_equal([weights, lengths], [WEIGHTS.ravel(), LENGTHS.ravel()])


def test_no_edges(kind):
    assert [a.shape for a in Connectome(kind(np.zeros((2, 2))), 1.0).edges()] == [(0,)] * 4


def test_edges_need_lengths():
    with pytest.raises(ValueError, match=r"no `lengths`.*lengths=0\.0"):
        Connectome(WEIGHTS).edges()


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [(5.0, [5] * 4), (LENGTHS, [0, 10, 20, 30]), (sparse.csc_array(LENGTHS), [0, 10, 20, 30])],
)
def test_lengths_take_the_form_of_the_weights(kind, lengths, expected):
    conn = Connectome(kind(WEIGHTS), lengths)
    assert type(conn.lengths) is type(conn.weights)
    assert_array_equal(conn.edges()[3], expected)


def test_sparse_memory_follows_the_edges():
    rng = np.random.default_rng(0)
    weights = sparse.coo_array(
        (rng.random(100_000), rng.integers(20_000, size=(2, 100_000))), shape=(20_000, 20_000)
    )
    tracemalloc.start()
    conn = Connectome(weights, 5.0).drop_self_connections().symmetrise().normalise("row")
    edges = conn.threshold(density=1e-4).select(range(19_000)).edges()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 30_000 < edges[0].size < 40_000
    assert peak < 500 * weights.nnz


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"weights": np.ones((2, 3))}, r"`weights` has shape \(2, 3\).*square"),
        ({"weights": [[1, 2], [3]]}, "`weights` cannot be read"),
        ({"weights": "brain.zip"}, "load_connectome"),
        ({"weights": 1j * WEIGHTS}, "complex"),
        ({"weights": [[0, np.nan], [0, 0]]}, r"`weights` holds nan at \[0, 1\]"),
        ({"weights": sparse.csr_array([[0, 1], [np.inf, 0]])}, r"holds inf at \[1, 0\]"),
        ({"lengths": np.ones(3)}, r"`lengths` has shape \(3,\)"),
        ({"lengths": -LENGTHS}, r"`lengths` holds -10.0 at \[0, 1\]"),
        ({"lengths": np.nan}, "`lengths` holds nan"),
        ({"labels": "abc"}, "`labels` has 1 names"),
        ({"centres": np.ones((3, 2))}, "`centres` has shape"),
    ],
)
def test_bad_input_names_the_argument(arguments, message):
    with pytest.raises(ValueError, match=message):
        Connectome(**{"weights": WEIGHTS} | arguments)


@pytest.mark.parametrize(
    ("by", "scale"), [("max", 8), ("mean", 15 / 9), ("row", [[3], [12], [1]]), ("max_row", 12)]
)
def test_normalise(conn, by, scale):
    assert_allclose(dense(conn.normalise(by).weights), WEIGHTS / scale)


def test_symmetrise_keeps_the_length_of_a_one_way_connection(conn):
    result = conn.symmetrise()
    assert_array_equal(dense(result.weights), [[1, 3, 0], [3, 0, -4], [0, -4, 0]])
    assert_array_equal(dense(result.lengths), [[0, 15, 0], [15, 0, 30], [0, 30, 0]])


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        ({"minimum": 2.0}, [2, 4, -8]),
        ({"density": 1 / 3}, [4, -8]),
        ({"density": 0.0}, []),
        ({"density": 1.0}, [1, 2, 4, -8]),
    ],
)
def test_threshold(conn, arguments, kept):
    assert_array_equal(conn.threshold(**arguments).edges()[2], kept)


def test_drop_self_connections(conn):
    assert_array_equal(conn.drop_self_connections().edges()[2], [2, 4, -8])


@pytest.mark.parametrize("regions", [["c", "b"], [2, 1], [-1, 1], jnp.array([2, 1])])
def test_select_keeps_the_order_given(conn, regions):
    result = conn.select(regions)
    assert result.labels == ("c", "b")
    assert_array_equal(result.edges(), [[1], [0], [-8], [30]])
    assert_array_equal(result.centres, CENTRES[[2, 1]])


def test_select_by_mask(conn):
    assert conn.select([True, False, True]).labels == ("a", "c")


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda c: c.normalise("sum"), "`by` is 'sum'"),
        (lambda c: c.threshold(), "either"),
        (lambda c: c.threshold(1.0, density=0.5), "either"),
        (lambda c: c.threshold(np.nan), "`minimum`"),
        (lambda c: c.threshold(density=20), "`density` is 20"),
        (lambda c: c.select(["bb"]), r"'bb'.*Nearest: \['b'"),
        (lambda c: c.select([3]), "from 0 to 2"),
        (lambda c: c.select([2, -1]), "twice"),
        (lambda c: c.select([True, False]), "mask of length 3"),
        (lambda c: c.select([]), "at least one"),
        (lambda c: c.select(2), "a list of labels"),
        (lambda c: c.select(slice(2)), "a list of labels"),
    ],
)
def test_bad_preparations(prepare, message):
    with pytest.raises(ValueError, match=message):
        prepare(Connectome(WEIGHTS, labels=["a", "b", "c"]))


def test_directed_graph_becomes_target_by_source():
    conn = Connectome(nx.DiGraph([("a", "b", {"weight": 2, "length": 7.0})]))
    assert conn.labels == ("a", "b")
    assert_array_equal(conn.weights, [[0, 0], [2, 0]])
    assert_array_equal(conn.lengths, [[0, 0], [7, 0]])


def test_undirected_graph_runs_both_ways_and_loops_once():
    conn = Connectome(nx.Graph([(0, 1, {"mm": 3}), (1, 1, {"mm": 4})]), lengths="mm")
    assert_array_equal(conn.weights, [[0, 1], [1, 1]])
    assert_array_equal(conn.lengths, [[0, 3], [3, 4]])


def test_parallel_edges_add_weights_but_not_lengths():
    graph = nx.MultiDiGraph([(0, 1, {"weight": 2, "length": 7})] * 2)
    assert_array_equal(Connectome(graph).edges(), [[1], [0], [4], [7]])
    graph.add_edge(0, 1, weight=1, length=9)
    with pytest.raises(ValueError, match=r"from '0' to '1'.*7.0 and 9.0"):
        Connectome(graph)


def test_partly_weighted_graph_is_refused():
    with pytest.raises(ValueError, match="from '1' to '2' has no number for 'weight'"):
        Connectome(nx.DiGraph([(0, 1, {"weight": 2}), (1, 2)]))


def test_large_graph_stays_sparse():
    conn = Connectome(nx.cycle_graph(3000), lengths=1.0)
    assert isinstance(conn.weights, sparse.csr_array)
    assert conn.weights.nnz == 6000


def test_a_masked_weight_is_no_edge_and_a_masked_length_is_unknown():
    weights = np.ma.masked_greater([[0.0, 999.0], [1.0, 0.0]], 100.0)
    for given in (weights, list(weights)):
        assert Connectome(given, 10.0).weights.tolist() == [[0, 0], [1, 0]]
    assert Connectome(weights, weights).lengths.tolist() == [[0, 0], [1, 0]]
    with pytest.raises(ValueError, match=r"`lengths` holds nan at \[0, 1\]"):
        Connectome(np.ones((2, 2)), weights)


def test_a_million_regions_get_labels_only_when_asked():
    weights = sparse.eye_array(10**6, k=1, format="csr")
    tracemalloc.start()
    Connectome(sparse.csr_array((10**6, 10**6)), 1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
    conn = Connectome(weights, 1.0).normalise().symmetrise()
    assert (conn.size, conn.has_labels, conn.select([1]).has_labels) == (10**6, False, True)
    assert conn.select([7, 999_999]).labels == ("7", "999999")
    assert "labels" not in vars(conn)


def test_replace_keeps_the_labels(conn):
    assert dataclasses.replace(conn, lengths=3.0).labels == ("a", "b", "c")
