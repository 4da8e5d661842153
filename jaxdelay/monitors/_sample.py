"""Monitors that look at single instants."""

from typing import final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.monitors._base import AbstractMonitor, AbstractSelectingMonitor, Axes, Signal
from jaxdelay.monitors._sums import steady_sum


class AbstractInstantMonitor(AbstractMonitor):
    """Samples the value at the end of each period."""

    def start(self, signal: Signal) -> float:
        return 0.0

    def update(self, memory: Array, value: Array, signal: Signal) -> Array:
        return value

    def emit(self, memory: Array, signal: Signal) -> tuple[Array, Array]:
        return memory, memory

    def retimed(self, memory: Array, ratio: float) -> Array:
        return memory


@final
class Sample(AbstractInstantMonitor, AbstractSelectingMonitor):
    """Records the value of each node, or of `nodes`, at the end of each period, as [time, node]."""


@final
class OrderParameter(AbstractInstantMonitor, AbstractSelectingMonitor):
    r"""Records the synchrony of phases at the end of each period, as [time].

    $R = |\frac1N \sum_j e^{i\theta_j}|$, which is 1 when the phases of all `nodes` agree.
    """

    def combine(self, samples: Array, signal: Signal) -> Array:
        samples = super().combine(samples, signal)
        sums = steady_sum(jnp.stack([jnp.sin(samples), jnp.cos(samples)]), True)
        return jnp.hypot(*sums) / len(samples)

    def axes(self, signal: Signal) -> Axes:
        return {}
