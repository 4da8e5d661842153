"""A table of text with one edge on each row."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxdelay.connectome import EdgeList
from jaxdelay.readers._cells import Row, Table, decimal_mark, is_number, is_text, to_numbers
from jaxdelay.readers._contents import Contents, Options, Role, Stored, plain, role_of
from jaxdelay.readers._nodes import number_nodes

_NOUN = r"(node|region|area|roi|neuron|cell|root)?(id|index|name|label)?"
_SOURCE = re.compile(r"(source|src|from|origin|pre|presynaptic)" + _NOUN)
_TARGET = re.compile(r"(target|tgt|dst|dest|destination|to|post|postsynaptic)" + _NOUN)
_MAX_TITLE_ROWS = 100


class Layout(NamedTuple):
    """The name of each column, the positions of source and target, and the rows of edges."""

    columns: list[str]
    ends: tuple[int, int]
    body: list[Row]
    directed: bool


def stated_layout(table: Table, ends: tuple[str | int, str | int] | None) -> Layout | None:
    """The layout that a header or the user states, or None if neither does."""
    if ends is not None and isinstance(ends[0], int) and isinstance(ends[1], int):
        return _by_position(table.rows, (ends[0], ends[1]), stated=True)
    top = table.rows[:_MAX_TITLE_ROWS]
    # NumPy writes a header as a comment.
    for row in top + [row for row in table.comments if row.line < top[-1].line][::-1]:
        if ends is None:
            found = [
                [
                    i
                    for i, cell in enumerate(row.cells)
                    if is_text(cell) and p.fullmatch(plain(cell))
                ]
                for p in (_SOURCE, _TARGET)
            ]
        else:
            found = [[i for i, cell in enumerate(row.cells) if cell == end] for end in ends]
        if all(found) and (ends is not None or not _is_sentence(row, found, table)):
            if len(found[0]) > 1 or len(found[1]) > 1:
                names = [row.cells[i] for i in found[0] + found[1]]
                raise ValueError(
                    f"several columns could be the source and the target: {names}. "
                    "Name the two, as in `ends=('pre', 'post')`."
                )
            body = [later for later in table.rows if later.line > row.line]
            return Layout(row.cells[: row.width], (found[0][0], found[1][0]), body, True)
    if ends is not None:
        raise ValueError(f"no header has the columns {ends}. Pass their exact names as `ends`.")
    return None


def evident_layout(table: Table) -> Layout | None:
    """The layout of a table without a header that can only be a list of edges."""
    last = _typical(table.rows)
    if last.width < 2:
        return None
    sample = [row for row in table.rows[-50:] if _pattern(row) == _pattern(last)]
    ends = [cell for row in sample for cell in row.cells[:2]]
    named = any(map(is_text, ends[1::2])) and any(map(is_number, last.cells[2:]))
    numbered = last.width < len(sample) and last.width <= 4 and all(map(_is_whole, ends))
    return _by_position(table.rows, (0, 1), stated=False) if named or numbered else None


def read_edges(layout: Layout, separator: str, options: Options) -> Contents:
    columns, ends, body, directed = layout
    if not body:
        raise ValueError("it has a header but no edges. Pass a file that lists some.")
    for row in body:
        if len(row.cells) != len(columns):
            if row.width > len(columns):
                raise ValueError(
                    f"line {row.line} has {row.width} cells for the {len(columns)} columns "
                    f"{columns}. Put quotation marks round a cell that holds the separator."
                )
            row.cells.extend([""] * (len(columns) - len(row.cells)))
        if not (row.cells[ends[0]] and row.cells[ends[1]]):
            raise ValueError(f"line {row.line} lacks a source or a target. Complete or remove it.")
    lines = [row.line for row in body]
    cells = [[row.cells[i] for row in body] for i in range(len(columns))]
    labels, sources, targets, ordered = number_nodes(cells[ends[0]], cells[ends[1]], options)
    others = [(name, cells[i]) for i, name in enumerate(columns) if i not in ends and name]
    numeric = {name: column for name, column in others if _is_numeric(name, column)}
    if repeated := [name for name in numeric if columns.count(name) > 1]:
        raise ValueError(f"it has several columns called {repeated[0]!r}. Rename all but one.")
    # Gephi marks an edge that runs both ways in a column of its own.
    kinds = next((column for name, column in others if plain(name) == "type"), [""] * len(body))
    undirected = np.array([kind.lower() == "undirected" for kind in kinds])

    def get(name: str | float, role: Role) -> Stored:
        if isinstance(name, str):
            every = (cell for column in numeric.values() for cell in column)
            decimal = options.decimal or decimal_mark(every, separator)
            values = _filled(to_numbers(numeric[name], lines, decimal), name, lines, options)
        else:
            values = np.full(len(body), name, dtype=np.float64)
        edges = EdgeList(labels, sources, targets, {role: values}).both_ways(undirected)
        matrix = edges.weights(role) if role == "weights" else edges.lengths(role)
        return Stored(matrix, labels, listed=True, ordered=ordered, directed=directed)

    return Contents(list(numeric), get, listed=True)


def _is_sentence(row: Row, found: list[list[int]], table: Table) -> bool:
    """Tells a title such as "fibres from rows to columns" from a header between spaces."""
    if table.separator != " ":
        return False
    return row.width != table.rows[-1].width or abs(found[0][0] - found[1][0]) > 1


def _by_position(rows: list[Row], ends: tuple[int, int], stated: bool) -> Layout:
    """Takes the edges to start at the first row that looks like most of the last."""
    last = _typical(rows)
    if max(ends) >= last.width:
        raise ValueError(
            f"`ends` is {ends}, but line {last.line} has {last.width} cells. Count them from 0."
        )
    start = next(i for i, row in enumerate(rows) if _pattern(row) == _pattern(last))
    nodes = {row.cells[i] for row in rows[start:] for i in ends if i < len(row.cells)}
    # A row above that names one of the nodes is a faulty edge rather than a title.
    faulty = (
        i
        for i, row in enumerate(rows[:start])
        if _all_numbers(row) or nodes & {row.cells[0], *filter(is_text, row.cells[1:2])}
    )
    start = next(faulty, start)
    width = last.width
    if start and rows[start - 1].width == width:
        header = rows[start - 1].cells[:width]
        if not stated:
            raise ValueError(
                f"its header, {header}, does not say which column is the source and which the "
                f"target. Pass them in that order, as in `ends={tuple(header[:2])}`."
            )
        return Layout(header, ends, rows[start:], True)
    return Layout([f"column {i + 1}" for i in range(width)], ends, rows[start:], stated)


def _typical(rows: list[Row]) -> Row:
    """One of the last rows, with the pattern that is commonest among them."""
    sample = rows[:-51:-1]
    patterns = [_pattern(row) for row in sample]
    return sample[patterns.index(max(patterns, key=patterns.count))]


def _pattern(row: Row) -> tuple[int, list[bool]]:
    """The width of a row and where it has numbers. A region's name may or may not be one."""
    return row.width, [is_number(cell) for cell in row.cells[2 : row.width] or row.cells[:2]]


def _all_numbers(row: Row) -> bool:
    return row.width > 1 and all(map(is_number, row.cells[: row.width]))


def _is_whole(cell: str) -> bool:
    try:
        return float(cell).is_integer()
    except ValueError:
        return False


def _is_numeric(name: str, column: Sequence[str]) -> bool:
    if role_of(name) is not None:
        return True
    sample = column[:100]
    return plain(name) != "id" and sum(map(is_number, sample)) > sum(map(is_text, sample))


def _filled(values: np.ndarray, name: str, lines: list[int], options: Options) -> np.ndarray:
    blank = np.isnan(values)
    if options.missing is not None:
        values = np.where(blank, options.missing, values)
    elif blank.any():
        raise ValueError(
            f"line {lines[blank.argmax()]} has no number for {name!r}. "
            "Fill it in, or pass the value of such cells, as in `missing=0.0`."
        )
    if (infinite := np.isinf(values)).any():
        raise ValueError(f"line {lines[infinite.argmax()]} has an infinite {name!r}. Correct it.")
    return values
