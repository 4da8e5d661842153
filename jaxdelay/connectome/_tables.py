"""The tables and graphs of pandas, xarray and NetworkX."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np

from jaxdelay.connectome._edge_list import Block, EdgeList, read_edges
from jaxdelay.connectome._labelled import labelled
from jaxdelay.connectome._labels import (
    Names,
    counting_order,
    from_levels,
    matching,
    mismatch,
    only_counts,
)
from jaxdelay.connectome._matrices import Matrix, as_floats, to_dense
from jaxdelay.connectome._nodes import as_name
from jaxdelay.connectome._options import (
    Found,
    Options,
    Role,
    Stored,
    check_nodes,
    choose,
    end_of,
    find_ends,
    in_mm,
)

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    import xarray as xr

Table: TypeAlias = Union["pd.DataFrame", "pd.Series", "xr.DataArray", "xr.Dataset", "nx.Graph"]

_BLOCK_ROWS = 2**19


def is_graph(value: object) -> bool:
    return _is(value, "networkx.Graph")


def is_table(value: object) -> bool:
    if _is(value, "pandas.Series"):
        return value.index.nlevels > 1  # type: ignore[attr-defined]
    return _is(value, "pandas.DataFrame", "xarray.DataArray", "xarray.Dataset", "networkx.Graph")


def read_table(table: Table, options: Options) -> Found:
    """A list of edges if the columns or `ends` name a source and a target, or else a matrix."""
    if is_graph(table):
        return _read_graph(table, options)
    has_matrices = _is(table, "xarray.Dataset") and len(table.sizes) == 2
    if has_matrices and not find_ends([*map(str, (*table.dims, *table.data_vars))], options.ends):
        return _read_variables(table, options)
    frame = _as_frame(table, options)
    if frame.index.nlevels > 1 and frame.columns.nlevels == 1:
        frame = frame.reset_index()
    columns = _names(frame.columns)
    if _starts_with_labels(frame, columns, options):
        frame, columns = frame.iloc[:, 1:].set_axis(frame.iloc[:, 0]), columns[1:]
    kinds = [dtype.kind for dtype in frame.dtypes]
    rows = _names(frame.index[: len(columns) + 1])
    # Atlases have regions called PRE and POST.
    square = len(set(rows) & set(columns)) > 1 and not (options.ends and only_counts(rows))
    if not square and (ends := find_ends(columns, options.ends)):
        if max(ends) >= len(columns):
            raise ValueError(f"`ends` is {ends}, but the columns are {columns}. Count from 0.")
        numeric = [i for i, kind in enumerate(kinds) if kind in "iuf"]
        return read_edges(EdgeList(columns, ends, numeric, lambda i: _blocks(frame, i)), options)

    rows = _names(frame.index)
    axes = as_name(frame.index.names[-1]), as_name(frame.columns.names[-1])
    # pandas counts the rows of a table that has no labels for them.
    counted = bool(frame.size) and only_counts(rows) and not any(axes)
    if not frame.size or "O" in kinds[1:] or (counted and len(rows) != len(columns)):
        raise ValueError(
            f"it is no square matrix of numbers, and its columns, {list(columns[:20])}, do not "
            "name a source and a target. For a list of edges, pass those two as `ends=`."
        )
    headed = frame.index.dtype.kind == "i" and frame.columns.dtype.kind == "O"
    if counted and headed and rows[0] == "0" and not (options.numbering or matching(columns, rows)):
        rows = columns
    values = to_dense(as_floats(frame.to_numpy(float, na_value=np.nan), options.role))
    return lone_matrix(labelled(values, rows, columns, axes, options), options)


def _as_frame(table: Table, options: Options) -> pd.DataFrame:
    if _is(table, "pandas.Series"):
        return table.to_frame(table.name or "weight")
    if _is(table, "xarray.Dataset"):
        table = table.map(lambda x: in_mm(x, str(x.name), x.attrs.get("units", ""), options))
        return table.to_dataframe().reset_index(drop=len(table.sizes) == 1)
    if not _is(table, "xarray.DataArray"):
        return table
    if table.ndim != 2:
        raise ValueError(f"it has the dimensions {table.dims}. Select one matrix, with two.")
    return in_mm(table, options.role, table.attrs.get("units", ""), options).to_pandas()


def _read_variables(dataset: Table, options: Options) -> Found:
    """The matrices of a dataset whose dimensions do not say which is the source."""
    names = [str(name) for name, x in dataset.data_vars.items() if x.ndim == 2]
    found: dict[Role, Stored] = {}
    for role, name in choose(names, options).items():
        alone = dataclasses.replace(options, role=role, weights=None, lengths=None)
        found |= read_table(dataset[name], alone).matrices
    return Found(found, names)


def _names(axis: pd.Index) -> Names:
    levels = map(axis.get_level_values, range(axis.nlevels))
    return from_levels([tuple(map(as_name, level)) for level in levels])


def _starts_with_labels(frame: pd.DataFrame, columns: Names, options: Options) -> bool:
    """Whether the labels of a matrix's rows are in its first column, as after `reset_index`."""
    if len(columns) < 2:
        return False
    first, heads = tuple(map(as_name, frame.iloc[: len(columns), 0])), columns[1:]
    square = frame.dtypes.iloc[0].kind == "O" and len(frame) == len(heads)
    if square and matching(heads, first):
        return True
    pivot = end_of(columns[0]) and (set(first) & set(heads) or all(map(str.isdecimal, heads)))
    return bool(square or pivot) and not (options.ends or find_ends(columns))


