"""The record of every spike."""

from typing import Any, final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.monitors._base import Signal
from jaxdelay.monitors._sample import AbstractInstantMonitor


@final
class Spikes(AbstractInstantMonitor):
    """Records every spike of a population, as a `SpikeRecording`. It has no gradient."""

    def __init__(self, population: str) -> None:
        self.variable, self.period = f"{population}.spikes", None

    def combine(self, samples: Array, signal: Signal) -> Array:
        return jnp.packbits(samples > 0)

    def axes(self, signal: Signal) -> dict[str, Any]:
        return {}
