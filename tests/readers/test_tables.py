"""Tables of pandas and xarray, in memory and in Parquet, Feather and Excel."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from jaxdelay import Connectome, load_connectome

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["V1", "PRE", "POST"]
WEIGHTS = np.array([[0, 1.5, 2], [3, 0, 0], [0, 4, 0]])
MATRIX = pd.DataFrame(WEIGHTS, NAMES, NAMES)
SHUFFLED = MATRIX[["POST", "V1", "PRE"]]
EDGES = pd.DataFrame(
    {
        "from": ["V1", "PRE", "POST", "PRE"],
        "to": ["PRE", "V1", "V1", "POST"],
        "weight": [3, 1.5, 2, 4],
    }
)
A, B, C = (720575940621039145 + k for k in range(3))
FLY = pd.DataFrame(
    {
        "pre_pt_root_id": [A, A, B],
        "post_pt_root_id": [B, B, C],
        "neuropil": pd.Categorical(["ME", "LO", "ME"]),
        "syn_count": [2, 3, 7],
        "gaba_avg": [0.1, 0.2, 0.3],
    }
)


@pytest.fixture(params=["memory", "parquet", "feather", "xlsx", "csv"])
def saved(request, tmp_path):
    def saved(frame):
        path = tmp_path / f"table.{request.param}"
        if request.param == "memory":
            return frame
        getattr(frame, "to_" + request.param.replace("xlsx", "excel"))(path)
        return path

    return saved


@pytest.mark.parametrize("frame", [SHUFFLED, SHUFFLED.reset_index(), EDGES])
def test_every_kind_of_table(saved, frame):
    conn = load_connectome(saved(frame), 0.0)
    assert list(conn.labels) == NAMES
    assert_array_equal(conn.weights, WEIGHTS)


@pytest.mark.parametrize(
    "table",
    [
        SHUFFLED,
        EDGES,
        EDGES.set_index(["from", "to"]),
        EDGES.to_xarray(),
        xr.DataArray(SHUFFLED),
        xr.DataArray(SHUFFLED, dims=("target", "source")),
    ],
)
def test_a_connectome_matches_tables_by_their_labels(table):
    centres = pd.DataFrame(np.eye(3), NAMES)
    conn = Connectome(table, 10 * SHUFFLED[::-1], centres=centres[::-1]).select(NAMES)
    assert_array_equal([conn.weights, conn.lengths, conn.centres], [WEIGHTS, 10 * WEIGHTS, centres])


def test_each_table_is_turned_by_the_names_of_its_own_axes():
    table = xr.DataArray(SHUFFLED, dims=("target", "source"))
    for weights, lengths in [(table.T, 10 * table), (table, 10 * table.T)]:
        conn = Connectome(weights, lengths).select(NAMES)
        assert_array_equal([conn.weights, conn.lengths], [WEIGHTS, 10 * WEIGHTS])


def test_lengths_in_a_table_follow_the_labels_of_an_array():
    assert_array_equal(Connectome(WEIGHTS, SHUFFLED[::-1], NAMES).lengths, WEIGHTS)


def test_ids_stay_exact(saved):
    if (source := saved(FLY)) is not FLY and source.suffix == ".xlsx":
        with pytest.raises(ValueError, match="lost its last digits"):
            load_connectome(source, 0.0)
        source = saved(FLY.astype({"pre_pt_root_id": str, "post_pt_root_id": str}))
    conn = load_connectome(source, 0.0)
    assert conn.labels == (str(A), str(B), str(C))
    assert_array_equal(conn.edges()[:3], [[1, 2], [0, 1], [5, 7]])
    for where in [{"neuropil": "ME", "pre_pt_root_id": A}, {"gaba_avg": lambda p: p < 0.15}]:
        assert_array_equal(load_connectome(source, 0.0, where=where).edges()[2], [2])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FLY.astype({"pre_pt_root_id": float}), "lost its last digits"),
        (EDGES.assign(to=["PRE", None, "V1", "POST"]), "lacks a source or a target"),
        (EDGES.assign(weight=[1, None, 2, 3]), "no number for 'weight'"),
        (EDGES.iloc[[0, 3]], "`mirror=True`"),
        (EDGES.set_axis(["a", "b", "weight"], axis=1), "`ends="),
        (MATRIX.rename(columns={"V1": "V2"}), "different labels"),
        (MATRIX.iloc[:2], "`missing=0.0`"),
    ],
)
def test_faults(saved, frame, message):
    with pytest.raises(ValueError, match=message):
        load_connectome(saved(frame), 0.0)
    with pytest.raises(ValueError, match=message):
        Connectome(frame)


def test_sheets(tmp_path):
    def save(**sheets):
        with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
            pd.DataFrame(["Traced in 2020"]).to_excel(book, sheet_name="Notes", index=False)
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, startrow=2, startcol=1)
        return tmp_path / "book.xlsx"

    assert_array_equal(load_connectome(save(sc=MATRIX), 0.0).weights, WEIGHTS)
    path = save(sc=MATRIX, mm=10 * SHUFFLED)
    with pytest.raises(ValueError, match=r"several sheets.*`sheet='sc'`"):
        load_connectome(path)
    for conn in [
        load_connectome(path, "mm", sheet="sc"),
        load_connectome(path, (path, "mm"), sheet="sc"),
        load_connectome(save(lengths=10 * SHUFFLED, weights=MATRIX)),
    ]:
        assert_array_equal([conn.weights, conn.lengths], [WEIGHTS, 10 * WEIGHTS])


@pytest.mark.parametrize(
    ("cells", "weights"),
    [
        (pd.Series([0.5, 0.25, 0, 2], dtype=object), [0.5, 0.25, 0, 2]),
        (["0.5", "0.25", "0", "2"], [0.5, 0.25, 0, 2]),
        (list(map(Decimal, ["0.5", "0.25", "0", "2"])), [0.5, 0.25, 0, 2]),
        (["50%", "25 %", "0%", "200%"], [0.5, 0.25, 0, 2]),
        ([True, True, False, True], [1, 1, 0, 1]),
        (["yes", "Yes", "no", "yes"], [1, 1, 0, 1]),
    ],
)
def test_weights_of_any_type_are_not_overlooked(saved, cells, weights):
    source = saved(EDGES[["from", "to"]].assign(fln=cells, note="seen"))
    with pytest.raises(ValueError, match=r"\['fln'\].*`weights='fln'`.*`weights=1.0`"):
        load_connectome(source, 0.0)
    conn = load_connectome(source, 0.0, weights="fln")
    assert_array_equal(conn.weights[[1, 0, 0, 2], [0, 1, 2, 1]], weights)
    assert load_connectome(source, 0.0, weights=1.0).weights.sum() == 4
    assert_array_equal(load_connectome(saved(EDGES.assign(fln=cells)), 0.0).weights, WEIGHTS)


def pivot(weights, index="target", columns="source", names=None, **arguments):
    """The pivot table of the edges of a [target, source] matrix."""
    targets, sources = np.array(names or range(len(weights)))[np.argwhere(weights).T]
    edges = pd.DataFrame({"source": sources, "target": targets, "w": weights[weights != 0]})
    return edges.pivot_table("w", index, columns, fill_value=0, **arguments)


@pytest.mark.parametrize(
    ("no_input", "no_output"),
    [([5], [0]), ([0], [5]), ([2], [5]), ([5], []), ([], [5]), ([0, 1, 2], [3, 4, 5])],
)
@pytest.mark.filterwarnings("ignore:The DataFrame has column names of mixed type")
def test_a_pivot_table_of_numbered_nodes_is_placed_by_their_numbers(saved, no_input, no_output):
    weights = np.arange(1.0, 37).reshape(6, 6)
    weights[no_input] = weights[:, no_output] = 0
    for frame in [pivot(weights), pivot(weights).rename(columns=str).reset_index()]:
        with pytest.raises(ValueError, match=r"6 regions.*`missing=0\.0`"):
            load_connectome(saved(frame), 0.0)
        conn = load_connectome(saved(frame), 0.0, missing=0.0, mirror=False)
        assert conn.labels == tuple("012345")
        assert_array_equal(conn.weights, weights)


def test_two_numberings_on_unnamed_axes_need_settling(saved):
    source = saved(pd.DataFrame(WEIGHTS, [0, 1, 2], [1, 2, 3]))
    with pytest.raises(ValueError, match=r"`numbering='names'.*`labels=`"):
        load_connectome(source, 0.0, missing=0.0)
    assert_array_equal(load_connectome(source, 0.0, labels=NAMES).weights, WEIGHTS)
    conn = load_connectome(source, 0.0, numbering="names", missing=0.0, mirror=False)
    assert_array_equal(conn.weights, np.pad(WEIGHTS, [(0, 1), (1, 0)]))


def test_rows_that_pandas_counted_under_a_header_of_numbers_are_no_labels():
    conn = Connectome(pd.DataFrame(WEIGHTS, columns=["1", "2", "3"]))
    assert (conn.labels, conn.weights.tolist()) == (("1", "2", "3"), WEIGHTS.tolist())


@pytest.mark.parametrize("reset", [False, True])
def test_a_row_for_each_source_is_followed_or_asked_about(saved, reset):
    frame = pivot(WEIGHTS, "source", "target", NAMES)
    source = saved(frame.reset_index() if reset else frame)
    if getattr(source, "suffix", "") in (".csv", ".xlsx"):
        with pytest.raises(ValueError, match=r"`transpose=True`.*`transpose=False`"):
            load_connectome(source, 0.0)
        stored = load_connectome(source, 0.0, transpose=False)
        assert_array_equal(stored.select(NAMES).weights, WEIGHTS.T)
        conn = load_connectome(source, 0.0, transpose=True)
    else:
        conn = load_connectome(source, 0.0)
    assert_array_equal(conn.select(NAMES).weights, WEIGHTS)


def test_a_matrix_with_unnamed_axes_beside_a_row_for_each_source_needs_settling():
    frame = pivot(WEIGHTS, "source", "target")
    bare, unnamed = frame.to_numpy(), frame.rename_axis(index=None, columns=None)
    for weights, lengths in [(frame, bare), (bare, frame), (frame, unnamed), (unnamed, frame)]:
        with pytest.raises(ValueError, match=r"`transpose=True`.*`transpose=False`"):
            Connectome(weights, lengths)
    for lengths, transpose in [(WEIGHTS.T, True), (WEIGHTS, False)]:
        conn = load_connectome(frame, lengths, transpose=transpose)
        assert_array_equal([conn.weights, conn.lengths], [WEIGHTS, WEIGHTS])
    assert_array_equal(Connectome(frame, WEIGHTS + WEIGHTS.T).weights, WEIGHTS)


@pytest.mark.parametrize("name", ["All", "Total"])
@pytest.mark.parametrize("function", ["mean", "sum", "max"])
def test_the_margins_of_a_pivot_table_are_no_region(saved, name, function):
    frame = pivot(WEIGHTS, names=NAMES, aggfunc=function, margins=True, margins_name=name)
    conn = load_connectome(saved(frame), 0.0)
    assert sorted(conn.labels) == sorted(NAMES)
    assert_array_equal(conn.select(NAMES).weights, WEIGHTS)


@pytest.mark.parametrize("function", ["mean", "sum"])
def test_margins_under_another_name_are_asked_about(saved, function):
    weights, names = np.random.default_rng(0).integers(9, size=(5, 5)), list("abcde")
    source = saved(pivot(weights, names=names, aggfunc=function, margins=True, margins_name="Ges."))
    with pytest.raises(ValueError, match=r"'Ges.' is the sum or the mean.*`labels=`"):
        load_connectome(source, 0.0)
    assert load_connectome(source, 0.0, labels=[*names, "Ges."]).size == 6


@pytest.mark.parametrize("weights", [np.ones((6, 6)), 1 - np.eye(6), np.eye(6)[::-1], np.tri(6)])
def test_the_last_region_of_a_regular_network_is_no_margin(weights):
    frame = pd.DataFrame(weights, list("abcdef"), list("abcdef"))
    assert_array_equal(load_connectome(frame, 0.0, mirror=False).weights, weights)


@pytest.mark.parametrize("grades", [["strong", "Weak", "absent", "moderate"], ["++", "+++"] * 2])
def test_graded_connections_do_not_count_one_each_unasked(saved, grades):
    source = saved(EDGES[["from", "to"]].assign(grade=grades))
    with pytest.raises(ValueError, match=r"\['grade'\].*`weights=1.0`"):
        load_connectome(source, 0.0)
    with pytest.raises(ValueError, match="number"):
        load_connectome(source, 0.0, weights="grade")
    kept = load_connectome(source, 0.0, weights=1.0, where={"grade": grades[:2]})
    assert kept.weights.sum() == sum(grade in grades[:2] for grade in grades)


def test_a_region_that_is_called_like_a_total_needs_settling(saved):
    names = ["V1", "MT", "SUM"]
    source = saved(pd.DataFrame(WEIGHTS, names, names))
    with pytest.raises(ValueError, match=r"Remove the totals.*`labels=`"):
        load_connectome(source, 0.0)
    assert_array_equal(load_connectome(source, 0.0, labels=names).weights, WEIGHTS)


@pytest.mark.parametrize("levels", [None, ["hemisphere", "region"]])
@pytest.mark.parametrize(
    ("regions", "labels"), [("abab", ("L_a", "L_b", "R_a", "R_b")), ("abcd", tuple("abcd"))]
)
def test_nested_labels_are_joined_where_they_repeat(saved, levels, regions, labels):
    index = pd.MultiIndex.from_arrays([list("LLRR"), list(regions)], names=levels)
    frame = pd.DataFrame(np.arange(16.0).reshape(4, 4), index, index)
    conn = load_connectome(saved(frame.iloc[:, [2, 3, 0, 1]]), 0.0)
    assert conn.labels == labels
    assert_array_equal(conn.weights, frame)
