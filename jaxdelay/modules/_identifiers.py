"""Lists of port identifiers as integer matrices, so that millions are handled at once."""

import dataclasses
import math
import numbers
import re
from collections.abc import Iterable, Sequence
from typing import final

import numpy as np

Identifier = tuple[str | int, ...]

NAME = re.compile(r"(?!-?\d)[^\s\x00-\x1f+*/\[\]():,.]+")
ABSENT = -1


@final
@dataclasses.dataclass(frozen=True, eq=False)
class Identifiers:
    """A row for each port. A level is an integer, `ABSENT`, or `-2 - k` for `names[k]`."""

    codes: np.ndarray
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, identifiers: Iterable[Sequence[object]]) -> "Identifiers":
        """From tuples of names and integers."""
        names: dict[str, int] = {}

        def code(level: object) -> int:
            if isinstance(level, str):
                if level in names or NAME.fullmatch(level):
                    return -2 - names.setdefault(level, len(names))
            elif isinstance(level, int | numbers.Integral) and 0 <= int(level) < 2**63:
                return int(level)
            raise ValueError(f"{level!r} is no level of a port. Use a name, or an integer from 0.")

        rows = []
        for identifier in identifiers:
            if not isinstance(identifier, tuple | list) or not identifier:
                raise TypeError(
                    f"{identifier!r} is no port. Pass one selector, or tuples such as ('lam', 0)."
                )
            rows.append([code(level) for level in identifier])
        depth = max(map(len, rows), default=1)
        padded = [row + [ABSENT] * (depth - len(row)) for row in rows]
        return cls(np.array(padded, np.int64).reshape(-1, depth), tuple(names))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | Sequence[int] | slice) -> "Identifiers":
        return Identifiers(self.codes[rows], self.names)

    def tuples(self) -> list[Identifier]:
        """The levels of each port."""
        table = np.array([*reversed(self.names), None], object)
        columns = []
        for codes in self.codes.T:
            column = codes.astype(object)
            column[codes < 0] = table[codes[codes < 0]]
            columns.append(column.tolist())
        rows = zip(*columns, strict=True)
        if (self.codes == ABSENT).any():
            return [tuple(level for level in row if level is not None) for row in rows]
        return list(rows)

    def printed(self) -> list[str]:
        """Each port in the form `/lam/L1[0]`."""
        return [
            "".join(f"/{level}" if isinstance(level, str) else f"[{level}]" for level in levels)
            for levels in self.tuples()
        ]

    def __str__(self) -> str:
        rest = f" and {len(self) - 4} more" if len(self) > 4 else ""
        return ", ".join(self[:4].printed()) + rest


def in_common(parts: Sequence[Identifiers]) -> tuple[list[np.ndarray], tuple[str, ...]]:
    """The codes of each part under one table of names, and that table."""
    names: dict[str, int] = {}
    recoded = []
    for part in parts:
        places = [names.setdefault(name, len(names)) for name in part.names]
        codes = part.codes
        if places != list(range(len(places))):
            table = np.array([*(-2 - place for place in reversed(places)), ABSENT])
            codes = np.where(codes < 0, table[np.minimum(codes, ABSENT)], codes)
        recoded.append(codes)
    return recoded, tuple(names)


def chained(parts: Sequence[Identifiers]) -> Identifiers:
    """One list after the other."""
    recoded, names = in_common(parts)
    depth = max((codes.shape[1] for codes in recoded), default=1)
    rows, start = np.full((sum(map(len, recoded)), depth), ABSENT, order="F"), 0
    for codes in recoded:
        rows[start : start + len(codes), : codes.shape[1]] = codes
        start += len(codes)
    return Identifiers(rows, names)


def joined(left: Identifiers, right: Identifiers) -> Identifiers:
    """The levels of each right port after those of the left port in the same row."""
    recoded, names = in_common([left, right])
    codes = np.hstack(recoded)
    if (left.codes[:, -1] == ABSENT).any():
        codes = np.take_along_axis(codes, np.argsort(codes == ABSENT, 1, kind="stable"), 1)
    return Identifiers(codes, names)


def numbered(*parts: Identifiers) -> list[np.ndarray]:
    """An integer for each port of each part, the same one for the same port."""
    codes = chained(parts).codes
    keys = np.zeros(len(codes), np.int64)
    for column in codes.T if len(codes) else ():
        low = int(column.min())
        if math.prod([int(keys.max()) + 1, int(column.max()) - low + 1]) >= 2**62:
            keys, column = (np.unique(x, return_inverse=True)[1] for x in (keys, column))
            low = 0
        keys = keys * (int(column.max()) - low + 1) + (column - low)
    return np.split(keys, np.cumsum([len(part) for part in parts])[:-1])


def positions(wanted: Identifiers, known: Identifiers) -> np.ndarray:
    """The row in `known` of each `wanted` port, or -1."""
    return rows_of(*numbered(wanted, known))


def rows_of(keys: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The row in `table` of each key, or -1."""
    if not len(table):
        return np.full(len(keys), -1)
    order = np.argsort(table, kind="stable")
    found = order[np.minimum(np.searchsorted(table[order], keys), len(table) - 1)]
    return np.where(table[found] == keys, found, -1)


def repeated(keys: np.ndarray) -> np.ndarray:
    """The rows that share their key with the first key that occurs twice, if any does."""
    ordered = np.sort(keys, kind="stable")
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    return np.flatnonzero(keys == twice[0]) if len(twice) else twice
