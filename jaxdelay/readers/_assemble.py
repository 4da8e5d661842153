"""Brings the weights and the lengths into one order and one orientation, with no gaps."""

import numpy as np
import scipy

from jaxdelay.connectome import Matrix, _matrices as matrices
from jaxdelay.readers import _labels
from jaxdelay.readers._contents import Labels, Options, Role, Stored


def join(
    weights: Stored, lengths: Stored | None, options: Options, transpose: bool, mirror: bool | None
) -> tuple[Matrix, Matrix | None]:
    """The two matrices as [target, source], complete and in the order of the weights."""
    matrix = _oriented(weights, "weights", transpose)
    matrix = _filled(matrix, "weights", options.missing, None)
    if mirror is None and not weights.listed and _is_triangle(matrix):
        raise ValueError(_one_triangle("weights"))
    one_way = is_one_way(matrix) if mirror else False
    if one_way:
        matrix = matrices.mirrored(matrix)
    measured = None
    if lengths is not None:
        measured = _oriented(lengths, "lengths", transpose)
        if (order := _length_order(weights, lengths, options.labels)) is not None:
            measured = _labels.reordered(measured, order)
        measured = _filled(measured, "lengths", options.missing, matrix)
        if mirror is None and not lengths.listed and _is_triangle(measured):
            if not _is_triangle(matrix):
                raise ValueError(_one_triangle("lengths"))
        elif mirror and is_one_way(measured):
            measured, one_way = matrices.mirrored(measured), True
        if lengths.listed and lengths.apart:
            _check_covered(matrix, measured, weights.labels)
    if mirror and not one_way and not _is_symmetric(matrix):
        raise ValueError(
            "its weights are stored in both directions and differ, so there is nothing to mirror. "
            "Leave out `mirror`; `symmetrise()` takes the mean of the two directions."
        )
    return matrix, measured


def _one_triangle(role: str) -> str:
    return (
        f"only one triangle of the {role} is filled. Pass `mirror=True` if each value holds for "
        "both directions, or `mirror=False` to take the matrix as it is stored."
    )


def best_labels(weights: Stored, lengths: Stored | None) -> Labels | None:
    """The labels of the weights, unless only the lengths have real names."""
    if lengths is None or lengths.labels is None:
        return weights.labels
    if weights.labels is None:
        return lengths.labels
    numbered = _labels.only_counts(weights.labels) and set(weights.labels) != set(lengths.labels)
    return lengths.labels if numbered else weights.labels


def _oriented(stored: Stored, role: Role, transpose: bool) -> Matrix:
    """A float64 copy as [target, source]."""
    values = stored.values.T if transpose and not stored.listed else stored.values
    return matrices.as_floats(values, role)


def _length_order(weights: Stored, lengths: Stored, labels: Labels | None) -> list[int] | None:
    """Where each region of the weights stands in the lengths, or None for the same place."""
    sizes = weights.values.shape[0], lengths.values.shape[0]
    if weights.labels and lengths.labels:
        if (order := _labels.matching(lengths.labels, weights.labels)) is not None:
            return order
        numbered = _labels.only_counts(weights.labels) or _labels.only_counts(lengths.labels)
        if labels is None and not numbered:
            raise ValueError(
                "the weights and the lengths have different labels: "
                f"{_labels.difference(weights.labels, lengths.labels)}. Correct them, or pass "
                "`labels=` with the regions in the order that both files have."
            )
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
    return None


def _filled(matrix: Matrix, role: Role, missing: float | None, weights: Matrix | None) -> Matrix:
    """Replaces NaN. The length of a connection that does not exist needs no value."""
    values = matrices.stored(matrix)
    blank = np.isnan(values)
    if not blank.any():
        return matrix
    rows, columns = (index[blank] for index in matrices.positions(matrix))
    needed = np.full(rows.size, True) if weights is None else weights[rows, columns] != 0
    if missing is None and needed.any():
        raise ValueError(
            f"the {role} have an empty cell or NaN at [{rows[needed][0]}, {columns[needed][0]}]. "
            "Fill it in, or pass the value of such cells, as in `missing=0.0`."
        )
    return matrices.with_stored(matrix, np.where(blank, missing or 0.0, values))


def is_one_way(matrix: Matrix) -> bool:
    """Whether there are connections between regions, and none has a reverse."""
    pattern = scipy.sparse.csr_array(matrix != 0)
    between = pattern.nnz - np.count_nonzero(pattern.diagonal())
    return between > 0 and scipy.sparse.triu(pattern.multiply(pattern.T), k=1).count_nonzero() == 0


def _is_triangle(matrix: Matrix) -> bool:
    """Whether exactly one side of the diagonal is filled."""
    rows, columns = matrix.nonzero()
    return bool((rows < columns).any() != (rows > columns).any())


def _is_symmetric(matrix: Matrix) -> bool:
    return (matrix != matrix.T).sum() == 0


def _check_covered(weights: Matrix, lengths: Matrix, labels: Labels | None) -> None:
    """Refuses a separate list of lengths that leaves out a connection."""
    targets, sources = weights.nonzero()
    absent = (matrices.take(lengths, targets, sources) == 0) & (targets != sources)
    if absent.any():
        ends = [labels[i] if labels else int(i) for i in (sources[absent][0], targets[absent][0])]
        raise ValueError(
            f"the list of lengths has none for the edge from {ends[0]!r} to {ends[1]!r}. "
            "Add it, or pass `mirror=True` if each length holds for both directions."
        )


def distances(centres: np.ndarray | None, weights: Matrix) -> Matrix:
    if centres is None:
        raise ValueError("it has no centres to measure between. Pass other `lengths`.")
    rows, columns = matrices.positions(weights)
    squares = sum((axis[rows] - axis[columns]) ** 2 for axis in centres.astype(float).T)
    return matrices.with_stored(weights, np.sqrt(squares))
