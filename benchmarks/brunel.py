"""The network of Brunel (2000), model A, as every simulator here runs it.

Of the neurons, 80 % are excitatory. Each has a tenth of them as inputs, with jumps of 0.1 and
-0.5 mV and a delay of 1 to 29 steps on each synapse. The drive is constant. A step goes: decay, add
arrivals, threshold, reset; the potential is then held for 20 steps.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.workload import Outcome, Setting, Size

DT, TAU, THRESHOLD, RESET, DRIVE, HELD_STEPS, LONGEST_DELAY = 0.1, 20.0, 20.0, 10.0, 40.0, 20, 29


class Synapses(NamedTuple):
    """The edges, sorted by source and with delays in steps, and the first potentials."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    delays: np.ndarray
    potentials: np.ndarray


@functools.cache
def synapses(neurons: int) -> Synapses:
    rng, excitatory = np.random.default_rng(1), neurons * 4 // 5
    groups = (0, excitatory), (excitatory, neurons)
    drawn = [rng.integers(a, b, (neurons, (b - a) // 10), dtype=np.int32) for a, b in groups]
    sources = np.hstack(drawn).ravel()
    order = np.argsort(sources, kind="stable")
    sources, targets = sources[order], (order // (neurons // 10)).astype(np.int32)
    delays = rng.integers(1, LONGEST_DELAY + 1, len(sources), dtype=np.int32)
    weights = np.where(sources < excitatory, 0.1, -0.5)
    return Synapses(sources, targets, weights, delays, rng.uniform(0, THRESHOLD, neurons))


@dataclass(frozen=True)
class Brunel:
    """Tells the peers which job this is."""

    def size(self, setting: Setting, steps: int = 10_000) -> Size:
        return Size(500, 1, 1000) if setting.tiny else Size(12_500, 1, steps)


def outcome(size: Size, seconds: float, compile_seconds: float, spikes: int) -> Outcome:
    """The network is chaotic, so simulators are compared by their mean rate."""
    rate = 1e3 * spikes / (size.nodes * size.steps * DT)
    return Outcome(size, seconds, compile_seconds, {f"rate over {size.steps} steps": rate})
