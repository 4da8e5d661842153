"""Cuts a run into pieces on the host, between which spikes are compacted."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxdelay._values import is_traced, replace
from jaxdelay.engines._step import Feeds
from jaxdelay.monitors import Spikes
from jaxdelay.network import Network, State
from jaxdelay.simulation._results import Run
from jaxdelay.simulation._spikes import SpikeRecording, join_spikes

_RASTER_BITS = 2**27


def in_pieces(
    run_for: Callable[[State, Feeds, int, int], Run],
    net: Network,
    state: State,
    feeds: Feeds,
    skipped: int,
    steps: int,
) -> Run:
    """`run_for(state, feeds, skipped, steps)`, without ever holding a long raster."""
    watches = net._watches().items()
    neurons = sum(
        len(w.signal.labels) for name, w in watches if isinstance(net.monitors[name], Spikes)
    )
    length = max(_RASTER_BITS // max(neurons, 1), 1)
    # Under `jit`, even a new constant is traced.
    if not neurons or steps <= length or is_traced((net, state, feeds, jnp.zeros(()))):
        return run_for(state, feeds, skipped, steps)
    runs: list[Run] = []
    for done in range(0, steps, length):
        count = min(length, steps - done)
        rows = slice(done and skipped + done, skipped + done + count)
        piece = jax.tree.map(lambda data, rows=rows: data[rows], feeds)
        runs.append(
            run_for(runs[-1].state if runs else state, piece, 0 if done else skipped, count)
        )
        runs[:-1] = [replace(run, state=None) for run in runs[:-1]]
    return replace(runs[-1], _recordings={name: _join([r[name] for r in runs]) for name in runs[0]})


def _join(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], SpikeRecording):
        return join_spikes(parts)
    return replace(parts[0], values=jnp.concatenate([part.values for part in parts]))
