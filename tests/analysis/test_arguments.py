from types import SimpleNamespace

import jax
import numpy as np
import pytest

from jaxdelay import analysis

SERIES = np.ones((100, 4))
WIDE = np.zeros((3, 10**6), np.float32)

MISTAKES = {
    r"pass its `\.values`": lambda: analysis.synchrony(SimpleNamespace(values=SERIES)),
    "is complex": lambda: analysis.hilbert_phase(SERIES * 1j),
    r"\[time, node\], but has shape \(100,\)": lambda: analysis.synchrony(SERIES[:, 0]),
    "jax.vmap for a batch": lambda: analysis.peak_frequency(SERIES[None], 1.0),
    "2 or more samples": lambda: analysis.functional_connectivity(SERIES[:1]),
    "`a` must be a square matrix": lambda: analysis.fc_correlation(SERIES, np.eye(4)),
    "4 nodes and `b` has 5": lambda: analysis.fc_correlation(np.eye(4), np.eye(5)),
    "at least 3 nodes": lambda: analysis.fc_dynamics(SERIES[:, :2], 1.0, window=9, stride=1),
    "Give `window` in ms": lambda: analysis.fc_dynamics(SERIES, 720.0, window=60, stride=720),
    "Give `stride` in ms": lambda: analysis.fc_dynamics(SERIES, 720.0, window=7200, stride=1),
    "lasts only 100 ms": lambda: analysis.power_spectrum(SERIES, 1.0, segment=200.0),
    "`period` must be one positive": lambda: analysis.peak_frequency(SERIES, 0.0),
    "in ms, but is nan": lambda: analysis.peak_frequency(SERIES, np.nan),
    "in ms, but is None": lambda: analysis.peak_frequency(SERIES, None),
    "in ms, but is array": lambda: analysis.peak_frequency(SERIES, np.arange(100.0)),
    "`period` cannot be traced": lambda: jax.jit(analysis.peak_frequency)(SERIES, 1.0),
    "high < 0.25 Hz, the Nyquist": lambda: analysis.band_pass(SERIES, 2000.0, 8, 12),
    "12 to 8 Hz": lambda: analysis.band_pass(SERIES, 1.0, 12, 8),
    "`order` must be a positive": lambda: analysis.band_pass(SERIES, 1.0, 8, 12, order=0),
    "lasts 8.64 s.*needs 100 s": lambda: analysis.band_pass(SERIES[:12], 720.0, 0.01, 0.1),
    "Give `period` in ms": lambda: analysis.band_pass(np.ones(1200), 0.72, 0.01, 0.1),
    "needs 10 s": lambda: analysis.band_pass(SERIES, 10.0, 10.0, 10.1),
    "TB.*time comes first": lambda: analysis.functional_connectivity(WIDE),
    "`phases` has shape.*time comes first": lambda: analysis.phase_locking(WIDE),
    "time is the first axis": lambda: analysis.fc_dynamics(WIDE, 1.0, window=2, stride=1),
    "`a` is empty": lambda: analysis.ks_distance(np.zeros(0), np.zeros(3)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message]()


def test_counts_are_taken_as_real_numbers():
    counts = np.random.default_rng(0).poisson(3, size=(50, 3)).astype(np.uint8)
    fc = jax.jit(analysis.functional_connectivity)(counts)
    np.testing.assert_allclose(fc, np.corrcoef(counts.T), atol=1e-6)


@pytest.mark.parametrize("blank", [0.0, np.nan])
def test_a_matrix_may_have_one_triangle_filled(blank):
    fc = np.corrcoef(np.random.default_rng(0).normal(size=(8, 30)))
    lower = np.where(np.tri(8, dtype=bool), fc, blank)
    for half in (lower, lower.T):
        assert analysis.fc_correlation(half, fc) == pytest.approx(1.0, abs=1e-6)
        assert analysis.wasserstein_distance(fc, half) == pytest.approx(0.0, abs=1e-6)


def test_flat_signals_have_no_phase_and_no_locking():
    wave = np.sin(np.arange(500) / 3, dtype=np.float32)
    jitter = np.where(wave > 0, np.float32(-1.2), np.nextafter(np.float32(-1.2), 0))
    series = np.stack([wave, 1e-9 * wave, np.full_like(wave, 0.3), jitter], axis=1)
    locking = jax.jit(lambda x: analysis.phase_locking(analysis.hilbert_phase(x)))(series)
    np.testing.assert_allclose(locking[0], [1.0, 1.0, np.nan, np.nan], atol=1e-5)
