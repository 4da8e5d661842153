"""Files with a line for each region, sensor or vertex: a label, a position or both."""

import io
import itertools
import re

import numpy as np

from jaxdelay.connectome import Names, Options, labels
from jaxdelay.readers import _cells, _files
from jaxdelay.readers._cells import Numbers, Row, is_number, is_text


def read_labels(data: bytes, options: Options) -> Names:
    """Whole lines, or the column of names in an atlas's table such as `1 Precentral_L 2001`."""
    lines = map(labels.tidy, _files.decode(data, options.encoding).split("\n"))
    whole = [line for line in lines if line and not line.startswith(("#", "```"))]
    if not whole:
        raise ValueError("`labels` is empty. Pass a name for each region.")
    rows, separator = _rows(data, options)
    heads = [re.fullmatch(r"(?i)(region|roi|label)?[ _]?(name|label)s?", c) for c in rows[0].cells]
    named = [i for i, head in enumerate(heads) if head]
    cells = [row.filled for row in (rows[1:] if named else rows)]
    if named and len(rows[0].filled) > 1 and separator != " ":
        column = next((i for i in named if is_text(rows[-1].at(i))), named[0])
        return tuple(row.at(column) for row in rows[1:])
    indexed = all(len(row) > 1 and row[0].isdecimal() for row in cells)
    if indexed and any(int(a[0]) >= int(b[0]) for a, b in itertools.pairwise(cells)):
        raise ValueError("its regions' numbers do not rise. Sort it, or pass a list as `labels`.")
    if separator == " ":
        codes = min(sum(1 for _ in itertools.takewhile(is_number, r[:indexed:-1])) for r in cells)
        # A number after a name is a code or a coordinate, unless the name needs it: "Area 4".
        names = [" ".join(row[indexed : len(row) - codes]) for row in cells]
        if codes < 3 and (not indexed or len(set(names)) < len(names)):
            names = [" ".join(row[indexed:]) for row in cells]
        return tuple(names if indexed or codes > 2 or '"' in whole[0] else whole[bool(named) :])
    if len(cells) == 1:
        return tuple(cells[0])
    table = indexed or separator == "\t" or all(any(map(is_number, row[1:])) for row in cells)
    single = all(len(row) == 1 for row in cells)
    return tuple([row[indexed] for row in cells] if table or single else whole[bool(named) :])


def read_positions(data: bytes, options: Options) -> tuple[Names, np.ndarray]:
    """Rows of a label and then x, y and z, with any further numbers. A header is left out."""
    rows, separator = _rows(data, options)
    starts: list[int] = []
    for row in rows:
        firsts = range(1, len(row.cells) - 2)
        runs = [i for i in firsts if all(map(is_number, row.cells[i : i + 3]))]
        if not runs and (starts or row is rows[-1] or sum(map(is_number, row.cells)) > 1):
            raise ValueError(f"line {row.line} is not a label followed by x, y and z. Correct it.")
        starts += runs[:1]
    rows = rows[-len(starts) :]
    # A label may end in a number, as "Area 4" does, so all rows get as many as the shortest has,
    # or one fewer if their labels need it to differ.
    counts = [
        sum(1 for _ in itertools.takewhile(is_number, row.cells[start:]))
        for row, start in zip(rows, starts, strict=True)
    ]
    count = min(counts)
    stems = {tuple(row.cells[:i]) for row, i in zip(rows, starts, strict=True)}
    if count % 3 and len(stems) < len(rows) and separator == " ":
        count -= 1
    starts = [start + own - count for start, own in zip(starts, counts, strict=True)]
    cells = [row.cells[i : i + count] for row, i in zip(rows, starts, strict=True)]
    numbers = Numbers(options.decimal, separator)
    numbers.settle(itertools.chain.from_iterable(cells))
    names = tuple(" ".join(row.cells[:i]) for row, i in zip(rows, starts, strict=True))
    lines = (itertools.repeat(row.line) for row in rows)
    return names, np.array(list(map(numbers, cells, lines)))


def read_numbers(data: bytes, width: int | None = None) -> np.ndarray:
    """Rows of nothing but numbers, `width` of them or else as many as the first has."""
    rows, separator = _rows(data, Options())
    for row in rows:
        if len(row.filled) != (width := width or len(row.filled)):
            raise ValueError(
                f"line {row.line} has {len(row.filled)} cells, not {width}. Correct it."
            )
    cells = [cell for row in rows for cell in row.filled]
    lines = (row.line for row in rows for _ in row.filled)
    return Numbers(None, separator)(cells, lines).reshape(len(rows), -1)


def _rows(data: bytes, options: Options) -> tuple[list[Row], str]:
    with _cells.split(io.BytesIO(data), options.encoding) as text:
        rows = [row for block in text.blocks() for row in _cells.tidied(block, options)]
    if not (rows := [row for row in rows if any(row.cells) and not row.comment]):
        raise ValueError("it is empty. Pass a file with some rows.")
    return rows, text.separator
