"""Bytes and text from files and archives, within the limits on size."""

import bz2
import contextlib
import gzip
import importlib
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import ModuleType
from typing import IO, TypeAlias

from jaxdelay.connectome import encoding_of

File: TypeAlias = str | os.PathLike[str]

# For whatever is held in memory as a whole. Lists of edges are read piece by piece instead.
MAX_BYTES = 256 * 2**20
MAX_STREAMED_BYTES = 8 * 2**30

_OPENING = "Cannot load"


def check_bytes(count: int, streamed: bool = False) -> None:
    if count > (limit := MAX_STREAMED_BYTES if streamed else MAX_BYTES):
        raise ValueError(
            f"its contents are larger than the limit of {limit / 2**20:g} MiB. "
            "If that is right, read the file yourself and pass its matrices to `Connectome`."
        )


def existing(path: object, argument: str) -> Path:
    """The file or folder that `argument` names."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"`{argument}` is of type {type(path).__name__}. Pass the name of a file; "
            "`Connectome` takes arrays, as do `Surface` and `Sensors`."
        )
    found = Path(path).expanduser()
    if not found.exists():
        raise FileNotFoundError(f"`{argument}` names {found.absolute()}, which does not exist.")
    return found


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Puts the name of the file before the message of any fault that is found in it."""
    try:
        yield
    except ValueError as error:
        if str(error).startswith(_OPENING):
            raise
        cause = str(error)
        if isinstance(error, UnicodeError):
            cause = f"{error}. Pass its `encoding=`, such as 'cp1252'."
        raise ValueError(f"{_OPENING} {source}: {cause}") from error.__cause__


@contextlib.contextmanager
def within(part: str) -> Iterator[None]:
    """Says in which member of an archive or a workbook a fault was found."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"in {part}, {error}") from error.__cause__


@contextlib.contextmanager
def parsing(kind: str, faults: tuple[type[Exception], ...] = (Exception,)) -> Iterator[None]:
    """Explains the failure of another library's parser, whatever that chooses to raise."""
    try:
        yield
    except faults as error:
        raise ValueError(
            f"it cannot be read as {kind} ({type(error).__name__}: {error}). "
            "Check that the file is complete, and that its suffix matches its format."
        ) from error


def optional(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"This file needs {module}: pip install 'jaxdelay[{extra}]'.") from error


def format_of(name: str) -> str:
    """The suffix in lower case, beneath that of any compression."""
    path = PurePath(name.lower())
    return (path.with_suffix("") if path.suffix in (".bz2", ".gz") else path).suffix


@contextlib.contextmanager
def opened(path: Path | zipfile.Path) -> Iterator[IO[bytes]]:
    """A file or a member of an archive, unpacked as it is read."""
    unpack = {".bz2": bz2.open, ".gz": gzip.open}.get(suffix := path.suffix.lower())
    faults = EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error
    with path.open("rb") as file, parsing(f"a {suffix} file", faults):
        yield unpack(file) if unpack else file  # type: ignore[call-overload]


def read_all(file: IO[bytes]) -> bytes:
    data = file.read(MAX_BYTES + 1)
    check_bytes(len(data))
    return data


def read_bytes(path: Path | zipfile.Path) -> bytes:
    with opened(path) as file:
        return read_all(file)


def open_zip(file: IO[bytes] | Path) -> zipfile.ZipFile:
    with parsing("a zip archive"):
        archive = zipfile.ZipFile(file)
    check_bytes(sum(member.file_size for member in archive.infolist()))
    return archive


def decode(data: bytes, encoding: str | None = None, errors: str = "strict") -> str:
    text = io.TextIOWrapper(io.BytesIO(data), encoding or encoding_of(data), errors).read()
    return text.removeprefix("\ufeff")
