"""Makes a run whose records go to a file as they come, and which goes on after a kill."""

import os

import jax
import numpy as np

from jaxdelay import store
from jaxdelay._base import as_path, progress_bar, replace
from jaxdelay.network import State
from jaxdelay.simulation._pieces import Course
from jaxdelay.simulation._replaying import as_piece, confirm
from jaxdelay.simulation._results import Recording, Run
from jaxdelay.simulation._spikes import SpikeRecording
from jaxdelay.simulation._studies import Study

_MS = {"units": "ms"}


def streamed(course: Course, file: str | os.PathLike[str], *, progress: bool) -> Run:
    """The run, with its recordings read from the `file`."""
    path = as_path("store", file)
    if course.is_traced:
        raise TypeError(
            "A traced run cannot write a `store`. Call it outside `jit`, `vmap`, `grad`."
        )
    store.check_one_writer(spans_processes=course.net._is_placed)
    blank, program = _traced_step(course)
    settings = {
        "key": course.state.key,
        "inputs": course.feeds.inputs,
        "draws": course.feeds.draws,
        "transient": course.skipped,
        "duration": course.steps,
        "monitors": {name: watch.cadence.steps for name, watch in course.watches.items()},
    }
    job = store.Job([course.net], settings, {"state": course.state}, {"net.code": program})
    journal = store.Journal(path, "run", job)
    if journal.is_in_doubt:
        _check_by_replay(course, journal, blank)
    if not journal.is_finished:
        store.check_variables(*_layout(blank, course.counts, dict.fromkeys(blank, 0)))
        journal.begin(sum(need.size for need in course.dense_needs()))
        _record(course, journal, blank, progress)
        journal.finish(*_layout(blank, course.counts, journal.note["spikes"]))
    recordings = {name: _read(journal, blank[name], course.steps) for name in blank}
    return Run(recordings, _state(course, journal), journal.note["engine"])


def _traced_step(course: Course) -> tuple[Run, store.Program]:
    """A run with the labels of the real one and no values, and the program of its first step."""
    first, labelled = course.state.step + course.skipped, []

    def trace() -> Run:
        feeds = jax.tree.map(lambda rows: np.zeros((1, *rows.shape[1:])), course.feeds)
        labelled.append(course.run_for(replace(course.state, step=first), feeds, 0, 1))
        return labelled[0]

    (program, shapes), recordings = Study(is_reference=True).trace(trace), {}
    for name in labelled[0]:
        if isinstance(item := labelled[0][name], SpikeRecording):
            recordings[name] = replace(item, _packed=None)
        else:
            values = shapes[name].values
            recordings[name] = replace(item, values=np.zeros((0, *values.shape[1:]), values.dtype))
    return Run(recordings, course.state, labelled[0].engine), (program, shapes)


def _record(course: Course, journal: store.Journal, blank: Run, progress: bool) -> None:
    """Runs what the journal lacks."""

    def add(arrays: list[np.ndarray], done: int, run: Run, spikes: dict[str, int]) -> None:
        state = store.state_as_data(course.net, run.state)
        journal.add(arrays, {"done": done, "state": state, "engine": run.engine, "spikes": spikes})

    if journal.note is None:
        add([], 0, blank, dict.fromkeys(blank, 0))
    done, spikes = journal.note["done"], dict(journal.note["spikes"])
    pieces = course.pieces(_state(course, journal), done, course.piece_length(is_watched=True))
    with progress_bar("simulate", course.total, "step", shown=progress, done=done) as bar:
        for done, run in pieces:
            for name in blank if done > course.skipped else ():
                if isinstance(run[name], SpikeRecording):
                    spikes[name] += len(run[name].indices)
            add(as_piece(run) if done > course.skipped else [], done, run, spikes)
            bar.update(done - bar.n)


def _state(course: Course, journal: store.Journal) -> State:
    data = journal.note["state"]
    try:
        if isinstance(data, list):
            data = store.state_of_a_run(course.net, course.state, data)
        return store.state_from_data(course.net, data)
    except (ValueError, KeyError):
        raise journal.mismatch() from None


def _check_by_replay(course: Course, journal: store.Journal, blank: Run) -> None:
    if sorted(journal.note["spikes"]) != sorted(blank):
        raise journal.mismatch()
    names = [item.name for item in _layout(blank, course.counts, journal.note["spikes"])[0]]
    pieces = [list(map(journal.read, names))] if journal.is_finished else journal.pieces()
    confirm(course, journal, pieces, _state(course, journal))


def _layout(
    blank: Run, counts: dict[str, int], spikes: dict[str, int]
) -> tuple[list[store.Variable], store.Coordinates]:
    """Each monitor has axes of its own, such as `theta_time` and `theta_node`."""
    variables = []
    coords: store.Coordinates = {}
    for name in sorted(blank):
        if isinstance(item := blank[name], SpikeRecording):
            sizes = {f"{name}_spike": spikes[name]}
            times = store.Variable(f"{name}_spike_time", sizes, np.dtype(float), _MS, True)
            variables += [store.Variable(name, sizes, np.dtype(np.int32)), times]
            continue
        sizes, own = item._layout(counts[name], f"{name}_")
        coords |= own
        variables.append(store.Variable(name, sizes, item.values.dtype))
    return variables, coords


def _read(
    journal: store.Journal, blank: Recording | SpikeRecording, steps: int
) -> Recording | SpikeRecording:
    values = journal.read(blank.name)
    if isinstance(blank, Recording):
        return replace(blank, values=values)
    times = journal.read(f"{blank.name}_spike_time")
    since_start = np.rint((times - blank._origin) / blank.dt) - blank._start
    return replace(blank, _length=steps, _listed=(since_start.astype(np.int32), values))
