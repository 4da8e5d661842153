"""Patterns in Neurokernel's CSV layout."""

import csv
import math
import os
from typing import Any

import numpy as np

from jaxdelay.modules._identifiers import NAME, Identifier, Identifiers

Path = str | os.PathLike[str]


def read(
    path: Path, levels: Any
) -> tuple[list[Identifier], list[Identifier], np.ndarray, np.ndarray]:
    """The sources, targets, weights and delays. A delay that is left out is NaN."""
    pair = tuple(levels) if isinstance(levels, tuple | list) else (levels, levels)
    if len(pair) != 2 or not all(isinstance(count, int) and count > 0 for count in pair):
        raise ValueError(
            f"`levels` is {levels!r}. Pass the number of columns of a port, such as 2 for "
            "`lam,0,med,3,1`, or a pair of numbers for sources and targets."
        )
    links = []
    try:
        with open(path, newline="", encoding="utf-8-sig") as file:
            separator = max(",;\t", key=file.read(4096).count)
            file.seek(0)
            rows = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
            for row in rows:
                if any(cells := [cell.strip() for cell in row]):
                    links.append(_link(cells, *pair))
                    if math.isnan(links[-1][2]) != math.isnan(links[0][2]):
                        raise ValueError("only some rows have a weight. Give one in all or none.")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}, line {rows.line_num}: {error}") from None
    if not links:
        raise ValueError(f"{path} has no links. Check that it was written in full.")
    sources, targets, weights, delays = ([link[k] for link in links] for k in range(4))
    return sources, targets, np.nan_to_num(weights, nan=1.0), np.array(delays)


def _link(cells: list[str], first: int, second: int) -> tuple[Any, ...]:
    width = first + second
    if len(cells) < width or any(cells[width + 3 :]):
        raise ValueError(
            f"{','.join(cells)!r} should have {first} columns for the source, {second} for the "
            "target, and at most a 1, a weight and a delay. Check `levels`, separate columns with "
            "commas, and remove any title."
        )
    source, target = _port(cells[:first]), _port(cells[first:width])
    flag, weight, delay = [*cells[width:], "", "", ""][:3]
    if _number(flag, 1.0) != 1:
        ports = " -> ".join(Identifiers.of([source, target]).printed())
        raise ValueError(
            f"the link {ports} is set to {flag}. Set it to 1 or delete the row; a weight goes in "
            "the next column. If those are not the ports, check `levels`."
        )
    return source, target, _number(weight, math.nan), _number(delay, math.nan)


def _port(cells: list[str]) -> Identifier:
    while len(cells) > 1 and not cells[-1]:
        cells = cells[:-1]
    for cell in cells:
        if not (cell.isdecimal() or NAME.fullmatch(cell)):
            raise ValueError(
                f"{cell!r} is no level of a port. Write a name or an integer from 0, and remove "
                "any header."
            )
    return tuple(int(cell) if cell.isdecimal() else cell for cell in cells)


def _number(cell: str, default: float) -> float:
    try:
        if not cell or math.isfinite(float(cell)):
            return float(cell or default)
    except ValueError:
        pass
    raise ValueError(
        f"{cell!r} should be a number such as 1 or 0.5. Check `levels`, and remove any header."
    )


def write(
    path: Path,
    sources: list[Identifier],
    targets: list[Identifier],
    weights: np.ndarray,
    delays: np.ndarray,
) -> tuple[int, int]:
    """Shorter ports are filled with empty cells. Default weights and delays get no column."""
    first, second = (max(map(len, ports), default=1) for ports in (sources, targets))
    extra = 2 if not np.isnan(delays).all() else int((weights != 1).any())
    links = zip(sources, targets, weights.tolist(), delays.tolist(), strict=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        for source, target, weight, delay in links:
            ports = (*source, *[""] * first)[:first] + (*target, *[""] * second)[:second]
            writer.writerow([*ports, 1, *(weight, "" if math.isnan(delay) else delay)[:extra]])
    return first, second
