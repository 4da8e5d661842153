"""A matrix with labels on both sides, from a file or from pandas."""

import re

import numpy as np

from jaxdelay.connectome._labels import Names, matching, mismatch, only_counts, places
from jaxdelay.connectome._options import End, Options, Stored, end_of

TOTALS = ("total", "totals", "sum", "grand total", "all")
_LEAST_SUMMARIES = 4


def labelled(
    values: np.ndarray, rows: Names, columns: Names, axes: tuple[str, str], options: Options
) -> Stored:
    """Matches the rows of a matrix with its columns. A region that one lacks gets NaN there.

    `axes` are the names of the rows and of the columns as a whole, or empty.
    """
    values, rows = without_totals(values, rows, options)
    turned, columns = without_totals(values.T, columns, options)
    down, across = map(end_of, axes)
    opposite: dict[End | None, End] = {"source": "target", "target": "source"}
    oriented = down is not None and down == opposite.get(across)
    if oriented and down == "source":
        values, rows, columns = turned, columns, rows
    else:
        values = turned.T
    values, labels = _matched(values, rows, columns, bool(down or across), options)
    return Stored(values, labels, oriented=oriented, rows=down or opposite.get(across))


def without_totals(values: np.ndarray, names: Names, options: Options) -> tuple[np.ndarray, Names]:
    """Leaves out a last row that is called a total, and is one."""
    if len(names) < 2 or names[-1] in (options.labels or ()):
        return values, names
    rest, last = np.nan_to_num(values[:-1]), np.nan_to_num(values[-1])
    if names[-1].lower() not in TOTALS:
        if _summarises(last, rest):
            raise ValueError(
                f"its {names[-1]!r} is the sum or the mean of the rest. Remove it or call it "
                "'Total', or pass `labels=` with that name if it is a region."
            )
        return values, names
    # The margins of a pivot table are means by default, which leave out its empty cells.
    between = np.allclose(last, last.clip(rest.min(axis=0), rest.max(axis=0)))
    mean = names[-1].lower() != "sum" and between and ((last != 0) == rest.any(axis=0)).all()
    if not (mean or np.allclose(rest.sum(axis=0), last, rtol=1e-3)):
        raise ValueError(
            f"its {names[-1]!r} is not the sum or the mean of the rest. Remove the totals, or "
            "pass `labels=` with that name if it is a region."
        )
    return values[:-1], names[:-1]


def _summarises(last: np.ndarray, rest: np.ndarray) -> bool:
    """Whether a row has the sums or means of others, in too many columns for it to be chance."""
    if np.count_nonzero((last != rest).all(axis=0)) < _LEAST_SUMMARIES:
        return False
    sums, counts = rest.sum(axis=0), np.count_nonzero(rest, axis=0).clip(1)
    # The corner may be empty, and a pivot table's means leave out its empty cells.
    summaries = sums, sums / len(rest), sums / counts
    return any(np.allclose(summary[:-1], last[:-1], 1e-3, 0) for summary in summaries)


def _matched(
    values: np.ndarray, rows: Names, columns: Names, pivot: bool, options: Options
) -> tuple[np.ndarray, Names]:
    """The square matrix and its labels. `pivot` says that an axis is called source or target."""
    if (order := matching(columns, rows)) is not None:
        return values[:, order], tuple(columns[i] for i in order)
    # R makes a column's name fit for a variable, and leaves the row's name alone.
    if columns == tuple(re.sub(r"\W", ".", re.sub(r"^(?=\d)", "X", row)) for row in rows):
        return values, rows
    found = places(rows, columns)
    numbered = all(map(str.isdecimal, rows + columns))
    # A pivot table has no row for a node without input, and no column for one without output.
    ids = numbered and (pivot or options.numbering == "names")
    if len(rows) == len(columns) == len(options.labels or rows) and (options.labels or not ids):
        if not options.labels and numbered and max(found) >= 0:
            raise ValueError(
                f"its rows and columns have different labels, {rows[:3]} and {columns[:3]} to "
                "begin with. Pass `numbering='names', missing=0.0` if a number means the same "
                "region on both, or `labels=` if both list the same regions in the same order."
            )
        if not (only_counts(rows) or only_counts(columns) or options.labels):
            raise mismatch("its rows and columns", rows, columns)
        return values, columns if only_counts(rows) else rows
    labels = columns + tuple(row for row, place in zip(rows, found, strict=True) if place < 0)
    if (
        (max(found) < 0 and not ids)
        or len(set(labels)) < len(labels)
        or len(set(places(rows, labels))) < len(rows)
    ):
        raise ValueError(
            f"its {len(rows)} rows and {len(columns)} columns are not square, and cannot be "
            "matched by their labels. Give each region one row and one column."
        )
    if options.missing is None:
        raise ValueError(
            f"its {len(rows)} rows and {len(columns)} columns name {len(labels)} regions, so it is "
            "not square. If it is complete, pass the value of the cells that it leaves out, as in "
            "`missing=0.0`. For a list of edges, pass its source and target columns as `ends=`."
        )
    if numbered:
        labels = tuple(sorted(labels, key=int))
    full = np.full((len(labels), len(labels)), np.nan)
    full[np.ix_(places(rows, labels), places(columns, labels))] = values
    return full, labels
