"""Connections listed one by one, in a table or a graph, and their matrices."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy

from jaxdelay.connectome._labels import Names, folded
from jaxdelay.connectome._matrices import Matrix, is_one_way
from jaxdelay.connectome._nodes import BLANKS, Cells, Nodes, arrange, as_name
from jaxdelay.connectome._options import (
    Condition,
    Found,
    Options,
    Role,
    Stored,
    choose,
    holds_ids,
    is_measure,
    position,
    unclear_weights,
)

MAX_DENSE_NODES = 2000
MAX_EDGES = 100_000_000

_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_ROW_NUMBERS = re.compile(r"(?i)id|Unnamed: .*|__index_level.*")
# How tracer studies grade a connection.
_GRADE = r"(very )?(weak|strong|light|heavy|sparse|dense|low|high)|moderate|medium|absent|\+\++"
_QUANTITY = re.compile("|".join([r"[-+<>]?[.,]?\d[\d.,]*(e[-+]?\d+)? ?%?", _GRADE, *_TRUTHS]))

# Some rows of a table: their line numbers, if it has any, and their cells by column.
Block: TypeAlias = tuple[Sequence[int], Mapping[int, Cells]]


def _floats(cells: Cells, lines: Sequence[int]) -> np.ndarray:
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError as error:
        raise ValueError(f"a weight or a length is no number ({error}). Replace it.") from error


class EdgeList(NamedTuple):
    """A table with an edge on each row. It is read in blocks, since its cells may not fit.

    Attributes:
        ends: The positions of the source and the target among the `columns`.
        numeric: The positions of the columns that hold numbers.
        blocks: Goes through the rows once, for at least the columns at the given positions.
        numbers: Turns cells, with their line numbers, into numbers; NaN where they are empty.
        nodes: The nodes of a graph, whose ends are indices into these. Its last column says
            "directed" or "undirected", as a table's `Type` may.
    """

    columns: Sequence[str]
    ends: tuple[int, int]
    numeric: Sequence[int]
    blocks: Callable[[list[int]], Iterable[Block]]
    numbers: Callable[..., np.ndarray] = _floats
    nodes: Names | None = None


def read_edges(table: EdgeList, options: Options) -> Found:
    """The weights and the lengths of the edges, as [target, source]."""
    others = [name if i not in table.ends else "" for i, name in enumerate(table.columns)]
    # A column that the user names is taken for numbers, whatever it looked like.
    named = {
        argument: others[i]
        for argument, name in [("weights", options.weights), ("lengths", options.lengths)]
        if name and isinstance(name, str) and (i := position(name, others)) is not None
    }
    options = dataclasses.replace(options, **named)  # type: ignore[arg-type]
    usable = {
        i: name
        for i, name in enumerate(others)
        if name in named.values() or (name and not _ROW_NUMBERS.fullmatch(name))
    }
    names = [
        name
        for i, name in usable.items()
        if name in named.values() or is_measure(name) or i in table.numeric
    ]
    chosen = {role: position(name, others) for role, name in choose(names, options, True).items()}
    # Before every edge counts 1, the other columns are searched for weights that look like text.
    unweighted = options.role not in chosen and options.weights is None
    searched = usable or {i: name for i, name in enumerate(others) if name and i > max(table.ends)}
    unread = [i for i, name in searched.items() if unweighted and name not in names]
    nodes = Nodes()
    ends, values, stated = _gather(table, nodes, chosen, unread, options)

    ids = all(holds_ids(table.columns[end]) for end in table.ends)
    if table.nodes is None:
        labels, index, ordered = arrange(list(nodes.names), ids, options)
    else:
        labels, index, ordered = table.nodes, np.array(list(nodes.names), dtype=int), True
    ends = index.astype(np.int32)[ends]
    matrices = _matrices(ends, values, labels, options)
    # An undirected list has nodes in both columns; a projection from one group to another has not.
    doubtful = options.role == "weights" and options.mirror is None and not (stated or ids)
    if doubtful and np.isin(*ends.T).any() and _lists_pairs_once(ends, len(labels)):
        raise ValueError(
            "it lists each pair of regions once, so no edge has a reverse. Pass `mirror=True` if "
            "each holds for both directions, or `mirror=False` if it runs from source to target."
        )
    return Found({role: Stored(m, labels, True, ordered) for role, m in matrices.items()}, names)


def _gather(
    table: EdgeList,
    nodes: Nodes,
    chosen: Mapping[Role, int | None],
    unread: list[int],
    options: Options,
) -> tuple[np.ndarray, dict[Role, np.ndarray], bool]:
    """The kept edges' [source, target] and numbers, and whether rows state their direction."""
    where = {}
    for name, condition in (options.where or {}).items():
        if (column := position(name, table.columns)) is not None:
            where[column] = condition
        elif options.role == "weights":
            raise ValueError(f"`where` names {name!r}. Choose from {list(table.columns)}.")
    kind = len(table.columns) - 1 if table.nodes else position("type", table.columns)
    needed = {*table.ends, *chosen.values(), *where, *unread, kind}
    roles: list[Role] = list(dict.fromkeys([options.role, *chosen]))
    parts: list[list[np.ndarray]] = [[] for _ in range(1 + len(roles))]
    count, stated, undirected = 0, False, []
    for lines, cells in table.blocks(sorted(i for i in needed if i is not None)):
        if found := [
            table.columns[i] for i in unread if _holds_quantities(cells[i], table.columns[i])
        ]:
            raise unclear_weights(found)
        ends = nodes.number(*(cells[i] for i in table.ends))
        if (count := count + len(ends)) > MAX_EDGES:
            raise ValueError(f"it has more than {MAX_EDGES} rows, the limit. Filter it first.")
        kept = np.full(len(ends), True)
        for column, condition in where.items():
            numeric = callable(condition) and column in table.numeric
            tested = table.numbers(cells[column], lines).tolist() if numeric else cells[column]
            kept &= _meets(tested, condition)
        faults = {"lacks a source or a target. Complete or remove it": (ends < 0).any(axis=1)}
        block = [ends]
        for role in roles:
            if (column := chosen.get(role)) is None:
                block.append(np.full(len(ends), 1 if options.weights is None else options.weights))
                continue
            name, numbers = table.columns[column], _numbers(table, cells[column], lines)
            if options.missing is not None:
                numbers = np.where(np.isnan(numbers), options.missing, numbers)
            remedy = "Fill it in, or pass the value of such cells, as in `missing=0.0`"
            faults[f"has no number for {name!r}. {remedy}"] = np.isnan(numbers)
            faults[f"has an infinite {name!r}. Correct it"] = np.isinf(numbers)
            block.append(numbers)
        for fault, rows in faults.items():
            for row in np.flatnonzero(rows & kept)[:1]:
                named = [as_name(cells[end][row]) for end in table.ends]
                edge = _edge([table.nodes[int(i)] for i in named] if table.nodes else named)
                raise ValueError(f"{f'line {lines[row]}' if lines else edge} {fault}.")
        reverse = np.full(len(ends), False)
        if kind is not None and {"directed", "undirected"} & set(map(_key, set(cells[kind]))):
            stated = True
            reverse = kept & _meets(cells[kind], "undirected") & (ends[:, 0] != ends[:, 1])
        undirected.append(ends[reverse])
        for part, array in zip(parts, block, strict=True):
            part += [array[kept], array[reverse][:, ::-1] if array is ends else array[reverse]]
    if not count and not table.nodes:
        raise ValueError("it has a header but no edges. Pass a table that lists some.")
    pairs = np.concatenate(undirected)
    asked = len(pairs) and options.role == "weights" and options.repeats is None
    if asked and not _lists_pairs_once(pairs, len(nodes.names)):
        raise ValueError(
            "it lists an undirected edge from both of its ends. Pass `repeats='mean'` if the two "
            "rows are one connection, or `repeats='sum'` if they are two that add up."
        )
    ends, *values = (np.concatenate(parts.pop(0)) for _ in range(len(parts)))
    if where and not len(ends):
        raise ValueError(f"no row meets `where={options.where}`. Check the values in the table.")
    return ends, dict(zip(roles, values, strict=True)), stated


