"""Means over groups of nodes."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdelay._base import matrix_field
from jaxdelay.monitors._base import Axes, Signal
from jaxdelay.monitors._sample import AbstractInstantMonitor
from jaxdelay.monitors._sums import steady_product


@final
class SpatialAverage(AbstractInstantMonitor):
    """Records means over groups of nodes at the end of each period, as [time, group].

    Attributes:
        matrix: The share of each node in each mean, as [group, node].
    """

    matrix: Float[Array, "group node"] = matrix_field("SpatialAverage.matrix")

    def combine(self, samples: Array, signal: Signal) -> Array:
        return steady_product(jnp.asarray(self.matrix), samples)

    def axes(self, signal: Signal) -> Axes:
        return {"group": None}
