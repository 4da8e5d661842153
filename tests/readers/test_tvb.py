import bz2
import zipfile

import pytest
from numpy.testing import assert_array_equal

from jaxdelay.readers import _files, load_connectome

pytestmark = pytest.mark.filterwarnings("error")

MEMBERS = {
    "weights.txt": "0 1\n2 3\n",
    "tract_lengths.txt": "0 10\n20 0\n",
    "centres.txt": " \n rA1\t0 0 0\n lA1\t3 4 12 None\n",
    "areas.txt": "1\n2\n",
}


@pytest.fixture(params=["zip", "folder"])
def pack(request, tmp_path, write):
    def pack(members):
        if request.param == "folder":
            for name, content in members.items():
                write(content, f"brain/{name}")
            return tmp_path / "brain"
        with zipfile.ZipFile(tmp_path / "brain.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return tmp_path / "brain.zip"

    return pack


@pytest.mark.parametrize(
    "members",
    [
        MEMBERS,
        {f"{name}.bz2": bz2.compress(text.encode()) for name, text in MEMBERS.items()},
        {f"sub/{name}": text for name, text in MEMBERS.items()},
        {f"s01_{name}".replace("centres", "centers"): text for name, text in MEMBERS.items()},
        {"__MACOSX/weights.txt": b"\0", "._weights.txt": b"\0", ".DS_Store": b"\0"} | MEMBERS,
        {"old_weights.txt": "9 9\n9 9\n"} | MEMBERS,
        {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in MEMBERS.items()},
        MEMBERS | {"centres.txt": "label,x,y,z\nrA1,0,0,0\nlA1,3,4,12\n"},
        MEMBERS | {"weights.txt": ",lA1,rA1\nlA1,3,2\nrA1,1,0\n"},
    ],
)
def test_layouts(pack, members):
    conn = load_connectome(pack(members))
    assert_array_equal([conn.weights, conn.lengths], [[[0, 1], [2, 3]], [[0, 10], [20, 0]]])
    assert conn.labels == ("rA1", "lA1")
    assert_array_equal(conn.centres, [[0, 0, 0], [3, 4, 12]])


def test_empty_lengths_can_be_measured_between_the_centres(pack):
    path = pack(MEMBERS | {"tract_lengths.txt": ""})
    with pytest.warns(UserWarning, match=r"tract_lengths\.txt is empty.*`lengths=`: 'centres'"):
        assert load_connectome(path).lengths is None
    assert_array_equal(load_connectome(path, "centres").lengths, [[0, 13], [13, 0]])


def test_each_of_several_subjects_keeps_its_own_lengths(pack):
    members = {f"{subject}/{name}": text for subject in "ab" for name, text in MEMBERS.items()}
    path = pack(members | {"b/tract_lengths.txt": "0 7\n7 0\n"})
    with pytest.raises(ValueError, match=r"several sets of weights.*'b/weights.txt'"):
        load_connectome(path)
    assert load_connectome(path, weights="b/weights.txt").lengths.max() == 7


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"sc.txt": "1"}, r"no weights\.txt.*\['sc.txt'\]"),
        (MEMBERS | {"weights.txt": "0 1\n2 x\n"}, r"in weights\.txt, line 2 has 'x'"),
        (MEMBERS | {"weights.txt": "0 1\n"}, r"in weights\.txt, .*not square"),
        (MEMBERS | {"centres.txt": "a 0 0 0\n"}, r"2 regions, but centres\.txt has 1"),
        (MEMBERS | {"centres.txt": "a 0 0 0\nb 1 1\n"}, r"in centres\.txt, line 2"),
        (MEMBERS | {"weights.txt": "a b\n0 1\n2 3\n"}, "different labels"),
        ({"weights.txt.bz2": b"BZh9 cut short"}, r"cannot be read as a \.bz2 file"),
    ],
)
def test_faults(pack, members, message):
    with pytest.raises(ValueError, match=message):
        load_connectome(pack(members))


@pytest.mark.parametrize(
    "members", [{"weights.txt": "0 " * 5000}, {"weights.txt.bz2": bz2.compress(b"0 " * 5000)}]
)
def test_the_limit_applies_to_the_unpacked_size(pack, monkeypatch, members):
    monkeypatch.setattr(_files, "MAX_BYTES", 2000)
    with pytest.raises(ValueError, match="larger than the limit"):
        load_connectome(pack(members))


def test_two_files_of_centres_that_disagree_give_neither_unasked(pack):
    path = pack(MEMBERS | {"centers.txt": "lA1 0 0 0\nrA1 0 0 0\n"})
    with pytest.warns(UserWarning, match=r"`labels='cent...\.txt'`"):
        conn = load_connectome(path)
    assert (conn.labels, conn.centres, conn.lengths.sum()) == (("0", "1"), None, 30)
    conn = load_connectome(path, labels="centers.txt")
    assert (conn.labels, conn.centres) == (("lA1", "rA1"), None)
    assert load_connectome(path, labels="centres.txt").centres[1].tolist() == [3, 4, 12]


def test_a_label_may_end_in_a_number(pack):
    conn = load_connectome(pack(MEMBERS | {"centres.txt": "Area 4 0.5 1 2\nMT 3 4 12\n"}))
    assert (conn.labels, conn.centres[0].tolist()) == (("Area 4", "MT"), [0.5, 1, 2])


def test_lengths_from_another_archive_are_not_its_weights(pack, write):
    weights = write("0 5\n6 0\n")
    assert load_connectome(weights, pack(MEMBERS)).lengths.sum() == 30
