"""Matches the values of a pandas or xarray object to nodes by their labels."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import PyTree


def by_label(tree: PyTree, labels: Sequence[str]) -> PyTree:
    """`tree` with an array in the order of `labels` in place of each labelled column."""
    if not any(map(_is_column, jax.tree.leaves(tree))):
        return tree
    return jax.tree.map(lambda x: _ordered(x, labels).to_numpy() if _is_column(x) else x, tree)


def matrix_by_label(matrix: PyTree, rows: Sequence[str], columns: Sequence[str]) -> PyTree:
    """A table with its rows and columns in these orders. Anything else stays as it is."""
    if not _is_labelled(matrix, 2):
        return matrix
    return columns_by_label(_ordered(matrix, rows), columns)


def columns_by_label(matrix: PyTree, labels: Sequence[str]) -> PyTree:
    """A table with its columns in the order of `labels`. Anything else stays as it is."""
    return _ordered(matrix.T, labels).T if _is_labelled(matrix, 2) else matrix


def has_labels(value: PyTree) -> bool:
    """Whether the last axis of a column or a table is labelled with more than a count."""
    if not (_is_labelled(value, 1) or _is_labelled(value, 2)):
        return False
    return not _only_count(_names(_in_pandas(value.T)))


def _is_column(value: object) -> bool:
    return _is_labelled(value, 1)


def _is_labelled(value: PyTree, ndim: int) -> bool:
    return hasattr(type(value), "reindex") and value.ndim == ndim


def _ordered(table: PyTree, labels: Sequence[str]) -> PyTree:
    table = _in_pandas(table)
    if _only_count(labels) or (names := _names(table)) == list(labels):
        return table
    places = {name: place for place, name in enumerate(names)}
    missing = [label for label in labels if label not in places]
    # Beside named nodes, whole numbers are taken for a numbering, such as an atlas's.
    if _only_count(names) or (
        all(map(str.isdecimal, names)) and not any(map(str.isdecimal, labels))
    ):
        return table
    if not missing and len(places) == len(names):
        return table.iloc[np.array([places[label] for label in labels])]
    cause = f"none for {missing[0]!r}" if missing else "a label twice"
    raise ValueError(
        f"Some values are labelled, as with {names[0]!r}, but have {cause}. Give each node one "
        "value under its label, or pass `.to_numpy()` to take them in their order."
    )


def _in_pandas(table: PyTree) -> PyTree:
    return table if hasattr(table, "iloc") else table.to_pandas()


def _names(table: PyTree) -> list[str]:
    """pandas turns whole numbers into floats once one is missing."""
    return [str(x).removesuffix(".0") if isinstance(x, float) else str(x) for x in table.index]


def _only_count(names: Sequence[str]) -> bool:
    """The numbers from 0 name nothing: they may be those that rows had before they were sorted."""
    return set(names) == set(map(str, range(len(names))))
