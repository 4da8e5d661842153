"""Bytes from files and archives, within the limits on size."""

import bz2
import codecs
import contextlib
import gzip
import io
import unicodedata
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath

MAX_BYTES = 256 * 2**20
MAX_NODES = 1_000_000

_COMPRESSIONS = (".bz2", ".gz")
_PAST_THE_LIMIT = "If that is right, read the file yourself and pass its matrices to `Connectome`."


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise ValueError(
            f"its contents are larger than the limit of {MAX_BYTES / 2**20:g} MiB. "
            + _PAST_THE_LIMIT
        )


def check_nodes(count: int) -> None:
    if count > MAX_NODES:
        raise ValueError(f"it has {count} nodes, and the limit is {MAX_NODES}. {_PAST_THE_LIMIT}")


@contextlib.contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Explains the failure of another library's parser, whatever that chooses to raise."""
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"it cannot be read as {kind} ({type(error).__name__}: {error}). "
            "Check that the file is complete, and that its suffix matches its format."
        ) from error


def format_of(name: str) -> str:
    """The suffix in lower case, beneath that of any compression."""
    path = PurePath(name.lower())
    return (path.with_suffix("") if path.suffix in _COMPRESSIONS else path).suffix


def read_bytes(path: Path) -> bytes:
    check_bytes(path.stat().st_size)
    return decompress(path.read_bytes(), path.name)


def decompress(data: bytes, name: str) -> bytes:
    suffix = PurePath(name.lower()).suffix
    if suffix in _COMPRESSIONS:
        packed = io.BytesIO(data)
        file = bz2.BZ2File(packed) if suffix == ".bz2" else gzip.GzipFile(fileobj=packed)
        with parsing(f"a {suffix} file"), file:
            data = file.read(MAX_BYTES + 1)
        check_bytes(len(data))
    return data


def open_zip(data: bytes) -> zipfile.ZipFile:
    with parsing("a zip archive"):
        archive = zipfile.ZipFile(io.BytesIO(data))
    check_bytes(sum(member.file_size for member in archive.infolist()))
    return archive


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    with parsing("a zip archive"), archive.open(name) as member:
        data = member.read(archive.getinfo(name).file_size)
    return decompress(data, name)


def decode(data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text. Save the file as UTF-8.") from error
    if "\0" in text:
        raise ValueError("it holds zero bytes, which text does not. Save the file as UTF-8 text.")
    # Names that look the same must be the same, or one region would become two.
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")
