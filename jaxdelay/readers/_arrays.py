"""NumPy files, and the sorting of named arrays into matrices, labels and centres."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from jaxdelay.readers import _files
from jaxdelay.readers._contents import Contents, Options, Stored, plain, role_of


def read_npy(data: bytes, options: Options) -> Contents:
    array = _array(data)
    if array is None:
        raise ValueError(_pickled("it"))
    return from_arrays({"matrix": array})


def read_npz(data: bytes, options: Options) -> Contents:
    archive = _files.open_zip(data)
    members = {
        name.removesuffix(".npy"): _array(_files.read_member(archive, name))
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    arrays = {name: array for name, array in members.items() if array is not None}
    for name in members.keys() - arrays.keys():
        needed = role_of(name) or ("label" in plain(name) and options.labels is None)
        if needed or name == options.weights or not arrays:
            raise ValueError(_pickled(f"its {name!r}"))
    if {"format", "shape", "data"} <= arrays.keys():
        _files.check_nodes(int(arrays["shape"].max(initial=0)))
        with _files.parsing("a SciPy sparse matrix"):
            matrix = scipy.sparse.load_npz(io.BytesIO(data))
            if matrix.format in ("csr", "csc", "bsr"):
                matrix.check_format(full_check=True)
        return from_arrays({"matrix": matrix})
    return from_arrays(arrays)


def from_arrays(arrays: Mapping[str, Any]) -> Contents:
    """Sorts dense arrays, sparse matrices and arrays of text by what they can be used for."""
    matrices, texts, centres = {}, {}, None
    for name, array in arrays.items():
        shape = array.shape
        if array.dtype.kind in "US":
            texts[name] = tuple(_text(value) for value in array.ravel().tolist())
        elif array.dtype.kind not in "biufc" or len(shape) != 2:
            continue
        elif plain(name) in ("centres", "centers") and shape[1] == 3:
            centres = array
        # MATLAB stores a lone number as a 1 by 1 matrix.
        elif shape[0] == shape[1] and (shape[0] > 1 or len(arrays) == 1):
            _files.check_nodes(shape[0])
            matrices[name] = array
    if not matrices:
        shapes = {name: array.shape for name, array in arrays.items()}
        raise ValueError(
            f"it holds no square matrix of numbers, only {shapes}. "
            "Take the matrix out yourself and pass it to `Connectome`."
        )
    return Contents(
        list(matrices), lambda name, role: Stored(matrices[str(name)]), texts=texts, centres=centres
    )


def _array(data: bytes) -> np.ndarray | None:
    """The array in an .npy file, or None if it is made of pickled objects."""
    with _files.parsing("a NumPy array"):
        file = io.BytesIO(data)
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        return None
    _files.check_bytes(int(np.prod(shape, dtype=object)) * max(dtype.itemsize, 1))
    with _files.parsing("a NumPy array"):
        return np.load(io.BytesIO(data), allow_pickle=False)


def _text(value: str | bytes) -> str:
    return (_files.decode(value) if isinstance(value, bytes) else value).strip()


def _pickled(what: str) -> str:
    return (
        f"{what} is made of pickled Python objects, and reading those could run code. "
        "Save it again with `dtype=float` or `dtype=str`; names can also be passed as `labels=`."
    )
