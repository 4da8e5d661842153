"""A table of text with one edge on each row."""

import dataclasses
import itertools
import re
import statistics
from collections.abc import Sequence

from jaxdelay.connectome import EdgeList, Found, Options, read_edges, reading
from jaxdelay.readers._cells import MOST_TITLES, Numbers, Row, Text, has_text, is_number, is_text
from jaxdelay.readers._edge_rows import EdgeRows


def could_be_edges(rows: list[Row], options: Options) -> bool:
    """Whether rows that fit a matrix would also make sense as different edges between nodes."""
    cells = [row.filled[not row.cells[0] :] for row in rows]
    if options.numbering is not None and options.role == "weights" and len(cells[0]) < 5:
        return True
    if not 5 <= len(cells) + len(cells[0]) < 20 or any(
        len(row) < 2 or not all(row) for row in cells
    ):
        return False
    zeros = any(re.fullmatch(r"[-0.,]+(e.*)?", cell) for row in cells for cell in row[2:])
    if zeros or len({tuple(row[:2]) for row in cells}) < len(cells):
        return False
    sources, targets = {row[0] for row in cells}, {row[1] for row in cells}
    if has_text([*sources, *targets]):
        return has_text([*targets]) or any(map(is_number, sources))
    nodes = {float(cell) if _is_whole(cell) else -1 for cell in sources | targets}
    return min(nodes) in (0, 1) and max(nodes) - min(nodes) + 1 == len(nodes)


def refuse_adjacency_list(rows: list[Row]) -> None:
    """Refuses rows of a node and its neighbours, which would pass for edges or for a matrix."""
    data = [row.filled for row in rows if not row.comment and any(row.cells)]
    nodes, thirds = {cells[0] for cells in data}, {cells[2] for cells in data if cells[2:]}
    # NetworkX's `write_adjlist` puts the time in a comment, which its lists of edges lack.
    stamped = any(row.comment and "GMT" in " ".join(row.cells).split()[:1] for row in rows[1:2])
    # Otherwise each node has one row, which names other nodes. A few small weights may do that
    # by chance, but would not name most of the nodes.
    if (stamped and thirds) or (
        2 * len(thirds) > len(nodes) == len(data)
        and all(len(data) > len(c) == len(set(c)) and nodes.issuperset(c) for c in data)
    ):
        raise ValueError(
            "each row could be a node and its neighbours. If so, pass the graph that "
            "`networkx.read_adjlist` makes of it. Pass `ends=(0, 1)` if each row is one edge, or "
            "`headers='none'` if it is a matrix."
        )


def read(rows: list[Row], rest: Text, numbers: Numbers, options: Options, not_matrix: str) -> Found:
    """Reads the edges in `rows` and in the `rest`. `not_matrix` says why they are no matrix."""
    rows = [row for row in rows if any(row.cells)]
    by_name = options.ends if options.ends and isinstance(options.ends[0], str) else None
    header = None if options.headers == "none" else named_header(rows, by_name, numbers.separator)
    if by_name and header is None:
        raise ValueError(f"no header has the columns {by_name}. Pass their exact names as `ends`.")
    ends = reading.find_ends(header.cells if header else [], options.ends)
    body = [row for row in rows if not row.comment and row.line > (header.line if header else 0)]
    if not body:
        raise ValueError("it has a header but no edges. Pass a file that lists some.")
    if options.weights is None and "'weight':" in "".join(body[-1].cells):
        raise ValueError("its weights are in dictionaries. Save it with `write_weighted_edgelist`.")
    width = _typical([len(row.filled) for row in body])
    if ends is None:
        margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in body)
        # Under the empty corner of a header stand the numbers of the rows.
        corner, *heads = body[0].filled
        if not corner and len(heads) == width - 1 > 1 and all(map(is_text, heads)):
            margin = max(margin, 1)
        ends = margin, margin + 1
    numeric = [i for i in range(len(header.filled) if header else width) if _mostly(body, i)]
    numeric = [i for i in numeric if i not in ends]
    if (
        header is None
        and options.ends is None
        and not _evident(body, ends, numeric, width, options)
    ):
        raise ValueError(
            f"{not_matrix}. A matrix needs a row and a column for each region, and `headers=` "
            "says where labels stand that look like numbers. For a list of edges, pass its source "
            f"and target columns, as in `ends={ends}`."
        )
    if max(ends) >= (len(header.filled) if header else width):
        raise ValueError(f"`ends` is {ends}, but line {body[-1].line} has {width} cells.")
    if header is None:
        header, body = _unnamed_header(body, ends, numeric, width, options)
        if options.ends is None:
            _check_ends(body, ends, width)
    else:
        names = list(filter(None, header.cells))
        square = 2 < len(names) == len(body) and not any(has_text(row.cells) for row in body)
        if square and options.ends is None and not any(map(reading.is_measure, names)):
            raise ValueError(
                "it could be a matrix or a list of edges. Pass `headers='top'` for a matrix, "
                f"or `ends={tuple(map(header.at, ends))}` for edges."
            )
        _check_header(header, rows, body, ends, numeric)

    columns = header.filled if header else [f"column {i + 1}" for i in range(width)]
    # The number after the two ends is the weight, by a convention that everybody shares.
    third = columns[numeric[0]] if header is None and numeric == [max(ends) + 1] else None
    if options.weights is None and options.role == "weights" and third != options.lengths:
        options = dataclasses.replace(options, weights=third)
    # A cell that holds the separator pushes the rest of its row one column too far.
    spill = len(columns) if header or is_number(body[-1].at(width - 1)) else None
    numbers.settle(row.at(i) for row in body for i in numeric)

    # Whole numbers are parsed much faster than text, but "007" would lose its zeros.
    whole = [i for i in ends if options.numbering != "names" and body[-1].at(i).isdecimal()]
    blocks = EdgeRows(body, rest, columns, ends, spill, whole, options).blocks
    return read_edges(EdgeList(columns, ends, numeric, blocks, numbers), options)


