"""Splits text into rows of cells, and turns cells into numbers."""

import collections
import contextlib
import csv
import dataclasses
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple, TypeAlias

import numpy as np

from jaxdelay.connectome import BLANKS, Options, encoding_of, labels, reading

# A row as it stands in the file, after the number of its line.
Raw: TypeAlias = tuple[int, Sequence[str]]

# A spreadsheet's error values start with "#" too.
COMMENT = re.compile(r"(#(?!N/A|[A-Z/0]+[!?])|%|//)[#%]*")

BLOCK_ROWS = 1000
MOST_TITLES = 100

_SAMPLE_BYTES = 2**22
_LONGEST_LINE = 2**24
_NUMBER = re.compile(
    r"[-+\u2212]?(([.,]?\d+(\.\d*|,\d+|[ '\u2019\xa0\u202f]\d{3})*+)"
    r"(e[-+\u2212]?\d+)?|inf|infinity|nan)",
    re.IGNORECASE,
)
_SPACED_GROUP = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
# Numbers in which the mark could group thousands.
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


class Row(NamedTuple):
    """A line's cells, tidied. A comment's are without its mark."""

    line: int
    cells: list[str]
    comment: bool = False

    @property
    def filled(self) -> list[str]:
        """The cells up to the last that is not empty."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return self.cells[:width]

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_text(cell: str) -> bool:
    return not (cell.lower() in BLANKS or is_number(cell))


def has_text(cells: Sequence[str]) -> bool:
    return any(is_text(cell) for cell in set(cells) if not cell.replace(".", "", 1).isdecimal())


@contextlib.contextmanager
def split(file: IO[bytes], encoding: str | None) -> "Iterator[Text]":
    """The lines of a text file, and the separator of their cells."""
    # The sample ends on a whole character, in UTF-8 and in UTF-16.
    sample = file.read(_SAMPLE_BYTES) + file.readline(_LONGEST_LINE)
    file.seek(0)
    encoding = encoding or encoding_of(sample + b"\n" * (len(sample) % 2))
    with io.TextIOWrapper(file, encoding) as text:
        start = text.read(2**18)
        has_quoted_numbers = bool(re.match(r'.*\n("\d+".*\n){2}', start))
        start = re.sub(r'"[^"]{0,200}"', "x", start)
        if re.search("[\1-\10]|^\0{4}", start):
            raise ValueError("it holds zero bytes or control codes, unlike text. Save it as CSV.")
        votes: collections.Counter[str] = collections.Counter()
        for line in (s for s in start.split("\n")[:200] if not COMMENT.match(s.strip())):
            if len(cells := _cells(line, separator := _separator(line))) > 1:
                votes[separator] += 1 + 10 * sum(map(is_number, cells))
        separator = max(votes, key=votes.__getitem__, default=" ")
        text.seek(0)
        lines = iter(functools.partial(text.readline, _LONGEST_LINE), "")
        lines = itertools.chain([next(lines, "").removeprefix("\ufeff")], lines)
        if separator == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        yield Text(lines, separator, has_quoted_numbers=has_quoted_numbers)


@dataclasses.dataclass
class Text:
    """The lines that are still to be read, after the `done` ones.

    Attributes:
        has_quoted_numbers: Whether the rows under the first start with one, as R's row names do.
    """

    lines: Iterator[str]
    separator: str
    done: int = 0
    has_quoted_numbers: bool = False

    def __iter__(self) -> Iterator[Raw]:
        try:
            for row in csv.reader(self.lines, delimiter=self.separator, skipinitialspace=True):
                # A quoted cell may hold a line break, but not further rows of the table.
                broken = "".join(cell for cell in row if "\n" in cell)
                if broken.endswith("\n") or broken.count(self.separator) >= max(len(row), 3):
                    raise csv.Error
                line, self.done = self.done + 1, self.done + 1 + broken.count("\n")
                yield line, row
        except csv.Error:
            raise ValueError(
                f"a quotation mark in line {self.done + 1} is not closed. Close it or remove it."
            ) from None


def _separator(line: str) -> str:
    """The separator that leaves the most numbers, or else the least likely part of a name."""
    if "\t" in line and not re.search("[,;]\t", line):
        # Numbers may be lined up with tabs and spaces alike.
        spaced = any(is_text(c) and not any(map(is_text, c.split())) for c in _cells(line, "\t"))
        return " " if spaced else "\t"
    marked = [word for word in line.split() if re.search("[,;|]", word)]
    if len(line.split()) > 1 and all(word.count(",") == 1 and is_number(word) for word in marked):
        return " "
    present = [separator for separator in ";|," if separator in line]
    return max(present, key=lambda s: sum(map(is_number, _cells(line, s))), default=" ")


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in line.split(None if separator == " " else separator)]


def tidied(raw: Sequence[Raw], options: Options) -> list[Row]:
    """The rows that hold a separator, a letter or a digit, with their comments marked."""
    rows = []
    for line, row in raw:
        cells = list(map(labels.tidy, row))
        if mark := options.comments is not False and COMMENT.match(cells[0] if cells else ""):
            first = cells[0][mark.end() :]
            tight = options.comments is None and first[:1].strip() and len(cells) > 1
            if tight and len(row) == len(raw[len(raw) // 2][1]) and _is_data(cells):
                raise ValueError(
                    f"line {line} starts with {cells[0][:40]!r}, and could be a comment or data. "
                    "Pass `comments=True` to skip such lines, or `comments=False` to read them."
                )
            rows.append(Row(line, [first.strip(), *cells[1:]], True))
        elif any(map(str.isalnum, "".join(cells))):
            rows += [] if cells[0].startswith("```") else [Row(line, cells)]
        elif len(cells) > 1 and not any(cells):
            rows.append(Row(line, cells))
    return rows


def _is_data(cells: list[str]) -> bool:
    names = len(cells) == 2 and cells[1] and not reading.find_ends(cells)
    return bool(names) or any(map(is_number, cells[1:]))


@dataclasses.dataclass
class Numbers:
    """Turns cells into numbers, with NaN for blanks, once the decimal mark is known."""

    decimal: str | None
    separator: str

    def settle(self, cells: Iterable[str]) -> None:
        """Finds the mark that these numbers use for fractions. The other groups thousands."""
        doubtful, whole = "", False
        for cell in () if self.decimal else cells:
            whole = whole or cell.lstrip("0").isdecimal()
            if ("," not in cell and "." not in cell) or not is_number(cell := cell.strip()):
                continue
            mark, other = (",", ".") if cell.rfind(",") > cell.rfind(".") else (".", ",")
            if not _GROUPED[mark].fullmatch(cell) or cell.count(mark) > 1:
                self.decimal = mark if cell.count(mark) == 1 else other
                return
            doubtful = cell if mark == "," or not doubtful else doubtful
        # A point is in doubt only among the separators that decimal-comma countries use.
        foreign = self.separator == ";" or (self.separator == "\t" and whole)
        if (foreign and doubtful) or "," in doubtful:
            raise ValueError(
                f"{doubtful!r} could be a fraction or a number of thousands. "
                "Say which mark starts a fraction: `decimal=','` or `decimal='.'`."
            )
        self.decimal = "." if doubtful else self.decimal

    def __call__(self, cells: Sequence[str], lines: Iterable[int]) -> np.ndarray:
        joined = "".join(cells)
        if "." in joined or "," in joined:
            self.settle(cells)
        try:
            if self.decimal != "," and "_" not in joined:
                return np.array(cells, dtype=np.float64)
        except ValueError:
            pass
        return np.array(list(map(self._number, map(labels.tidy, cells), lines)))

    def _number(self, cell: str, line: int) -> float:
        if cell.lower() in BLANKS:
            return np.nan
        text = _SPACED_GROUP.sub("", cell).replace("\u2212", "-")
        grouping = "." if self.decimal == "," else ","
        if _GROUPED[grouping].fullmatch(text):
            text = text.replace(grouping, "")
        if is_number(cell) and grouping not in text and text.count(self.decimal or ".") < 2:
            return float(text.replace(",", "."))
        mark = f" with the decimal mark {self.decimal!r}" if is_number(cell) else ""
        raise ValueError(f"line {line} has {cell[:40]!r} where a number{mark} belongs. Correct it.")
