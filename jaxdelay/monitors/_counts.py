"""Monitors that count spikes. Unlike `Spikes`, they have gradients."""

from typing import Any, final

from jaxtyping import Array

from jaxdelay.monitors._base import AbstractMonitor, Signal


class AbstractCountingMonitor(AbstractMonitor):
    """Samples the number of each neuron's spikes in each period."""

    def __init__(self, population: str, period: float | None = None) -> None:
        self.variable, self.period = f"{population}.spikes", period

    def start(self, signal: Signal) -> float:
        return 0.0

    def update(self, memory: Array, value: Array, signal: Signal) -> Array:
        return memory + value

    def emit(self, memory: Array, signal: Signal) -> tuple[float, Array]:
        return 0.0, memory


@final
class SpikeCount(AbstractCountingMonitor):
    """Records how often each neuron of a population fired in each period, as [time, node]."""


@final
class PopulationRate(AbstractCountingMonitor):
    """Records the mean rate of a population's neurons in each period, in Hz, as [time]."""

    def combine(self, samples: Array, signal: Signal) -> Array:
        return samples.mean() * (1000 / (self.period or signal.dt))

    def axes(self, signal: Signal) -> dict[str, Any]:
        return {}
