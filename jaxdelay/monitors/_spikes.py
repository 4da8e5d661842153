"""The record of every spike."""

import dataclasses
from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay._base import Labels
from jaxdelay.monitors._base import AbstractSelectingMonitor, Axes, Signal
from jaxdelay.monitors._sample import AbstractInstantMonitor
from jaxdelay.stimuli import Nodes, as_nodes


@final
class Spikes(AbstractInstantMonitor, AbstractSelectingMonitor):
    """Records every spike of a population, or of its `nodes`, as a `SpikeRecording`.

    Chosen nodes are numbered anew from 0, and keep their labels. It has no gradient. A source
    that fires several times in a step is listed as often, if that is under 65,535 times.
    """

    def __init__(self, population: str, *, nodes: Nodes | None = None) -> None:
        self.variable, self.period, self.nodes = f"{population}.spikes", None, as_nodes(nodes)

    def combine(self, samples: Array, signal: Signal) -> Array:
        samples = super().combine(samples, signal)
        if signal._can_repeat:
            return jnp.clip(jnp.ceil(samples), 0, 2**16 - 1).astype(jnp.uint16)
        return jnp.packbits(samples > 0)

    def axes(self, signal: Signal) -> Axes:
        return {}

    def _listed(self, signal: Signal) -> Signal:
        """`signal` for the nodes that it records."""
        return dataclasses.replace(signal, labels=Labels(super().axes(signal)["node"] or ()))

    def _raster_bits(self, signal: Signal) -> int:
        """The size of what it records in a step."""
        return len(self.nodes or signal.labels) * (16 if signal._can_repeat else 1)
