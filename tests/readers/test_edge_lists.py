import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from jaxdelay.readers import load_connectome

pytestmark = pytest.mark.filterwarnings("error")

ROWS = "a,b,2\nb,a,0.5\nb,c,3\na,b,4\n"
WEIGHTS = [[0, 0.5, 0], [6, 0, 0], [0, 3, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "source,target,weight\n" + ROWS,
        "Source , Target , Weight\r\n" + ROWS.replace(",", "   , "),
        "\ufeffWorm wiring\n\nfrom,to,weight,\n" + ROWS.replace("\n", ",\n\n"),
        "pre_id;post_id;weight\n" + ROWS.replace(",", ";").replace(".", ","),
        "# target source weight\nb a 2\na b 0.5\nc b 3\nb a 4\n",
        ",weight,type,target,source\n0,6,x,b,a\n1,0.5,y,a,b\n2,3,x,c,b\n",
        ROWS,
        ROWS.replace(",", "\t"),
        "Wiring of the worm, from head to tail\n" + ROWS.replace(",", " ").replace(".", ","),
    ],
)
def test_edges_become_target_by_source_and_repeats_add_up(write, text):
    conn = load_connectome(write(text), 0.0)
    assert conn.labels == ("a", "b", "c")
    assert_array_equal(conn.weights, WEIGHTS)


def test_names_that_look_the_same_are_one_node(write):
    text = "source,target\n\xe1rea 4,b\nb,a\u0301rea\xa04\n"
    assert load_connectome(write(text), 0.0).labels == ("\xe1rea 4", "b")


def test_against_networkx(tmp_path):
    graph = nx.gnp_random_graph(30, 0.2, seed=1, directed=True)
    nx.set_edge_attributes(graph, {(s, t): s + t / 7 + 1 for s, t in graph.edges}, "weight")
    nx.write_weighted_edgelist(graph, tmp_path / "graph.edgelist")
    conn = load_connectome(tmp_path / "graph.edgelist", 0.0)
    assert_array_equal(conn.weights, nx.to_numpy_array(graph).T)


def test_lengths_and_undirected_edges(write):
    text = "Source,Target,Type,Id,Weight,Length (mm)\na,b,Undirected,0,2,7\nb,c,Directed,1,3,9\n"
    edges = load_connectome(write(text)).edges()
    assert_array_equal(edges, [[0, 1, 2], [1, 0, 1], [2, 2, 3], [7, 7, 9]])


def test_edges_without_weights_count_one_each(write):
    conn = load_connectome(write("source,target\na,b\na,b\nb,a\n"), 0.0)
    assert_array_equal(conn.weights, [[0, 1], [2, 0]])


def test_an_unknown_column_is_not_taken_for_the_weight(write):
    path = write("source,target,fa,mm\na,b,0.4,12\n")
    with pytest.raises(ValueError, match=r"\['fa', 'mm'\].*`weights='fa'`.*`weights=1.0`"):
        load_connectome(path)
    assert_array_equal(load_connectome(path, "mm", weights="fa").edges(), [[1], [0], [0.4], [12]])
    assert load_connectome(path, "mm", weights=2).weights[1, 0] == 2


def test_an_unknown_header_needs_the_ends(write):
    path = write("injected,labelled,weight\n" + ROWS)
    with pytest.raises(ValueError, match=r"`ends=\('injected', 'labelled'\)`"):
        load_connectome(path, 0.0)
    for ends in [("labelled", "injected"), (1, 0)]:
        conn = load_connectome(path, 0.0, ends=ends).select(["a", "b", "c"])
        assert_array_equal(conn.weights.T, WEIGHTS)


def test_a_square_table_is_a_matrix_unless_the_ends_are_given(write):
    path = write("0 1 5\n1 2 6\n2 0 7\n")
    assert load_connectome(path, 0.0).weights[0, 2] == 5
    assert_array_equal(load_connectome(path, 0.0, ends=(0, 1)).edges()[2], [7, 5, 6])


