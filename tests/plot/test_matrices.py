import numpy as np
import pytest
from scipy import sparse

from jaxdelay import plot
from jaxdelay.connectome import Connectome
from jaxdelay.datasets import load_subject

WEIGHTS = np.array([[0.0, 2.0, 0.0], [0.5, 0.0, 0.0], [1.0, 4.0, 0.0]])


def cells(ax):
    return ax.images[0].get_array().filled(0)


def tick_labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_connectome_has_targets_down_the_side_and_blank_zeros(storage):
    ax = plot.connectome(Connectome(storage(WEIGHTS), labels=["V1", "M1", "S1"]))
    np.testing.assert_array_equal(cells(ax), WEIGHTS)
    np.testing.assert_array_equal(ax.images[0].get_array().mask, WEIGHTS == 0)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("source", "target")
    assert ax.yaxis_inverted()
    assert tick_labels(ax.xaxis) == tick_labels(ax.yaxis) == ["V1", "M1", "S1"]


def test_lengths_are_shown_in_mm():
    ax = plot.connectome(Connectome(WEIGHTS, 10 * WEIGHTS), show="lengths")
    np.testing.assert_array_equal(cells(ax), 10 * WEIGHTS)
    assert ax.images[0].colorbar.ax.get_ylabel() == "length (mm)"


def test_the_colour_scale_is_logarithmic_on_request_and_symmetric_for_signed_weights():
    assert plot.connectome(Connectome(WEIGHTS), log=True).images[0].norm(2**0.5) == pytest.approx(
        0.5
    )
    assert plot.connectome(Connectome(WEIGHTS - 1)).images[0].get_clim() == (-3, 3)


def test_a_large_connectome_is_drawn_in_blocks_with_round_ticks():
    weights = sparse.coo_array(([1.0, 3.0], ([0, 1], [19_999, 19_998])), shape=(20_000, 20_000))
    ax = plot.connectome(Connectome(weights))
    assert cells(ax).shape == (500, 500)
    assert cells(ax)[0, -1] == cells(ax).sum() == 2
    assert ax.get_xlim() == (-0.5, 19_999.5)
    assert (ax.get_xticks() % 500 == 0).all()


def test_an_atlas_fits_the_figure_and_both_hemispheres_are_named(cut_off):
    atlas = load_subject().connectome
    ax = plot.connectome(atlas, log=True)
    assert cut_off(ax) == []
    assert tick_labels(ax.yaxis) == [atlas.labels[int(row)] for row in ax.get_yticks()]
    assert {label[-2:] for label in tick_labels(ax.yaxis)} == {"_L", "_R"}


def test_two_fc_matrices_share_a_scale_and_show_their_correlation(cut_off):
    a, b = (np.corrcoef(x) for x in np.random.default_rng(0).normal(size=(2, 4, 30)))
    upper = np.triu_indices(4, k=1)
    left, right = plot.fc_comparison(a, b, labels=list("wxyz"))
    np.testing.assert_array_equal([cells(left), cells(right)], [a, b])
    limit = max(abs(a[upper]).max(), abs(b[upper]).max())
    assert left.images[0].get_clim() == right.images[0].get_clim() == pytest.approx((-limit, limit))
    assert left.get_title() == f"simulated (r = {np.corrcoef(a[upper], b[upper])[0, 1]:.2f})"
    assert right.get_title() == "empirical"
    assert tick_labels(right.xaxis) == list("wxyz")
    assert cut_off(left) == []


def test_a_diverged_fc_leaves_the_other_readable(plt):
    axes = plt.subplots(1, 2)[1]
    left, right = plot.fc_comparison(np.full((3, 3), np.nan), np.full((3, 3), 0.5), axes)
    assert [left, right] == list(axes)
    assert left.images[0].get_array().mask.all()
    assert right.images[0].get_clim() == (-0.5, 0.5)
