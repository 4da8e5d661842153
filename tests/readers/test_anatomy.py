"""Surfaces and sensors, in files that their own libraries have written."""

import zipfile

import mne
import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from jaxdelay import Surface, load_sensors, load_surface

SPHERE = Surface.sphere(1, radius=20.0, regions=3)


def tvb_zip(folder, first=0):
    with zipfile.ZipFile(folder / "cortex.zip", "w") as archive:
        parts = SPHERE.vertices, -SPHERE.vertices, SPHERE.triangles + first
        for name, array in zip(["vertices", "vertex_normals", "triangles"], parts, strict=True):
            with archive.open(f"{name}.txt", "w") as file:
                np.savetxt(file, array)
    return folder / "cortex.zip"


@pytest.mark.parametrize(("first", "separator"), [(0, " "), (1, "\n")])
def test_tvb(tmp_path, write, first, separator):
    regions = write(separator.join(map(str, [*SPHERE.regions, 3])), "map.txt")
    surface = load_surface(tvb_zip(tmp_path, first), regions)
    assert_array_equal(surface.vertices, SPHERE.vertices)
    assert_array_equal(surface.triangles, SPHERE.triangles)
    assert_array_equal(surface.regions, SPHERE.regions)
    assert len(surface.labels) == 4
    assert load_surface(tvb_zip(tmp_path), regions, labels=list("abcde")).labels == tuple("abcde")


@pytest.mark.parametrize("count", [41, 43])
def test_a_map_of_another_mesh_is_refused(tmp_path, write, count):
    with pytest.raises(ValueError, match=f"map.txt: it has {count} vertices, and its mesh 42"):
        load_surface(tvb_zip(tmp_path), write("0 " * count, "map.txt"))


def freesurfer(folder, side):
    nib.freesurfer.write_geometry(folder / f"{side}.white", SPHERE.vertices, SPHERE.triangles)
    colours = np.array([[9, 9, 9, 0], [1, 2, 3, 0], [4, 5, 6, 0]])
    nib.freesurfer.write_annot(
        folder / f"{side}.a.annot", SPHERE.regions, colours, ["unknown", "a", "b"]
    )
    return folder / f"{side}.white", folder / f"{side}.a.annot"


def gifti(folder, side):
    mesh = [
        nib.gifti.GiftiDataArray(np.int32(SPHERE.triangles), "triangle"),
        nib.gifti.GiftiDataArray(np.float32(SPHERE.vertices), "pointset"),
    ]
    table = nib.gifti.GiftiLabelTable()
    for key, name in [(0, "???"), (10, f"ctx-{side}-a"), (20, f"ctx-{side}-b")]:
        table.labels.append(nib.gifti.GiftiLabel(key))
        table.labels[-1].label = name
    keys = [nib.gifti.GiftiDataArray(np.int32(10 * SPHERE.regions), "label")]
    paths = folder / f"{side}_mid.surf.gii", folder / f"{side}_atlas.label.gii"
    nib.save(nib.GiftiImage(darrays=mesh), paths[0])
    nib.save(nib.GiftiImage(darrays=keys, labeltable=table), paths[1])
    return paths


@pytest.mark.parametrize("save", [freesurfer, gifti])
def test_two_hemispheres_in_the_order_of_a_connectome(tmp_path, save):
    meshes, maps = zip(save(tmp_path, "lh"), save(tmp_path, "rh"), strict=True)
    labels = ["thalamus", "ctx-rh-b", "ctx-rh-a", "ctx-lh-a", "ctx-lh-b"]
    surface = load_surface(meshes, maps, labels=labels)
    assert_allclose(surface.vertices, np.tile(SPHERE.vertices, (2, 1)), atol=1e-5)
    assert_array_equal(surface.triangles, np.r_[SPHERE.triangles, SPHERE.triangles + 42])
    assert_array_equal(
        surface.regions, np.array([[-1, 3, 4], [-1, 2, 1]])[:, SPHERE.regions].ravel()
    )
    meshes[0].write_bytes(meshes[0].read_bytes()[:300])
    with pytest.raises(ValueError, match="cannot be read as"):
        load_surface(meshes[0])


