"""Picks the reader for a path."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from jaxdelay.readers import _arrays, _files, _graphs, _matlab, _text, _tvb
from jaxdelay.readers._contents import Contents, Options

_READERS: dict[str, Callable[[bytes, Options], Contents]] = {
    ".zip": _tvb.read_zip,
    ".npy": _arrays.read_npy,
    ".npz": _arrays.read_npz,
    ".mat": _matlab.read_mat,
    ".graphml": _graphs.read_graphml,
    ".gexf": _graphs.read_gexf,
}
# Text goes by many suffixes, so the formats that would be mistaken for it are listed instead.
_UNSUPPORTED = ".gml .h5 .hdf5 .json .mtx .net .nii .ods .pickle .pkl .tar .xls .xlsx .xml"
_OPENING = "Cannot load"


def read(path: Path, options: Options) -> Contents:
    if path.is_dir():
        return _tvb.read_folder(path, options)
    suffix = _files.format_of(path.name)
    if suffix in _UNSUPPORTED.split():
        raise ValueError(
            f"{suffix} files are not supported. Save it as CSV or one of {list(_READERS)}, "
            "or read it yourself and pass its matrices to `Connectome`."
        )
    return _READERS.get(suffix, _text.read_text)(_files.read_bytes(path), options)


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the name of the file before the message of any fault that is found in it."""
    try:
        yield
    except ValueError as error:
        if str(error).startswith(_OPENING):
            raise
        raise ValueError(f"{_OPENING} {path}: {error}") from error.__cause__
