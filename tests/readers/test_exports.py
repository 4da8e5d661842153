"""Files as R, pandas, xarray and igraph write them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from jaxdelay.readers import load_connectome

NAMES = ["a", "b", "c"]
EDGES = [("a", "b", 6), ("b", "a", 4), ("b", "c", 3), ("c", "a", 6)]
WEIGHTS = np.array([[0, 4, 6], [6, 0, 0], [0, 3, 0.0]])
NUMBERED = [(NAMES.index(s), NAMES.index(t), weight) for s, t, weight in EDGES]


def matrix(values, **attributes):
    return xr.DataArray(values, {"target": NAMES, "source": NAMES}, attrs=attributes)


@pytest.mark.parametrize("separator", " \t,")
@pytest.mark.parametrize("edges", [EDGES, NUMBERED])
def test_the_row_names_of_a_sorted_r_table_are_no_nodes(write, separator, edges):
    rows = [(f'"{name}"', *edge) for name, edge in zip([4, 1, 9, 2], edges, strict=True)]
    lines = [separator.join(map(str, row)) for row in [('"from"', '"to"', '"weight"'), *rows]]
    assert_array_equal(load_connectome(write("\n".join(lines)), 0.0).weights, WEIGHTS)


def test_a_header_that_is_a_name_short_is_no_title(write):
    with pytest.raises(ValueError, match="line 2 has 3 cells"):
        load_connectome(write("from to\n4 1 2\n1 2 1\n3 2 3\n2 3 1\n"), 0.0)


@pytest.mark.parametrize("edges", [EDGES, NUMBERED])
def test_the_index_of_pandas_is_no_source(write, edges):
    path = write(pd.DataFrame(edges, columns=["one", "other", "weight"]).to_csv())
    for options in {}, {"weights": "column 4"}:
        with pytest.raises(ValueError, match=r"`ends=\((1, 2|'one', 'other')\)`"):
            load_connectome(path, 0.0, **options)
    assert_array_equal(load_connectome(path, 0.0, ends=("one", "other")).weights, WEIGHTS)


@pytest.mark.parametrize("edges", [EDGES, NUMBERED, [(s + 1, t + 1, w) for s, t, w in NUMBERED]])
def test_the_numbers_that_pandas_puts_above_columns_are_no_edge(write, edges):
    path = write(pd.DataFrame(edges).to_csv(index=False))
    with pytest.raises(ValueError, match="line 1 could be an edge, a header"):
        load_connectome(path, 0.0)
    conn = load_connectome(path, 0.0, headers="top", ends=(0, 1), weights="2")
    assert_array_equal(conn.weights, WEIGHTS)


@pytest.mark.parametrize("before", ["{row},", "{row},monkey {row},"])
@pytest.mark.parametrize("edges", [EDGES, NUMBERED])
def test_columns_before_the_ends_are_no_nodes_without_a_header_either(write, before, edges):
    rows = [before.format(row=i) + ",".join(map(str, edge)) for i, edge in enumerate(edges * 4)]
    path, first = write("\n".join(rows)), before.count(",")
    options = {"weights": f"column {first + 3}", "repeats": "mean"}
    with pytest.raises(ValueError, match=f"`ends=.{first}, {first + 1}.`"):
        load_connectome(path, 0.0, **options)
    conn = load_connectome(path, 0.0, ends=(first, first + 1), **options)
    assert_array_equal(conn.weights, WEIGHTS)


def test_but_an_edge_from_0_to_1_may_weigh_2(write):
    conn = load_connectome(write("0,1,2\n1,0,4\n1,2,3\n2,0,6\n0,2,1\n"), 0.0)
    assert_array_equal(conn.weights, [[0, 4, 6], [2, 0, 0], [1, 3, 0]])


def test_synapses_that_pandas_has_counted():
    synapses = pd.DataFrame([e[:2] for e in EDGES for _ in range(e[2])], columns=["pre", "post"])
    pairs = synapses.assign(id=synapses.index).groupby(["pre", "post"])
    assert_array_equal(load_connectome(pairs.size(), 0.0).weights, WEIGHTS)
    with pytest.raises(ValueError, match="`weights='id'`"):
        load_connectome(pairs.count(), 0.0)
    assert_array_equal(load_connectome(pairs.count(), 0.0, weights="id").weights, WEIGHTS)
    assert_array_equal(load_connectome(pairs.obj, 0.0).weights, WEIGHTS)


def test_the_column_names_that_r_alters(write):
    text = '"","lh.a","X4a","b.c"\n"lh-a",0,4,6\n"4a",6,0,0\n"b c",0,3,0\n'
    conn = load_connectome(write(text), 0.0)
    assert conn.labels == ("lh-a", "4a", "b c")
    assert_array_equal(conn.weights, WEIGHTS)


def test_thousands_as_the_swiss_group_them(write):
    conn = load_connectome(write(";a;b\na;0;46\u2019046\nb;7;0\n"), 0.0)
    assert_array_equal(conn.weights, [[0, 46046], [7, 0]])


@pytest.mark.parametrize("corner", ["Sender", "From (rows) / To (columns)", "row=source"])
def test_a_corner_that_calls_the_rows_sources(write, corner):
    with pytest.raises(ValueError, match="`transpose=True`"):
        load_connectome(write(f"{corner},a,b\na,0,1\nb,7,0\n"), 0.0)


def test_exponents_without_a_point_in_gml(write):
    nodes = 'node [ id 0 name "area 1e5" ] node [ id 1 name "b" ]'
    edges = "edge [ source 0 target 1 weight 5e-05 ] edge [ source 1 target 0 weight -1E+05 ]"
    conn = load_connectome(write(f"graph [ directed 1 {nodes} {edges} ]", "g.gml"), 0.0)
    assert conn.labels == ("area 1e5", "b")
    assert_array_equal(conn.weights, [[0, -1e5], [5e-5, 0]])


@pytest.mark.parametrize(
    "encoding",
    [
        {"_FillValue": -9999.0},
        {"_FillValue": None, "missing_value": -1.0},
        {"_FillValue": -1, "dtype": "int16", "scale_factor": 0.5, "add_offset": 2.0},
    ],
)
def test_netcdf_is_unpacked_and_its_fill_values_are_empty(tmp_path, encoding):
    weights = matrix(np.where(WEIGHTS, WEIGHTS, np.nan)).rename("weights")
    weights.to_netcdf(path := tmp_path / "c.nc", engine="h5netcdf", encoding={"weights": encoding})
    with pytest.raises(ValueError, match="`missing=0"):
        load_connectome(path, 0.0)
    assert_array_equal(load_connectome(path, 0.0, missing=0.0).weights, WEIGHTS)


@pytest.mark.parametrize(("units", "mm"), [("m", 1e3), ("\xb5m", 1e-3), ("Meters", 1e3), ("mm", 1)])
@pytest.mark.parametrize("names", [{}, {"source": "region", "target": "other"}])
def test_lengths_in_other_units_become_mm(tmp_path, units, mm, names):
    arrays = {"weights": matrix(WEIGHTS), "lengths": matrix(WEIGHTS / mm, units=units)}
    dataset = xr.Dataset(arrays).rename(names)
    dataset.to_netcdf(path := tmp_path / "c.nc", engine="h5netcdf")
    for sources in [dataset], [path], [dataset["weights"], dataset["lengths"]]:
        conn = load_connectome(*sources)
        assert conn.labels == tuple(NAMES)
        assert_array_equal(conn.weights, WEIGHTS)
        assert_allclose(conn.lengths, WEIGHTS)


def test_ids_that_a_float_has_rounded_label_no_matrix():
    ids = 720575940621039145.0 + 1e4 * np.arange(3)
    with pytest.raises(ValueError, match="lost its last digits"):
        load_connectome(pd.DataFrame(WEIGHTS, ids, ids), 0.0)


@pytest.mark.parametrize(
    "text",
    [
        '"","x"\n"1","a"\n"2","b"\n"3","c"\n',
        ",0\n0,a\n1,b\n2,c\n",
        "-1.5\t2\t3\t1\t1\ta\n4\t5\t6\t1\t1\tb\n0\t8\t9\t2\t1\tc\n",
        "9 2 3 1 1 a\n4 5 6 1 1 b\n0 8 9 2 1 c\n",
        "id,name\n997,a\n8,b\n567,c\n",
    ],
)
def test_tables_of_labels(write, text):
    conn = load_connectome(pd.DataFrame(WEIGHTS), 0.0, labels=write(text))
    assert conn.labels == tuple(NAMES)


def test_a_table_of_labels_that_is_sorted_by_something_else(write):
    with pytest.raises(ValueError, match="numbers do not rise"):
        load_connectome(pd.DataFrame(WEIGHTS), 0.0, labels=write("Id,Label\n2,a\n0,b\n1,c\n"))
