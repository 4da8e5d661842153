"""Cuts a run into pieces on the host, to heed Ctrl-C, compact spikes, show progress or store it."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import Need, progress_bar, replace
from jaxdelay.engines import Feeds, Job, after_transient, even_length, rows_of
from jaxdelay.monitors import Spikes
from jaxdelay.network import Network, State, Watch, record_bytes, record_needs
from jaxdelay.simulation._checks import count_records
from jaxdelay.simulation._results import Run
from jaxdelay.simulation._spikes import SpikeRecording, join_spikes

_RASTER_BITS = 2**29
# Python sees Ctrl-C only between compiled calls, so none should take longer than this.
_MOST_SECONDS = 1.0
# A run that is watched or stored has about so many pieces.
_PIECES = 100
# But its pieces have at least so many steps, and at most so many bytes of records.
_LEAST_STEPS = 1000
_MOST_BYTES = 2**26


class Course(NamedTuple):
    """A run that is yet to be made: `skipped` steps of transient, and `steps` that are recorded.

    Attributes:
        run_for: Makes a run of `(state, feeds, skipped, steps)` in one compiled call.
    """

    run_for: Callable[[State, Feeds, int, int], Run]
    net: Network
    watches: dict[str, Watch]
    job: Job
    skipped: int
    steps: int
    seconds_per_step: float

    @property
    def state(self) -> State:
        return self.job.state

    @property
    def feeds(self) -> Feeds:
        return self.job.feeds

    @property
    def total(self) -> int:
        return self.skipped + self.steps

    @property
    def counts(self) -> dict[str, int]:
        """How many records each monitor makes."""
        return count_records(self.watches, self.state.step + self.skipped, self.steps)

    @property
    def is_traced(self) -> bool:
        return self.job.is_traced or bool(self.job.plan.code.closures)

    def dense_needs(self) -> Iterator[Need]:
        """The memory of all records but spikes, whose number is unknown."""
        monitors, counts = self.net.monitors, self.counts.items()
        dense = {name: n for name, n in counts if not isinstance(monitors[name], Spikes)}
        return record_needs(self.net, self.watches, dense)

    def piece(self, state: State, done: int, count: int) -> Run:
        """Records the `count` steps that follow the first `done`, which led to `state`."""
        return self.run_for(state, rows_of(self.feeds, done, count), 0, count)

    def pieces(self, state: State, done: int, length: int) -> Iterator[tuple[int, Run]]:
        """Goes on after `done` steps, and gives each piece with the steps done at its end."""
        previous = 0
        while done < self.total:
            end = min(done + length, self.skipped if done < self.skipped else self.total)
            started, count = time.perf_counter(), end - done
            run = self.piece(state, done, count)
            state, done = jax.block_until_ready(run.state), end
            # The first piece of each length includes its compilation.
            if count == previous and time.perf_counter() - started > 2 * _MOST_SECONDS:
                length = self._rounded(length // 4)
            previous = count
            if done == self.skipped:
                state = after_transient(self.job.plan, state)
            yield done, replace(run, state=state)

    def piece_length(self, *, is_watched: bool) -> int:
        """The steps in a piece: a multiple of the periods if it can be, which compiles once."""
        watches, monitors = self.watches, self.net.monitors
        spiking = [
            (x, watches[name].signal) for name, x in monitors.items() if isinstance(x, Spikes)
        ]
        length = _RASTER_BITS // max(sum(x._raster_bits(signal) for x, signal in spiking), 1)
        length = min(length, int(_MOST_SECONDS / self.seconds_per_step))
        if is_watched:
            sizes = record_bytes(self.net, watches)
            per_step = sum(
                sizes[n] * w.cadence.records / w.cadence.steps for n, w in watches.items()
            )
            most = int(_MOST_BYTES / max(per_step, 1))
            length = min(length, most, max(-(-self.total // _PIECES), _LEAST_STEPS))
        return self._rounded(length)

    def _rounded(self, length: int) -> int:
        unit = 1
        for every in sorted(watch.cadence.steps for watch in self.watches.values()):
            unit = math.lcm(unit, every) if math.lcm(unit, every) <= length else unit
        common, most = math.gcd(self.skipped, self.steps), max(length // unit, 1)
        if common % unit or common < most * unit:
            return most * unit
        return even_length(common // unit, most) * unit


def in_pieces(course: Course, *, progress: bool) -> Run:
    """The whole run in memory, without ever holding a long raster."""
    length = course.piece_length(is_watched=progress)
    if course.total == 0 or (course.total <= length and not progress) or course.is_traced:
        return course.run_for(course.state, course.feeds, course.skipped, course.steps)
    runs: list[Run] = []
    try:
        with progress_bar("simulate", course.total, "step", shown=progress) as bar:
            for done, run in course.pieces(course.state, 0, length):
                if done > course.skipped:
                    runs[-1:] = [*(replace(last, state=None) for last in runs[-1:]), run]
                bar.update(done - bar.n)
        runs = runs or [course.piece(run.state, done, 0)]
    except KeyboardInterrupt:
        if not (progress and runs):
            raise
        warnings.warn(
            f"The run was interrupted at {runs[-1].state.time:g} ms. Go on from its `state`.",
            RuntimeWarning,
            stacklevel=3,
        )
    return replace(runs[-1], _recordings={name: _join([r[name] for r in runs]) for name in runs[0]})


def _join(parts: Sequence[PyTree]) -> PyTree:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], SpikeRecording):
        return join_spikes(parts)
    # On a device, each count of pieces would compile a program, and thousands take minutes.
    values = np.concatenate([part.values for part in parts])
    is_on_host = isinstance(parts[0].values, np.ndarray)
    return replace(parts[0], values=values if is_on_host else jax.device_put(values))
