"""A monitor that records only the nodes behind some ports."""

import dataclasses
from collections.abc import Sequence
from typing import final

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, PyTree

from jaxdelay.monitors._base import AbstractMonitor, Signal


@final
class PortMonitor(AbstractMonitor):
    """Lets `monitor` watch a population, and keeps the samples of `nodes` under the `ports`."""

    monitor: AbstractMonitor = eqx.field(kw_only=True)
    nodes: tuple[int, ...] = eqx.field(static=True, kw_only=True, repr=False)
    ports: tuple[str, ...] = eqx.field(static=True, kw_only=True, repr=False)

    def start(self, signal: Signal) -> PyTree:
        return self.monitor.start(self._narrowed(signal))

    def update(self, memory: PyTree, value: Array, signal: Signal) -> PyTree:
        return self.monitor.update(memory, value, self._narrowed(signal))

    def emit(self, memory: PyTree, signal: Signal) -> tuple[PyTree, PyTree]:
        return self.monitor.emit(memory, self._narrowed(signal))

    def interval(self, signal: Signal) -> float | None:
        return self.monitor.interval(self._narrowed(signal))

    def retimed(self, memory: PyTree, ratio: float) -> PyTree | None:
        return self.monitor.retimed(memory, ratio)

    def combine(self, samples: PyTree, signal: Signal) -> Array:
        picked = jax.tree.map(lambda values: values[np.array(self.nodes)], samples)
        return self.monitor.combine(picked, self._narrowed(signal))

    def axes(self, signal: Signal) -> dict[str, Sequence[str] | None]:
        return self.monitor.axes(self._narrowed(signal))

    def _check(self, signal: Signal) -> None:
        self.monitor._check(self._narrowed(signal))

    def _narrowed(self, signal: Signal) -> Signal:
        return dataclasses.replace(signal, labels=self.ports)
