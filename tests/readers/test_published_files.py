"""Files as their authors published them, against figures taken with other software.

Their licences keep them out of the project. JAXDELAY_CONNECTOMES names the folder that holds
`connectomes/`, `connectomes-wild/` and `empirical/`.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

from jaxdelay import datasets
from jaxdelay.readers import load_connectome

ROOT = Path(os.environ.get("JAXDELAY_CONNECTOMES", Path(__file__).parents[3] / "shared"))


def folder(name):
    if not (ROOT / name).is_dir():
        pytest.skip(f"JAXDELAY_CONNECTOMES has no {name}/")
    return ROOT / name


def agrees(found, known):
    return found == (pytest.approx(known, rel=1e-12) if isinstance(known, float) else known)


def expected(path):
    return json.loads((path.parent / "expected.json").read_text())[path.name]


@pytest.mark.parametrize("name", ["connectivity_76.zip", "connectivity_68.zip"])
def test_tvb_files(name):
    path = folder("connectomes") / name
    conn, known = load_connectome(path), expected(path)
    weights, lengths = conn.weights, conn.lengths
    found = {
        "shape": list(weights.shape),
        "weights_sum": weights.sum(),
        "weights_max": weights.max(),
        "weights_nonzero": np.count_nonzero(weights),
        "weights_trace": weights.trace(),
        "weights_row0_sum": weights[0].sum(),
        "weights_column0_sum": weights[:, 0].sum(),
        "weights_symmetric": np.array_equal(weights, weights.T),
        "max_tract_length": lengths.max(),
        "tract_lengths_trace": lengths.trace(),
        "tract_lengths_symmetric": np.array_equal(lengths, lengths.T),
        "first_label": conn.labels[0],
        "last_label": conn.labels[-1],
        "first_centre": conn.centres[0].tolist(),
    }
    for key in known.keys() - {"members", "sha256"}:
        assert agrees(found[key], known[key]), key


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("mrtrix_phantom.csv", {"mirror": False}),
        ("hagmann66_v73.mat", {}),
        ("macaque_euclidean_distances.csv", {}),
        ("celegans_herm_edgelist.csv", {}),
        ("fly_mushroom.graphml", {}),
        ("tvb_empty_lengths.zip", {}),
        ("macaque_markov_fln.csv", {"ends": (2, 3), "weights": "column 5", "repeats": "sum"}),
        ("celegans_cook_male_gap.csv", {"missing": 0.0}),
        ("celegans_cook_herm_chemical.csv", {"missing": 0.0}),
        ("celegansneural.mtx", {}),
        ("cat53_cortex.net", {}),
        ("vbi_84", {}),
        ("tvb_mouse_47.h5", {"missing": 0.0}),
        ("celegans_witvliet_8.xlsx", {}),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_files_from_the_wild(name, arguments):
    path = folder("connectomes-wild") / name
    conn, known = load_connectome(path, **arguments), expected(path)
    # The figures for lists of edges have a row for each source.
    weights = conn.weights.T if "rows" in known or path.suffix == ".net" else conn.weights
    found = {
        "shape": list(weights.shape),
        "sum": weights.sum(),
        "nonzero": np.count_nonzero(weights),
        "symmetric": np.array_equal(weights, weights.T),
        "upper_triangular": not np.tril(weights, -1).any(),
        "first_label": conn.labels[0],
        "first_row_sum": weights[0].sum(),
        "first_column_sum": weights[:, 0].sum(),
        "tract_lengths_sum": np.sum(conn.lengths),
    }
    for key in known.keys() - {"variable", "nan", "rows", "stored_shape"}:
        assert agrees(found[key], known[key]), key


def test_worm_edges_run_from_column_to_row():
    conn = load_connectome(folder("connectomes-wild") / "celegans_herm_edgelist.csv", 0.0)
    assert conn.select(["I1L", "pm3vl"]).weights[:, 0].tolist() == [0, 7]


def test_the_gaps_in_published_files_are_reported():
    wild = folder("connectomes-wild")
    with pytest.raises(ValueError, match=r"one triangle.*`mirror=True`"):
        load_connectome(wild / "mrtrix_phantom.csv")
    with pytest.warns(UserWarning, match=r"tract_lengths\.txt is empty.*'centres'"):
        load_connectome(wild / "tvb_empty_lengths.zip")
    with pytest.raises(ValueError, match=r"several matrices.*FC_cc_DK68.*`weights="):
        load_connectome(folder("empirical") / "btc/CON02/FC.mat")


@pytest.mark.parametrize("name", datasets.SUBJECTS)
def test_shipped_subjects_equal_their_originals(name):
    source = folder("empirical") / "gw" / name
    conn = load_connectome(source / "DTI_CM.mat", source / "DTI_LEN.mat")
    subject = datasets.load_subject(name)
    assert_array_equal(subject.connectome.weights, conn.weights)
    assert_array_equal(subject.connectome.lengths, conn.lengths)
    assert_allclose(subject.bold.T, loadmat(source / "BOLD_rsfMRI.mat")["tc"], rtol=1e-7)


def test_npz_with_labels_among_other_text():
    path = folder("empirical") / "dk_average/structural.npz"
    conn = load_connectome(path)
    with np.load(path) as arrays:
        assert conn.labels == tuple(arrays["region_labels"])
        assert_array_equal([conn.weights, conn.lengths], [arrays["weights"], arrays["lengths"]])
