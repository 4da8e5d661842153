import sys

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxdelay.readers import load_connectome

pytestmark = pytest.mark.filterwarnings("error")

GRAPHML = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key id="n" for="node" attr.name="name" attr.type="string"/>
  <key id="w" for="edge" attr.name="weight" attr.type="double"><default>1</default></key>
  <key id="l" for="edge" attr.name="length" attr.type="double"/>
  <graph edgedefault="directed">
    <node id="n0"><data key="n"> V1 </data></node>
    <node id="n1"><data key="n">V2</data></node>
    <node id="n2"><data key="n">MT</data></node>
    <edge source="n0" target="n1"><data key="w">2.5</data><data key="l">7</data></edge>
    <edge source="n1" target="n2"><data key="l">9</data></edge>
  </graph>
</graphml>
"""
GEXF = """<?xml version="1.0" encoding="UTF-8"?>
<gexf xmlns="http://www.gexf.net/1.2draft" version="1.2">
  <graph defaultedgetype="directed">
    <attributes class="edge"><attribute id="0" title="length" type="double"/></attributes>
    <nodes>
      <node id="0" label=" V1 "/>
      <node id="1" label="V2"/>
      <node id="2" label="MT"/>
    </nodes>
    <edges>
      <edge id="0" source="0" target="1" weight="2.5">
        <attvalues><attvalue for="0" value="7"/></attvalues>
      </edge>
      <edge id="1" source="1" target="2">
        <attvalues><attvalue for="0" value="9"/></attvalues>
      </edge>
    </edges>
  </graph>
</gexf>
"""
both = pytest.mark.parametrize(
    ("text", "name"), [(GRAPHML, "g.graphml"), (GEXF, "g.gexf")], ids=["graphml", "gexf"]
)


@both
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_directed(write, text, name, mark):
    conn = load_connectome(write(mark + text, name))
    assert conn.labels == ("V1", "V2", "MT")
    assert_array_equal(conn.edges(), [[1, 2], [0, 1], [2.5, 1], [7, 9]])


@both
def test_undirected(write, text, name):
    conn = load_connectome(write(text.replace('"directed"', '"undirected"'), name))
    assert_array_equal(conn.weights, [[0, 2.5, 0], [2.5, 0, 1], [0, 1, 0]])


@both
def test_another_attribute_as_weights(write, text, name):
    conn = load_connectome(write(text, name), 0.0, weights="length")
    assert_array_equal(conn.edges()[2], [7, 9])


@both
def test_cut_short(write, text, name):
    with pytest.raises(ValueError, match="cannot be read as G"):
        load_connectome(write(text[:400], name))


@both
def test_without_networkx(write, monkeypatch, text, name):
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(ImportError, match=r"jaxdelay\[graphs\]"):
        load_connectome(write(text, name))


def test_an_edge_without_a_length(write):
    path = write(GRAPHML.replace('<data key="l">9</data>', ""), "g.graphml")
    with pytest.raises(ValueError, match="from 'V2' to 'MT' has no number for 'length'"):
        load_connectome(path)
    assert_array_equal(load_connectome(path, missing=4.0).edges()[3], [7, 4])


def test_a_second_graph_is_not_dropped(write):
    text = GRAPHML.replace("</graphml>", '<graph edgedefault="directed"/></graphml>')
    with pytest.raises(ValueError, match="several graphs"):
        load_connectome(write(text, "g.graphml"))


@pytest.mark.parametrize("kind", ["gml", "graphml", "gexf"])
def test_an_undirected_graph_that_lists_both_directions_needs_settling(tmp_path, kind):
    weights, path = np.array([[5, 2, 0], [2, 0, 3], [0, 3, 0]]), tmp_path / f"g.{kind}"
    graph = nx.MultiGraph()
    graph.add_weighted_edges_from(
        (s, t, int(weights[s, t])) for s, t in np.argwhere(weights).tolist()
    )
    getattr(nx, "write_" + kind)(graph, path)
    with pytest.raises(ValueError, match=r"both of its ends.*`repeats='mean'`"):
        load_connectome(path, 0.0, weights="weight")
    assert_array_equal(load_connectome(path, 0.0, repeats="mean").weights, weights)


def test_gml_with_repeated_edges_and_accents(write):
    text = """Creator "x"
    graph [ directed 1
      node [ id 0 label "área" ] node [ id 1 label "17" ]
      edge [ source 0 target 1 value 2 ] edge [ source 0 target 1 value 3 ]
    ]"""
    conn = load_connectome(write(text, "g.gml"), 0.0, weights="value")
    assert (conn.labels, conn.weights.tolist()) == (("área", "17"), [[0, 0], [5, 0]])


PAJEK = '% cat\n*Vertices 4\n1 17\n2 "Area 4" 0.1 0.2 0.3\n3 1\n*Arcs\n1 2 3\n*Edges\n2 3\n'


@pytest.mark.parametrize("name", ["g.net", "g.txt"])
def test_pajek_with_arcs_and_edges(write, name):
    conn = load_connectome(write(PAJEK, name), 0.0)
    assert conn.labels == ("17", "Area 4", "1", "4")
    assert_array_equal(conn.edges()[:3], [[1, 1, 2], [0, 2, 1], [3, 1, 1]])


@pytest.mark.parametrize("body", ["*Arcslist\n1 2\n", "*Matrix\n0 1\n0 0\n"])
def test_other_sections_of_pajek(write, body):
    conn = load_connectome(write("*Vertices 2\n" + body, "g.net"), 0.0)
    assert_array_equal(conn.weights, [[0, 0], [1, 0]])


@pytest.mark.parametrize(
    ("line", "message"), [("2 9", "'9' is no vertex"), ("2 1 0,5", "no weight"), ("2", "not fit")]
)
def test_pajek_skips_nothing(write, line, message):
    with pytest.raises(ValueError, match="line 10, .*" + message):
        load_connectome(write(PAJEK + line, "g.net"), 0.0)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("kind", ["memory", "gml", "graphml", "gexf", "pajek"])
def test_numbered_nodes_go_by_their_numbers(tmp_path, kind, first):
    source = graph = nx.DiGraph()
    graph.add_weighted_edges_from((s + first, t + first, w) for s, t, w in [(2, 0, 1), (0, 1, 2)])
    if kind != "memory":
        getattr(nx, "write_" + kind)(graph, source := tmp_path / f"g.{kind}")
    lengths = np.arange(9.0).reshape(3, 3)
    conn = load_connectome(source, lengths, labels=list("abc"))
    assert_array_equal([conn.weights, conn.lengths], [[[0, 0, 1], [2, 0, 0], [0, 0, 0]], lengths])
    added = tuple(map(str, graph))
    assert load_connectome(source, 0.0, numbering="names").labels == added
    assert load_connectome(source, 0.0, labels=added).edges()[2].tolist() == [1, 2]


def test_named_nodes_keep_the_order_of_the_graph_unless_they_are_numbered_too():
    graph = nx.DiGraph([("c", "a", {"mm": 7}), ("a", "b", {"mm": 9})])
    conn = load_connectome(graph, nx.to_numpy_array(graph, weight="mm").T, weights=1.0)
    assert (conn.labels, conn.edges()[3].tolist()) == (tuple("cab"), [7, 9])
    nx.set_node_attributes(graph, {node: node for node in graph}, "name")
    numbered = nx.relabel_nodes(graph, {"a": 0, "b": 1, "c": 2})
    assert load_connectome(numbered, "mm").labels == tuple("abc")
