import numpy as np
import pytest
import xarray as xr

from jaxdelay import plot

VALUES = np.random.default_rng(0).normal(size=(4, 3, 5))


def sweep(values=VALUES, gain=(0.0, 1.0, 2.0, 3.0)):
    coords = {"gain": list(gain), "speed": ("speed", [2.0, 4.0, 6.0], {"units": "mm/ms"})}
    dims = ("gain", "speed", "repeat")
    return xr.DataArray(values, coords, dims, name="peak", attrs={"units": "Hz"})


def test_a_map_shows_the_mean_over_repeats_in_cells_around_the_points(cut_off):
    ax = plot.sweep_map(sweep())
    (mesh,) = ax.collections
    np.testing.assert_allclose(mesh.get_array(), VALUES.mean(axis=2).T)
    np.testing.assert_allclose(mesh.get_coordinates()[0, :, 0], [-0.5, 0.5, 1.5, 2.5, 3.5])
    np.testing.assert_allclose(mesh.get_coordinates()[:, 0, 1], [1, 3, 5, 7])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("gain", "speed (mm/ms)")
    assert mesh.colorbar.ax.get_ylabel() == "peak (Hz)"
    assert cut_off(ax) == []


def test_label_colours_and_limits_are_the_callers():
    (mesh,) = plot.sweep_map(sweep(), label="R", cmap="magma", limits=(0, 1)).collections
    assert (mesh.colorbar.ax.get_ylabel(), mesh.cmap.name, mesh.get_clim()) == (
        "R",
        "magma",
        (0, 1),
    )


def test_an_unsorted_grid_without_repeats_is_put_in_order():
    (mesh,) = plot.sweep_map(sweep(gain=[2, 0, 3, 1]).isel(repeat=0)).collections
    np.testing.assert_allclose(mesh.get_array(), VALUES[[1, 3, 0, 2], :, 0].T)


def test_a_log_spaced_grid_gets_a_logarithmic_axis():
    ax = plot.sweep_map(sweep(gain=[1e-4, 1e-2, 1, 100]))
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")
    np.testing.assert_allclose(ax.get_xlim(), [1e-5, 1e3])


@pytest.mark.parametrize("gain", [[0, 0.01, 1, 100], ["none", "weak", "mild", "strong"]])
def test_a_grid_that_fits_no_scale_gets_equal_labelled_cells(gain):
    ax = plot.sweep_map(sweep(gain=gain))
    assert [label.get_text() for label in ax.get_xticklabels()] == [str(g) for g in gain]
    assert ax.get_xlim() == (-0.5, 3.5)


def test_one_varied_parameter_gives_a_line_with_a_band():
    ax = plot.sweep_map(sweep().isel(speed=[1]))
    mean, spread = VALUES[:, 1].mean(axis=1), VALUES[:, 1].std(axis=1)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.c_[np.arange(4), mean])
    x, y = ax.collections[0].get_paths()[0].vertices.T
    np.testing.assert_allclose(np.unique(y[x == 2]), [mean[2] - spread[2], mean[2] + spread[2]])
    assert ax.get_ylabel() == "peak (Hz)"


@pytest.mark.parametrize("diverged", [np.nan, np.inf])
def test_one_diverged_repeat_greys_out_its_point(diverged):
    values = VALUES.copy()
    values[2, 1, 0] = diverged
    ax = plot.sweep_map(sweep(values))
    np.testing.assert_array_equal(np.argwhere(ax.collections[0].get_array().mask), [[1, 2]])
    assert ax.get_legend().get_texts()[0].get_text() == "not finite"
    (gap,) = plot.sweep_map(sweep(values).isel(speed=1)).patches
    assert (gap.get_x(), gap.get_width()) == (1.5, 1)