def _blocks(frame: pd.DataFrame, positions: Sequence[int]) -> Iterator[Block]:
    """The cells of some columns, with None where they are empty."""
    for start in range(0, len(frame), _BLOCK_ROWS):
        part = frame.iloc[start : start + _BLOCK_ROWS]
        columns = {i: part.iloc[:, i] for i in positions}
        yield (
            (),
            {
                i: c.to_numpy(object, na_value=None) if c.hasnans else c.to_numpy()
                for i, c in columns.items()
            },
        )


def lone_matrix(matrix: Stored, options: Options) -> Found:
    """What is found where there is one matrix and nothing else."""
    return Found(dict.fromkeys(choose(["matrix"], options), matrix))


def length_order(weights: Stored, lengths: Stored, labels: Names | None) -> Matrix:
    """The lengths with their regions in the order of the weights'."""
    sizes = weights.values.shape[0], lengths.values.shape[0]
    for names in filter(None, [weights.labels, labels] if lengths.labels else []):
        if (order := matching(lengths.labels or (), names)) is not None:
            return lengths.values[order][:, order]
    if weights.labels and lengths.labels and not labels:  # noqa: SIM102
        if not (only_counts(weights.labels) or only_counts(lengths.labels)):
            raise mismatch("the weights and the lengths", weights.labels, lengths.labels)
    if sizes[0] != sizes[1]:
        hint = ", or `labels=` with the nodes that have no edge too" if weights.listed else ""
        raise ValueError(
            f"the weights have {sizes[0]} regions and the lengths {sizes[1]}. "
            f"Pass `lengths` for the same regions{hint}."
        )
    if not (weights.ordered and lengths.ordered):
        raise ValueError(
            "a list of named edges has no order of regions, so it cannot be matched with a "
            "matrix that has no labels. Pass `labels=` with the names in the matrix's order."
        )
    return lengths.values


def read_arcs(
    labels: Names,
    arcs: Sequence[tuple[int, int, bool, Mapping[str, object]]],
    options: Options,
    keys: Names = (),
) -> Found:
    """A graph's edges: each a source, a target, whether it is directed, and its attributes.

    `keys` are what the graph itself calls the nodes, beside their `labels`.
    """
    if not labels:
        raise ValueError("its graph has no nodes. Pass one that has some.")
    check_nodes(len(labels))
    # Numbered nodes go by their numbers, as in a list of edges, whenever they were added.
    order = counting_order(labels) or counting_order(keys)
    if order and options.numbering != "names" and options.labels != labels:
        labels, place = tuple(labels[i] for i in order), np.argsort(order).tolist()
        arcs = [(place[arc[0]], place[arc[1]], arc[2], arc[3]) for arc in arcs]
    names = list(dict.fromkeys(name for *_, attributes in arcs for name in attributes))
    cells: list[list[object]] = [[arc[0] for arc in arcs], [arc[1] for arc in arcs]]
    cells += [[arc[3].get(name) for arc in arcs] for name in names]
    cells += [["directed" if arc[2] else "undirected" for arc in arcs]]
    numeric = [
        i
        for i, column in enumerate(cells)
        if any(isinstance(cell, Real) and not isinstance(cell, bool) for cell in column)
    ]
    columns, block = ["", "", *map(str, names), ""], ((), dict(enumerate(cells)))
    return read_edges(EdgeList(columns, (0, 1), numeric, lambda _: [block], nodes=labels), options)


def _read_graph(graph: nx.Graph, options: Options) -> Found:
    """The nodes are called by their `name` or `label` attribute, if every one has it."""
    names = [[name for _, name in graph.nodes(data=key)] for key in ("name", "label")]
    labels = next((listed for listed in names if None not in listed), list(graph))
    index = {node: i for i, node in enumerate(graph)}
    defaults, directed = graph.graph.get("edge_default", {}), graph.is_directed()
    arcs = [(index[s], index[t], directed, defaults | data) for s, t, data in graph.edges.data()]
    # NetworkX forgets from which end an undirected edge was listed. Where all stand twice, the
    # second is taken to be from the other end.
    if not directed and {graph.number_of_edges(s, t) for s, t in graph.edges() if s != t} == {2}:
        arcs.sort(key=lambda arc: arc[0] == arc[1])
        arcs[1::2] = [(t, s, directed, data) for s, t, _, data in arcs[1::2]]
    return read_arcs(tuple(map(as_name, labels)), arcs, options, tuple(map(as_name, graph)))


def _is(value: object, *classes: str) -> bool:
    """Whoever holds a library's object has imported it, so there is no need to import it here."""
    named = (name.split(".") for name in classes)
    return any(isinstance(value, getattr(sys.modules.get(m), name, ())) for m, name in named)