def named_header(rows: list[Row], ends: Sequence[str | int] | None, separator: str) -> Row | None:
    """The row that names the source and the target. It may be a comment, as NumPy writes it."""
    data = [row for row in rows if not row.comment and any(row.cells)]
    width, found, reversed_at = _typical([len(row.filled) for row in data]), None, 0
    for row in rows[:MOST_TITLES]:
        if row.comment and row.line > data[0].line:
            continue
        if separator != " " and (ends or not any(map(is_number, row.cells))):
            fits = not row.comment or len(row.filled) == width
            if fits and reading.find_ends(row.cells, ends):
                if not row.comment:
                    return row
                found = row
                continue
        # A header may have been typed with another separator than the rows have.
        words = _words(row, separator)
        if any(map(is_number, words)) or re.search(r"(?i)\bfrom .+ to\b", " ".join(words)):
            continue
        pairs = [reading.find_ends(words[i : i + 2], ends) for i in range(len(words))]
        # One that is a name short is no title either, and the rows will not fit under it.
        is_short = len(words) == width - 1 and any(pairs) and not row.comment
        if is_short or (len(words) == width and (any(pairs) or not row.comment)):
            if reading.find_ends(words, ends) and not (found and not found.comment):
                found = row._replace(cells=words)
        elif (1, 0) in pairs and row.line <= data[0].line and ends is None:
            reversed_at = row.line
    if reversed_at and not found:
        raise ValueError(
            f"line {reversed_at} names the target before the source, but does not fit the columns. "
            "Make it a header with a name for each column, or remove it."
        )
    return found


def _words(row: Row, separator: str) -> list[str]:
    if separator == " " and not re.search("[,;|]", "".join(row.cells)):
        return list(filter(None, row.cells)) if row.comment else row.filled
    return re.findall(r"[^\s,;|]+", " ".join(row.cells))


def _check_header(
    header: Row, rows: list[Row], body: list[Row], ends: tuple[int, int], numeric: list[int]
) -> None:
    """Refuses a header that could be an edge, or that would hide one."""
    nodes = {row.at(end) for row in body for end in ends}
    for row in rows:
        above = row.line <= header.line and not row.comment and _could_be_edge(row, ends, numeric)
        if above and (numeric or nodes & set(map(row.at, ends))):
            raise ValueError(
                f"line {row.line} could be an edge, but line {header.line} reads like a header. "
                "Remove one, or pass `ends=(0, 1), headers='none'` if every row is an edge."
            )


