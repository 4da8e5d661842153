import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxdelay.readers import load_connectome

pytestmark = pytest.mark.filterwarnings("error")

WEIGHTS = [[0, 1.5, 2], [0.25, 0, -3], [1200, 5, 0]]
NAMES = ("V1", "Area 4", "46")
BARE = "0,1.5,2\n0.25,0,-3\n1200,5,0\n"
LABELLED = ",V1,Area 4,46\nV1,0,1.5,2\nArea 4,0.25,0,-3\n46,1200,5,0\n"

SAVED_AS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "bars": lambda text: text.replace(",", " | "),
    "spaces": lambda text: text.replace("Area 4", '"Area 4"').replace(",", "  "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "decimal commas in tabs": lambda text: text.replace(",", "\t").replace(".", ","),
    "decimal commas in spaces": lambda text: SAVED_AS["spaces"](text).replace(".", ","),
    "quoted decimal commas": lambda text: text.replace("1.5", '"1,5"').replace("0.25", '"0,25"'),
    "thousands": lambda text: text.replace("1200", '"1,200"'),
    "thousands in points": lambda text: SAVED_AS["decimal commas"](text).replace("1200", "1.200"),
    "thousands in spaces": lambda text: text.replace("1200", "1\xa0200"),
    "minus sign": lambda text: text.replace("-", "\u2212"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "title": lambda text: "Tracts; subject 12\nRegions,3\n\n" + text,
    "padded title": lambda text: "Subject 12,,,\n,,,\n" + text,
    "comment": lambda text: '# from "A, B; C\n% 1,2,3\n' + text,
    "blank rows": lambda text: text.replace("\n", "\n\n ,,\n"),
    "padding": lambda text: text.replace(",", "  , "),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "margin": lambda text: "".join("," + line for line in text.splitlines(keepends=True)),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize(("text", "labels"), [(BARE, ("0", "1", "2")), (LABELLED, NAMES)])
def test_every_way_of_saving_gives_the_same_matrix(write, text, labels, form):
    conn = load_connectome(write(SAVED_AS[form](text)), 0.0)
    assert_array_equal(conn.weights, WEIGHTS)
    assert conn.labels == labels


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("V1,Area 4,46\n" + BARE, NAMES),
        (LABELLED.split("\n", 1)[1], NAMES),
        ("region" + LABELLED, NAMES),
        (LABELLED[1:], NAMES),
        (LABELLED.replace("\nV1", "\nv1"), NAMES),
        (",46,V1,Area 4\nV1,2,0,1.5\nArea 4,-3,0.25,0\n46,0,1200,5\n", NAMES),
        ("0,1,2\n" + BARE, ("0", "1", "2")),
        (",0,1,2\n0,0,1.5,2\n1,0.25,0,-3\n2,1200,5,0\n", ("0", "1", "2")),
        (",a,b,c\n0,0,1.5,2\n1,0.25,0,-3\n2,1200,5,0\n", ("a", "b", "c")),
        ("id,11,25,7\n11,0,1.5,2\n25,0.25,0,-3\n7,1200,5,0\n", ("11", "25", "7")),
        ("11 25 7\n11 0 1.5 2\n25 0.25 0 -3\n7 1200 5 0\n", ("11", "25", "7")),
        ("pre-SMA,post-SMA,M1\n" + BARE, ("pre-SMA", "post-SMA", "M1")),
    ],
)
def test_where_labels_may_stand(write, text, labels):
    conn = load_connectome(write(text), 0.0)
    assert_array_equal(conn.weights, WEIGHTS)
    assert conn.labels == labels


@pytest.mark.parametrize("size", [1, 2, 3, 4, 30])
@pytest.mark.parametrize("delimiter", [" ", ",", "\t", ";", ", ", " \t"])
def test_what_numpy_writes_comes_back_exactly(tmp_path, size, delimiter):
    weights = np.random.default_rng(size).normal(size=(size, size))
    np.savetxt(tmp_path / "w.txt", weights, delimiter=delimiter, header="made from a to b")
    assert_array_equal(load_connectome(tmp_path / "w.txt", 0.0).weights, weights)


def test_compressed(write):
    path = write(gzip.compress(BARE.encode()), "W.CSV.GZ")
    assert_array_equal(load_connectome(path, 0.0).weights, WEIGHTS)


@pytest.mark.parametrize("mark", ",.")
def test_a_mark_that_could_group_thousands_needs_settling(write, mark):
    path = write(f"0;1{mark}250\n3;0\n")
    with pytest.raises(ValueError, match=r"'1.250' could be.*`decimal="):
        load_connectome(path, 0.0)
    read = {decimal: load_connectome(path, 0.0, decimal=decimal).weights[0, 1] for decimal in ",."}
    assert read.pop(mark) == 1.25
    assert list(read.values()) == [1250]


@pytest.mark.parametrize("blank", ["", "NA", "NaN", "#N/A"])
def test_blank_cells_need_a_value(write, blank):
    path = write(f"{blank},1.5,2\n0.25,{blank},-3\n1200,5,{blank}\n")
    with pytest.raises(ValueError, match=r"empty cell or NaN at \[0, 0\].*`missing=0.0`"):
        load_connectome(path, 0.0)
    assert_array_equal(load_connectome(path, 0.0, missing=0).weights, WEIGHTS)


def test_rows_and_columns_with_other_names(write):
    path = write(LABELLED.replace(",46\n", ",X46\n"))
    with pytest.raises(ValueError, match=r"\['46'\] against \['X46'\].*`labels=`"):
        load_connectome(path, 0.0)
    assert load_connectome(path, 0.0, labels=NAMES).labels == NAMES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,c\n", "no rows of numbers"),
        ("0,1.5,2\n0.25,0,-3\n", "2 rows of up to 3 numbers"),
        (BARE + "0.5,0.5,0.5\n", "4 rows of up to 3 numbers"),
        (LABELLED.rsplit("46", 1)[0], "not square"),
        (BARE.replace("0.25,", ""), "line 2 has 2 cells"),
        (BARE.replace("-3", "3 mm"), "line 2 has '3 mm'"),
        (BARE.replace("1.5", "#DIV/0!"), "line 1 has '#DIV/0!'"),
        ("#REF!" + BARE[1:], "line 1 has '#REF!'"),
        (BARE.replace("\n", ",left\n"), "line 3 has 'left'"),
        ("0;0.5\n0,25;0\n", "line 2 has '0,25'.*decimal mark"),
        (",a,Total\na,1,1\nTotal,1,1\n", "Remove the totals"),
        (LABELLED.replace("V1", "\xe9").encode("latin-1"), "line 1 is not UTF-8"),
        (b"\x00\x01\x02", "zero bytes"),
    ],
)
def test_faults_name_the_file_and_the_cause(write, content, message):
    with pytest.raises(ValueError, match=r"connectome\.csv: .*" + message):
        load_connectome(write(content), 0.0)
