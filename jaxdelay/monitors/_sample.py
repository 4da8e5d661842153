"""Monitors that look at single instants."""

from typing import Any, final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.monitors._base import AbstractMonitor, Signal


class AbstractInstantMonitor(AbstractMonitor):
    """Samples the value at the end of each period."""

    def start(self, signal: Signal) -> float:
        return 0.0

    def update(self, memory: Array, value: Array, signal: Signal) -> Array:
        return value

    def emit(self, memory: Array, signal: Signal) -> tuple[Array, Array]:
        return memory, memory


@final
class Sample(AbstractInstantMonitor):
    """Records the value of each node at the end of each period, as [time, node]."""


@final
class OrderParameter(AbstractInstantMonitor):
    r"""Records the synchrony of phases at the end of each period, as [time].

    $R = |\frac1N \sum_j e^{i\theta_j}|$, which is 1 when all phases agree.
    """

    def combine(self, samples: Array, signal: Signal) -> Array:
        return jnp.hypot(jnp.sin(samples).mean(), jnp.cos(samples).mean())

    def axes(self, signal: Signal) -> dict[str, Any]:
        return {}
