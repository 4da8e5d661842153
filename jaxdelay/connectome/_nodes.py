"""Turns the names or numbers at the ends of listed edges into indices."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from jaxdelay.connectome._labels import Names, as_names, folded, places, tidy
from jaxdelay.connectome._options import MAX_NODES, Options, check_nodes

Cells: TypeAlias = Sequence[object] | np.ndarray

BLANKS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})

_WHOLE = re.compile(r"[-+]?\d+(\.0*)?")
_ROUNDED = re.compile(r"\d([.,]\d+)?e\+?(1[1-9]|2\d)", re.IGNORECASE)
_FLOAT = re.compile(r"[-+]?\d+\.?\d*e[-+]?\d{1,2}", re.IGNORECASE)
# No table counts its nodes this far, so such a number is an identifier.
_LEAST_IDENTIFIER = 10**8
_AS_NAMES = "`numbering='names'` if the numbers are only identifiers"


def as_name(cell: object) -> str:
    """The text of a cell, which is empty if the cell is."""
    if isinstance(cell, float) and abs(cell) < 2**53 and cell.is_integer():
        cell = int(cell)
    return "" if cell is None or cell != cell else tidy(as_names([cell])[0])


def check_exact(name: str) -> None:
    if _ROUNDED.fullmatch(name):
        raise ValueError(
            f"the ID {name} was stored as a floating-point number, and has lost its last "
            "digits. Export the table again, with the IDs as integers or text."
        )


class Nodes(dict[object, int]):
    """Numbers the cells by the first appearance of their names. An empty cell gets -1."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}

    def number(self, sources: Cells, targets: Cells) -> np.ndarray:
        """The numbers of the two ends of each edge, as [edge, 2]."""
        import pandas as pd

        kinds = {getattr(cells, "dtype", np.dtype(object)) for cells in (sources, targets)}
        ends = np.empty((len(sources), 2), kinds.pop() if len(kinds) == 1 else object)
        ends[:, 0], ends[:, 1] = sources, targets
        codes, cells = pd.factorize(ends.ravel(), use_na_sentinel=False)
        return np.fromiter(map(self.__getitem__, cells.tolist()), np.int32)[codes].reshape(-1, 2)

    def __missing__(self, cell: object) -> int:
        check_exact(name := as_name(cell))
        self[cell] = self.names.setdefault(name, len(self.names)) if name else -1
        check_nodes(len(self.names))
        return self[cell]


def arrange(names: list[str], ids: bool, options: Options) -> tuple[Names, np.ndarray, bool]:
    """The labels, the place of each name among them, and whether their order means anything."""
    numbers = [number for number in map(_whole, names) if number is not None]
    if options.numbering != "names" and len(numbers) == len(names):
        if options.numbering is not None or not (ids or max(numbers) >= _LEAST_IDENTIFIER):
            first = _first_number(numbers, options)
            size = max(max(numbers) - first + 1, len(options.labels or ()))
            return as_names(range(first, first + size)), np.array(numbers) - first, True
        names = list(as_names(numbers))
    elif options.numbering in (0, 1):
        raise ValueError("its nodes are not all whole numbers. Leave out `numbering`.")
    elif options.numbering is None and options.labels is None:
        _check_names(names, len(numbers))
    labels = options.labels or tuple(dict.fromkeys(names))
    if len(set(labels)) < len(labels):
        raise ValueError("`labels` holds a name twice. List each node once.")
    found = places(names, labels)
    if unknown := [name for name, place in zip(names, found, strict=True) if place < 0]:
        raise ValueError(f"its edges name {unknown[:3]}, which `labels` lacks. Add them.")
    return labels, np.array(found), options.labels is not None


def _whole(name: str) -> int | None:
    if _WHOLE.fullmatch(name):
        return int(name.partition(".")[0])
    return int(float(name)) if _FLOAT.fullmatch(name) and float(name).is_integer() else None


def _check_names(names: list[str], numbered: int) -> None:
    blank = [name for name in names if name.lower() in BLANKS]
    if numbered and numbered + len(blank) == len(names):
        raise ValueError(
            f"it has {blank[0]!r} among its numbered nodes. Remove that edge, "
            "or pass `numbering='names'` if this is a name."
        )
    spellings: dict[str, str] = {}
    for name in names:
        if (first := spellings.setdefault(folded(name), name)) != name:
            raise ValueError(
                f"{first!r} and {name!r} differ only in case or by a full stop. If they are one "
                "region, pass `labels=` with each region once; if two, pass `numbering='names'`."
            )


def _first_number(numbers: list[int], options: Options) -> int:
    lowest, highest = min(numbers), max(numbers)
    stated = options.numbering if isinstance(options.numbering, int) else None
    if highest + (lowest == 0) > MAX_NODES:
        raise ValueError(
            f"it has a node numbered {highest}, and the limit is {MAX_NODES}. "
            f"Correct the number, or pass {_AS_NAMES}."
        )
    if lowest < (stated or 0):
        raise ValueError(
            f"it has a node numbered {lowest}, below the first index, {stated or 0}. "
            f"Correct the number or `numbering`, or pass {_AS_NAMES}."
        )
    if stated is not None:
        return stated
    count = highest if options.labels is None else len(options.labels)
    if lowest == 0 or len(set(numbers)) == highest == count:
        return lowest
    raise ValueError(
        f"its node numbers run from {lowest} to {highest}, but some nodes have no edge, so the "
        f"first index is unknown. Pass `numbering=0` or `numbering=1`, or {_AS_NAMES}."
    )
