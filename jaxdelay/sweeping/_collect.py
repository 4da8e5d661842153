"""Gathers the batches of a sweep, in memory or in a store."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, final

import jax
import numpy as np

from jaxdelay import tuning
from jaxdelay._base import Need, check_fits
from jaxdelay.store import Journal, Variable, check_disk, check_variables
from jaxdelay.sweeping._runs import Batch, Runs
from jaxdelay.sweeping._space import Space


class Tally(NamedTuple):
    """How far a sweep has come, in runs, and the size of its batches."""

    done: int = 0
    diverged: int = 0
    first_diverged: int = 0
    batch_size: int | None = None
    # The runs that did not diverge, but gave NaN.
    undefined: int = 0
    first_undefined: int = 0

    def after(self, batch: Batch, size: int) -> "Tally":
        """The tally with one more batch."""

        def counted(count: int, first: int, marks: np.ndarray) -> tuple[int, int]:
            return count + int(marks.sum()), first if count else self.done + int(marks.argmax())

        has_nan = np.any([np.isnan(x).any(tuple(range(1, x.ndim))) for x in batch.arrays], axis=0)
        return Tally(
            self.done + len(has_nan),
            *counted(self.diverged, self.first_diverged, batch.diverged),
            size,
            *counted(self.undefined, self.first_undefined, has_nan & ~batch.diverged),
        )


def check_results_fit(
    runs: int, outputs: Sequence[jax.ShapeDtypeStruct], path: Path | None
) -> None:
    """Refuses results that are too large for the memory, or with a `path` for its disk."""
    size = _bytes(runs, outputs)
    if path is not None:
        return check_disk(path, size)
    remedy = "Pass `store='sweep.nc'` to keep them on the disk, or have `fn` return less."
    return check_fits([Need(size, f"The results of {runs} runs", remedy)], on_host=True)


def _bytes(runs: int, outputs: Sequence[jax.ShapeDtypeStruct]) -> int:
    return sum(runs * out.size * out.dtype.itemsize for out in outputs)


@final
class InMemory:
    """Fills [run, ...] arrays."""

    def __init__(self, space: Space, runs: Runs) -> None:
        check_results_fit(space.runs, runs.outputs, None)
        self.tally = Tally()
        self._arrays = [np.empty((space.runs, *out.shape), out.dtype) for out in runs.outputs]
        self._diverged = np.zeros(space.runs, bool)

    def add(self, batch: Batch, size: int) -> None:
        """Keeps the next batch, which came from a program for `size` runs."""
        rows = slice(self.tally.done, self.tally.done + len(batch.diverged))
        for array, values in zip(self._arrays, batch.arrays, strict=True):
            array[rows] = values
        self._diverged[rows], self.tally = batch.diverged, self.tally.after(batch, size)

    def arrays(self) -> list[np.ndarray]:
        """The results of all runs."""
        return [tuning.blanked(array, self._diverged) for array in self._arrays]


@final
class InStore:
    """Does the same in a file, which gets the labels that the sweep's result has."""

    def __init__(self, space: Space, runs: Runs, path: Path) -> None:
        self._journal = journal = Journal(path, "sweep", runs.job())
        self._space, self.tally = space, Tally(**(journal.note or {}))
        self._coords = space.coordinates()
        self._variables = []
        for out, layout in zip(runs.outputs, runs.layouts, strict=True):
            name = "value" if layout.name is None else layout.name
            sizes = space.sizes | dict(zip(layout.dims, out.shape, strict=True))
            self._variables.append(Variable(name, sizes, out.dtype))
            self._coords |= layout.coords
        check_variables(self._variables, self._coords)
        if not journal.is_finished:
            journal.begin(_bytes(space.runs, runs.outputs))

    @property
    def is_in_doubt(self) -> bool:
        """Whether the stored results need `check`."""
        return self._journal.is_in_doubt

    def check(self, evaluate: Callable[..., Batch], size: int) -> None:
        """Runs one batch of the first network again, drawn evenly from all that is stored."""
        count = min(self.tally.done, self._space.runs_per_network)
        runs = np.unique(np.linspace(count - 1, 0, size).round().astype(int))
        stored = self._rows(runs)

        def again(nudge: float) -> list[np.ndarray]:
            batch = evaluate(runs, nudge)
            if list(map(np.shape, batch.arrays)) != list(map(np.shape, stored)):
                raise self._journal.mismatch()
            # What a run that diverged gave is of no account, and release 0.1.0 did not blank it.
            return [
                np.where(batch.diverged.reshape(-1, *[1] * (old.ndim - 1)), old, new)
                for old, new in zip(stored, batch.arrays, strict=True)
            ]

        self._journal.confirm(stored, again)

    def add(self, batch: Batch, size: int) -> None:
        """Keeps the next batch, which came from a program for `size` runs."""
        self.tally = self.tally.after(batch, size)
        arrays = [tuning.blanked(array, batch.diverged) for array in batch.arrays]
        self._journal.add(arrays, self.tally._asdict())

    def arrays(self) -> list[np.ndarray]:
        """The results of all runs. Large ones stay on the disk."""
        if not self._journal.is_finished:
            variables = self._variables
            if self.tally.diverged:
                variables = [x._replace(dtype=tuning.type_with_nan(x.dtype)) for x in variables]
            self._journal.finish(variables, self._coords)
        arrays = [self._journal.read(item.name) for item in self._variables]
        axes = len(self._space.sizes)
        if any(math.prod(array.shape[:axes]) != self._space.runs for array in arrays):
            raise self._journal.mismatch()
        return [array.reshape(self._space.runs, *array.shape[axes:]) for array in arrays]

    def _rows(self, runs: np.ndarray) -> list[np.ndarray]:
        found, first = [], 0
        for piece in [self.arrays()] if self._journal.is_finished else self._journal.pieces():
            within = runs[(first <= runs) & (runs < first + len(piece[0]))] - first
            found.append([array[within] for array in piece])
            first += len(piece[0])
        return [np.concatenate(rows) for rows in zip(*found, strict=True)]
