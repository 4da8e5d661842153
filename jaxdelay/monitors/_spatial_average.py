"""Means over groups of nodes."""

from typing import final

from jaxtyping import Array, Float

from jaxdelay._base import number_field
from jaxdelay.monitors._base import Axes, Signal
from jaxdelay.monitors._sample import AbstractInstantMonitor


@final
class SpatialAverage(AbstractInstantMonitor):
    """Records means over groups of nodes at the end of each period, as [time, group].

    Attributes:
        matrix: The share of each node in each mean, as [group, node].
    """

    matrix: Float[Array, "group node"] = number_field("SpatialAverage.matrix", kw_only=True)

    def combine(self, samples: Array, signal: Signal) -> Array:
        return (self.matrix * samples[None]).sum(axis=1)

    def axes(self, signal: Signal) -> Axes:
        return {"group": None}
