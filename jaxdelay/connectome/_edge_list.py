"""Connections listed one by one, as in a table or a graph, and their matrices."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import scipy

from jaxdelay.connectome._matrices import Matrix

MAX_DENSE_NODES = 2000


def is_graph(value: object) -> bool:
    # Whoever holds a graph has imported NetworkX, so there is no need to import it here.
    networkx = sys.modules.get("networkx")
    return networkx is not None and isinstance(value, networkx.Graph)


@dataclasses.dataclass(frozen=True)
class EdgeList:
    """Directed edges as indices into `labels`, with numeric attributes (NaN where missing)."""

    labels: tuple[str, ...]
    sources: np.ndarray
    targets: np.ndarray
    attributes: Mapping[str, np.ndarray]

    @classmethod
    def from_graph(cls, graph: Any) -> Self:
        """The edges of a NetworkX graph, in both directions if it is undirected."""
        index = {node: i for i, node in enumerate(graph)}
        edges = list(graph.edges(data=True))
        defaults = graph.graph.get("edge_default", {})
        records = [defaults | data for _, _, data in edges]
        names = dict.fromkeys(
            name
            for record in records
            for name, value in record.items()
            if name == "weight" or (isinstance(value, Real) and not isinstance(value, bool))
        )
        listed = cls(
            labels=_node_labels(graph),
            sources=np.array([index[source] for source, _, _ in edges], dtype=np.int64),
            targets=np.array([index[target] for _, target, _ in edges], dtype=np.int64),
            attributes={
                str(name): np.array([_number(record.get(name)) for record in records])
                for name in names
            },
        )
        return listed if graph.is_directed() else listed.both_ways(np.ones(len(edges), bool))

    def both_ways(self, undirected: np.ndarray) -> Self:
        """Adds the reverse of each edge that the mask marks."""
        reverse = undirected & (self.sources != self.targets)
        return dataclasses.replace(
            self,
            sources=np.concatenate([self.sources, self.targets[reverse]]),
            targets=np.concatenate([self.targets, self.sources[reverse]]),
            attributes={
                name: np.concatenate([values, values[reverse]])
                for name, values in self.attributes.items()
            },
        )

    def weights(self, name: str | None) -> Matrix:
        """The attribute `name`, or 1 for each edge, added up over repeated edges."""
        values = np.ones(self.sources.size) if name is None else self._attribute(name, "weights")
        return self._matrix(values, slice(None))

    def lengths(self, name: str) -> Matrix:
        """The attribute `name`, on which repeated edges must agree."""
        values = self._attribute(name, "lengths")
        pairs = self.targets * len(self.labels) + self.sources
        _, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
        conflicts = np.flatnonzero(values != values[first][pair])
        if conflicts.size:
            edge = conflicts[0]
            raise ValueError(
                f"{self._describe(edge)} is listed with the lengths {values[first[pair[edge]]]} "
                f"and {values[edge]}, but a connectome has one length for each pair. "
                "Make them equal, or pass other `lengths`."
            )
        return self._matrix(values, first)

    def _attribute(self, name: str, argument: str) -> np.ndarray:
        if name not in self.attributes:
            raise ValueError(
                f"The edges have no numeric attribute {name!r}. "
                f"Choose `{argument}` from {list(self.attributes)}."
            )
        values = self.attributes[name]
        missing = np.flatnonzero(np.isnan(values))
        if missing.size:
            raise ValueError(
                f"{self._describe(missing[0])} has no number for {name!r}. "
                f"Give it one, or pass other `{argument}`."
            )
        return values

    def _matrix(self, values: np.ndarray, edges: np.ndarray | slice) -> Matrix:
        size = len(self.labels)
        entries = values[edges], (self.targets[edges], self.sources[edges])
        matrix = scipy.sparse.csr_array(entries, shape=(size, size))
        return matrix.toarray() if size <= MAX_DENSE_NODES else matrix

    def _describe(self, edge: int) -> str:
        source, target = self.labels[self.sources[edge]], self.labels[self.targets[edge]]
        return f"The edge from {source!r} to {target!r}"


def _node_labels(graph: Any) -> tuple[str, ...]:
    """The `name` or `label` attribute if every node has it, and otherwise the nodes as text."""
    for attribute in ("name", "label"):
        names: Sequence[object] = [name for _, name in graph.nodes(data=attribute)]
        if all(name is not None for name in names):
            return tuple(str(name).strip() for name in names)
    return tuple(str(node) for node in graph)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan
