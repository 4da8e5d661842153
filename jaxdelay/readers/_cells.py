"""Splits text into rows of cells, and turns cells into numbers."""

import collections
import csv
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

_BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
# A spreadsheet's error values start with "#" too.
_COMMENT = re.compile(r'\s*"?(#(?!N/A|[A-Z/0]+[!?])|%|//)[#%\s]*')
_NUMBER = re.compile(
    r"[-+\u2212]?(([.,]?\d+([.,]\d*|[ ']\d{3})*)(e[-+\u2212]?\d+)?|inf|infinity|nan)",
    re.IGNORECASE,
)
_SPACED_GROUP = re.compile(r"(?<=\d)[ '](?=\d{3}(?!\d))")
_QUOTED = re.compile(r'"[^"]*"')
_WORD = re.compile(r'"([^"]*)"|(\S+)')
# Numbers in which the mark could group thousands.
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """The number of cells up to the last that is filled."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width


class Table(NamedTuple):
    rows: list[Row]
    comments: list[Row]
    separator: str


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANKS


def is_text(cell: str) -> bool:
    return not (is_number(cell) or is_blank(cell))


def split(text: str) -> Table:
    """The rows that hold a letter or a digit, with their cells stripped of padding."""
    lines, comments = [], []
    for number, line in enumerate(text.splitlines(), start=1):
        if mark := _COMMENT.match(line):
            comments.append((number, line[mark.end() :]))
        elif any(map(str.isalnum, line)):
            lines.append((number, line))
    if not lines:
        raise ValueError("it is empty. Pass a file that holds a matrix or a list of edges.")
    separator = _separator([line for _, line in lines[-50:]])
    rows = [Row(number, _cells(line, separator)) for number, line in lines]
    # Spreadsheets export the empty columns to the left of a table too.
    margin = min(next((i for i, cell in enumerate(row.cells) if cell), 0) for row in rows)
    if margin:
        rows = [Row(row.line, row.cells[margin:]) for row in rows]
    return Table(rows, [Row(n, _cells(line, separator)) for n, line in comments], separator)


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The mark that these numbers use for fractions. The other one can only group thousands."""
    doubtful = None
    for cell in cells:
        if ("," not in cell and "." not in cell) or not is_number(cell):
            continue
        mark, other = (",", ".") if cell.rfind(",") > cell.rfind(".") else (".", ",")
        if not _GROUPED[mark].fullmatch(cell):
            return mark
        if cell.count(mark) > 1:
            return other
        # A point is in doubt only among semicolons, the separator of decimal-comma countries.
        if mark == "," or separator == ";":
            doubtful = doubtful or cell
    if doubtful:
        raise ValueError(
            f"{doubtful!r} could be a fraction or a number of thousands. "
            "Say which mark starts a fraction: `decimal=','` or `decimal='.'`."
        )
    return "."


def to_numbers(cells: Sequence[str], lines: Sequence[int], decimal: str) -> np.ndarray:
    """The cells' values, with NaN for blanks. `lines` has the line number of each cell."""
    if decimal == ".":
        try:
            return np.array(cells, dtype=np.float64)
        except ValueError:
            pass
    return np.array([_number(cell, line, decimal) for cell, line in zip(cells, lines, strict=True)])


def _number(cell: str, line: int, decimal: str) -> float:
    if is_blank(cell):
        return np.nan
    text = _SPACED_GROUP.sub("", cell).replace("\u2212", "-")
    grouping = "," if decimal == "." else "."
    if _GROUPED[grouping].fullmatch(text):
        text = text.replace(grouping, "")
    try:
        if grouping not in text:
            return float(text.replace(",", "."))
    except ValueError:
        pass
    mark = f" with the decimal mark {decimal!r}" if is_number(cell) else ""
    raise ValueError(f"line {line} has {cell[:40]!r} where a number{mark} belongs. Correct it.")


def _separator(lines: list[str]) -> str:
    """The separator of most lines, where a line counts for more the more numbers it has."""
    votes: collections.Counter[str] = collections.Counter()
    for line in lines:
        separator = _separator_of(_QUOTED.sub("0", line))
        cells = _cells(line, separator)
        if len(cells) > 1:
            votes[separator] += 1 + 10 * sum(map(is_number, cells))
    return votes.most_common(1)[0][0] if votes else " "


def _separator_of(line: str) -> str:
    words = line.split()
    if "\t" in line and not re.search(r"[,;]\t", line):
        # Numbers that are lined up with tabs and spaces alike.
        cells = [cell.strip() for cell in line.split("\t")]
        mixed = any(" " in c and is_text(c) and not any(map(is_text, c.split())) for c in cells)
        return " " if mixed else "\t"
    for separator in ";|":
        if separator in line:
            return separator
    with_commas = [word for word in words if "," in word]
    decimal_commas = len(words) > 1 and all(
        word.count(",") == 1 and word.strip(",") == word and is_number(word) for word in with_commas
    )
    return "," if with_commas and not decimal_commas else " "


def _cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        cells = line.split(None if separator == " " else separator)
    elif separator == " ":
        cells = [quoted or bare for quoted, bare in _WORD.findall(line)]
    else:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"a quotation mark is not closed in {line[:40]!r}.") from error
    return [cell.strip() for cell in cells]
