"""Brings weights and lengths into one order and one orientation, with no gaps."""

import numpy as np

from jaxdelay.connectome import _matrices as matrices
from jaxdelay.connectome._labels import Names, matching, only_counts
from jaxdelay.connectome._matrices import Matrix, is_one_way
from jaxdelay.connectome._nodes import check_exact
from jaxdelay.connectome._options import Options, Role, Stored
from jaxdelay.connectome._tables import is_table, length_order, read_table


def stored_lengths(lengths: object, options: Options) -> Stored | None:
    """The lengths in a table, a graph or a matrix, or None for one number."""
    if is_table(lengths):
        return read_table(lengths, options.for_lengths()).matrices["lengths"]
    matrix = matrices.as_floats(lengths, "lengths")
    if matrix.ndim and (matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]):
        raise ValueError(f"`lengths` has shape {matrix.shape}. Pass a square matrix or a number.")
    return Stored(matrix) if matrix.ndim else None


def join(
    weights: Stored, lengths: Stored | None, options: Options, apart: bool
) -> tuple[Matrix, Matrix | None, Names | None]:
    """The two matrices as [target, source], complete and in one order, and their labels.

    Args:
        apart: The lengths come from elsewhere than the weights, so they may not cover them.
    """
    labels, mirror = _labels(weights, lengths, options.labels), options.mirror
    for label in labels or ():
        check_exact(label)
    if options.transpose and all(m.listed or m.oriented for m in (weights, lengths or weights)):
        raise ValueError(
            "it names sources and targets, so its direction is known. Leave out `transpose`; "
            "`ends=` says which column of a list of edges is the source."
        )
    matrix = _oriented(weights, lengths or weights, "weights", options)
    matrix = _filled(matrix, "weights", options.missing, None)
    if mirror is None and not weights.listed and _is_triangle(matrix):
        raise ValueError(_one_triangle("weights"))
    if one_way := bool(mirror and is_one_way(matrix)):
        matrix = matrices.mirrored(matrix)
    measured = None
    if lengths is not None:
        lengths = lengths._replace(values=_oriented(lengths, weights, "lengths", options))
        if apart or not lengths.listed:
            lengths = lengths._replace(values=length_order(weights, lengths, options.labels))
        measured = _filled(lengths.values, "lengths", options.missing, matrix)
        if mirror is None and not lengths.listed and _is_triangle(measured):
            if not _is_triangle(matrix):
                raise ValueError(_one_triangle("lengths"))
        elif mirror and is_one_way(measured):
            measured, one_way = matrices.mirrored(measured), True
        if lengths.listed and apart:
            _check_covered(matrix, measured, labels)
    if mirror and not one_way and (matrix != matrix.T).sum():
        raise ValueError(
            "its weights are stored in both directions and differ, so there is nothing to mirror. "
            "Leave out `mirror`; `symmetrise()` takes the mean of the two directions."
        )
    return matrix, measured, labels


def _labels(weights: Stored, lengths: Stored | None, given: Names | None) -> Names | None:
    """The user's labels, or else the weights', unless only the lengths have real names."""
    own, size = weights.labels, weights.values.shape[0]
    if given is not None:
        if len(given) != size:
            raise ValueError(
                f"it has {size} regions, but `labels` has {len(given)}. Name each once."
            )
        if own and matching(own, given) not in (None, list(range(size))):
            raise ValueError(
                "`labels` has the regions' own names in another order, and would rename them. "
                "Leave it out, and reorder them with `select(labels)`."
            )
        return given
    other = lengths.labels if lengths else None
    return other if not own or (other and only_counts(own) and set(own) != set(other)) else own


def _one_triangle(role: Role) -> str:
    return (
        f"only one triangle of the {role} is filled. Pass `mirror=True` if each value holds for "
        "both directions, or `mirror=False` to take the matrix as it is stored."
    )


def _oriented(stored: Stored, other: Stored, role: Role, options: Options) -> Matrix:
    """One of the two matrices as [target, source]. With unnamed axes, it may lie like the other."""
    if stored.listed or stored.oriented:
        return stored.values
    transpose = options.transpose and (stored.rows, other.rows) != ("target", "source")
    matrix = matrices.as_floats(stored.values.T if transpose else stored.values, role)
    if options.transpose is None and (stored.rows or other.rows) == "source":
        known = matrices.with_stored(matrix, np.nan_to_num(matrices.stored(matrix)))
        if (known != known.T).sum() and not (options.mirror and is_one_way(known)):
            cause = "the name of an axis says" if stored.rows else "the table beside them does"
            raise ValueError(
                f"the {role} may have a row for each source, as {cause}. Pass `transpose=True` "
                "if so, or `transpose=False` if they have a row for each target."
            )
    return matrix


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


def _is_triangle(matrix: Matrix) -> bool:
    """Whether exactly one side of the diagonal is filled."""
    rows, columns = matrix.nonzero()
    return bool((rows < columns).any() != (rows > columns).any())


def _check_covered(weights: Matrix, lengths: Matrix, labels: Names | None) -> None:
    """Refuses a separate list of lengths that leaves out a connection."""
    targets, sources = weights.nonzero()
    absent = (matrices.take(lengths, targets, sources) == 0) & (targets != sources)
    if absent.any():
        ends = [labels[i] if labels else int(i) for i in (sources[absent][0], targets[absent][0])]
        raise ValueError(
            f"the list of lengths has none for the edge from {ends[0]!r} to {ends[1]!r}. "
            "Add it, or pass `mirror=True` if each length holds for both directions."
        )
