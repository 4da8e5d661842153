import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxdelay as jd
from jaxdelay.simulation._export import as_raw, as_spike_trains


def test_mne_finds_the_frequency_and_the_time_of_a_recording():
    times = 500 + 4.0 * np.arange(1, 501)
    values = np.sin(2 * np.pi * times[:, None] / 1000 * np.array([10, 40])).astype(np.float32)
    raw = as_raw(values, times, 4.0, ("Cz", "Oz"), "eeg", scale=1e-6)
    assert (raw.ch_names, raw.get_channel_types()) == (["Cz", "Oz"], ["eeg", "eeg"])
    assert_allclose(1000 * (raw.first_time + raw.times), times)
    assert_allclose(raw.get_data(units="uV"), values.T)
    spectrum = raw.compute_psd(n_fft=500, verbose=False)
    assert_array_equal(spectrum.freqs[spectrum.get_data().argmax(axis=1)], [10, 40])


def test_one_value_a_record_is_one_channel():
    assert as_raw(np.ones(3), [1, 2, 3], 1.0, None, "misc").ch_names == ["0"]


@pytest.mark.parametrize("times", [np.ones((2, 3)), np.ones(2)])
def test_batches_and_matrices_are_refused(times):
    with pytest.raises(ValueError, match=r"shape \(2, 3, 3\)"):
        as_raw(np.ones((2, 3, 3)), times, 1.0, None, "misc")


def test_every_neuron_has_a_train():
    times, indices = np.array([10.0, 10.5, 12.0, 12.0]), np.array([2, 0, 2, 2])
    trains = as_spike_trains(times, indices, "abcd", (10.0, 20.0))
    assert [train.magnitude.tolist() for train in trains] == [[10.5], [], [10, 12, 12], []]
    assert [train.name for train in trains] == list("abcd")
    assert_allclose([trains[3].t_start.rescale("s"), trains[3].t_stop.rescale("s")], [0.01, 0.02])


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mne", None)
    monkeypatch.setitem(sys.modules, "neo", None)
    with pytest.raises(ImportError, match=r"jaxdelay\[mne\]"):
        as_raw(np.ones(1), [1], 1.0, None, "misc")
    with pytest.raises(ImportError, match=r"jaxdelay\[neo\]"):
        as_spike_trains(np.zeros(0), np.zeros(0, int), "a", (0.0, 1.0))


def test_a_run_goes_out_with_its_names_and_times(counting):
    net = counting(jd.Edges([0], [0]), jd.neurons.SpikeTimes([0.2, 0.5], [1, 1]), inputs=3)
    monitors = {
        "eeg": jd.monitors.LeadField("cells.v", 0.5, matrix=np.eye(2), labels=["Cz", "Oz"]),
        "spikes": jd.monitors.Spikes("input"),
    }
    net = jd.Network(net.populations, net.projections, monitors, dt=0.1)
    run = jd.simulate(net, 2.0, engine="xla")
    raw, trains = run["eeg"].to_mne(), run["spikes"].to_neo()
    assert (raw.ch_names, raw.info["sfreq"], raw.n_times) == (["Cz", "Oz"], 2000, 4)
    assert raw.get_channel_types() == ["eeg", "eeg"]
    assert [len(train) for train in trains] == [0, 2, 0]
    assert_allclose([*trains[1].magnitude, trains[1].t_stop.item()], [0.2, 0.5, 2.0])
