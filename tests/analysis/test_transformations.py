"""What holds for every analysis under `jit`, `vmap` and `grad`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdelay import analysis

rng = np.random.default_rng(0)
SERIES, DIRECTION = rng.normal(size=(2, 32, 4))
TARGET = rng.normal(size=(4, 4)).astype(np.float32)

MEASURES = {
    "band_pass": lambda x: analysis.band_pass(x, 1.0, 100, 200),
    "fc_correlation": lambda x: analysis.fc_correlation(
        analysis.functional_connectivity(x), TARGET
    ),
    "fc_dynamics": lambda x: analysis.fc_dynamics(x, 1.0, window=16.0, stride=8.0),
    "functional_connectivity": analysis.functional_connectivity,
    "hilbert_envelope": analysis.hilbert_envelope,
    "hilbert_phase": analysis.hilbert_phase,
    "ks_distance": lambda x: analysis.ks_distance(x[:, 0], TARGET),
    "metastability": analysis.metastability,
    "order_parameter": analysis.order_parameter,
    "peak_frequency": lambda x: analysis.peak_frequency(x, 1.0),
    "phase_locking": analysis.phase_locking,
    "power_spectrum": lambda x: analysis.power_spectrum(x, 1.0, segment=16.0)[1],
    "synchrony": analysis.synchrony,
    "wasserstein_distance": lambda x: analysis.wasserstein_distance(x[:, 0], TARGET),
}

STEP = 1e-6
ORDINARY = {"here": SERIES, "ahead": SERIES + STEP * DIRECTION, "behind": SERIES - STEP * DIRECTION}
DEGENERATE = {
    "zero": np.zeros_like(SERIES),
    "one constant node": np.where(np.arange(4) == 0, 0.1, SERIES),
    "identical nodes": SERIES[:, [0, 0, 0, 0]],
    "opposite phases": np.broadcast_to([0, np.pi, 0, -np.pi], SERIES.shape),
    "constant at first": np.where(np.arange(32)[:, None] < 20, 1.0, SERIES),
    **{f"scaled by 1e-{k}": SERIES * 10.0**-k for k in (15, 19, 22, 30, 37, 154, 160, 307)},
}
DIVERGED = SERIES.copy()
DIVERGED[20, 0] = np.nan
CASES = {**ORDINARY, **DEGENERATE, "diverged": DIVERGED}

OF_SPIKES = {"firing_rates", "interval_cv", "spike_correlations"}
every_measure = pytest.mark.parametrize("name", sorted(set(analysis.__all__) - OF_SPIKES))
both_precisions = pytest.mark.parametrize("dtype", ["float32", "float64"])


@functools.cache
def evaluate(name, dtype):
    """A weighted sum of the measure, and its gradient, for each case; compiled once for all."""

    def summary(series):
        result = MEASURES[name](series).ravel()
        return result @ jnp.linspace(1, 2, result.size, dtype=result.dtype)

    with jax.enable_x64(dtype == "float64"):
        batch = np.stack(list(CASES.values())).astype(dtype)
        values, gradients = jax.device_get(jax.jit(jax.vmap(jax.value_and_grad(summary)))(batch))
    return dict(zip(CASES, values, strict=True)), dict(zip(CASES, gradients, strict=True))


@every_measure
def test_gradient_matches_finite_differences(name):
    values, gradients = evaluate(name, "float64")
    slope = (values["ahead"] - values["behind"]) / (2 * STEP)
    np.testing.assert_allclose(np.vdot(gradients["here"], DIRECTION), slope, rtol=1e-6)


@every_measure
def test_float32_agrees_with_float64(name):
    single, double = (evaluate(name, dtype)[0]["here"] for dtype in ("float32", "float64"))
    np.testing.assert_allclose(single, double, rtol=1e-5)


@every_measure
@both_precisions
def test_degenerate_series_have_finite_values_and_gradients(name, dtype):
    values, gradients = evaluate(name, dtype)
    if name != "hilbert_phase":  # A constant has no phase.
        assert [case for case in DEGENERATE if not np.isfinite(values[case])] == []
    assert [case for case in DEGENERATE if not np.isfinite(gradients[case]).all()] == []


@pytest.mark.slow
@every_measure
def test_no_product_is_left_to_the_reduced_precision_of_a_gpu(name):
    gradient = jax.jit(jax.grad(lambda x: MEASURES[name](x).sum()))
    lines = gradient.lower(SERIES).as_text().splitlines()
    assert all("HIGHEST" in line for line in lines if "dot_general" in line)


@every_measure
def test_masked_samples_are_refused(name):
    with pytest.raises(ValueError, match="masked"):
        MEASURES[name](np.ma.masked_greater(SERIES, 1.0))


@every_measure
def test_a_diverged_run_gives_nan(name):
    assert np.isnan(evaluate(name, "float32")[0]["diverged"])


@every_measure
@both_precisions
def test_the_result_has_the_precision_of_the_input(name, dtype, x64):
    assert jax.eval_shape(MEASURES[name], SERIES.astype(dtype)).dtype == dtype
