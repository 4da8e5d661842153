"""Files of named arrays: NumPy, MATLAB and HDF5."""

import dataclasses
import io
import re
import struct
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

import numpy as np
import scipy

from jaxdelay.connectome import (
    Found,
    Matrix,
    Names,
    Options,
    Stored,
    as_name,
    is_sparse,
    labelled,
    reading,
)
from jaxdelay.readers import _files, _hdf5
from jaxdelay.readers._hdf5 import Axis

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MATLAB_HEADER_BYTES = 128
_MATLAB_COMPRESSED = 15


def read_npy(file: IO[bytes], options: Options) -> Found:
    if (array := npy_array(_files.read_all(file))) is None:
        raise _pickled("it")
    return _from_arrays({"matrix": array}, options)


def read_npz(file: IO[bytes], options: Options) -> Found:
    archive, arrays = _files.open_zip(file), {}
    for member in (name for name in archive.namelist() if name.endswith(".npy")):
        with _files.parsing("a zip archive"):
            name, data = member.removesuffix(".npy"), archive.read(member)
        labelling = "label" in name.lower() and options.labels is None
        if (array := npy_array(data)) is not None:
            arrays[name] = array
        elif reading.role_of(name) or labelling or name in (options.weights, "arr_0"):
            raise _pickled(f"its {name!r}")
    if {"format", "shape", "data"} <= arrays.keys():
        reading.check_nodes(int(arrays["shape"].max(initial=0)))
        file.seek(0)
        with _files.parsing("a SciPy sparse matrix"):
            arrays = {"matrix": scipy.sparse.load_npz(file)}
    return _from_arrays(arrays, options)


def npy_array(data: bytes) -> np.ndarray | None:
    """The array in an .npy file, or None if its header line says that it holds pickled objects."""
    if b"'|O'" in data[10:].partition(b"\n")[0]:
        return None
    with _files.parsing("a NumPy array"):
        array = np.load(io.BytesIO(data), allow_pickle=False)
        _files.check_bytes(array.size)
    return array


def _pickled(what: str) -> ValueError:
    return ValueError(
        f"{what} is made of pickled Python objects, and reading those could run code. "
        "Save it again with `dtype=float` or `dtype=str`; names can also be passed as `labels=`."
    )


def read_hdf5(file: IO[bytes], options: Options) -> Found:
    with _hdf5.datasets(file) as sets, _files.parsing("an HDF5 file"):
        arrays = {
            name: reading.in_mm(_hdf5.values(item), name, item.attrs.get("units", ""), options)
            for name, item in sets.items()
        }
        axes = {name: _hdf5.axes(item) for name, item in sets.items() if item.ndim in (2, 3)}
    return _from_arrays(arrays, options, axes)


def read_mat(file: IO[bytes], options: Options) -> Found:
    return _from_arrays(mat_arrays(_files.read_all(file), options.encoding), options)


def mat_arrays(data: bytes, encoding: str | None = None) -> dict[str, Matrix]:
    if _HDF5_SIGNATURE in (data[:8], data[512:520]):
        import pymatreader

        with (
            _hdf5.datasets(io.BytesIO(data)),
            tempfile.TemporaryDirectory() as folder,
            _files.parsing("a MATLAB 7.3 file"),
        ):
            # pymatreader takes only a path, and wants the version that MATLAB's header states.
            header = b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM"
            body = data if data.startswith(_HDF5_SIGNATURE) else data[512:]
            (path := Path(folder, "unpacked.mat")).write_bytes(header.ljust(512, b"\0") + body)
            variables = dict(sorted(pymatreader.read_mat(path).items()))
    else:
        with _files.parsing("a MATLAB file"):
            size = _unpacked_size(data)
        _files.check_bytes(size)
        with _files.parsing("a MATLAB file"):
            variables = scipy.io.loadmat(io.BytesIO(data), simplify_cells=True, spmatrix=False)
    # DSI Studio keeps its labels as the bytes of one text, with a line for each.
    name = variables.get("name")
    if isinstance(name, np.ndarray) and name.dtype.kind in "iu" and name.ndim == 1:
        name = _files.decode(name.astype(np.uint8).tobytes().rstrip(b"\0"), encoding)
    if isinstance(name, str):
        variables["name"] = name.strip("\0\n").splitlines()
    return dict(x for item in variables.items() for x in _flatten(*item))


def _flatten(name: str, value: object) -> Iterator[tuple[str, Matrix]]:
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
    elif isinstance(value, np.ndarray) or is_sparse(value):
        yield name, value


def _unpacked_size(data: bytes) -> int:
    """Adds up the compressed variables, each of which states its size in its first bytes."""
    order = {b"IM": "<", b"MI": ">"}.get(data[_MATLAB_HEADER_BYTES - 2 : _MATLAB_HEADER_BYTES])
    size, position = 0, _MATLAB_HEADER_BYTES
    while order and position + 8 <= len(data):
        kind, length = struct.unpack_from(order + "II", data, position)
        position += 8
        if kind == _MATLAB_COMPRESSED:
            tag = zlib.decompressobj().decompress(data[position : position + 1024], 8)
            size += struct.unpack(order + "II", tag)[1]
        position += length
    return size


