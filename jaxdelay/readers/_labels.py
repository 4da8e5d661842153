"""Files with a line for each region, sensor or vertex: a label, a position or both."""

import io
import itertools
import re
from collections.abc import Iterable

import numpy as np

from jaxdelay.connectome import Names, Options, labels, without_totals
from jaxdelay.readers import _cells, _files
from jaxdelay.readers._cells import MOST_TITLES, Numbers, Row, has_text, is_number, is_text

_NAME = re.compile(r"(?i)(region|roi|label)?[ _]?(name|label)s?")


def read_labels(data: bytes, options: Options) -> Names:
    """Whole lines, or the column of names in an atlas's table such as `1 Precentral_L 2001`."""
    rows, separator = _rows(data, options)
    for i, row in enumerate(rows[:MOST_TITLES] if separator != " " else ()):
        if len(row.filled) > 1 and any(map(_NAME.fullmatch, row.cells)):
            names = _names(row, rows[i + 1 :], range(len(row.cells)))
            numbers = tuple(row.at(0) for row in rows[i + 1 :])
            if numbers != names and labels.counting_order(numbers):
                _check_rising(numbers)
            return names
    # R and pandas number the rows, and leave the cell above the numbers empty.
    has_corner = not rows[0].cells[0] and rows[-1].at(0).isdecimal()
    headed = has_corner or any(map(_NAME.fullmatch, rows[0].cells))
    lines = map(labels.tidy, _files.decode(data, options.encoding).split("\n"))
    whole = [line for line in lines if line and not line.startswith(("#", "```"))][headed:]
    if not (cells := [row.filled for row in rows[headed:]]):
        return ()
    # BrainNet Viewer puts a position, a colour and a size before each name.
    if 2 < (leading := min(map(_leading_numbers, cells))) < min(map(len, cells)):
        return tuple(" ".join(row[leading:]) for row in cells)
    if indexed := all(len(row) > 1 and row[0].isdecimal() for row in cells):
        _check_rising(row[0] for row in cells)
    if separator == " ":
        # A number after a name is a code or a coordinate, unless the name needs it: "Area 4".
        codes = min(_leading_numbers(row[:indexed:-1]) for row in cells)
        names = tuple(" ".join(row[indexed : len(row) - codes]) for row in cells)
        if codes < 3 and (not indexed or len(set(names)) < len(names)):
            names = tuple(" ".join(row[indexed:]) for row in cells)
        return tuple(names if indexed or codes > 2 or '"' in whole[0] else whole)
    if len(cells) == 1:
        return tuple(cells[0])
    table = indexed or separator == "\t" or all(any(map(is_number, row[1:])) for row in cells)
    single = all(len(row) == 1 for row in cells)
    return tuple([row[indexed] for row in cells] if table or single else whole)


def read_positions(data: bytes, options: Options) -> tuple[Names, np.ndarray]:
    """Rows of a label and then x, y and z, with any further numbers, or as a header says."""
    header, rows, separator = _under_titles(data, options)
    heads = [re.sub(r"\W*\bmm\W*", "", cell.lower()) for cell in header.cells]
    if {*"xyz"} < {*heads} and all(len(row.filled) <= len(heads) for row in rows):
        axes = [heads.index(axis) for axis in "xyz"]
        names = _names(header, rows, [i for i in range(len(heads)) if i not in axes])
        # An orientation has names like `nx` or `ori_x`.
        axes += [i for i in range(max(axes) + 1, len(heads)) if heads[i].endswith(("x", "y", "z"))]
        rows = [
            Row(row.line, [name, *map(row.at, axes)]) for name, row in zip(names, rows, strict=True)
        ]
    ends = []
    for row in rows:
        runs = (
            i + n for i in range(1, len(row.cells)) if (n := _leading_numbers(row.cells[i:])) > 2
        )
        if not (end := next(runs, 0)):
            raise ValueError(f"line {row.line} is not a label followed by x, y and z. Correct it.")
        ends.append(end)
    # A label may end in a number, as "Area 4" does, so all rows get as many as the shortest has,
    # or one fewer if their labels need it to differ.
    cut = [row.cells[:end] for row, end in zip(rows, ends, strict=True)]
    count = min(_leading_numbers(cells[:0:-1]) for cells in cut)
    if count % 3 and separator == " " and len({tuple(c[:-count]) for c in cut}) < len(rows):
        count -= 1
    values = _numbers([cells[-count:] for cells in cut], rows, Numbers(options.decimal, separator))
    values, names = without_totals(values, tuple(" ".join(c[:-count]) for c in cut), options)
    return names, values


def read_numbers(data: bytes, width: int | None = None) -> np.ndarray:
    """Rows of nothing but numbers, `width` of them or else as many as the first has."""
    _, rows, separator = _under_titles(data, Options())
    for row in rows:
        if (count := len(row.filled)) != (width := width or count):
            raise ValueError(f"line {row.line} has {count} cells, not {width}. Correct it.")
    return _numbers([row.filled for row in rows], rows, Numbers(None, separator))


def _check_rising(numbers: Iterable[str]) -> None:
    """Otherwise the regions could be in the order of their numbers, or in that of the rows."""
    if any(a >= b for a, b in itertools.pairwise(map(int, numbers))):
        raise ValueError("its regions' numbers do not rise. Sort it, or pass a list as `labels`.")


def _numbers(cells: list[list[str]], rows: list[Row], numbers: Numbers) -> np.ndarray:
    lines = (row.line for row in rows for _ in cells[0])
    return numbers(list(itertools.chain.from_iterable(cells)), lines).reshape(len(rows), -1)


def _leading_numbers(cells: Iterable[str]) -> int:
    return sum(1 for _ in itertools.takewhile(is_number, cells))


def _names(header: Row, rows: list[Row], columns: Iterable[int]) -> Names:
    """The cells of the column that is headed as names, or else of the first that holds text."""
    last = (rows or [header])[-1]
    column = max(columns, key=lambda i: (bool(_NAME.fullmatch(header.at(i))), is_text(last.at(i))))
    if blank := [row.line for row in rows if not row.at(column)]:
        raise ValueError(f"line {blank[0]} has no {header.at(column)!r}. Fill it in.")
    return tuple(row.at(column) for row in rows)


def _under_titles(data: bytes, options: Options) -> tuple[Row, list[Row], str]:
    """The last title, which may be a header, the rows under it, and their separator."""
    (rows, separator), header = _rows(data, options), Row(0, [])
    width = len(rows[-1].filled)
    # A row with one number is faulty data, rather than a title, if it is as wide as the table.
    while len(rows) > 1 and has_text(cells := rows[0].filled):
        if sum(map(is_number, cells)) > (len(cells) != width):
            break
        header = rows.pop(0)
    return header, rows, separator


def _rows(data: bytes, options: Options) -> tuple[list[Row], str]:
    with _cells.split(io.BytesIO(data), options.encoding) as text:
        rows = _cells.tidied(list(text), options)
    if not (rows := [row for row in rows if any(row.cells) and not row.comment]):
        raise ValueError("it is empty. Pass a file with some rows.")
    return rows, text.separator
