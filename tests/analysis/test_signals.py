import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from jaxdelay import analysis

pytestmark = pytest.mark.usefixtures("x64")

NOISE = np.random.default_rng(0).normal(3.0, size=(1001, 2))
PERIOD, RATE = 2.0, 500.0
SECONDS = np.arange(1000) / RATE


@pytest.mark.parametrize(("segment", "samples"), [(None, 1001), (256.0, 128), (202.0, 101)])
def test_power_spectrum_matches_scipy(segment, samples):
    frequencies, power = jax.jit(lambda x: analysis.power_spectrum(x, PERIOD, segment=segment))(
        NOISE
    )
    expected = signal.welch(NOISE, RATE, nperseg=samples, axis=0)
    np.testing.assert_allclose(frequencies, expected[0], rtol=1e-13)
    np.testing.assert_allclose(power, expected[1], rtol=1e-9)


def test_peak_frequency_finds_tones_between_bins_at_nyquist_and_none_in_a_constant():
    tones = np.array([10.0, 10.13, 40.25, 199.9, 250.0, 0.0])
    series = 0.1 + np.cos(2 * np.pi * np.outer(SECONDS, tones) + 0.3)
    peaks = jax.jit(lambda x: analysis.peak_frequency(x, PERIOD))(series)
    np.testing.assert_allclose(peaks, tones, atol=1e-4)


def test_peak_frequency_of_noise_is_within_a_bin_of_scipys_maximum():
    frequencies, power = signal.welch(NOISE, RATE, nperseg=100, axis=0)
    peaks = jax.jit(lambda x: analysis.peak_frequency(x, PERIOD, segment=200.0))(NOISE)
    np.testing.assert_allclose(peaks, frequencies[power.argmax(axis=0)], atol=frequencies[1])


def test_peak_frequency_follows_a_tone_with_a_slope_of_one():
    def peak(frequency):
        return analysis.peak_frequency(jnp.sin(2 * jnp.pi * frequency * SECONDS), PERIOD)

    slopes = jax.jit(jax.vmap(jax.grad(peak)))(np.array([20.0, 20.1, 20.25, 20.4]))
    np.testing.assert_allclose(slopes, 1, atol=1e-3)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_band_pass_matches_scipy_up_to_the_ends(order):
    sections = signal.butter(order, [20, 60], "bandpass", fs=RATE, output="sos")
    expected = signal.sosfiltfilt(sections, NOISE, axis=0, padlen=len(NOISE) - 1)
    filtered = jax.jit(lambda x: analysis.band_pass(x, PERIOD, 20, 60, order=order))(NOISE)
    np.testing.assert_allclose(filtered, expected, atol=1e-12)


def test_a_narrow_band_is_accurate_in_float32():
    series = np.random.default_rng(1).normal(size=2**16 + 1).astype(np.float32)
    sections = signal.butter(4, [8, 12], "bandpass", fs=10_000, output="sos")
    expected = signal.sosfiltfilt(sections, series.astype(float), padlen=len(series) - 1)
    filtered = jax.jit(lambda x: analysis.band_pass(x, 0.1, 8, 12, order=4))(series)
    np.testing.assert_allclose(filtered, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("samples", [1000, 1001])
def test_hilbert_phase_and_envelope_match_scipy(samples):
    series = NOISE[:samples]
    expected = signal.hilbert(series - series.mean(axis=0), axis=0)
    phase, envelope = jax.jit(analysis.hilbert_phase), jax.jit(analysis.hilbert_envelope)
    np.testing.assert_allclose(phase(series), np.angle(expected), atol=1e-12)
    np.testing.assert_allclose(envelope(series), abs(expected), atol=1e-12)
