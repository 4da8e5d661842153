"""Collects the results of a job piece by piece, and makes one file of them at its end."""

import contextlib
import errno
import glob
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import final

import jax
import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import in_words, remove_drafts
from jaxdelay.store import _netcdf as netcdf
from jaxdelay.store._checkpoint import Checkpoint
from jaxdelay.store._job import Job
from jaxdelay.store._replay import Again


def check_one_writer(*, spans_processes: bool) -> None:
    """Refuses a store for a job that several processes would run together."""
    if spans_processes and jax.process_count() > 1:
        raise ValueError(
            "Several processes cannot go on from one `store` together. Leave it out, and save the "
            "result from process 0."
        )


def check_disk(path: Path, size: int) -> None:
    """Refuses results of `size` bytes if the disk lacks room for what is still to be written."""
    files = [*_folder(path).glob("*.h5"), *path.parent.glob(f".{glob.escape(path.name)}.*.partial")]
    needed = 0 if path.exists() else 2 * size - sum(file.stat().st_size for file in files)
    if (free := shutil.disk_usage(path.parent).free) < needed:
        raise OSError(
            errno.ENOSPC,
            f"The results take {in_words(size)}, and twice that while they are joined, but "
            f"{path.parent} has {in_words(free)} free. Record less, or move the `store`",
        )


def _folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.parts")


@final
class Journal:
    """The pieces lie in the folder `<path>.parts`, each a file that appears in one step.

    The folder's `progress.h5` says which pieces count. It is written after each piece, so a kill
    between the two costs only that piece.

    Attributes:
        is_finished: Whether `path` holds all the results.
        note: What the job last passed to `add`, or `None` if it has only just begun.
        is_in_doubt: Whether only doing some of the stored work again can tell whose it is.
    """

    def __init__(self, path: Path, content: str, job: Job) -> None:
        self.path, self._folder = path, _folder(path)
        self._content, self._job = content, job
        self._whole, self._count = Checkpoint(path, content, job), 0
        self.note = self._whole.read()
        self.is_finished = self.note is not None
        self._latest = self._part("progress")
        progress = self._latest.read()
        if self.is_finished:
            self._latest = self._whole
            if progress is not None:
                self._clear()
        elif progress is not None:
            self._count, self.note = progress["pieces"], progress["note"]
        self.is_in_doubt = self.note is not None and self._latest.is_in_doubt

    def confirm(self, stored: Sequence[np.ndarray], again: Again) -> None:
        """Refuses work in doubt, unless `again` gives the `stored` results to rounding."""
        self._latest.confirm(stored, again, self.path)

    def mismatch(self) -> ValueError:
        """The error for stored work that turned out to be another job's."""
        return self._latest.mismatch(self.path)

    def begin(self, size: int) -> None:
        """Claims the store for results of `size` bytes, if the disk has room for them."""
        # A kill while the pieces were joined leaves a draft as large as the results.
        remove_drafts(self.path)
        check_disk(self.path, size)
        self._folder.mkdir(exist_ok=True)
        if self._part("progress").read() is None:
            self._part("progress").write({"pieces": 0, "note": None})

    def add(self, arrays: Sequence[np.ndarray], note: PyTree) -> None:
        """Keeps the next piece, and what the job needs to go on after it."""
        self._part(f"{self._count:06}").write(list(arrays))
        self._part("progress").write({"pieces": self._count + 1, "note": note})
        self._count, self.note = self._count + 1, note

    def pieces(self) -> Iterator[list[np.ndarray]]:
        """The pieces so far, in order."""
        for index in range(self._count):
            if (arrays := (part := self._part(f"{index:06}")).read()) is None:
                raise ValueError(
                    f"{part.path} is missing. Put it back, or delete its folder to start afresh."
                )
            yield arrays

    def finish(self, variables: Sequence[netcdf.Variable], coords: netcdf.Coordinates) -> None:
        """Joins the pieces into `path`, and then removes them."""
        netcdf.write(self.path, variables, coords, self.pieces(), self._whole.document(self.note))
        self.is_finished = True
        self._clear()

    def read(self, name: str) -> np.ndarray:
        """An array of the finished job. A large one stays on the disk, and is read-only."""
        try:
            return netcdf.read(self.path, name)
        except KeyError:
            raise self.mismatch() from None

    def _part(self, name: str) -> Checkpoint:
        return Checkpoint(self._folder / f"{name}.h5", f"part of a {self._content}", self._job)

    def _clear(self) -> None:
        """Removes only what a journal writes. `progress.h5` marks leftovers, so it goes last."""
        for pattern in ("[0-9]" * 6 + "*.h5", ".*.h5.*.partial", "progress.h5"):
            for file in self._folder.glob(pattern):
                file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._folder.rmdir()
