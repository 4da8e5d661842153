import h5py
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from jaxdelay.readers import _files, load_connectome

pytestmark = pytest.mark.filterwarnings("error")

WEIGHTS = np.array([[0.0, 1, 2], [3, 0, 0], [0, 5, 0]])
LENGTHS = 10 * WEIGHTS
NAMES = ("V1", "Insula", "\xe1rea")


def save_hdf5(path, variables):
    """Lays variables out as MATLAB 7.3 does."""

    def put(group, name, value):
        if isinstance(value, dict):
            item = group.create_group(name)
            for field, content in value.items():
                put(item, field, content)
        elif sparse.issparse(value):
            item = group.create_group(name)
            item.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            item["data"], item["ir"], item["jc"] = value.data, value.indices, value.indptr
        elif isinstance(value, str):
            item = group.create_dataset(name, data=np.uint16([[ord(c)] for c in value]))
            item.attrs["MATLAB_class"] = np.bytes_("char")
        elif value.dtype.kind in "UO":
            cells = group.file.require_group("#refs#")
            references = [put(cells, str(len(cells)), cell).ref for cell in value.tolist()]
            item = group.create_dataset(name, data=[references], dtype=h5py.ref_dtype)
        else:
            item = group.create_dataset(name, data=value.T, compression="gzip")
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)


SAVERS = {
    "npz": lambda path, variables: np.savez_compressed(path, **variables),
    "v6.mat": savemat,
    "v7.mat": lambda path, variables: savemat(path, variables, do_compression=True),
    "v73.mat": save_hdf5,
}
matlab = pytest.mark.parametrize("save", ["v6.mat", "v7.mat", "v73.mat"], indirect=True)


@pytest.fixture(params=SAVERS)
def save(request, tmp_path):
    def save(**variables):
        path = tmp_path / f"brain.{request.param}"
        SAVERS[request.param](path, variables)
        return path

    return save


def test_named_arrays(save):
    path = save(
        sc=WEIGHTS.astype(np.int32),
        tract_lengths=LENGTHS,
        region_labels=np.array(NAMES),
        hemisphere=np.array(["L", "L", "R"]),
        centres=np.eye(3),
        bold=np.ones((7, 3)),
        count=np.array([[3.0]]),
    )
    conn = load_connectome(path)
    assert_array_equal([conn.weights, conn.lengths, conn.centres], [WEIGHTS, LENGTHS, np.eye(3)])
    assert conn.labels == NAMES


def test_several_matrices_need_a_choice(save):
    path = save(C=WEIGHTS, D=LENGTHS)
    with pytest.raises(ValueError, match=r"several matrices, \['C', 'D'\].*`weights='C'`"):
        load_connectome(path)
    with pytest.raises(ValueError, match=r"Choose `weights` from \['C', 'D'\]"):
        load_connectome(path, weights="c")
    with pytest.raises(ValueError, match=r"`lengths=\(file, name\)`"):
        load_connectome(path, path, weights="C")
    for lengths in ["D", (path, "D")]:
        conn = load_connectome(path, lengths, weights="C")
        assert_array_equal([conn.weights, conn.lengths], [WEIGHTS, LENGTHS])


def test_several_lists_of_names_need_a_choice(save):
    path = save(w=WEIGHTS, labels=np.array(NAMES), short_names=np.array(["a", "b", "c"]))
    with pytest.raises(ValueError, match=r"several lists of names.*`labels='labels'`"):
        load_connectome(path, 0.0)
    assert load_connectome(path, 0.0, labels="short_names").labels == ("a", "b", "c")


def test_several_sets_of_lengths_need_a_choice(save):
    with pytest.raises(ValueError, match=r"several sets of lengths.*`lengths='distance'`"):
        load_connectome(save(weights=WEIGHTS, distance=LENGTHS, length=LENGTHS))


