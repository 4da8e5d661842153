"""The Virtual Brain's zip files, and folders with the same members."""

import posixpath
from collections.abc import Callable
from pathlib import Path

import numpy as np

from jaxdelay.readers import _cells, _files, _labels
from jaxdelay.readers._contents import Contents, Labels, Options, Role, Stored, plain, role_of
from jaxdelay.readers._text_matrix import NotSquareError, read_matrix


def read_zip(data: bytes, options: Options) -> Contents:
    archive = _files.open_zip(data)
    return _read(archive.namelist(), lambda name: _files.read_member(archive, name), options)


def read_folder(folder: Path, options: Options) -> Contents:
    paths = sorted([*folder.glob("*"), *folder.glob("*/*")])
    names = [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
    return _read(names, lambda name: _files.read_bytes(folder / name), options)


def _read(members: list[str], read: Callable[[str], bytes], options: Options) -> Contents:
    members = [
        name
        for name in members
        if _files.format_of(name) in (".txt", ".csv", ".tsv")
        and "__MACOSX" not in name
        and not posixpath.basename(name).startswith(".")
    ]
    weights = _weights_member(members, options.weights)
    beside = [name for name in members if posixpath.dirname(name) == posixpath.dirname(weights)]
    empty = [name for name in beside if role_of(name) == "lengths" and not read(name).strip()]

    labels, centres = None, None
    found = [name for name in beside if plain(name).endswith(("centres", "centers"))]
    found = [name for name in found if plain(name) in ("centres", "centers")] or found
    if len(found) > 1:
        raise ValueError(f"it holds several lists of centres, {found}. Keep one of them.")
    if found and (data := read(found[0])).strip():
        try:
            labels, centres = _centres(_files.decode(data), options)
        except ValueError as error:
            raise ValueError(f"in {found[0]}, {error}") from error

    def get(name: str | float, role: Role) -> Stored:
        try:
            matrix = read_matrix(_cells.split(_files.decode(read(str(name)))), options)
        except NotSquareError as error:
            raise ValueError(f"in {name}, {error}. Give each region a row and a column.") from None
        except ValueError as error:
            raise ValueError(f"in {name}, {error}") from error
        size = matrix.values.shape[0]
        if labels is None:
            return matrix
        if len(labels) != size:
            raise ValueError(
                f"{name} has {size} regions, but {found[0]} has {len(labels)}. Make them agree."
            )
        return _in_order_of(labels, matrix, f"{name} and {found[0]}", options)

    return Contents(
        [name for name in beside if name not in empty],
        get,
        centres=centres,
        no_lengths=f"its {empty[0]} is empty" if empty else "it has no tract_lengths.txt",
        weights=weights,
    )


def _weights_member(members: list[str], wanted: str | float | None) -> str:
    if wanted is None:
        found = [name for name in members if role_of(name) == "weights"]
        found = found or [name for name in members if "weights" in plain(name)]
    else:
        found = [name for name in members if name == wanted]
    if len(found) != 1:
        cause = "several sets of weights" if found else f"no {wanted or 'weights.txt'}"
        choice = found or members
        remedy = f"Choose `weights` from {choice[:20]}." if choice else "It has no text files."
        raise ValueError(f"it holds {cause}. {remedy}")
    return found[0]


def _centres(text: str, options: Options) -> tuple[Labels, np.ndarray]:
    """Reads rows of label, x, y and z, ignoring further columns and any header."""
    table = _cells.split(text)
    start = next((i for i, row in enumerate(table.rows) if _position(row.cells)), 0)
    labels, cells, lines = [], [], []
    for row in table.rows[start:]:
        first = _position(row.cells)
        if first is None:
            raise ValueError(f"line {row.line} is not a label followed by x, y and z. Correct it.")
        labels.append(" ".join(row.cells[:first]))
        cells += row.cells[first : first + 3]
        lines += [row.line] * 3
    decimal = options.decimal or _cells.decimal_mark(cells, table.separator)
    return tuple(labels), _cells.to_numbers(cells, lines, decimal).reshape(-1, 3)


def _position(cells: list[str]) -> int | None:
    """Where x stands, after a label of one word or more."""
    starts = range(1, len(cells) - 2)
    return next((i for i in starts if all(map(_cells.is_number, cells[i : i + 3]))), None)


def _in_order_of(labels: Labels, matrix: Stored, files: str, options: Options) -> Stored:
    if matrix.labels is None or _labels.only_counts(matrix.labels):
        return Stored(matrix.values, labels)
    if (order := _labels.matching(matrix.labels, labels)) is not None:
        return Stored(_labels.reordered(matrix.values, order), labels)
    if options.labels is None:
        raise ValueError(
            f"{files} have different labels: {_labels.difference(matrix.labels, labels)}. "
            "Correct them, or pass `labels=` if both are in the same order."
        )
    return Stored(matrix.values, labels)
