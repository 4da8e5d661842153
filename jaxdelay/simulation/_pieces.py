"""Cuts a run into pieces on the host, to compact spikes, show progress and stream to a file."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxdelay._base import Need, check_fits, is_traced, progress_bar, replace
from jaxdelay.engines._carry import Feeds
from jaxdelay.monitors import Spikes, pools_after_transient, raster_bits
from jaxdelay.network import Network, State, Watch, record_bytes, record_needs
from jaxdelay.simulation._checks import count_records
from jaxdelay.simulation._results import Run
from jaxdelay.simulation._spikes import SpikeRecording, join_spikes

_RASTER_BITS = 2**29
# A run that is watched or stored has about so many pieces, within these limits on each.
_PIECES, _LEAST_STEPS, _MOST_BYTES = 100, 1000, 2**26


class Course(NamedTuple):
    """A run that is yet to be made: `skipped` steps of transient, and `steps` that are recorded.

    Attributes:
        run_for: Makes a run of `(state, feeds, skipped, steps)` in one compiled call.
    """

    run_for: Callable[[State, Feeds, int, int], Run]
    net: Network
    watches: dict[str, Watch]
    state: State
    feeds: Feeds
    skipped: int
    steps: int

    @property
    def total(self) -> int:
        return self.skipped + self.steps

    @property
    def counts(self) -> dict[str, int]:
        """How many records each monitor makes."""
        return count_records(self.watches, self.state.step + self.skipped, self.steps)

    @property
    def is_traced(self) -> bool:
        # Under `jit`, even a new constant is traced.
        return is_traced((self.net, self.state, self.feeds, jnp.zeros(())))

    def dense_needs(self) -> Iterator[Need]:
        """The memory of all records but spikes, whose number is unknown."""
        monitors, counts = self.net.monitors, self.counts.items()
        dense = {name: n for name, n in counts if not isinstance(monitors[name], Spikes)}
        return record_needs(self.net, dense)

    def piece(self, state: State, done: int, count: int) -> Run:
        """Records the `count` steps that follow the first `done`, which led to `state`."""
        feeds = jax.tree.map(lambda rows: rows[done : done + count], self.feeds)
        return self.run_for(state, feeds, 0, count)

    def pieces(self, state: State, done: int, length: int) -> Iterator[tuple[int, Run]]:
        """Goes on after `done` steps, and gives each piece with the steps done at its end."""
        while done < self.total:
            end = min(done + length, self.skipped if done < self.skipped else self.total)
            run = self.piece(state, done, end - done)
            state, done = jax.block_until_ready(run.state), end
            if done == self.skipped:
                state = replace(
                    state, _pools=pools_after_transient(self.net.monitors, state._pools)
                )
            yield done, replace(run, state=state)

    def piece_length(self, *, is_watched: bool) -> int:
        """The steps in a piece: a multiple of the periods if it can be, which compiles once."""
        watches, monitors = self.watches, self.net.monitors
        spiking = [w for name, w in watches.items() if isinstance(monitors[name], Spikes)]
        length = _RASTER_BITS // max(sum(raster_bits(watch.signal) for watch in spiking), 1)
        if is_watched:
            sizes = record_bytes(self.net)
            per_step = sum(sizes[name] / watch.record_steps for name, watch in watches.items())
            most = int(_MOST_BYTES / max(per_step, 1))
            length = min(length, most, max(-(-self.total // _PIECES), _LEAST_STEPS))
        unit = 1
        for every in sorted(watch.record_steps for watch in watches.values()):
            unit = math.lcm(unit, every) if math.lcm(unit, every) <= length else unit
        return max(length // unit * unit, 1)


def in_pieces(course: Course, *, progress: bool) -> Run:
    """The whole run in memory, without ever holding a long raster."""
    net = course.net
    has_spikes = any(isinstance(monitor, Spikes) for monitor in net.monitors.values())
    length = course.piece_length(is_watched=progress) if has_spikes or progress else course.steps
    is_short = course.steps == 0 or (course.steps <= length and not progress)
    if is_short or course.is_traced:
        return course.run_for(course.state, course.feeds, course.skipped, course.steps)
    check_fits(course.dense_needs())
    runs: list[Run] = []
    try:
        with progress_bar("simulate", course.total, "step", shown=progress) as bar:
            for done, run in course.pieces(course.state, 0, length):
                if done > course.skipped:
                    runs[-1:] = [*(replace(last, state=None) for last in runs[-1:]), run]
                bar.update(done - bar.n)
    except KeyboardInterrupt:
        if not (progress and runs):
            raise
        warnings.warn(
            f"The run was interrupted at {runs[-1].state.time:g} ms. Go on from its `state`.",
            RuntimeWarning,
            stacklevel=3,
        )
    return replace(runs[-1], _recordings={name: _join([r[name] for r in runs]) for name in runs[0]})


def _join(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], SpikeRecording):
        return join_spikes(parts)
    return replace(parts[0], values=jnp.concatenate([part.values for part in parts]))
