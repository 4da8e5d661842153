import jax
import numpy as np
import pytest
from scipy import stats

from jaxdelay import analysis

pytestmark = pytest.mark.usefixtures("x64")

rng = np.random.default_rng(0)
SERIES = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5))
UPPER = np.triu_indices(5, k=1)


def test_functional_connectivity_matches_numpy():
    fc = analysis.functional_connectivity(SERIES)
    np.testing.assert_allclose(fc, np.corrcoef(SERIES.T), atol=1e-13)


@pytest.mark.parametrize(("scale", "offset"), [(1e-15, 0.0), (1e25, 0.0), (1.0, 1e5)])
def test_float32_connectivity_survives_any_scale_and_offset(scale, offset):
    series = (SERIES * scale + offset).astype(np.float32)
    fc = analysis.functional_connectivity(series)
    np.testing.assert_allclose(fc, np.corrcoef(series.astype(float).T), atol=1e-6)


def test_a_constant_node_correlates_with_no_other():
    series = SERIES.copy()
    series[:, 0] = 0.1
    fc = np.asarray(analysis.functional_connectivity(series))
    np.testing.assert_array_equal(fc[0], [1, 0, 0, 0, 0])
    np.testing.assert_allclose(fc[1:, 1:], np.corrcoef(SERIES[:, 1:].T), atol=1e-13)


def test_fc_correlation_reads_only_the_upper_triangle():
    a, b = np.random.default_rng(1).normal(size=(2, 5, 5))
    expected = stats.pearsonr(a[UPPER], b[UPPER]).statistic
    np.testing.assert_allclose(jax.jit(analysis.fc_correlation)(a, b), expected, atol=1e-13)


def test_fc_dynamics_matches_a_numpy_loop():
    triangles = [np.corrcoef(SERIES[t : t + 42].T)[UPPER] for t in range(0, 200 - 42 + 1, 3)]
    fcd = jax.jit(lambda x: analysis.fc_dynamics(x, 720.0, window=30_000.0, stride=2000.0))(SERIES)
    np.testing.assert_allclose(fcd, np.corrcoef(triangles), atol=1e-13)


@pytest.mark.parametrize(
    ("distance", "reference"),
    [
        (analysis.ks_distance, lambda a, b: stats.ks_2samp(a, b).statistic),
        (analysis.wasserstein_distance, stats.wasserstein_distance),
    ],
)
def test_distances_match_scipy_for_ties_unequal_sizes_and_matrices(distance, reference):
    rng = np.random.default_rng(2)
    matrix, samples = rng.normal(size=(5, 5)).round(1), rng.normal(0.3, size=37).round(1)
    expected = reference(matrix[UPPER], samples)
    np.testing.assert_allclose(jax.jit(distance)(matrix, samples), expected, atol=1e-13)


def test_wasserstein_gradient_pulls_distant_samples_together_and_then_rests():
    samples = np.linspace(0, 0.1, 8)
    gradient = jax.jit(jax.grad(analysis.wasserstein_distance))
    np.testing.assert_allclose(gradient(samples, samples + 5), -1 / 8)
    np.testing.assert_array_equal(gradient(samples, samples), 0)
