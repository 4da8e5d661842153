"""The `Connectome` class and its preparations."""

import dataclasses
import difflib
from collections.abc import Iterable
from typing import Any, Literal, final

import numpy as np

from jaxdelay.connectome import _matrices as matrices
from jaxdelay.connectome._edge_list import EdgeList, is_graph
from jaxdelay.connectome._matrices import Matrix, is_sparse


@final
@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Connectome:
    """Regions, and the weight and length of each connection between them.

    A connectome is immutable and lives on the host, in float64. Its preparations return new
    connectomes, so they chain: `conn.drop_self_connections().symmetrise().normalise()`.

    Args:
        weights: A square matrix in which `weights[i, j]` runs from region j to region i: an
            array, nested lists, or a SciPy sparse matrix, which stays sparse. Or a NetworkX
            graph, whose edges have a `weight` attribute or else count 1 each.
        lengths: Tract lengths in mm, as a matrix like `weights` or one number for every
            connection. For a graph it may name an edge attribute, by default `length`.
        labels: A name for each region. By default a graph's nodes, or "0", "1", ...
        centres: The position of each region in mm, [region, 3].
    """

    weights: Matrix
    lengths: Matrix | None
    labels: tuple[str, ...]
    centres: np.ndarray | None

    def __init__(
        self,
        weights: Any,
        lengths: Any = None,
        labels: Iterable[object] | None = None,
        centres: Any = None,
    ) -> None:
        if is_graph(weights):
            edges = EdgeList.from_graph(weights)
            weights = edges.weights("weight" if "weight" in edges.attributes else None)
            if lengths is None and "length" in edges.attributes:
                lengths = "length"
            if isinstance(lengths, str):
                lengths = edges.lengths(lengths)
            labels = edges.labels if labels is None else labels

        weights = matrices.as_weights(weights)
        size = weights.shape[0]
        vars(self).update(
            weights=weights,
            lengths=None if lengths is None else matrices.as_lengths(lengths, weights),
            labels=_as_labels(range(size) if labels is None else labels, size),
            centres=None if centres is None else _as_centres(centres, size),
        )

    @property
    def size(self) -> int:
        """The number of regions."""
        return len(self.labels)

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
        return dataclasses.replace(
            self,
            weights=(self.weights + self.weights.T) / 2,
            lengths=None if self.lengths is None else matrices.mirrored(self.lengths),
        )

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

    def select(self, regions: Any) -> "Connectome":
        """Keeps some regions: labels or indices, in the order wanted, or a boolean mask."""
        keep = self._indices(regions)
        return Connectome(
            self.weights[keep][:, keep],
            None if self.lengths is None else self.lengths[keep][:, keep],
            [self.labels[i] for i in keep],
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
        return dataclasses.replace(self, weights=matrices.with_stored(self.weights, values))

    def _weakest_at(self, density: float) -> float:
        if not 0 <= density <= 1:
            raise ValueError(f"`density` is {density}. Pass a fraction between 0 and 1.")
        targets, sources = matrices.positions(self.weights)
        strengths = np.sort(abs(matrices.stored(self.weights)[targets != sources]))
        count = round(density * self.size * (self.size - 1))
        if count >= strengths.size:
            return 0.0
        return strengths[-count] if count else np.inf

    def _indices(self, regions: Any) -> np.ndarray:
        listed = [regions] if isinstance(regions, str) else regions
        chosen = np.array(list(listed) if np.iterable(listed) else [])
        if chosen.dtype.kind == "U":
            chosen = np.array([self._index(str(label)) for label in chosen])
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

    def _index(self, label: str) -> int:
        count = self.labels.count(label)
        if count == 0:
            nearest = difflib.get_close_matches(label, self.labels, cutoff=0.0)
            raise ValueError(f"`regions` names {label!r}, which is no label. Nearest: {nearest}.")
        if count > 1:
            raise ValueError(f"`regions` names {label!r}, as {count} regions are. Pass indices.")
        return self.labels.index(label)


def as_names(labels: Iterable[object]) -> tuple[str, ...]:
    """Labels as text. Files often give them as bytes."""
    listed = [labels] if isinstance(labels, str) else labels
    return tuple(name.decode() if isinstance(name, bytes) else str(name) for name in listed)


def _as_labels(labels: Iterable[object], size: int) -> tuple[str, ...]:
    names = as_names(labels)
    if len(names) != size:
        raise ValueError(
            f"`labels` has {len(names)} names, but there are {size} regions. Pass one for each."
        )
    return names


def _as_centres(value: Any, size: int) -> np.ndarray:
    centres = matrices.to_dense(matrices.as_floats(value, "centres"))
    if centres.shape != (size, 3):
        raise ValueError(
            f"`centres` has shape {centres.shape}. Pass x, y and z for each region: {(size, 3)}."
        )
    if not np.isfinite(centres).all():
        raise ValueError("`centres` holds NaN or infinity. Pass finite positions in mm, or None.")
    return matrices.read_only(centres)
