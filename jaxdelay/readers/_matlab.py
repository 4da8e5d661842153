"""MATLAB files: version 7.3, which is HDF5, and the versions before it."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from jaxdelay.readers import _files
from jaxdelay.readers._arrays import from_arrays
from jaxdelay.readers._contents import Contents, Options

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HEADER_BYTES = 128
_COMPRESSED = 15
_MAX_DEPTH = 8


def read_mat(data: bytes, options: Options) -> Contents:
    hdf5 = _HDF5_SIGNATURE in (data[:8], data[512:520])
    variables = _read_hdf5(data) if hdf5 else _read_classic(data)
    arrays = {name: array for item in variables.items() for name, array in _flatten(*item)}
    with _files.parsing("a MATLAB file"):
        for array in filter(scipy.sparse.issparse, arrays.values()):
            if array.format == "csc":
                array.check_format(full_check=True)
    return from_arrays(arrays)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays in a variable, named as in MATLAB: `data.weights`, `subjects{2}`."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel(order="F").tolist()
    if isinstance(value, dict):
        for field, item in value.items():
            yield from _flatten(f"{name}.{field}", item)
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        yield name, np.array(value, dtype=str)
    elif isinstance(value, list):
        for number, item in enumerate(value, start=1):
            yield from _flatten(f"{name}{{{number}}}", item)
    elif isinstance(value, np.ndarray) or scipy.sparse.issparse(value):
        yield name, value


def _read_classic(data: bytes) -> dict[str, Any]:
    from scipy.io import loadmat

    with _files.parsing("a MATLAB file"):
        size = _unpacked_size(data)
    _files.check_bytes(size)
    with _files.parsing("a MATLAB file"):
        variables = loadmat(io.BytesIO(data), simplify_cells=True)
    return {name: value for name, value in variables.items() if not name.startswith("__")}


def _unpacked_size(data: bytes) -> int:
    """Adds up the compressed variables, each of which states its size in its first bytes."""
    order = {b"IM": "<", b"MI": ">"}.get(data[_HEADER_BYTES - 2 : _HEADER_BYTES])
    size, position = 0, _HEADER_BYTES
    while order and position + 8 <= len(data):
        kind, length = struct.unpack_from(order + "II", data, position)
        position += 8
        if kind == _COMPRESSED:
            tag = zlib.decompressobj().decompress(data[position : position + 1024], 8)
            size += struct.unpack(order + "II", tag)[1]
        position += length
    return size


def _read_hdf5(data: bytes) -> dict[str, Any]:
    import h5py

    sizes: list[int] = []
    with _files.parsing("a MATLAB 7.3 file"):
        file = h5py.File(io.BytesIO(data), "r")
        file.visititems(lambda name, item: sizes.append(getattr(item, "nbytes", 0)))
    with file:
        _files.check_bytes(sum(sizes))
        with _files.parsing("a MATLAB 7.3 file"):
            return _decode(file, 0)


def _decode(item: Any, depth: int) -> Any:
    """An HDF5 object in the form that SciPy gives to the variables of older files."""
    import h5py

    if depth > _MAX_DEPTH or item.attrs.get("MATLAB_empty"):
        return None
    if isinstance(item, h5py.Group):
        # Links, like the external storage below, would read other files than the one named.
        fields = {
            name: _decode(item[name], depth + 1)
            for name in item
            if not name.startswith("#") and isinstance(item.get(name, getlink=True), h5py.HardLink)
        }
        if "MATLAB_sparse" not in item.attrs:
            return fields
        parts = fields.get("data", []), fields.get("ir", np.zeros(0, int)), fields["jc"]
        values, rows, starts = map(np.ravel, parts)
        shape = int(item.attrs["MATLAB_sparse"]), starts.size - 1
        return scipy.sparse.csc_array((values, rows.astype(int), starts.astype(int)), shape=shape)
    if item.external or item.is_virtual:
        return None
    stored = np.asarray(item[()])
    if h5py.check_ref_dtype(item.dtype):
        return [_decode(item.file[reference], depth + 1) for reference in stored.ravel()]
    # MATLAB writes column by column, so HDF5 shows its axes in reverse.
    array = stored.T
    if item.attrs.get("MATLAB_class") in (b"char", "char"):
        texts = [row.astype("<u2").tobytes().decode("utf-16-le") for row in np.atleast_2d(array)]
        return texts[0] if len(texts) == 1 else texts
    return array
