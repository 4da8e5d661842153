"""Monitors that average over each period."""

import math
from typing import NamedTuple, final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.monitors._base import AbstractMonitor, Signal


class Mean(NamedTuple):
    """A running mean. Kahan's compensation keeps long windows accurate in float32."""

    count: Array | float = 0.0  # type: ignore[assignment]
    total: Array | float = 0.0
    excess: Array | float = 0.0

    def add(self, value: Array) -> "Mean":
        term = value - self.excess
        total = self.total + term
        return Mean(self.count + 1, total, (total - self.total) - term)

    @property
    def value(self) -> Array:
        return jnp.divide(self.total, self.count)


Means = tuple[Mean, ...]


class AbstractAveragingMonitor(AbstractMonitor):
    """Samples the mean over each period. The mean of a phase is the circular one."""

    def start(self, signal: Signal) -> Means:
        return (Mean(), Mean()) if signal.is_phase else (Mean(),)

    def update(self, memory: Means, value: Array, signal: Signal) -> Means:
        terms = (jnp.sin(value), jnp.cos(value)) if signal.is_phase else (value,)
        return tuple(mean.add(term) for mean, term in zip(memory, terms, strict=True))

    def emit(self, memory: Means, signal: Signal) -> tuple[Means, tuple[Array, ...]]:
        return self.start(signal), tuple(mean.value for mean in memory)

    def means(self, samples: tuple[Array, ...], signal: Signal) -> Array:
        """The mean of each node."""
        return jnp.arctan2(*samples) % (2 * math.pi) if signal.is_phase else samples[0]


@final
class Average(AbstractAveragingMonitor):
    """Records the mean of each node over each period, as [time, node].

    The mean is over the values at the end of each step, and is stamped with the period's end.
    For a phase it is the circular mean.
    """

    def combine(self, samples: tuple[Array, ...], signal: Signal) -> Array:
        return self.means(samples, signal)
