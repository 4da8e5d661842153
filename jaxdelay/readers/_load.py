"""`load_connectome`: finds the weights, lengths and labels in one file or several."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import IO, Literal

import numpy as np
from numpy.typing import ArrayLike

from jaxdelay.connectome import (
    Connectome,
    Found,
    Matrix,
    Options,
    Stored,
    Table,
    is_table,
    join,
    labels as names,
    matrices,
    read_table,
    reading,
    stored_lengths,
)
from jaxdelay.readers import _arrays, _columnar, _files, _graphs, _labels, _text, _tvb
from jaxdelay.readers._files import File

_READERS: dict[str, Callable[[IO[bytes], Options], Found]] = {
    ".zip": _tvb.read_members,
    ".npy": _arrays.read_npy,
    ".npz": _arrays.read_npz,
    ".mat": _arrays.read_mat,
    ".graphml": _graphs.read_graphml,
    ".gexf": _graphs.read_gexf,
    ".gml": _graphs.read_gml,
    **dict.fromkeys([".h5", ".hdf5", ".nc"], _arrays.read_hdf5),
    **dict.fromkeys([".xlsx", ".xlsm"], _text.read_excel),
    **dict.fromkeys([".parquet", ".pq", ".feather", ".arrow"], _columnar.read_columnar),
}
# Text goes by many suffixes, so the formats that would be mistaken for it are listed instead.
_UNSUPPORTED = (".json", ".nii", ".ods", ".pickle", ".pkl", ".tar", ".xls", ".xml")
_CHOICES = {
    "transpose": (None, False, True),
    "mirror": (None, False, True),
    "numbering": (None, 0, 1, "names"),
    "repeats": (None, "sum", "mean"),
    "headers": (None, "top", "left", "both", "none"),
    "comments": (None, False, True),
    "decimal": (None, ".", ","),
}


def load_connectome(
    path: File | Table,
    lengths: File | tuple[File, str] | ArrayLike | Matrix | Table | None = None,
    *,
    weights: str | float | None = None,
    labels: File | Iterable[object] | None = None,
    transpose: bool | None = None,
    mirror: bool | None = None,
    missing: float | None = None,
    ends: tuple[str, str] | tuple[int, int] | None = None,
    numbering: Literal[0, 1, "names"] | None = None,
    where: Mapping[str, reading.Condition] | None = None,
    repeats: Literal["sum", "mean"] | None = None,
    headers: Literal["top", "left", "both", "none"] | None = None,
    comments: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    subject: int | None = None,
) -> Connectome:
    """Reads a connectome from a file, a folder, a table of pandas or xarray, or a graph.

    The formats are The Virtual Brain's, matrices and edge lists in text, Excel, Parquet or Feather,
    NumPy, MATLAB, HDF5, Matrix Market, GraphML, GEXF, GML and Pajek. Most files need only `path`
    and `lengths`. Where one is ambiguous, the error names the argument that settles it. No code in
    a file is run.

    Args:
        path: The file or folder that holds the weights, or a table or graph in memory.
        lengths: Tract lengths in mm: the name of a matrix or column in the same file, another
            file, a `(file, name)` pair, a matrix or table, one number for every connection, or
            `"centres"` for straight lines between the regions' centres. By default, whatever
            the file calls lengths; if it has none, there is a warning.
        weights: The name of the matrix or column that holds the weights. For edge lists and
            graphs it may be a number, to give to every edge.
        labels: The names of the regions, a file with one on each line, or the name of a list in
            the same file. For a list of named edges they set which nodes exist, and their order.
        transpose: Whether the matrices are stored as [source, target]. By default they are
            taken as stored, unless a label puts that in doubt. Edge lists, graphs and tables
            whose two axes are named source and target need no `transpose`.
        mirror: Whether weights or lengths that are stored in one direction only, such as one
            triangle of a matrix, hold for both directions.
        missing: The value of empty cells and NaN.
        ends: The source and target columns of an edge list, by name or by position from 0.
        numbering: The first index of an edge list's numbered nodes, or `"names"` if the numbers
            are identifiers rather than indices, there or in a matrix or a graph.
        where: Which rows of an edge list to keep. Each column's name maps to a value, a list of
            values, or a test of one cell: `{"type": "chemical", "count": lambda n: n >= 5}`.
        repeats: Whether to add or average the weights of a pair that stands in several rows.
            Whole numbers are counts, which add up by default.
        headers: Where a table in text has labels, if they could be taken for data or a title.
        comments: Whether a line of text that starts with `#`, `%` or `//` is a comment.
        decimal: The mark that starts a fraction in text, where "1,234" could be read both ways.
        encoding: That of text which is not in UTF-8, UTF-16 or Windows-1252.
        sheet: The name of the sheet in a workbook.
        subject: The position from 0 of one matrix in a stack.
    """
    source = path if is_table(path) else _files.existing(path, "path")
    options = Options(
        weights=weights,
        lengths=lengths if isinstance(lengths, str) or lengths is None else "",
        transpose=transpose,
        mirror=mirror,
        missing=missing,
        ends=ends,
        numbering=numbering,
        where=where,
        repeats=repeats,
        headers=headers,
        comments=comments,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        subject=subject,
    )
    _check(options)
    options = _with_labels(options, labels)
    called = source if isinstance(source, Path) else f"this {type(source).__name__}"
    with _files.naming(called):
        found = _read(source, options)
        stored, measured = found.matrices["weights"], found.matrices.get("lengths")
        straight = measured is None and options.lengths in ("centres", "centers")
        sought = {
            "labels": options.label_list not in found.names and options.label_list,
            "lengths": measured is None and not straight and options.lengths,
        }
        for argument, name in sought.items():
            if name and not (argument == "lengths" and Path(name).expanduser().exists()):
                raise FileNotFoundError(
                    f"`{argument}` is {name!r}, which is neither a file nor one of "
                    f"{list(found.names)}. Check its spelling."
                )
        if not stored.listed and (where or repeats):
            raise ValueError(
                "it holds a matrix. Leave out `where` and `repeats`, which are for edges."
            )
        if apart := measured is None and lengths is not None and not straight:
            measured = _lengths_elsewhere(lengths, options)
        matrix, joined, regions = join(stored, measured, options, apart)
        if straight:
            joined = _distances(found.centres, matrix)
        connectome = Connectome(
            matrix, lengths if joined is None else joined, regions, found.centres
        )

    if connectome.lengths is None:
        centres = "" if found.centres is None else "'centres' for straight lines, "
        warnings.warn(
            f"The connectome in {called} cannot be simulated yet: {found.no_lengths}. Pass "
            f"`lengths=`: {centres}a file, a matrix, or one number (0.0 for no delays).",
            stacklevel=2,
        )
    return connectome


def _read(source: Path | Table, options: Options) -> Found:
    if not isinstance(source, Path):
        return read_table(source, options)
    if source.is_dir():
        return _tvb.read_members(source, options)
    if (suffix := _files.format_of(source.name)) in _UNSUPPORTED:
        raise ValueError(
            f"{suffix} files are not supported. Save it as CSV or one of {list(_READERS)}, "
            "or read it yourself and pass its matrices to `Connectome`."
        )
    if options.role == "weights" and suffix not in _READERS and (options.sheet or options.subject):
        raise ValueError("it is text, with one table. Leave out `sheet` and `subject`.")
    _files.check_bytes(source.stat().st_size, streamed=True)
    with _files.opened(source) as file:
        return _READERS.get(suffix, _text.read_text)(file, options)


def _lengths_elsewhere(lengths: object, options: Options) -> Stored | None:
    match lengths:
        case (file, str(name)) if isinstance(lengths, tuple):
            options = options.for_lengths(name)
        case str() | os.PathLike() as file:
            options = options.for_lengths()
        case _:
            return stored_lengths(lengths, options)
    with _files.naming(path := _files.existing(file, "lengths")):
        return _read(path, options).matrices["lengths"]


def _distances(centres: np.ndarray | None, weights: Matrix) -> Matrix:
    if centres is None:
        raise ValueError("it has no centres to measure between. Pass other `lengths`.")
    rows, columns = matrices.positions(weights)
    squares = sum((axis[rows] - axis[columns]) ** 2 for axis in centres.astype(float).T)
    return matrices.with_stored(weights, np.sqrt(squares))


def _with_labels(options: Options, labels: File | Iterable[object] | None) -> Options:
    if labels is None or (isinstance(labels, str) and not Path(labels).expanduser().is_file()):
        return dataclasses.replace(options, label_list=labels)
    if isinstance(labels, str | os.PathLike):
        with _files.naming(path := _files.existing(labels, "labels")):
            labels = _labels.read_labels(_files.read_bytes(path), options)
    if not (listed := names.as_names(labels)):
        raise ValueError("`labels` is empty. Pass a name for each region.")
    return dataclasses.replace(options, labels=listed)


def _check(options: Options) -> None:
    """Refuses a value that no file could make sense of."""
    for name, allowed in _CHOICES.items():
        if (value := getattr(options, name)) not in allowed:
            raise ValueError(f"`{name}` is {value!r}. Choose one of {allowed}.")
    if not isinstance(options.weights, str | Real | None):
        raise ValueError("`weights` must name a matrix or a column in the file, or be a number.")
    for name, kind, example in [
        ("missing", Real, 0.0),
        ("subject", Integral, 0),
        ("sheet", str, "Sheet1"),
        ("where", Mapping, {"type": "chemical"}),
    ]:
        if not ((value := getattr(options, name)) is None or isinstance(value, kind)):
            raise ValueError(f"`{name}` is {value!r}. Pass a value such as {example!r}.")
    try:
        "".encode(options.encoding or "utf-8")
    except (LookupError, TypeError):
        raise ValueError(
            f"`encoding` is {options.encoding!r}. Pass one such as 'cp1252'."
        ) from None
    match options.ends:
        case None:
            pass
        case (str(source), str(target)) if source != target:
            pass
        case (int(first), int(second)) if first != second and min(first, second) >= 0:
            pass
        case other:
            raise ValueError(
                f"`ends` is {other!r}. Pass two different columns, the source and then the "
                "target, both by name or both by position from 0."
            )
