"""The response of exponential integrate-and-fire neurons to white noise, by threshold integration.

Richardson 2007, Phys. Rev. E 76:021919. The density and the flux of the voltage are integrated
downwards from the spike, where both are known up to the rate.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy


class Neuron(NamedTuple):
    """The constants of a neuron, in pF, nS, mV and ms. The defaults are neurolib's."""

    C: float = 200.0
    gL: float = 10.0
    EL: float = -65.0
    DeltaT: float = 1.5
    VT: float = -50.0
    Vr: float = -70.0
    Vs: float = -40.0
    Tref: float = 1.5


class _Slice(NamedTuple):
    """A range of voltages, across which the density p becomes `growth * p + gain * flux`."""

    voltage: float
    width: float
    growth: np.ndarray
    gain: np.ndarray


def _slices(neuron: Neuron, mu: np.ndarray, sigma: np.ndarray) -> Iterator[_Slice]:
    upper = np.linspace(neuron.Vs, neuron.Vr, 400, endpoint=False)
    # Far below the reset the density is smooth and small, so the slices widen.
    edges = np.concatenate([upper, neuron.Vr - 6 * np.expm1(np.linspace(0, 3.1, 250))])
    for V, width in zip((edges[1:] + edges[:-1]) / 2, -np.diff(edges), strict=True):
        spike = neuron.DeltaT * np.exp((V - neuron.VT) / neuron.DeltaT)
        spread = 2 * width / sigma**2
        exponent = -spread * (neuron.gL / neuron.C * (neuron.EL - V + spike) + mu)
        yield _Slice(V, width, np.exp(exponent), spread * scipy.special.exprel(exponent))


def steady_state(neuron: Neuron, mu: np.ndarray, sigma: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rate in kHz, and the mean voltage in mV of the neurons that are not refractory."""
    density = mass = moment = np.zeros(mu.shape)
    for V, width, growth, gain in _slices(neuron, mu, sigma):
        before, density = density, growth * density + gain * (neuron.Vr < V)
        share = width * (before + density) / 2
        mass, moment = mass + share, moment + V * share
    return 1 / (mass + neuron.Tref), moment / mass


def response_time(neuron: Neuron, mu: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """The time constant in ms of the low-pass filter that best fits the rate's response to `mu`.

    The fit is by least squares up to 1 kHz, as in Augustin et al. 2017.
    """
    bands = np.linspace(0.011, 1, 97) ** 2
    frequencies = np.concatenate([[1e-7], (bands[1:] + bands[:-1]) / 2])
    iw = 2j * np.pi * frequencies[:, None, None]
    # Part 0 is due to a change of the rate, and part 1 to a change of `mu`.
    density, flux = np.zeros((2, 2, len(frequencies), *mu.shape), complex)
    flux[0], steady, is_above = 1, np.zeros(mu.shape), True
    for V, width, growth, gain in _slices(neuron, mu, sigma):
        if is_above and not (is_above := neuron.Vr < V):
            flux[0] -= np.exp(-iw * neuron.Tref)
        before, steady = steady, growth * steady + gain * is_above
        flux += iw[None] * (width / 2) * density
        density = growth[None, None] * density + gain[None, None] * flux
        density[1] -= (gain * (before + steady) / 2)[None]
        flux += iw[None] * (width / 2) * density
    # No flux leaves at the bottom, which fixes the ratio of the two parts.
    response = flux[1] / flux[0]
    shape = (response[1:] / response[:1].real).reshape(len(frequencies) - 1, -1)
    times, weights = np.geomspace(0.01, 100, 2000), np.diff(bands)
    filters = 1 / (1 + times[:, None] * iw[None, 1:, 0, 0])
    errors = (abs(filters) ** 2 @ weights)[:, None] - 2 * ((filters.conj() * weights) @ shape).real
    return times[errors.argmin(axis=0)].reshape(mu.shape)
