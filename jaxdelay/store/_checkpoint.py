"""A file with plain data of one job."""

import dataclasses
from pathlib import Path
from typing import Any, final

from jaxdelay.store import _document as document
from jaxdelay.store._decode import Decoder
from jaxdelay.store._encode import Encoder
from jaxdelay.store._job import Job, check_same


@final
@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """Holds numbers, strings and arrays, in dicts, lists and tuples.

    Attributes:
        content: What kind of file it is, such as `"fit"`.
    """

    path: Path
    content: str
    job: Job

    def read(self) -> Any:
        """The data, or `None` if there is no file. A file of another job is an error."""
        if not self.path.exists():
            return None
        _, description, arrays = document.read(self.path, self.content)
        check_same(self.path, self.job, description["job"])
        return Decoder(arrays).decode(description["data"])

    def write(self, data: Any) -> None:
        """Replaces the file in one step."""
        document.write(self.path, self.document(data))

    def document(self, data: Any) -> document.Document:
        """What `write` would write."""
        encoder = Encoder()
        description = {"job": self.job, "data": encoder.encode(data, self.content)}
        return document.Document(self.content, description, encoder.arrays)
