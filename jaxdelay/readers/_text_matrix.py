"""A square matrix in a table of text, with or without labels."""

import numpy as np

from jaxdelay.readers import _labels
from jaxdelay.readers._cells import (
    Row,
    Table,
    decimal_mark,
    is_number,
    is_text,
    to_numbers,
)
from jaxdelay.readers._contents import Labels, Options, Stored


class NotSquareError(ValueError):
    """The table has the wrong shape for a matrix, though it may be a list of edges."""


def read_matrix(table: Table, options: Options) -> Stored:
    """Reads the matrix upwards from the last row, which sets it apart from any title."""
    rows = table.rows
    width = 0
    for row in reversed(rows):
        if row.width > width and _is_data(row):
            width = row.width
    if not width:
        last = rows[-1]
        text = next(filter(is_text, last.cells[1:]), last.cells[0])
        raise NotSquareError(
            f"it has no rows of numbers with at most a label in front: line {last.line} has "
            f"{text[:40]!r}"
        )
    named = _has_row_labels(rows, width)
    size = width - named
    above, body = rows[:-size], rows[-size:]
    row_labels = tuple(row.cells[0] for row in body) if named else None
    column_labels = _header(above[-1], size, row_labels) if above else None
    titles = above if column_labels is None else above[:-1]
    if (
        len(body) < size
        or 2 * sum(map(is_text, body[0].cells[named:width])) > size
        or any(row.width == width and _is_data(row) for row in titles)
    ):
        count = sum(map(_is_data, rows))
        raise NotSquareError(f"it has {count} rows of up to {size} numbers, which is not square")

    for row in body:
        if len(row.cells) < width or row.width > width:
            raise ValueError(
                f"line {row.line} has {row.width} cells, but others have {width}. "
                "Give every row a cell for each region."
            )
    cells = [row.cells[named:width] for row in body]
    decimal = options.decimal or decimal_mark((c for row in cells for c in row), table.separator)
    values = np.array(
        [to_numbers(c, [row.line] * size, decimal) for c, row in zip(cells, body, strict=True)]
    )
    labels = column_labels or row_labels
    if labels and labels[-1].lower() in ("total", "sum", "grand total"):
        raise ValueError(f"its last region is {labels[-1]!r}. Remove the totals from the file.")
    if row_labels and column_labels:
        if (order := _labels.matching(column_labels, row_labels)) is not None:
            return Stored(values[:, order], tuple(column_labels[i] for i in order))
        if options.labels is None and not _labels.only_counts(row_labels):
            raise ValueError(
                "its rows and columns have different labels: "
                f"{_labels.difference(row_labels, column_labels)}. "
                "Correct them, or pass `labels=` if both are in the same order."
            )
    return Stored(values, labels)


def _is_data(row: Row) -> bool:
    """Whether a row has numbers, and no text but for a label."""
    return any(map(is_number, row.cells[1:] or row.cells)) and not any(map(is_text, row.cells[1:]))


def _has_row_labels(rows: list[Row], width: int) -> bool:
    if width == 1:
        return False
    firsts = [row.cells[0] for row in rows[1 - width :]]
    if 2 * sum(map(is_text, firsts)) > len(firsts):
        return True
    if len(rows) < width or len(set(firsts)) < len(firsts):
        return False
    # Numbers are labels only under a header that leaves room for them.
    header = rows[-width].cells[: rows[-width].width]
    if header == firsts:
        return True
    if len(header) != width or is_number(header[0]):
        return False
    names = all(map(is_text, header[1:])) and not _is_data(rows[-width])
    counted = not header[0] and names and _labels.only_counts(tuple(firsts))
    return counted or (sorted(header[1:]) == sorted(firsts) and all(map(str.isdigit, firsts)))


def _header(row: Row, size: int, row_labels: Labels | None) -> Labels | None:
    """The column labels, or None if this row is something else."""
    cells = row.cells[: row.width]
    if row_labels and len(cells) == size + 1:
        cells = cells[1:]
    labels = tuple(cells)
    if len(labels) != size or not all(labels):
        return None
    if any(map(is_text, labels)) or _labels.only_counts(labels):
        return labels
    return labels if row_labels and sorted(labels) == sorted(row_labels) else None
