import numpy as np
import pytest
from scipy import stats

from jaxdelay import analysis

pytestmark = pytest.mark.usefixtures("x64")

PHASES = np.random.default_rng(0).normal(0.2, 0.3, size=(100, 4)).cumsum(axis=0)


def test_order_parameter_and_its_moments_match_scipy():
    order = 1 - stats.circvar(PHASES, axis=1)
    np.testing.assert_allclose(analysis.order_parameter(PHASES), order, atol=1e-13)
    np.testing.assert_allclose(analysis.synchrony(PHASES), order.mean(), atol=1e-13)
    np.testing.assert_allclose(analysis.metastability(PHASES), order.std(), atol=1e-13)


def test_phase_locking_matches_scipy():
    lags = PHASES[:, :, None] - PHASES[:, None, :]
    expected = 1 - stats.circvar(lags, axis=0)
    np.testing.assert_allclose(analysis.phase_locking(PHASES), expected, atol=1e-13)


def test_a_travelling_wave_is_locked_but_neither_synchronous_nor_metastable():
    wave = 0.3 * np.arange(100)[:, None] + np.arange(4) * np.pi / 2
    np.testing.assert_allclose(analysis.phase_locking(wave), 1, atol=1e-13)
    np.testing.assert_allclose(analysis.synchrony(wave), 0, atol=1e-13)
    np.testing.assert_allclose(analysis.metastability(wave), 0, atol=1e-13)
