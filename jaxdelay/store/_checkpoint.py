"""A file with plain data of one job."""

from collections.abc import Sequence
from pathlib import Path
from typing import final

from jaxtyping import ArrayLike, PyTree

from jaxdelay.store import _document as document
from jaxdelay.store._decode import Decoder
from jaxdelay.store._encode import Encoder
from jaxdelay.store._job import Digests, Job
from jaxdelay.store._replay import Again, replays


@final
class Checkpoint:
    """Holds numbers, strings and arrays, in dicts, lists and tuples.

    Attributes:
        content: What kind of file it is, such as `"fit"`.
        is_in_doubt: Whether what `read` gave may be another job's. Only doing some of the work
            again can then tell.
    """

    def __init__(self, path: Path, content: str, job: Job) -> None:
        self.path, self.content, self._job = path, content, job
        self.is_in_doubt = False
        self._stored: Digests = {}

    def read(self) -> PyTree:
        """The data, or `None` if there is no file. A file of another job is an error."""
        if not self.path.exists():
            return None
        found = document.read(self.path, self.content)
        self._stored = found.description["job"]
        self.is_in_doubt = not self._job.recognises(self.path, self._stored)
        return Decoder(found.arrays).decode(found.description["data"])

    def confirm(self, stored: Sequence[ArrayLike], again: Again, path: Path | None = None) -> None:
        """Refuses data in doubt, unless `again` gives the `stored` results to rounding."""
        if not replays(stored, again, is_strict=bool(self._job.old_defaults(self._stored))):
            raise self.mismatch(path)

    def mismatch(self, path: Path | None = None) -> ValueError:
        """The error for data that turned out to be another job's. It names `path`, if given."""
        return self._job.mismatch(path or self.path, self._stored)

    def write(self, data: PyTree) -> None:
        """Replaces the file in one step."""
        document.write(self.path, self.document(data))

    def document(self, data: PyTree) -> document.Document:
        """What `write` would write."""
        encoder = Encoder()
        description = {"job": self._job.digests, "data": encoder.encode(data, self.content)}
        return document.Document(self.content, description, encoder.arrays)