@pytest.mark.parametrize("name", ["gain.npy", "gain.mat", "gain.txt"])
def test_tvb_sensors_and_their_gain(tmp_path, write, name):
    path = write("TRIGGER\t0\t0\t0\t0\t0\t0\nA 1\t1\t2\t3\t0\t0\t1\nA 2\t4\t5\t6.5\t1\t0\t0\n")
    gain = np.array([[np.nan] * 2, [1, 2], [3, 4]])
    save = {"npy": np.save, "txt": np.savetxt, "mat": lambda path, g: savemat(path, {"G": g})}
    save[name[-3:]](tmp_path / name, gain)
    with pytest.warns(UserWarning, match="TRIGGER"):
        sensors = load_sensors(path, tmp_path / name)
    assert sensors.labels == ("A 1", "A 2")
    assert_array_equal(sensors.gain, gain[1:])
    assert_array_equal([sensors.positions[1], sensors.orientations[1]], [[4, 5, 6.5], [1, 0, 0]])
    with pytest.raises(ValueError, match=r"\(3, 2\), but there are 1 sensors"):
        load_sensors(write("Cz 0 0 1\n"), tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "name x y z size\nA1 1 2 3 5\nA2 4 5 6 5\n",
        "name,z,y,x\nA1,3,2,1\nA2,6,5,4\n",
        "Cap 2,,,,\nindex,X (mm),Y (mm),Z (mm),channel\n1,1,2,3,A1\n2,4,5,6,A2\n",
        "label,x,y,z\nA1,1,2,3\nA2,4,5,6\nTotal,5,7,9\n",
    ],
)
def test_a_header_says_which_columns_are_coordinates(write, text):
    sensors = load_sensors(write(text))
    assert (sensors.labels, sensors.positions.tolist()) == (("A1", "A2"), [[1, 2, 3], [4, 5, 6]])


def test_a_title_above_a_gain_is_left_out_but_a_faulty_row_is_not(write):
    path = write("A1 1 2 3\nA2 4 5 6\n")
    assert load_sensors(path, write("Gain,\n1,2\n3,4\n", "g.csv")).gain.tolist() == [[1, 2], [3, 4]]
    with pytest.raises(ValueError, match="line 1 has 'x'"):
        load_sensors(path, write("x,5\n1,2\n3,4\n", "g.csv"))


def test_mne_forward_solution(tmp_path):
    (tmp_path / "s/surf").mkdir(parents=True)
    for side, x in [("lh", -25), ("rh", 25)]:
        vertices = SPHERE.vertices + np.array([x, 0, 0])
        nib.freesurfer.write_geometry(tmp_path / f"s/surf/{side}.white", vertices, SPHERE.triangles)
    places = {"Cz": [0, 0, 0.09], "T8": [0.09, 0, 0], "Fz": [0, 0.09, 0]}
    with mne.use_log_level("error"):
        space = mne.setup_source_space("s", "all", subjects_dir=tmp_path, add_dist=False)
        info = mne.create_info([*places, "M1", "EOG"], 100.0, ["eeg"] * 3 + ["mag", "eog"])
        info.set_montage(mne.channels.make_dig_montage(places, coord_frame="head"))
        info["chs"][3]["loc"][:] = [0, 0.02, 0.1, *np.eye(3).ravel()]
        info["dev_head_t"] = mne.Transform("meg", "head", mne.transforms.translation(0, 0, 0.01))
        head = mne.make_sphere_model((0, 0, 0), 0.09)
        forward = mne.make_forward_solution(info, None, space, head)
        mne.write_forward_solution(path := tmp_path / "s-fwd.fif", forward)
        mne.io.write_info(tmp_path / "s-info.fif", info)
    with pytest.raises(ValueError, match=r"\['eeg', 'mag'\].*`kind=`"):
        load_sensors(path)
    eeg, surface = load_sensors(path, kind="eeg"), load_surface(path)
    assert eeg.labels == tuple(places)
    assert_allclose(eeg.positions, 1000 * np.array(list(places.values())), atol=1e-4)
    assert_allclose(surface.vertices, 1000 * forward["source_rr"], atol=1e-4)
    free = forward["sol"]["data"][[forward["sol"]["row_names"].index(name) for name in places]]
    normal = np.einsum("svx,vx->sv", free.reshape(3, -1, 3), surface.normals)
    assert_allclose(eeg.gain, normal, atol=0.02 * abs(normal).max())
    meg = load_sensors(tmp_path / "s-info.fif", kind="mag")
    assert_allclose([*meg.positions, *meg.orientations], [[0, 20, 110], [0, 0, 1]], atol=1e-4)


@pytest.mark.parametrize(
    ("heads", "expected"), [("nx ny nz", [[0, 0, 1]]), ("size group z_ohm", None)]
)
def test_further_columns_are_an_orientation_only_if_they_are_called_so(write, heads, expected):
    found = load_sensors(write(f"name x y z {heads}\nA1 1 2 3 0 0 1\n")).orientations
    assert (found if found is None else found.tolist()) == expected
