"""Tables of text and spreadsheets: tells a matrix from a list of edges."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import IO

import numpy as np
import scipy

from jaxdelay.connectome import (
    MAX_DENSE_NODES,
    Found,
    Options,
    Stored,
    labels,
    lone_matrix,
    reading,
)
from jaxdelay.readers import _cells, _files, _graphs, _text_edges, _text_matrix
from jaxdelay.readers._cells import Numbers, Raw, is_number, is_text

# A matrix is held whole. A table that is longer and narrower than these is a list of edges.
_MOST_NARROW_ROWS, _WIDE = 2500, 100


def read_text(file: IO[bytes], options: Options) -> Found:
    start = file.read(2**12).replace(b"\0", b"")
    file.seek(0)
    if re.search(rb"(?i)^\W*%MatrixMarket", start):
        return _read_matrix_market(_files.decode(_files.read_all(file), options.encoding), options)
    if re.search(rb"(?im)^\W*\*vertices\s+\d", start):
        return _graphs.read_pajek(file, options)
    with _cells.split(file, options.encoding) as text:
        return _read_rows(iter(text), text, options)


def read_excel(file: IO[bytes], options: Options) -> Found:
    import pandas as pd

    _files.optional("openpyxl", "tables")
    _files.open_zip(file)
    with _files.parsing("an Excel workbook"):
        frames = pd.read_excel(file, None, header=None, dtype=object, na_filter=False)
    sheets = {name: [list(map(_text, row)) for row in f.to_numpy()] for name, f in frames.items()}

    def read(name: str, options: Options) -> Found:
        with _files.within(f"the sheet {name!r}"):
            return _read_rows(enumerate(sheets[name], 1), _cells.Text(iter(()), ","), options)

    if options.role == "lengths" and options.lengths and options.lengths in sheets:
        return read(options.lengths, options.for_lengths())
    tables = [name for name, rows in sheets.items() if _is_table(rows)] or list(sheets)[:1]
    names = [name for name in tables if reading.role_of(name) == options.role] or tables
    if options.sheet in sheets or (options.sheet and options.role == "weights"):
        names = [name for name in sheets if name == options.sheet]
    if len(names) != 1:
        cause = "several sheets with tables" if names else f"no sheet {options.sheet!r}"
        raise ValueError(f"it has {cause}. Choose from {tables}, as in `sheet={tables[0]!r}`.")
    found = read(names[0], options)
    if "lengths" not in found.matrices:
        others = [name for name in sheets if name != names[0]]
        if name := reading.choose_lengths(others, options):
            found.matrices.update(read(name, options.for_lengths()).matrices)
    return found._replace(names=[*found.names, *sheets])


def _text(cell: object) -> str:
    # Excel keeps 15 digits of a number, so a longer ID must show that it was rounded.
    return f"{cell:e}" if isinstance(cell, int) and cell >= 10**15 else str(cell)


def _is_table(rows: list[list[str]]) -> bool:
    """Tells a sheet that could hold a connectome from one with notes."""
    numeric = sum(any(map(is_number, row)) and sum(map(bool, row)) > 1 for row in rows)
    return numeric > 1 or any(reading.find_ends(row) for row in rows[:100])


def _read_rows(raw: Iterator[Raw], text: _cells.Text, options: Options) -> Found:
    """Every row ends up as data, a header, a title or a comment, or else is an error."""
    rows, numbers, size = [], Numbers(options.decimal, text.separator), 0
    while block := list(itertools.islice(raw, _cells.BLOCK_ROWS)):
        _files.check_bytes(size := size + sum(len(row) + len("".join(row)) for _, row in block))
        rows += _cells.tidied(block, options)
        # R's `write.table` numbers the rows, and has no cell above the numbers.
        if rows[2:] and len(rows[0].cells) == len(rows[1].filled) - 1:
            counted = all(row.at(0) == str(i) for i, row in enumerate(rows[1:], start=1))
            numbered = text.has_quoted_numbers or (counted and text.separator in " \t")
            if numbered and not rows[0].comment and all(map(is_text, rows[0].cells)):
                rows[0].cells.insert(0, "")
        if not (options.ends or options.headers):
            _text_edges.refuse_adjacency_list(rows)
        narrow = all(len(row.filled) < _WIDE for row in rows[:100])
        # The rest of a text stays unread, so it cannot be a matrix. A sheet is read whole.
        if text.done and narrow and len(rows) > _MOST_NARROW_ROWS:
            return _text_edges.read(rows, text, numbers, options, "it is not square")
    if not any(any(row.cells) and not row.comment for row in rows):
        raise ValueError("it is empty. Pass a file that holds a matrix or a list of edges.")
    problem = ""
    if options.ends is None or options.role == "lengths":
        try:
            matrix = _text_matrix.by_labels(rows, numbers, options)
            if (
                matrix
                or options.headers
                or not _text_edges.named_header(rows, None, text.separator)
            ):
                return lone_matrix(matrix or _text_matrix.by_shape(rows, numbers, options), options)
        except _text_matrix.NotSquareError as error:
            problem = str(error)
    return _text_edges.read(rows, text, numbers, options, problem)


def _read_matrix_market(text: str, options: Options) -> Found:
    text = "".join(labels.tidy(line) + "\n" for line in text.strip().split("\n"))
    with _files.parsing("Matrix Market"):
        rows, columns, entries, layout, field, _ = scipy.io.mminfo(io.StringIO(text))
    reading.check_nodes(max(rows, columns))
    if rows != columns or entries > len(text) * 2:
        raise ValueError(
            f"it states {rows} rows, {columns} columns and {entries} entries. "
            "Pass a whole file with a square matrix."
        )
    # SciPy stops at the first character that it does not expect, and would read 1,5 as 1.
    value = {"pattern": [], "integer": [r"[-+]?\d+(\.0*)?"]}.get(field, [r"[-+.\deE]+|nan|inf"])
    entry = r"[ \t]+".join(f"({part})" for part in [r"\d+"] * 2 * (layout == "coordinate") + value)
    size = re.search(r"(?m)^\d.*\n", text)
    if bad := re.compile(rf"(?mi)^(?!({entry})?$).+").search(text, size.end() if size else 0):
        line = text.count("\n", 0, bad.start()) + 1
        raise ValueError(f"line {line}, {bad[0][:40]!r}, is no {field} entry. Correct it.")
    with _files.parsing("Matrix Market"):
        matrix = scipy.io.mmread(io.StringIO(text), spmatrix=False)
    if not isinstance(matrix, np.ndarray) and rows <= MAX_DENSE_NODES:
        matrix = matrix.toarray()
    return lone_matrix(Stored(matrix), options)
