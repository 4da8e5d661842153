"""Large constant arrays, which are printed once as data and not as a term for each element."""

import dataclasses
import functools
import hashlib
import re
from collections.abc import Iterable
from typing import final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxdelay.engines.fused._errors import UnavailableError
from jaxdelay.engines.fused.codegen._elementwise import Terms
from jaxdelay.engines.fused.codegen._graph import Graph, c_type

_LEAST_ENTRIES = 17
# A compiler takes some seconds and half a gigabyte for this many.
_MOST_ENTRIES = 2**20
# On a GPU each thread has a copy of the parameters that all nodes share.
_MOST_SHARED = 2048


@final
@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Constants that have no terms yet."""

    values: np.ndarray

    def read(self, graph: Graph, positions: Terms) -> Terms:
        """The entries at `positions`, which must lie within the flattened table."""
        dtype = self.values.dtype
        if (known := graph.values(positions)) is not None:
            return graph.literals(self.values.flat[known.astype(int)], dtype)
        if self.values.size > _MOST_ENTRIES:
            raise UnavailableError(f"a table has over {_MOST_ENTRIES} entries. Use a coarser one.")
        name, bits = self._stored
        graph.tables[name] = bits
        entry = f"{name}[{{0}}]"
        form = entry if dtype.kind == "b" else f"SameBits<{c_type(dtype)}>({entry})"
        return graph.apply(form, dtype, positions)

    @functools.cached_property
    def _stored(self) -> tuple[str, np.ndarray]:
        """Its name and its bits. C++ has no literals for NaN and infinity."""
        size = self.values.itemsize
        bits = self.values.ravel().view(f"u{size}").astype(f"u{max(size, 4)}")
        return f"TABLE{bits.itemsize}_{hashlib.sha256(bits.data).hexdigest()[:16]}", bits


Value = Terms | Table


def constant(graph: Graph, values: ArrayLike, dtype: DTypeLike) -> Value:
    """A table of `values`, or their terms if they are few."""
    values = np.asarray(values).astype(dtype)
    return Table(values) if values.size >= _LEAST_ENTRIES else graph.literals(values, dtype)


def as_terms(graph: Graph, value: Value) -> Terms:
    """A term for each element."""
    return graph.literals(value.values, value.values.dtype) if isinstance(value, Table) else value


def read_shared(graph: Graph, terms: Terms, positions: Terms) -> Terms | None:
    """`terms` at `positions` as one read from memory, if they are a table of shared parameters."""
    found = [re.fullmatch(r"shared\[(\d+)\]", graph.terms[term].form) for term in terms.flat]
    places = np.array([int(match[1]) for match in found if match], np.int32)
    if not _LEAST_ENTRIES <= len(places) == terms.size:
        return None
    if len(places) > _MOST_SHARED:
        raise UnavailableError(
            f"a table of over {_MOST_SHARED} entries is a field. Make it a constant NumPy array."
        )
    dtype = graph.terms[terms.flat[0]].dtype
    if (np.diff(places) == 1).all():
        return graph.apply(f"shared[{places[0]} + {{0}}]", dtype, positions)
    return graph.apply("shared[{0}]", dtype, Table(places).read(graph, positions))


def print_tables(graphs: Iterable[Graph]) -> str:
    """The definition of each table that some of `graphs` read."""
    tables = {name: bits for graph in graphs for name, bits in graph.tables.items()}
    return "".join(
        f"TABLE unsigned {'long long' if bits.itemsize == 8 else 'int'} {name}[] = "
        f"{{{','.join(map(hex, bits.tolist()))}}};\n"
        for name, bits in tables.items()
    )