def test_pairs_listed_once_without_a_header_may_be_undirected(write):
    path = write("a b 1\nb c 2\n")
    with pytest.warns(UserWarning, match="`mirror=True`"):
        assert_array_equal(load_connectome(path, 0.0).edges()[2], [1, 2])
    assert_array_equal(load_connectome(path, 0.0, mirror=True).edges()[2], [1, 1, 2, 2])


@pytest.mark.parametrize(
    ("rows", "arguments", "labels", "edges"),
    [
        ("3,0\n", {}, "0123", [[0], [3]]),
        ("2.0e0,1.0e0\n", {}, "12", [[0], [1]]),
        ("3,1\n", {"numbering": 0}, "0123", [[1], [3]]),
        ("3,1\n", {"numbering": 1}, "123", [[0], [2]]),
        ("3,1\n", {"numbering": "names"}, "31", [[1], [0]]),
        ("1,0\n", {"labels": ["x", "y", "z"]}, "xyz", [[0], [1]]),
        ("a,b\n", {"labels": ["b", "c", "a"]}, "bca", [[0], [2]]),
    ],
)
def test_nodes(write, rows, arguments, labels, edges):
    conn = load_connectome(write("source,target\n" + rows), 0.0, **arguments)
    assert conn.labels == tuple(labels)
    assert_array_equal(conn.edges()[:2], edges)


def test_many_nodes_stay_sparse(write):
    conn = load_connectome(write("source,target,weight,length\n0,49999,2,3\n"))
    assert sparse.issparse(conn.weights)
    assert_array_equal(conn.edges(), [[49999], [0], [2], [3]])


def test_blank_weight(write):
    path = write("source,target,weight\na,b,1\nb,a,\n")
    with pytest.raises(ValueError, match=r"line 3 has no number for 'weight'.*`missing="):
        load_connectome(path, 0.0)
    assert np.count_nonzero(load_connectome(path, 0.0, missing=0.0).weights) == 1


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("source,target\n", {}, "no edges"),
        ("source,target\n0,720575940621039145\n", {}, "limit is 1000000.*`numbering='names'`"),
        ("source,target\n0,1000000\n", {}, "limit is 1000000"),
        ("source,target\n1,3\n", {}, "`numbering=0` or `numbering=1`"),
        ("source,target\n1,2\n", {"labels": list("abc")}, "`numbering=0` or `numbering=1`"),
        ("source,target\n-1,3\n", {}, "numbered -1"),
        ("source,target\n0,3\n", {"numbering": 1}, "numbered 0"),
        ("source,target\na,b\n", {"numbering": 1}, "not all whole numbers"),
        ("source,target\n0,1\n1,NA\n", {}, "'NA' among its numbered nodes"),
        ("source,target\na,b\n", {"labels": ["a"]}, r"\['b'\], which `labels` lacks"),
        ("source,target\na,b\n", {"transpose": True}, "Leave out `transpose`"),
        ("source,target\na,b\n", {"ends": ("pre", "post")}, "no header has"),
        ("source,target\na,b\n", {"ends": (0, 5)}, "has 2 cells"),
        ("source,target\na,b\n", {"weights": "w"}, "has no 'w'"),
        ("source,from,target\na,b,c\n", {}, "several columns could be"),
        ("source,target,weight\na,b,1\nTotal,,1\n", {}, "line 3 lacks"),
        ("source,target,weight\na,b,1,5\n", {}, "line 2 has 4 cells"),
        ("source,target,weight\na,b,strong\n", {}, "line 2 has 'strong'"),
        ("source,target,weight\na,b,inf\n", {}, "line 2 has an infinite"),
        ("a,b\n" + ROWS, {}, "line 1 has no number"),
        (ROWS + "x,y\n", {"ends": (0, 1)}, "line 5 has no number"),
        ("a,b\nb,c\n", {}, r"`ends=\(0, 1\)`"),
    ],
)
def test_faults(write, text, arguments, message):
    with pytest.raises(ValueError, match=message):
        load_connectome(write(text), 0.0, **arguments)