@pytest.mark.parametrize("axis", [0, 2])
def test_one_subject_of_a_stack_can_be_chosen(save, axis):
    stack = np.stack([k * WEIGHTS for k in range(7)], axis)
    path = save(FC=np.eye(3), SC=stack, lengths=10 * stack)
    with pytest.raises(ValueError, match=r"several matrices, \['FC', 'SC'"):
        load_connectome(path)
    for subject in (None, 7, -1):
        with pytest.raises(ValueError, match=r"'SC' is a stack of 7.*`subject=0`"):
            load_connectome(path, weights="SC", subject=subject)
    conn = load_connectome(path, weights="SC", subject=2)
    assert_array_equal([conn.weights, conn.lengths], [2 * WEIGHTS, 2 * LENGTHS])
    with pytest.raises(ValueError, match="no clear axis"):
        load_connectome(path, weights="FC", subject=2)


def test_dsi_studio(tmp_path):
    names = np.frombuffer("".join(f"{name}\n" for name in NAMES).encode(), np.uint8)
    savemat(tmp_path / "dsi.mat", {"connectivity": WEIGHTS, "name": names}, format="4")
    conn = load_connectome(tmp_path / "dsi.mat", 0.0)
    assert conn.labels == NAMES
    assert_array_equal(conn.weights, WEIGHTS)


def test_tvb_in_hdf5(tmp_path):
    with h5py.File(tmp_path / "tvb.h5", "w") as file:
        file["weights"] = np.where(WEIGHTS == 5, np.nan, WEIGHTS)
        file["tract_lengths"], file["centres"], file["region_labels"] = LENGTHS, np.eye(3), NAMES
    with pytest.raises(ValueError, match=r"NaN at \[2, 1\]"):
        load_connectome(tmp_path / "tvb.h5")
    conn = load_connectome(tmp_path / "tvb.h5", missing=5.0)
    assert_array_equal([conn.weights, conn.lengths, conn.centres], [WEIGHTS, LENGTHS, np.eye(3)])
    assert conn.labels == NAMES


@pytest.mark.parametrize("dims", [("source", "target"), ("target", "source")])
@pytest.mark.parametrize("subjects", [(), ("subject", ...), (..., "subject")])
def test_the_axes_that_xarray_saves_place_the_matrix(tmp_path, dims, subjects):
    table = xr.DataArray(WEIGHTS, {"target": list(NAMES), "source": list(NAMES)}).transpose(*dims)
    if subjects:
        table = table.expand_dims(subject=2).transpose(*subjects)
    arguments = {"subject": 1} if subjects else {}
    table.isel(source=[2, 0, 1]).to_netcdf(path := tmp_path / "w.nc", engine="h5netcdf")
    assert_array_equal(load_connectome(path, 0.0, **arguments).select(NAMES).weights, WEIGHTS)
    table.drop_vars(dims).to_netcdf(path, engine="h5netcdf")
    assert_array_equal(load_connectome(path, 0.0, **arguments).weights, WEIGHTS)


def test_the_names_of_hdf5_dimensions_set_the_direction(tmp_path):
    with h5py.File(path := tmp_path / "w.h5", "w") as file:
        file["weights"], file["lengths"], file["labels"] = WEIGHTS.T, LENGTHS.T, NAMES
        file["weights"].dims[0].label, file["weights"].dims[1].label = "pre", "post"
    with pytest.raises(ValueError, match="the lengths may have a row for each source"):
        load_connectome(path)
    conn = load_connectome(path, transpose=True)
    assert conn.labels == NAMES
    assert_array_equal([conn.weights, conn.lengths], [WEIGHTS, LENGTHS])


@pytest.mark.parametrize("name", ["w.h5", "w.mat"])
def test_hdf5_reads_no_other_file(tmp_path, name):
    save_hdf5(tmp_path / "other.h5", {"weights": WEIGHTS})
    with h5py.File(tmp_path / name, "w") as file:
        file["weights"] = h5py.ExternalLink(tmp_path / "other.h5", "weights")
    with pytest.raises(ValueError, match="refers to other files"):
        load_connectome(tmp_path / name)