def _unnamed_header(
    body: list[Row], ends: tuple[int, int], numeric: list[int], width: int, options: Options
) -> tuple[Row | None, list[Row]]:
    """Parts the edges from the titles above them, and from a header with unfamiliar names."""
    start = next((i for i, row in enumerate(body) if _could_be_edge(row, ends, numeric, width)), 0)
    nodes = {row.at(end) for row in body[start:] for end in ends}
    # A row above that names one of the nodes is a faulty edge rather than a title.
    for i, row in reversed(list(enumerate(body[:start]))):
        if row.at(min(ends)) in nodes or not has_text(row.cells):
            start = i
    above, body = body[start - 1] if start else None, body[start:]
    if above and len(above.filled) != width and len(above.cells) < width:
        above = above._replace(cells=re.split(r"\s*[\t,;|]\s*", "\t".join(above.cells)))
    if options.headers == "none":
        return None, body
    # The cell above the numbers of the rows may be empty.
    names = tuple(filter(None, above.cells[min(ends) :]))[:2] if above else ()
    if above and len(names) == 2 and width <= len(above.filled) <= len(body[0].cells):
        if options.ends is None:
            raise ValueError(
                f"its header, {above.filled}, does not say which column is the source and which "
                f"the target. Pass them in that order, as in `ends={names}`."
            )
        return above, body
    if options.headers == "top":
        return body[0], body[1:]
    gaps = [i for i in range(1, len(body)) if body[i].line > body[i - 1].line + 1]
    titled = len(gaps) == 1 and gaps[0] < 5
    first, rest = (
        {row.at(end) for row in part for end in ends}
        for part in (body[: gaps[0] if titled else 1], body[gaps[0] if titled else 1 :])
    )
    unlike = titled or not numeric or (has_text([*first]) and not has_text([*rest]))
    # Matrix Market without its banner starts with the size and the number of entries.
    sizes = len(first) == 1 and body[0].at(2) == str(len(body) - 1) and not has_text([*first])
    if rest and (sizes or _counts_columns(body, ends) or (unlike and not first & rest)):
        raise ValueError(
            f"line {body[0].line} could be an edge, a header or a title. Pass `headers='none'` for "
            "an edge or `headers='top'` for a header, or put # before a title."
        )
    return None, body


def _check_ends(body: list[Row], ends: tuple[int, int], width: int) -> None:
    """Sources are mostly targets too. Numbers of rows or of animals may stand before them."""
    columns = [{row.at(i) for row in body} - {""} for i in range(ends[0], width)]
    overlaps = [len(a & b) / max(len(a | b), 1) for a, b in itertools.pairwise(columns)]
    if len(body) > width and max(overlaps) > 2 * overlaps[0] + 0.1:
        best = ends[0] + overlaps.index(max(overlaps))
        raise ValueError(
            "it has no header to say which columns are the source and the target. Pass their "
            f"positions from 0: `ends={best, best + 1}`, which share most names, or `ends={ends}`."
        )


def _counts_columns(body: list[Row], ends: tuple[int, int]) -> bool:
    """Whether the first row is the header `0,1,2` of pandas, and would be an odd edge."""
    first, *rest = body
    numbers = first.filled[not first.at(0) :]
    if numbers != list(map(str, range(len(numbers)))):
        return False
    pairs = {tuple(map(row.at, ends)) for row in rest}
    has_points = len(numbers) > 2 and all("." in row.at(len(first.filled) - 1) for row in rest)
    is_odd = ("0", "1") in pairs or not any("0" in pair for pair in pairs)
    return is_odd or has_points or bool(rest[0].at(0) and not first.at(0))


def _could_be_edge(row: Row, ends: Sequence[int], numeric: list[int], width: int = 0) -> bool:
    cells = [row.at(i) for i in numeric]
    fits = any(c and not is_text(c) for c in cells) if cells else len(row.filled) >= width
    return fits and all(map(row.at, ends))


def _evident(
    body: list[Row], ends: tuple[int, int], numeric: list[int], width: int, options: Options
) -> bool:
    """Whether a table without a header can only be a list of edges."""
    edges = [row for row in body if _could_be_edge(row, ends, numeric, width)]
    named = [has_text([row.at(end) for row in edges]) for end in ends]
    # A stray word in a matrix does not make its first column one of targets.
    stray = len(edges) == width - 1 > 2 and _mostly(edges, ends[1])
    if numeric and ((all(named) and not stray) or (any(named) and len(edges) > width + 1)):
        return True
    edges = edges[has_text(edges[0].cells) :] if edges else []
    whole = all(_is_whole(row.at(end)) for row in edges for end in ends)
    if not (edges and whole and 1 < (columns := width - ends[0]) <= 4):
        return False
    # A matrix under numbers for labels has one row more than it has columns.
    long = len(edges) > columns > 2 or options.numbering is not None
    return len(edges) > columns + 1 or (long and could_be_edges(edges, options))


def _mostly(rows: list[Row], column: int) -> bool:
    """Whether a column holds numbers. Its first cell may be a header's."""
    cells = [row.at(column) for row in rows[-200:]]
    count = sum(map(is_number, cells))
    return count > 0 and (count >= sum(map(is_text, cells)) or is_number(cells[-1]))


def _typical(widths: list[int]) -> int:
    return statistics.mode(widths[:-200:-1])


def _is_whole(cell: str) -> bool:
    return re.fullmatch(r"\d+(\.0*)?|\d\.\d+e\+?\d+", cell) is not None and float(cell) % 1 == 0
