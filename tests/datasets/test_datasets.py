from importlib import resources

import numpy as np
import pytest

from jaxdelay import datasets


@pytest.mark.parametrize("name", datasets.SUBJECTS)
def test_every_subject_is_complete(name):
    subject = datasets.load_subject(name)
    assert subject.name == name
    assert subject.connectome.size == 94
    assert subject.bold.shape == (355, 94)
    assert subject.repetition_time == 2000.0
    assert (subject.connectome.edges()[3] > 0).all()


def test_first_subject_has_the_published_values():
    subject = datasets.load_subject()
    assert subject.connectome.weights.max() == 7296494
    assert subject.connectome.lengths[0, 1] == pytest.approx(117.8955619)
    np.testing.assert_allclose(subject.bold[:2, 0], [10586.26763, 10523.90329], rtol=1e-7)


@pytest.mark.parametrize("index", range(3))
def test_labels_pair_the_regions_whose_signals_agree(index):
    subject = datasets.load_subject(index)
    labels = subject.connectome.labels
    assert [label.replace("_L", "_R") for label in labels[:4:2]] == list(labels[1:4:2])
    correlation = np.corrcoef(subject.bold.T)
    assert np.diag(correlation[::2, 1::2]).mean() > correlation.mean() + 0.15


@pytest.mark.parametrize("subject", ["NAP_003", 3, 1.0])
def test_unknown_subject_lists_the_known_ones(subject):
    with pytest.raises(ValueError, match=r"`subject`.*NAP_007"):
        datasets.load_subject(subject)


def test_licence_ships_with_the_data():
    licence = resources.files(datasets) / "gw" / "LICENSE.txt"
    assert "neurolib" in licence.read_text()