def _holds_quantities(cells: Cells, name: str) -> bool:
    """Whether most of a sample of the cells are numbers, percentages, truth values or grades."""
    sample = [as_name(cell).lower() for cell in cells[:: len(cells) // 1000 + 1]]
    # Numbers that repeat identify nothing: `groupby(...).count()` leaves counts under "id".
    if _ROW_NUMBERS.fullmatch(name) and len(set(sample)) == len(sample):
        return False
    fits = [bool(_QUANTITY.fullmatch(text)) for text in sample if text not in BLANKS]
    return any(fits) and 2 * sum(fits) >= len(fits)


def _numbers(table: EdgeList, cells: Cells, lines: Sequence[int]) -> np.ndarray:
    """The cells as numbers, where True is 1 and 50% is 0.5."""
    try:
        return table.numbers(cells, lines)
    except ValueError:
        texts = [as_name(cell) or "nan" for cell in cells]
    bare = [_TRUTHS.get(text.lower(), text.removesuffix("%")) for text in texts]
    return table.numbers(bare, lines) / [100 if text.endswith("%") else 1 for text in texts]


def _meets(cells: Cells, condition: Condition) -> np.ndarray:
    """Whether each cell passes a test, equals a value or is among several."""
    if callable(condition):
        passed = {c: condition(c if isinstance(c, float) else as_name(c)) for c in set(cells)}
    else:
        several = isinstance(condition, Iterable) and not isinstance(condition, str)
        wanted = set(map(_key, condition if several else [condition]))  # type: ignore[arg-type]
        passed = {cell: _key(cell) in wanted for cell in set(cells)}
    return np.fromiter(map(passed.__getitem__, cells), bool, len(cells))


@functools.lru_cache(2**12, typed=True)
def _key(cell: object) -> str:
    """A cell as `where` compares it, so that a way of typing filters out no row."""
    return folded(as_name(cell)).removesuffix(".0")


def _matrices(
    ends: np.ndarray, values: dict[Role, np.ndarray], labels: Names, options: Options
) -> dict[Role, Matrix]:
    """Joins the rows of each pair: counts add up, and anything else only as the user says."""
    size = len(labels)
    pairs = ends[:, 1].astype(np.int64) * size + ends[:, 0]
    order = np.argsort(pairs, kind="stable")
    pairs.sort()
    first = np.diff(pairs, prepend=-1) != 0
    del pairs
    repeated, starts = np.flatnonzero(~first), np.flatnonzero(first)
    sources, targets = ends[order[starts]].T
    matrices = {}
    for role in list(values):
        numbers = values.pop(role)[order].astype(np.float64, copy=False)
        differing = repeated[numbers[repeated] != numbers[repeated - 1]]
        if role == "lengths" and differing.size and options.repeats is None:
            row = differing[0]
            raise ValueError(
                f"{_edge([labels[i] for i in ends[order[row]]])} is listed with the lengths "
                f"{numbers[row - 1]} and {numbers[row]}, but a pair has one. Make them equal, or "
                "pass `repeats='sum'` or `repeats='mean'` for the weights, which averages them."
            )
        counted = role == "lengths" or not isinstance(options.weights, str | None)
        if repeated.size and not (options.repeats or counted) and (numbers % 1).any():
            raise ValueError(
                f"{_edge([labels[i] for i in ends[order[repeated[0]]]])} stands in several rows, "
                "and the weights are not counts. Pass `repeats='sum'` to add them up, or "
                "`repeats='mean'` to average them."
            )
        if not repeated.size or (role == "lengths" and not differing.size):
            numbers = numbers[starts]
        elif role == "lengths" or options.repeats == "mean":
            numbers = np.add.reduceat(numbers, starts) / np.diff(starts, append=len(numbers))
        else:
            numbers = np.add.reduceat(numbers, starts)
        matrix = scipy.sparse.csr_array((numbers, (targets, sources)), shape=(size, size))
        matrices[role] = matrix.toarray() if size <= MAX_DENSE_NODES else matrix
    return matrices


def _lists_pairs_once(ends: np.ndarray, size: int) -> bool:
    return is_one_way(scipy.sparse.csr_array((np.ones(len(ends), bool), ends.T), (size, size)))


def _edge(names: Sequence[str]) -> str:
    return f"the edge from {names[0]!r} to {names[1]!r}"
