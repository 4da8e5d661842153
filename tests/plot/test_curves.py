from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

from jaxdelay import plot

TIMES = np.arange(1.0, 51.0)
VALUES = np.sin(TIMES[:, None] / [2, 3, 4]) + np.array([[0, 10, 20]])


def recording(values=VALUES, labels=("V1", "M1", "S1")):
    return SimpleNamespace(values=values, times=TIMES, labels=labels, name="v")


def legend(ax):
    return [text.get_text().strip() for text in ax.get_legend().get_texts()]


def test_stacked_traces_keep_their_scale_and_sit_at_their_labels(cut_off):
    ax = plot.time_series(recording(), units="mV")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["V1", "M1", "S1"]
    np.testing.assert_allclose(ax.get_yticks(), [0, -2.4, -4.8])
    for line, baseline, trace in zip(ax.lines, ax.get_yticks(), VALUES.T, strict=True):
        np.testing.assert_array_equal(line.get_xdata(), TIMES)
        np.testing.assert_allclose(line.get_ydata(), trace - trace.mean() + baseline)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time (ms)", "v (mV), traces 2.4 apart")
    assert cut_off(ax) == []


def test_chosen_nodes_are_overlaid_at_their_true_values():
    ax = plot.time_series(recording(), nodes=["M1", -1, 0], stacked=False)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], VALUES.T[[1, 2, 0]])
    assert legend(ax) == ["M1", "S1", "V1"]


def test_a_single_unlabelled_trace_is_drawn_as_it_is():
    ax = plot.time_series(recording(jnp.asarray(VALUES[:, 1]), labels=None))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), VALUES[:, 1], rtol=1e-6)
    assert ax.get_ylabel() == "v"
    assert ax.get_legend() is None


@pytest.mark.parametrize("diverged", [1e30 * TIMES, np.inf, np.nan])
def test_a_diverged_node_does_not_flatten_the_others(diverged):
    values = VALUES.copy()
    values[:, 0] = diverged
    assert plot.time_series(recording(values)).get_ylim() == pytest.approx((-7.2, 2.4))


@pytest.mark.parametrize("stacked", [True, False])
def test_a_run_that_diverged_is_shown_to_its_end(stacked):
    values = np.where(TIMES[:, None] < 20, VALUES, np.nan)
    assert plot.time_series(recording(values), stacked=stacked).get_xlim() == (1, 50)


@pytest.mark.parametrize(
    ("losses", "scale"),
    [([9, 1, 0.1], "log"), ([3, 2, 1], "linear"), ([9, 0.1, 0], "linear"), ([1, -9], "linear")],
)
def test_the_loss_axis_is_logarithmic_only_where_that_hides_nothing(losses, scale):
    ax = plot.loss_curve(SimpleNamespace(losses=jnp.asarray(losses)))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), losses)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_yscale()) == ("step", "loss", scale)


def test_fits_share_axes_on_a_scale_that_shows_them_all():
    ax = plot.loss_curve([1.0, -1.0], label="_first")
    assert plot.loss_curve([100.0, 1.0], ax, label="second") is ax
    assert ax.get_yscale() == "linear"
    assert legend(ax) == ["_first", "second"]


def test_failed_steps_are_marked_in_the_colour_of_their_curve(plt):
    ax = plot.loss_curve([2.0, np.nan, 1.0, np.inf, np.nan], label="adam")
    (crosses,) = ax.collections
    np.testing.assert_array_equal(crosses.get_offsets()[:, 0], [1, 3, 4])
    colour = plt.matplotlib.colors.to_rgba_array(ax.lines[0].get_color())
    np.testing.assert_array_equal(crosses.get_facecolor(), colour)
    assert legend(ax) == ["adam", "adam: not finite"]
    assert ax.get_xlim()[1] >= 4
