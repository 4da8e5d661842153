"""Collects the results of a job piece by piece, and makes one file of them at its end."""

import contextlib
import errno
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, final

import numpy as np

from jaxdelay._base import in_words
from jaxdelay.store import _netcdf as netcdf
from jaxdelay.store._atomic import remove_drafts
from jaxdelay.store._checkpoint import Checkpoint
from jaxdelay.store._job import Job


@final
class Journal:
    """The pieces lie in the folder `<path>.parts`, each a file that appears in one step.

    The folder's `progress.h5` says which pieces count. It is written after each piece, so a kill
    between the two costs only that piece.

    Attributes:
        is_finished: Whether `path` holds all the results.
        note: What the job last passed to `add` or `finish`, or `None` if it has only just begun.
    """

    def __init__(self, path: Path, content: str, job: Job) -> None:
        self.path, self._folder = path, path.with_name(f"{path.name}.parts")
        self._content, self._job = content, job
        self._whole, self._count = Checkpoint(path, content, job), 0
        self.note = self._whole.read()
        self.is_finished = self.note is not None
        progress = self._part("progress").read()
        if self.is_finished:
            if progress is not None:
                self._clear()
        elif progress is not None:
            self._count, self.note = progress["pieces"], progress["note"]

    def begin(self, size: int) -> None:
        """Claims the store for results of `size` bytes, if the disk has room for them."""
        # A kill while the pieces were joined leaves a draft as large as the results.
        remove_drafts(self.path)
        stored = sum(file.stat().st_size for file in self._folder.glob("*.h5"))
        if (free := shutil.disk_usage(self.path.parent).free) < 2 * size - stored:
            raise OSError(
                errno.ENOSPC,
                f"The results take {in_words(size)}, and twice that while they are joined, but "
                f"{self.path.parent} has {in_words(free)} free. Record less, or move the `store`",
            )
        self._folder.mkdir(exist_ok=True)
        if self._part("progress").read() is None:
            self._part("progress").write({"pieces": 0, "note": None})

    def add(self, arrays: Sequence[np.ndarray], note: Any) -> None:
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

    def finish(
        self,
        variables: Sequence[netcdf.Variable],
        coords: Mapping[str, Any],
        pieces: Iterable[Sequence[np.ndarray]],
        note: Any,
    ) -> None:
        """Writes `path`, as `netcdf.write` does, and then removes the pieces."""
        netcdf.write(self.path, variables, coords, pieces, self._whole.document(note))
        self.is_finished, self.note = True, note
        self._clear()

    def _part(self, name: str) -> Checkpoint:
        return Checkpoint(self._folder / f"{name}.h5", f"part of a {self._content}", self._job)

    def _clear(self) -> None:
        """Removes only what a journal writes. `progress.h5` marks leftovers, so it goes last."""
        for pattern in ("[0-9]" * 6 + "*.h5", ".*.h5.*.partial", "progress.h5"):
            for file in self._folder.glob(pattern):
                file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self._folder.rmdir()
