"""Decides whether a store is that of a run, by making the start of the run again."""

from collections.abc import Iterable, Iterator

import jax
import numpy as np

from jaxdelay import store
from jaxdelay._base import replace
from jaxdelay.monitors import Spikes
from jaxdelay.network import MonitorMemory, State
from jaxdelay.simulation._pieces import Course
from jaxdelay.simulation._results import Run
from jaxdelay.simulation._spikes import SpikeRecording

# What a piece of a run adds to each array of a store.
Piece = list[np.ndarray]


def as_piece(run: Run) -> Piece:
    """The records by the monitors' names. Spikes have two arrays: their neurons and their times."""
    piece = []
    for item in map(run.__getitem__, sorted(run)):
        is_spikes = isinstance(item, SpikeRecording)
        piece += [item.indices, item.times] if is_spikes else [np.asarray(item.values)]
    return piece


def confirm(course: Course, journal: store.Journal, pieces: Iterable[Piece], state: State) -> None:
    """Refuses the store unless `course` gives its `pieces`, which led to `state`.

    It runs for one piece, or until every monitor has a record, or until the stored work ends.
    """
    done, length = journal.note["done"], course.piece_length(is_watched=True)
    periods = [-(-w.cadence.steps // w.cadence.records) for w in course.watches.values()]
    part = _until(course, min(course.skipped + max([length, *periods]), done) if periods else done)
    first = _until(course, min(course.skipped + length, done))
    counts = {name: min(max(first.counts[name], 1), n) for name, n in part.counts.items()}

    def summary(pieces: Iterable[Piece], end: list[State]) -> list[np.ndarray]:
        found = _first_records(first, counts, pieces)
        if part.total == done:
            # A monitor that has recorded nothing yet shows in its memory.
            waiting = [end[0].memory[MonitorMemory.owner(n)] for n in counts if not counts[n]]
            for leaves in filter(
                None, [jax.tree.leaves(end[0].variables), *map(jax.tree.leaves, waiting)]
            ):
                values = np.concatenate(list(map(np.ravel, leaves)))
                # The shift keeps rounding errors among them from being held to their own size.
                found.append(values + abs(values).max())
        return found

    def again(nudge: float) -> list[np.ndarray]:
        end = [replace(course.state, variables=store.nudged(course.state.variables, nudge))]

        def pieces() -> Iterator[Piece]:
            for at, run in part.pieces(end[0], 0, length):
                end[0] = run.state
                yield as_piece(run) if at > part.skipped else []

        return summary(pieces(), end)

    journal.confirm(summary(pieces, [state]), again)


def _until(course: Course, end: int) -> Course:
    return course._replace(skipped=min(course.skipped, end), steps=max(end - course.skipped, 0))


def _first_records(
    course: Course, counts: dict[str, int], pieces: Iterable[Piece]
) -> list[np.ndarray]:
    """`counts` records of each monitor, and each neuron's spikes in `course` with their times."""
    start, dt = float(course.state.time), course.net.dt
    kept: dict[str, list[np.ndarray]] = {}
    for columns in map(iter, filter(None, pieces)):
        for name, watch in sorted(course.watches.items()):
            rows = kept.setdefault(name, [])
            if not isinstance(course.net.monitors[name], Spikes):
                rows.append(np.array(next(columns)[: counts[name] - sum(map(len, rows))]))
                continue
            neurons, times = next(columns), next(columns) - start
            within, size = times < (course.total - 0.5) * dt, len(watch.signal.labels)
            sums = [np.bincount(neurons[within], x, size) for x in (None, times[within])]
            rows[:] = [np.stack(sums) + sum(rows)]
    return [np.concatenate(rows) for rows in kept.values()]
