"""Monitors that count spikes. Unlike `Spikes`, they have gradients."""

from typing import final

from jaxtyping import Array

from jaxdelay.monitors._base import AbstractSelectingMonitor, Axes, Signal
from jaxdelay.monitors._sums import Sum
from jaxdelay.stimuli import Nodes, as_nodes

Count = Array | float | Sum
# A neuron cannot fire 2^24 times, where float32 stops counting, in so many ms.
_SHORT = 10_000.0


class AbstractCountingMonitor(AbstractSelectingMonitor):
    """Samples the number of each neuron's spikes in each period."""

    def __init__(
        self, population: str, period: float | None = None, *, nodes: Nodes | None = None
    ) -> None:
        self.variable, self.period, self.nodes = f"{population}.spikes", period, as_nodes(nodes)

    def start(self, signal: Signal) -> Count:
        is_short = not signal._can_repeat and (self.period or 0.0) <= _SHORT
        return 0.0 if is_short else Sum()

    def update(self, memory: Count, value: Array, signal: Signal) -> Count:
        return memory.add(value) if isinstance(memory, Sum) else memory + value

    def emit(self, memory: Count, signal: Signal) -> tuple[Count, Array | float]:
        return self.start(signal), memory.total if isinstance(memory, Sum) else memory

    def retimed(self, memory: Count, ratio: float) -> Count:
        return memory


@final
class SpikeCount(AbstractCountingMonitor):
    """Records how often each neuron, or each of `nodes`, fired in each period, as [time, node]."""


@final
class PopulationRate(AbstractCountingMonitor):
    """Records the mean rate of a population, or of its `nodes`, in each period: Hz, as [time]."""

    def combine(self, samples: Array, signal: Signal) -> Array:
        return super().combine(samples, signal).mean() * (1000 / (self.period or signal.dt))

    def axes(self, signal: Signal) -> Axes:
        return {}
