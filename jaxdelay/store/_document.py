"""The HDF5 layout that all files share: a JSON description, and the arrays that it numbers."""

import contextlib
import functools
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import PyTree

from jaxdelay._base import replacing

if TYPE_CHECKING:
    import h5py

FORMAT_VERSION = 2
# The earliest layout whose own records all have checksums.
HDF5_VERSION = ("v110", "v110")
_GROUP = "jaxdelay"
_CHUNK = 2**20


class Document(NamedTuple):
    """What a file holds.

    Attributes:
        content: What it is, such as `"network"` or `"fit"`.
        description: Plain data, in which arrays are mentioned by their place in `arrays`.
    """

    content: str
    description: PyTree
    arrays: list[np.ndarray]
    version: int = FORMAT_VERSION


def write(path: Path, document: Document) -> None:
    """Makes `document` the content of `path`."""
    import h5py

    # The file is made in memory, because HDF5 does not recover from a write that fails.
    image = io.BytesIO()
    with h5py.File(image, "w", libver=HDF5_VERSION, track_order=True) as file:
        add(file, document)
    with replacing(path) as stream:
        stream.write(image.getbuffer())


def add(file: "h5py.File", document: Document) -> None:
    """Puts `document` into an open file."""
    group = file.create_group(_GROUP)
    group.attrs["format_version"] = FORMAT_VERSION
    group.attrs["library_version"] = np.bytes_(_library_version())
    group.attrs["content"] = np.bytes_(document.content)
    text = np.frombuffer(json.dumps(document.description).encode(), np.uint8)
    for name, array in [("description", text), *enumerate(document.arrays)]:
        options = {"chunks": (min(array.size, _CHUNK),), "fletcher32": True} if array.size else {}
        group.create_dataset(str(name), data=array.ravel(), **options)


def read(path: Path, content: str) -> Document:
    """The document in `path`, which must be of this `content`."""
    with _opened(path) as file:
        if not _is_inside(file, _GROUP):
            raise _Refused("was not written by jaxdelay. Choose another file.")
        group = file[_GROUP]
        if (version := int(group.attrs["format_version"])) > FORMAT_VERSION:
            writer = group.attrs["library_version"].decode()
            raise _Refused(
                f"has format version {version}, from jaxdelay {writer}, but this release reads "
                f"versions up to {FORMAT_VERSION}. Upgrade jaxdelay."
            )
        if (found := group.attrs["content"].decode()) != content:
            raise _Refused(f"holds a {found}, not a {content}. Choose another file.")
        description = json.loads(_array(group, "description").tobytes())
        arrays = [_array(group, str(index)) for index in range(len(group) - 1)]
    return Document(content, description, arrays, version)


class _Refused(Exception):
    """The end of a sentence about a file that is whole, but not what is needed."""


@contextlib.contextmanager
def _opened(path: Path) -> Iterator["h5py.File"]:
    import h5py

    # A file is never changed in place, so it needs none of HDF5's locks, which clusters may lack.
    with path.open("rb") as stream:
        try:
            if not (start := stream.read(8)):
                raise _Refused("is empty. Use another copy of it, or another file.")
            if not b"\x89HDF\r\n\x1a\n".startswith(start):
                raise _Refused(
                    "is not an HDF5 file, so jaxdelay did not write it. Choose another file, or "
                    "unpack this one if it is compressed."
                )
            with h5py.File(stream, "r") as file:
                yield file
        except _Refused as reason:
            raise ValueError(f"{path} {reason}") from None
        except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError) as error:
            raise ValueError(
                f"{path} is cut short or damaged ({error}). Use another copy of it."
            ) from error


def _is_inside(group: "h5py.Group", name: str) -> bool:
    """A link could lead to any other file on the machine."""
    import h5py

    return isinstance(group.get(name, getlink=True), h5py.HardLink)


def _array(group: "h5py.Group", name: str) -> np.ndarray:
    if not _is_inside(group, name):
        raise ValueError(f"it lacks the array {name!r}")
    dataset = group[name]
    if dataset.external or dataset.is_virtual or dataset.dtype.kind not in "biufc":
        raise ValueError(f"{name!r} is not an array of numbers within the file")
    return dataset[()]


@functools.cache
def _library_version() -> str:
    from importlib import metadata

    try:
        return metadata.version("jaxdelay")
    except metadata.PackageNotFoundError:  # A checkout that is used without installing it.
        return "unknown"
