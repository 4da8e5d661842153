"""Makes a run whose records go to a file as they come, and which goes on after a kill."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxdelay._base import progress_bar, replace
from jaxdelay.network import State
from jaxdelay.simulation._pieces import Course
from jaxdelay.simulation._results import Recording, Run
from jaxdelay.simulation._spikes import SpikeRecording
from jaxdelay.store import _netcdf as netcdf
from jaxdelay.store._atomic import as_path
from jaxdelay.store._job import describe
from jaxdelay.store._journal import Journal

_MS = {"units": "ms"}


def streamed(course: Course, store: str | os.PathLike[str], *, progress: bool) -> Run:
    """The run, with its recordings read from the file `store`."""
    path = as_path("store", store)
    if course.is_traced:
        raise TypeError(
            "A traced run cannot write a `store`. Call it outside `jit`, `vmap`, `grad`."
        )
    job = describe(
        net=course.net,
        key=course.state.key,
        state=replace(course.state, key=None),
        inputs=course.feeds.inputs,
        draws=course.feeds.draws,
        transient=course.skipped,
        duration=course.steps,
    )
    journal = Journal(path, "run", job)
    blank = _blank_run(course)
    if not journal.is_finished:
        netcdf.check(*_layout(blank, course.counts, dict.fromkeys(blank, 0)))
        journal.begin(sum(need.size for need in course.dense_needs()))
        _record(course, journal, blank, progress)
        variables, coords = _layout(blank, course.counts, journal.note["spikes"])
        journal.finish(variables, coords, journal.pieces(), journal.note)
    recordings = {name: _read(path, blank[name], course.steps) for name in blank}
    return Run(recordings, _state(course, journal.note), journal.note["engine"])


def _blank_run(course: Course) -> Run:
    """A run with the labels of the real one, and no values. It traces one step, and runs none."""
    first, labelled = course.state.step + course.skipped, []

    def trace() -> Run:
        feeds = jax.tree.map(lambda rows: np.zeros((1, *rows.shape[1:])), course.feeds)
        labelled.append(course.run_for(replace(course.state, step=first), feeds, 0, 1))
        return labelled[0]

    shapes, recordings = jax.eval_shape(trace), {}
    for name in labelled[0]:
        if isinstance(item := labelled[0][name], SpikeRecording):
            recordings[name] = replace(item, _packed=None)
        else:
            values = shapes[name].values
            recordings[name] = replace(item, values=np.zeros((0, *values.shape[1:]), values.dtype))
    return Run(recordings, course.state, labelled[0].engine)


def _record(course: Course, journal: Journal, blank: Run, progress: bool) -> None:
    """Runs what the journal lacks."""
    if journal.note is None:
        journal.add([], _note(0, blank, dict.fromkeys(blank, 0)))
    done, spikes = journal.note["done"], dict(journal.note["spikes"])
    pieces = course.pieces(_state(course, journal.note), done, course.piece_length(is_watched=True))
    with progress_bar("simulate", course.total, "step", shown=progress, done=done) as bar:
        for done, run in pieces:
            arrays: list[np.ndarray] = []
            for name in blank if done > course.skipped else ():
                arrays += _columns(run[name])
                spikes[name] += len(arrays[-1]) if isinstance(run[name], SpikeRecording) else 0
            journal.add(arrays, _note(done, run, spikes))
            bar.update(done - bar.n)


def _note(done: int, run: Run, spikes: dict[str, int]) -> dict[str, Any]:
    leaves = jax.tree.leaves(run.state)
    return {"done": done, "state": leaves, "engine": run.engine, "spikes": dict(spikes)}


def _state(course: Course, note: dict[str, Any]) -> State:
    return jax.tree.unflatten(jax.tree.structure(course.state), note["state"])


def _columns(recording: Any) -> Iterator[np.ndarray]:
    """What a piece adds to the arrays that `_layout` lists for this recording."""
    if isinstance(recording, SpikeRecording):
        yield from (recording.indices, recording.times)
    else:
        yield np.asarray(recording.values)


def _layout(
    blank: Run, counts: dict[str, int], spikes: dict[str, int]
) -> tuple[list[netcdf.Variable], dict[str, Any]]:
    """Each monitor has axes of its own, such as `theta_time` and `theta_node`."""
    variables = []
    coords: dict[str, Any] = {}
    for name in blank:
        if isinstance(item := blank[name], SpikeRecording):
            sizes = {f"{name}_spike": spikes[name]}
            times = netcdf.Variable(f"{name}_spike_time", sizes, np.dtype(float), _MS, True)
            variables += [netcdf.Variable(name, sizes, np.dtype(np.int32)), times]
            continue
        sizes, own = item._layout(counts[name], f"{name}_")
        coords |= own
        variables.append(netcdf.Variable(name, sizes, item.values.dtype))
    return variables, coords


def _read(path: Path, blank: Any, steps: int) -> Any:
    values = netcdf.read(path, blank.name)
    if isinstance(blank, Recording):
        return replace(blank, values=values)
    times = netcdf.read(path, f"{blank.name}_spike_time")
    since_start = np.rint((times - blank._origin) / blank.dt) - blank._start
    return replace(blank, _length=steps, _listed=(since_start.astype(np.int32), values))
