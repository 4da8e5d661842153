"""The record of every spike."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.monitors._base import Axes, Signal
from jaxdelay.monitors._sample import AbstractInstantMonitor


@final
class Spikes(AbstractInstantMonitor):
    """Records every spike of a population, as a `SpikeRecording`. It has no gradient.

    A source that fires several times in a step is listed as often, if that is under 65,535 times.
    """

    def __init__(self, population: str) -> None:
        self.variable, self.period = f"{population}.spikes", None

    def combine(self, samples: Array, signal: Signal) -> Array:
        if signal._can_repeat:
            return jnp.clip(jnp.ceil(samples), 0, 2**16 - 1).astype(jnp.uint16)
        return jnp.packbits(samples > 0)

    def axes(self, signal: Signal) -> Axes:
        return {}


def raster_bits(signal: Signal) -> int:
    """The size of what `Spikes` records in a step."""
    return len(signal.labels) * (16 if signal._can_repeat else 1)
