"""Monitors, measures and the raster, on spikes that are known beforehand."""

import jax
import numpy as np
import pytest
from scipy import stats

import jaxdelay as jd

FIRED = np.random.default_rng(0).random((200, 11)) < np.linspace(0, 0.5, 11)
FIRED[:, 1] = np.isin(np.arange(200), [50, 70])
KEPT = FIRED[20:]
NET = jd.Network(
    {"input": jd.Population(jd.neurons.SpikeTimes(), 11, labels="abcdefghijk")},
    monitors={
        "spikes": jd.monitors.Spikes("input"),
        "counts": jd.monitors.SpikeCount("input", 10.0),
        "rate": jd.monitors.PopulationRate("input", 10.0),
        "some": jd.monitors.Sample("input.spikes", nodes=[9, 3]),
    },
    dt=0.5,
)


def replay(fired):
    return jd.simulate(NET, 90.0, transient=10.0, inputs={"input": fired}, engine="xla")


@pytest.fixture(scope="module")
def run():
    return replay(FIRED)


def test_monitors_give_the_spikes_back(run):
    steps, neurons = KEPT.nonzero()
    np.testing.assert_array_equal(run["spikes"].times, 10 + 0.5 * steps)
    np.testing.assert_array_equal(run["spikes"].indices, neurons)
    np.testing.assert_array_equal(run["spikes"].raster, KEPT)
    counts = KEPT.reshape(9, 20, 11).sum(axis=1)
    np.testing.assert_array_equal(run["counts"].values, counts)
    np.testing.assert_allclose(run["rate"].values, 100 * counts.mean(axis=1), rtol=1e-6)
    np.testing.assert_array_equal(run["some"].values, KEPT[:, [9, 3]])
    assert run.to_xarray()["some"]["some_node"].values.tolist() == ["j", "d"]


def test_a_source_that_fires_several_times_in_a_step_is_listed_each_time():
    fired = np.zeros(FIRED.shape)
    fired[20, [2, 9]], fired[199, 2] = (3, 1), 300
    run = replay(fired)
    spikes = run["spikes"]
    np.testing.assert_array_equal(spikes.times, [10] * 4 + [99.5] * 300)
    np.testing.assert_array_equal(spikes.indices, [2, 2, 2, 9] + [2] * 300)
    np.testing.assert_array_equal(spikes.counts, run["counts"].values.sum(axis=0))
    np.testing.assert_array_equal(spikes.raster, fired[20:] > 0)
    traced = jax.jit(replay)(fired)["spikes"]
    for name in ("times", "indices", "counts", "raster"):
        np.testing.assert_array_equal(getattr(traced, name), getattr(spikes, name))


def test_measures_agree_with_numpy_and_scipy(run):
    spikes = run["spikes"]
    np.testing.assert_allclose(jd.analysis.firing_rates(spikes), KEPT.sum(axis=0) / 0.09)
    variations = [stats.variation(np.diff(np.flatnonzero(train))) for train in KEPT.T[2:]]
    np.testing.assert_allclose(jd.analysis.interval_cv(spikes), [np.nan, np.nan, *variations])
    counts = KEPT[:176].reshape(22, 8, 11).sum(axis=1)[:, [7, 2, 5]]
    found = jd.analysis.spike_correlations(spikes, 4.0, nodes=[7, 2, 5])
    np.testing.assert_allclose(found, np.corrcoef(counts.T), atol=1e-6)
    with pytest.raises(ValueError, match="two windows or more"):
        jd.analysis.spike_correlations(spikes, 50.0)
    with pytest.raises(ValueError, match="has 11 neurons"):
        jd.analysis.spike_correlations(spikes, 4.0, nodes=[11])
    with pytest.raises(ValueError, match="`nodes` is empty"):
        jd.analysis.spike_correlations(spikes, 4.0, nodes=np.flatnonzero(spikes.counts < 0))


def test_the_raster_shows_the_chosen_spikes_over_the_whole_run(run):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    ax = jd.plot.raster(run["spikes"], nodes=[0, 1])
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[25, 1], [35, 1]])
    assert (ax.get_xlim(), ax.get_ylim()) == ((10, 100), (-0.5, 1.5))
    pyplot.close(ax.figure)


@pytest.mark.slow
def test_a_batch_has_rasters_and_rates_and_each_run_its_list():
    batch = np.stack([FIRED, ~FIRED])
    spikes = jax.vmap(replay)(batch)["spikes"]
    np.testing.assert_array_equal(spikes.raster, batch[:, 20:])
    rates = batch[:, 20:].sum(axis=1) / 0.09
    np.testing.assert_allclose(jd.analysis.firing_rates(spikes), rates, rtol=1e-6)
    with pytest.raises(ValueError, match="traced or batched"):
        jd.analysis.interval_cv(spikes)
    first = jax.tree.map(lambda leaf: leaf[0], spikes)
    np.testing.assert_array_equal(first.times, 10 + 0.5 * KEPT.nonzero()[0])
