"""GraphML and GEXF files, which NetworkX parses."""

import dataclasses
import io
import re
from types import ModuleType
from typing import Any

import numpy as np

from jaxdelay.connectome import EdgeList
from jaxdelay.readers import _files
from jaxdelay.readers._contents import Contents, Options, Role, Stored


def read_graphml(data: bytes, options: Options) -> Contents:
    networkx = _networkx()
    # NetworkX would keep the first and drop the others.
    if len(re.findall(rb"<graph[\s>]", re.sub(rb"(?s)<!--.*?-->", b"", data))) > 1:
        raise ValueError("it holds several graphs. Save the one you want to a file of its own.")
    with _files.parsing("GraphML"):
        graph = networkx.read_graphml(io.BytesIO(data), force_multigraph=True)
    return _from_graph(graph, options)


def read_gexf(data: bytes, options: Options) -> Contents:
    networkx = _networkx()
    with _files.parsing("GEXF"):
        graph = networkx.read_gexf(io.BytesIO(data))
    # In GEXF an edge weighs 1 unless it says otherwise, and Gephi relies on that.
    if any("weight" in attributes for *_, attributes in graph.edges(data=True)):
        graph.graph["edge_default"] = {"weight": 1.0} | graph.graph.get("edge_default", {})
    return _from_graph(graph, options)


def _networkx() -> ModuleType:
    try:
        import networkx
    except ImportError as error:
        raise ImportError(
            "Reading GraphML and GEXF needs NetworkX: pip install 'jaxdelay[graphs]'."
        ) from error
    return networkx


def _from_graph(graph: Any, options: Options) -> Contents:
    if len(graph) == 0:
        raise ValueError("its graph has no nodes. Pass a file that lists some.")
    _files.check_nodes(len(graph))
    edges = EdgeList.from_graph(graph)

    def get(name: str | float, role: Role) -> Stored:
        values = edges.attributes[name] if isinstance(name, str) else name
        values = np.broadcast_to(values, edges.sources.shape)
        if options.missing is not None:
            values = np.where(np.isnan(values), options.missing, values)
        chosen = dataclasses.replace(edges, attributes={str(name): values})
        matrix = chosen.weights(str(name)) if role == "weights" else chosen.lengths(str(name))
        return Stored(matrix, edges.labels, listed=True, directed=True)

    return Contents(list(edges.attributes), get, listed=True)