def test_the_limit_applies_to_the_unpacked_size(save, monkeypatch):
    monkeypatch.setattr(_files, "MAX_BYTES", 50_000)
    with pytest.raises(ValueError, match="larger than the limit"):
        load_connectome(save(weights=np.zeros((100, 100))))


def test_a_file_cut_short(save):
    path = save(weights=np.random.default_rng(0).random((20, 20)))
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(ValueError, match=r"cannot be read as.*complete"):
        load_connectome(path)


@matlab
def test_matlab_structs_cells_and_sparse_matrices(save):
    fields = {"weights": sparse.csc_array(WEIGHTS), "len": LENGTHS}
    conn = load_connectome(save(data=fields | {"names": np.array(NAMES, dtype=object)}))
    assert_array_equal([conn.weights.toarray(), conn.lengths.toarray()], [WEIGHTS, LENGTHS])
    assert conn.labels == NAMES


@matlab
def test_lengths_labels_and_centres_come_from_the_struct_of_the_weights(save):
    mouse = {"sc": WEIGHTS.T, "len": LENGTHS.T, "names": np.array(NAMES, dtype=object)}
    mouse["centres"] = np.eye(3)
    path = save(human={"sc": WEIGHTS, "dist": LENGTHS}, mouse=mouse)
    with pytest.warns(UserWarning, match="no lengths"):
        conn = load_connectome(path, weights="human.sc")
    assert (conn.lengths, conn.centres, conn.labels) == (None, None, ("0", "1", "2"))
    conn = load_connectome(path, "mouse.len", weights="mouse.sc")
    assert (conn.labels, conn.centres.shape) == (NAMES, (3, 3))
    assert load_connectome(path, "mouse.len", weights="human.sc", labels="mouse.names").has_labels
    for variables in [
        {"human": {"sc": WEIGHTS, "len": LENGTHS}, "mouse": mouse},
        {"human": {"sc": WEIGHTS, "len": LENGTHS}, **mouse},
        {"human": {"sc": WEIGHTS}, "tracts": {"len": LENGTHS}},
        {"human": {"sc": WEIGHTS}, "len": LENGTHS, "fc": WEIGHTS},
    ]:
        assert_array_equal(load_connectome(save(**variables), weights="human.sc").lengths, LENGTHS)


@matlab
def test_matlab_cell_of_subjects(save):
    subjects = np.empty(2, dtype=object)
    subjects[:] = [WEIGHTS, 2 * WEIGHTS]
    assert_array_equal(load_connectome(save(sc=subjects), 0, weights="sc{2}").weights, 2 * WEIGHTS)


def test_npy(tmp_path):
    np.save(tmp_path / "w.npy", np.asfortranarray(WEIGHTS > 0))
    assert_array_equal(load_connectome(tmp_path / "w.npy", 0.0).weights, WEIGHTS > 0)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_scipy_sparse_npz(tmp_path, kind):
    sparse.save_npz(tmp_path / "w.npz", kind(WEIGHTS))
    assert_array_equal(load_connectome(tmp_path / "w.npz", 0.0).weights.toarray(), WEIGHTS)


def test_sparse_npz_with_too_many_nodes(tmp_path):
    sparse.save_npz(tmp_path / "w.npz", sparse.coo_array((10**10, 10**10)))
    with pytest.raises(ValueError, match="limit is 1000000"):
        load_connectome(tmp_path / "w.npz")


def test_pickles_are_never_loaded(tmp_path):
    marker = tmp_path / "unpickled"

    class LeavesAMark:
        def __reduce__(self):
            return open, (str(marker), "w")

    objects = np.array([LeavesAMark()])
    np.save(tmp_path / "w.npy", objects)
    np.savez(tmp_path / "w.npz", weights=WEIGHTS, labels=objects)
    for name in ["w.npy", "w.npz"]:
        with pytest.raises(ValueError, match="pickled Python objects"):
            load_connectome(tmp_path / name)
    assert load_connectome(tmp_path / "w.npz", 0.0, labels=NAMES).labels == NAMES
    assert not marker.exists()
