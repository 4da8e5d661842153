"""Gathers the batches of a sweep, in memory or in a store."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, final

import numpy as np

from jaxdelay._base import Need, check_fits
from jaxdelay.store import _netcdf as netcdf
from jaxdelay.store._journal import Journal
from jaxdelay.sweeping._measures import Layout, blank_diverged


class Tally(NamedTuple):
    """How far a sweep has come, in runs, and the size of its batches."""

    done: int = 0
    diverged: int = 0
    first_diverged: int = 0
    batch_size: int | None = None

    def after(self, batch: list[np.ndarray], size: int) -> "Tally":
        """The tally with one more batch, whose infinities become NaN."""
        bad = blank_diverged(batch)
        first = self.first_diverged if self.diverged else self.done + int(bad.argmax())
        return Tally(self.done + len(bad), self.diverged + int(bad.sum()), first, size)


@final
class InMemory:
    """Fills [run, ...] arrays. `outputs` have the shape and type of one batch."""

    def __init__(self, runs: int, outputs: Sequence[Any]) -> None:
        size = sum(runs * math.prod(out.shape[1:]) * out.dtype.itemsize for out in outputs)
        remedy = "Pass `store='sweep.nc'` to keep them on the disk, or have `fn` return less."
        check_fits([Need(size, f"The results of {runs} runs", remedy)], on_host=True)
        self._arrays = [np.empty((runs, *out.shape[1:]), out.dtype) for out in outputs]

    def add(self, batch: list[np.ndarray], tally: Tally) -> None:
        """Keeps the batch that led to `tally`."""
        for array, rows in zip(self._arrays, batch, strict=True):
            array[tally.done - len(rows) : tally.done] = rows

    def arrays(self) -> list[np.ndarray]:
        """The results of all runs."""
        return self._arrays


@final
class InStore:
    """Does the same in a file, which gets the labels that the sweep's result has."""

    def __init__(
        self,
        journal: Journal,
        outputs: Sequence[Any],
        layouts: list[Layout],
        sizes: dict[str, int],
        coords: dict[str, Any],
    ) -> None:
        self._journal, self._runs, self._axes = journal, math.prod(sizes.values()), len(sizes)
        self._coords = coords | {name: c for item in layouts for name, c in item.coords.items()}
        self._variables = [
            netcdf.Variable(
                "value" if layout.name is None else layout.name,
                sizes | dict(zip(layout.dims, out.shape[1:], strict=True)),
                out.dtype,
            )
            for out, layout in zip(outputs, layouts, strict=True)
        ]
        netcdf.check(self._variables, self._coords)
        if not journal.is_finished:
            journal.begin(sum(math.prod(v.shape) * v.dtype.itemsize for v in self._variables))

    def add(self, batch: list[np.ndarray], tally: Tally) -> None:
        """Keeps the batch that led to `tally`."""
        self._journal.add(batch, tally._asdict())

    def arrays(self) -> list[np.ndarray]:
        """The results of all runs. Large ones stay on the disk."""
        journal = self._journal
        if not journal.is_finished:
            journal.finish(self._variables, self._coords, journal.pieces(), journal.note)
        return [
            netcdf.read(journal.path, item.name).reshape(self._runs, *item.shape[self._axes :])
            for item in self._variables
        ]
