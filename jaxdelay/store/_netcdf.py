"""Writes labelled arrays that need not fit in memory, as a netCDF-4 file that xarray opens."""

import io
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, final

import numpy as np

from jaxdelay._base import replacing
from jaxdelay.store import _document as document

if TYPE_CHECKING:
    import h5netcdf

# By name, the labels along that dimension, or `(dimension, labels, attributes)`.
Coordinates = dict[str, np.ndarray | tuple[str, np.ndarray, dict[str, str]]]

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


def check_variables(variables: Sequence[Variable], coords: Coordinates) -> None:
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


def write(
    path: Path,
    variables: Sequence[Variable],
    coords: Coordinates,
    pieces: Iterable[Sequence[np.ndarray]],
    note: document.Document,
) -> None:
    """Replaces `path` in one step. xarray's `to_netcdf` would need all the values in memory.

    Args:
        pieces: Each has the next entries of every variable, in C order, or is empty.
        note: What the library itself needs to know about the file.
    """
    import h5netcdf
    import h5py

    labels = {name: x if isinstance(x, tuple) else (name, x, {}) for name, x in coords.items()}
    along = {name: dim for name, (dim, _, _) in labels.items()}
    along |= {item.name: next(iter(item.sizes)) for item in variables if item.is_coordinate}
    with replacing(path) as draft, _Guarded(os.dup(draft.fileno()), "r+") as stream:
        with h5netcdf.File(stream, "w", libver=document.HDF5_VERSION) as file:
            for name, (dim, values, attrs) in labels.items():
                values = np.asarray(values)
                label = Variable(name, {dim: len(values)}, values.dtype, attrs, is_coordinate=True)
                _fill(_create(file, label, along), (), 0, values)
            targets = [_create(file, item, along) for item in variables]
            filled = [0] * len(variables)
            for piece in pieces:
                stream.check()
                for index, array in enumerate(piece):
                    if filled[index] + array.size <= math.prod(variables[index].shape):
                        _fill(targets[index], (), filled[index], array.ravel())
                    filled[index] += array.size
        stream.check()
        if filled != [math.prod(item.shape) for item in variables]:
            raise ValueError(
                f"The pieces of {path} do not add up to its results. Were two processes writing "
                "them at once? Delete them, and give each process its own `store`."
            )
        with h5py.File(stream, "r+", libver=document.HDF5_VERSION) as file:
            document.add(file, note)
        stream.check()


def read(path: Path, name: str) -> np.ndarray:
    """An array from the file. A large one stays on the disk, and is read-only."""
    import h5py

    with path.open("rb") as stream, h5py.File(stream, "r") as file:
        dataset = file[_stored(name)]
        dtype = np.dtype(bool if dataset.attrs.get("dtype") in ("bool", b"bool") else dataset.dtype)
        if dataset.nbytes <= _READ_BYTES or (offset := dataset.id.get_offset()) is None:
            return dataset[()].view(dtype)
        return np.memmap(path, dtype, "r", offset, dataset.shape)


@final
class _Guarded(io.FileIO):
    """Hides a failed write from HDF5, which would crash the process, until `check` raises it."""

    _error: OSError | None = None

    def write(self, data: bytes) -> int:  # type: ignore[override]
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = error
            return 0

    def check(self) -> None:
        if self._error is not None:
            raise self._error


def _stored(name: str) -> str:
    """HDF5 would take the slash in the names of a system's parts for a folder."""
    return name.replace("/", ".")


def _create(file: "h5netcdf.File", item: Variable, along: Mapping[str, str]) -> "h5netcdf.Variable":
    """An empty variable, which lists the coordinates that lie `along` its dimensions."""
    import h5py

    for dim, size in item.sizes.items():
        if _stored(dim) not in file.dimensions:
            file.dimensions[_stored(dim)] = size
    attrs, dtype = dict(item.attrs), item.dtype
    # netCDF lists these with spaces between them, so a name with one cannot be listed.
    listed = [n for n, dim in along.items() if dim in item.sizes and dim != n and " " not in n]
    if listed and not item.is_coordinate:
        attrs["coordinates"] = " ".join(map(_stored, listed))
    if dtype.kind == "b":  # netCDF has no booleans. xarray stores them as bytes, with a mark.
        attrs["dtype"], dtype = "bool", np.dtype(np.int8)
    elif dtype.kind in "UO":
        dtype = h5py.string_dtype()
    variable = file.create_variable(_stored(item.name), tuple(map(_stored, item.sizes)), dtype)
    variable.attrs.update(attrs)
    return variable


def _fill(
    target: "h5netcdf.Variable", index: tuple[int, ...], start: int, flat: np.ndarray
) -> None:
    """Writes `flat` into `target[index]` from entry `start` on, in as few blocks as can be."""
    shape = target.shape[len(index) + 1 :]
    row = math.prod(shape)
    while flat.size:
        at, within = divmod(start, row)
        if within == 0 and (rows := flat.size // row):
            count = rows * row
            block = flat[:count].reshape(rows, *shape).astype(target.dtype, copy=False)
            target[(*index, slice(at, at + rows))] = block
        else:
            count = min(row - within, flat.size)
            _fill(target, (*index, at), within, flat[:count])
        start, flat = start + count, flat[count:]
