"""Measures of brain dynamics, for use inside `jit`, `vmap`, `grad`, `sweep` and `fit`.

Series are arrays `[time, node]`, sampled every `period` ms; frequencies are in Hz. Degenerate
input, such as a constant node, gives finite values and gradients, but has no `hilbert_phase`.
NaN in the input gives NaN.
The measures of spikes take what a `Spikes` monitor recorded, and have no gradients.
"""

from jaxdelay.analysis._connectivity import fc_correlation, fc_dynamics, functional_connectivity
from jaxdelay.analysis._distances import ks_distance, wasserstein_distance
from jaxdelay.analysis._filters import band_pass, hilbert_envelope, hilbert_phase
from jaxdelay.analysis._spectra import peak_frequency, power_spectrum
from jaxdelay.analysis._spikes import (
    checked as checked,
    chosen as chosen,
    firing_rates,
    interval_cv,
    spike_correlations,
)
from jaxdelay.analysis._synchrony import metastability, order_parameter, phase_locking, synchrony

__all__ = [
    "band_pass",
    "fc_correlation",
    "fc_dynamics",
    "firing_rates",
    "functional_connectivity",
    "hilbert_envelope",
    "hilbert_phase",
    "interval_cv",
    "ks_distance",
    "metastability",
    "order_parameter",
    "peak_frequency",
    "phase_locking",
    "power_spectrum",
    "spike_correlations",
    "synchrony",
    "wasserstein_distance",
]