def _from_arrays(
    arrays: Mapping[str, Matrix], options: Options, axes: Mapping[str, list[Axis]] | None = None
) -> Found:
    """Sorts the arrays into matrices, labels and centres, and takes those that are asked for."""
    matrices, texts, places = {}, {}, {}
    for name, array in arrays.items():
        shape = array.shape
        if array.dtype.kind in "US":
            texts[name] = tuple(_text(value, options) for value in array.ravel().tolist())
        elif array.dtype.kind not in "biufc" or len(shape) not in (2, 3):
            continue
        elif reading.plain(name) in ("centres", "centers") and shape[1:] == (3,):
            places[name] = array
        # A lone number may be stored as a 1 by 1 matrix.
        elif shape[1] in (shape[0], *shape[2:]) and (shape[1] > 1 or len(arrays) == 1):
            matrices[name] = array
    if not matrices:
        shapes = {name: array.shape for name, array in arrays.items()}
        raise ValueError(
            f"it holds no square matrix of numbers, only {shapes}. "
            "Take the matrix out yourself and pass it to `Connectome`."
        )
    # The matrix that is wanted is chosen first, since it decides which structs belong to it.
    alone = dataclasses.replace(options, lengths=options.lengths or "")
    wanted = reading.choose(list(matrices), alone if options.role == "weights" else options)
    rivals = [_path(name) for name in matrices if reading.role_of(name) != "lengths"]
    names = [*matrices, *texts]
    for name in arrays.keys() - {options.lengths, options.label_list}:
        if _is_foreign(_path(name), _path(wanted[options.role]), rivals):
            for group in (matrices, texts, places):
                group.pop(name, None)
    found = {}
    for role, name in reading.choose(list(matrices), options).items():
        matrix = _one_matrix(name, matrices[name], role == "weights", options.subject)
        found[role] = Stored(matrix, _labels(texts, matrix.shape[0], options))
        if axes:
            stacked_last = len(set(matrices[name].shape[-2:])) > 1
            rows, columns = axes[name][:2] if stacked_last else axes[name][-2:]
            found[role] = _on_axes(found[role], rows, columns, options)
    return Found(found, names, next(reversed(places.values()), None))


def _on_axes(stored: Stored, rows: Axis, columns: Axis, options: Options) -> Stored:
    """The matrix as the names and labels of its axes place it."""
    if not any((*rows, *columns)):
        return stored
    known = rows.labels or columns.labels or stored.labels or range(stored.values.shape[0])
    down, across = (
        tuple(_text(x, options) for x in axis.labels or known) for axis in (rows, columns)
    )
    return labelled(stored.values, down, across, (rows.name, columns.name), options)


def _path(name: str) -> list[str]:
    return re.split("[./]", name)


def _is_foreign(path: list[str], wanted: list[str], rivals: list[list[str]]) -> bool:
    """Whether an array goes with another matrix than the wanted one, by the structs it is in."""
    structs = [path[:i] for i in range(1, len(path)) if path[:i] != wanted[:i]]
    namesake = path[:-1] != wanted[:-1] and [*path[:-1], wanted[-1]] in rivals
    return namesake or any(rival[: len(s)] == s for s in structs for rival in rivals)


def _one_matrix(name: str, array: Matrix, weights: bool, subject: int | None) -> Matrix:
    shape = array.shape
    reading.check_nodes(shape[1])
    if getattr(array, "format", None) in ("csr", "csc", "bsr"):
        with _files.parsing("a sparse matrix"):
            array.check_format(full_check=True)  # type: ignore[union-attr]
    if len(shape) == 2 and (subject is None or not weights):
        return array
    if len(set(shape)) == 1:
        raise ValueError(
            f"its {name!r} has shape {shape}, so `subject` has no clear axis to choose from. "
            "Leave it out for one matrix; take one out of a stack yourself, for `Connectome`."
        )
    stack = array if shape[1] == shape[2] else np.moveaxis(array, 2, 0)
    if (index := 0 if subject is None and len(stack) == 1 else subject) not in range(len(stack)):
        raise ValueError(
            f"its {name!r} is a stack of {len(stack)} matrices, {shape}. "
            "Choose one by its position from 0, as in `subject=0`."
        )
    return stack[index]


def _labels(texts: Mapping[str, Names], size: int, options: Options) -> Names | None:
    if options.label_list and options.label_list in texts:
        if len(chosen := texts[options.label_list]) != size:
            raise ValueError(f"it has {size} regions, but `labels` has {len(chosen)}.")
        return chosen
    fitting = {
        name: names
        for name, names in texts.items()
        if len(names) == size and re.search("label|name|region|roi|area|node", reading.plain(name))
    }
    if len(set(fitting.values())) < 2:
        return next(iter(fitting.values()), None)
    if options.labels is None and options.role == "weights":
        raise ValueError(
            f"it holds several lists of names, {list(fitting)}. "
            f"Choose one, as in `labels={next(iter(fitting))!r}`."
        )
    return None


def _text(value: object, options: Options) -> str:
    return as_name(_files.decode(value, options.encoding) if isinstance(value, bytes) else value)
