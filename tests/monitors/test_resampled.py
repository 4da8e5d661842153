import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxdelay as jd
from jaxdelay.monitors import Resampled, Sample
from jaxdelay.network import Cadence

TONES = np.array([0.0, 10.0, 99.0, 129.0, 246.0, 4000.0])


class Tones(jd.models.AbstractModel):
    frequency: float

    variables = ("t",)

    def drift(self, state, inputs):
        return {"t": 1.0}

    def derived(self, state, inputs):
        return {"x": jnp.cos(2e-3 * jnp.pi * self.frequency * state["t"])}


def test_256_hz_keeps_its_band_and_aliases_nothing(x64):
    monitors = {"eeg": Resampled(Sample("x", 0.1), rate=256)}
    net = jd.Network({"cells": jd.Population(Tones(TONES), 6)}, {}, monitors, dt=0.1)
    whole = jd.simulate(net, 1000.0)["eeg"]
    np.testing.assert_allclose(whole.times, (np.arange(1, 257) - 18) * 1000 / 256)
    expected = np.cos(2e-3 * np.pi * np.outer(whole.times, TONES)) * (TONES < 128)
    np.testing.assert_allclose(whole.values[36:, :3], expected[36:, :3], atol=2e-3)
    np.testing.assert_allclose(whole.values[36:, 3:], 0, atol=1e-3)
    np.testing.assert_allclose(whole.values[:, 0], 1)

    first = jd.simulate(net, 333.3)
    second = jd.simulate(net, 666.7, state=first.state)["eeg"]
    np.testing.assert_array_equal(np.append(first["eeg"].values, second.values, 0), whole.values)
    np.testing.assert_allclose(np.append(first["eeg"].times, second.times), whole.times)


@pytest.mark.parametrize(("rate", "period"), [(600.614990234375, 0.1), (173.61, 0.5), (1500, 0.5)])
def test_any_rate_gives_every_sample_of_a_short_run(x64, engine, rate, period):
    tones = np.array([0.05, 0.35]) * rate
    monitors = {"eeg": Resampled(Sample("x", period), rate)}
    net = jd.Network({"cells": jd.Population(Tones(tones), 2)}, {}, monitors, dt=0.1)
    first = jd.simulate(net, 900.3, engine=engine)
    eeg = jd.simulate(net, 900.3, state=first.state, engine=engine)["eeg"]
    numbers = np.arange(int(0.9 * rate), int(1.8005 * rate)) + 1
    np.testing.assert_allclose(eeg.times, (numbers - 18) * 1000 / rate, 1e-11)
    expected = np.cos(2e-3 * np.pi * np.outer(eeg.times, tones))
    np.testing.assert_allclose(eeg.values, expected, atol=2e-3)


def test_a_cadence_counts_alike_on_the_host_and_in_int32():
    rng = np.random.default_rng(0)
    steps = np.append(rng.integers(2**31, size=200), [0, 2**31 - 1]).astype(np.int32)
    for cycle, records, grain in [(625, 16, 1), (2**29 - 1, 999_983, 3), (7, 6, 5)]:
        cadence = Cadence(cycle * grain, records, grain)
        exact = [divmod(step // grain * records, cycle) for step in steps.tolist()]
        counts, rests = np.transpose(exact)
        np.testing.assert_array_equal(jax.jit(cadence.count)(steps), counts)
        np.testing.assert_array_equal(cadence.count(steps), counts)
        np.testing.assert_allclose(jax.jit(cadence.lateness)(steps), rests / records, 1e-6)
        for length in rng.integers(1, 3000, 20).tolist():
            held = cadence.count(steps // 2 + length) - cadence.count(steps // 2)
            assert set((cadence.most_in(length) - held).tolist()) <= {0, 1, 2}


@pytest.mark.parametrize(
    ("source", "rate", "message"),
    [
        ("x", 256, "monitor with a `period`"),
        (Sample("theta", 10.0), 256, "at most the source's 100"),
        (Sample("theta", 0.1), 256, "wrapped phase"),
    ],
)
def test_mistakes(source, rate, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jd.Network(
            {"n": jd.Population(jd.models.Kuramoto(), 1)}, {}, {"m": Resampled(source, rate)}
        )


@pytest.mark.slow
def test_a_stored_run_and_a_saved_network_give_the_same_samples(tmp_path):
    wave = jd.stimuli.Sinusoid(1.0, 10.1, nodes=["b"])
    noise = {"x": [jd.noise.Poisson(0.1, 50.0), jd.noise.Poisson(-0.1, 50.0)]}
    cells = jd.Population(jd.models.Linear(), 2, stimuli=wave, noise=noise, labels="ab")
    eeg = Resampled(jd.monitors.Average("x", 0.5, nodes=["b"]), 256)
    net, key = jd.Network({"cells": cells}, {}, {"eeg": eeg}), jax.random.key(0)
    plain = jd.simulate(net, 500.0, key=key)["eeg"]
    jd.save(tmp_path / "net.h5", net)
    loaded, _ = jd.load(tmp_path / "net.h5")
    stored = jd.simulate(loaded, 500.0, key=key, store=tmp_path / "run.nc")
    np.testing.assert_array_equal(stored["eeg"].values, plain.values)
    np.testing.assert_array_equal(stored["eeg"].times, plain.times)


@pytest.mark.slow
def test_mne_gets_the_rate_and_the_times():
    pytest.importorskip("mne")
    monitors = {"eeg": Resampled(Sample("x", 0.1), rate=256)}
    net = jd.Network({"cells": jd.Population(Tones(TONES), 6)}, {}, monitors, dt=0.1)
    eeg = jd.simulate(net, 250.0)["eeg"]
    raw = eeg.to_mne()
    assert raw.info["sfreq"] == pytest.approx(256)
    np.testing.assert_allclose(raw.first_time + raw.times, eeg.times / 1000, atol=1e-9)
