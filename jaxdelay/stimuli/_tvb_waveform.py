"""The Virtual Brain's equations of time, for simulators that `from_tvb` carries across."""

import math
from collections.abc import Callable
from typing import final

import equinox as eqx
import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array

from jaxdelay._base import number_field, unknown
from jaxdelay.stimuli._base import AbstractStimulus, Step


def _bell(t: Array, amp: float, midpoint: float, sigma: float) -> Array:
    return amp * jnp.exp(-0.5 * ((t - midpoint) / sigma) ** 2)


def _rise(t: Array, midpoint: float, sigma: float) -> Array:
    """The logistic distribution function whose standard deviation is `sigma`."""
    return sigmoid(math.pi / math.sqrt(3) * (t - midpoint) / sigma)


def _alpha(t: Array, onset: float, alpha: float, beta: float) -> Array:
    since = jnp.maximum(t - onset, 0.0)
    return alpha * beta / (beta - alpha) * (jnp.exp(-alpha * since) - jnp.exp(-beta * since))


def _pulses(t: Array, amp: float, onset: float, tau: float, T: float) -> Array:
    # Rounding decides on which side an edge falls that lies on a step, so each operation rounds as
    # in TVB. The maxima keep the compiler from fusing a product with a difference, and a period
    # that seems to vary keeps it from multiplying by the reciprocal.
    since = jnp.maximum(t, onset) - onset
    latest = jnp.maximum(jnp.floor(since / jnp.where(since > 0, T, 2 * T)) * T, 0.0)
    return jnp.where((since > 0) & (since - latest < tau), amp, 0.0)


WAVEFORMS: dict[str, Callable[..., Array]] = {
    "Alpha": _alpha,
    "Cosine": lambda t, amp, frequency: amp * jnp.cos(2 * math.pi * frequency * t),
    "DoubleGaussian": lambda t, amp_1, midpoint_1, sigma_1, amp_2, midpoint_2, sigma_2: (
        _bell(t, amp_1, midpoint_1, sigma_1) - _bell(t, amp_2, midpoint_2, sigma_2)
    ),
    "Gaussian": lambda t, amp, midpoint, sigma, offset: _bell(t, amp, midpoint, sigma) + offset,
    "GeneralizedSigmoid": lambda t, low, high, midpoint, sigma: (
        low + (high - low) * _rise(t, midpoint, sigma)
    ),
    "Linear": lambda t, a, b: a * t + b,
    "PulseTrain": _pulses,
    "Sigmoid": lambda t, amp, radius, sigma, offset: amp * _rise(-t, -radius, sigma) + offset,
    "Sinusoid": lambda t, amp, frequency: amp * jnp.sin(2 * math.pi * frequency * t),
}


@final
class TvbWaveform(AbstractStimulus):
    """One of TVB's equations of time, as a stimulus.

    Attributes:
        equation: The name of TVB's class, such as `"PulseTrain"`.
        constants: Its parameters, as pairs of a name and a number.
        start: The time in ms at which the equation's own time is 0, on a step.
        scale: A factor on the waveform.
    """

    equation: str = eqx.field(static=True)
    constants: tuple[tuple[str, float], ...] = eqx.field(static=True)
    start: float = eqx.field(default=0.0, static=True)
    scale: float = number_field("TvbWaveform.scale", default=1.0)

    def __check_init__(self) -> None:
        if self.equation not in WAVEFORMS:
            raise ValueError(unknown("equation", self.equation, WAVEFORMS))

    def waveform(self, step: Step) -> Array:
        time = Step(step.index - round(self.start / step.dt), step.dt, step.at_start).time
        return self.scale * WAVEFORMS[self.equation](time, **dict(self.constants))
