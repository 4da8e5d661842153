"""Monitors that average over each period."""

import math
from typing import NamedTuple, final

import jax.numpy as jnp
from jaxtyping import Array

from jaxdelay.monitors._base import AbstractMonitor, AbstractSelectingMonitor, Signal
from jaxdelay.monitors._sums import Sum


class Mean(NamedTuple):
    """A running mean. The count is a compensated sum too, or in float32 it would stop at 2^24."""

    count: Array | float = 0.0  # type: ignore[assignment]
    total: Array | float = 0.0
    excess: Array | float = 0.0
    count_excess: Array | float = 0.0

    def add(self, value: Array) -> "Mean":
        count = Sum(self.count, self.count_excess).add(1.0)
        return Mean(count.total, *Sum(self.total, self.excess).add(value), count.excess)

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

    def retimed(self, memory: Means, ratio: float) -> Means:
        return tuple(Mean(*(x * ratio for x in mean)) for mean in memory)

    def means(self, samples: tuple[Array, ...], signal: Signal) -> Array:
        """The mean of each node."""
        return jnp.arctan2(*samples) % (2 * math.pi) if signal.is_phase else samples[0]


@final
class Average(AbstractAveragingMonitor, AbstractSelectingMonitor):
    """Records the mean of each node, or of `nodes`, over each period, as [time, node].

    The mean is over the values at the end of each step, and is stamped with the period's end.
    For a phase it is the circular mean.
    """

    def combine(self, samples: tuple[Array, ...], signal: Signal) -> Array:
        return super().combine(self.means(samples, signal), signal)
