"""Writes labelled arrays that need not fit in memory, as a netCDF-4 file that xarray opens."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxdelay.store import _document as document
from jaxdelay.store._atomic import replacing

_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
_READ_BYTES = 2**28


class Variable(NamedTuple):
    """An array that is yet to be filled.

    Attributes:
        sizes: The size of each dimension, by name.
        is_coordinate: Whether it labels the other arrays along its dimension.
    """

    name: str
    sizes: dict[str, int]
    dtype: np.dtype
    attrs: Mapping[str, str] = {}
    is_coordinate: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())


def check(variables: Sequence[Variable], coords: Mapping[str, Any]) -> None:
    """Refuses, before any work is done, what a file could not hold."""
    names = [*(item.name for item in variables), *coords]
    names += {dim for item in variables for dim in item.sizes} - coords.keys()
    names = list(map(_stored, names))
    for name in names:
        if name in ("", ".", "jaxdelay") or "\0" in name:
            raise ValueError(f"{name!r} cannot name an array in a `store`. Choose another name.")
        if names.count(name) > 1:
            raise ValueError(f"{name!r} would name two arrays in the `store`. Rename one.")
    for item in variables:
        if item.dtype.kind not in "biufc":
            raise TypeError(f"A `store` cannot hold {item.name!r} as {item.dtype}. Use float32.")


def _stored(name: str) -> str:
    """HDF5 would take the slash in the names of a system's parts for a folder."""
    return name.replace("/", ".")


def write(
    path: Path,
    variables: Sequence[Variable],
    coords: Mapping[str, Any],
    pieces: Iterable[Sequence[np.ndarray]],
    note: document.Document,
) -> None:
    """Replaces `path` in one step.

    Args:
        coords: Labels by name: the values along that dimension, or `(dimension, values, attrs)`.
        pieces: Each has the next entries of every variable, in C order, or is empty.
        note: What the library itself needs to know about the file.
    """
    with replacing(path) as stream:
        # HDF5 only lays the file out, in memory: it does not recover from a write that fails.
        layout = _Sparse()
        with document.new_file(layout) as file:
            offsets = _lay_out(file, variables, coords)
            document.add(file, note)
        for offset, data in layout.writes:
            stream.seek(offset)
            stream.write(data)
        stream.truncate(layout.size)
        room = [math.prod(item.shape) for item in variables]
        for piece in pieces:
            for index, array in enumerate(piece):
                room[index] -= array.size
                stream.seek(offsets[index])
                flat = np.ascontiguousarray(array, variables[index].dtype).ravel()
                offsets[index] += stream.write(flat.view(np.uint8).data)
        if any(room):
            raise ValueError(
                f"The pieces of {path} do not add up to its results. Were two processes writing "
                "them at once? Delete them, and give each process its own `store`."
            )


def read(path: Path, name: str) -> np.ndarray:
    """An array from the file. A large one stays on the disk, and is read-only."""
    import h5py

    with path.open("rb") as stream, h5py.File(stream, "r") as file:
        dataset = file[_stored(name)]
        dtype = np.dtype(bool if dataset.attrs.get("dtype") == b"bool" else dataset.dtype)
        if dataset.nbytes <= _READ_BYTES or (offset := dataset.id.get_offset()) is None:
            return dataset[()].view(dtype)
        return np.memmap(path, dtype, "r", offset, dataset.shape)


def _lay_out(file: Any, variables: Sequence[Variable], coords: Mapping[str, Any]) -> list[int]:
    """Reserves one stretch of the file for each variable, and says where each starts."""
    import h5py

    variables = [
        item._replace(name=_stored(item.name), sizes={_stored(d): n for d, n in item.sizes.items()})
        for item in variables
    ]
    along = {}
    for name, given in zip(map(_stored, coords), coords.values(), strict=True):
        dim, values, attrs = given if isinstance(given, tuple) else (name, given, {})
        along[name], values = _stored(dim), np.asarray(values)
        values = values.astype(h5py.string_dtype()) if values.dtype.kind in "UO" else values
        _create(file, name, values.shape, values.dtype, attrs)[...] = values
    along |= {item.name: next(iter(item.sizes)) for item in variables if item.is_coordinate}
    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    early.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    for item in variables:
        extra = [name for name, dim in along.items() if dim in item.sizes and dim != name]
        # netCDF lists these with spaces between them, so a name with one cannot be listed.
        listed = " ".join(name for name in extra if " " not in name and not item.is_coordinate)
        attrs = {**item.attrs, **({"coordinates": listed} if listed else {})}
        _create(file, item.name, item.shape, item.dtype, attrs, dcpl=early.copy())

    for dim, size in {d: n for item in variables for d, n in item.sizes.items()}.items():
        if dim in along:
            file[dim].make_scale(dim)
        else:
            file.create_dataset(dim, (size,), "f4").make_scale(f"{_BARE_DIMENSION}{size:10}")
    dims = {name: [dim] for name, dim in along.items()} | {v.name: list(v.sizes) for v in variables}
    for name in dims:
        for axis, dim in enumerate(dims[name]):
            if dim != name:
                file[name].dims[axis].attach_scale(file[dim])
    return [file[v.name].id.get_offset() if math.prod(v.shape) else 0 for v in variables]


def _create(
    file: Any, name: str, shape: Any, dtype: np.dtype, attrs: Mapping[str, str], **options: Any
) -> Any:
    """netCDF has no booleans. xarray stores them as bytes, with a mark."""
    is_bool = dtype == np.bool_
    dataset = file.create_dataset(name, shape, np.int8 if is_bool else dtype, **options)
    dataset.attrs.update({**attrs, **({"dtype": np.bytes_("bool")} if is_bool else {})})
    return dataset


class _Sparse(io.RawIOBase):
    """A file in memory that takes no room for the stretches that are never written."""

    def __init__(self) -> None:
        self.writes: list[tuple[int, bytes]] = []
        self.size = self._at = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self.size)[whence]
        return self._at

    def truncate(self, size: int | None = None) -> int:
        self.size = self._at if size is None else size
        return self.size

    def write(self, data: Any) -> int:
        self.writes.append((self._at, data := bytes(data)))
        self._at += len(data)
        self.size = max(self.size, self._at)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, found = self._at, bytearray(len(buffer))
        for offset, data in self.writes:
            low, high = max(offset, start), min(offset + len(data), start + len(found))
            if low < high:
                found[low - start : high - start] = data[low - offset : high - offset]
        buffer[:] = bytes(found)
        self._at += len(found)
        return len(found)
