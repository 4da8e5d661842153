"""`load_connectome`: finds the weights, lengths and labels in one file or several."""

import dataclasses
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from jaxdelay.connectome import Connectome, _matrices as matrices
from jaxdelay.readers import _assemble, _contents, _formats
from jaxdelay.readers._arguments import check_options, existing, given_labels
from jaxdelay.readers._contents import Contents, Labels, Options, Stored


def load_connectome(
    path: str | os.PathLike[str],
    lengths: Any = None,
    *,
    weights: str | float | None = None,
    labels: str | os.PathLike[str] | Iterable[object] | None = None,
    transpose: bool = False,
    mirror: bool | None = None,
    missing: float | None = None,
    ends: tuple[str, str] | tuple[int, int] | None = None,
    numbering: Literal[0, 1, "names"] | None = None,
    decimal: Literal[".", ","] | None = None,
) -> Connectome:
    """Reads a connectome from a file or a folder.

    The formats are The Virtual Brain's zip files and folders, matrices and edge lists in text,
    `.npy`, `.npz`, `.mat`, `.graphml` and `.gexf`. Most files need only `path` and `lengths`.
    Where one is ambiguous, the error names the argument that settles it. No code in a file is
    run, and a file of more than 256 MiB unpacked or a million nodes is refused.

    Args:
        path: The file or folder that holds the weights.
        lengths: Tract lengths in mm: the name of a matrix or column in the same file, another
            file, a `(file, name)` pair, a matrix, one number for every connection, or
            `"centres"` for straight lines between the regions' centres. By default, whatever
            the file calls lengths; if it has none, there is a warning.
        weights: The name of the matrix or column that holds the weights. For edge lists and
            graphs it may be a number, to give to every edge.
        labels: The names of the regions, a file with one on each line, or the name of a list in
            the same file. For a list of named edges they set which nodes exist, and their order.
        transpose: Whether the matrices are stored as [source, target]. Edge lists and graphs
            name both ends, and are never transposed.
        mirror: Whether weights or lengths that are stored in one direction only, such as one
            triangle of a matrix, hold for both directions.
        missing: The value of empty cells and NaN.
        ends: The source and target columns of an edge list, by name or by position from 0.
        numbering: The first index of an edge list's numbered nodes, or `"names"` if the numbers
            are identifiers rather than indices.
        decimal: The mark that starts a fraction in text, where "1,234" could be read both ways.
    """
    path = existing(path, "path")
    options = Options(weights, given_labels(labels), missing, ends, numbering, decimal)
    check_options(options, transpose=transpose, mirror=mirror)
    with _formats.naming(path):
        contents = _formats.read(path, options)
        if isinstance(labels, str) and options.labels is None:
            options = dataclasses.replace(options, labels=_stored_labels(contents, labels))
        name = contents.weights or _contents.choose_weights(contents, weights)
        stored = _labelled(contents, contents.get(name, "weights"), options)
        stored = _renamed(stored, options.labels)
        if lengths is None:
            lengths = _contents.choose_lengths(contents, name)
        measured = _stored_lengths(lengths, contents, options)
        if transpose and stored.listed and (measured is None or measured.listed):
            raise ValueError(
                "it lists edges, whose direction is known. Leave out `transpose`; "
                "`ends=` says which column of a table is the source."
            )
        matrix, lengths_matrix = _assemble.join(stored, measured, options, transpose, mirror)
        names = options.labels or _assemble.best_labels(stored, measured)
        connectome = Connectome(matrix, lengths_matrix, names, contents.centres)
        if measured is None and lengths is not None:
            if isinstance(lengths, str):
                lengths = _assemble.distances(connectome.centres, connectome.weights)
            connectome = dataclasses.replace(connectome, lengths=lengths)

    if mirror is None and stored.listed and not stored.directed and _assemble.is_one_way(matrix):
        warnings.warn(
            f"No edge in {path} has a reverse. Each was taken to run from its first column to its "
            "second; pass `mirror=False` to confirm that, or `mirror=True` if they run both ways.",
            stacklevel=2,
        )
    if connectome.lengths is None:
        centres = "" if contents.centres is None else "'centres' for straight lines, "
        warnings.warn(
            f"The connectome in {path} cannot be simulated yet: {contents.no_lengths}. Pass "
            f"`lengths=`: {centres}a file, a matrix, or one number (0.0 for no delays).",
            stacklevel=2,
        )
    return connectome


def _labelled(contents: Contents, stored: Stored, options: Options) -> Stored:
    """Adds the labels that the file keeps beside a matrix."""
    if stored.labels is not None:
        return stored
    try:
        labels = _contents.choose_labels(contents, stored.values.shape[0])
    except ValueError:
        if options.labels is None:
            raise
        labels = None
    return dataclasses.replace(stored, labels=labels)


def _renamed(stored: Stored, labels: Labels | None) -> Stored:
    """Checks the user's labels. The file's own stay, for matching the lengths against."""
    if labels is None:
        return stored
    size = stored.values.shape[0]
    if len(labels) != size:
        raise ValueError(f"it has {size} regions, but `labels` has {len(labels)}. Name each once.")
    if stored.labels and stored.labels != labels and sorted(stored.labels) == sorted(labels):
        raise ValueError(
            "`labels` has the file's own names in another order, and would rename the regions. "
            "Leave it out, and reorder them with `select(labels)`."
        )
    return dataclasses.replace(stored, labels=stored.labels or labels)


def _stored_lengths(lengths: Any, contents: Contents, options: Options) -> Stored | None:
    """The matrix that `lengths` stands for, or None for one number, the centres or nothing."""
    if isinstance(lengths, str) and lengths in contents.names:
        return contents.get(lengths, "lengths")
    if lengths is None or (isinstance(lengths, str) and lengths in ("centres", "centers")):
        return None
    if isinstance(lengths, str) and not Path(lengths).expanduser().exists():
        raise FileNotFoundError(
            f"`lengths` is {lengths!r}, which is neither a file nor one of "
            f"{list(contents.names)}. Check its spelling."
        )
    if isinstance(lengths, str | os.PathLike):
        return _read_lengths(lengths, None, options)
    if isinstance(lengths, tuple) and len(lengths) == 2 and isinstance(lengths[1], str):
        return _read_lengths(lengths[0], lengths[1], options)
    matrix = matrices.as_floats(lengths, "lengths")
    if matrix.ndim == 0:
        return None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"`lengths` has shape {matrix.shape}. Pass a square matrix or a number.")
    return Stored(matrix)


def _read_lengths(file: Any, name: str | None, options: Options) -> Stored:
    path = existing(file, "lengths")
    with _formats.naming(path):
        contents = _formats.read(path, dataclasses.replace(options, weights=None))
        names = list(contents.names)
        if name is None:
            named = [name for name in names if _contents.role_of(name) == "lengths"] or names
            name = named[0] if len(named) == 1 and named[0] != contents.weights else None
        if name is None or name not in names:
            raise ValueError(
                f"it is not clear which of {names} holds the lengths. Pass `lengths=(file, name)`."
            )
        stored = _labelled(contents, contents.get(name, "lengths"), options)
        return dataclasses.replace(stored, apart=True)


def _stored_labels(contents: Contents, name: str) -> Labels:
    if name not in contents.texts:
        raise FileNotFoundError(
            f"`labels` is {name!r}, which is neither a file nor one of the lists of names, "
            f"{list(contents.texts)}. Check its spelling."
        )
    return contents.texts[name]
