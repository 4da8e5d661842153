"""The `Connectome` class and its preparations."""

import dataclasses
import difflib
import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, final

import numpy as np
from numpy.typing import ArrayLike

from jaxdelay._base import Labels
from jaxdelay.connectome import _matrices as matrices
from jaxdelay.connectome._assemble import join, stored_lengths
from jaxdelay.connectome._labels import Names, as_names, matching
from jaxdelay.connectome._matrices import Matrix, is_sparse
from jaxdelay.connectome._options import Found, Options, Stored
from jaxdelay.connectome._tables import Table, is_graph, is_table, read_table

# A million numbers take 60 MB as text, so they become labels only when asked for.
_on_first_use = functools.cached_property(lambda self: tuple(self._labels))


@final
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Connectome:
    """Regions, and the weight and length of each connection between them.

    A connectome is immutable and lives on the host, in float64. Its preparations return new
    connectomes, so they chain: `conn.drop_self_connections().symmetrise().normalise()`.

    Args:
        weights: A square matrix in which `weights[i, j]` runs from region j to region i: an
            array, nested lists, or a SciPy sparse matrix, which stays sparse. A masked entry
            is no connection. Or a pandas or xarray table, which is a matrix matched by its
            labels or a list of edges. Or a NetworkX graph, whose edges have a `weight`
            attribute or else count 1 each.
        lengths: Tract lengths in mm, as a matrix like `weights` or one number for every
            connection. It may name a column of a list of edges, or an attribute of a graph.
        labels: A name for each region. By default those of the table or graph, or "0", "1", ...
        centres: The position of each region in mm, [region, 3].
    """

    weights: Matrix
    lengths: Matrix | None
    centres: np.ndarray | None
    labels: Names = _on_first_use  # type: ignore[assignment]
    if TYPE_CHECKING:
        _labels: Labels = dataclasses.field(init=False)

    def __init__(
        self,
        weights: ArrayLike | Matrix | Table,
        lengths: ArrayLike | Matrix | Table | str | None = None,
        labels: Iterable[object] | None = None,
        centres: ArrayLike | None = None,
    ) -> None:
        if is_table(weights) or is_table(lengths):
            weights, lengths, labels = _from_tables(weights, lengths, labels)
        matrix = matrices.as_weights(weights)
        size = matrix.shape[0]
        listed = range(size) if labels is None else labels
        names = Labels(listed if isinstance(listed, range | Labels) else as_names(listed))
        if len(names) != size:
            raise ValueError(
                f"`labels` has {len(names)} names, but there are {size} regions. Pass one for each."
            )
        vars(self).update(
            weights=matrix,
            lengths=None if lengths is None else matrices.as_lengths(lengths, matrix),
            centres=None if centres is None else _as_centres(centres, names),
            _labels=names,
        )

    @property
    def size(self) -> int:
        """The number of regions."""
        return self.weights.shape[0]

    @property
    def has_labels(self) -> bool:
        """Whether the regions have other labels than "0", "1", ..., without making those."""
        return self._labels != Labels(self.size)

    def edges(self, dense: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The connections as 1-D `(targets, sources, weights, lengths)`, by target, then source.

        These are the non-zero weights, or with `dense=True` every pair of regions.
        """
        if self.lengths is None:
            raise ValueError(
                "This connectome has no `lengths`, so its delays are unknown. Pass them to "
                "`Connectome` or `load_connectome`, or pass `lengths=0.0` for no delays."
            )
        matrix = matrices.to_dense(self.weights) if dense else self.weights
        weights = matrices.stored(matrix)
        keep = (weights != 0) | dense
        targets, sources = (index[keep].astype(np.int32) for index in matrices.positions(matrix))
        return targets, sources, weights[keep], matrices.take(self.lengths, targets, sources)

    def normalise(self, by: Literal["max", "mean", "row", "max_row"] = "max") -> "Connectome":
        """Divides the weights by a measure of their absolute values.

        Args:
            by: `"max"` is the largest weight, and `"mean"` the mean over all pairs of regions,
                connected or not. `"row"` is the summed input of each region, separately, and
                `"max_row"` the largest such sum. Weights that are all 0 stay 0.
        """
        strengths = abs(self.weights)
        row_sums = strengths.sum(axis=1)
        match by:
            case "max":
                scale = strengths.max()
            case "mean":
                scale = row_sums.sum() / self.size**2
            case "row":
                scale = row_sums[matrices.positions(self.weights)[0]]
            case "max_row":
                scale = row_sums.max()
            case _:
                raise ValueError(f"`by` is {by!r}. Choose 'max', 'mean', 'row' or 'max_row'.")
        return self._with_weights(matrices.stored(self.weights) / np.where(scale > 0, scale, 1))

    def symmetrise(self) -> "Connectome":
        """Gives both directions of each connection the mean of their weights and lengths.

        A length of 0 counts as not measured, so a one-way connection keeps its length.
        """
        lengths = None if self.lengths is None else matrices.mirrored(self.lengths)
        return Connectome((self.weights + self.weights.T) / 2, lengths, self._labels, self.centres)

    def threshold(
        self, minimum: float | None = None, *, density: float | None = None
    ) -> "Connectome":
        """Removes weak connections, judged by absolute weight. Give one of the two arguments.

        Args:
            minimum: The weakest weight to keep.
            density: How many of the strongest connections to keep, as a fraction of the
                N (N - 1) pairs of different regions. Ties with the weakest of them stay too,
                so a symmetric connectome remains symmetric.
        """
        if density is not None and minimum is None:
            minimum = self._weakest_at(density)
        elif density is not None or minimum is None or not minimum >= 0:
            raise ValueError(
                f"`threshold` got minimum={minimum} and density={density}. "
                "Pass either a `minimum` of 0 or more, or a `density`."
            )
        weights = matrices.stored(self.weights)
        return self._with_weights(np.where(abs(weights) >= minimum, weights, 0.0))

    def drop_self_connections(self) -> "Connectome":
        """Sets the weight from each region to itself to 0."""
        targets, sources = matrices.positions(self.weights)
        return self._with_weights(np.where(targets != sources, matrices.stored(self.weights), 0.0))

    def select(self, regions: str | Iterable[str] | ArrayLike) -> "Connectome":
        """Keeps some regions: labels or indices, in the order wanted, or a boolean mask."""
        keep = self._indices(regions)
        return Connectome(
            self.weights[keep][:, keep],
            None if self.lengths is None else self.lengths[keep][:, keep],
            [self._labels[i] for i in keep.tolist()],
            None if self.centres is None else self.centres[keep],
        )

    def __repr__(self) -> str:
        connections = np.count_nonzero(matrices.stored(self.weights))
        lengths = "no lengths"
        if self.lengths is not None:
            lengths = f"lengths up to {self.lengths.max():.4g} mm"
        kind = ", sparse" if is_sparse(self.weights) else ""
        return f"Connectome({self.size} regions, {connections} connections, {lengths}{kind})"

    def _with_weights(self, values: np.ndarray) -> "Connectome":
        weights = matrices.with_stored(self.weights, values)
        return Connectome(weights, self.lengths, self._labels, self.centres)

    def _weakest_at(self, density: float) -> float:
        if not 0 <= density <= 1:
            raise ValueError(f"`density` is {density}. Pass a fraction between 0 and 1.")
        targets, sources = matrices.positions(self.weights)
        strengths = np.sort(abs(matrices.stored(self.weights)[targets != sources]))
        count = round(density * self.size * (self.size - 1))
        if count >= strengths.size:
            return 0.0
        return strengths[-count] if count else np.inf

    def _indices(self, regions: str | Iterable[str] | ArrayLike) -> np.ndarray:
        listed = [regions] if isinstance(regions, str) else regions
        chosen = np.array(list(listed) if np.iterable(listed) else [])
        if chosen.dtype.kind == "U":
            index: dict[str, list[int]] = {}
            for i, label in enumerate(self.labels):
                index.setdefault(label, []).append(i)
            chosen = np.array(
                [self._index(label, index.get(label, [])) for label in chosen.tolist()]
            )
        elif chosen.dtype == bool and chosen.shape == (self.size,):
            chosen = np.flatnonzero(chosen)
        if chosen.dtype.kind not in "iu" or chosen.ndim != 1 or chosen.size == 0:
            raise ValueError(
                "`regions` must choose at least one region: pass a list of labels or whole-number "
                f"indices, or a boolean mask of length {self.size}."
            )
        chosen = chosen.astype(np.int64)
        if chosen.min() < -self.size or chosen.max() >= self.size:
            raise ValueError(
                f"`regions` runs from {chosen.min()} to {chosen.max()}, but there are "
                f"{self.size} regions. Pass indices from 0 to {self.size - 1}."
            )
        if np.unique(chosen % self.size).size < chosen.size:
            raise ValueError("`regions` holds a region twice. List each one once.")
        return chosen

    def _index(self, label: str, places: list[int]) -> int:
        count = len(places)
        if count == 0:
            nearest = difflib.get_close_matches(label, self.labels, cutoff=0.0)
            raise ValueError(f"`regions` names {label!r}, which is no label. Nearest: {nearest}.")
        if count > 1:
            raise ValueError(f"`regions` names {label!r}, as {count} regions are. Pass indices.")
        return places[0]


def _from_tables(
    weights: object, lengths: object, labels: Iterable[object] | None
) -> tuple[Matrix, object, Names | None]:
    """The arguments of `Connectome` as matrices, matched by their labels."""
    name = lengths if isinstance(lengths, str) else None if lengths is None else ""
    options = Options(lengths=name, labels=None if labels is None else as_names(labels))
    if is_graph(weights):
        # Graphs carry many attributes, and only these two have an agreed meaning.
        keys = {key for *_, data in weights.edges.data() for key in data}  # type: ignore[attr-defined]
        keys |= set(weights.graph.get("edge_default", ()))  # type: ignore[attr-defined]
        name = "length" if name is None else name
        weight = "weight" if "weight" in keys else 1.0
        options = dataclasses.replace(options, weights=weight, lengths=name)
    try:
        if is_table(weights):
            found = read_table(weights, options)
        else:
            found = Found({"weights": Stored(matrices.as_weights(weights))})
        measured = found.matrices.get("lengths")
        if measured is None and isinstance(lengths, str):
            raise ValueError(f"it has no {lengths!r}. Choose `lengths` from {list(found.names)}.")
        if apart := measured is None and lengths is not None:
            measured = stored_lengths(lengths, options)
        # A matrix in memory is meant as it stands, even if only one triangle is filled.
        options = dataclasses.replace(options, mirror=False)
        matrix, joined, names = join(found.matrices["weights"], measured, options, apart)
    except ValueError as error:
        raise ValueError(
            f"Cannot make a connectome of this table or graph: {error} "
            "`load_connectome` takes it too, with every option."
        ) from None
    return matrix, lengths if joined is None else joined, names


def _as_centres(value: object, labels: Sequence[object]) -> np.ndarray:
    centres, size = matrices.to_dense(matrices.as_floats(value, "centres")), len(labels)
    if is_table(value) and hasattr(value, "index"):
        centres = centres[matching(as_names(value.index), as_names(labels)) or slice(None)]
    if centres.shape != (size, 3):
        raise ValueError(
            f"`centres` has shape {centres.shape}. Pass x, y and z for each region: {(size, 3)}."
        )
    if not np.isfinite(centres).all():
        raise ValueError("`centres` holds NaN or infinity. Pass finite positions in mm, or None.")
    return matrices.read_only(centres)
