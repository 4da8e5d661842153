"""Square matrices that may be dense or sparse: conversion, checks and look-up."""

import sys
from typing import TypeAlias, Union

import numpy as np
import scipy

# Quoted, since SciPy imports `sparse` at its first use, and that takes long.
Matrix: TypeAlias = Union[np.ndarray, "scipy.sparse.csr_array"]


def is_sparse(value: object) -> bool:
    """Whether `value` is a SciPy sparse matrix, without importing those to find out."""
    return "scipy.sparse" in sys.modules and scipy.sparse.issparse(value)


def as_weights(value: object) -> Matrix:
    """A checked, read-only float64 copy of `value`, sparse if `value` is."""
    weights = as_floats(value, "weights", masked=0.0)
    if weights.ndim != 2 or weights.shape[0] != weights.shape[1] or weights.shape[0] == 0:
        raise ValueError(
            f"`weights` has shape {weights.shape}. "
            "Pass a square [target, source] matrix with a row for each region."
        )
    _require(
        weights,
        np.isfinite(stored(weights)),
        "weights",
        "Weights must be finite: write 0 where there is no connection.",
    )
    return read_only(weights)


def as_lengths(value: object, weights: Matrix) -> Matrix:
    """A checked, read-only float64 copy of `value`, sparse if `weights` is."""
    lengths = as_floats(value, "lengths")
    if isinstance(value, np.ma.MaskedArray) and value.shape == weights.shape:
        # Only a connection that exists needs a length.
        lengths[np.ma.getmaskarray(value) & ~to_dense(weights != 0)] = 0
    if lengths.shape not in ((), weights.shape):
        raise ValueError(
            f"`lengths` has shape {lengths.shape}, but `weights` has shape {weights.shape}. "
            "Pass a matrix of that shape, or one number for every connection."
        )
    if is_sparse(weights) and not is_sparse(lengths):
        lengths = with_stored(weights, np.broadcast_to(lengths, weights.shape)[positions(weights)])
    elif not is_sparse(weights):
        lengths = np.broadcast_to(to_dense(lengths), weights.shape).copy()
    values = stored(lengths)
    _require(
        lengths,
        np.isfinite(values) & (values >= 0),
        "lengths",
        "Lengths are in mm, finite and not negative: write 0 where there is no connection.",
    )
    return read_only(lengths)


def as_floats(value: object, argument: str, masked: float = np.nan) -> Matrix:
    """A float64 copy, with `masked` for any masked entry.

    A sparse one is sorted, and stores neither zeros nor an entry twice.
    """
    try:
        if np.iscomplexobj(value):  # type: ignore[arg-type]
            raise TypeError("the values are complex")
        if not is_sparse(value):
            return np.array(np.ma.asarray(value, np.float64).filled(masked), order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"`{argument}` cannot be read as real numbers ({error}). Pass a concrete array, "
            "a list of rows of equal length or a sparse matrix; `load_connectome` reads files."
        ) from error
    matrix = scipy.sparse.csr_array(value, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def read_only(matrix: Matrix) -> Matrix:
    stored(matrix).flags.writeable = False
    return matrix


def to_dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def stored(matrix: Matrix) -> np.ndarray:
    """The values in memory: a dense matrix itself, or the 1-D values of a sparse one."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def positions(matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each value in `stored(matrix)`."""
    if isinstance(matrix, np.ndarray):
        return np.divmod(np.arange(matrix.size).reshape(matrix.shape), matrix.shape[1])
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)), matrix.indices


def with_stored(matrix: Matrix, values: np.ndarray) -> Matrix:
    """A matrix of the same kind, with `values` in place of `stored(matrix)`."""
    if isinstance(matrix, np.ndarray):
        return values
    return scipy.sparse.csr_array(
        (values, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True
    )


def take(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The entries at pairs of indices, as a 1-D array."""
    # SciPy answers an empty look-up with a sparse matrix.
    return matrix[rows, columns] if rows.size else np.zeros(0)


def mirrored(matrix: Matrix) -> Matrix:
    """The mean of each pair of opposite entries, where a 0 counts as not measured."""
    total = matrix + matrix.T
    measured = matrix != 0
    return total - total * (measured * measured.T) / 2


def is_one_way(matrix: Matrix) -> bool:
    """Whether there are connections between regions, and none has a reverse."""
    pattern = scipy.sparse.csr_array(matrix != 0)
    loops = np.count_nonzero(pattern.diagonal())
    return pattern.nnz > loops == pattern.multiply(pattern.T).count_nonzero()


def _require(matrix: Matrix, valid: np.ndarray, argument: str, remedy: str) -> None:
    if not valid.all():
        row, column = (index[~valid][0] for index in positions(matrix))
        value = stored(matrix)[~valid][0]
        raise ValueError(f"`{argument}` holds {value} at [{row}, {column}]. {remedy}")
